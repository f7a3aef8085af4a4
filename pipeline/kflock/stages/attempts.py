"""Runs a job's stages one by one, so that each can be tried again after a failure."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Self

from kflock.results.stored import Result
from kflock.stages.job import Job, Stage


class Attempts:
    """A failure may leave a job with a closed client, a lapsed lock or an input that has changed.

    So a stage is never tried again on the same job. A new one runs up to it, which its checkpoints make quick.
    """

    def __init__(self, make_job: Callable[[], Job]) -> None:
        self._make_job = make_job
        self._stack = ExitStack()
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    def _start(self) -> None:
        self._job = self._stack.enter_context(self._make_job())
        self._stages = self._job.stages()
        self._done = 0
        self._has_failed = False

    def stages(self) -> Iterator[Stage]:
        """The job's stages. Each must succeed before the next is asked for."""
        while stage := next(self._stages, None):
            yield Stage(stage.name, functools.partial(self._run, stage, self._done))

    def _run(self, stage: Stage, number: int) -> None:
        try:
            if not self._has_failed:
                stage.run()
                self._done += 1
                return
            self._start()
            while self._done <= number and (again := next(self._stages, None)):
                again.run()
                self._done += 1
        except BaseException:
            self._has_failed = True
            self._stack.close()
            raise

    def result(self) -> Result:
        return self._job.result()
