"""Sketches: cheap stand-ins for rows and centres, each with a bound on its distance from what it stands for.

A row is moved to the screen's origin, scaled, clamped and rounded to float32. It may then be shortened, and may
then be rounded to bytes. docs/exactness.md proves the bounds.
"""

from typing import NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.jit import Pointer, Vector, inline, kernel, routine
from kflock.kernels.layout import Layout, announce, widen
from kflock.kernels.processor import GROUP, LANES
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
    BIAS,
    BYTE_FACTS,
    ERROR,
    FLOAT_FACTS,
    NORM,
    REST,
    SCALE,
    score_bytes,
    score_floats,
    transpose8,
)

CLAMP = 2.0**40  # coordinates stay under this, so that their squares are finite in float32
FLOOR = np.float32(2.0**-58)  # more than underflow can take from any length
ROUNDING = 2.0**-22  # four float32 roundings
_ZERO = np.float32(0)
_BYTE_ROUNDER = np.float32(3 * 2**22 + 128)  # adding this leaves round(x) + 128 in a float's lowest byte


class Recipe(NamedTuple):
    """How a screen turns a row into a sketch."""

    origin: Floats  # padded to whole octets
    unit: float  # a power of two
    basis: Singles  # orthonormal directions, in groups like centres
    kept: int  # how many of them; 0 keeps whole rows
    packed: bool


@routine
def score_tile(tile: Pointer, groups: Pointer, words: int, count: int, packed: bool, table: Pointer) -> None:
    """Score a tile against the first `count` centres, rounded up to whole groups."""
    for first in range(0, count, GROUP):
        if packed:
            score_bytes(tile, advance(groups, first * words), words, advance(table, first * LANES))
        else:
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
def _extent(coordinates: Pointer, depth: int) -> tuple[Vector, Vector]:
    """Each lane's squared length and largest magnitude."""
    squares, peak = fill(_ZERO), fill(_ZERO)
    for at in range(0, depth * LANES, LANES):
        values = load(coordinates, at)
        squares += values * values
        peak = maximum(peak, absolute(values))
    return squares, peak


@inline
def _pack(coordinates: Pointer, depth: int, scale: Vector, out: Pointer) -> tuple[Vector, Vector]:
    """Round to multiples of `scale`, four to a word. Returns the squared lengths of what is kept and what is lost."""
    kept, lost, inverse = fill(_ZERO), fill(_ZERO), 1.0 / scale
    for word in range((depth + 3) // 4):
        packed = fill(np.int32(0))
        for byte in range(4):
            values = load(coordinates, (4 * word + byte) * LANES)
            biased = values * inverse + _BYTE_ROUNDER
            rounded = (biased - _BYTE_ROUNDER) * scale
            kept += rounded * rounded
            lost += (values - rounded) * (values - rounded)
            packed = packed | ((reinterpret(biased, np.int32) & 255) << (8 * byte))
        store(out, word * LANES, packed)
    return kept, lost


@kernel
def sketch_rows(rows: Layout, recipe: Recipe, levels: int, row: Floats, scratch: Singles, tiles: Singles) -> None:
    """Fill tiles[tile, word, lane]. `scratch` has room for `scratch_size` values."""
    stride = len(recipe.origin)
    whole = pointer(scratch)
    short = advance(whole, (FLOAT_FACTS + stride) * LANES)
    staged = advance(short, (recipe.kept + GROUP) * LANES)
    for index in range(len(tiles)):
        tile, coordinates, depth = pointer(tiles[index]), advance(whole, FLOAT_FACTS * LANES), rows.width
        _stage(rows, index * LANES, recipe, pointer(row), staged, coordinates)
        norm, peak = _extent(coordinates, depth)
        error, rest = sqrt(norm) * ROUNDING, fill(_ZERO)
        if recipe.kept:
            score_tile(whole, pointer(recipe.basis), FLOAT_FACTS + depth, recipe.kept, False, short)
            projection_error = (depth + 8) * np.sqrt(recipe.kept) * ROUNDING / 4
            coordinates, depth = short, recipe.kept
            head, peak = _extent(coordinates, depth)
            rest, doubt = sqrt(maximum(norm - head, 0.0)), norm * (3 * projection_error)
            error += sqrt(norm) * projection_error + doubt / maximum(maximum(rest, sqrt(doubt)), FLOOR)
            norm = head
        if recipe.packed:
            scale = maximum(peak, FLOOR) / levels
            norm, lost = _pack(coordinates, depth, scale, typed(advance(tile, BYTE_FACTS * LANES), np.int32))
            error += sqrt(lost) + sqrt(norm) * ROUNDING
            store(tile, SCALE * LANES, scale)
            store(tile, REST * LANES, rest)
        else:
            for at in range(0, depth * LANES, LANES):
                store(tile, FLOAT_FACTS * LANES + at, load(coordinates, at))
            if recipe.kept:
                store(tile, (FLOAT_FACTS + depth) * LANES, rest)
        store(tile, NORM * LANES, norm + rest * rest)
        store(tile, ERROR * LANES, error * (1 + (rows.width + 8) * ROUNDING))


def scratch_size(recipe: Recipe) -> int:
    stride = len(recipe.origin)
    return (FLOAT_FACTS + stride + recipe.kept + GROUP) * LANES + OCTET * stride


@kernel
def arrange(tiles: Singles, order: Labels, packed: bool, shrink: float, groups: Singles) -> tuple[float, float]:
    """Turn sketched centres into groups[group, word, centre] whose scores are shrink * |c|^2 - 2 x.c.

    Returns the largest error of a sketch, and the largest relative to its length.
    """
    words, largest, relative = tiles.shape[1], 0.0, 0.0
    for spot in range(len(groups) * GROUP):
        center = order[min(spot, len(order) - 1)]
        source = advance(pointer(tiles), center // LANES * words * LANES + center % LANES)
        target = advance(pointer(groups), spot // GROUP * words * GROUP + spot % GROUP)
        norm, error = source[NORM * LANES], source[ERROR * LANES]
        largest, relative = max(largest, error), max(relative, error / (np.sqrt(np.float64(norm)) + FLOOR))
        target[NORM * GROUP] = norm * shrink
        for word in range(FLOAT_FACTS, BYTE_FACTS if packed else words):
            target[word * GROUP] = -2 * source[word * LANES]
        if packed:  # rows keep their bias of 128, as the instruction wants; centres lose theirs and repay the rows'
            signed_sum = 0
            for word in range(BYTE_FACTS, words):
                four = typed(source, np.uint32)[word * LANES]
                signed_sum += (four & 255) + (four >> 8 & 255) + (four >> 16 & 255) + (four >> 24) - 4 * 128
                typed(target, np.uint32)[word * GROUP] = four ^ 0x80808080
            typed(target, np.int32)[BIAS * GROUP] = -128 * signed_sum
    return largest, relative


@kernel
def rank_drift(drift: Floats, unit: float, order: Labels, spots: Labels, bounds: Singles) -> None:
    """Invert `order`, and round each drift up into the screen's unit."""
    for spot in range(len(order)):
        label = order[spot]
        spots[label], bounds[label] = spot, drift[label] * unit * (1 + 2.0**-18) + (FLOOR if drift[label] else 0.0)
