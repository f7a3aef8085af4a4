"""Parquet, read a batch of rows at a time however large its row groups."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from kflock.config import InputSettings
from kflock.sources import arrow
from kflock.sources.data_file import DataFile
from kflock.sources.names import made_distinct
from kflock.sources.source import require_shape
from kflock.sources.tables.part import Batch, EmptyFileError, Part, Span, Usual, head_rows

_BATCH_BYTES = 4e6
# Each batch costs some microseconds for each column, so those of a wide table are larger.
_WIDE_BATCH_ROWS = 256
_LARGEST_BATCH_BYTES = 48e6
_SPAN_BYTES = 32e6  # small row groups are read several to a piece
_BUFFER_BYTES = 1 << 14  # for each column. With none, Arrow would read all that a row group has of it at once
_REMOTE_BUFFER_BYTES = 32e6  # for all columns together, since each refill is a request


def _open(file: DataFile) -> Any:
    """Columns are read in turn from far apart, so reading ahead on a remote store would be in vain."""
    place = file.place
    return pa.OSFile(place.path) if place.local else place.fs.open(place.path, "rb", cache_type="none")


@dataclass(frozen=True, kw_only=True)
class ParquetPart(Part):
    """A Parquet file. Its spans are ranges of row groups."""

    metadata: Any
    schema: Any  # in which names may repeat
    index_range: range | None  # pandas stores an evenly spaced index as its ends alone; here it is the last column

    @functools.cached_property
    def _groups(self) -> list[Any]:
        return [self.metadata.row_group(number) for number in range(self.metadata.num_row_groups)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_groups"}

    @functools.cached_property
    def _first_rows(self) -> list[int]:
        return [0, *np.cumsum([group.num_rows for group in self._groups], dtype=np.int64).tolist()]

    @functools.cached_property
    def _row_bytes(self) -> float:
        """Of a decoded row, roughly. Stored sizes can be far smaller, so each number counts for four bytes at least."""
        first = next(group for group in self._groups if group.num_rows)
        numbers = sum(first.column(position).num_values for position in range(first.num_columns)) / first.num_rows
        stored = sum(group.total_byte_size for group in self._groups) / self.metadata.num_rows
        return float(max(stored, 4 * numbers))

    @override
    def arrow_types(self) -> list[Any]:
        stored = [arrow.plain(pa.nulls(0, kind)).type for kind in self.schema.types]
        return stored if self.index_range is None else [*stored, pa.int64()]

    @override
    def spans(self) -> list[Span]:
        spans = []
        start = 0
        for stop in range(1, len(self._first_rows)):
            size = (self._first_rows[stop] - self._first_rows[start]) * self._row_bytes
            if size >= _SPAN_BYTES or stop == len(self._first_rows) - 1:
                spans.append(Span(start, stop))
                start = stop
        return spans

    @override
    def most_rows(self, span: Span) -> int:
        return self._first_rows[-1 if span.stop is None else span.stop] - self._first_rows[span.start]

    @override
    def read(self, span: Span, wanted: Mapping[str, str], head: bool = False) -> Iterator[Batch]:
        batch_bytes = np.clip(_WIDE_BATCH_ROWS * self._row_bytes, _BATCH_BYTES, _LARGEST_BATCH_BYTES)
        batch_rows = max(int(batch_bytes / self._row_bytes), 1)
        if head:
            batch_rows = min(batch_rows, head_rows(len(self.names)))
        stored_names = self.schema.names
        stored_count = len(stored_names)
        positions = [self.positions[name] for name in wanted]
        asked = dict.fromkeys(stored_names[position] for position in positions if position < stored_count)
        buffer_bytes = max(_BUFFER_BYTES, 0 if self.file.place.local else int(_REMOTE_BUFFER_BYTES / len(wanted)))
        groups = range(self.metadata.num_row_groups)[span.start : span.stop]
        is_large = not head and self.most_rows(span) * self._row_bytes > 2 * _SPAN_BYTES
        distinct_names = made_distinct(stored_names)
        start = self._first_rows[span.start]
        with _open(self.file) as raw:
            file = pyarrow.parquet.ParquetFile(raw, metadata=self.metadata, buffer_size=buffer_bytes, pre_buffer=False)
            for batch in file.iter_batches(batch_rows, list(groups), list(asked), use_threads=is_large):
                found = dict(zip(made_distinct(batch.schema.names), batch.columns, strict=True))
                rows = slice(start, start + batch.num_rows)
                columns = {
                    name: arrow.plain(found[distinct_names[position]]) if position < stored_count else self._index(rows)
                    for name, position in zip(wanted, positions, strict=True)
                }
                yield self._without_deleted_rows(Batch(batch.num_rows, columns), rows)
                start = rows.stop

    def _index(self, rows: slice) -> Any:
        assert self.index_range is not None
        part = self.index_range[rows]
        return arrow.from_numpy(np.arange(part.start, part.stop, part.step, dtype=np.int64))

    def _without_deleted_rows(self, batch: Batch, rows: slice) -> Batch:
        if self.file.live_rows is None:
            return batch
        known = arrow.to_numpy(self.file.live_rows[rows])  # it may end at the last deleted row
        live = arrow.from_numpy(np.concatenate([known, np.ones(batch.rows - len(known), bool)]))
        return Batch(live.true_count, {name: column.filter(live) for name, column in batch.columns.items()})


def open_parquet(file: DataFile, settings: InputSettings, usual: Usual) -> Part:
    """Opens a Parquet file, and finds the index if pandas wrote it."""
    with _open(file) as raw:
        opened = pyarrow.parquet.ParquetFile(raw)
        schema = opened.schema_arrow
        metadata = opened.metadata
    if not metadata.num_rows or not len(schema):
        raise EmptyFileError(file)
    require_shape((1, len(schema)), file)
    names = list(schema.names)
    index = set()
    index_range = None
    for level in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, str):
            index |= set(schema.get_all_field_indices(level))
            continue
        labels = range(level["start"], level["stop"], level["step"])
        only_counts = level["name"] is None and labels == range(len(labels))
        # A tool that drops rows may leave pandas' description as it was.
        if not only_counts and len(labels) == metadata.num_rows and level["name"] not in names:
            index.add(len(names))
            names.append("__index_level_0__" if level["name"] is None else str(level["name"]))
            index_range = labels
    return ParquetPart(
        file=file,
        names=made_distinct([name or f"x{position}" for position, name in enumerate(names)]),
        typed=True,
        index=frozenset(index),
        metadata=metadata,
        schema=schema,
        index_range=index_range,
    )
