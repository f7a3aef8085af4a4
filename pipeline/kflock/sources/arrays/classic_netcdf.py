"""The variables of a local NetCDF 3 file, read a range at a time.

SciPy would either read them all at once, or map them, which kills the process if the file is then cut short.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kflock.sources.arrays.npy import NpyFile
from kflock.storage import Place

_SPAN_BYTES = 1 << 22  # read at once, with the other variables' values between this one's


@dataclass(frozen=True)
class _Variable:
    """Along the unlimited dimension, the file has each variable's first record, then each one's second, and so on."""

    values: NpyFile  # as if its records lay side by side
    stride: int  # bytes from one record to the next

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self.values.shape

    @property
    def dtype(self) -> Any:
        """The type of the values."""
        return self.values.dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.values.ndim

    def __getitem__(self, key: Any) -> Any:
        rows, *others = (slice(None),) if key is ... else key
        record_bytes = int(np.prod(self.shape[1:])) * self.dtype.itemsize
        if self.stride == record_bytes:
            return self.values[rows, *others]
        start, stop, _ = rows.indices(self.shape[0])
        step = max(_SPAN_BYTES // self.stride, 1)
        parts = [self._records(first, min(step, stop - first), others) for first in range(start, stop, step)]
        return np.concatenate(parts) if parts else self.values[0:0, *others]

    def _records(self, first: int, count: int, others: list[slice]) -> Any:
        record = replace(self.values, shape=(1, *self.shape[1:]), offset=self.values.offset + first * self.stride)
        if count == 1:
            return record[0:1, *others]
        form = np.empty(record.shape, self.dtype)
        span = replace(record, shape=((count - 1) * self.stride + form.nbytes,), dtype=np.dtype(np.uint8))[:]
        records = np.ndarray((count, *self.shape[1:]), self.dtype, span, strides=(self.stride, *form.strides[1:]))
        return records[:, *others].copy()


def variables_of(place: Place) -> dict[str, Any]:
    """Each variable that has dimensions and numbers, as something that gives NumPy arrays when sliced."""
    import scipy.io

    with scipy.io.netcdf_file(place.path, mmap=True) as file:  # only to learn where they lie
        start = file._mm_buf.ctypes.data
        return {
            name: _Variable(
                NpyFile(place, each.shape, each.data.dtype, offset=each.data.ctypes.data - start), each.data.strides[0]
            )
            for name, each in file.variables.items()
            if each.shape and each.data.dtype.kind in "iuf"
        }
