"""Reaches a Dask cluster, and finds out whether its workers can do the job."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cloudpickle
import distributed

from kflock.errors import AccessError, InputError, KflockError, RunError
from kflock.faults import reading_from
from kflock.storage import Place
from kflock.version import __version__

_WAIT_FOR_WORKERS = 120  # seconds: long enough for a cloud machine to start
_INSPECTIONS = 4  # the only workers may have died a moment ago, with others on their way
_INSPECTION_PAUSE = 0.5  # seconds


@contextmanager
def connect(scheduler: str, workers: int) -> Iterator[Any]:
    """Opens a client of the scheduler at this address or, for "processes", of new one-thread workers on loopback."""
    if scheduler == "processes":
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # kflock keeps the budget itself
            silence_logs=logging.CRITICAL,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # or its HTTP server would listen everywhere, even with no dashboard
            scheduler_kwargs={"dashboard": False},
        )
        with cluster, distributed.Client(cluster, set_as_default=False) as client:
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


class Worker(NamedTuple):
    """What a Dask worker has to offer."""

    version: str | None  # of kflock; None if it has none
    threads: int
    memory_limit: int  # 0 if it has none


def usable_workers(client: Any, must_see: Sequence[Place]) -> dict[str, Worker]:
    """Returns the workers by address, once there is one. It refuses any with another kflock, or that lacks a file."""
    workers = _inspect_workers(client)
    for address, worker in workers.items():
        if worker.version != __version__:
            has = f"has kflock {worker.version}" if worker.version else "lacks kflock"
            raise AccessError(f"The worker at {address} {has}. Install kflock {__version__} on every worker.")
    if must_see:
        answers = client.run(_first_unseen, cloudpickle.dumps(must_see), on_error="ignore")
        for address, unseen in answers.items():
            if unseen:
                raise AccessError(
                    f"The worker at {address} cannot see {unseen}. Keep the input and output on storage that "
                    "every worker reaches by the same path, such as S3 or a shared disk."
                )
    return workers


def _inspect_workers(client: Any) -> dict[str, Worker]:
    for _ in range(_INSPECTIONS):
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
        except TimeoutError:
            raise RunError(f"The Dask scheduler has had no worker for {_WAIT_FOR_WORKERS} s. Start one.") from None
        answers = client.run(_inspector(), on_error="return")
        answered = sorted(address for address, answer in answers.items() if isinstance(answer, list | tuple))
        if answered:
            return {address: Worker(*answers[address]) for address in answered}
        time.sleep(_INSPECTION_PAUSE)
    raise RunError(
        f"No Dask worker could run kflock's check of it: {next(iter(answers.values()), 'they left')!r}. "
        "Give every worker the same Python and libraries as this machine."
    )


def _inspector() -> Callable[..., tuple[str | None, int, int]]:
    """Returns the function that inspects a worker. Being local, it is sent by value, so it runs without kflock too."""

    def inspect(dask_worker: Any) -> tuple[str | None, int, int]:
        try:
            from kflock.version import __version__ as version
        except ImportError:
            return None, 0, 0
        return version, dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit or 0

    return inspect


def _first_unseen(pickled_places: bytes) -> str | None:
    """Runs on a worker, and names the first of some places that it cannot see."""
    try:
        with reading_from("the job's files"):
            places = pickle.loads(pickled_places)
            return next((str(place) for place in places if not (place.on_web or place.exists())), None)
    except KflockError as error:
        return f"its files ({error})"
