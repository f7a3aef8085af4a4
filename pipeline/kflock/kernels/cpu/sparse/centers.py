"""Centres in the two forms that sparse rows need: with their lengths for float64, and quantised for the screen."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Singles
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.jit import kernel
from kflock.kernels.cpu.memory import aligned
from kflock.kernels.cpu.simd.vectors import (
    OCTET,
    absolute,
    advance,
    fill8,
    load8,
    load_first,
    maximum,
    pointer,
    store,
    total,
)

CENTERS_PER_LINE = 32  # that are scored at once: their int16 values for one feature fill a cache line
_LARGEST_INT16 = 32767
_SMALLEST_PEAK = 1e-140  # keeps the unit finite for centres that are all zero
_STRIP_FEATURES = 32  # that are transposed at a time, so that their writes stay in the cache


class MeasuredCenters(NamedTuple):
    """Centres, with what a row's zero cells add to its cost."""

    values: Floats
    norms: Floats  # squared lengths
    sums: Floats  # of each centre's values, with an octet to spare
    peak: float  # the largest magnitude


class CenterTable(NamedTuple):
    """Centres quantised to int16, since the screen's speed is that of memory. It also has room for one row's scores."""

    values: NDArray[np.int16]  # [feature, centre], times `unit`
    address: int
    unit: float
    dots: Singles
    lower_bounds: Floats


def measured_centers(centers: Centers) -> MeasuredCenters:
    """Returns the centres with their lengths and sums, which are found once for all blocks."""

    def measure() -> MeasuredCenters:
        norms = np.empty(len(centers))
        sums = np.empty(len(centers) + OCTET)
        peak = _measure(centers.values, norms, sums)
        return MeasuredCenters(centers.values, norms, sums, peak)

    return centers.derived(MeasuredCenters, measure)


def center_table(centers: Centers) -> CenterTable:
    """Returns the centres' table, which is made once for all blocks, with fresh room for scores."""
    k, width = centers.values.shape
    padded_k = math.ceil(k / CENTERS_PER_LINE) * CENTERS_PER_LINE
    unit = _LARGEST_INT16 / max(measured_centers(centers).peak, _SMALLEST_PEAK)

    def quantise() -> NDArray[np.int16]:
        values = aligned((width, padded_k), np.int16)
        _quantise_transposed(centers.values, unit, values)
        return values

    values = centers.derived(CenterTable, quantise)
    return CenterTable(values, values.ctypes.data, unit, aligned((padded_k,)), np.empty(k))


@kernel
def _measure(centers: Floats, norms: Floats, sums: Floats) -> float:
    """Fills in each centre's squared length and sum. Returns the largest magnitude."""
    k, width = centers.shape
    peaks = fill8(0.0)
    for label in range(k):
        center = pointer(centers[label])
        squares = fill8(0.0)
        summed = fill8(0.0)
        for at in range(0, width, OCTET):
            values = load8(center, at) if at + OCTET <= width else load_first(center, at, width - at)
            squares += values * values
            summed += values
            peaks = maximum(peaks, absolute(values))
        norms[label] = total(squares)
        sums[label] = total(summed)
    store(pointer(sums), k, peaks)  # into the spare octet, to be read lane by lane
    peak = 0.0
    for lane in range(OCTET):
        peak = max(peak, sums[k + lane])
    return peak


@kernel
def _quantise_transposed(centers: Floats, unit: float, table: NDArray[np.int16]) -> None:
    width, padded_k = table.shape
    for first in range(0, width, _STRIP_FEATURES):
        for label in range(padded_k):
            source = pointer(centers[min(label, len(centers) - 1)])
            target = advance(pointer(table), label)
            for feature in range(first, min(first + _STRIP_FEATURES, width)):
                target[feature * padded_k] = np.rint(source[feature] * unit)
