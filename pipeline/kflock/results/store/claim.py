"""A run's claim on its output and export: their locks, the folders that it works in, and the switch at its end."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass

from kflock.errors import RunError
from kflock.results.store.output import Output
from kflock.results.store.publishing import free_separator, publish
from kflock.results.store.stored import StoredResult, open_result
from kflock.results.store.work_folder import WorkFolder, locked_work_folder
from kflock.results.store.writing import Writer
from kflock.storage import Place

_RESULT = "result"


@contextmanager
def claim_output(output: Output, inputs: list[Place], digest: str) -> Iterator[Claim]:
    """Checks an output and locks it for the job with this digest. At its end, it leaves only checkpoints."""
    output.check(inputs, digest)
    with ExitStack() as locks:
        work = locks.enter_context(locked_work_folder(output.work_place, output.place))
        export_work = None
        if output.export:
            export_work = locks.enter_context(locked_work_folder(output.export.work_place, output.export.place))
        output.check(inputs, digest)  # again, now that no other run can change it
        yield Claim(output, digest, work, export_work)


@dataclass(frozen=True)
class Claim:
    """An output that this run has locked."""

    output: Output
    digest: str
    work: WorkFolder
    export_work: WorkFolder | None

    @property
    def _work_folders(self) -> list[WorkFolder]:
        return [self.work, self.export_work] if self.export_work else [self.work]

    @property
    def folder(self) -> Place:
        """The run's own folder beside the output."""
        return self.work.own

    @property
    def export_parts(self) -> Place | None:
        """Where the export's parts are staged, if there is an export."""
        return self.export_work.own / "parts" if self.export_work else None

    @property
    def lock_files(self) -> list[Place]:
        """Files that a worker sees only if it can reach the output and the export."""
        return [work.lock.file for work in self._work_folders]

    def writer(self, name: str = _RESULT) -> Writer:
        """Starts a staged group. By default it is the one that `publish` puts in place."""
        return Writer(self.folder / name, free_separator(self.output.place))

    def keep_start(self, start: StoredResult) -> None:
        """Copies the model that the job started from among its checkpoints, since `publish` will replace it."""
        place = self.output.start_place(self.digest)
        if self.output.kept_start() == place:
            return
        model = start.model()
        described = start.attributes["input"] | {"reading": asdict(model.schema.reading)}
        writer = Writer(place, "/")
        writer.finish(writer.put_model(model) | {"input": described})

    def publish(self) -> StoredResult:
        """Puts the staged result and export in place, removes the checkpoints, and returns the result."""
        output = self.output
        for work in self._work_folders:
            work.require_lock()
        if obstacle := output.obstacle(self.digest):  # hours may have passed since the check
            raise RunError(obstacle)

        output.publishing_mark.write(self.digest.encode())  # while it is there, the same job may replace its own result
        publish(self.folder / _RESULT, output.place)
        if output.export and self.export_parts:
            output.export.publish(self.export_parts)
        result = open_result(output.place)
        output.publishing_mark.remove()
        with suppress(Exception):  # the run has succeeded, and the next removes them
            output.checkpoints.remove()
        return result
