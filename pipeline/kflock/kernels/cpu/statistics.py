"""Counts rows into the clusters' statistics, and adds a pass's changes to their running totals."""

from typing import NamedTuple

import numpy as np

from kflock.kernels.cpu.jit import inline, kernel
from kflock.kernels.statistics import ClusterStatistics, Records


@inline
def count_move(statistics: Records, label: int, weight: float, cost: float, square: float) -> None:
    """Records that a row came to a cluster or, with a negative weight, left it. `square` is its squared length."""
    cluster = statistics[np.uint64(label)]  # unsigned, which spares the test for a negative index
    cluster.rows += np.sign(weight)
    cluster.cost += weight * cost
    cluster.weight += weight
    cluster.square_sum += weight * square
    cluster.moves += 1.0
    cluster.weight_moved += abs(weight)
    cluster.square_sum_moved += abs(weight) * square


class StepSummary(NamedTuple):
    """Where the clusters stand once a pass's changes are added."""

    inertia: float
    empty: int  # clusters
    changed: int  # clusters that a row came to or left
    turnover: float  # the most times that any total has passed through itself


def add_changes(totals: ClusterStatistics, changes: ClusterStatistics) -> StepSummary:
    """Adds changes to running totals, in place."""
    return StepSummary(*_add_changes(totals.records, changes.records))


@inline
def _turnover(held: float, moved: float) -> float:
    if not moved > 0:
        return 0.0
    return moved / held if held > 0 else np.inf


@kernel
def _add_changes(totals: Records, changes: Records) -> tuple[float, int, int, float]:
    inertia = 0.0
    empty = 0
    changed = 0
    turnover = 0.0
    for label in range(len(totals)):
        cluster = totals[label]
        change = changes[label]
        cluster.rows += change.rows
        cluster.cost += change.cost
        cluster.weight += change.weight
        cluster.square_sum += change.square_sum
        cluster.moves += change.moves
        cluster.weight_moved += change.weight_moved
        cluster.square_sum_moved += change.square_sum_moved

        inertia += cluster.cost
        empty += cluster.rows == 0
        changed += change.moves > 0
        turnover = max(turnover, _turnover(cluster.weight, cluster.weight_moved))
        turnover = max(turnover, _turnover(cluster.square_sum, cluster.square_sum_moved))
    return max(inertia, 0.0), empty, changed, turnover
