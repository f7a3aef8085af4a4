"""A block of sparse rows."""

import functools
from typing import override

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels.api import Assignment, Pairs
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.layout import Layout, readable
from kflock.kernels.cpu.memory import row_buffer
from kflock.kernels.cpu.moves import Moves
from kflock.kernels.cpu.rows import NO_LABELS, CpuRows
from kflock.kernels.cpu.sparse import exact
from kflock.kernels.cpu.sparse.centers import center_table, measured_centers
from kflock.kernels.cpu.sparse.search import find_nearest, find_pairs
from kflock.kernels.cpu.sparse.sums import MovedRows, SparseSums
from kflock.kernels.statistics import ClusterStatistics
from kflock.metrics import Metric


class SparseRows(CpuRows):
    """Rows in CSR form. They carry no bounds, which would spare nothing: each is about as far from every centre."""

    def __init__(self, values: Matrix, metric: Metric) -> None:
        values = csr_array(values)
        if not values.has_canonical_format or not values.data.all():  # stored zeros would change the order of sums
            values = values.copy()
            values.sum_duplicates()
            values.eliminate_zeros()
        self.values = values
        self.metric = metric
        self._cells = readable(values.data)[None]
        self._columns = np.require(values.indices, np.int32, ["C", "W"])
        self._starts = values.indptr.astype(np.int64)
        self._longest_row = int(np.diff(self._starts).max(initial=1))
        self.normalisers = None
        if metric.normalised:
            normalisers = np.empty((len(self), 2))
            exact.find_normalisers(self._csr(), metric.centered, normalisers)
            self.normalisers = normalisers

    def _csr(self) -> exact.Csr:
        normalisers = np.empty((0, 2)) if self.normalisers is None else self.normalisers
        width = self.values.shape[1]
        row = row_buffer(self._longest_row)
        return exact.Csr(Layout.of(self._cells), self._columns, self._starts, width, normalisers, row)

    @override
    def points(self, indices: Indices) -> Floats:
        points: Floats = self.values[indices].astype(np.float64).toarray()
        if self.normalisers is not None:
            shift, scale = self.normalisers[indices].T[:, :, None]
            points *= scale
            points -= shift * scale
        return points

    @override
    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = np.zeros(len(self), np.uint64)
        hash_rows = exact.hash_centered_rows if self.metric.centered else exact.hash_rows
        hash_rows(self._csr(), hashes)
        return hashes

    @override
    def costs(self, centers: Centers, labels: Labels) -> Floats:
        costs = np.empty(len(self))
        exact.measure(self._csr(), measured_centers(centers), labels, costs)
        return costs

    @override
    def all_costs(self, centers: Centers) -> Floats:
        columns = [self.costs(centers, np.full(len(self), label, np.int32)) for label in range(len(centers))]
        return np.column_stack(columns)

    @override
    def pairs_under(self, centers: Centers, limits: Floats) -> Pairs:
        search = functools.partial(find_pairs, self._csr(), measured_centers(centers), center_table(centers), limits)
        return self._collect_pairs(search, len(centers))

    @override
    def second_nearest(self, centers: Centers, labels: Labels) -> Labels:
        return self._scan(centers, excluded=labels).labels

    @override
    def _search(self, centers: Centers, earlier: Assignment | None, keep_state: bool) -> Assignment:
        return self._scan(centers, excluded=NO_LABELS)

    def _scan(self, centers: Centers, excluded: Labels) -> Assignment:
        labels = np.zeros(len(self), np.int32)
        has_ties = find_nearest(self._csr(), measured_centers(centers), center_table(centers), excluded, labels)
        return Assignment(centers.id, labels, has_ties)

    @override
    def _sum_moves(self, centers: Centers, moves: Moves, weights: Floats, statistics: ClusterStatistics) -> SparseSums:
        lengths = self._starts[moves.rows + 1] - self._starts[moves.rows]
        starts = np.concatenate([[0], lengths.cumsum()])
        columns = np.zeros(starts[-1], np.int32)
        cells = np.zeros(starts[-1])
        moved = MovedRows(starts, columns, cells, moves.before[moves.rows], moves.after[moves.rows])
        exact.copy_moves(self._csr(), weights, measured_centers(centers), moves.rows, moved, statistics.records)
        return SparseSums(centers.values.shape, (moved,))
