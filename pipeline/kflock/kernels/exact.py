"""The float64 arithmetic that defines results: distances, costs and sums of dense rows, each in one fixed order."""

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels
from kflock.kernels.jit import Pointer, inline, kernel
from kflock.kernels.layout import Layout, announce, last_octet, widen
from kflock.kernels.processor import ALL_LANES, LANES
from kflock.kernels.simd import (
    OCTET,
    advance,
    bits,
    fill8,
    load,
    load8,
    load_first,
    pointer,
    pop_lane,
    reinterpret,
    store,
    total,
)
from kflock.kernels.tally import count_move

_ROWS_AHEAD = 8


@inline
def distance(row: Pointer, center: Pointer, width: int) -> float:
    """The squared distance from a widened row to a centre."""
    last = last_octet(width)
    gap = load8(row, last) - load_first(center, last, width - last)
    even, odd = gap * gap, fill8(0.0)  # two sums, so that additions overlap
    for at in range(0, last - OCTET, 2 * OCTET):
        gap, next_gap = load8(row, at) - load8(center, at), load8(row, at + OCTET) - load8(center, at + OCTET)
        even += gap * gap
        odd += next_gap * next_gap
    if last & OCTET:
        gap = load8(row, last - OCTET) - load8(center, last - OCTET)
        odd += gap * gap
    result: float = total(even + odd)
    return result


@inline
def distance_to(row: Pointer, centers: Floats, label: int) -> float:
    return distance(row, advance(pointer(centers), label * centers.shape[1]), centers.shape[1])


@kernel
def measure(rows: Layout, centers: Floats, labels: Labels, row: Floats, costs: Floats) -> None:
    """Each row's squared distance to the centre of its label."""
    for index in range(rows.length):
        announce(rows, index + _ROWS_AHEAD)
        widen(rows, index, pointer(row))
        pointer(costs)[index] = distance_to(pointer(row), centers, pointer(labels)[index])


@kernel
def measure_all(rows: Layout, centers: Floats, row: Floats, table: Floats) -> None:
    """Each row's squared distance to every centre."""
    for index in range(rows.length):
        widen(rows, index, pointer(row))
        for label in range(len(centers)):
            table[index, label] = distance_to(pointer(row), centers, label)


@kernel
def list_moves(before: Labels, after: Labels, count: int, moved: Labels, touched: Labels) -> int:
    """List the rows whose label changed, and flag their clusters. Both arrays of labels fill whole tiles."""
    found = 0
    for first in range(0, count, LANES):
        same = bits(load(pointer(before), first) == load(pointer(after), first))
        changed = ~same & first_lanes(count - first)
        while changed:
            lane, changed = pop_lane(changed)
            pointer(moved)[found] = first + lane
            pointer(touched)[pointer(after)[first + lane]] = 1
            pointer(touched)[max(pointer(before)[first + lane], 0)] = 1
            found += 1
    return found


@inline
def first_lanes(count: int) -> int:
    return ALL_LANES if count >= LANES else (1 << count) - 1


@inline
def _add_row(row: Pointer, width: int, weight: float, sums: Pointer) -> float:
    """Add a weighted row to sums padded to whole octets, and return its squared length."""
    squares = fill8(0.0)
    for at in range(0, width, OCTET):
        values = load8(row, at)
        store(sums, at, load8(sums, at) + values * weight)
        squares += values * values
    result: float = total(squares)
    return result


@kernel
def sum_moves(
    rows: Layout,
    weights: Floats,
    centers: Floats,
    moved: Labels,
    before: Labels,
    after: Labels,
    slots: Labels,
    row: Floats,
    sums: Floats,
    facts: Floats,
) -> None:
    """Take each moved row out of its cluster, if it had one, and put it in its new one. No weights means all 1."""
    values, stride = pointer(row), sums.shape[1]
    for turn in range(len(moved)):
        announce(rows, pointer(moved)[min(turn + _ROWS_AHEAD, len(moved) - 1)])
        index = pointer(moved)[turn]
        weight = pointer(weights)[index] if len(weights) else 1.0
        if weight > 0:
            widen(rows, index, values)
            for label, signed in ((pointer(before)[index], -weight), (pointer(after)[index], weight)):
                if label >= 0:
                    energy = _add_row(
                        values, rows.width, signed, advance(pointer(sums), pointer(slots)[label] * stride)
                    )
                    count_move(facts, label, signed, distance_to(values, centers, label), energy)


@kernel
def widen_all(rows: Layout, row: Floats, out: Floats) -> None:
    for index in range(rows.length):
        widen(rows, index, pointer(row))
        for feature in range(rows.width):
            out[index, feature] = row[feature]


@inline
def hash_cell(value: float, feature: int, normalised: bool) -> np.uint64:
    """A row's hash is the sum of its cells'. Zeros add nothing, and directions that differ by rounding are equal."""
    value = value + 4096.0 - 4096.0 if normalised else value
    mixed: np.uint64 = reinterpret(value, np.uint64) + np.uint64(feature) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(29)) if value != 0 else np.uint64(0)


@kernel
def hash_rows(rows: Layout, row: Floats, hashes: NDArray[np.uint64]) -> None:
    for index in range(rows.length):
        widen(rows, index, pointer(row))
        hashed = np.uint64(0)
        for feature in range(rows.width):
            hashed += hash_cell(pointer(row)[feature], feature, rows.directions != 0)
        hashes[index] = hashed
