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
from kflock.results.stored import root_metadata
from kflock.results.writing import Writer
from kflock.storage import Place

_PART = re.compile(r"part-\d+\.parquet")
_HIDDEN = ".kflock-"  # readers of Parquet folders pass over names that start with a dot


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
            if clash := next(
                (
                    place
                    for place in inputs
                    if written.holds(place) or (place.holds(written) and place.name.endswith(".zarr"))
                ),
                None,
            ):
                raise InputError(f"The output {written} overlaps the input {clash}. Choose another output path.")
        if export and (output.holds(export) or export.holds(output)):
            raise InputError("output.export and output.path overlap. Give each a folder of its own.")
        marked = self._mark.exists()
        may_replace = self._overwrite or (marked and self._mark.read() == job.encode())
        if root_metadata(output):
            if not may_replace:
                raise InputError(
                    f"The output {output} exists. Choose another path, or pass --overwrite (output.overwrite)."
                )
            if root_metadata(output.parent) or root_metadata(output.parent.parent):
                raise InputError(f"The output {output} is part of another result. Choose another path.")
        elif output.names() and not marked:
            raise InputError(
                f"The output {output} exists and is not a kflock result, so it is never overwritten. Choose another."
            )
        names = [name for name in export.names() if not name.startswith(_HIDDEN)] if export else []
        if not all(map(_PART.fullmatch, names)):
            raise InputError(f"output.export, {export}, holds other files. Choose an empty folder.")
        if names and not may_replace:
            raise InputError(f"output.export, {export}, exists. Choose another folder, or pass --overwrite.")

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
        self._mark.write(job.encode())
        if self.export and self.export_parts:
            new, old = self.export_parts.names(), self.export.names()
            for name in old:
                if name != self.export_parts.name:
                    (self.export / name).remove()
            for name in new:
                (self.export_parts / name).move_to(self.export / name)
        publish(self.own / "result", self.output)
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
