"""Walks over a block's tiles: from nothing, or from the bounds that the last step left."""

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.bounds import DOWN, INFINITY, UP, at_most, score_limit
from kflock.kernels.exact import distance_to, first_lanes
from kflock.kernels.jit import Pointer, inline, kernel, routine
from kflock.kernels.layout import Layout, widen
from kflock.kernels.processor import GROUP, LANES
from kflock.kernels.settle import Desk, Lanes, Panel, announce_lanes, find_rivals, guess, settle
from kflock.kernels.simd import advance, bits, count_lanes, fill, load, pointer, pop_lane, store, typed
from kflock.kernels.sketch import score_tile
from kflock.kernels.tile import ERROR, NORM

LEVELS = 7  # a row scans no centres, the 1/32, 1/16 ... 1/2 that moved furthest, or all
# Lines of the `queues` scratch: one for each level, then one tile's own values, then a gathered tile.
_PREFIXES, _FILLED, _ROWS, _LABELS, _UPPER, _LOWER, _BARRED, _TILE = range(LEVELS, LEVELS + 8)
QUEUE_LINES = _TILE
_SLACK_SPENT = np.float32(0.7)  # a partial scan leaves some of a row's slack for later steps


@inline
def _line(queues: Labels, line: int) -> Pointer:
    return advance(pointer(queues), line * LANES)


@inline
def _number_lanes(queues: Labels, first: int) -> Pointer:
    numbers = _line(queues, _ROWS)
    for lane in range(LANES):
        numbers[lane] = first + lane
    return numbers


@kernel
def scan(
    rows: Layout,
    tiles: Singles,
    panel: Panel,
    desk: Desk,
    queues: Labels,
    labels: Labels,
    bounds: Singles,
    barred: Labels,
    carried: bool,
    patience: int,
) -> int:
    """Label every row, or give up once that took more than `patience` float64 distances. Returns how many it took.

    `bounds` has an upper and a lower line, or no columns if they are not wanted. With `carried`, labels and bounds
    hold for the centres as they were before their drift. Otherwise `barred` may name a label that each row cannot take.
    """
    k, measured = len(panel.order), 0
    upper, lower = typed(_line(queues, _UPPER), np.float32), typed(_line(queues, _LOWER), np.float32)
    prefixes, filled, unbarred = _line(queues, _PREFIXES), _line(queues, _FILLED), _line(queues, _BARRED)
    unbarred[0] = -1
    _plan_levels(panel, prefixes, filled)
    for first in range(0, rows.length, LANES):
        if bounds.shape[1]:
            upper, lower = advance(pointer(bounds[0]), first), advance(pointer(bounds[1]), first)
        own = advance(pointer(labels), first)
        used = first_lanes(rows.length - first)
        if carried:
            own_drift = pointer(desk.scores)
            for lane in range(LANES):
                own_drift[lane] = pointer(panel.drift)[own[lane]]
            drift = load(own_drift, 0)
            store(upper, 0, (load(upper, 0) + drift) * UP)
            slack, unmoved = load(lower, 0) * DOWN - load(upper, 0), bits(drift == 0.0)
            left = used
            if count_lanes(left & ~_spared(panel, prefixes[LEVELS - 2], slack, unmoved)) < LANES * 3 // 4:
                store(lower, 0, load(lower, 0) * DOWN)
                for level in range(LEVELS):
                    taken = left & _spared(panel, prefixes[level], slack, unmoved)
                    left &= ~taken
                    measured += _enqueue(rows, tiles, panel, desk, queues, labels, bounds, level, first, taken)
                continue
            store(lower, 0, fill(INFINITY))  # most need every centre, so gathering the others is not worth it
        lanes = Lanes(pointer(tiles[first // LANES]), _line(queues, _ROWS), own, upper, lower, used)
        bar = advance(pointer(barred), first) if len(barred) else unbarred
        if not carried and guess(panel, desk, lanes, bar):
            continue
        _number_lanes(queues, first)
        measured += settle(rows, panel, desk, lanes, k, not carried)
        if measured > patience:
            return measured
    for level in range(LEVELS):
        if filled[level]:
            measured += _settle_queue(rows, tiles, panel, desk, queues, labels, bounds, level)
    return measured


@inline
def _plan_levels(panel: Panel, prefixes: Pointer, filled: Pointer) -> None:
    k, moved = len(panel.order), 0
    for label in range(k):
        moved += panel.drift[label] > 0
    for level in range(LEVELS):
        share = min(max(k >> (LEVELS - 1 - level), 2 * GROUP), moved)
        if level == LEVELS - 2 and moved < k * 3 // 4:
            share = moved
        prefixes[level], filled[level] = min((share + GROUP - 1) // GROUP * GROUP, k), 0
    prefixes[0], prefixes[LEVELS - 1] = 0, k


@inline
def _drift_beyond(panel: Panel, prefix: int) -> np.float32:
    drift: np.float32 = (
        pointer(panel.drift)[pointer(panel.order)[prefix]] if prefix < len(panel.order) else np.float32(0)
    )
    return drift


@inline
def _spared(panel: Panel, prefix: int, slack: Pointer, unmoved: int) -> int:
    """The lanes that no centre beyond the prefix can win."""
    if prefix >= len(panel.order):
        return -1
    drift = _drift_beyond(panel, prefix)
    lanes: int = bits(drift < slack * (_SLACK_SPENT if prefix else DOWN))
    return lanes | unmoved if drift == 0 else lanes  # among centres that did not change, the winner stands


@inline
def _enqueue(
    rows: Layout,
    tiles: Singles,
    panel: Panel,
    desk: Desk,
    queues: Labels,
    labels: Labels,
    bounds: Singles,
    level: int,
    first: int,
    taken: int,
) -> int:
    queue, filled, measured = _line(queues, level), _line(queues, _FILLED), 0
    if _line(queues, _PREFIXES)[level] == 0:
        lower = advance(pointer(bounds[1]), first)
        drift = _drift_beyond(panel, 0)
        while taken:
            lane, taken = pop_lane(taken)
            lower[lane] -= drift
    while taken:
        lane, taken = pop_lane(taken)
        queue[filled[level]] = first + lane
        filled[level] += 1
        if filled[level] == LANES:
            measured += _settle_queue(rows, tiles, panel, desk, queues, labels, bounds, level)
    return measured


@routine
def _settle_queue(
    rows: Layout, tiles: Singles, panel: Panel, desk: Desk, queues: Labels, labels: Labels, bounds: Singles, level: int
) -> int:
    """Gather a level's waiting rows into a tile, settle them, and put the results back."""
    queue, count, prefix = _line(queues, level), _line(queues, _FILLED)[level], _line(queues, _PREFIXES)[level]
    tile, own = typed(_line(queues, _TILE), np.float32), _line(queues, _LABELS)
    upper, lower = typed(_line(queues, _UPPER), np.float32), typed(_line(queues, _LOWER), np.float32)
    uppers, lowers, words = pointer(bounds[0]), pointer(bounds[1]), tiles.shape[1]
    drift, partial = _drift_beyond(panel, prefix), prefix < len(panel.order)
    for lane in range(LANES):
        row = queue[min(lane, count - 1)]
        own[lane], upper[lane] = pointer(labels)[row], uppers[row]
        lower[lane] = lowers[row] - drift if partial else INFINITY
        source = advance(pointer(tiles), (row & -LANES) * words + (row & (LANES - 1)))
        for at in range(0, words * LANES, LANES):
            tile[at + lane] = source[at]
    measured = settle(rows, panel, desk, Lanes(tile, queue, own, upper, lower, first_lanes(count)), prefix, False)
    for lane in range(count):
        row = queue[lane]
        pointer(labels)[row], uppers[row], lowers[row] = own[lane], upper[lane], lower[lane]
    _line(queues, _FILLED)[level] = 0
    return measured


@kernel
def find_closer(
    rows: Layout,
    tiles: Singles,
    panel: Panel,
    desk: Desk,
    queues: Labels,
    limits: Floats,
    first: int,
    pairs: Labels,
    costs: Floats,
) -> tuple[int, int]:
    """From row `first` on, list the (row, centre) pairs whose exact cost is under the row's limit.

    Stops when the lists may fill up. Returns the first row not done, and how many pairs were found.
    """
    k, found, reach = len(panel.order), 0, pointer(desk.scores)
    while first < rows.length and found + LANES * k <= len(costs):
        tile = pointer(tiles[first // LANES])
        score_tile(tile, pointer(panel.groups), tiles.shape[1], k, panel.packing, pointer(desk.table))
        for lane in range(LANES):
            reach[lane] = at_most(pointer(limits)[min(first + lane, rows.length - 1)], panel.unit)
        limit = score_limit(load(reach, 0), load(tile, NORM * LANES), load(tile, ERROR * LANES), panel.slop)
        contested = find_rivals(desk, k, limit, first_lanes(rows.length - first))[0]
        announce_lanes(rows, _number_lanes(queues, first), contested)
        while contested:
            lane, contested = pop_lane(contested)
            widen(rows, first + lane, pointer(desk.row))
            for turn in range(desk.counts[lane]):
                label = pointer(desk.rivals)[lane * desk.rivals.shape[1] + turn]
                cost = distance_to(pointer(desk.row), panel.centers, label)
                pointer(pairs)[2 * found], pointer(pairs)[2 * found + 1], pointer(costs)[found] = (
                    first + lane,
                    label,
                    cost,
                )
                found += cost < pointer(limits)[first + lane]
        first += LANES
    return first, found
