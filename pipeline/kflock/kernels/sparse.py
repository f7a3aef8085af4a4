"""A block of sparse rows. They are never made dense; centres are."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels import sparse_kernels as kernels
from kflock.kernels.centers import Centers
from kflock.kernels.layout import Layout, readable
from kflock.kernels.rows import Assignment, Found, Pairs, Rows
from kflock.kernels.scratch import aligned, row_buffer
from kflock.kernels.simd import OCTET
from kflock.metrics import Metric


class _Moves(NamedTuple):
    """The rows that moved, weighted and normalised, in CSR form."""

    starts: NDArray[np.int64]
    columns: Labels
    cells: Floats
    before: Labels  # -1 for a row that had no cluster
    after: Labels

    def add_to(self, totals: Floats) -> None:
        for labels, sign in ((self.before, -1.0), (self.after, 1.0)):
            order = labels.argsort(kind="stable")  # one cluster's sums at a time stay in the cache
            kernels.add_cells(self.starts, self.columns, self.cells, labels, order, sign, totals)


@dataclass(frozen=True)
class SparseSums:
    """Under pearson these lack each row's constant shift, which centring the mean removes anyway."""

    shape: tuple[int, ...]
    moves: tuple[_Moves, ...]
    table: Floats | None = None  # of moves that would take more room one by one

    def __add__(self, other: SparseSums) -> SparseSums:
        moves, tables = self.moves + other.moves, [each.table for each in (self, other) if each.table is not None]
        if len(tables) < 2 and sum(len(each.cells) for each in moves) < math.prod(self.shape):
            return SparseSums(self.shape, moves, *tables)
        table = sum(tables, np.zeros(self.shape))
        SparseSums(self.shape, moves).add_to(table)
        return SparseSums(self.shape, (), table)

    def add_to(self, totals: Floats) -> None:
        if self.table is not None:
            totals += self.table
        for each in self.moves:
            each.add_to(totals)


def _dense(centers: Centers) -> kernels.Dense:
    def described() -> kernels.Dense:
        norms, sums = np.empty(len(centers)), np.empty(len(centers) + OCTET)
        return kernels.Dense(centers.values, norms, sums, kernels.describe(centers.values, norms, sums))

    return centers.form("dense", described)


def _table(centers: Centers) -> kernels.Table:
    unit = kernels.LEVELS / max(_dense(centers).peak, 1e-140)

    def transposed() -> NDArray[np.int16]:
        values = aligned((centers.values.shape[1], -(-len(centers) // kernels.CHUNK) * kernels.CHUNK), np.int16)
        kernels.transpose(centers.values, unit, values)
        return values

    values = centers.form("table", transposed)
    return kernels.Table(values, values.ctypes.data, unit, aligned(values.shape[1:]), np.empty(len(centers)))


class SparseRows(Rows):
    def __init__(self, values: Matrix, metric: Metric) -> None:
        values = csr_array(values)
        if not values.has_canonical_format or not values.data.all():  # stored zeros would change the order of sums
            values = values.copy()
            values.sum_duplicates()
            values.eliminate_zeros()
        self.values, self.metric, self.directions = values, metric, None
        self._cells = readable(values.data)[None]
        self._columns, self._starts = np.require(values.indices, np.int32, ["C", "W"]), values.indptr.astype(np.int64)
        self._longest = int(np.diff(self._starts).max(initial=1))
        if metric.normalised:
            directions = np.empty((len(self), 2))
            kernels.find_directions(self._csr(), metric.centered, directions)
            self.directions = directions

    def _csr(self) -> kernels.Csr:
        directions = np.empty((0, 2)) if self.directions is None else self.directions
        width, row = self.values.shape[1], row_buffer(self._longest)
        return kernels.Csr(Layout.of(self._cells), self._columns, self._starts, width, directions, row)

    def points(self, indices: Indices) -> Floats:
        points: Floats = self.values[indices].astype(np.float64).toarray()
        if self.directions is not None:
            shift, scale = self.directions[indices].T[:, :, None]
            points *= scale
            points -= shift * scale
        return points

    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = np.zeros(len(self), np.uint64)
        kernels.hash_rows(self._csr(), hashes)
        return hashes

    def costs(self, centers: Centers, labels: Labels) -> Floats:
        costs = np.empty(len(self))
        kernels.measure(self._csr(), _dense(centers), labels, costs)
        return costs

    def all_costs(self, centers: Centers) -> Floats:
        return np.column_stack(
            [self.costs(centers, np.full(len(self), label, np.int32)) for label in range(len(centers))]
        )

    def closer(self, centers: Centers, limits: Floats) -> Pairs:
        search = functools.partial(kernels.find_closer, self._csr(), _dense(centers), _table(centers), limits)
        return self._collect_pairs(search, len(centers))

    def _search(self, centers: Centers, known: Assignment | None, carry: bool, barred: Labels) -> Found:
        labels = np.zeros(self.padded_length, np.int32)
        tied = kernels.find_nearest(self._csr(), _dense(centers), _table(centers), barred, labels)
        return Found(labels, None, tied)  # sparse rows are about as far from every centre, so bounds spare nothing

    def _sum_moves(
        self,
        centers: Centers,
        weights: Floats,
        moved: Labels,
        before: Labels,
        after: Labels,
        touched: Labels,
        facts: Floats,
    ) -> SparseSums:
        starts = np.concatenate([[0], (self._starts[moved + 1] - self._starts[moved]).cumsum()])
        columns, cells = np.zeros(starts[-1], np.int32), np.zeros(starts[-1])
        moves = _Moves(starts, columns, cells, before[moved], after[moved])
        kernels.copy_moves(self._csr(), weights, _dense(centers), moved, *moves, facts)
        return SparseSums(centers.values.shape, (moves,))
