"""Memory for kernels, which allocate none themselves."""

import functools
import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kflock.arrays import Labels
from kflock.kernels.layout import padded
from kflock.kernels.processor import GROUP, LANES
from kflock.kernels.scan import QUEUE_LINES
from kflock.kernels.settle import Desk
from kflock.kernels.tile import PACKED_FACTS

_LINE = 64
_local = threading.local()


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An empty array that starts on a cache line: a vector that straddles two loads at half speed."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _LINE)


def row_buffer(width: int) -> NDArray[np.float64]:
    row = aligned((padded(width),), np.float64)
    row[:] = 0
    return row


def _make_desk(room: int, width: int) -> tuple[Desk, Labels]:
    desk = Desk(
        table=aligned((room + GROUP, LANES)),
        rivals=np.empty((LANES, room + 1), np.int32),  # an odd stride spreads the lanes over the cache
        counts=aligned((LANES,), np.int32),
        hits=np.empty(2 * room + 2, np.int64),
        scores=aligned((LANES,)),
        costs=np.empty(LANES),
        row=row_buffer(width),
    )
    return desk, aligned((QUEUE_LINES + PACKED_FACTS + width + 1, LANES), np.int32)


def desk_for(k: int, width: int) -> tuple[Desk, Labels]:
    """This thread's desk and queues."""
    if not hasattr(_local, "make"):
        _local.make = functools.lru_cache(maxsize=2)(_make_desk)
    desk: tuple[Desk, Labels] = _local.make(max(1 << k.bit_length(), 256), width)
    return desk
