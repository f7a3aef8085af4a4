"""Bounds carried from step to step: Elkan's, but one for each tile and centre, so that tiles stay whole.

A tile's slack for a centre is how much further that centre is, at least, than each row's upper bound. Rows are sorted
by cluster so that a tile's rows have the same few neighbours, and only centres whose slack has run out are scored.
"""

from typing import NamedTuple

import numpy as np

from kflock.arrays import Labels, Singles
from kflock.kernels.bounds import DOWN, FAR, INFINITY, UP, lower_bound
from kflock.kernels.exact import first_lanes
from kflock.kernels.jit import Pointer, Vector, inline
from kflock.kernels.processor import ALL_LANES, LANES
from kflock.kernels.settle import Desk, Panel
from kflock.kernels.simd import bits, fill, least, load, pointer, pop_lane, store, where

_ROW_BITS, _DISTANCE_BITS = 24, 18


def whole_tiles(count: int) -> int:
    return -(-count // LANES) * LANES


class Bounds(NamedTuple):
    """A run's first search leaves only labels and upper bounds, in row order, for the second to sort by."""

    order: Labels  # the row in each lane
    labels: Labels  # these two in that order
    upper: Singles
    slack: Singles  # [tile, centre]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)

    def sorted_rows(self, count: int) -> Labels:
        """By cluster, then by distance. Lanes past the end repeat the last row."""
        keys = self.labels[:count].astype(np.int64) << _DISTANCE_BITS
        keys |= self.upper[:count].view(np.int32) >> (31 - _DISTANCE_BITS)
        keys <<= _ROW_BITS
        keys |= np.arange(count)
        keys.sort()
        order = np.empty(len(self.labels), np.int32)
        order[:count] = keys & ((1 << _ROW_BITS) - 1)
        order[count:] = order[count - 1]
        return order

    def renumbered(self, heirs: Labels, k: int) -> Bounds:
        """New centres have no slack, nor has any for a tile with a row whose centre is gone."""
        slack, labels, kept = np.full((len(self.slack), whole_tiles(k)), -INFINITY), heirs.take(self.labels), heirs >= 0
        slack[:, heirs[kept]] = self.slack[:, : len(heirs)][:, kept]
        slack[np.flatnonzero(labels < 0) // LANES] = -INFINITY
        return Bounds(self.order, labels.clip(0), np.where(labels < 0, INFINITY, self.upper), slack)


@inline
def list_own(labels: Pointer, panel: Panel, desk: Desk) -> tuple[int, Vector]:
    """List the tile's own centres. Returns how many, and how far each lane's moved."""
    count, left, drift = 0, ALL_LANES, fill(np.float32(0))
    while left:
        label = labels[pop_lane(left)[0]]
        same = load(labels, 0) == label
        drift, left = where(same, pointer(panel.drift)[label], drift), left & ~bits(same)
        pointer(desk.listed)[count] = label
        count += 1
    return count, drift


@inline
def _spent(slack: Pointer, panel: Panel, at: int, needed: np.float32, still: bool) -> int:
    """Among centres that did not change, the winner stands: where a tile's own are `still`, only the others count."""
    lanes: int = ~bits(needed < load(slack, at)) & first_lanes(len(panel.centers) - at)
    return lanes & ~bits(load(pointer(panel.drift), at) == 0.0) if still else lanes


@inline
def spend_drift(slack: Pointer, panel: Panel, needed: np.float32, still: bool) -> bool:
    """Take each centre's drift from its slack. Returns whether any is left with no more than is needed."""
    spent = 0
    for at in range(0, len(panel.centers), LANES):
        store(slack, at, (load(slack, at) - load(pointer(panel.drift), at)) * DOWN)
        spent |= _spent(slack, panel, at, needed, still)
    return spent != 0


@inline
def spend(slack: Pointer, panel: Panel, growth: np.float32) -> None:
    for at in range(0, len(panel.centers), LANES):
        store(slack, at, (load(slack, at) - growth) * DOWN)


@inline
def growth_of(before: Vector, after: Vector) -> np.float32:
    """The most that any lane's upper bound rose."""
    growth: np.float32 = -least(where(before < after, before - after, 0.0)) * UP
    return growth


@inline
def list_spent(slack: Pointer, panel: Panel, desk: Desk, count: int, needed: np.float32, still: bool) -> int:
    """Add to the listed centres those with no more slack than is needed."""
    listed = pointer(desk.listed)
    for spot in range(count):
        slack[listed[spot]] = INFINITY
    for at in range(0, len(panel.centers), LANES):
        lanes = _spent(slack, panel, at, min(needed, FAR), still)
        while lanes:
            lane, lanes = pop_lane(lanes)
            listed[count] = at + lane
            count += 1
    return count


@inline
def renew(slack: Pointer, norm: Vector, panel: Panel, desk: Desk, count: int) -> None:
    """The listed centres' slack, from their scores."""
    table, upper = pointer(desk.table), load(pointer(desk.upper), 0)
    labels = load(pointer(desk.labels), 0)
    for spot in range(count):
        label = pointer(desk.listed)[spot]
        gaps = lower_bound(load(table, spot * LANES), norm, panel.rounding) - upper
        slack[label] = least(where(labels == label, FAR, gaps)) * DOWN
