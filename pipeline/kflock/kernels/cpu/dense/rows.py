"""A block of dense rows. They are used where they lie, and only a quantised copy is ever made."""

import functools
import math
from typing import override

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels.api import Assignment, Pairs
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.dense import exact
from kflock.kernels.cpu.dense.carried_bounds import CarriedBounds
from kflock.kernels.cpu.dense.quantise import INT8, NEXT_FINER
from kflock.kernels.cpu.dense.scan import Tiles, find_pairs, rescan, scan
from kflock.kernels.cpu.dense.scratch import thread_scratch
from kflock.kernels.cpu.dense.screen import ScreenChoice, ScreenChooser
from kflock.kernels.cpu.dense.sums import DenseSums
from kflock.kernels.cpu.layout import Layout, readable, whole_octets
from kflock.kernels.cpu.memory import aligned
from kflock.kernels.cpu.moves import Moves
from kflock.kernels.cpu.rows import NO_LABELS, CpuRows
from kflock.kernels.cpu.simd.processor import LANES, whole_tiles
from kflock.kernels.statistics import ClusterStatistics
from kflock.metrics import Metric

_SMALL_TABLE = 1 << 14  # cells of the centres, under which listing the touched clusters costs more than it saves
_TYPICAL_ROWS = 64  # enough for a rough middle and spread
_TYPICAL_CENTERS = 16  # so that one odd block cannot set the scale alone
_NOT_QUANTISED = np.empty((0, 0, 0), np.float32)
_NO_LOWER_BOUNDS = np.empty((0, 0), np.float32)
_NO_BOUNDS = CarriedBounds(NO_LABELS, NO_LABELS, np.empty(0, np.float32), _NO_LOWER_BOUNDS)


class DenseRows(CpuRows):
    """Rows in a NumPy array of any numeric type and strides."""

    def __init__(self, values: Matrix, metric: Metric, chooser: ScreenChooser) -> None:
        self.values = readable(values)
        self.metric = metric
        self._width: int = values.shape[1]
        self.normalisers = None
        if metric.normalised:
            self.normalisers = np.empty((len(values), 2))
            exact.find_normalisers(Layout.of(self.values), metric.centered, self._row, self.normalisers)
        self._layout = Layout.of(self.values, self.normalisers)
        self._chooser = chooser
        # What searches have learnt so far. None of it can change a label.
        self._coarsest = INT8  # the coarsest packing that has not proved too slow for these rows
        self._order = NO_LABELS  # by cluster, once bounds are carried
        self._tiles: Tiles | None = None

    @property
    def _row(self) -> Floats:
        return thread_scratch(self._width).row

    @property
    @override
    def extra_bytes(self) -> int:
        return super().extra_bytes + (self._tiles.quantised.nbytes if self._tiles else 0)

    @override
    def points(self, indices: Indices) -> Floats:
        values = self.values[indices]
        normalisers = None if self.normalisers is None else self.normalisers[indices]
        points = np.empty(values.shape)
        exact.read_all(Layout.of(values, normalisers), self._row, points)
        return points

    @override
    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self), np.uint64)
        exact.hash_rows(self._layout, self._row, hashes)
        return hashes

    @override
    def costs(self, centers: Centers, labels: Labels) -> Floats:
        costs = np.empty(len(self))
        exact.measure(self._layout, centers.values, labels, self._row, costs)
        return costs

    @override
    def all_costs(self, centers: Centers) -> Floats:
        table = np.empty((len(self), len(centers)))
        exact.measure_all(self._layout, centers.values, self._row, table)
        return table

    @override
    def pairs_under(self, centers: Centers, limits: Floats) -> Pairs:
        choice, tiles = self._prepare_search(centers)
        packed = choice.screen.pack(centers)
        scratch = thread_scratch(self._width, len(centers))
        return self._collect_pairs(functools.partial(find_pairs, tiles, packed, scratch, limits), LANES * len(centers))

    @override
    def second_nearest(self, centers: Centers, labels: Labels) -> Labels:
        return self._scan(centers, keep_state=False, excluded=labels).labels

    @override
    def _search(self, centers: Centers, earlier: Assignment | None, keep_state: bool) -> Assignment:
        """Searches in one of three ways, by how far the run has come.

        The first search scans the rows in their own order, and leaves labels and upper bounds. The second sorts the
        rows by those, scans them again, and leaves lower bounds too. Every later one is a rescan from these bounds.
        """
        if earlier is None or not isinstance(bounds := earlier.search_state, CarriedBounds):
            return self._scan(centers, keep_state)
        has_lower_bounds = len(bounds.order) > 0
        if not len(self._order):  # the rows are sorted only once, and all runs then share that order
            if has_lower_bounds:  # the block was read again, but its bounds were kept
                self._order = bounds.order
            elif keep_state:
                self._order = bounds.sorted_rows(len(self))
        if has_lower_bounds and bounds.order is self._order:  # those for another order are of no use
            return self._rescan(centers, earlier, bounds) or self._scan(centers, keep_state)
        return self._scan(centers, keep_state)

    def _scan(self, centers: Centers, keep_state: bool, excluded: Labels = NO_LABELS) -> Assignment:
        """Scores every centre, with ever finer screens until one rules out enough. The finest never gives up."""
        count = self._layout.length
        k = len(centers)
        if not count:
            return Assignment(centers.id, NO_LABELS, has_ties=False)
        while True:
            choice, tiles = self._prepare_search(centers)
            packed = choice.screen.pack(centers)
            scratch = thread_scratch(self._width, k)
            scratch.ties[0] = 0
            labels = np.zeros(whole_tiles(count), np.int32)
            bounds = self._room_for_bounds(labels, k) if keep_state and choice.carries_bounds else None
            if scan(tiles, packed, scratch, labels, bounds or _NO_BOUNDS, excluded, choice.most_measured):
                return Assignment(centers.id, labels[:count], bool(scratch.ties[0]), bounds)
            self._give_up(choice)

    def _rescan(self, centers: Centers, earlier: Assignment, bounds: CarriedBounds) -> Assignment | None:
        """Scores only the centres that the bounds leave in doubt. Returns None if the screen rules out too little."""
        assert centers.move is not None
        labels = earlier.labels.copy()
        if (old_to_new := centers.move.old_to_new) is not None:
            labels = old_to_new.take(labels, mode="clip").clip(0)
            bounds = bounds.renumbered(old_to_new, len(centers))
        choice, tiles = self._prepare_search(centers)
        packed = choice.screen.pack(centers, with_drift=True)
        scratch = thread_scratch(self._width, len(centers))
        scratch.ties[0] = earlier.has_ties  # an old tie may not be looked at again
        if rescan(tiles, packed, scratch, labels, bounds, choice.most_measured):
            return Assignment(centers.id, labels, bool(scratch.ties[0]), bounds)
        self._give_up(choice)
        return None

    def _give_up(self, choice: ScreenChoice) -> None:
        self._coarsest = NEXT_FINER[choice.screen.packing]

    def _prepare_search(self, centers: Centers) -> tuple[ScreenChoice, Tiles]:
        """Chooses a screen, and returns the rows as its tiles."""
        has_bounds = len(self._order) > 0
        choice = self._chooser.choose(lambda: self._typical_points(centers), has_bounds, self._coarsest)
        quantiser = choice.screen.quantiser
        if not self._tiles or self._tiles.quantiser is not quantiser or self._tiles.order is not self._order:
            quantised = choice.screen.quantise(self._layout, self._order) if choice.keeps_rows else _NOT_QUANTISED
            self._tiles = Tiles(self._layout, self._order, quantiser, quantised)
        return choice, self._tiles

    def _typical_points(self, centers: Centers) -> Floats:
        some_rows = self.points(np.arange(0, len(self), math.ceil(len(self) / _TYPICAL_ROWS)))
        some_centers = centers.values[:: math.ceil(len(centers) / _TYPICAL_CENTERS)]
        return np.concatenate([some_rows, some_centers])

    def _room_for_bounds(self, labels: Labels, k: int) -> CarriedBounds:
        upper = aligned(labels.shape)
        if not len(self._order):
            return CarriedBounds(self._order, labels, upper, _NO_LOWER_BOUNDS)
        lower = aligned((len(labels) // LANES, whole_tiles(k)))
        lower[:, k:] = 0
        return CarriedBounds(self._order, aligned(labels.shape, np.int32), upper, lower)

    @override
    def _sum_moves(self, centers: Centers, moves: Moves, weights: Floats, statistics: ClusterStatistics) -> DenseSums:
        clusters = lines = np.arange(len(moves.touched), dtype=np.int32)
        if centers.values.size > _SMALL_TABLE:
            clusters = clusters[moves.touched > 0]
            lines = moves.touched.cumsum(dtype=np.int32) - 1
        sums = np.zeros((len(clusters), whole_octets(self._width)))
        changes = moves.rows, moves.before, moves.after
        exact.sum_moves(self._layout, weights, centers.values, *changes, lines, self._row, sums, statistics.records)
        return DenseSums(clusters, sums)
