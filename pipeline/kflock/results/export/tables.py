"""A result's rows or centres as a table, made a stretch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kflock.config import Config
from kflock.errors import InputError
from kflock.faults import writing_to
from kflock.results.export.table_files import write_delimited, write_parquet
from kflock.results.store.stored import StoredResult
from kflock.results.tree import cut, tree_of
from kflock.sources import arrow
from kflock.sources.arrays import times
from kflock.sources.names import made_distinct
from kflock.storage import Place

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_STRETCH_ROWS = 1 << 18


def _as_arrow(values: Any) -> Any:
    if isinstance(values, pa.Array):
        return values
    values = np.asarray(values)
    if values.dtype.kind in "iuf":
        return arrow.from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))
    return pa.array(values.tolist(), pa.string() if values.dtype.kind in "OT" else None)


def row_table(start: int, ids: Any, labels: Any, distances: Any) -> Any:
    """Returns a table of id, label and distance. Rows without ids are numbered from 0."""
    ids = np.arange(start, start + len(labels)) if ids is None else ids
    columns = [_as_arrow(ids), arrow.from_numpy(labels), arrow.from_numpy(distances, null=labels < 0)]
    return pa.table(columns, ["id", "label", "distance"])


class _RowTables:
    """Gives a result's rows in order, any number at a time. A cube's rows also have their coordinates."""

    def __init__(self, result: StoredResult, groups: int | None) -> None:
        array = result.array("labels")
        self.rows_left: int = array.size
        self._shape = array.shape
        self._start = 0
        self._labels = result.stream("labels")
        self._distances = result.stream("distances")
        self._group_of = None if groups is None else np.append(cut(tree_of(result.model()), groups), np.int32(-1))
        dims = array.metadata.dimension_names
        is_cube = dims != ("row",) or "row" in result
        self._ticks = [(dim, _ticks(result, dim, size)) for dim, size in zip(dims, array.shape, strict=True) if is_cube]

    def take(self, count: int, ids: Any) -> Any:
        """Returns a table of the next rows, which have these ids."""
        labels = self._labels.take(count)
        shown = labels if self._group_of is None else self._group_of[labels]
        table = row_table(self._start, ids, shown, self._distances.take(count))
        if self._group_of is not None:
            table = table.append_column("cluster", arrow.from_numpy(labels))
        if self._ticks:
            positions = np.unravel_index(np.arange(self._start, self._start + count), self._shape)
            for (dim, ticks), along in zip(self._ticks, positions, strict=True):
                table = table.append_column(dim, ticks.take(arrow.from_numpy(along)))
        self._start += count
        self.rows_left -= count
        return table.rename_columns(made_distinct(table.column_names))


def _ticks(result: StoredResult, dim: str, size: int) -> Any:
    """The coordinates along one of a cube's dimensions, or else the positions."""
    if dim not in result or result.array(dim).metadata.dimension_names != (dim,):
        return arrow.from_numpy(np.arange(size))
    values = result.read(dim)
    decoded = times.as_text(values, result.array(dim).attrs)
    return _as_arrow(values) if decoded is None else arrow.from_texts(decoded)


def _labels_alone(result: StoredResult, groups: int | None) -> Iterator[Any]:
    rows = _RowTables(result, groups)
    ids = result.stream("ids") if "ids" in result else None
    while rows.rows_left:
        count = min(_STRETCH_ROWS, rows.rows_left)
        yield rows.take(count, ids and ids.take(count))


def _with_input(result: StoredResult, batches: Iterator[tuple[Any, Any]], groups: int | None) -> Iterator[Any]:
    """Puts the labels before each batch of the input's ids and columns."""
    rows = _RowTables(result, groups)
    for ids, columns in batches:
        if len(columns) > rows.rows_left:
            break
        own = rows.take(len(columns), ids)
        yield pa.table(own.columns + columns.columns, made_distinct(own.column_names + columns.column_names))
    else:
        if not rows.rows_left:
            return
    raise InputError("The input no longer reads as the rows that were labelled. Label it again with kflock predict.")


def _centers(result: StoredResult) -> Any:
    model = result.model()
    columns = [np.arange(len(model.clusters.centers)), *model.clusters.centers.T]
    return pa.table(
        [arrow.from_numpy(column) for column in columns], made_distinct(["cluster", *model.schema.feature_names])
    )


def export(
    result: StoredResult, target: Place, overwrite: bool, centers: bool, groups: int | None, joined: Config | None
) -> None:
    """Writes the rows or the centres to a file. With `joined`, the run's settings, the input's columns are added."""
    suffix = f".{target.name.rpartition('.')[2].lower()}"
    suffixes = [*_DELIMITERS, ".parquet", ".npy"] if centers else [*_DELIMITERS, ".parquet"]
    if suffix not in suffixes:
        raise InputError(f"The file's name must end in {', '.join(suffixes)}; it is {target.name}.")
    if centers and (groups or joined):
        raise InputError("--centers writes one line a cluster, so it does not go with --groups or --with-input.")
    result.require_free(target, overwrite)
    numeric: set[str] = set()
    if centers:
        tables = iter([_centers(result)])
    elif joined:
        from kflock.results.export.input_columns import InputColumns

        columns = InputColumns(result, joined, typed=suffix == ".parquet")
        tables = _with_input(result, columns.batches(), groups)
        numeric = columns.plain_numbers - {"id"}
    else:
        tables = _labels_alone(result, groups)
    with writing_to(target), target.writing() as file:
        if suffix == ".npy":
            np.save(file, result.read("centers"))
        elif suffix == ".parquet":
            write_parquet(file, tables)
        else:
            write_delimited(file, tables, _DELIMITERS[suffix], numeric)
