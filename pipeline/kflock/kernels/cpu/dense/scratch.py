"""Each thread's working memory for a search."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.cpu.layout import whole_octets
from kflock.kernels.cpu.memory import aligned, row_buffer
from kflock.kernels.cpu.simd.processor import CENTERS_AT_ONCE, LANES
from kflock.kernels.cpu.simd.tile import INTEGER_HEADER
from kflock.kernels.cpu.simd.vectors import OCTET

_LEAST_ROOM = 256  # centres; with room to spare, scratch is seldom made again as k changes
_local = threading.local()


class ThreadScratch(NamedTuple):
    """Room for the work on one tile. A slot is a position in `listed`, and a lane is one of the tile's rows."""

    listed: Labels  # [slot] the centres to score
    scores: Singles  # [slot, lane]
    hits: NDArray[np.int64]  # pairs of a slot, and a bit for each lane in which the screen cannot rule it out
    candidates: Labels  # those slots, for one lane
    row_numbers: Labels  # [lane] in the block
    labels: Labels  # [lane]
    upper: Singles  # [lane] a bound on the distance to the nearest listed centre
    center_errors: Singles  # [lane] the quantising error of that centre
    ties: NDArray[np.int64]  # one count
    row: Floats  # one row in float64
    staging: Singles  # a tile in float32, on its way to being quantised
    tile: Singles  # a quantised tile


def _make_scratch(room: int, width: int) -> ThreadScratch:
    return ThreadScratch(
        listed=np.empty(room + CENTERS_AT_ONCE, np.int32),
        scores=aligned((room + CENTERS_AT_ONCE, LANES)),
        hits=np.empty(2 * room + 2, np.int64),
        candidates=np.empty(room + 1, np.int32),
        row_numbers=aligned((LANES,), np.int32),
        labels=aligned((LANES,), np.int32),
        upper=aligned((LANES,)),
        center_errors=aligned((LANES,)),
        ties=np.zeros(1, np.int64),
        row=row_buffer(width),
        staging=aligned((whole_octets(width) * (LANES + OCTET),)),
        tile=aligned((INTEGER_HEADER + whole_octets(width), LANES)),
    )


def thread_scratch(width: int, k: int = 1) -> ThreadScratch:
    """Returns this thread's scratch, with room for k centres of this width."""
    room, made_for = getattr(_local, "shape", (0, 0))
    if room < k or made_for != width:  # a wider row would leave values in the padding
        room = max(2 * k, _LEAST_ROOM)
        _local.scratch = _make_scratch(room, width)
        _local.shape = room, width
    scratch: ThreadScratch = _local.scratch
    return scratch
