"""Bounds carried from one Lloyd step to the next: Elkan's, but with one lower bound for each tile and centre.

Each row has an upper bound on the distance to its own centre. A tile's lower bound for a centre is relative to those:
it says how much further that centre is, at least, than each row's upper bound. While it is positive, the centre cannot
win any of the tile's rows and needs no score. Rows are sorted by cluster, so that a tile has only a few neighbours.
"""

from typing import NamedTuple

import numpy as np

from kflock.arrays import Labels, Singles
from kflock.kernels.cpu.dense.score_bounds import FAR, INFINITY, ROUND_DOWN, ROUND_UP, lower_bound
from kflock.kernels.cpu.dense.scratch import ThreadScratch
from kflock.kernels.cpu.dense.verify import PackedCenters
from kflock.kernels.cpu.jit import Pointer, Vector, inline
from kflock.kernels.cpu.simd.processor import ALL_LANES, LANES, whole_tiles
from kflock.kernels.cpu.simd.vectors import bits, fill, first_lanes, least, load, pointer, pop_lane, store, where

# A sort key is one int64: the label, then the leading bits of the distance, then the row's number.
_DISTANCE_BITS = 18  # the exponent and three digits
_ROW_BITS = 24  # more than any block has


class CarriedBounds(NamedTuple):
    """The search state of dense rows, padded to whole tiles.

    A block's first search leaves only labels and upper bounds, in the rows' own order. The second sorts by those.
    """

    order: Labels  # the row at each position; empty after the first search
    labels: Labels  # [position]
    upper: Singles  # [position]
    lower: Singles  # [tile, centre]; empty after the first search

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.order.nbytes + self.labels.nbytes + self.upper.nbytes + self.lower.nbytes

    def sorted_rows(self, count: int) -> Labels:
        """Returns the rows' numbers by cluster, and then by distance. The padding repeats the last row."""
        keys = self.labels[:count].astype(np.int64) << _DISTANCE_BITS
        keys |= self.upper[:count].view(np.int32) >> (31 - _DISTANCE_BITS)
        keys <<= _ROW_BITS
        keys |= np.arange(count)
        keys.sort()
        order = np.empty(len(self.labels), np.int32)
        order[:count] = keys & ((1 << _ROW_BITS) - 1)
        order[count:] = order[count - 1]
        return order

    def renumbered(self, old_to_new: Labels, k: int) -> CarriedBounds:
        """Returns the bounds for centres of which some are gone, some renumbered and some new."""
        is_kept = old_to_new >= 0
        lower = np.full((len(self.lower), whole_tiles(k)), -INFINITY)  # nothing is known of a new centre
        lower[:, old_to_new[is_kept]] = self.lower[:, : len(old_to_new)][:, is_kept]
        labels = old_to_new.take(self.labels)
        lost_its_center = labels < 0
        lower[np.flatnonzero(lost_its_center) // LANES] = -INFINITY
        return CarriedBounds(self.order, labels.clip(0), np.where(lost_its_center, INFINITY, self.upper), lower)


@inline
def list_own_centers(labels: Pointer, centers: PackedCenters, scratch: ThreadScratch) -> tuple[int, Vector]:
    """Lists the centres that a tile's rows have now. Returns how many, and how far each lane's centre moved."""
    count = 0
    lanes_left = ALL_LANES
    drift = fill(np.float32(0))
    while lanes_left:
        label = labels[pop_lane(lanes_left)[0]]
        has_label = load(labels, 0) == label
        drift = where(has_label, pointer(centers.drift)[label], drift)
        lanes_left &= ~bits(has_label)
        pointer(scratch.listed)[count] = label
        count += 1
    return count, drift


@inline
def most_growth(before: Vector, after: Vector) -> np.float32:
    """Returns the most that any lane's upper bound rose."""
    growth: np.float32 = -least(where(before < after, before - after, 0.0)) * ROUND_UP
    return growth


@inline
def _in_doubt(lower: Pointer, centers: PackedCenters, first: int, growth: np.float32, own_are_still: bool) -> int:
    """Returns a bit for each centre, of a vector from `first` on, that may win a row once the upper bounds grow."""
    doubted: int = ~bits(growth < load(lower, first)) & first_lanes(len(centers.values) - first)
    if own_are_still:  # among centres that did not change, the earlier winner stands
        doubted &= ~bits(load(pointer(centers.drift), first) == 0.0)
    return doubted


@inline
def subtract_drift(lower: Pointer, centers: PackedCenters, growth: np.float32, own_are_still: bool) -> bool:
    """Takes each centre's drift from its lower bound. Returns whether any centre is then in doubt."""
    doubted = 0
    for first in range(0, len(centers.values), LANES):
        store(lower, first, (load(lower, first) - load(pointer(centers.drift), first)) * ROUND_DOWN)
        doubted |= _in_doubt(lower, centers, first, growth, own_are_still)
    return doubted != 0


@inline
def subtract_growth(lower: Pointer, centers: PackedCenters, growth: np.float32) -> None:
    """Takes the growth of the upper bounds from every lower bound, since those are relative to them."""
    for first in range(0, len(centers.values), LANES):
        store(lower, first, (load(lower, first) - growth) * ROUND_DOWN)


@inline
def list_in_doubt(
    lower: Pointer, centers: PackedCenters, scratch: ThreadScratch, count: int, growth: np.float32, own_are_still: bool
) -> int:
    """Adds the centres in doubt to the `count` that are listed, and returns the new count."""
    listed = pointer(scratch.listed)
    for slot in range(count):
        lower[listed[slot]] = INFINITY  # so that none is listed twice; `renew_lower` sets it again
    for first in range(0, len(centers.values), LANES):
        doubted = _in_doubt(lower, centers, first, min(growth, FAR), own_are_still)
        while doubted:
            offset, doubted = pop_lane(doubted)
            listed[count] = first + offset
            count += 1
    return count


@inline
def renew_lower(lower: Pointer, norm: Vector, centers: PackedCenters, scratch: ThreadScratch, count: int) -> None:
    """Sets the listed centres' lower bounds from their scores."""
    scores = pointer(scratch.scores)
    upper = load(pointer(scratch.upper), 0)
    labels = load(pointer(scratch.labels), 0)
    for slot in range(count):
        label = pointer(scratch.listed)[slot]
        gaps = lower_bound(load(scores, slot * LANES), norm, centers.rounding) - upper
        lower[label] = least(where(labels == label, FAR, gaps)) * ROUND_DOWN
