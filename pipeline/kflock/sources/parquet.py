"""A Parquet file, read a batch of rows at a time however large its row groups."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from kflock.sources.source import require_shape
from kflock.storage import Place, reading

_BATCH_BYTES, _FIRST_ROWS = 8e6, 1024


def _decoded(batch: Any) -> Any:
    columns = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in batch.columns]
    return pa.table(columns, batch.schema.names)


class ParquetFile:
    typed, decimal = True, "."

    def __init__(self, place: Place) -> None:
        self.place, self.notes = place, list[str]()
        with reading(place), self._open() as file:
            self._schema = pyarrow.parquet.read_schema(file)
        self.names: list[str] | None = self._schema.names
        self.width = len(self._schema)
        require_shape((1, self.width), place)

    def _open(self) -> Any:
        return pa.OSFile(self.place.path) if self.place.local else self.place.fs.open(self.place.path, "rb")

    def batches(self, columns: list[int], small: bool = False) -> Iterator[Callable[[], Any]]:
        names = [self._schema.names[column] for column in columns]
        with self._open() as raw:
            buffer = int(min(max(2 * _BATCH_BYTES / self.width, 1 << 14), 1 << 20))
            file = pyarrow.parquet.ParquetFile(raw, buffer_size=buffer, pre_buffer=False)
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            if not (rows := file.metadata.num_rows):
                return
            cells = sum(groups[0].column(place).num_values for place in range(groups[0].num_columns))
            row_bytes = max(
                sum(group.total_byte_size for group in groups) / rows, 4 * cells / (groups[0].num_rows or 1)
            )
            size = _FIRST_ROWS if small else max(int(_BATCH_BYTES / row_bytes), 64)
            for batch in file.iter_batches(size, columns=names):
                yield functools.partial(_decoded, batch.select(names))
