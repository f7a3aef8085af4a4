"""Puts rows on threads or a cluster, within the memory that the settings allow."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from kflock.algorithms.districts import district_rows, is_divided
from kflock.algorithms.minibatch import drawn_rows
from kflock.algorithms.seeding import OVERSAMPLING, ROUNDS, plus_plus_rows
from kflock.algorithms.summary import summary_rows
from kflock.algorithms.swapping import candidates_per_round
from kflock.config import ComputeSettings, ModelSettings
from kflock.config.settings import SEEDINGS
from kflock.engine import Dataset, Input
from kflock.engine.plan import Plan, make_plan
from kflock.errors import InputError
from kflock.metrics import METRICS
from kflock.resources import memory_budget, usable_cores
from kflock.stages.seed import seeds_by_swaps
from kflock.storage import Place

_WORKER_SHARE = 0.6  # of a Dask worker's own limit: past it, the worker starts to spill


def require_rows(source: Input, model: ModelSettings) -> None:
    if source.shape[0] < model.k:
        raise InputError(
            f"k is {model.k}, but the input has only {source.shape[0]} rows (n_samples={source.shape[0]}). Lower k."
        )
    if model.sample and model.sample < model.k:
        raise InputError(f"sample is {model.sample} rows, fewer than k, {model.k}. Raise sample.")


def _held_rows(source: Input, model: ModelSettings) -> int:
    """The most sampled rows that the algorithms hold at once."""
    held = 0
    if model.init in SEEDINGS:
        drawn = plus_plus_rows(source, model.k) if model.init == "k-means++" else ROUNDS * OVERSAMPLING * model.k
        held = model.n_init * drawn + (summary_rows(source, model.k) if model.refine else 0)
        if model.refine and is_divided(source, model.k):
            held = max(held, model.n_init * district_rows(source, model.k))
    if model.algorithm == "minibatch":
        held = max(held, model.n_init * drawn_rows(source, model.k, model.batch_size))
    return min(held, source.shape[0]) + min(model.sample or 0, source.shape[0])


def plan_for(source: Input, model: ModelSettings, compute: ComputeSettings, threads: int = 0, limit: int = 0) -> Plan:
    """The driver's plan or, given its threads and its own memory limit, a worker's."""
    cores = compute.workers or usable_cores()
    memory = int(limit * _WORKER_SHARE) if limit and not compute.memory else memory_budget(compute)
    held = 0 if threads else _held_rows(source, model)
    centers = 2 * candidates_per_round(model.k) if seeds_by_swaps(source, model) else model.k
    return make_plan(source, centers, model.n_init, held, memory, threads or cores)


def _expected_scans(source: Input, model: ModelSettings) -> int:
    if model.max_iter == 0 and model.init not in SEEDINGS:
        return 1
    if model.sample and model.sample < source.shape[0]:
        return 2
    searched = model.init in SEEDINGS and model.refine and not summary_rows(source, model.k)
    return min(12 * searched + model.max_iter * (model.algorithm == "lloyd"), 20) + 2


@contextmanager
def connect(compute: ComputeSettings) -> Iterator[Any]:
    """A Dask client, or None for threads."""
    with ExitStack() as stack:
        client = None
        if compute.scheduler != "threads":
            from kflock.engine import cluster

            client = stack.enter_context(cluster.connect(compute.scheduler, compute.workers or usable_cores()))
        yield client


def open_dataset(
    source: Input,
    model: ModelSettings,
    compute: ComputeSettings,
    client: Any,
    placed: bool = False,
    shared: Sequence[Place] = (),
) -> Dataset:
    """With `placed`, the rows are a user's Dask array, perhaps on the cluster. Workers must see `shared`."""
    backend = None
    if client is not None:
        from kflock.engine.cluster import Cluster

        backend = functools.partial(
            Cluster, client, functools.partial(plan_for, source, model, compute), placed, shared
        )
    return Dataset(
        source,
        METRICS[model.metric],
        model.k,
        _expected_scans(source, model),
        plan_for(source, model, compute),
        backend,
    )
