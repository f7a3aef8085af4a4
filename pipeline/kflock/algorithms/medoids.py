"""k-medoids: move each centre to the member row nearest its cluster's mean, and relabel, until the medoids repeat."""

import functools
from typing import NamedTuple

import numpy as np

from kflock.algorithms.lloyd import Fit, Lloyd
from kflock.algorithms.tracking import assignment
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Pass, Steps
from kflock.kernels import Centers
from kflock.metrics import Metric
from kflock.progress import Reporter


class Medoids(NamedTuple):
    rows: Indices
    fit: Fit


class _Members(NamedTuple):
    """Each cluster's best row so far; its cost is infinite if it has none."""

    costs: Floats
    rows: Indices
    points: Floats


def _nearest_members(track: bytes, centers: Centers, means: Centers, block: Block) -> _Members:
    labels, k = assignment(block, track, centers).labels, len(centers)
    costs = block.rows.costs(means, labels)
    if block.weights is not None:
        costs[block.weights == 0] = np.inf
    found = _Members(np.full(k, np.inf), np.zeros(k, np.intp), np.zeros(centers.values.shape))
    np.minimum.at(found.costs, labels, costs)
    best = np.flatnonzero(costs == found.costs[labels])
    clusters, firsts = np.unique(labels[best], return_index=True)
    found.rows[clusters], found.points[clusters] = block.row_numbers(best[firsts]), block.rows.points(best[firsts])
    return found


def _merge(left: _Members, right: _Members) -> _Members:
    better = right.costs < left.costs
    rows, points = np.where(better, right.rows, left.rows), np.where(better[:, None], right.points, left.points)
    return _Members(np.minimum(left.costs, right.costs), rows, points)


def find_medoids(centers: Floats, metric: Metric, reporter: Reporter) -> Steps[Medoids]:
    """The member nearest the mean costs its cluster least, so no move after the first raises the cost."""
    run, seen, history = Lloyd(centers, metric), set(), list[float]()
    fit = yield from run.run(max_iter=0, tol=0)
    while True:
        visit = functools.partial(_nearest_members, fit.track, fit.centers, run.means())
        members: _Members = yield Pass(visit, _merge, (fit.track,))
        stand_in = np.where(
            np.isfinite(members.costs), np.arange(len(centers)), members.costs.argmin()
        )  # for the empty
        rows = members.rows[stand_in]
        repeated = rows.tobytes() in seen
        if not np.array_equal(members.points[stand_in], fit.centers.values) or not history:
            yield from run.move_to(members.points[stand_in])
            history.append(fit.inertia)
            reporter.step(len(history), len(history) + 1, fit.inertia * metric.cost_factor)
        if repeated:
            fit.history = history
            return Medoids(rows, fit)
        seen.add(rows.tobytes())
