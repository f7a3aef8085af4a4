"""An array in a .npy file, read a range at a time."""

import io
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kflock.errors import InputError
from kflock.faults import reading_from
from kflock.storage import Place

_HEADER_BYTES = 1 << 16  # fetched at a time from a remote store


@dataclass(frozen=True)
class NpyFile:
    """Slices like the array whose values start at `offset` in a file."""

    place: Place
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool = False  # in Fortran's order
    offset: int = 0
    is_own: bool = False  # so that it may be mapped: if a mapped file is cut short, reading it kills the process

    @staticmethod
    def open(place: Place) -> NpyFile:
        """Reads a file's header."""
        with reading_from(place), place.fs.open(place.path, "rb", block_size=_HEADER_BYTES) as file:
            version = np.lib.format.read_magic(file)
            read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read(file)
            offset = file.tell()
            if not dtype.hasobject and file.seek(0, io.SEEK_END) < offset + math.prod(shape) * dtype.itemsize:
                raise InputError(f"{place} is cut short: its header promises {shape} values. Copy it again.")
            return NpyFile(place, shape, dtype, by_column, offset)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        given = key if isinstance(key, tuple) else (key,)
        slices = (*given, *[slice(None)] * (self.ndim - len(given)))
        if self.by_column:
            return replace(self, shape=self.shape[::-1], by_column=False)[slices[::-1]].T
        ranges = [range(*each.indices(size)) for each, size in zip(slices, self.shape, strict=True)]
        if not all(ranges):
            return np.empty([len(each) for each in ranges], self.dtype)
        with reading_from(self.place):
            if len(ranges) == 1 or len(ranges[1]) == self.shape[1]:
                return self._read_rows(ranges[0])[(slice(None), *slices[1:])]
            return self._read_parts_of_rows(ranges[0], ranges[1])[(slice(None), slice(None), *slices[2:])]

    def _read_rows(self, rows: range) -> Any:
        """A file is mapped anew for each range, since mapped pages count as memory until they are let go."""
        shape = (len(rows), *self.shape[1:])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        start = self.offset + rows.start * row_bytes
        if not self.place.local:
            content = self.place.fs.cat_file(self.place.path, start=start, end=start + len(rows) * row_bytes)
            return np.frombuffer(content, self.dtype).reshape(shape)
        if self.is_own:
            return np.asarray(np.memmap(self.place.path, self.dtype, "r", start, shape))
        return np.fromfile(self.place.path, self.dtype, math.prod(shape), offset=start).reshape(shape)

    def _read_parts_of_rows(self, rows: range, columns: range) -> Any:
        column_bytes = math.prod(self.shape[2:]) * self.dtype.itemsize
        starts = [self.offset + (row * self.shape[1] + columns.start) * column_bytes for row in rows]
        ends = [start + len(columns) * column_bytes for start in starts]
        contents = self.place.fs.cat_ranges([self.place.path] * len(rows), starts, ends, on_error="raise")
        return np.frombuffer(b"".join(contents), self.dtype).reshape(len(rows), len(columns), *self.shape[2:])
