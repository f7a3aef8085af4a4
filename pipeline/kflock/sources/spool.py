"""Keeps parsed rows, in memory or else on disk, so that a file is parsed once however many passes follow."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse, size_of
from kflock.faults import reading_from, writing_to
from kflock.sources.arrays.npy import NpyFile
from kflock.storage import Place


@dataclass(frozen=True)
class _SparseFiles:
    """A CSR matrix's three arrays."""

    shape: tuple[int, int]
    data: NpyFile
    indices: NpyFile
    indptr: NpyFile

    def __getitem__(self, rows: slice) -> Any:
        import scipy.sparse

        ends = self.indptr[rows.start : rows.stop + 1]
        cells = slice(int(ends[0]), int(ends[-1]))
        arrays = np.array(self.data[cells]), np.array(self.indices[cells]), ends - ends[0]
        return scipy.sparse.csr_matrix(arrays, (len(ends) - 1, self.shape[1]))


@dataclass(frozen=True)
class _HeldTexts:
    """An Arrow array of text, with the shape that every part has."""

    shape: tuple[int]
    texts: Any

    def __getitem__(self, rows: slice) -> Any:
        return self.texts[rows]


@dataclass(frozen=True)
class _TextFile:
    """The same in a file."""

    shape: tuple[int]
    place: Place

    def __getitem__(self, rows: slice) -> Any:
        import pyarrow as pa

        with reading_from(self.place):
            return pa.ipc.open_stream(self.place.read()).read_next_batch().column(0)[rows]


class Spool:
    """Holds up to `room` bytes in memory, and writes the rest into a folder. With no folder it holds everything."""

    def __init__(self, folder: Callable[[], Place] | None = None, room: float = 0) -> None:
        self._folder = folder
        self._room = room
        self._lock = threading.Lock()
        self.held_bytes = 0

    def keep(self, values: Matrix) -> Any:
        """Keeps a NumPy array or a CSR matrix, and returns something that slices as it does."""
        if self._may_hold(size_of(values)):
            return values
        if is_sparse(values):
            return _SparseFiles(values.shape, *map(self._save, (values.data, values.indices, values.indptr)))
        return self._save(values)

    def reserve(self, rows: int, width: int, dtype: Any) -> Any:
        """An array to fill with rows, or None if there is no room for it."""
        size = rows * width * np.dtype(dtype).itemsize
        return np.empty((rows, width), dtype) if self._may_hold(size) else None

    def keep_texts(self, texts: Any) -> Any:
        """Keeps an Arrow array of text, and returns something that slices as it does."""
        import pyarrow as pa

        if self._may_hold(texts.nbytes):
            return _HeldTexts((len(texts),), texts)
        batch = pa.record_batch([texts], ["text"])
        buffer = pa.BufferOutputStream()
        with pa.ipc.new_stream(buffer, batch.schema) as writer:
            writer.write_batch(batch)
        return _TextFile((len(texts),), self._write(buffer.getvalue()))

    def _may_hold(self, size: int) -> bool:
        with self._lock:
            if self._folder and self.held_bytes + size > self._room:
                return False
            self.held_bytes += size
            return True

    def _save(self, values: Any) -> NpyFile:
        place = self._write(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        return NpyFile(place, values.shape, values.dtype, is_own=True)

    def _write(self, content: Any) -> Place:
        assert self._folder
        with self._lock:  # the first call makes the folder
            place = self._folder() / uuid.uuid4().hex
        with writing_to(f"parsed rows to {place.parent}"):
            place.write_unsynced(memoryview(content))
        return place
