"""Shares on the workers of a Dask cluster.

Each share is a future. Its rows, sketches and bounds are only a cache on it, so when its worker dies Dask makes it
anew elsewhere and no earlier step is replayed. It also goes when the driver does.
"""

import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle
import dask
import distributed

from kflock.engine.blocks import Input
from kflock.engine.lazy import paired_pieces
from kflock.engine.passes import Nodes, Pass
from kflock.engine.plan import Plan
from kflock.engine.share import Job, Share
from kflock.errors import AccessError, InputError, KflockError, RunError
from kflock.faults import reading_from
from kflock.storage import Place
from kflock.version import __version__

_WAIT_FOR_WORKERS = 120  # seconds
_INSPECTIONS = 4  # the only workers may have died a moment ago, with others on their way
_INSPECTION_PAUSE = 0.5  # seconds
_PIECE_BYTES = 256e6
Planner = Callable[[int, int], Plan]  # from a worker's threads and its own memory limit, or 0


@contextmanager
def connect(scheduler: str, workers: int) -> Iterator[Any]:
    """A client of the scheduler at this address or, for "processes", of new one-thread workers on loopback."""
    if scheduler == "processes":
        # Its HTTP server would listen on every interface even with no dashboard; kflock keeps the memory budget itself.
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with (
            distributed.LocalCluster(
                n_workers=workers, threads_per_worker=1, memory_limit=0, silence_logs=logging.CRITICAL, **options
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client
        return
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except ValueError as error:
        raise InputError(f"compute.scheduler is not a Dask scheduler's address: {error}") from None
    except OSError as error:
        raise RunError(f"No Dask scheduler answers: {error}") from None
    with client:
        yield client


def _inspector() -> Callable[..., tuple[str | None, int, int]]:
    """Made here so that it is sent by value: a worker that lacks kflock can still run it."""

    def inspect(dask_worker: Any) -> tuple[str | None, int, int]:
        try:
            from kflock.version import __version__ as version
        except ImportError:
            return None, 0, 0
        return version, dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit or 0

    return inspect


def _first_unseen(pickled: bytes) -> str | None:
    try:
        with reading_from("the job's files"):
            return next((str(place) for place in pickle.loads(pickled) if not (place.on_web or place.exists())), None)
    except KflockError as error:
        return f"its files ({error})"


def _open_share(pickled: bytes) -> Share:
    share: Share = pickle.loads(pickled)
    return share


def _share_piece(job: Job, plan: Plan, first: int, form: Any, values: Any, weights: Any) -> Share:
    source = replace(pickle.loads(form), values=values, weights=weights)
    return Share(job, plan, source, range(first, first - (-source.shape[0] // job.block_rows)), first)


def _reduce(share: Share, request: bytes) -> Nodes | KflockError:
    try:
        return share.reduce(pickle.loads(request))
    except KflockError as error:
        return error  # raised by the driver, so that the worker logs no traceback


class Cluster:
    """Workers read their own range of the blocks. With `placed`, Dask computes and places the pieces instead."""

    def __init__(
        self, client: Any, planner: Planner, placed: bool, shared: Sequence[Place], job: Job, source: Input
    ) -> None:
        """Every worker must see the `shared` places."""
        self._shared = shared
        self._client, self._planner, self._placed, self._job, self._source = client, planner, placed, job, source
        self._plans: dict[str, Plan] = {}
        self._shares: list[tuple[Any, str | None]] = []

    def close(self) -> None:
        self._shares = []

    def reduce(self, request: Pass) -> Nodes:
        if self._client.status == "closed":
            raise RunError("The Dask scheduler was lost. Run the same command again once it is back.")
        try:
            results = self._gather(request)
        except KflockError:
            raise
        except distributed.KilledWorker as error:
            raise RunError(
                "Workers keep dying on the same rows; give them more memory or lower compute.memory."
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise RunError(f"The Dask scheduler was lost: {error}") from error
        nodes: Nodes = {}
        for result in results:
            if isinstance(result, KflockError):
                raise result
            nodes |= result
        return nodes

    def _gather(self, request: Pass) -> list[Nodes | KflockError]:
        self._follow_workers()
        sent: Any = cloudpickle.dumps(request)
        if len(self._shares) > len(self._plans):
            sent = self._client.submit(bytes, sent, pure=False)  # so that it travels once to each worker
        return list(self._client.gather([self._submit(worker, _reduce, share, sent) for share, worker in self._shares]))

    def _submit(self, worker: str | None, function: Callable[..., Any], *args: Any) -> Any:
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._client.submit(function, *args, pure=False, **place)

    def _follow_workers(self) -> None:
        """Share the blocks out again whenever workers have come or gone."""
        if self._shares and (self._placed or self._client.nthreads().keys() == self._plans.keys()):
            return
        self._plans = self._plan_workers()
        self._shares = self._place_pieces() if self._placed else self._assign_ranges()

    def _inspect_workers(self) -> dict[str, tuple[str | None, int, int]]:
        """The version, threads and memory limit of each worker that answers."""
        for _ in range(_INSPECTIONS):
            try:
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
            except TimeoutError:
                raise RunError(f"The Dask scheduler has had no worker for {_WAIT_FOR_WORKERS} s. Start one.") from None
            answers = self._client.run(_inspector(), on_error="return")
            if found := {worker: each for worker, each in sorted(answers.items()) if isinstance(each, list | tuple)}:
                return found  # type: ignore[return-value]
            time.sleep(_INSPECTION_PAUSE)
        raise RunError(
            f"No Dask worker could run kflock's check of it: {next(iter(answers.values()), 'they left')!r}. "
            "Give every worker the same Python and libraries as this machine."
        )

    def _plan_workers(self) -> dict[str, Plan]:
        plans = {}
        for worker, (version, threads, limit) in self._inspect_workers().items():
            if version != __version__:
                has = f"has kflock {version}" if version else "lacks kflock"
                raise AccessError(f"The worker at {worker} {has}. Install kflock {__version__} on every worker.")
            plans[worker] = self._planner(threads, limit)
        if self._shared:
            answers = self._client.run(_first_unseen, cloudpickle.dumps(self._shared), on_error="ignore")
            for worker, unseen in answers.items():
                if unseen:
                    raise AccessError(
                        f"The worker at {worker} cannot see {unseen}. Keep the input and output on storage that "
                        "every worker reaches by the same path, such as S3 or a shared disk."
                    )
        return plans

    def _assign_ranges(self) -> list[tuple[Any, str | None]]:
        shares: list[tuple[Any, str | None]] = []
        threads, done, first = sum(plan.threads for plan in self._plans.values()), 0, 0
        for worker, plan in self._plans.items():
            done += plan.threads
            blocks = range(first, first := self._job.block_count * done // threads)
            if blocks:  # pickled here, or Dask would take the source for work of its own
                share = cloudpickle.dumps(Share(self._job, plan, self._source, blocks))
                shares.append((self._submit(worker, _open_share, share), worker))
        return shares

    def _place_pieces(self) -> list[tuple[Any, str | None]]:
        job, source = self._job, self._source
        block_bytes = job.block_rows * source.row_bytes
        threads = sum(plan.threads for plan in self._plans.values())
        blocks = max(min(-(-job.block_count // threads), int(_PIECE_BYTES // block_bytes)), 1)
        plan = replace(min(self._plans.values(), key=lambda plan: plan.cache), threads=1)
        pieces = paired_pieces(source, blocks * job.block_rows, range(-(-job.block_count // blocks)))
        make = dask.delayed(_share_piece, pure=False)
        form = cloudpickle.dumps(replace(source, values=None, weights=None))
        shares = [make(job, plan, number * blocks, form, *piece) for number, piece in enumerate(pieces)]
        return [(share, None) for share in self._client.compute(shares)]
