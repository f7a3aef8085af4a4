"""Arrays that suit vector instructions."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kflock.arrays import Floats
from kflock.kernels.cpu.layout import whole_octets
from kflock.kernels.cpu.simd.processor import CACHE_LINE


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Returns an empty array that starts on a cache line. A vector that straddles two loads at half speed."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def row_buffer(width: int) -> Floats:
    """Returns room for one row in float64, padded with zeros to whole octets."""
    row = aligned((whole_octets(width),), np.float64)
    row[:] = 0
    return row
