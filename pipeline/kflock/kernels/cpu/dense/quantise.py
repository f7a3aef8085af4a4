"""Quantised rows and centres: low-precision copies that are quick to multiply.

A row is moved to the quantiser's origin, scaled, clamped and rounded to float32. It may then be rounded to integers,
with a number that bounds the error. docs/exactness.md proves the bounds, and `simd/tile.py` has the format.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.cpu.jit import Pointer, Vector, inline, kernel, routine
from kflock.kernels.cpu.layout import Layout, is_plain_float32, last_octet, layout_of_points, prefetch_row, read_row
from kflock.kernels.cpu.simd.processor import HAS_VNNI, LANES, RUN_WORDS
from kflock.kernels.cpu.simd.tile import ERROR, FLOAT_HEADER, INTEGER_HEADER, NORM, SCALE, transpose8
from kflock.kernels.cpu.simd.vectors import (
    FOUR_ROUNDINGS,
    OCTET,
    absolute,
    advance,
    convert,
    fill,
    load,
    load8,
    load_first,
    maximum,
    minimum,
    pointer,
    reinterpret,
    sqrt,
    store,
    typed,
)

# A packing is a screen's precision, given as the number of coordinates that it packs into a 32-bit word.
FLOAT32 = 1
INT16 = 2
INT8 = 4
NEXT_FINER = {INT8: INT16, INT16: FLOAT32}

CLAMP = 2.0**40  # coordinates stay under this, so that their squares are finite in float32
UNDERFLOW = np.float32(2.0**-58)  # more than underflow can take from any length
_ZERO = np.float32(0)
_ROUNDER = np.float32(3 * 2**22)  # adding this leaves round(x) in a float's lowest bits
_BYTE_BIAS = 128  # the instruction takes a row's bytes unsigned
# Typical errors, relative to a row's length. They affect only how tight the bounds are.
_INT8_ERROR = 2.0**-7
_INT16_ERROR = 2.0**-14
# Not literals, each of which would compile the callee once more.
FOR_ROWS: Any = np.False_
_FOR_CENTERS: Any = np.True_


class _Range(NamedTuple):
    """How large quantised integers may be, before rounding."""

    peak: float
    length: float  # of all that go into one sum: by Cauchy-Schwarz, it is at most the row's length times the centre's


_INT16_RANGE = _Range(32767.0, 46000.0)  # 46,000 squared just fits a 32-bit sum
# Without VNNI, two products must not saturate 16 bits (2 * 255 * 63 just fits), nor a run's sum (224 * 146 just fits).
_INT8_ROW_RANGE = _Range(127.0, math.inf if HAS_VNNI else 221.0)
_INT8_CENTER_RANGE = _Range(127.0, math.inf) if HAS_VNNI else _Range(63.0, 143.0)


class Quantiser(NamedTuple):
    """How rows and centres are quantised: (row - origin) * unit, in one of the packings."""

    origin: Floats  # padded to whole octets
    unit: float  # a power of two
    shift: Singles  # the origin times the unit; empty if float32 cannot hold these
    packing: int

    @staticmethod
    def of(origin: Floats, unit: float) -> Quantiser:
        """Returns one for float32, whose origin is rounded so that float32 rows need not go through float64."""
        if not 1 / CLAMP < unit < CLAMP or np.abs(origin).max() * unit > CLAMP:
            return Quantiser(origin, unit, np.empty(0, np.float32), FLOAT32)
        shift = (origin * unit).astype(np.float32)
        return Quantiser(shift.astype(np.float64) / unit, unit, shift, FLOAT32)


@inline
def row_at(rows: Layout, order: Labels, position: int) -> int:
    """Returns the number of the row at a position in `order`. Positions past the end repeat the last row."""
    position = min(position, rows.length - 1)
    return pointer(order)[position] if len(order) else position


@inline
def _clamped(values: Vector) -> Vector:
    return maximum(minimum(values, CLAMP), -CLAMP)


@inline
def _to_float32(rows: Layout, index: int, quantiser: Quantiser, row: Pointer, out: Pointer) -> None:
    unit = quantiser.unit
    if len(quantiser.shift) and is_plain_float32(rows):  # the same one rounding, without the way through float64
        source = typed(rows.address + index * rows.row_stride, np.float32)
        shift = pointer(quantiser.shift)
        last = last_octet(rows.width)
        for at in range(0, last, OCTET):
            store(out, at, _clamped(load8(source, at) * unit - load8(shift, at)))
        store(out, last, _clamped(load_first(source, last, rows.width - last) * unit - load8(shift, last)))
        return
    read_row(rows, index, row)
    for at in range(0, len(quantiser.origin), OCTET):
        moved = (load8(row, at) - load8(pointer(quantiser.origin), at)) * unit
        store(out, at, _clamped(convert(moved, np.float32)))


@inline
def _stage(rows: Layout, order: Labels, first: int, quantiser: Quantiser, row: Pointer, staging: Pointer) -> None:
    """Lays a tile of rows across the lanes in float32, at the start of `staging`."""
    stride = len(quantiser.origin)
    eight_rows = advance(staging, stride * LANES)
    for lane in range(0, LANES, OCTET):
        for member in range(OCTET):
            position = first + lane + member
            prefetch_row(rows, row_at(rows, order, position + OCTET))
            _to_float32(rows, row_at(rows, order, position), quantiser, row, advance(eight_rows, member * stride))
        for at in range(0, stride, OCTET):
            transpose8(advance(eight_rows, at), stride, advance(staging, at * LANES + lane))


@inline
def _squared_lengths(coordinates: Pointer, width: int) -> Vector:
    squares = fill(_ZERO)
    for at in range(0, width * LANES, LANES):
        squares += load(coordinates, at) * load(coordinates, at)
    return squares


@inline
def _step_size(coordinates: Pointer, width: int, packing: int, allowed: _Range) -> Vector:
    """Returns what the integer 1 stands for in each lane: the least that keeps the integers in their range."""
    peak = fill(UNDERFLOW)
    longest = fill(_ZERO)
    for first in range(0, width, INT8 * RUN_WORDS):
        # A word's first two bytes go to one 16-bit sum, and its last two to another.
        low = fill(_ZERO)
        high = fill(_ZERO)
        for at in range(first, min(first + INT8 * RUN_WORDS, width), 2):
            even = load(coordinates, at * LANES)
            odd = load(coordinates, (at + 1) * LANES)
            peak = maximum(peak, maximum(absolute(even), absolute(odd)))
            low, high = high, low + (even * even + odd * odd)
        longest = maximum(longest, maximum(low, high)) if packing == INT8 else longest + low + high
    return maximum(peak / allowed.peak, (sqrt(longest) + UNDERFLOW) / allowed.length)


@inline
def _pack(coordinates: Pointer, width: int, packing: int, step: Vector, out: Pointer) -> tuple[Vector, Vector]:
    """Rounds to multiples of `step`, and packs them. Returns the squared lengths of what is kept and what is lost."""
    kept = fill(_ZERO)
    lost = fill(_ZERO)
    inverse = 1.0 / step
    bit_count = 32 // packing
    rounder = _ROUNDER + np.float32(_BYTE_BIAS if packing == INT8 else 0)
    for word in range((width + packing - 1) // packing):
        packed = fill(np.int32(0))
        for part in range(packing):
            values = load(coordinates, (packing * word + part) * LANES)
            biased = values * inverse + rounder
            rounded = (biased - rounder) * step
            kept += rounded * rounded
            lost += (values - rounded) * (values - rounded)
            packed = packed | ((reinterpret(biased, np.int32) & ((1 << bit_count) - 1)) << (bit_count * part))
        store(out, word * LANES, packed)
    return kept, lost


@routine
def quantise_tile(
    rows: Layout,
    order: Labels,
    first: int,
    quantiser: Quantiser,
    for_centers: bool,
    row: Pointer,
    staging: Pointer,
    tile: Pointer,
) -> None:
    """Fills `tile` with the rows from position `first` on. `row` and `staging` are room to work in."""
    width = rows.width
    _stage(rows, order, first, quantiser, row, staging)
    norm = _squared_lengths(staging, width)
    store(tile, NORM * LANES, norm)
    if quantiser.packing == FLOAT32:
        for at in range(0, width * LANES, LANES):
            store(tile, FLOAT_HEADER * LANES + at, load(staging, at))
        return

    out = typed(advance(tile, INTEGER_HEADER * LANES), np.int32)
    if quantiser.packing == INT8:  # as constants, so that the loops unroll
        typical_error = _INT8_ERROR
        step = _step_size(staging, width, INT8, _INT8_CENTER_RANGE if for_centers else _INT8_ROW_RANGE)
        kept, lost = _pack(staging, width, INT8, step, out)
    else:
        typical_error = _INT16_ERROR
        step = _step_size(staging, width, INT16, _INT16_RANGE)
        kept, lost = _pack(staging, width, INT16, step, out)
    store(tile, SCALE * LANES, step)

    # A row's error times a centre's bounds what rounding did to their product. These are r(x) and r(c) in the proof.
    lost = sqrt(lost) + sqrt(kept) * FOUR_ROUNDINGS + UNDERFLOW
    along = sqrt(kept) if for_centers else lost
    across = lost / typical_error if for_centers else sqrt(norm) * typical_error
    error = sqrt(along * along + across * across) + UNDERFLOW
    store(tile, ERROR * LANES, error * (1 + (width + 8) * FOUR_ROUNDINGS))


@kernel
def quantise_rows(
    rows: Layout, order: Labels, quantiser: Quantiser, row: Floats, staging: Singles, tiles: Singles
) -> None:
    """Fills `tiles` with all the rows, in `order`."""
    for index in range(len(tiles)):
        tile = pointer(tiles[index])
        quantise_tile(rows, order, index * LANES, quantiser, FOR_ROWS, pointer(row), pointer(staging), tile)


@inline
def _copy_center_bytes(source: Pointer, words: int, target: Pointer) -> None:
    """Copies a centre's bytes without their bias, and appends for each run what cancels the bias of a row's."""
    for run, first in enumerate(range(INTEGER_HEADER, words, RUN_WORDS)):
        low = high = 0
        for word in range(first, min(first + RUN_WORDS, words)):
            four: Any = np.int64(source[word * LANES])
            low += (four & 255) + (four >> 8 & 255) - 2 * _BYTE_BIAS
            high += (four >> 16 & 255) + (four >> 24 & 255) - 2 * _BYTE_BIAS
            target[word] = four ^ 0x80808080
        if HAS_VNNI:
            target[words + run] = -_BYTE_BIAS * (low + high)
        else:
            target[words + run] = (-_BYTE_BIAS * low & 0xFFFF) | -_BYTE_BIAS * high << 16


@kernel
def quantise_centers(
    centers: Floats,
    order: Labels,
    quantiser: Quantiser,
    shrink: float,
    words: int,
    row: Floats,
    staging: Singles,
    tile: Singles,
    out: Singles,
) -> None:
    """Fills out[label, word], so that scores come out as shrink * |c|^2 - 2 x.c."""
    rows = layout_of_points(centers)
    for label in range(rows.length):
        if label % LANES == 0:
            quantise_tile(rows, order, label, quantiser, _FOR_CENTERS, pointer(row), pointer(staging), pointer(tile))
        source = advance(pointer(tile), label % LANES)
        target = pointer(out[label])
        target[NORM] = source[NORM * LANES] * shrink
        for word in range(FLOAT_HEADER, words if quantiser.packing == FLOAT32 else INTEGER_HEADER):
            target[word] = -2 * source[word * LANES]
        if quantiser.packing == INT8:
            _copy_center_bytes(typed(source, np.int32), words, typed(target, np.int32))
        elif quantiser.packing == INT16:
            for word in range(INTEGER_HEADER, words):
                typed(target, np.int32)[word] = typed(source, np.int32)[word * LANES]
