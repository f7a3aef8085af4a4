"""Breathing k-means (after Fritzke 2020), which escapes local minima by moving centres to where they are needed.

One breath grows and then shrinks. It puts a twin beside each of the costliest centres, and runs Lloyd. It then removes
as many of the least useful centres, and runs Lloyd again. The result is kept if its inertia is lower.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kflock.algorithms.effort import Effort
from kflock.algorithms.fit import Fit
from kflock.algorithms.lloyd import lloyd, lloyd_keeping_k
from kflock.algorithms.randomness import Key, random_stream
from kflock.algorithms.run_cache import assign
from kflock.algorithms.sampling import as_points
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Pass, RunId, Steps
from kflock.kernels import Centers, lowest_by_label, make_rows
from kflock.metrics import EUCLIDEAN, Metric
from kflock.progress import Reporter

# Lloyd's tolerances. Both are looser than a fit's, since most breaths are thrown away.
_GROWING_TOL = 5e-4
SETTLING_TOL = 3e-4

# The depth is how many clusters a breath splits.
_USUAL_DEPTH = 5  # Fritzke's
_CENTERS_PER_SPLIT = 5  # a large k starts deeper, since it has many misplaced centres and few breaths
_SHALLOWER = 0.8  # after a breath that fails: a deep one may spoil as much as it mends
_LEAST_DEPTH = 2  # one split alone cannot move two centres past each other

_LEAST_GAIN = 1e-4  # of the inertia, as a fit's default tol; a breath that gains less has failed
_PATIENCE = 8  # failures in a row: by then the splits have been through the costliest clusters
_PATIENCE_PER_DOUBLING = 2  # of the rows that a coreset stands for, since it is then cheap beside the full passes
_TRIED = 0.7  # multiplies the priority of a cluster that was split in vain, so that others get their turn
_FADING = 0.7  # when the centres change, old failures say less: priorities are raised to this power, so towards 1
_NOISE_PER_FAILURE = 0.05  # in the log of each loss: the same ranking would undo every split in the same way
_MOST_NOISE = 1  # beyond it, useful centres would go as often as useless ones
_EXTRA_PASSES = 4  # of a breath, beside Lloyd's updates: the twins, the losses, and each run's first search

_CLEAR_MARGIN = 2  # how many times the removed centres' loss every other centre must have, for the search to end early
_FEW_OTHERS = 2  # so few other centres say little,
_CLEAR_MARGIN_OF_FEW = 6  # and must be that much clearer
_FEW_CENTERS = 64  # up to this, a screen takes longer to make than all the centres' distances


@dataclass(frozen=True)
class BreathingState:
    """Where the search stands between two breaths."""

    best: Fit
    depth: float
    priorities: Floats  # each cluster's factor on its cost, when the splits are chosen
    failures: int  # breaths since the last one that gained enough
    passes: int  # spent so far


def breathe(fit: Fit, metric: Metric, effort: Effort, patience: float, key: Key, reporter: Reporter) -> Steps[Fit]:
    """Takes breaths from a fit until they stop paying, and returns the best fit that it met."""
    k = len(fit.centers)
    state = first_state(fit)
    while not should_stop(state, effort, patience):
        breath_key = (*key, state.passes)
        split = choose_splits(state)
        grown = yield from grow(state.best, split, metric, effort, breath_key)
        if grown.distinct_rows is not None:
            break

        losses = yield from removal_losses(grown)
        removed = least_useful(grown.centers, with_noise(losses, state.failures, breath_key), len(split))
        if undoes_every_split(split, removed, k):  # so shrinking would only lead back to the best fit
            if no_center_is_spare(losses, split, removed):
                break
            state = after_undone_breath(state, split, grown)
            continue

        kept = np.delete(np.arange(len(grown.centers)), removed)
        shrunk = yield from shrink(grown, kept, metric, effort)
        state = after_whole_breath(state, split, grown, kept, shrunk)
        reporter.step(min(state.passes, effort.passes), effort.passes, state.best.inertia * metric.cost_factor)
    return state.best


def patience_for(all_rows: int, searched_rows: int) -> float:
    """Returns how many breaths in a row may fail, where the searched rows stand for `all_rows`."""
    return _PATIENCE + _PATIENCE_PER_DOUBLING * math.log2(all_rows / searched_rows)


def first_state(fit: Fit) -> BreathingState:
    """Returns the state before the first breath, which splits at most about half of the clusters."""
    k = len(fit.centers)
    depth = min(max(_USUAL_DEPTH, k // _CENTERS_PER_SPLIT), k // 2 + 1)
    return BreathingState(fit, depth, priorities=np.ones(k), failures=0, passes=fit.iterations)


def should_stop(state: BreathingState, effort: Effort, patience: float) -> bool:
    """Says whether too many breaths in a row have failed, or the passes are used up."""
    return state.failures >= patience or state.passes >= effort.passes


def choose_splits(state: BreathingState) -> Indices:
    """Returns the clusters to split: the costliest, with a discount on those that were split in vain."""
    return np.argsort(-state.best.statistics.cost * state.priorities, kind="stable")[: int(state.depth)]


def grow(fit: Fit, split: Indices, metric: Metric, effort: Effort, key: Key) -> Steps[Fit]:
    """Adds a twin beside each centre in `split`, and runs Lloyd. The twin of split[i] is centre k + i."""
    visit = functools.partial(_draw_members, fit.run_id, fit.centers, split, key)
    members: _Members = yield Pass(visit, _lower_ranks, (fit.run_id,))
    parents = fit.centers.values[split]
    # A costly member tends to lie along the cluster's spread. A twin right on it would win little but that one row.
    twins = as_points(parents + (members.points - parents) / (2 * math.sqrt(parents.shape[1])), metric)
    centers = fit.centers.succeeded_by(np.concatenate([fit.centers.values, twins]), np.arange(len(fit.centers)))
    return (yield from lloyd(centers, metric, effort.growing_steps, _GROWING_TOL, fit.run_id))


def removal_losses(fit: Fit) -> Steps[Floats]:
    """Returns each centre's loss: how much the inertia would rise if its rows went to their second nearest centres."""
    losses: Floats = yield Pass(functools.partial(_block_losses, fit.run_id, fit.centers), run_ids=(fit.run_id,))
    return losses


def with_noise(losses: Floats, failures: int, key: Key) -> Floats:
    """Multiplies the losses by random factors, which spread wider with each failure."""
    return losses * random_stream(*key).lognormal(0, min(_NOISE_PER_FAILURE * failures, _MOST_NOISE), len(losses))


def least_useful(centers: Centers, losses: Floats, count: int) -> list[int]:
    """Returns up to `count` centres with the lowest losses.

    Two neighbours are each of little use only while the other stays. So each that goes protects its nearest one.
    """
    neighbours = _nearest_neighbours(centers)
    removed: list[int] = []
    protected: set[int] = set()
    for label in losses.argsort(kind="stable").tolist():
        if label not in protected and len(removed) < count:
            removed.append(label)
            protected.add(neighbours[label])
    return removed


def undoes_every_split(split: Indices, removed: list[int], k: int) -> bool:
    """Says whether exactly one of each parent and its twin is to be removed."""
    return all((parent in removed) != (k + number in removed) for number, parent in enumerate(split.tolist()))


def no_center_is_spare(losses: Floats, split: Indices, removed: list[int]) -> bool:
    """Says whether every centre that was not split is of far more use than any removed one, so no move can pay."""
    others = np.delete(losses[: -len(split)], split)
    margin = _CLEAR_MARGIN if len(others) > _FEW_OTHERS else _CLEAR_MARGIN_OF_FEW
    return len(others) > 0 and bool(others.min() > margin * losses[removed].max())


def shrink(grown: Fit, kept: Indices, metric: Metric, effort: Effort) -> Steps[Fit]:
    """Keeps only some of the centres, and runs Lloyd."""
    centers = grown.centers.succeeded_by(grown.centers.values[kept], kept)
    return (yield from lloyd_keeping_k(centers, metric, effort.settling_steps, SETTLING_TOL, grown.run_id))


def after_undone_breath(state: BreathingState, split: Indices, grown: Fit) -> BreathingState:
    """Returns the state after a breath that was given up before it shrank. It counts as a failure."""
    priorities = state.priorities.copy()
    priorities[split] *= _TRIED
    passes = state.passes + grown.iterations + _EXTRA_PASSES
    return replace(state, priorities=priorities, failures=state.failures + 1, passes=passes)


def after_whole_breath(state: BreathingState, split: Indices, grown: Fit, kept: Indices, shrunk: Fit) -> BreathingState:
    """Returns the state after a breath that grew and shrank. A gain too slight to count as success is still kept."""
    priorities = state.priorities.copy()
    if shrunk.inertia < state.best.inertia * (1 - _LEAST_GAIN):
        priorities[split] = 1
        failures = 0
        depth = state.depth
    else:
        priorities[split] *= _TRIED
        failures = state.failures + 1
        depth = max(state.depth * _SHALLOWER, _LEAST_DEPTH)

    best = state.best
    if shrunk.inertia < best.inertia:
        best = shrunk
        with_twins = np.append(priorities, np.ones(len(split)))
        priorities = with_twins[kept] ** _FADING
    passes = state.passes + grown.iterations + shrunk.iterations + _EXTRA_PASSES
    return BreathingState(best, depth, priorities, failures, passes)


class _Members(NamedTuple):
    """One row of each split cluster, drawn by its cost: the one with the lowest random rank."""

    ranks: Floats  # as a column
    points: Floats


def _draw_members(run_id: RunId, centers: Centers, split: Indices, key: Key, block: Block) -> _Members:
    labels = assign(block, run_id, centers).labels
    costs = block.weighted(block.rows.costs(centers, labels))
    with np.errstate(divide="ignore", over="ignore"):
        ranks = random_stream(*key, block.index).standard_exponential(len(labels)) / costs
    lowest, rows = lowest_by_label(labels, ranks, len(centers), count=1)
    if not len(labels):
        return _Members(lowest[split], centers.values[split])
    return _Members(lowest[split], block.rows.points(rows[split, 0].clip(0)))  # any row will do for an infinite rank


def _lower_ranks(left: _Members, right: _Members) -> _Members:
    return _Members(np.minimum(left.ranks, right.ranks), np.where(right.ranks < left.ranks, right.points, left.points))


def _block_losses(run_id: RunId, centers: Centers, block: Block) -> Floats:
    rows = block.rows
    labels = assign(block, run_id, centers).labels
    losses = rows.costs(centers, rows.second_nearest(centers, labels)) - rows.costs(centers, labels)
    return np.bincount(labels, block.weighted(losses), len(centers)).astype(np.float64)


def _nearest_neighbours(centers: Centers) -> list[int]:
    points = make_rows(centers.values, EUCLIDEAN)
    if len(centers) <= _FEW_CENTERS:
        return list(points.all_costs(centers).argsort(kind="stable")[:, 1].tolist())
    return list(points.second_nearest(centers, points.nearest(centers).labels).tolist())
