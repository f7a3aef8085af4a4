"""Runs a job's stages one by one, so that each can be tried again after a failure."""

import functools
from collections.abc import Callable
from contextlib import closing

from kflock.faults import writing_to
from kflock.jobs.job import Job, Stages
from kflock.results.store.stored import StoredResult

type StageRunner = Callable[[str, Callable[[], None]], None]  # takes a stage's name and work, which it may call again


def _run_once(name: str, work: Callable[[], None]) -> None:
    work()


def run_job(
    job: Job, operation: Callable[[Job], Stages] | None = None, run_stage: StageRunner = _run_once
) -> StoredResult:
    """Runs an operation to its published result. By default that is the fit or the sweep that the config describes."""
    operation = operation or _operation_of(job)

    def stages() -> Stages:
        with writing_to(job.output.place):
            return (yield from operation(job))

    with closing(_Attempts(stages)) as attempts:
        while attempts.result is None:
            run_stage(attempts.next_stage, functools.partial(attempts.run_until, attempts.stages_done + 1))
        return attempts.result


def _operation_of(job: Job) -> Callable[[Job], Stages]:
    """Imports only the operation that is needed, so that a small job starts quickly."""
    if job.config.sweep:
        from kflock.jobs.sweep import sweep_job

        return sweep_job
    from kflock.jobs.fit import fit_job

    return fit_job


class _Attempts:
    """Takes a job through its stages, and starts it afresh after a failure.

    A failure may leave a closed client, a lapsed lock or an input that has changed, so nothing of that attempt is used
    again. The next one runs the earlier stages once more, which its checkpoints make quick.
    """

    def __init__(self, make_stages: Callable[[], Stages]) -> None:
        self._make_stages = make_stages
        self.result: StoredResult | None = None
        self._start()

    def _start(self) -> None:
        self._stages = self._make_stages()
        self.next_stage = next(self._stages)
        self.stages_done = 0

    def run_until(self, count: int) -> None:
        """Runs stages until so many are done, or the job is."""
        try:
            while self.stages_done < count:
                self.next_stage = next(self._stages)
                self.stages_done += 1
        except StopIteration as done:
            self.result = done.value
        except Exception:
            self._start()  # the failed attempt has freed all that it held, and the new one holds nothing yet
            raise

    def close(self) -> None:
        """Frees what an unfinished attempt holds."""
        self._stages.close()
