"""Finds the nearest of some listed centres for one tile: the screen rules out what it can, and float64 decides."""

from typing import NamedTuple

import numpy as np

from kflock.arrays import Floats, Singles
from kflock.kernels.cpu.dense.quantise import FLOAT32, INT8, INT16
from kflock.kernels.cpu.dense.score_bounds import INFINITY, SAFETY, score_limit, upper_bound, upper_bound_of_cost
from kflock.kernels.cpu.dense.scratch import ThreadScratch
from kflock.kernels.cpu.distance import distance_to
from kflock.kernels.cpu.jit import Pointer, Vector, inline, routine
from kflock.kernels.cpu.layout import Layout, prefetch_row, read_row
from kflock.kernels.cpu.simd.processor import CENTERS_AT_ONCE, LANES
from kflock.kernels.cpu.simd.tile import ERROR, NORM, score_float32, score_int8, score_int16
from kflock.kernels.cpu.simd.vectors import advance, bits, fill, load, maximum, minimum, pointer, pop_lane, store, where

_ERRORS_OPPOSED = np.float32(-2 * (1 + SAFETY))  # a centre stores -2 r(c), so this adds 4 r(x) r(c) to a score


class PackedCenters(NamedTuple):
    """Centres made ready for one screen."""

    values: Floats
    quantised: Singles  # [label, word]
    drift: Singles  # how far each centre moved, at most; 0 only if it did not change
    rounding: np.float32  # bounds a score's error, relative to the two squared lengths
    unit: float
    words: int  # in a quantised row
    packing: int


@inline
def score_listed(tile: Pointer, centers: PackedCenters, scratch: ThreadScratch, first: int, count: int) -> None:
    """Scores the listed centres from slot `first` up to `count`. It may write a few slots more."""
    listed = pointer(scratch.listed)
    scores = pointer(scratch.scores)
    quantised = pointer(centers.quantised)
    stride = centers.quantised.shape[1]
    if centers.packing == INT16:
        for slot in range(first, count, CENTERS_AT_ONCE):
            score_int16(tile, quantised, stride, advance(listed, slot), centers.words, advance(scores, slot * LANES))
    elif centers.packing == INT8:
        for slot in range(first, count, CENTERS_AT_ONCE):
            score_int8(tile, quantised, stride, advance(listed, slot), centers.words, advance(scores, slot * LANES))
    else:
        for slot in range(first, count, CENTERS_AT_ONCE):
            score_float32(tile, quantised, stride, advance(listed, slot), centers.words, advance(scores, slot * LANES))


@inline
def guess_labels(tile: Pointer, centers: PackedCenters, scratch: ThreadScratch, count: int) -> tuple[Vector, Vector]:
    """Labels each lane by its lowest score. Returns an upper bound on that distance, and the second lowest score."""
    listed = pointer(scratch.listed)
    lowest = fill(INFINITY)
    second = fill(INFINITY)
    labels = fill(np.int32(0))
    for slot in range(count):
        scores = load(pointer(scratch.scores), slot * LANES)
        labels = where(scores < lowest, listed[slot], labels)
        second = minimum(second, maximum(scores, lowest))
        lowest = minimum(scores, lowest)
    store(pointer(scratch.labels), 0, labels)
    if centers.packing != FLOAT32:
        # A score takes the quantising errors at their best, and an upper bound must take them at their worst.
        errors = advance(pointer(centers.quantised), ERROR)
        stride = centers.quantised.shape[1]
        for lane in range(LANES):
            pointer(scratch.center_errors)[lane] = errors[pointer(scratch.labels)[lane] * stride]
        lowest = lowest + load(tile, ERROR * LANES) * load(pointer(scratch.center_errors), 0) * _ERRORS_OPPOSED
    return upper_bound(lowest, load(tile, NORM * LANES), centers.rounding), second


@inline
def limit_of_upper(tile: Pointer, centers: PackedCenters, scratch: ThreadScratch) -> Vector:
    """Returns each lane's score limit: a centre that does not score under it lies beyond the lane's upper bound."""
    return score_limit(load(pointer(scratch.upper), 0), load(tile, NORM * LANES), centers.rounding)


@inline
def find_hits(scratch: ThreadScratch, count: int, limit: Vector, wanted_lanes: int) -> tuple[int, int]:
    """Lists the slots that score under the limit in any wanted lane. Returns how many, and the lanes that have one."""
    scores = pointer(scratch.scores)
    hits = pointer(scratch.hits)
    found = 0
    hit_lanes = 0
    for slot in range(count):  # no branch: hits are too common to predict
        lanes = bits(load(scores, slot * LANES) < limit) & wanted_lanes
        hits[2 * found] = slot
        hits[2 * found + 1] = lanes
        found += lanes != 0
        hit_lanes |= lanes
    return found, hit_lanes


@inline
def list_candidates(scratch: ThreadScratch, hit_count: int, lane: int) -> int:
    """Lists the slots that hit in one lane, and returns how many."""
    count = 0
    for hit in range(hit_count):
        pointer(scratch.candidates)[count] = pointer(scratch.hits)[2 * hit]
        count += pointer(scratch.hits)[2 * hit + 1] >> lane & 1
    return count


@inline
def prefetch_lanes(rows: Layout, scratch: ThreadScratch, lanes: int) -> None:
    """Starts to fetch the rows of these lanes."""
    while lanes:
        lane, lanes = pop_lane(lanes)
        prefetch_row(rows, pointer(scratch.row_numbers)[lane])


@routine
def verify(rows: Layout, tile: Pointer, centers: PackedCenters, scratch: ThreadScratch, count: int, unsure: int) -> int:
    """Replaces the guesses in the unsure lanes by what float64 says. Returns how many distances that took."""
    prefetch_lanes(rows, scratch, unsure)
    row = pointer(scratch.row)
    labels = pointer(scratch.labels)
    upper = pointer(scratch.upper)
    hit_count, _ = find_hits(scratch, count, limit_of_upper(tile, centers, scratch), unsure)
    measured = 0
    while unsure:
        lane, unsure = pop_lane(unsure)
        read_row(rows, pointer(scratch.row_numbers)[lane], row)
        norm = tile[NORM * LANES + lane]
        best = guessed = labels[lane]
        lowest = distance_to(row, centers.values, guessed)
        measured += 1
        limit = score_limit(upper_bound_of_cost(lowest, centers.unit), norm, centers.rounding)
        for turn in range(list_candidates(scratch, hit_count, lane)):
            slot = pointer(scratch.candidates)[turn]
            label = pointer(scratch.listed)[slot]
            if label != guessed and pointer(scratch.scores)[slot * LANES + lane] < limit:
                cost = distance_to(row, centers.values, label)
                measured += 1
                pointer(scratch.ties)[0] += cost == lowest
                if cost < lowest or (cost == lowest and label < best):
                    best = label
                    lowest = cost
                    limit = score_limit(upper_bound_of_cost(lowest, centers.unit), norm, centers.rounding)
        labels[lane] = best
        upper[lane] = min(upper_bound_of_cost(lowest, centers.unit), upper[lane])
    return measured
