"""Rows that lie in many parts, in memory or in files, and are read a range at a time."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse, size_of, stack
from kflock.errors import InputError
from kflock.storage import Place, reading, writing_to

_HELD_BYTES = 24e6  # what a spool keeps in memory before it writes files


@dataclass(frozen=True)
class NpyFile:
    place: Place
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool
    offset: int

    @staticmethod
    def open(place: Place) -> "NpyFile":
        with reading(place), place.fs.open(place.path, "rb", block_size=1 << 16) as file:
            version = np.lib.format.read_magic(file)
            read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read(file)
            offset = file.tell()
            if not dtype.hasobject and file.seek(0, io.SEEK_END) < offset + int(np.prod(shape)) * dtype.itemsize:
                raise InputError(f"{place} is cut short: its header promises {shape} values. Copy it again.")
            return NpyFile(place, shape, dtype, by_column, offset)

    def __getitem__(self, rows: slice) -> Any:
        """Local files are mapped anew for each range, since mapped pages count as memory until they are let go."""
        count, cells = rows.stop - rows.start, int(np.prod(self.shape[1:]))
        shape, size, fs, path = (count, *self.shape[1:]), self.dtype.itemsize, self.place.fs, self.place.path
        with reading(self.place):
            if self.by_column:
                starts = [self.offset + (column * self.shape[0] + rows.start) * size for column in range(cells)]
                columns = fs.cat_ranges(
                    [path] * cells, starts, [start + count * size for start in starts], on_error="raise"
                )
                return np.frombuffer(b"".join(columns), self.dtype).reshape(shape, order="F")
            start = self.offset + rows.start * cells * size
            if self.place.local:
                return np.asarray(np.memmap(path, self.dtype, "r", start, shape))
            return np.frombuffer(fs.cat_file(path, start=start, end=start + count * cells * size), self.dtype).reshape(
                shape
            )


@dataclass(frozen=True)
class _SparseFiles:
    """A CSR matrix's three arrays."""

    shape: tuple[int, int]
    arrays: list[NpyFile]

    def __getitem__(self, rows: slice) -> Any:
        import scipy.sparse

        ends = self.arrays[2][rows.start : rows.stop + 1]
        cells = slice(int(ends[0]), int(ends[-1]))
        data, columns = (
            np.array(each[cells]) if ends[-1] > ends[0] else np.empty(0, each.dtype) for each in self.arrays[:2]
        )
        return scipy.sparse.csr_matrix((data, columns, ends - ends[0]), (len(ends) - 1, self.shape[1]))


@dataclass(frozen=True)
class _TextFile:
    shape: tuple[int]
    place: Place

    def __getitem__(self, rows: slice) -> Any:
        import pyarrow as pa

        with reading(self.place):
            column = pa.ipc.open_stream(self.place.read()).read_all().column(0)
        return np.array(column[rows].to_pylist(), object)


class Parts:
    """Slices like one array. `finish` is applied to what is read from each part."""

    def __init__(
        self,
        parts: Sequence[Any],
        trailing: tuple[int, ...],
        dtype: Any,
        finish: Callable[[Matrix], Matrix] | None = None,
    ) -> None:
        self._parts, self._finish = parts, finish
        self._ends = np.cumsum([part.shape[0] for part in parts], dtype=np.int64)
        self.shape, self.dtype = (int(self._ends[-1]) if parts else 0, *trailing), np.dtype(dtype)

    def __getitem__(self, rows: slice) -> Matrix:
        start, stop, _ = rows.indices(self.shape[0])
        found = []
        for number in range(int(self._ends.searchsorted(start, "right")), int(self._ends.searchsorted(stop)) + 1):
            part = self._parts[number]
            first = int(self._ends[number]) - part.shape[0]
            if part.shape[0]:
                values = part[max(start - first, 0) : min(stop - first, part.shape[0])]
                found.append(self._finish(values) if self._finish else values)
        return stack(found)


class SparseParts(Parts):
    def __init__(self, parts: Sequence[Any], width: int, dtype: Any, nnz: int, finish: Any = None) -> None:
        super().__init__(parts, (width,), dtype, finish)
        self.nnz = nnz


class Spool:
    """Keeps parsed rows, so that a file is parsed once however many passes follow."""

    def __init__(self, folder: Callable[[], Place] | None) -> None:
        self._folder, self._held, self._files = folder, 0, 0

    def keep(self, values: Matrix) -> Any:
        """Something that slices as these values do."""
        self._held += values.size * 64 if values.dtype == object else size_of(values)
        if self._held <= _HELD_BYTES or not self._folder:
            return values
        if is_sparse(values):
            return _SparseFiles(
                values.shape, [self._save(each) for each in (values.data, values.indices, values.indptr)]
            )
        return self._save(values) if values.dtype != object else self._save_text(values)

    def _write(self, write: Callable[[Any], object]) -> Place:
        assert self._folder
        self._files += 1
        place = self._folder() / f"{id(self)}-{self._files}"
        with writing_to(f"parsed rows to {place.parent}"), place.fs.open(place.path, "wb") as file:
            write(file)
        return place

    def _save(self, values: Any) -> NpyFile:
        values = np.ascontiguousarray(values)
        return NpyFile(
            self._write(lambda file: file.write(values.reshape(-1).view(np.uint8))),
            values.shape,
            values.dtype,
            False,
            0,
        )

    def _save_text(self, values: Any) -> _TextFile:
        import pyarrow as pa

        table, buffer = pa.table([pa.array(values, pa.large_string())], ["text"]), io.BytesIO()
        with pa.ipc.new_stream(buffer, table.schema) as writer:
            writer.write_table(table)
        return _TextFile(values.shape, self._write(lambda file: file.write(buffer.getbuffer())))
