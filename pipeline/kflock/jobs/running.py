"""What a job holds while it runs: its claim on the output, its checkpoints, its parsed rows and its cluster."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kflock.config import Config, ModelSettings
from kflock.engine import Dataset, Input, Needs
from kflock.engine.spill import remove_abandoned
from kflock.errors import AccessError, ChangedInputError, InputError, RunError
from kflock.jobs.job import Job
from kflock.metrics import EUCLIDEAN, METRICS, Metric
from kflock.results.model import Model
from kflock.results.store.checkpoints import open_checkpoints
from kflock.results.store.claim import Claim, claim_output
from kflock.results.store.stored import StoredResult
from kflock.results.store.writing import Writer
from kflock.sources.files import Files
from kflock.stages.compute import connect, driver_plan, open_dataset
from kflock.stages.load import LoadedInput, load, make_spool
from kflock.stages.statistics import learn_statistics
from kflock.storage import Place


def places_of(inputs: list[Files | None]) -> list[Place]:
    """Returns where some inputs lie, which no output may overlap."""
    return [place for files in inputs if files for place in files.originals]


@contextmanager
def start(job: Job, inputs: list[Files | None], starts: object) -> Iterator[RunningJob]:
    """Claims the job's output, and frees all that the job holds however it ends. `Job.digest` explains the rest."""
    with claim_output(job.output, places_of(inputs), job.digest(inputs, starts)) as claim, ExitStack() as resources:
        remove_abandoned()
        running = RunningJob(job, claim, resources)
        try:
            yield running
        except InputError as error:
            raise running.explained(error) from None


class RunningJob:
    """A job that has claimed its output. What it opens is closed with `resources`."""

    def __init__(self, job: Job, claim: Claim, resources: ExitStack) -> None:
        self.job = job
        self.claim = claim
        self.checkpoints = open_checkpoints(job.output.checkpoints, claim.digest, job.reporter)
        self._compute = job.config.compute
        self._resources = resources
        self._in_use: list[Files] = []  # the inputs that are being read
        is_on_one_machine = self._compute.scheduler in ("threads", "processes")
        self._spool = make_spool(self._compute, resources, None if is_on_one_machine else claim.folder / "spool")

    def load(self, config: Config, files: Files | None, earlier: Model | None) -> LoadedInput:
        """Loads an input, and learns its columns' statistics if its preparation lacks any."""
        if files:
            self._in_use.append(files)
        loaded = load(config, files, earlier, self._spool, self.job.reporter)
        if files and (files.scratch or not files.is_read_in_place):  # the rest of the run reads a copy
            self._in_use.pop().require_unchanged()
        return learn_statistics(loaded, functools.partial(self._open, files, EUCLIDEAN, 1))

    def open(self, loaded: LoadedInput, model: ModelSettings, needs: Needs) -> Dataset:
        """Returns the prepared rows as a data set for this model's metric and k, on the job's threads or cluster."""
        return self._resources.enter_context(
            self._open(loaded.files, METRICS[model.metric], model.k, loaded.rows, needs)
        )

    def _open(self, files: Files | None, metric: Metric, k: int, rows: Input, needs: Needs) -> Dataset:
        driver_plan(rows, needs, self._compute)  # a job that cannot fit is refused before any cluster starts
        read_by_workers = files.places[:1] if files and files.is_read_in_place else []
        must_see = [*read_by_workers, *self.claim.lock_files]
        return open_dataset(rows, metric, k, needs, self._compute, self._client, must_see=must_see)

    @functools.cached_property
    def _client(self) -> Any:
        client = self._resources.enter_context(connect(self._compute))
        if client and not client.nthreads():
            self.job.reporter.note(f"Waiting for a worker to join {self._compute.scheduler}.")
        return client

    def publish(self, writer: Writer, attributes: dict[str, Any]) -> StoredResult:
        """Finishes the staged result and, unless the input has changed meanwhile, puts it in place."""
        writer.finish(attributes | {"scheduled": self.job.when.isoformat()})
        self.require_unchanged_input()
        return self.claim.publish()

    def require_unchanged_input(self) -> None:
        """Refuses to go on with rows that may be a mix of two versions of the input."""
        try:
            for files in self._in_use:
                files.require_unchanged()
        except ChangedInputError:
            self.checkpoints.remove()  # if the old input were put back, they would pass for its own
            raise

    def explained(self, error: InputError) -> InputError | RunError:
        """Tells bad input from a fault that may pass. Checkpoints prove that all of the input was once read well."""
        try:
            self.require_unchanged_input()
        except AccessError as cause:
            error = cause
        except ChangedInputError as cause:
            return cause
        if isinstance(error, AccessError) and self.checkpoints.exist():
            return RunError(f"{str(error).rstrip('.')}. The work so far is kept: mend that, and run the same command.")
        return error
