"""Finds the rows that changed cluster."""

from typing import NamedTuple

import numpy as np

from kflock.arrays import Labels
from kflock.kernels.cpu.jit import inline, kernel
from kflock.kernels.cpu.simd.processor import ALL_LANES, LANES
from kflock.kernels.cpu.simd.vectors import bits, load, pointer, pop_lane


class Moves(NamedTuple):
    """The rows of a block whose label changed."""

    rows: Labels  # their numbers
    before: Labels  # for every row; -1 if it had no cluster
    after: Labels  # for every row
    touched: Labels  # for every cluster, 1 if a row may have come or gone


def find_moves(before: Labels | None, after: Labels, k: int) -> Moves:
    """Compares two sets of labels. With none `before`, every row moves."""
    if before is None:
        before = np.full(len(after), -1, np.int32)
    rows = np.empty(len(after), np.int32)
    touched = np.zeros(k, np.int32)
    count = _list_moves(before, after, rows, touched)
    return Moves(rows[:count], before, after, touched)


@inline
def _touch(before: Labels, after: Labels, row: int, touched: Labels) -> None:
    pointer(touched)[pointer(after)[row]] = 1
    pointer(touched)[max(pointer(before)[row], 0)] = 1


@kernel
def _list_moves(before: Labels, after: Labels, rows: Labels, touched: Labels) -> int:
    count = 0
    in_whole_vectors = len(after) // LANES * LANES
    for first in range(0, in_whole_vectors, LANES):
        changed = ~bits(load(pointer(before), first) == load(pointer(after), first)) & ALL_LANES
        while changed:
            lane, changed = pop_lane(changed)
            _touch(before, after, first + lane, touched)
            pointer(rows)[count] = first + lane
            count += 1
    for row in range(in_whole_vectors, len(after)):
        if before[row] != after[row]:
            _touch(before, after, row, touched)
            rows[count] = row
            count += 1
    return count
