"""Puts rows on threads or a cluster, within the memory that the settings allow."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from kflock.config import ComputeSettings
from kflock.engine import Dataset, Input, Needs
from kflock.engine.plan import Plan, make_plan
from kflock.metrics import Metric
from kflock.resources import memory_budget, usable_cores
from kflock.storage import Place

_WORKER_SHARE = 0.6  # of a Dask worker's own limit: past it, the worker starts to spill


def driver_plan(source: Input, needs: Needs, compute: ComputeSettings) -> Plan:
    """Returns this process's plan, or refuses work that does not fit."""
    return make_plan(source, needs, memory_budget(compute), compute.workers or usable_cores())


def _worker_plan(source: Input, needs: Needs, compute: ComputeSettings, threads: int, own_limit: int) -> Plan:
    memory = int(own_limit * _WORKER_SHARE) if own_limit and not compute.memory else memory_budget(compute)
    return make_plan(source, replace(needs, held_rows=0), memory, threads)  # only the driver holds samples


@contextmanager
def connect(compute: ComputeSettings) -> Iterator[Any]:
    """Opens the Dask client that the settings ask for, or gives None for threads."""
    if compute.scheduler == "threads":
        yield None
        return
    from kflock.engine.executors import dask_workers

    with dask_workers.connect(compute.scheduler, compute.workers or usable_cores()) as client:
        yield client


def open_dataset(
    source: Input,
    metric: Metric,
    k: int,
    needs: Needs,
    compute: ComputeSettings,
    client: Any,
    is_users_array: bool = False,
    must_see: Sequence[Place] = (),
) -> Dataset:
    """Returns the rows as a data set, on threads if there is no client. `DaskExecutor` explains the last two."""
    source = source.mapped_for(metric)
    make_executor = None
    if client is not None:
        from kflock.engine.executors.dask import DaskExecutor

        planner = functools.partial(_worker_plan, source, needs, compute)
        make_executor = functools.partial(
            DaskExecutor, client=client, planner=planner, is_users_array=is_users_array, must_see=must_see
        )
    return Dataset(source, metric, k, needs.searches, driver_plan(source, needs, compute), make_executor)
