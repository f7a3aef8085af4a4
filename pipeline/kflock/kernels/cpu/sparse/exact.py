"""The float64 arithmetic on sparse rows that defines results. It reads only the stored cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels
from kflock.kernels.cpu.hashing import hash_cell
from kflock.kernels.cpu.jit import Pointer, inline, kernel, routine
from kflock.kernels.cpu.layout import Layout, read_row
from kflock.kernels.cpu.normalising import find_normaliser
from kflock.kernels.cpu.simd.vectors import advance, pointer
from kflock.kernels.cpu.sparse.centers import MeasuredCenters
from kflock.kernels.cpu.sparse.sums import MovedRows
from kflock.kernels.cpu.statistics import count_move
from kflock.kernels.statistics import Records

_CANCELLED = 2.0**-6  # under this share of its terms, a difference has lost too many digits


class Csr(NamedTuple):
    """A block of sparse rows as the kernels take it."""

    cells: Layout  # of the stored values, as one long row
    columns: Labels
    starts: NDArray[np.int64]
    width: int
    normalisers: Floats  # empty if the metric takes rows as they are
    row: Floats  # room for one row's values


class SparseRow(NamedTuple):
    """One normalised row: `zero` in every column, plus `values` at `columns`."""

    values: Pointer
    columns: Pointer
    length: int
    remaining: int  # cells in the block after this row's first
    zero: float
    norm: float  # the squared length of `values`


@routine
def read_sparse_row(rows: Csr, index: int) -> SparseRow:
    """Returns a row in float64. It holds until the next one is read."""
    start = rows.starts[index]
    count = rows.starts[index + 1] - start
    values = pointer(rows.row)
    if count:
        # Seen as rows that start one cell apart, the cells from `start` on are row number `start`.
        cells = rows.cells
        overlapping_rows = Layout(cells.address, 1, count, cells.column_stride, cells.column_stride, cells.kind, 0)
        read_row(overlapping_rows, start, values)
    shift = 0.0
    scale = 1.0
    if len(rows.normalisers):
        shift = rows.normalisers[index, 0]
        scale = rows.normalisers[index, 1]
    norm = 0.0
    for cell in range(count):
        values[cell] *= scale
        norm += values[cell] * values[cell]
    columns = advance(pointer(rows.columns), start)
    return SparseRow(values, columns, count, len(rows.columns) - 1 - start, -shift * scale, norm)


@routine
def sparse_cost(row: SparseRow, centers: MeasuredCenters, label: int) -> float:
    """Returns the squared distance from a row to one of the centres."""
    center = pointer(centers.values[label])
    width = centers.values.shape[1]
    cost: float = centers.norms[label] + row.zero * (width * row.zero - 2 * centers.sums[label])
    for cell in range(row.length):
        cost += row.values[cell] * (row.values[cell] - 2 * (center[row.columns[cell]] - row.zero))
    if cost > _CANCELLED * (centers.norms[label] + row.norm):
        return cost

    # The row lies so near that only a sum over all features is accurate.
    cost = 0.0
    cell = 0
    for feature in range(width):
        value = row.zero
        if cell < row.length and row.columns[cell] == feature:
            value += row.values[cell]
            cell += 1
        cost += (value - center[feature]) ** 2
    return cost


@kernel
def measure(rows: Csr, centers: MeasuredCenters, labels: Labels, costs: Floats) -> None:
    """Fills `costs` with each row's squared distance to the centre of its label."""
    for index in range(len(costs)):
        costs[index] = sparse_cost(read_sparse_row(rows, index), centers, labels[index])


@kernel
def copy_moves(
    rows: Csr, weights: Floats, centers: MeasuredCenters, moved: Labels, out: MovedRows, statistics: Records
) -> None:
    """Counts the moved rows in `statistics`, and fills the columns and cells of `out` with them, weighted."""
    for turn, index in enumerate(moved):
        weight = weights[index] if len(weights) else 1.0
        if weight > 0:
            row = read_sparse_row(rows, index)
            for label, signed_weight in ((out.before[turn], -weight), (out.after[turn], weight)):
                if label >= 0:
                    count_move(statistics, label, signed_weight, sparse_cost(row, centers, label), row.norm)
            for cell in range(row.length):
                pointer(out.columns)[out.starts[turn] + cell] = row.columns[cell]
                pointer(out.cells)[out.starts[turn] + cell] = row.values[cell] * weight


@kernel
def find_normalisers(rows: Csr, centered: bool, normalisers: Floats) -> None:
    """Fills `normalisers` with each row's shift and scale."""
    for index in range(len(normalisers)):
        row = read_sparse_row(rows, index)
        normalisers[index, 0], normalisers[index, 1] = find_normaliser(row.values, row.length, rows.width, centered)


@kernel
def hash_rows(rows: Csr, hashes: NDArray[np.uint64]) -> None:
    """Adds each row's hash to `hashes`."""
    for index in range(len(hashes)):
        row = read_sparse_row(rows, index)
        for cell in range(row.length):
            hashes[index] += hash_cell(row.values[cell], row.columns[cell], len(rows.normalisers) > 0)


@inline
def _feature_factor(feature: int) -> np.uint64:
    return hash_cell(1.0, feature, False) | np.uint64(1)


@kernel
def hash_centered_rows(rows: Csr, hashes: NDArray[np.uint64]) -> None:
    """Fills `hashes` for rows whose zeros are shifted too, so that rows with other cells may be the same point.

    A hash is the sum, over all features, of the value's hash times the feature's factor. So the zeros take one product.
    """
    all_factors = np.uint64(0)
    for feature in range(rows.width):
        all_factors += _feature_factor(feature)
    for index in range(len(hashes)):
        row = read_sparse_row(rows, index)
        of_zero = hash_cell(row.zero, 0, True)
        hashes[index] = of_zero * all_factors
        for cell in range(row.length):
            of_value = hash_cell(row.values[cell] + row.zero, 0, True)
            hashes[index] += (of_value - of_zero) * _feature_factor(row.columns[cell])
