"""A block of dense rows, used where it lies: only a sketch is ever copied."""

import functools

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels import exact
from kflock.kernels.centers import Centers
from kflock.kernels.layout import Layout, find_directions, padded, readable
from kflock.kernels.processor import BYTES, LANES
from kflock.kernels.rows import NO_LABELS, Assignment, Found, Pairs, Rows
from kflock.kernels.scan import Tiles, find_closer, rescan, scan
from kflock.kernels.scratch import aligned, desk_for
from kflock.kernels.screen import SAMPLE_ROWS, Choice, Screens
from kflock.kernels.slack import Bounds, whole_tiles
from kflock.kernels.tally import DenseSums
from kflock.metrics import Metric

_SMALL_TABLE = 1 << 14  # cells below which listing the touched clusters costs more than it saves
_NO_SKETCHES, _NO_SLACK = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)
_NO_BOUNDS = Bounds(NO_LABELS, NO_LABELS, np.empty(0, np.float32), _NO_SLACK)


class DenseRows(Rows):
    def __init__(self, values: Matrix, metric: Metric, screens: Screens) -> None:
        self.values, self.metric, self.directions = readable(values), metric, None
        self._width: int = values.shape[1]
        if metric.normalised:
            self.directions = np.empty((len(values), 2))
            find_directions(Layout.of(self.values), metric.centered, self._row, self.directions)
        self._layout = Layout.of(self.values, self.directions)
        self._screens, self._coarsest, self._order = screens, BYTES, NO_LABELS
        self._kept: Tiles | None = None

    @property
    def _row(self) -> Floats:
        return desk_for(1, self._width).row

    @property
    def extra_bytes(self) -> int:
        return super().extra_bytes + (self._kept.sketches.nbytes if self._kept else 0)

    def points(self, indices: Indices) -> Floats:
        values, directions = self.values[indices], None if self.directions is None else self.directions[indices]
        points = np.empty(values.shape)
        exact.widen_all(Layout.of(values, directions), self._row, points)
        return points

    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self), np.uint64)
        exact.hash_rows(self._layout, self._row, hashes)
        return hashes

    def costs(self, centers: Centers, labels: Labels) -> Floats:
        costs = np.empty(len(self))
        exact.measure(self._layout, centers.values, labels, self._row, costs)
        return costs

    def all_costs(self, centers: Centers) -> Floats:
        table = np.empty((len(self), len(centers)))
        exact.measure_all(self._layout, centers.values, self._row, table)
        return table

    def closer(self, centers: Centers, limits: Floats) -> Pairs:
        choice, tiles = self._tiles(centers)
        panel, desk = choice.screen.panel(centers), desk_for(len(centers), self._width)
        return self._collect_pairs(functools.partial(find_closer, tiles, panel, desk, limits), LANES * len(centers))

    def _prepare_screens(self, centers: Centers) -> Screens:
        with self._screens.lock:
            if not self._screens.all:
                sample = self.points(np.arange(0, len(self), -(-len(self) // SAMPLE_ROWS)))
                self._screens.prepare(np.concatenate([sample, centers.values[:: -(-4 * len(centers) // SAMPLE_ROWS)]]))
        return self._screens

    def _tiles(self, centers: Centers) -> tuple[Choice, Tiles]:
        choice = self._prepare_screens(centers).choose(len(self._order) > 0, self._coarsest)
        recipe, kept = choice.screen.recipe, self._kept
        if kept and kept.recipe is recipe and kept.order is self._order:
            return choice, kept
        sketches = choice.screen.sketch(self._layout, self._order) if choice.keep else _NO_SKETCHES
        self._kept = Tiles(self._layout, self._order, recipe, sketches)
        return choice, self._kept

    def _search(self, centers: Centers, known: Assignment | None, carry: bool, barred: Labels) -> Found:
        if not len(self):
            return Found(NO_LABELS, None, False)
        k, bounds = len(centers), known.bounds if known else None
        if bounds and not len(self._order) and (carry or len(bounds.order)):
            self._order = bounds.order if len(bounds.order) else bounds.sorted_rows(len(self))
        (screen, _, patience), tiles = self._tiles(centers)
        desk = desk_for(k, self._width)
        search, desk.ties[0] = (tiles, screen.panel(centers, bool(bounds)), desk), 0
        if known and bounds and len(bounds.order) and bounds.order is self._order:
            labels, desk.ties[0] = known.padded.copy(), known.tied  # an old tie may not be looked at again
            if centers.heirs is not None:
                labels, bounds = centers.heirs.take(labels, mode="clip").clip(0), bounds.renumbered(centers.heirs, k)
            finished = rescan(*search, labels, bounds, patience)
        else:
            labels = np.zeros(self.padded_length, np.int32)
            bounds = self._new_bounds(labels, k) if carry and self._screens.bounds_pay else None
            finished = scan(*search, labels, bounds or _NO_BOUNDS, barred, patience)
        if finished:
            return Found(labels, bounds, bool(desk.ties[0]))
        self._coarsest = screen.recipe.packing // 2
        return self._search(centers, None, carry, barred)

    def _new_bounds(self, labels: Labels, k: int) -> Bounds:
        upper = aligned(labels.shape)
        if not len(self._order):
            return Bounds(self._order, labels, upper, _NO_SLACK)
        slack = aligned((len(labels) // LANES, whole_tiles(k)))
        slack[:, k:] = 0
        return Bounds(self._order, aligned(labels.shape, np.int32), upper, slack)

    def _sum_moves(
        self,
        centers: Centers,
        weights: Floats,
        moved: Labels,
        before: Labels,
        after: Labels,
        touched: Labels,
        facts: Floats,
    ) -> DenseSums:
        clusters = slots = np.arange(len(centers), dtype=np.int32)
        if centers.values.size > _SMALL_TABLE:
            clusters, slots = clusters[touched > 0], touched.cumsum(dtype=np.int32) - 1
        sums, row = np.zeros((len(clusters), padded(self._width))), self._row
        exact.sum_moves(self._layout, weights, centers.values, moved, before, after, slots, row, sums, facts)
        return DenseSums(clusters, sums)
