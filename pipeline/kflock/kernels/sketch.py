"""Sketches: cheap stand-ins for rows and centres.

A row is moved to the screen's origin, scaled, clamped and rounded to float32. It may then be rounded to whole numbers,
with a rest that bounds what was lost. docs/exactness.md proves the bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.jit import Pointer, Vector, inline, kernel, routine
from kflock.kernels.layout import Layout, announce, is_plain_float32, last_octet, layout_of_points, widen
from kflock.kernels.processor import (
    BYTES,
    CENTER_LEVELS,
    FLOATS,
    HALF_LEVELS,
    HALVES,
    HAS_VNNI,
    LANES,
    ROW_LEVELS,
    RUN,
    Levels,
)
from kflock.kernels.simd import (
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
from kflock.kernels.tile import FLOAT_FACTS, NORM, PACKED_FACTS, REST, SCALE, transpose8

CLAMP = 2.0**40  # coordinates stay under this, so that their squares are finite in float32
FLOOR = np.float32(2.0**-58)  # more than underflow can take from any length
ROUNDING = 2.0**-22  # four float32 roundings
_ZERO = np.float32(0)
# Not literals, each of which would compile the callee once more.
FOR_ROWS: Any = np.False_
_FOR_CENTERS: Any = np.True_
_ROUNDER = np.float32(3 * 2**22)  # adding this leaves round(x) in a float's lowest bits
_BYTE_ERROR, _HALF_ERROR = 2.0**-7, 2.0**-14  # typical, relative to a row's length


class Recipe(NamedTuple):
    """How a screen turns a row into a sketch."""

    origin: Floats  # padded to whole octets
    unit: float  # a power of two
    shift: Singles  # the origin times the unit; empty if float32 cannot hold these
    packing: int  # coordinates in a word

    @staticmethod
    def of(origin: Floats, unit: float) -> Recipe:
        if not 1 / CLAMP < unit < CLAMP or np.abs(origin).max() * unit > CLAMP:
            return Recipe(origin, unit, np.empty(0, np.float32), FLOATS)
        shift = (origin * unit).astype(np.float32)
        return Recipe(shift.astype(np.float64) / unit, unit, shift, FLOATS)


@inline
def row_at(rows: Layout, order: Labels, place: int) -> int:
    """Places past the end repeat the last row."""
    place = min(place, rows.length - 1)
    return pointer(order)[place] if len(order) else place


@inline
def _clamped(values: Vector) -> Vector:
    return maximum(minimum(values, CLAMP), -CLAMP)


@inline
def _move(rows: Layout, index: int, recipe: Recipe, row: Pointer, out: Pointer) -> None:
    if len(recipe.shift) and is_plain_float32(rows):  # the same one rounding, without the way through float64
        source, shift, last = (
            typed(rows.address + index * rows.row_stride, np.float32),
            pointer(recipe.shift),
            last_octet(rows.width),
        )
        for at in range(0, last, OCTET):
            store(out, at, _clamped(load8(source, at) * recipe.unit - load8(shift, at)))
        store(out, last, _clamped(load_first(source, last, rows.width - last) * recipe.unit - load8(shift, last)))
        return
    widen(rows, index, row)
    for at in range(0, len(recipe.origin), OCTET):
        store(
            out, at, _clamped(convert((load8(row, at) - load8(pointer(recipe.origin), at)) * recipe.unit, np.float32))
        )


@inline
def _stage(rows: Layout, order: Labels, first: int, recipe: Recipe, row: Pointer, staging: Pointer) -> None:
    """Lay a tile of rows across the lanes as float32, at the start of `staging`."""
    stride = len(recipe.origin)
    octet = advance(staging, stride * LANES)
    for lane in range(0, LANES, OCTET):
        for member in range(OCTET):
            announce(rows, row_at(rows, order, first + lane + member + OCTET))
            _move(rows, row_at(rows, order, first + lane + member), recipe, row, advance(octet, member * stride))
        for at in range(0, stride, OCTET):
            transpose8(advance(octet, at), stride, advance(staging, at * LANES + lane))


@inline
def _squares(coordinates: Pointer, depth: int) -> Vector:
    squares = fill(_ZERO)
    for at in range(0, depth * LANES, LANES):
        squares += load(coordinates, at) * load(coordinates, at)
    return squares


@inline
def _step(coordinates: Pointer, depth: int, packing: int, levels: Levels) -> Vector:
    """What one level stands for. A word's first two bytes go to one 16-bit sum, and its last two to another."""
    peak, longest = fill(FLOOR), fill(_ZERO)
    for first in range(0, depth, 4 * RUN):
        low, high = fill(_ZERO), fill(_ZERO)
        for at in range(first, min(first + 4 * RUN, depth), 2):
            even, odd = load(coordinates, at * LANES), load(coordinates, (at + 1) * LANES)
            peak = maximum(peak, maximum(absolute(even), absolute(odd)))
            low, high = high, low + (even * even + odd * odd)
        longest = maximum(longest, maximum(low, high)) if packing == BYTES else longest + low + high
    return maximum(peak / levels.peak, (sqrt(longest) + FLOOR) / levels.length)


@inline
def _pack(coordinates: Pointer, depth: int, packing: int, scale: Vector, out: Pointer) -> tuple[Vector, Vector]:
    """Round to multiples of `scale`; bytes get a bias of 128. Returns the squared lengths of what is kept and lost."""
    kept, lost, inverse, size = fill(_ZERO), fill(_ZERO), 1.0 / scale, 32 // packing
    rounder = _ROUNDER + np.float32(128 if packing == BYTES else 0)
    for word in range((depth + packing - 1) // packing):
        packed = fill(np.int32(0))
        for part in range(packing):
            values = load(coordinates, (packing * word + part) * LANES)
            biased = values * inverse + rounder
            rounded = (biased - rounder) * scale
            kept += rounded * rounded
            lost += (values - rounded) * (values - rounded)
            packed = packed | ((reinterpret(biased, np.int32) & ((1 << size) - 1)) << (size * part))
        store(out, word * LANES, packed)
    return kept, lost


@routine
def sketch_tile(
    rows: Layout,
    order: Labels,
    first: int,
    recipe: Recipe,
    centers: bool,
    row: Pointer,
    coordinates: Pointer,
    tile: Pointer,
) -> None:
    depth = rows.width
    _stage(rows, order, first, recipe, row, coordinates)
    norm = _squares(coordinates, depth)
    store(tile, NORM * LANES, norm)
    if recipe.packing == FLOATS:
        for at in range(0, depth * LANES, LANES):
            store(tile, FLOAT_FACTS * LANES + at, load(coordinates, at))
        return
    out = typed(advance(tile, PACKED_FACTS * LANES), np.int32)
    if recipe.packing == BYTES:  # as constants, so that the loops unroll
        scale, typical = _step(coordinates, depth, BYTES, CENTER_LEVELS if centers else ROW_LEVELS), _BYTE_ERROR
        kept, lost = _pack(coordinates, depth, BYTES, scale, out)
    else:
        scale, typical = _step(coordinates, depth, HALVES, HALF_LEVELS), _HALF_ERROR
        kept, lost = _pack(coordinates, depth, HALVES, scale, out)
    # A row's rest times a centre's bounds what rounding did to their product.
    lost = sqrt(lost) + sqrt(kept) * ROUNDING + FLOOR
    along, across = (sqrt(kept), lost / typical) if centers else (lost, sqrt(norm) * typical)
    store(tile, SCALE * LANES, scale)
    store(tile, REST * LANES, (sqrt(along * along + across * across) + FLOOR) * (1 + (depth + 8) * ROUNDING))


@kernel
def sketch_rows(rows: Layout, order: Labels, recipe: Recipe, row: Floats, staging: Singles, tiles: Singles) -> None:
    for index in range(len(tiles)):
        sketch_tile(rows, order, index * LANES, recipe, FOR_ROWS, pointer(row), pointer(staging), pointer(tiles[index]))


@inline
def _arrange_bytes(source: Pointer, words: int, target: Pointer) -> None:
    """Rows keep their bias of 128, as the instruction wants. Centres lose theirs, and repay the rows' in each run."""
    for run, first in enumerate(range(PACKED_FACTS, words, RUN)):
        low = high = 0
        for word in range(first, min(first + RUN, words)):
            four: Any = np.int64(source[word * LANES])
            low += (four & 255) + (four >> 8 & 255) - 2 * 128
            high += (four >> 16 & 255) + (four >> 24 & 255) - 2 * 128
            target[word] = four ^ 0x80808080
        target[words + run] = -128 * (low + high) if HAS_VNNI else (-128 * low & 0xFFFF) | -128 * high << 16


@kernel
def sketch_centers(
    centers: Floats,
    order: Labels,
    recipe: Recipe,
    shrink: float,
    words: int,
    row: Floats,
    staging: Singles,
    tile: Singles,
    out: Singles,
) -> None:
    """Fill out[label, word] so that scores come out as shrink * |c|^2 - 2 x.c."""
    rows = layout_of_points(centers)
    for label in range(rows.length):
        if label % LANES == 0:
            sketch_tile(rows, order, label, recipe, _FOR_CENTERS, pointer(row), pointer(staging), pointer(tile))
        source, target = advance(pointer(tile), label % LANES), pointer(out[label])
        target[NORM] = source[NORM * LANES] * shrink
        for word in range(FLOAT_FACTS, words if recipe.packing == FLOATS else PACKED_FACTS):
            target[word] = -2 * source[word * LANES]
        if recipe.packing == BYTES:
            _arrange_bytes(typed(source, np.int32), words, typed(target, np.int32))
        elif recipe.packing == HALVES:
            for word in range(PACKED_FACTS, words):
                typed(target, np.int32)[word] = typed(source, np.int32)[word * LANES]
