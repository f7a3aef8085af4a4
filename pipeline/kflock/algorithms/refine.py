"""Escaping local minima by breathing (after Fritzke 2020): split the costliest clusters, then drop the least useful.

A small table gets a swap search instead, and clear-cut clusters that one has already found get nothing more.
"""

import functools
import math

import numpy as np

from kflock.algorithms.lloyd import Fit, Lloyd, filled_to
from kflock.algorithms.sampling import Key, as_points, stream
from kflock.algorithms.swapping import has_few_rows, swap_rows
from kflock.algorithms.tracking import assignment
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Dataset, Input, Pass, Steps
from kflock.kernels import Centers, make_rows
from kflock.kernels.tally import COST, keep_lowest
from kflock.metrics import EUCLIDEAN, Metric
from kflock.progress import Reporter

_WORK, _FEWEST_PASSES, _MOST_PASSES = 3e11, 48, 2000  # the work is in rows x centres x features
_TABLE_WORK = 250  # for each cell of the centres, which sparse rows may be far smaller than
_FEW_CENTERS = 64  # a screen takes longer to make than all their distances
_GROWING, _SETTLING = (12, 5e-4), (30, 3e-4)  # Lloyd's max_iter and tol
_POLISHING_TOL = 2e-5  # steps on a summary are cheap, and spare passes over all rows
_GAIN, _PATIENCE = 1e-4, 8  # the search ends after so many breaths in a row that gain less
_SHALLOWER, _LESS_PROMISING = 0.8, 0.7  # after such a breath: the next one's depth, and the clusters just tried
_CHANCE, _CLEAR_MARGIN, _PASSES_PER_STEP = 0.05, 2, 8
_CLEAR_CUT = 1e-3  # if Lloyd gains less after a swap search, next to no micro-cluster lay across a border


def _loss_if_removed(track: bytes, centers: Centers, block: Block) -> Floats:
    rows, nearest = block.rows, assignment(block, track, centers)
    losses = rows.costs(centers, rows.second_nearest(centers, nearest)) - rows.costs(centers, nearest.labels)
    return np.bincount(nearest.labels, block.weigh(losses), len(centers)).astype(np.float64)


def _least_useful(centers: Centers, losses: Floats, count: int) -> list[int]:
    """Two neighbours are each of little use only while the other stays, so one of them is spared."""
    points = make_rows(centers.values, EUCLIDEAN)
    if len(centers) <= _FEW_CENTERS:
        neighbours = points.all_costs(centers).argsort(kind="stable")[:, 1].tolist()
    else:
        neighbours = points.second_nearest(centers, points.nearest(centers)).tolist()
    removed: list[int] = []
    spared: set[int] = set()
    for label in losses.argsort(kind="stable").tolist():
        if label not in spared and len(removed) < count:
            removed.append(label)
            spared.add(neighbours[label])
    return removed


def _draw_members(track: bytes, centers: Centers, chosen: Indices, key: Key, block: Block) -> tuple[Floats, Floats]:
    """For each chosen cluster, a random key and a row drawn by its cost. Among blocks, the lowest key wins."""
    labels = assignment(block, track, centers).labels
    costs = block.weigh(block.rows.costs(centers, labels))
    with np.errstate(divide="ignore", over="ignore"):
        keys = stream(*key, block.index).standard_exponential(len(labels)) / costs
    lowest, rows = np.full((len(centers), 1), np.inf), np.zeros((len(centers), 1), np.intp)
    keep_lowest(labels, keys, 1.0, 0, lowest, rows)
    return lowest[chosen], block.rows.points(rows[chosen, 0]) if len(labels) else centers.values[chosen]


def _lower_keys(left: tuple[Floats, Floats], right: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return np.minimum(left[0], right[0]), np.where(right[0] < left[0], right[1], left[1])


def _twins(fit: Fit, chosen: Indices, key: Key, metric: Metric) -> Steps[Floats]:
    """New centres beside the chosen ones, towards a costly member: that tends to lie along the cluster's spread."""
    draw = functools.partial(_draw_members, fit.track, fit.centers, chosen, key)
    _, members = yield Pass(draw, _lower_keys, (fit.track,))
    own = fit.centers.values[chosen]
    return as_points(own + (members - own) / (2 * math.sqrt(own.shape[1])), metric)  # near, or it would win one row


def _affordable_passes(source: Input, k: int) -> int:
    work = source.shape[0] * (k + 32) * (source.row_cells + 32)
    passes = int(np.clip(_WORK / work, _FEWEST_PASSES, _MOST_PASSES))
    if not source.sparse:
        return passes
    # Each cell is a trip to memory, and no bound spares any.
    return max(passes * work // (12 * (work + _TABLE_WORK * k * source.shape[1])), _FEWEST_PASSES // 2)


def refine(
    data: Dataset, centers: Floats, rows: int, max_iter: int, key: Key, reporter: Reporter, searched: bool = False
) -> Steps[Fit]:
    """A better fit than Lloyd reaches from these centres, which may have been `searched` for by swaps already.

    `data` stands for so many `rows`. The search is longer for more of them, and shorter for a low `max_iter`.
    """
    k, metric = len(centers), data.metric
    budget = min(_affordable_passes(data.source, k), max(_PASSES_PER_STEP * max_iter, 12))
    growing, settling = ((min(steps, max(budget // 12, 3)), tol) for steps, tol in (_GROWING, _SETTLING))
    best = Lloyd(centers, metric)
    spent = (yield from best.run(*settling)).updates
    if k == 1 or best.fit.distinct or not best.fit.inertia:
        return best.fit
    if searched and best.fit.history[0] < best.fit.inertia * (1 + _CLEAR_CUT):
        return best.fit
    if has_few_rows(data.source, k):
        swapped = yield from swap_rows(data, best.fit, budget, key)
        return (yield from Lloyd(filled_to(k, swapped), metric).run(*settling))
    depth, promise, failures = float(min(max(5, k // 5), k // 2 + 1)), np.ones(k), 0
    while failures < _PATIENCE + 2 * math.log2(rows / len(data)) and spent < budget:
        split = np.argsort(-best.fit.facts[:, COST] * promise, kind="stable")[: int(depth)]
        larger = best.branch(np.arange(k), (yield from _twins(best.fit, split, (*key, spent), metric)))
        grown = yield from larger.run(*growing)
        if grown.distinct:
            break
        losses = yield Pass(functools.partial(_loss_if_removed, grown.track, grown.centers), tracks=(grown.track,))
        # Chance grows with each failure, since the same ranking would undo every split in the same way.
        ranking = losses * stream(*key, spent).lognormal(0, min(_CHANCE * failures, 1), len(losses))
        removed = _least_useful(grown.centers, ranking, len(split))
        spent, failures = spent + grown.updates + 4, failures + 1
        promise[split] *= _LESS_PROMISING
        if all((parent in removed) != (k + twin in removed) for twin, parent in enumerate(split.tolist())):
            others = np.delete(losses[:k], split)
            margin = _CLEAR_MARGIN * (1 if len(others) > 2 else 3)  # few others say little
            if len(others) and others.min() > margin * losses[removed].max():
                break  # each split is undone, and no other centre comes near to being spare
            continue
        kept = np.delete(np.arange(len(losses)), removed)
        trial = larger.branch(kept, centers[:0])
        spent += (yield from trial.run(*settling)).updates
        if trial.fit.inertia < best.fit.inertia * (1 - _GAIN):
            promise[split], failures = 1, 0
        else:
            depth = max(depth * _SHALLOWER, 2)
        if trial.fit.inertia < best.fit.inertia:
            best, promise = trial, np.append(promise, np.ones(len(split)))[kept] ** _LESS_PROMISING
        reporter.step(min(spent, budget), budget, best.fit.inertia * metric.cost_factor)
    if rows == len(data):
        return best.fit
    return (yield from best.branch(np.arange(k), centers[:0]).run(settling[0], _POLISHING_TOL))
