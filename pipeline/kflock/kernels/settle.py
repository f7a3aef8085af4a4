"""The nearest centres of one tile: the screen rules out what it can, and float64 decides among the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.bounds import INFINITY, Slop, at_least, at_most, lower_bound, score_limit, upper_bound
from kflock.kernels.exact import distance_to
from kflock.kernels.jit import Pointer, Vector, inline, routine
from kflock.kernels.layout import Layout, announce, widen
from kflock.kernels.processor import FLOATS, LANES
from kflock.kernels.simd import bits, fill, load, maximum, minimum, pointer, pop_lane, store, where
from kflock.kernels.sketch import score_tile
from kflock.kernels.tile import ERROR, NORM, REST

_OPPOSED = np.float32(4 + 2.0**-16)


class Panel(NamedTuple):
    """Centres made ready for one screen, those that moved furthest first. A spot is a place in that order."""

    centers: Floats
    groups: Singles
    order: Labels  # the label at each spot
    spots: Labels  # the spot of each label
    drift: Singles  # how far each label's centre moved, at most; 0 only if it did not change
    rests: Singles  # by label
    slop: Slop
    unit: float
    words: int  # in a sketch
    packing: int
    short: bool


class Desk(NamedTuple):
    """A thread's working memory."""

    table: Singles  # [spot, lane] scores
    rivals: Labels  # [lane, n] spots that the screen could not rule out
    counts: Labels  # [lane] how many
    hits: NDArray[np.int64]  # (spot, lanes) pairs
    scores: Singles  # [lane]
    costs: Floats  # [lane] exact cost at the row's label, or -1
    row: Floats


class Lanes(NamedTuple):
    """A tile of rows and, for each lane, its row number and what is known of it."""

    tile: Pointer
    rows: Pointer
    labels: Pointer
    upper: Pointer  # on the distance to the label's centre
    lower: Pointer  # on the distance to any other
    used: int  # a bit for each lane that holds a row


@inline
def _two_lowest(table: Pointer, count: int) -> tuple[Vector, Vector, Vector]:
    lowest, second, spots = fill(INFINITY), fill(INFINITY), fill(np.int32(0))
    for spot in range(count):
        scores = load(table, spot * LANES)
        spots = where(scores < lowest, spot, spots)
        second = minimum(second, maximum(scores, lowest))
        lowest = minimum(scores, lowest)
    return lowest, second, spots


@inline
def find_rivals(desk: Desk, count: int, limit: Vector, used: int) -> tuple[int, Vector]:
    """List each lane's spots that score below its limit. Returns the lanes that have any, and the lowest other score."""
    table, hits, counts = pointer(desk.table), pointer(desk.hits), pointer(desk.counts)
    lowest_other, found, contested = fill(INFINITY), 0, 0
    for spot in range(count):  # no branch: hits are too common to predict
        scores = load(table, spot * LANES)
        below = scores < limit
        lowest_other = where(below, lowest_other, minimum(scores, lowest_other))
        lanes = bits(below) & used
        hits[found], hits[found + 1] = spot, lanes
        found += 2 * (lanes != 0)
    store(counts, 0, fill(np.int32(0)))
    for hit in range(0, found, 2):
        lanes = hits[hit + 1]
        contested |= lanes
        while lanes:
            lane, lanes = pop_lane(lanes)
            pointer(desk.rivals)[lane * desk.rivals.shape[1] + counts[lane]] = hits[hit]
            counts[lane] += 1
    return contested, lowest_other


@inline
def announce_lanes(rows: Layout, numbers: Pointer, lanes: int) -> None:
    while lanes:
        lane, lanes = pop_lane(lanes)
        announce(rows, numbers[lane])


@inline
def _measure_own(rows: Layout, panel: Panel, desk: Desk, lanes: Lanes, lane: int) -> None:
    """With the lane's row widened on the desk, make its cost and upper bound exact."""
    cost = distance_to(pointer(desk.row), panel.centers, lanes.labels[lane])
    pointer(desk.costs)[lane], lanes.upper[lane] = cost, at_most(cost, panel.unit)


@inline
def _decide(rows: Layout, panel: Panel, desk: Desk, lanes: Lanes, lane: int) -> int:
    """Compare a row's label with its rivals in float64. Returns how many distances that took."""
    row, slop, measured = pointer(desk.row), panel.slop, 1
    norm, error = lanes.tile[NORM * LANES + lane], lanes.tile[ERROR * LANES + lane]
    widen(rows, lanes.rows[lane], row)
    if pointer(desk.costs)[lane] < 0:
        _measure_own(rows, panel, desk, lanes, lane)
    label, lowest, second, lowest_skipped = lanes.labels[lane], pointer(desk.costs)[lane], np.inf, INFINITY
    count, limit = pointer(desk.counts)[lane], INFINITY
    for turn in range(count):
        spot = pointer(desk.rivals)[lane * desk.rivals.shape[1] + turn]
        score = pointer(desk.table)[spot * LANES + lane]
        if score >= limit:
            lowest_skipped = min(lowest_skipped, score)
            continue
        rival = pointer(panel.order)[spot]
        cost = distance_to(row, panel.centers, rival)
        measured += 1
        second = min(second, max(cost, lowest))
        if cost < lowest or (cost == lowest and rival < label):
            label, lowest = rival, cost
        if count > 2:
            limit = score_limit(at_most(lowest, panel.unit), norm, error, slop)
    lanes.labels[lane], lanes.upper[lane] = label, at_most(lowest, panel.unit)
    lanes.lower[lane] = min(lanes.lower[lane], at_least(second, panel.unit))
    if lowest_skipped < INFINITY:
        lanes.lower[lane] = min(lanes.lower[lane], lower_bound(lowest_skipped, norm, error, slop))
    return measured


@inline
def _own_bound(panel: Panel, desk: Desk, lanes: Lanes, scores: Vector) -> Vector:
    """An upper bound from each lane's score at its label. The score took the two rests as parallel; they may be opposed."""
    norm, error = load(lanes.tile, NORM * LANES), load(lanes.tile, ERROR * LANES)
    if panel.packing != FLOATS:
        for lane in range(LANES):
            pointer(desk.scores)[lane] = pointer(panel.rests)[lanes.labels[lane]]
        rests = load(lanes.tile, REST * LANES) * load(pointer(desk.scores), 0)
        scores = scores + rests * _OPPOSED
    elif panel.short:
        return fill(INFINITY)
    return upper_bound(scores, norm, error, panel.slop)


@inline
def guess(panel: Panel, desk: Desk, lanes: Lanes, barred: Pointer) -> bool:
    """Score a tile against a panel in label order, and label each row by its lowest score. Returns whether that is sure.

    The label `barred[lane]` cannot win, unless it is -1.
    """
    table, count = pointer(desk.table), len(panel.order)
    score_tile(lanes.tile, pointer(panel.groups), panel.words, count, panel.packing, table)
    if barred[0] >= 0:
        for lane in range(LANES):
            table[barred[lane] * LANES + lane] = INFINITY
    lowest, second, spots = _two_lowest(table, count)
    store(lanes.labels, 0, spots)
    upper = _own_bound(panel, desk, lanes, lowest)
    lower = lower_bound(second, load(lanes.tile, NORM * LANES), load(lanes.tile, ERROR * LANES), panel.slop)
    sure: bool = not lanes.used & ~bits(upper < lower)
    store(lanes.upper, 0, upper)
    store(lanes.lower, 0, lower if sure else fill(INFINITY))
    return sure


@inline
def _lowest(table: Pointer, count: int) -> Vector:
    even, odd = fill(INFINITY), fill(INFINITY)
    for spot in range(count):
        even, odd = odd, minimum(load(table, spot * LANES), even)
    return minimum(even, odd)


@routine
def settle(rows: Layout, panel: Panel, desk: Desk, lanes: Lanes, count: int, scored: bool) -> int:
    """Label a tile's rows, given that only the first `count` spots and their present labels can win.

    Returns how many float64 distances it took.
    """
    table, own, slop = pointer(desk.table), pointer(desk.scores), panel.slop
    norm, error = load(lanes.tile, NORM * LANES), load(lanes.tile, ERROR * LANES)
    if not scored:
        score_tile(lanes.tile, pointer(panel.groups), panel.words, count, panel.packing, table)
    for lane in range(LANES):  # a row's own centre is no rival
        spot = pointer(panel.spots)[lanes.labels[lane]]
        cell = min(spot, count) * LANES + lane  # the table has a spare line
        own[lane] = table[cell] if spot < count else INFINITY
        table[cell] = INFINITY
        pointer(desk.costs)[lane] = -1.0
    store(lanes.upper, 0, minimum(_own_bound(panel, desk, lanes, load(own, 0)), load(lanes.upper, 0)))
    measured = 0
    if panel.short:  # that bound is loose, and would make rivals of too many
        doubtful = lanes.used & ~bits(load(lanes.upper, 0) < lower_bound(_lowest(table, count), norm, error, slop))
        announce_lanes(rows, lanes.rows, doubtful)
        while doubtful:
            lane, doubtful = pop_lane(doubtful)
            widen(rows, lanes.rows[lane], pointer(desk.row))
            _measure_own(rows, panel, desk, lanes, lane)
            measured += 1
    limit = score_limit(load(lanes.upper, 0), norm, error, slop)
    contested, lowest_other = find_rivals(desk, count, limit, lanes.used)
    announce_lanes(rows, lanes.rows, contested)
    store(lanes.lower, 0, minimum(lower_bound(lowest_other, norm, error, slop), load(lanes.lower, 0)))
    while contested:
        lane, contested = pop_lane(contested)
        measured += _decide(rows, panel, desk, lanes, lane)
    return measured
