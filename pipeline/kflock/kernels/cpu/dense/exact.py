"""The float64 arithmetic on dense rows that defines results: costs and sums, each in one fixed order.

Each kernel takes a `row`, which is room for one row in float64.
"""

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels
from kflock.kernels.cpu.distance import distance_to
from kflock.kernels.cpu.hashing import hash_cell
from kflock.kernels.cpu.jit import Pointer, inline, kernel
from kflock.kernels.cpu.layout import Layout, prefetch_row, read_row
from kflock.kernels.cpu.normalising import find_normaliser
from kflock.kernels.cpu.simd.vectors import OCTET, advance, fill8, load8, pointer, store, total
from kflock.kernels.cpu.statistics import count_move
from kflock.kernels.statistics import Records

_ROWS_AHEAD = 8  # that are prefetched: enough to hide a trip to memory


@kernel
def measure(rows: Layout, centers: Floats, labels: Labels, row: Floats, costs: Floats) -> None:
    """Fills `costs` with each row's squared distance to the centre of its label."""
    for index in range(rows.length):
        prefetch_row(rows, index + _ROWS_AHEAD)
        read_row(rows, index, pointer(row))
        pointer(costs)[index] = distance_to(pointer(row), centers, pointer(labels)[index])


@kernel
def measure_all(rows: Layout, centers: Floats, row: Floats, table: Floats) -> None:
    """Fills `table` with each row's squared distance to every centre."""
    for index in range(rows.length):
        read_row(rows, index, pointer(row))
        for label in range(len(centers)):
            table[index, label] = distance_to(pointer(row), centers, label)


@inline
def _add_row(row: Pointer, width: int, weight: float, sums: Pointer) -> float:
    """Adds a weighted row to sums that are padded to whole octets. Returns its squared length."""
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
    lines: Labels,
    row: Floats,
    sums: Floats,
    statistics: Records,
) -> None:
    """Takes each moved row out of its cluster, if it had one, and puts it in its new one.

    `lines` says which line of `sums` each cluster has. No weights means that all are 1.
    """
    values = pointer(row)
    for turn in range(len(moved)):
        prefetch_row(rows, pointer(moved)[min(turn + _ROWS_AHEAD, len(moved) - 1)])
        index = pointer(moved)[turn]
        weight = pointer(weights)[index] if len(weights) else 1.0
        if weight > 0:
            read_row(rows, index, values)
            for label, signed_weight in ((pointer(before)[index], -weight), (pointer(after)[index], weight)):
                if label >= 0:
                    line = advance(pointer(sums), pointer(lines)[label] * sums.shape[1])
                    square = _add_row(values, rows.width, signed_weight, line)
                    count_move(statistics, label, signed_weight, distance_to(values, centers, label), square)


@kernel
def read_all(rows: Layout, row: Floats, points: Floats) -> None:
    """Fills `points` with the rows in float64."""
    for index in range(rows.length):
        read_row(rows, index, pointer(row))
        for feature in range(rows.width):
            points[index, feature] = row[feature]


@kernel
def find_normalisers(rows: Layout, centered: bool, row: Floats, normalisers: Floats) -> None:
    """Fills `normalisers` with each row's shift and scale."""
    for index in range(rows.length):
        read_row(rows, index, pointer(row))
        normalisers[index, 0], normalisers[index, 1] = find_normaliser(pointer(row), rows.width, rows.width, centered)


@kernel
def hash_rows(rows: Layout, row: Floats, hashes: NDArray[np.uint64]) -> None:
    """Fills `hashes` with one for each row."""
    for index in range(rows.length):
        read_row(rows, index, pointer(row))
        hashed = np.uint64(0)
        for feature in range(rows.width):
            hashed += hash_cell(pointer(row)[feature], feature, rows.normalisers != 0)
        hashes[index] = hashed
