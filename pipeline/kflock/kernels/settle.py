"""The nearest of some listed centres for one tile: the screen rules out what it can, and float64 decides the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.bounds import INFINITY, at_most, score_limit, upper_bound
from kflock.kernels.exact import distance_to
from kflock.kernels.jit import Pointer, Vector, inline, routine
from kflock.kernels.layout import Layout, announce, widen
from kflock.kernels.processor import BYTES, FLOATS, GROUP, HALVES, LANES
from kflock.kernels.simd import advance, bits, fill, load, maximum, minimum, pointer, pop_lane, store, where
from kflock.kernels.tile import NORM, REST, score_bytes, score_floats, score_halves

_OPPOSED = np.float32(-2 - 2.0**-17)  # times a centre's stored rest, which is -2 times its own


class Panel(NamedTuple):
    """Centres made ready for one screen."""

    centers: Floats
    sketches: Singles  # [label, word]
    drift: Singles  # how far each centre moved, at most; 0 only if it did not change
    rounding: np.float32
    unit: float
    words: int  # in a row's sketch
    packing: int


class Desk(NamedTuple):
    """A thread's working memory. A spot is a place in `listed`."""

    listed: Labels  # the centres to score
    table: Singles  # [spot, lane] scores
    hits: NDArray[np.int64]  # (spot, lanes) pairs
    rivals: Labels  # one lane's spots
    numbers: Labels  # [lane] which row it holds
    labels: Labels  # [lane]
    upper: Singles  # [lane] on the distance to the nearest listed centre
    spare: Singles  # [lane]
    ties: NDArray[np.int64]  # one count
    row: Floats
    staging: Singles  # for making a sketch
    tile: Singles


@inline
def score(tile: Pointer, panel: Panel, desk: Desk, first: int, count: int) -> None:
    """Fill the table's lines for these spots, and up to a group more."""
    listed, table, centers = pointer(desk.listed), pointer(desk.table), pointer(panel.sketches)
    stride = panel.sketches.shape[1]
    if panel.packing == HALVES:
        for at in range(first, count, GROUP):
            score_halves(tile, centers, stride, advance(listed, at), panel.words, advance(table, at * LANES))
    elif panel.packing == BYTES:
        for at in range(first, count, GROUP):
            score_bytes(tile, centers, stride, advance(listed, at), panel.words, advance(table, at * LANES))
    else:
        for at in range(first, count, GROUP):
            score_floats(tile, centers, stride, advance(listed, at), panel.words, advance(table, at * LANES))


@inline
def guess(tile: Pointer, panel: Panel, desk: Desk, count: int) -> tuple[Vector, Vector]:
    """Label each lane by its lowest score. Returns an upper bound on that distance, and the second lowest score."""
    table, listed = pointer(desk.table), pointer(desk.listed)
    lowest, second, labels = fill(INFINITY), fill(INFINITY), fill(np.int32(0))
    for spot in range(count):
        scores = load(table, spot * LANES)
        labels = where(scores < lowest, listed[spot], labels)
        second = minimum(second, maximum(scores, lowest))
        lowest = minimum(scores, lowest)
    store(pointer(desk.labels), 0, labels)
    if panel.packing != FLOATS:  # the score took the two rests as parallel; they may be opposed
        rests, stride = advance(pointer(panel.sketches), REST), panel.sketches.shape[1]
        for lane in range(LANES):
            pointer(desk.spare)[lane] = rests[pointer(desk.labels)[lane] * stride]
        lowest = lowest + load(tile, REST * LANES) * load(pointer(desk.spare), 0) * _OPPOSED
    return upper_bound(lowest, load(tile, NORM * LANES), panel.rounding), second


@inline
def find_hits(desk: Desk, count: int, limit: Vector, wanted: int) -> tuple[int, int]:
    """List the spots that score below the limit in any wanted lane. Returns how many, and in which lanes."""
    table, hits, found, reached = pointer(desk.table), pointer(desk.hits), 0, 0
    for spot in range(count):  # no branch: hits are too common to predict
        lanes = bits(load(table, spot * LANES) < limit) & wanted
        hits[2 * found], hits[2 * found + 1] = spot, lanes
        found += lanes != 0
        reached |= lanes
    return found, reached


@inline
def list_rivals(desk: Desk, hits: int, lane: int) -> int:
    count = 0
    for hit in range(hits):
        pointer(desk.rivals)[count] = pointer(desk.hits)[2 * hit]
        count += pointer(desk.hits)[2 * hit + 1] >> lane & 1
    return count


@inline
def announce_lanes(rows: Layout, desk: Desk, lanes: int) -> None:
    while lanes:
        lane, lanes = pop_lane(lanes)
        announce(rows, pointer(desk.numbers)[lane])


@routine
def decide(rows: Layout, tile: Pointer, panel: Panel, desk: Desk, count: int, unsure: int) -> int:
    """Replace the unsure lanes' guesses by what float64 says. Returns how many distances that took."""
    announce_lanes(rows, desk, unsure)
    row, labels, upper, measured = pointer(desk.row), pointer(desk.labels), pointer(desk.upper), 0
    hits, _ = find_hits(desk, count, score_limit(load(upper, 0), load(tile, NORM * LANES), panel.rounding), unsure)
    while unsure:
        lane, unsure = pop_lane(unsure)
        widen(rows, pointer(desk.numbers)[lane], row)
        label = guessed = labels[lane]
        lowest, norm = distance_to(row, panel.centers, guessed), tile[NORM * LANES + lane]
        limit = score_limit(at_most(lowest, panel.unit), norm, panel.rounding)
        measured += 1
        for turn in range(list_rivals(desk, hits, lane)):
            spot = pointer(desk.rivals)[turn]
            rival = pointer(desk.listed)[spot]
            if rival != guessed and pointer(desk.table)[spot * LANES + lane] < limit:
                cost = distance_to(row, panel.centers, rival)
                measured += 1
                pointer(desk.ties)[0] += cost == lowest
                if cost < lowest or (cost == lowest and rival < label):
                    label, lowest = rival, cost
                    limit = score_limit(at_most(lowest, panel.unit), norm, panel.rounding)
        labels[lane], upper[lane] = label, min(at_most(lowest, panel.unit), upper[lane])
    return measured
