"""The folder of Parquet parts that `output.export` names, which is whole or absent at any moment.

On a disk, the workers' parts are staged beside it, and their folder is renamed into place. Where a folder cannot be
renamed, only one file can be replaced at a stroke. There the parts are staged inside it, and joined into one.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kflock.storage import Place, sync

_PART = re.compile(r"part-\d{8}\.parquet")
_HIDDEN = ".kflock"  # readers of Parquet folders pass over names that start with a dot
_BEING_REPLACED = b"kflock was stopped while it replaced this export. Run the job again."


def part_name(number: int) -> str:
    """Returns the name of a block's part, which sorts as the rows do."""
    return f"part-{number:08}.parquet"


def _is_own_part(part: Place) -> bool:
    import pyarrow.parquet

    with part.fs.open(part.path, "rb") as file, suppress(ValueError):  # it is no Parquet
        if file.read(len(_BEING_REPLACED)) == _BEING_REPLACED:
            return True
        return bool(pyarrow.parquet.read_schema(file).names == ["id", "label", "distance"])
    return False


def _can_be_renamed(folder: Place) -> bool:
    if not folder.local or os.path.ismount(folder.path) or folder.holds(Place.of(".")):
        return False
    parent = Path(folder.parent.path)
    return not parent.exists() or os.access(parent, os.W_OK)


class ExportFolder:
    """An export's folder, and the `work_place` in which its parts are staged."""

    def __init__(self, place: Place) -> None:
        self.place = place = place.resolved()
        self._is_renamed = _can_be_renamed(place)
        self.work_place = place.parent / f".{place.name}{_HIDDEN}" if self._is_renamed else place / _HIDDEN

    def _names(self) -> list[str]:
        return sorted(name for name in self.place.names() if not name.startswith(_HIDDEN))

    def obstacle(self, may_replace: bool) -> str | None:
        """Says why what lies there may not be replaced, if it may not."""
        if not (names := self._names()):
            return None
        if not all(map(_PART.fullmatch, names)) or not _is_own_part(self.place / names[0]):
            return f"output.export, {self.place}, holds other files. Choose an empty folder."
        if not may_replace:
            return f"output.export, {self.place}, exists. Choose another folder, or pass --overwrite."
        return None

    def publish(self, parts: Place) -> None:
        """Puts a folder of staged parts in place."""
        if self._is_renamed:
            self._rename_into_place(parts)
        else:
            self._join_into_place(parts)

    def _rename_into_place(self, parts: Place) -> None:
        folder = Path(self.place.path)
        staged = Path(parts.path)
        old = staged.with_name("old")
        if folder.exists():
            shutil.copymode(folder, staged)
            folder.rename(old)
        try:
            staged.rename(folder)
        except OSError:
            if old.exists():
                old.rename(folder)
            raise
        sync(folder.parent)

    def _join_into_place(self, parts: Place) -> None:
        from kflock.results.export.table_files import write_parquet

        whole = self.place / part_name(0)
        if others := [name for name in self._names() if name != whole.name]:
            whole.write(_BEING_REPLACED)  # so that nobody reads some of the parts as all of them
            for name in others:
                (self.place / name).remove()
        with whole.writing() as file:
            write_parquet(file, _tables_in(parts))


def _tables_in(parts: Place) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet

    for name in sorted(parts.names()):
        yield pyarrow.parquet.ParquetFile(pa.py_buffer((parts / name).read())).read()
