"""A locked folder in which one run at a time prepares something, before it puts that in place."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kflock.errors import InputError, RunError
from kflock.results.store.lock import Lock
from kflock.storage import Place


@dataclass(frozen=True)
class WorkFolder:
    """One run's files in a folder that it has locked. They go when it ends or, after a kill, when the next starts."""

    own: Place
    lock: Lock
    guarded: Place  # what the run is going to replace

    def require_lock(self) -> None:
        """Refuses to go on if another run has taken the lock over."""
        if not self.lock.held():
            raise RunError(f"Another run took over {self.guarded} while this one could not be reached.")


@contextmanager
def locked_work_folder(place: Place, guarded: Place) -> Iterator[WorkFolder]:
    """Takes a folder's lock, and removes what dead runs left there. What it cannot remove at its end, the next does."""
    with ExitStack() as tidying:
        if place.local:
            folder = Path(place.path)
            made = [folder, *(parent for parent in folder.parents if not parent.exists())]
            tidying.callback(_remove_if_empty, made)
        work = WorkFolder(place / f"run-{os.urandom(6).hex()}", _take_lock(place, guarded), guarded)
        tidying.callback(_let_go, work)
        for name in place.names():
            if name.startswith("run-") or name.endswith(".partial"):
                (place / name).remove()
        yield work


def _take_lock(place: Place, guarded: Place) -> Lock:
    try:
        return Lock(place, guarded)
    except (PermissionError, NotADirectoryError, FileNotFoundError, FileExistsError) as error:
        message = f"Cannot write to {place.parent}: {error.strerror or error}. Choose another output path."
        raise InputError(message) from None


def _let_go(work: WorkFolder) -> None:
    with suppress(Exception):
        work.own.remove()
    with suppress(Exception):
        work.lock.release()


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
