"""Totals and lowest values for each cluster, from values for each row."""

import numpy as np

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.cpu.jit import kernel
from kflock.kernels.cpu.rows import NO_WEIGHTS
from kflock.kernels.cpu.simd.vectors import pointer


def totals_by_label(labels: Labels, costs: Floats, weights: Floats | None, k: int) -> tuple[Indices, Floats, Floats]:
    """Returns each cluster's count of rows, weight and weighted cost."""
    totals = np.zeros(k, np.intp), np.zeros(k), np.zeros(k)
    _add_by_label(labels, costs, NO_WEIGHTS if weights is None else weights, *totals)
    return totals


@kernel
def _add_by_label(
    labels: Labels, costs: Floats, weights: Floats, sizes: Indices, weight_sums: Floats, cost_sums: Floats
) -> None:
    for row in range(len(labels)):
        label = pointer(labels)[row]
        weight = pointer(weights)[row] if len(weights) else 1.0
        pointer(sizes)[label] += 1
        pointer(weight_sums)[label] += weight
        pointer(cost_sums)[label] += weight * pointer(costs)[row]


def lowest_by_label(labels: Labels, values: Floats, k: int, count: int, first_row: int = 0) -> tuple[Floats, Indices]:
    """Returns each cluster's `count` lowest values in order, and their rows, numbered from `first_row`.

    Where a cluster has too few rows, the value is infinite and the row is -1. Rows with a negative label are skipped.
    """
    lowest = np.full((k, count), np.inf)
    rows = np.full((k, count), -1, np.intp)
    _keep_lowest(labels, values, first_row, lowest, rows)
    return lowest, rows


@kernel
def _keep_lowest(labels: Labels, values: Floats, first_row: int, lowest: Floats, rows: Indices) -> None:
    last = lowest.shape[1] - 1
    for row in range(len(labels)):
        label = labels[row]
        value = values[row]
        if label >= 0 and value < lowest[label, last]:
            rank = last
            while rank and value < lowest[label, rank - 1]:
                lowest[label, rank] = lowest[label, rank - 1]
                rows[label, rank] = rows[label, rank - 1]
                rank -= 1
            lowest[label, rank] = value
            rows[label, rank] = first_row + row
