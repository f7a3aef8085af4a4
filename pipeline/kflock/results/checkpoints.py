"""A journal in files, from which the same job resumes after a kill."""

import io
import time
import zipfile
from collections.abc import Callable

import numpy as np

from kflock.algorithms.journal import Journal, State
from kflock.faults import writing_to
from kflock.progress import Reporter
from kflock.storage import Place

_SHORTEST_WAIT = 1.0  # seconds between two records of one name
_WORK_PER_WRITE = 30  # so that writing takes at most a thirtieth of the time


class Checkpoints(Journal):
    def __init__(self, folder: Place, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix
        self._due: dict[str, float] = {}

    @staticmethod
    def open(folder: Place, job: str, reporter: Reporter) -> Checkpoints:
        """`job` is a digest of the input's files, the settings and the version.

        Those of other jobs stay until a run succeeds, since what changed may change back.
        """
        checkpoints = Checkpoints(folder, job)
        if checkpoints.exist():
            reporter.note("Resuming from the checkpoint of an interrupted run.")
        elif any(name.endswith(".npz") for name in folder.names()):
            reporter.note("The input or the settings changed since the interrupted run: starting afresh.")
        return checkpoints

    def _own_names(self) -> list[str]:
        return [name for name in self._folder.names() if name.startswith(self._prefix)]

    def exist(self) -> bool:
        """Whether this job has any."""
        return bool(self._own_names())

    def remove(self) -> None:
        for name in self._own_names():
            (self._folder / name).remove()

    def _file(self, name: str) -> Place:
        return self._folder / f"{self._prefix}-{name}.npz"

    def recall(self, name: str) -> State | None:
        try:
            return dict(np.load(io.BytesIO(self._file(name).read())))
        except FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile:  # without it, the work is only redone
            return None

    def record(self, name: str, state: Callable[[], State]) -> None:
        if (began := time.monotonic()) < self._due.get(name, 0):
            return
        content = io.BytesIO()
        np.savez(content, **state())
        with writing_to(f"a checkpoint to {self._folder}"):
            self._file(name).write(content.getvalue())
        self._due[name] = began + max(_SHORTEST_WAIT, _WORK_PER_WRITE * (time.monotonic() - began))

    def part(self, name: object) -> Journal:
        return Checkpoints(self._folder, f"{self._prefix}-{name}")
