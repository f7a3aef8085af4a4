"""Where a job's result and export go, and whether what lies there may be replaced. Nothing here writes."""

from contextlib import suppress
from dataclasses import replace

from kflock.config import OutputSettings
from kflock.errors import InputError
from kflock.results.store.export_folder import ExportFolder
from kflock.results.store.snapshot import ROOT
from kflock.results.store.stored import root_metadata
from kflock.storage import Place

_METADATA = (ROOT, ".zgroup", ".zarray")


def _inside_result(place: Place) -> bool:
    while "/" in place.path.strip("/"):
        place = place.parent
        with suppress(PermissionError):  # a user may reach only their own part of a bucket
            if root_metadata(place):
                return True
    return False


class Output:
    """A job's output. The `work_place` beside it holds the lock, the checkpoints and the staged result.

    A `digest` names a job, as `Job.digest` gives it.
    """

    def __init__(self, settings: OutputSettings) -> None:
        self._overwrite = settings.overwrite
        self.place = Place.of(settings.path, settings.storage_options).resolved()
        self.export = ExportFolder(Place.of(settings.export, settings.storage_options)) if settings.export else None
        self.work_place = replace(self.place, path=f"{self.place.path}.kflock")
        self.checkpoints = self.work_place / "checkpoints"
        self.publishing_mark = self.work_place / "publishing"  # has the digest of the job that is being put in place

    def check(self, inputs: list[Place], digest: str) -> None:
        """Refuses an output that overlaps an input, or holds anything but a result which may be replaced."""
        output = self.place
        export = self.export.place if self.export else None
        if output.name.lower().endswith((".csv", ".tsv", ".parquet", ".npy", ".html")):
            raise InputError(
                f"A result is a Zarr folder, so name it like out.zarr. kflock export writes {output.name}."
            )
        for written in filter(None, (output, export, self.work_place)):
            if written.on_web:
                raise InputError(f"{written} is on a web server, which kflock only reads. Choose another output path.")
            if clash := next((place for place in inputs if written.holds(place) or place.holds(written)), None):
                raise InputError(f"The output {written} overlaps the input {clash}. Choose another output path.")
        if export and (output.holds(export) or export.holds(output) or self.work_place.holds(export)):
            raise InputError("output.export and output.path overlap. Give each a folder of its own.")
        if _inside_result(output):
            raise InputError(f"The output {output} is part of another result. Choose another path.")
        if obstacle := self.obstacle(digest):
            raise InputError(obstacle)

    def obstacle(self, digest: str) -> str | None:
        """Says why what lies at the output or the export may not be replaced, if it may not."""
        output = self.place
        unfinished = self.unfinished_job()
        may_replace = self._overwrite or unfinished == digest
        if root_metadata(output):
            if not may_replace:
                return f"The output {output} exists. Choose another path, or pass --overwrite (output.overwrite)."
        # A first result that was killed on its way in has chunks, but no metadata yet.
        elif output.names() and (not unfinished or any(name.endswith(_METADATA) for name in output.files())):
            return f"The output {output} exists and is not a kflock result, so it is never overwritten. Choose another."
        return self.export.obstacle(may_replace) if self.export else None

    def unfinished_job(self) -> str | None:
        """Returns the digest of a job that was stopped while it published, if there is one."""
        return self.publishing_mark.read().decode() if self.publishing_mark.exists() else None

    def start_place(self, digest: str) -> Place:
        """Returns where a job keeps a copy of the model that it starts from and is about to replace."""
        return self.checkpoints / f"start-{digest}"

    def kept_start(self) -> Place | None:
        """Returns that copy, if its job was stopped while it published. A rerun must not start from its own result."""
        digest = self.unfinished_job()
        return self.start_place(digest) if digest and root_metadata(self.start_place(digest)) else None
