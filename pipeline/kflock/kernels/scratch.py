"""Memory for kernels, which allocate none themselves."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kflock.kernels.layout import padded
from kflock.kernels.processor import GROUP, LANES
from kflock.kernels.settle import Desk
from kflock.kernels.simd import OCTET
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


def _make_desk(room: int, width: int) -> Desk:
    return Desk(
        listed=np.empty(room + GROUP, np.int32),
        table=aligned((room + GROUP, LANES)),
        hits=np.empty(2 * room + 2, np.int64),
        rivals=np.empty(room + 1, np.int32),
        numbers=aligned((LANES,), np.int32),
        labels=aligned((LANES,), np.int32),
        upper=aligned((LANES,)),
        spare=aligned((LANES,)),
        ties=np.zeros(1, np.int64),
        row=row_buffer(width),
        staging=aligned((padded(width) * (LANES + OCTET),)),
        tile=aligned((PACKED_FACTS + padded(width), LANES)),
    )


def desk_for(k: int, width: int) -> Desk:
    """This thread's desk."""
    room, made_for = getattr(_local, "shape", (0, 0))
    if room < k or made_for != width:  # a wider row would leave values in the padding
        _local.desk, _local.shape = _make_desk(room := max(2 * k, 256), width), (room, width)
    desk: Desk = _local.desk
    return desk
