"""Walks over a block's tiles, and scores every centre or only those that the carried bounds leave in doubt."""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.cpu.dense.carried_bounds import (
    CarriedBounds,
    list_in_doubt,
    list_own_centers,
    most_growth,
    renew_lower,
    subtract_drift,
    subtract_growth,
)
from kflock.kernels.cpu.dense.quantise import FOR_ROWS, Quantiser, quantise_tile, row_at
from kflock.kernels.cpu.dense.score_bounds import INFINITY, ROUND_UP, upper_bound_of_cost
from kflock.kernels.cpu.dense.scratch import ThreadScratch
from kflock.kernels.cpu.dense.verify import (
    PackedCenters,
    find_hits,
    guess_labels,
    limit_of_upper,
    list_candidates,
    prefetch_lanes,
    score_listed,
    verify,
)
from kflock.kernels.cpu.distance import distance_to
from kflock.kernels.cpu.jit import Pointer, Vector, inline, kernel
from kflock.kernels.cpu.layout import Layout, read_row
from kflock.kernels.cpu.simd.processor import ALL_LANES, CENTERS_AT_ONCE, LANES
from kflock.kernels.cpu.simd.tile import NORM
from kflock.kernels.cpu.simd.vectors import (
    advance,
    bits,
    fill,
    first_lanes,
    load,
    minimum,
    pointer,
    pop_lane,
    store,
    where,
)

_GRACE_ROWS = 256  # so that a few hard rows at the start do not condemn a screen
_FIRST_SLOT: Any = np.int64(0)  # a literal would compile the callee once more
# Of an upper bound, as a share of its centre's drift: few centres move straight away from a row.
_LIKELY_GROWTH = np.float32(0.25)


class Tiles(NamedTuple):
    """A block's rows as a search walks over them."""

    rows: Layout
    order: Labels  # the row at each position; empty for rows in their own order
    quantiser: Quantiser
    quantised: Singles  # [tile, word, lane]; empty if each tile is to be quantised when its turn comes


@inline
def _get_tile(tiles: Tiles, scratch: ThreadScratch, first: int) -> Pointer:
    if len(tiles.quantised):
        return advance(pointer(tiles.quantised), first * tiles.quantised.shape[1])
    tile = pointer(scratch.tile)
    row = pointer(scratch.row)
    quantise_tile(tiles.rows, tiles.order, first, tiles.quantiser, FOR_ROWS, row, pointer(scratch.staging), tile)
    return tile


@inline
def _number_lanes(tiles: Tiles, scratch: ThreadScratch, first: int) -> None:
    for lane in range(LANES):
        pointer(scratch.row_numbers)[lane] = row_at(tiles.rows, tiles.order, first + lane)


@inline
def _pad_list(scratch: ThreadScratch, count: int) -> None:
    """Fills the slots past the list's end with a real centre, since several are scored at once."""
    for slot in range(count, count + CENTERS_AT_ONCE):
        pointer(scratch.listed)[slot] = 0


@inline
def _list_all(centers: PackedCenters, scratch: ThreadScratch) -> int:
    k = len(centers.values)
    for label in range(k):
        pointer(scratch.listed)[label] = label
    _pad_list(scratch, k)
    return k


@inline
def _verify_unsure(
    tiles: Tiles, tile: Pointer, centers: PackedCenters, scratch: ThreadScratch, first: int, count: int, second: Vector
) -> int:
    """Verifies the guesses whose `second` lowest score is too close. Returns how many distances that took."""
    unsure = ~bits(limit_of_upper(tile, centers, scratch) < second) & ALL_LANES
    if unsure == 0:
        return 0
    _number_lanes(tiles, scratch, first)
    return verify(tiles.rows, tile, centers, scratch, count, unsure)


@kernel
def scan(
    tiles: Tiles,
    centers: PackedCenters,
    scratch: ThreadScratch,
    labels: Labels,
    bounds: CarriedBounds,
    excluded: Labels,
    most_measured: float,
) -> bool:
    """Fills `labels`, which is padded to whole tiles, by scoring every centre. Also fills what `bounds` has room for.

    `excluded` is empty, or has a label that each row cannot take. The scan gives up, and returns False, if the average
    row takes more than `most_measured` float64 distances.
    """
    count = _list_all(centers, scratch)
    found = pointer(scratch.labels)
    measured = 0
    for first in range(0, tiles.rows.length, LANES):
        tile = _get_tile(tiles, scratch, first)
        score_listed(tile, centers, scratch, _FIRST_SLOT, count)
        if len(excluded):
            for lane in range(LANES):
                label = excluded[row_at(tiles.rows, tiles.order, first + lane)]
                pointer(scratch.scores)[label * LANES + lane] = INFINITY
        upper, second = guess_labels(tile, centers, scratch, count)
        store(pointer(scratch.upper), 0, upper)
        measured += _verify_unsure(tiles, tile, centers, scratch, first, count, second)
        if measured > most_measured * (first + _GRACE_ROWS):
            return False

        if len(tiles.order):
            for lane in range(LANES):
                pointer(labels)[pointer(tiles.order)[first + lane]] = found[lane]
        else:
            store(pointer(labels), first, load(found, 0))
        if len(bounds.upper):
            store(pointer(bounds.labels), first, load(found, 0))
            store(pointer(bounds.upper), first, load(pointer(scratch.upper), 0))
        if len(bounds.lower):
            renew_lower(pointer(bounds.lower[first // LANES]), load(tile, NORM * LANES), centers, scratch, count)
    return True


@kernel
def rescan(
    tiles: Tiles,
    centers: PackedCenters,
    scratch: ThreadScratch,
    labels: Labels,
    bounds: CarriedBounds,
    most_measured: float,
) -> bool:
    """Updates `labels` and `bounds`, which held before the centres moved. It gives up as `scan` does."""
    found = pointer(scratch.labels)
    measured = 0
    for first in range(0, tiles.rows.length, LANES):
        own = advance(pointer(bounds.labels), first)
        lower = pointer(bounds.lower[first // LANES])

        # By the triangle inequality, each upper bound grows by at most its centre's drift.
        count, drift = list_own_centers(own, centers, scratch)
        own_are_still = not bits(drift > 0.0)
        old_upper = load(pointer(bounds.upper), first)
        upper = where(drift > 0.0, (old_upper + drift) * ROUND_UP, old_upper)
        growth = most_growth(old_upper, upper)
        if not subtract_drift(lower, centers, growth, own_are_still):
            subtract_growth(lower, centers, growth)
            store(pointer(bounds.upper), first, upper)
            continue

        # Scores usually show far less growth. So score the own centres and those in doubt at a likely growth, take
        # the true growth from those scores, and repeat until that puts no further centre in doubt.
        tile = _get_tile(tiles, scratch, first)
        scored = _FIRST_SLOT
        second = fill(-INFINITY)  # the loop replaces it, since the own centres are always listed
        count = list_in_doubt(lower, centers, scratch, count, growth * _LIKELY_GROWTH, own_are_still)
        while scored < count:
            _pad_list(scratch, count)
            score_listed(tile, centers, scratch, scored, count)
            scored = count
            guessed_upper, second = guess_labels(tile, centers, scratch, count)
            upper = minimum(guessed_upper, upper)
            growth = most_growth(old_upper, upper)
            count = list_in_doubt(lower, centers, scratch, count, growth, own_are_still)
        store(pointer(scratch.upper), 0, upper)
        measured += _verify_unsure(tiles, tile, centers, scratch, first, count, second)
        if measured > most_measured * (first + _GRACE_ROWS):
            return False

        # Unscored centres keep their lower bounds, less the growth. The scored ones get new bounds.
        subtract_growth(lower, centers, growth)
        renew_lower(lower, load(tile, NORM * LANES), centers, scratch, count)
        store(pointer(bounds.upper), first, load(pointer(scratch.upper), 0))
        moved = ~bits(load(own, 0) == load(found, 0)) & ALL_LANES
        while moved:
            lane, moved = pop_lane(moved)
            own[lane] = pointer(labels)[pointer(tiles.order)[first + lane]] = found[lane]
    return True


@kernel
def find_pairs(
    tiles: Tiles,
    centers: PackedCenters,
    scratch: ThreadScratch,
    limits: Floats,
    first: int,
    pairs: Labels,
    costs: Floats,
) -> tuple[int, int]:
    """Lists the pairs of a row and a centre whose exact cost is under the row's limit, from row `first` on.

    It stops when the lists may fill up. Returns the first row not done, and how many pairs were found.
    """
    count = _list_all(centers, scratch)
    rows = tiles.rows
    found = 0
    while first < rows.length and found + LANES * count <= len(costs):
        tile = _get_tile(tiles, scratch, first)
        score_listed(tile, centers, scratch, _FIRST_SLOT, count)
        _number_lanes(tiles, scratch, first)
        for lane in range(LANES):
            scratch.upper[lane] = upper_bound_of_cost(pointer(limits)[pointer(scratch.row_numbers)[lane]], centers.unit)
        limit = limit_of_upper(tile, centers, scratch)
        hit_count, lanes = find_hits(scratch, count, limit, first_lanes(rows.length - first))
        prefetch_lanes(rows, scratch, lanes)
        while lanes:
            lane, lanes = pop_lane(lanes)
            number = pointer(scratch.row_numbers)[lane]
            read_row(rows, number, pointer(scratch.row))
            for turn in range(list_candidates(scratch, hit_count, lane)):
                label = pointer(scratch.candidates)[turn]  # with every centre listed, a slot is a label
                cost = distance_to(pointer(scratch.row), centers.values, label)
                pointer(pairs)[2 * found] = number
                pointer(pairs)[2 * found + 1] = label
                pointer(costs)[found] = cost
                found += cost < pointer(limits)[number]  # or else the next pair overwrites it
        first += LANES
    return first, found
