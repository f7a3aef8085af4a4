"""k-medoids: moves each centre to the member row nearest its cluster's mean, and relabels, until the medoids repeat."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kflock.algorithms.fit import Fit
from kflock.algorithms.lloyd import cluster_means, lloyd
from kflock.algorithms.run_cache import assign
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Pass, RunId, Steps
from kflock.kernels import Centers
from kflock.metrics import Metric
from kflock.progress import Reporter


class _Members(NamedTuple):
    """Each cluster's row that lies nearest its mean. The cost is infinite if it has none."""

    costs: Floats
    rows: Indices
    points: Floats


def find_medoids(centers: Floats, metric: Metric, reporter: Reporter) -> Steps[Fit]:
    """Returns a fit whose centres are rows. No move after the first raises the cost."""
    every = np.arange(len(centers))
    fit = yield from lloyd(Centers(centers), metric, max_iter=0, tol=0)
    seen: set[bytes] = set()
    history: list[float] = []
    while True:
        visit = functools.partial(_nearest_members, fit.run_id, fit.centers, cluster_means(fit, metric))
        members: _Members = yield Pass(visit, _merge, (fit.run_id,))
        taken_from = np.where(np.isfinite(members.costs), every, members.costs.argmin())  # an empty one repeats another
        rows = members.rows[taken_from]
        points = members.points[taken_from]
        if not history or not np.array_equal(points, fit.centers.values):
            moved = fit.centers.succeeded_by(points, every)
            fit = yield from lloyd(moved, metric, max_iter=0, tol=0, run_id=fit.run_id)
            history.append(fit.inertia)
            reporter.step(len(history), len(history) + 1, fit.inertia * metric.cost_factor)
        if rows.tobytes() in seen:
            return replace(fit, history=history, medoid_rows=rows)
        seen.add(rows.tobytes())


def _nearest_members(run_id: RunId, centers: Centers, means: Centers, block: Block) -> _Members:
    k = len(centers)
    labels = assign(block, run_id, centers).labels
    costs = block.rows.costs(means, labels)
    if block.weights is not None:
        costs[block.weights == 0] = np.inf
    found = _Members(np.full(k, np.inf), np.zeros(k, np.intp), np.zeros(centers.values.shape))
    np.minimum.at(found.costs, labels, costs)
    nearest = np.flatnonzero(costs == found.costs[labels])
    clusters, firsts = np.unique(labels[nearest], return_index=True)
    found.rows[clusters] = block.row_numbers(nearest[firsts])
    found.points[clusters] = block.rows.points(nearest[firsts])
    return found


def _merge(left: _Members, right: _Members) -> _Members:
    is_right_nearer = right.costs < left.costs
    rows = np.where(is_right_nearer, right.rows, left.rows)
    points = np.where(is_right_nearer[:, None], right.points, left.points)
    return _Members(np.minimum(left.costs, right.costs), rows, points)
