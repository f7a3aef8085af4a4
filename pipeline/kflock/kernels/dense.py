"""A block of dense rows, used where it lies: only a sketch is ever copied."""

import functools

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix, Singles
from kflock.kernels import exact
from kflock.kernels.centers import Centers
from kflock.kernels.layout import Layout, find_directions, padded, readable
from kflock.kernels.processor import LANES
from kflock.kernels.rows import NO_BOUNDS, Assignment, Pairs, Rows
from kflock.kernels.scan import find_closer, scan
from kflock.kernels.scratch import aligned, desk_for, row_buffer
from kflock.kernels.screen import SAMPLE_ROWS, Screen, Screens
from kflock.kernels.tally import DenseSums
from kflock.metrics import Metric

_SMALL_TABLE = 1 << 14  # cells below which listing the touched clusters costs more than it saves
_ENDLESS = 1 << 62


class DenseRows(Rows):
    def __init__(self, values: Matrix, metric: Metric, screens: Screens) -> None:
        self.values, self.metric, self.directions = readable(values), metric, None
        self._width: int = values.shape[1]
        if metric.normalised:
            self.directions = np.empty((len(values), 2))
            find_directions(Layout.of(self.values), metric.centered, row_buffer(self._width), self.directions)
        self._layout = Layout.of(self.values, self.directions)
        self._screens, self._rank = screens, 0
        self._tiles: tuple[Screen, Singles] | None = None

    @property
    def extra_bytes(self) -> int:
        return super().extra_bytes + (self._tiles[1].nbytes if self._tiles else 0)

    def points(self, indices: Indices) -> Floats:
        values, directions = self.values[indices], None if self.directions is None else self.directions[indices]
        points = np.empty(values.shape)
        exact.widen_all(Layout.of(values, directions), row_buffer(self._width), points)
        return points

    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self), np.uint64)
        exact.hash_rows(self._layout, row_buffer(self._width), hashes)
        return hashes

    def costs(self, centers: Centers, labels: Labels) -> Floats:
        costs = np.empty(len(self))
        exact.measure(self._layout, centers.values, labels, row_buffer(self._width), costs)
        return costs

    def all_costs(self, centers: Centers) -> Floats:
        table = np.empty((len(self), len(centers)))
        exact.measure_all(self._layout, centers.values, row_buffer(self._width), table)
        return table

    def closer(self, centers: Centers, limits: Floats) -> Pairs:
        screen, tiles = self._sketched(centers)
        panel, desk = screen.panel(centers, by_drift=False), desk_for(len(centers), self._width)
        search = functools.partial(find_closer, self._layout, tiles, panel, *desk, limits)
        return self._collect_pairs(search, LANES * len(centers))

    def _sketched(self, centers: Centers) -> tuple[Screen, Singles]:
        with self._screens.lock:
            if not self._screens.chain:
                wanted = min(SAMPLE_ROWS, max(self._screens.outlook.rows // 32, 32))
                self._screens.choose(self.points(np.arange(0, len(self), -(-len(self) // wanted))), centers.values)
        screen = self._screens.chain[self._rank]
        if self._tiles and self._tiles[0] is screen:
            return self._tiles
        sketched = screen, screen.sketch(self._layout)
        self._tiles = sketched if screen.worth_keeping else None
        return sketched

    def _search(
        self, centers: Centers, known: Assignment | None, carry: bool, barred: Labels
    ) -> tuple[Labels, Singles]:
        if not len(self):
            return np.empty(0, np.int32), NO_BOUNDS
        k, (screen, tiles), chain = len(centers), self._sketched(centers), self._screens.chain
        if known is not None:
            labels, bounds = known.padded.copy(), known.bounds
        else:
            labels = np.empty(self.padded_length, np.int32)
            bounds = aligned((2, len(labels))) if carry and screen.bounds_pay(k) else NO_BOUNDS
        patience = _ENDLESS
        if screen is not chain[-1]:
            patience = int(len(self) * screen.patience(max(k, self._screens.outlook.k), chain[self._rank + 1]))
        panel, carried = screen.panel(centers, by_drift=known is not None), known is not None
        if (
            scan(self._layout, tiles, panel, *desk_for(k, self._width), labels, bounds, barred, carried, patience)
            <= patience
        ):
            return labels, bounds
        self._rank = chain.index(screen) + 1
        return self._search(centers, None, carry, barred)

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
        sums, row = np.zeros((len(clusters), padded(self._width))), desk_for(len(centers), self._width)[0].row
        exact.sum_moves(self._layout, weights, centers.values, moved, before, after, slots, row, sums, facts)
        return DenseSums(clusters, sums)
