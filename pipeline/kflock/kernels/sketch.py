"""Sketches: cheap stand-ins for rows and centres, each with a bound on its distance from what it stands for.

A row is moved to the screen's origin, scaled, clamped and rounded to float32. It may then be shortened, and may
then be rounded to whole numbers. docs/exactness.md proves the bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.jit import Pointer, Vector, inline, kernel
from kflock.kernels.layout import Layout, announce, widen
from kflock.kernels.processor import BYTES, FLOATS, GROUP, HALVES, HAS_VNNI, LANES, RUN, Levels
from kflock.kernels.simd import (
    OCTET,
    absolute,
    advance,
    convert,
    fill,
    load,
    load8,
    maximum,
    minimum,
    pointer,
    reinterpret,
    sqrt,
    store,
    typed,
)
from kflock.kernels.tile import (
    ERROR,
    FLOAT_FACTS,
    NORM,
    PACKED_FACTS,
    REST,
    SCALE,
    score_bytes,
    score_floats,
    score_halves,
    transpose8,
)

CLAMP = 2.0**40  # coordinates stay under this, so that their squares are finite in float32
FLOOR = np.float32(2.0**-58)  # more than underflow can take from any length
ROUNDING = 2.0**-22  # four float32 roundings
_ZERO = np.float32(0)
_FLOATS: Any = np.int64(FLOATS)  # a literal would compile the callee once more
_ROUNDER = np.float32(3 * 2**22)  # adding this leaves round(x) in a float's lowest bits
_BYTE_ERROR, _HALF_ERROR = 2.0**-7, 2.0**-14  # typical, relative to a row's length


class Recipe(NamedTuple):
    """How a screen turns a row into a sketch."""

    origin: Floats  # padded to whole octets
    unit: float  # a power of two
    basis: Singles  # orthonormal directions, in groups like centres
    kept: int  # how many of them; 0 keeps whole rows
    packing: int  # coordinates in a word


@inline
def score_tile(tile: Pointer, groups: Pointer, words: int, count: int, packing: int, table: Pointer) -> None:
    """Score a tile against the first `count` centres, rounded up to whole groups."""
    if packing == HALVES:
        for first in range(0, count, GROUP):
            score_halves(tile, advance(groups, first * words), words, advance(table, first * LANES))
    elif packing == BYTES:
        stride = words + (words - PACKED_FACTS + RUN - 1) // RUN
        for first in range(0, count, GROUP):
            score_bytes(tile, advance(groups, first * stride), words, advance(table, first * LANES))
    else:
        for first in range(0, count, GROUP):
            score_floats(tile, advance(groups, first * words), words, advance(table, first * LANES))


@inline
def _stage(rows: Layout, first: int, recipe: Recipe, row: Pointer, staged: Pointer, coordinates: Pointer) -> None:
    """Lay a tile of rows across the lanes as float32. Lanes past the end repeat the last row."""
    origin, stride = pointer(recipe.origin), len(recipe.origin)
    for lane in range(0, LANES, OCTET):
        for member in range(OCTET):
            announce(rows, first + lane + member + OCTET)
            widen(rows, min(first + lane + member, rows.length - 1), row)
            for at in range(0, stride, OCTET):
                moved = convert((load8(row, at) - load8(origin, at)) * recipe.unit, np.float32)
                store(staged, member * stride + at, maximum(minimum(moved, CLAMP), -CLAMP))
        for at in range(0, stride, OCTET):
            transpose8(advance(staged, at), stride, advance(coordinates, at * LANES + lane))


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


@kernel
def sketch_rows(
    rows: Layout, recipe: Recipe, levels: Levels, centers: bool, row: Floats, scratch: Singles, tiles: Singles
) -> None:
    """Fill tiles[tile, word, lane]. `scratch` has room for `scratch_size` values."""
    stride, growth = len(recipe.origin), 1 + (rows.width + 8) * ROUNDING
    whole = pointer(scratch)
    short = advance(whole, (FLOAT_FACTS + stride) * LANES)
    staged = advance(short, (recipe.kept + GROUP) * LANES)
    for index in range(len(tiles)):
        tile, coordinates, depth = pointer(tiles[index]), advance(whole, FLOAT_FACTS * LANES), rows.width
        _stage(rows, index * LANES, recipe, pointer(row), staged, coordinates)
        norm = _squares(coordinates, depth)
        error, rest = sqrt(norm) * ROUNDING, fill(_ZERO)
        if recipe.kept:
            score_tile(whole, pointer(recipe.basis), FLOAT_FACTS + depth, recipe.kept, _FLOATS, short)
            projection_error = (depth + 8) * np.sqrt(recipe.kept) * ROUNDING / 4
            coordinates, depth = short, recipe.kept
            head = _squares(coordinates, depth)
            rest, doubt = sqrt(maximum(norm - head, 0.0)), norm * (3 * projection_error)
            error += sqrt(norm) * projection_error + doubt / maximum(maximum(rest, sqrt(doubt)), FLOOR)
            norm = head
        if recipe.packing != FLOATS:
            scale, out = (
                _step(coordinates, depth, recipe.packing, levels),
                typed(advance(tile, PACKED_FACTS * LANES), np.int32),
            )
            if recipe.packing == BYTES:  # as constants, so that the loops unroll
                kept, lost = _pack(coordinates, depth, BYTES, scale, out)
            else:
                kept, lost = _pack(coordinates, depth, HALVES, scale, out)
            lost = sqrt(lost) + sqrt(kept) * ROUNDING + FLOOR
            if recipe.kept:
                norm, error = kept, error + lost
            else:  # a row's rest times a centre's bounds what rounding did to their product
                typical = _BYTE_ERROR if recipe.packing == BYTES else _HALF_ERROR
                along, across = (sqrt(kept), lost / typical) if centers else (lost, sqrt(norm) * typical)
                rest = (sqrt(along * along + across * across) + FLOOR) * growth
            store(tile, SCALE * LANES, scale)
            store(tile, REST * LANES, rest)
        else:
            for at in range(0, depth * LANES, LANES):
                store(tile, FLOAT_FACTS * LANES + at, load(coordinates, at))
            if recipe.kept:
                store(tile, (FLOAT_FACTS + depth) * LANES, rest)
        store(tile, NORM * LANES, norm + rest * rest if recipe.kept else norm)
        store(tile, ERROR * LANES, error * growth)


def scratch_size(recipe: Recipe) -> int:
    stride = len(recipe.origin)
    return (FLOAT_FACTS + stride + recipe.kept + GROUP) * LANES + OCTET * stride


@inline
def _arrange_bytes(source: Pointer, words: int, target: Pointer) -> None:
    """Rows keep their bias of 128, as the instruction wants. Centres lose theirs, and repay the rows' in each run."""
    for run, first in enumerate(range(PACKED_FACTS, words, RUN)):
        low = high = 0
        for word in range(first, min(first + RUN, words)):
            four: Any = np.int64(source[word * LANES])
            low += (four & 255) + (four >> 8 & 255) - 2 * 128
            high += (four >> 16 & 255) + (four >> 24 & 255) - 2 * 128
            target[word * GROUP] = four ^ 0x80808080
        target[(words + run) * GROUP] = -128 * (low + high) if HAS_VNNI else (-128 * low & 0xFFFF) | -128 * high << 16


@kernel
def arrange(
    tiles: Singles, order: Labels, recipe: Recipe, shrink: float, groups: Singles, rests: Singles
) -> tuple[float, float]:
    """Turn sketched centres into groups[group, word, centre] whose scores are shrink * |c|^2 - 2 x.c.

    Returns the largest error of a sketch, and the largest relative to its length.
    """
    words, largest, relative = tiles.shape[1], 0.0, 0.0
    for spot in range(len(groups) * GROUP):
        center = order[min(spot, len(order) - 1)]
        source = advance(pointer(tiles), center // LANES * words * LANES + center % LANES)
        target = advance(pointer(groups[spot // GROUP]), spot % GROUP)
        norm, error = source[NORM * LANES], source[ERROR * LANES]
        largest, relative = max(largest, error), max(relative, error / (np.sqrt(np.float64(norm)) + FLOOR))
        target[NORM * GROUP] = norm * shrink
        for word in range(FLOAT_FACTS, words if recipe.packing == FLOATS else PACKED_FACTS):
            target[word * GROUP] = -2 * source[word * LANES]
        if recipe.packing == BYTES:
            _arrange_bytes(typed(source, np.int32), words, typed(target, np.int32))
        elif recipe.packing == HALVES:
            target[ERROR * GROUP] = 0
            for word in range(PACKED_FACTS, words):
                typed(target, np.int32)[word * GROUP] = typed(source, np.int32)[word * LANES]
        if recipe.packing != FLOATS:
            rests[center] = source[REST * LANES]
    return largest, relative


@kernel
def rank_drift(drift: Floats, unit: float, order: Labels, spots: Labels, bounds: Singles) -> None:
    """Invert `order`, and round each drift up into the screen's unit."""
    for spot in range(len(order)):
        label = order[spot]
        spots[label], bounds[label] = spot, drift[label] * unit * (1 + 2.0**-18) + (FLOOR if drift[label] else 0.0)
