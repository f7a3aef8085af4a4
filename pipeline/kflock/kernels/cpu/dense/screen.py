"""The screens for dense rows, and the choice among them. The choice decides only how long a search takes."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.api import Workload
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.dense.quantise import (
    FLOAT32,
    INT8,
    INT16,
    UNDERFLOW,
    Quantiser,
    quantise_centers,
    quantise_rows,
)
from kflock.kernels.cpu.dense.score_bounds import SAFETY
from kflock.kernels.cpu.dense.scratch import thread_scratch
from kflock.kernels.cpu.dense.verify import PackedCenters
from kflock.kernels.cpu.layout import Layout, whole_octets
from kflock.kernels.cpu.memory import aligned
from kflock.kernels.cpu.rows import NO_LABELS
from kflock.kernels.cpu.simd.processor import HAS_INTEGERS, LANES, REGISTER_LANES, RUN_WORDS, whole_tiles
from kflock.kernels.cpu.simd.tile import FLOAT_HEADER, INTEGER_HEADER
from kflock.kernels.cpu.simd.vectors import FOUR_ROUNDINGS

_WIDEST_INTEGER_ROW = 1 << 15  # sums of byte products must fit 32 bits
_LEAST_EXPONENT = -400  # of the spread that sets the unit, so that the unit's square is finite
_LARGEST_DRIFT = 3e38  # that float32 holds
_WORD_BYTES = 4


class _Cycles(NamedTuple):
    """A rough model of one packing's time, in processor cycles with 512-bit vectors."""

    to_quantise: float  # for each feature
    to_compare: float  # for each score, beside its products; integers must be scaled first
    distances: float  # how many float64 distances it leaves to a typical row


_CYCLES = {
    FLOAT32: _Cycles(to_quantise=1.0, to_compare=0.15, distances=0.0),
    INT16: _Cycles(to_quantise=1.7, to_compare=0.3, distances=0.02),
    INT8: _Cycles(to_quantise=1.7, to_compare=0.3, distances=0.9),
}
_WORDS_PER_CYCLE = 32  # two multiplications of 16 lanes
_DISTANCE_START_CYCLES = 150  # to fetch a row for float64, and to mispredict the branch to it
_DISTANCE_FEATURE_CYCLES = 1.5  # to read, widen and subtract each feature
_CACHED_SHARE = 0.5  # of a distance's cycles, where the row was quantised a moment ago and is still in the cache
_SCORED_SHARE = 0.2  # of the centres, in a typical search with carried bounds
_BOUNDS_CYCLES = 25  # what carrying bounds costs a row: with cheaper scores, they save nothing
_FEWEST_SEARCHES = 3  # the first two only set up what is kept, so it pays from the third
# A screen is given up only once it is clearly the slower, since the block is then quantised and searched again.
_SPARE_DISTANCES = 0.5  # for each row, beyond the typical number
_CLEAR_LOSS = 1.5  # times the lead over the next finer screen

# What may be held beside a row. The aim is that a fit needs at most half as much again as its float32 rows.
_WIDE_ROW = 64  # features
_WIDE_ROW_SHARE = 0.5  # of a wide row's bytes in float32
_NARROW_ROW_EXTRA = 48  # bytes, beside a whole copy: half of a narrow row would not even hold its bounds
_FREE_BYTES = 150e6  # for the whole data set: too little to matter beside the libraries
_LABEL_BYTES = 20  # already taken by the row's position, labels and upper bound


class Screen:
    """One packing for rows of one width: it quantises rows and centres, and estimates the cycles of a search."""

    def __init__(self, quantiser: Quantiser, width: int) -> None:
        self.quantiser = quantiser
        self.packing = quantiser.packing
        self.width = width
        header = FLOAT_HEADER if self.packing == FLOAT32 else INTEGER_HEADER
        self.words = header + math.ceil(width / self.packing)  # in a quantised row
        runs = math.ceil((self.words - header) / RUN_WORDS) if self.packing == INT8 else 0
        self._center_words = self.words + runs

        model = _CYCLES[self.packing]
        self.typical_distances = model.distances
        self.quantising_cycles = width * model.to_quantise
        self.distance_cycles = _DISTANCE_START_CYCLES + _DISTANCE_FEATURE_CYCLES * width
        self.score_cycles = (width / self.packing / _WORDS_PER_CYCLE + model.to_compare) * 16 / REGISTER_LANES

    def cycles(self, scored: float, searches: int, keeps_rows: bool) -> float:
        """Estimates a row's cycles in one of several searches, each of which scores so many centres."""
        searching = scored * self.score_cycles + self.words
        verifying = self.typical_distances * self.distance_cycles
        if keeps_rows:
            return searching + verifying + self.quantising_cycles / searches
        return searching + verifying * _CACHED_SHARE + self.quantising_cycles

    def quantise(self, rows: Layout, order: Labels) -> Singles:
        """Returns the rows as quantised tiles, in this order."""
        tiles = aligned((math.ceil(rows.length / LANES), self.words, LANES))
        scratch = thread_scratch(self.width)
        quantise_rows(rows, order, self.quantiser, scratch.row, scratch.staging, tiles)
        return tiles

    def pack(self, centers: Centers, with_drift: bool = False) -> PackedCenters:
        """Returns the centres quantised, which is done once for all blocks."""
        return centers.derived((self, with_drift), lambda: self._pack(centers, with_drift))

    def _pack(self, centers: Centers, with_drift: bool) -> PackedCenters:
        k = len(centers)
        unit = self.quantiser.unit
        rounding = (self.width + 10) * FOUR_ROUNDINGS  # gamma in the proof
        quantised = np.empty((k, self._center_words), np.float32)
        scratch = thread_scratch(self.width)
        room = scratch.row, scratch.staging, scratch.tile
        quantise_centers(centers.values, NO_LABELS, self.quantiser, 1 - rounding, self.words, *room, quantised)

        drift = np.zeros(whole_tiles(k), np.float32)
        if with_drift and centers.move is not None:
            rounded_up = centers.move.drift * (unit * (1 + SAFETY)) + UNDERFLOW
            np.minimum(rounded_up, _LARGEST_DRIFT, out=drift[:k], where=centers.move.drift > 0)
        return PackedCenters(centers.values, quantised, drift, np.float32(rounding), unit, self.words, self.packing)


def make_screens(points: Floats) -> list[Screen]:
    """Returns this processor's screens, finest first. Their origin and unit suit a few typical points."""
    count, width = points.shape
    middle_half = np.sort(points, axis=0)[count // 4 : count - count // 4]  # so that outliers have no say
    origin = np.zeros(whole_octets(width))
    origin[:width] = middle_half.mean(0)
    spreads = np.sort(np.abs(points - origin[:width]).max(1))
    _, exponent = math.frexp(spreads[count // 2] or spreads[-1])
    quantiser = Quantiser.of(origin, 2.0 ** -max(exponent, _LEAST_EXPONENT))
    packings = [FLOAT32, INT16, INT8] if HAS_INTEGERS and width <= _WIDEST_INTEGER_ROW else [FLOAT32]
    return [Screen(quantiser._replace(packing=packing), width) for packing in packings]


class ScreenChoice(NamedTuple):
    """How to search a block."""

    screen: Screen
    keeps_rows: bool  # whether to hold the quantised rows, or make them anew for each search
    carries_bounds: bool  # whether bounds would pay, if another search follows
    most_measured: float  # float64 distances for each row, past which a finer screen would clearly be faster


class ScreenChooser:
    """Chooses the fastest screen for the blocks of one data set."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._screens: list[Screen] = []
        self._choices: dict[tuple[bool, int], ScreenChoice] = {}
        self._lock = threading.Lock()

    def choose(self, typical_points: Callable[[], Floats], has_bounds: bool, coarsest: int) -> ScreenChoice:
        """Returns the choice for a search with or without carried bounds, in no coarser packing than `coarsest`.

        The first block to ask sets the origin and the unit for all, by its `typical_points`.
        """
        if choice := self._choices.get((has_bounds, coarsest)):
            return choice
        with self._lock:
            if not self._screens:
                self._screens = make_screens(typical_points())
            choice = _choose(self._screens, self._workload, has_bounds, coarsest)
            self._choices[has_bounds, coarsest] = choice
            return choice


def _room_per_row(width: int, workload: Workload) -> float:
    """Returns the bytes that a row's quantised copy and its share of the lower bounds may take."""
    row_bytes = _WORD_BYTES * width
    own = _WIDE_ROW_SHARE * row_bytes if width >= _WIDE_ROW else row_bytes + _NARROW_ROW_EXTRA
    return own + _FREE_BYTES / workload.rows - _LABEL_BYTES


def _bounds_pay(screens: list[Screen], workload: Workload, room: float) -> bool:
    fit_in_memory = _WORD_BYTES * (whole_tiles(workload.k) / LANES + screens[-1].words) < room
    scores_are_dear = workload.k * min(screen.score_cycles for screen in screens) > _BOUNDS_CYCLES
    return fit_in_memory and scores_are_dear and workload.searches >= _FEWEST_SEARCHES


def _choose(screens: list[Screen], workload: Workload, has_bounds: bool, coarsest: int) -> ScreenChoice:
    room = _room_per_row(screens[0].width, workload)
    carries_bounds = _bounds_pay(screens, workload, room)
    searches = workload.searches
    scored: float = workload.k
    if has_bounds:
        room -= _WORD_BYTES * workload.k / LANES
        scored *= _SCORED_SHARE
    elif carries_bounds:
        searches = 1  # the next search sorts the rows, and quantises them again

    def keeps_rows(screen: Screen) -> bool:
        return searches >= _FEWEST_SEARCHES and _WORD_BYTES * screen.words < room

    def cycles(screen: Screen) -> float:
        return screen.cycles(scored, searches, keeps_rows(screen))

    best = min((screen for screen in screens if screen.packing <= coarsest), key=cycles)
    finer = min((cycles(screen) for screen in screens if screen.packing < best.packing), default=math.inf)
    lead = (finer - cycles(best)) / best.distance_cycles
    most_measured = best.typical_distances + _SPARE_DISTANCES + _CLEAR_LOSS * lead
    return ScreenChoice(best, keeps_rows(best), carries_bounds, most_measured)
