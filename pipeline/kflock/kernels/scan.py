"""Walks over a block's tiles: against every centre, or only those that the carried bounds leave in doubt."""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.bounds import INFINITY, UP, at_most, score_limit
from kflock.kernels.exact import distance_to, first_lanes
from kflock.kernels.jit import Pointer, Vector, inline, kernel
from kflock.kernels.layout import Layout, widen
from kflock.kernels.processor import ALL_LANES, GROUP, LANES
from kflock.kernels.settle import Desk, Panel, announce_lanes, decide, find_hits, guess, list_rivals, score
from kflock.kernels.simd import advance, bits, load, minimum, pointer, pop_lane, store, where
from kflock.kernels.sketch import FOR_ROWS, Recipe, row_at, sketch_tile
from kflock.kernels.slack import Bounds, growth_of, list_own, list_spent, renew, spend, spend_drift
from kflock.kernels.tile import NORM

_GRACE = 256  # rows
_FIRST: Any = np.int64(0)  # a literal would compile the callee once more
_LIKELY_GROWTH = np.float32(0.25)  # as a share of the drift


class Tiles(NamedTuple):
    rows: Layout
    order: Labels  # the row in each lane; empty for rows in their own order
    recipe: Recipe
    sketches: Singles  # [tile, word, lane]; empty if each is to be made when it is needed


@inline
def _tile(tiles: Tiles, desk: Desk, first: int) -> Pointer:
    if len(tiles.sketches):
        return advance(pointer(tiles.sketches), first * tiles.sketches.shape[1])
    sketch_tile(
        tiles.rows,
        tiles.order,
        first,
        tiles.recipe,
        FOR_ROWS,
        pointer(desk.row),
        pointer(desk.staging),
        pointer(desk.tile),
    )
    return pointer(desk.tile)


@inline
def _number_lanes(tiles: Tiles, desk: Desk, first: int) -> None:
    for lane in range(LANES):
        pointer(desk.numbers)[lane] = row_at(tiles.rows, tiles.order, first + lane)


@inline
def _pad_list(desk: Desk, count: int) -> None:
    for spot in range(count, count + GROUP):
        pointer(desk.listed)[spot] = 0


@inline
def _list_all(panel: Panel, desk: Desk) -> int:
    for label in range(len(panel.centers)):
        pointer(desk.listed)[label] = label
    _pad_list(desk, len(panel.centers))
    return len(panel.centers)


@inline
def _settle(tiles: Tiles, tile: Pointer, panel: Panel, desk: Desk, first: int, count: int, second: Vector) -> int:
    """Check the guesses on the desk against their second lowest scores."""
    limit = score_limit(load(pointer(desk.upper), 0), load(tile, NORM * LANES), panel.rounding)
    unsure = ~bits(limit < second) & ALL_LANES
    if unsure == 0:
        return 0
    _number_lanes(tiles, desk, first)
    return decide(tiles.rows, tile, panel, desk, count, unsure)


@kernel
def scan(
    tiles: Tiles, panel: Panel, desk: Desk, labels: Labels, bounds: Bounds, barred: Labels, patience: float
) -> bool:
    """Label every row, and fill what `bounds` has room for. `barred` may name a label that each row cannot take.

    Gives up, and returns False, if rows take more than `patience` float64 distances each.
    """
    count, measured = _list_all(panel, desk), 0
    for first in range(0, tiles.rows.length, LANES):
        tile = _tile(tiles, desk, first)
        score(tile, panel, desk, _FIRST, count)
        for lane in range(LANES if len(barred) else 0):
            pointer(desk.table)[barred[row_at(tiles.rows, tiles.order, first + lane)] * LANES + lane] = INFINITY
        upper, second = guess(tile, panel, desk, count)
        store(pointer(desk.upper), 0, upper)
        measured += _settle(tiles, tile, panel, desk, first, count, second)
        if measured > patience * (first + _GRACE):
            return False
        if len(tiles.order):
            for lane in range(LANES):
                pointer(labels)[pointer(tiles.order)[first + lane]] = pointer(desk.labels)[lane]
        else:
            store(pointer(labels), first, load(pointer(desk.labels), 0))
        if len(bounds.upper):
            store(pointer(bounds.labels), first, load(pointer(desk.labels), 0))
            store(pointer(bounds.upper), first, load(pointer(desk.upper), 0))
        if len(bounds.slack):
            renew(pointer(bounds.slack[first // LANES]), load(tile, NORM * LANES), panel, desk, count)
    return True


@kernel
def rescan(tiles: Tiles, panel: Panel, desk: Desk, labels: Labels, bounds: Bounds, patience: float) -> bool:
    """As `scan`, from labels and bounds that held before the centres' drift."""
    measured = 0
    for first in range(0, tiles.rows.length, LANES):
        own, slack = advance(pointer(bounds.labels), first), pointer(bounds.slack[first // LANES])
        count, drift = list_own(own, panel, desk)
        before, still = load(pointer(bounds.upper), first), not bits(drift > 0.0)
        upper = where(drift > 0.0, (before + drift) * UP, before)
        growth = growth_of(before, upper)
        if not spend_drift(slack, panel, growth, still):
            spend(slack, panel, growth)
            store(pointer(bounds.upper), first, upper)
            continue
        # Scores at the tile's own centres show that its bounds grew far less than those drifted, if at all.
        tile, scored, second = _tile(tiles, desk, first), _FIRST, upper
        count = list_spent(slack, panel, desk, count, growth * _LIKELY_GROWTH, still)
        while scored < count:
            _pad_list(desk, count)
            score(tile, panel, desk, scored, count)
            guessed, second = guess(tile, panel, desk, count)
            upper, scored = minimum(guessed, upper), count
            growth = growth_of(before, upper)
            count = list_spent(slack, panel, desk, count, growth, still)
        store(pointer(desk.upper), 0, upper)
        measured += _settle(tiles, tile, panel, desk, first, count, second)
        if measured > patience * (first + _GRACE):
            return False
        spend(slack, panel, growth)
        renew(slack, load(tile, NORM * LANES), panel, desk, count)
        store(pointer(bounds.upper), first, load(pointer(desk.upper), 0))
        moved = ~bits(load(own, 0) == load(pointer(desk.labels), 0)) & ALL_LANES
        while moved:
            lane, moved = pop_lane(moved)
            own[lane] = pointer(labels)[pointer(tiles.order)[first + lane]] = pointer(desk.labels)[lane]
    return True


@kernel
def find_closer(
    tiles: Tiles, panel: Panel, desk: Desk, limits: Floats, first: int, pairs: Labels, costs: Floats
) -> tuple[int, int]:
    """From row `first` on, list the (row, centre) pairs whose exact cost is under the row's limit.

    Stops when the lists may fill up. Returns the first row not done, and how many pairs were found.
    """
    count, found, rows = _list_all(panel, desk), 0, tiles.rows
    while first < rows.length and found + LANES * count <= len(costs):
        tile = _tile(tiles, desk, first)
        score(tile, panel, desk, _FIRST, count)
        _number_lanes(tiles, desk, first)
        for lane in range(LANES):
            desk.upper[lane] = at_most(pointer(limits)[pointer(desk.numbers)[lane]], panel.unit)
        limit = score_limit(load(pointer(desk.upper), 0), load(tile, NORM * LANES), panel.rounding)
        hits, reached = find_hits(desk, count, limit, first_lanes(rows.length - first))
        announce_lanes(rows, desk, reached)
        while reached:
            lane, reached = pop_lane(reached)
            number = pointer(desk.numbers)[lane]
            widen(rows, number, pointer(desk.row))
            for turn in range(list_rivals(desk, hits, lane)):
                label = pointer(desk.rivals)[turn]
                pointer(pairs)[2 * found], pointer(pairs)[2 * found + 1] = number, label
                pointer(costs)[found] = cost = distance_to(pointer(desk.row), panel.centers, label)
                found += cost < pointer(limits)[number]
        first += LANES
    return first, found
