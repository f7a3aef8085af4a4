"""A locked folder in which one run at a time prepares something, before it puts that in place."""

import os
from contextlib import suppress
from pathlib import Path

from kflock.errors import InputError, RunError
from kflock.results import lock
from kflock.storage import Place


class WorkFolder:
    """Writes nothing until it is opened. A run's own files go when it ends or, after a kill, when the next starts."""

    def __init__(self, place: Place, guarded: Place) -> None:
        self.place = place
        self.own = place / f"run-{os.urandom(6).hex()}"
        self.lock: lock.Lock | None = None
        self._guarded = guarded
        self._made: list[Path] = []  # local folders that did not exist

    def open(self) -> None:
        """Takes the lock, and removes what dead runs left."""
        if self.place.local:
            folder = Path(self.place.path)
            self._made = [folder, *(parent for parent in folder.parents if not parent.exists())]
        try:
            self.lock = lock.Lock(self.place, self._guarded)
        except (PermissionError, NotADirectoryError, FileNotFoundError, FileExistsError) as error:
            raise InputError(
                f"Cannot write to {self.place.parent}: {error.strerror or error}. Choose another output path."
            ) from None
        for name in self.place.names():
            if name.startswith("run-") or name.endswith(".partial"):
                (self.place / name).remove()

    def require_lock(self) -> None:
        if not self.lock or not self.lock.held():
            raise RunError(f"Another run took over {self._guarded} while this one could not be reached.")

    def close(self) -> None:
        """What cannot be removed now, the next run removes."""
        if self.lock:
            with suppress(Exception):
                self.own.remove()
            with suppress(Exception):
                self.lock.release()
        for folder in self._made:
            with suppress(OSError):  # it is not empty
                folder.rmdir()
