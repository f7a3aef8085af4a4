""".npz archives, unpacked a piece at a time: SciPy's sparse matrices and NumPy's arrays."""

import math
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from kflock.arrays import Matrix
from kflock.errors import InputError
from kflock.storage import Place

_PIECE_CELLS = 1 << 21


class _Member:
    """An array in the archive, read from its start on."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._file = archive.open(f"{name}.npy")
        np.lib.format.read_magic(self._file)
        self.shape, self.by_column, self.dtype = np.lib.format.read_array_header_1_0(self._file)

    def take(self, count: int) -> Any:
        """Reads the next so many values."""
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count).copy()


def _csr_pieces(archive: zipfile.ZipFile, rows: int, width: int) -> Iterator[Matrix]:
    import scipy.sparse

    data, columns, ends = (_Member(archive, name) for name in ("data", "indices", "indptr"))
    step = max(_PIECE_CELLS * rows // max(data.shape[0], rows, 1), 1)
    last = ends.take(1)
    for start in range(0, max(rows, 1), step):
        bounds = np.concatenate([last, ends.take(min(step, rows - start))])
        last = bounds[-1:]
        cells = int(bounds[-1] - bounds[0])
        piece = scipy.sparse.csr_matrix(
            (data.take(cells), columns.take(cells), bounds - bounds[0]), (len(bounds) - 1, width)
        )
        piece.check_format(full_check=True)  # the kernels trust the indices
        yield piece


def pieces_of(place: Place, wanted: tuple[str, ...] | None) -> Iterator[Matrix]:
    """The rows of a sparse matrix, or of the only or `wanted` array."""
    with place.fs.open(place.path, "rb") as file:
        loaded = np.load(file)
        if {"format", "shape", "data"} <= set(loaded.files):
            if loaded["format"].item() in (b"csr", "csr"):
                yield from _csr_pieces(loaded.zip, *loaded["shape"].tolist())
                return
            import scipy.sparse

            file.seek(0)  # the other layouts are not in row order, so they are read whole
            yield scipy.sparse.csr_matrix(scipy.sparse.load_npz(file))
            return
        names = wanted or loaded.files
        if len(names) != 1 or names[0] not in loaded.files:
            raise InputError(f"{place} holds the arrays {', '.join(loaded.files)}. Name one as input.array.")
        member = _Member(loaded.zip, names[0])
        if member.by_column or len(member.shape) < 2 or member.dtype.hasobject or not all(member.shape):
            yield np.atleast_1d(loaded[names[0]])
            return
        rows, *trailing = member.shape
        width = math.prod(trailing)
        step = max(_PIECE_CELLS // width, 1)
        for start in range(0, rows, step):
            yield member.take(min(step, rows - start) * width).reshape(-1, *trailing)
