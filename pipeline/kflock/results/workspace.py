"""The folder beside an output that holds a run's lock, checkpoints and unfinished files."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kflock.config import OutputSettings
from kflock.errors import InputError, RunError
from kflock.results.lock import Lock
from kflock.results.publishing import free_separator, publish
from kflock.results.stored import ROOT, root_metadata
from kflock.results.writing import Writer
from kflock.storage import Place

_PART = re.compile(r"part-\d{8}\.parquet")
_METADATA = (ROOT, ".zgroup", ".zarray")
_HIDDEN = ".kflock-"  # readers of Parquet folders pass over names that start with a dot


def _inside_result(place: Place) -> bool:
    while "/" in place.path.strip("/"):
        with suppress(PermissionError):  # a user may reach only their own part of a bucket
            if root_metadata(place := place.parent):
                return True
    return False


def _holds_labels(part: Place) -> bool:
    import pyarrow.parquet

    with suppress(ValueError), part.fs.open(part.path, "rb") as file:  # it is no Parquet
        return bool(pyarrow.parquet.read_schema(file).names == ["id", "label", "distance"])
    return False


class Workspace:
    """Writes nothing until it is opened."""

    def __init__(self, settings: OutputSettings) -> None:
        self._overwrite, self._token = settings.overwrite, os.urandom(6).hex()
        self._lock: Lock | None = None
        self.output = Place.of(settings.path, settings.storage_options)
        if self.output.local:
            self.output = replace(self.output, path=os.path.realpath(self.output.path))
        self.export = Place.of(settings.export, settings.storage_options) if settings.export else None
        self.folder = replace(self.output, path=f"{self.output.path}.kflock")
        self.checkpoints, self.own = self.folder / "checkpoints", self.folder / f"run-{self._token}"
        self.export_parts = self.export and self.export / f"{_HIDDEN}{self._token}"
        self._mark = self.folder / "publishing"  # says whose result a killed run was putting in place
        self._made: list[Path] = []

    def check(self, inputs: list[Place], job: str) -> None:
        """Refuses an output that holds anything but a result which may be replaced."""
        output, export = self.output, self.export
        if output.name.lower().endswith((".csv", ".tsv", ".parquet", ".npy", ".html")):
            raise InputError(
                f"A result is a Zarr folder, so name it like out.zarr. kflock export writes {output.name}."
            )
        for written in filter(None, (output, export, self.folder)):
            if clash := next((place for place in inputs if written.holds(place) or place.holds(written)), None):
                raise InputError(f"The output {written} overlaps the input {clash}. Choose another output path.")
        if export and (output.holds(export) or export.holds(output)):
            raise InputError("output.export and output.path overlap. Give each a folder of its own.")
        if _inside_result(output):
            raise InputError(f"The output {output} is part of another result. Choose another path.")
        if obstacle := self._obstacle(job):
            raise InputError(obstacle)

    def _obstacle(self, job: str) -> str | None:
        """Why what lies at the output or the export may not be replaced."""
        output, export, marked = self.output, self.export, self._mark.exists()
        may_replace = self._overwrite or (marked and self._mark.read() == job.encode())
        if root_metadata(output):
            if not may_replace:
                return f"The output {output} exists. Choose another path, or pass --overwrite (output.overwrite)."
        # A first result that was killed on its way in has chunks, but no metadata yet.
        elif output.names() and (not marked or any(name.endswith(_METADATA) for name in output.files())):
            return f"The output {output} exists and is not a kflock result, so it is never overwritten. Choose another."
        if export and (names := [name for name in export.names() if not name.startswith(_HIDDEN)]):
            if not all(map(_PART.fullmatch, names)) or not _holds_labels(export / names[0]):
                return f"output.export, {export}, holds other files. Choose an empty folder."
            if not may_replace:
                return f"output.export, {export}, exists. Choose another folder, or pass --overwrite."
        return None

    def open(self) -> None:
        for place in filter(None, (self.folder, self.export)):
            if place.local:
                self._made += [path for path in (Path(place.path), *Path(place.path).parents) if not path.exists()]
        try:
            self._lock = Lock(self.folder, self.output)
        except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
            raise InputError(
                f"Cannot write to {self.output.parent}: {error.strerror or error}. Choose another output path."
            ) from None
        for name in self.folder.names():
            if name.startswith(("run-", "lock-")) and name != self._lock.file.name:
                (self.folder / name).remove()

    @property
    def opened(self) -> bool:
        return self._lock is not None

    @property
    def witness(self) -> Place:
        """A file that a worker sees only if it can reach the output."""
        assert self._lock
        return self._lock.file

    def writer(self, name: str = "result") -> Writer:
        return Writer(self.own / name, free_separator(self.output))

    def publish(self, job: str) -> None:
        if not self._lock or not self._lock.held():
            raise RunError(f"Another run took over {self.output} while this one could not be reached.")
        if obstacle := self._obstacle(job):  # hours may have passed since the check
            raise RunError(obstacle)
        self._mark.write(job.encode())
        publish(self.own / "result", self.output)
        if self.export and self.export_parts:
            for name in (new := self.export_parts.names()):
                (self.export_parts / name).move_to(self.export / name)
            for name in set(self.export.names()) - set(new):
                if _PART.fullmatch(name) or name.startswith(_HIDDEN):
                    (self.export / name).remove()
        self.checkpoints.remove()
        self._mark.remove()

    def close(self) -> None:
        """Leaves only checkpoints. What cannot be removed now, the next run removes."""
        with suppress(Exception):
            if self._lock:
                try:
                    for place in filter(None, (self.own, self.export_parts)):
                        place.remove()
                finally:
                    self._lock.release()
        for path in [Path(self.folder.path)] * self.folder.local + sorted(self._made, reverse=True):
            with suppress(OSError):  # it is not empty
                path.rmdir()
