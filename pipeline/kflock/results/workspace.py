"""A run's claim on its output and export: what it may replace, where it works meanwhile, and the switch at its end."""

from contextlib import suppress
from dataclasses import replace

from kflock.config import OutputSettings
from kflock.errors import InputError, RunError
from kflock.results.export_folder import ExportFolder
from kflock.results.publishing import free_separator, publish
from kflock.results.snapshot import ROOT
from kflock.results.stored import root_metadata
from kflock.results.work_folder import WorkFolder
from kflock.results.writing import Writer
from kflock.storage import Place

_METADATA = (ROOT, ".zgroup", ".zarray")


def _inside_result(place: Place) -> bool:
    while "/" in place.path.strip("/"):
        with suppress(PermissionError):  # a user may reach only their own part of a bucket
            if root_metadata(place := place.parent):
                return True
    return False


class Workspace:
    """Writes nothing until it is opened. The folder beside the output holds its lock, checkpoints and staged result."""

    def __init__(self, settings: OutputSettings) -> None:
        self._overwrite = settings.overwrite
        self.output = Place.of(settings.path, settings.storage_options).resolved()
        self.export = ExportFolder(Place.of(settings.export, settings.storage_options)) if settings.export else None
        self.folder = replace(self.output, path=f"{self.output.path}.kflock")
        self._work = WorkFolder(self.folder, self.output)
        self._work_folders = [self._work, self.export.work] if self.export else [self._work]
        self.own = self._work.own
        self.checkpoints = self.folder / "checkpoints"
        self._mark = self.folder / "publishing"  # says whose result a killed run was putting in place

    def check(self, inputs: list[Place], job: str) -> None:
        """Refuses an output that holds anything but a result which may be replaced."""
        output = self.output
        export = self.export.place if self.export else None
        if output.name.lower().endswith((".csv", ".tsv", ".parquet", ".npy", ".html")):
            raise InputError(
                f"A result is a Zarr folder, so name it like out.zarr. kflock export writes {output.name}."
            )
        for written in filter(None, (output, export, self.folder)):
            if written.on_web:
                raise InputError(f"{written} is on a web server, which kflock only reads. Choose another output path.")
            if clash := next((place for place in inputs if written.holds(place) or place.holds(written)), None):
                raise InputError(f"The output {written} overlaps the input {clash}. Choose another output path.")
        if export and (output.holds(export) or export.holds(output) or self.folder.holds(export)):
            raise InputError("output.export and output.path overlap. Give each a folder of its own.")
        if _inside_result(output):
            raise InputError(f"The output {output} is part of another result. Choose another path.")
        if obstacle := self._obstacle(job):
            raise InputError(obstacle)

    def unfinished_job(self) -> str | None:
        """The digest of a job that was stopped while it published."""
        return self._mark.read().decode() if self._mark.exists() else None

    def _obstacle(self, job: str) -> str | None:
        """Why what lies at the output or the export may not be replaced."""
        output, marked = self.output, self.unfinished_job()
        may_replace = self._overwrite or marked == job
        if root_metadata(output):
            if not may_replace:
                return f"The output {output} exists. Choose another path, or pass --overwrite (output.overwrite)."
        # A first result that was killed on its way in has chunks, but no metadata yet.
        elif output.names() and (not marked or any(name.endswith(_METADATA) for name in output.files())):
            return f"The output {output} exists and is not a kflock result, so it is never overwritten. Choose another."
        return self.export.obstacle(may_replace) if self.export else None

    def open(self) -> None:
        for folder in self._work_folders:
            folder.open()

    @property
    def witnesses(self) -> list[Place]:
        """Files that a worker sees only if it can reach the output and the export."""
        return [folder.lock.file for folder in self._work_folders if folder.lock]

    def writer(self, name: str = "result") -> Writer:
        return Writer(self.own / name, free_separator(self.output))

    def _start_of(self, job: str) -> Place:
        return self.checkpoints / f"start-{job}"

    def keep_start(self, job: str) -> Writer | None:
        """For a copy of the model that a job starts from and is about to replace. None if there is one already."""
        return None if self.kept_start() == self._start_of(job) else Writer(self._start_of(job), "/")

    def kept_start(self) -> Place | None:
        """That copy, if the job was stopped while it published. Its rerun must not start from its own result."""
        if (job := self.unfinished_job()) and root_metadata(start := self._start_of(job)):
            return start
        return None

    def publish(self, job: str) -> None:
        for folder in self._work_folders:
            folder.require_lock()
        if obstacle := self._obstacle(job):  # hours may have passed since the check
            raise RunError(obstacle)
        self._mark.write(job.encode())
        publish(self.own / "result", self.output)
        if self.export:
            self.export.publish()

    def finish(self) -> None:
        """Ends a published run. Until then, the same job may replace its own result."""
        self._mark.remove()
        with suppress(Exception):  # the run has succeeded, and the next removes them
            self.checkpoints.remove()

    def close(self) -> None:
        """Leaves only checkpoints."""
        for folder in reversed(self._work_folders):
            folder.close()
