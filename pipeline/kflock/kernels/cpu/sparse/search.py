"""Searches of sparse rows: a screen over a table of features by centres, and float64 for what it leaves open."""

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.kernels.cpu.jit import kernel, routine
from kflock.kernels.cpu.simd.vectors import FOUR_ROUNDINGS, advance, convert, fill32, load32, pointer, prefetch, store
from kflock.kernels.cpu.sparse.centers import CENTERS_PER_LINE, CenterTable, MeasuredCenters
from kflock.kernels.cpu.sparse.exact import Csr, SparseRow, read_sparse_row, sparse_cost

_UNDERFLOW = 1e-290  # more than underflow can take from a cost


@routine
def _screen(row: SparseRow, centers: MeasuredCenters, table: CenterTable) -> tuple[float, float]:
    """Fills the table's `lower_bounds` on the row's costs.

    Returns by how much each was lowered: a constant, and a share of its centre's squared length.
    """
    width, stride = table.values.shape
    dots = pointer(table.dots)
    shrink = 1 / np.sqrt(row.norm + _UNDERFLOW)  # so that float32 holds the row
    for first in range(0, stride, CENTERS_PER_LINE):
        features = advance(pointer(table.values), first)
        products = fill32(np.float32(0))
        for cell in range(row.length):
            ahead = row.columns[min(cell + row.length, row.remaining)] * stride + first  # about the next row's
            prefetch(table.address + 2 * ahead)
            quantised = convert(load32(features, row.columns[cell] * stride), np.float32)
            products += quantised * np.float32(row.values[cell] * shrink)
        store(dots, first, products)

    squared_length = 0.0
    magnitude = 0.0
    for cell in range(row.length):
        squared_length += row.values[cell] * (row.values[cell] + 2 * row.zero)
        magnitude += abs(row.values[cell])
    rounding = (row.length + 8) * FOUR_ROUNDINGS  # gamma in the proof
    error = rounding * row.norm + magnitude / table.unit * (1 + rounding) + _UNDERFLOW  # an int16 is at most 1/2 off
    row_part = squared_length + (width * row.zero * row.zero - error)

    norms = pointer(centers.norms)
    sums = pointer(centers.sums)
    lower_bounds = pointer(table.lower_bounds)
    unscale = 1 / (table.unit * shrink)
    for label in range(len(centers.values)):
        product = dots[label] * unscale + row.zero * sums[label]
        lower_bounds[label] = row_part + norms[label] * (1 - rounding) - 2 * product
    return error, rounding


@kernel
def find_nearest(rows: Csr, centers: MeasuredCenters, table: CenterTable, excluded: Labels, labels: Labels) -> bool:
    """Fills `labels`, and returns whether there was a tie. `excluded` may have a label that each row cannot take."""
    k = len(centers.values)
    lower_bounds = pointer(table.lower_bounds)
    has_ties = False
    for index in range(len(labels)):
        row = read_sparse_row(rows, index)
        error, rounding = _screen(row, centers, table)
        if len(excluded):
            lower_bounds[excluded[index]] = np.inf
        best = 0
        lowest = np.inf
        second = np.inf
        for label in range(k):
            second = min(second, max(lower_bounds[label], lowest))
            if lower_bounds[label] < lowest:
                best = label
                lowest = lower_bounds[label]

        upper_bound = lowest + 2 * (error + rounding * centers.norms[best])
        if second <= upper_bound:
            guessed = best
            lowest = sparse_cost(row, centers, guessed)
            for label in range(k):
                if lower_bounds[label] <= lowest and label != guessed:
                    cost = sparse_cost(row, centers, label)
                    has_ties |= cost == lowest
                    if cost < lowest or (cost == lowest and label < best):
                        best = label
                        lowest = cost
        labels[index] = best
    return has_ties


@kernel
def find_pairs(
    rows: Csr, centers: MeasuredCenters, table: CenterTable, limits: Floats, first: int, pairs: Labels, costs: Floats
) -> tuple[int, int]:
    """Lists the pairs of a row and a centre whose exact cost is under the row's limit, from row `first` on.

    It stops when the lists may fill up. Returns the first row not done, and how many pairs were found.
    """
    k = len(centers.values)
    found = 0
    while first < len(limits) and found + k <= len(costs):
        row = read_sparse_row(rows, first)
        _screen(row, centers, table)
        for label in range(k):
            if table.lower_bounds[label] < limits[first]:
                pairs[found, 0] = first
                pairs[found, 1] = label
                costs[found] = sparse_cost(row, centers, label)
                found += costs[found] < limits[first]  # or else the next pair overwrites it
        first += 1
    return first, found
