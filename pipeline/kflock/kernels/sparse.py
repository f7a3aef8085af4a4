"""A block of sparse rows. They are never made dense; centres are."""

import functools
import math
import operator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class SparseSums:
    """Under pearson these lack each row's constant shift, which centring the mean removes anyway."""

    parts: tuple[csr_array, ...]

    def __add__(self, other: "SparseSums") -> "SparseSums":
        parts = self.parts + other.parts
        if sum(part.nnz for part in parts) > 2 * math.prod(parts[0].shape):  # adding is slow, so only to bound memory
            parts = (functools.reduce(operator.add, parts),)
        return SparseSums(parts)

    def add_to(self, totals: Floats) -> None:
        for part in self.parts:
            kernels.add_cells(
                part.indptr.astype(np.int64), part.indices.astype(np.int32, copy=False), part.data, totals
            )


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
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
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
        kernels.count_moves(self._csr(), weights, _dense(centers), moved, before, after, facts)
        factors = weights[moved] if len(weights) else np.ones(len(moved))
        if self.directions is not None:
            factors = factors * self.directions[moved, 1]
        turns, left = np.arange(len(moved), dtype=np.int32), before[moved] >= 0
        places = np.concatenate([after[moved], before[moved][left]]), np.concatenate([turns, turns[left]])
        moves = csr_array((np.concatenate([factors, -factors[left]]), places), shape=(len(centers), len(moved)))
        return SparseSums((moves @ self.values[moved],))
