"""Checkpoints in files, from which the same job resumes after a kill."""

import io
import time
import zipfile
from collections.abc import Callable
from typing import override

import numpy as np

from kflock.algorithms.checkpointing import Checkpointer, State
from kflock.faults import writing_to
from kflock.progress import Reporter
from kflock.storage import Place

_SHORTEST_WAIT = 1.0  # seconds between two saves of one name
_WORK_PER_WRITE = 30  # so that writing takes at most a thirtieth of the time


class FileCheckpointer(Checkpointer):
    """Keeps each state as a .npz file in a folder, under a name that starts with `prefix`."""

    def __init__(self, folder: Place, prefix: str) -> None:
        self._folder = folder
        self._prefix = prefix
        self._due: dict[str, float] = {}

    def _own_names(self) -> list[str]:
        return [name for name in self._folder.names() if name.startswith(self._prefix)]

    def exist(self) -> bool:
        """Says whether this job has any checkpoints."""
        return bool(self._own_names())

    def remove(self) -> None:
        """Removes this job's checkpoints."""
        for name in self._own_names():
            (self._folder / name).remove()

    def _file(self, name: str) -> Place:
        return self._folder / f"{self._prefix}-{name}.npz"

    @override
    def load(self, name: str) -> State | None:
        try:
            return dict(np.load(io.BytesIO(self._file(name).read())))
        except FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile:  # without it, the work is only redone
            return None

    @override
    def save(self, name: str, state: Callable[[], State]) -> None:
        began = time.monotonic()
        if began < self._due.get(name, 0):
            return
        content = io.BytesIO()
        np.savez(content, **state())
        with writing_to(f"a checkpoint to {self._folder}"):
            self._file(name).write(content.getvalue())
        self._due[name] = began + max(_SHORTEST_WAIT, _WORK_PER_WRITE * (time.monotonic() - began))

    @override
    def part(self, name: object) -> Checkpointer:
        return FileCheckpointer(self._folder, f"{self._prefix}-{name}")


def open_checkpoints(folder: Place, digest: str, reporter: Reporter) -> FileCheckpointer:
    """Returns the checkpointer of the job with this digest, and says whether it resumes.

    Other jobs' checkpoints stay until a run succeeds, since what changed may change back.
    """
    checkpointer = FileCheckpointer(folder, digest)
    if checkpointer.exist():
        reporter.note("Resuming from the checkpoint of an interrupted run.")
    elif any(name.endswith(".npz") for name in folder.names()):
        reporter.note("The input or the settings changed since the interrupted run: starting afresh.")
    return checkpointer
