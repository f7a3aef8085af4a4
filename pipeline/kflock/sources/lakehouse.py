"""Tables whose folder also holds old and deleted rows: Delta tables are read by their log, and others are refused."""

import functools
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kflock.errors import InputError
from kflock.sources import formats
from kflock.sources.data_file import DataFile
from kflock.storage import Place

_DELTA_LOG = "_delta_log"


@dataclass(frozen=True)
class LiveFile:
    """A file of a Delta table's newest version."""

    written: int  # in milliseconds, which puts appended rows last
    live_rows: Any  # an Arrow array that is false for each deleted row; None if there is none


def _is_delta_table(folder: Place) -> bool:
    """Whether a folder is a Delta table. Refuses an Iceberg or Hudi table."""
    with suppress(PermissionError, NotADirectoryError):  # a user may reach only their own part of a bucket
        if (folder / _DELTA_LOG).exists():
            return True
        if (folder / ".hoodie").exists():
            raise _unread("Hudi", folder)
        if any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in (folder / "metadata").names()):
            raise _unread("Iceberg", folder)
    return False


def _unread(kind: str, folder: Place) -> InputError:
    return InputError(
        f"{folder} is an Apache {kind} table, which kflock does not read: its files also hold old and deleted rows. "
        "Export its current rows as Parquet or as a Delta table."
    )


def _live_files(table: Place) -> dict[str, LiveFile]:
    """The files of a Delta table's newest version, by relative path."""
    if table.local:
        return _read_log(table, table.path)
    # The reader has storage clients of its own, which do not take fsspec's options, so it is given a copy of the log.
    with tempfile.TemporaryDirectory() as copy:
        names = [name for name in table.files() if name.startswith(_DELTA_LOG) or "deletion_vector_" in name]
        for name in names:
            Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
            Path(copy, name).write_bytes((table / name).read())
        return _read_log(table, copy)


def _read_log(table: Place, path: str) -> dict[str, LiveFile]:
    import pyarrow as pa

    try:
        import deltalake
    except ImportError:
        raise InputError(
            f"{table} is a Delta table, which needs the package deltalake. Install it: pip install deltalake."
        ) from None
    log = deltalake.DeltaTable(Path(os.path.realpath(path)).as_uri())
    if log.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise InputError(
            f"{table} is a Delta table with column mapping, which kflock does not read. Export it as Parquet."
        )
    live_rows = {}
    if "deletionVectors" in (log.protocol().reader_features or ()):
        for uri, rows in zip(*pa.table(log.deletion_vectors()).columns, strict=True):
            live_rows[unquote(uri.as_py()).rpartition("/")[2]] = rows.values  # file names are unique in a table
    actions = pa.table(log.get_add_actions())
    names = [unquote(name) for name in actions["path"].to_pylist()]
    times = actions["modification_time"].cast(pa.int64()).to_pylist()
    return {
        name: LiveFile(time, live_rows.get(name.rpartition("/")[2])) for name, time in zip(names, times, strict=True)
    }


def current_files(files: list[DataFile], whole_folder: Place | None) -> list[DataFile]:
    """Leaves out what a Delta table no longer holds, whether the path names the table or only some of its files."""

    @functools.cache
    def table_at(path: str) -> str | None:
        """The path of the Delta table that this folder is, or lies in."""
        folder = Place(files[0].place.fs, path)
        if not path.strip("/"):
            return None
        if "=" not in folder.name and _is_delta_table(folder):
            return path
        return None if folder.parent.path == path else table_at(folder.parent.path)

    columnar = [file for file in files if formats.suffix_of(file.name) in (".parquet", ".orc", ".avro")]
    tables = {table_at(file.place.parent.path) for file in columnar}
    for path in sorted(filter(None, tables)):
        table = Place(files[0].place.fs, path)
        live = {f"{path}/{name}": each for name, each in _live_files(table).items()}
        inside = [file for file in files if file.place.path in live]
        if whole_folder and f"{path}/".startswith(f"{whole_folder.path}/") and len(inside) < len(live):
            lost = min(live.keys() - {file.place.path for file in inside}).removeprefix(f"{path}/")
            raise InputError(f"The Delta table {table} lists {lost}, which is not in its folder. Restore that file.")
        inside.sort(key=lambda file: live[file.place.path].written)
        files = [file for file in files if not file.place.path.startswith(f"{path}/")]
        files += [replace(file, in_delta_table=True, live_rows=live[file.place.path].live_rows) for file in inside]
    return files
