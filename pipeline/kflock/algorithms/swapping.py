"""Finds which groups of rows should share a centre, by a swap search among a few points.

Breathing splits and drops clusters, so it cannot part two groups to pair each with another. Where there are more groups
than centres, or a few far rows, that is most of the problem. The points are micro-clusters, the clusters of
k-means|| candidates (`SWAP_SEEDING`), or else the rows of a small table (`swap_rows`). A swap moves a centre to another
point. `kernels/cpu/swaps.py` has the search itself.
"""

import functools

import numpy as np

from kflock.algorithms.fit import Fit
from kflock.algorithms.lloyd import cluster_means, lloyd
from kflock.algorithms.randomness import Key, random_stream
from kflock.algorithms.sampling import as_points, draw, draw_by_weight, require_weight
from kflock.algorithms.seeding import OVERSAMPLING, ROUNDS, Seeding
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Dataset, Input, Needs, Steps
from kflock.kernels import Centers, Points, make_rows, search_swaps
from kflock.metrics import EUCLIDEAN, Metric

_MOST_CENTERS = 32  # with more, one bad pairing matters little, and breathing is quicker
_MOST_FEATURES = 4096  # the points are dense, also for sparse rows
_FEWEST_CANDIDATES = 24  # in a round: even two centres may have a dozen groups to share
_STEEP_FALL = 4  # a round that divides the cost by more was spent on far groups, and may have missed nearer ones
_SLIGHT_COST = 0.01  # of the inertia: joining two micro-clusters for less loses nothing that matters

# With these, none of 4,000 sets of blobs ended 0.1% above the best of ten k-means++ runs.
_BASE_TRIALS = 40
_TRIALS_PER_CENTER = 15
_FINE_TRIALS_PER_CENTER = 4
_MOST_SWAPS = 4  # in one trial

# Up to these, searching the rows themselves takes about as long as breathing.
_MOST_ROWS = 1024
_MOST_ROWS_TIMES_CENTERS = 40_000
_MOST_TABLE_WORK = 3e7  # rows x rows x features


def has_few_centers(source: Input, k: int) -> bool:
    """Says whether `SWAP_SEEDING` suits this fit."""
    return 1 < k <= _MOST_CENTERS and source.shape[1] <= _MOST_FEATURES


def has_few_rows(source: Input, k: int) -> bool:
    """Says whether `swap_rows` suits this fit."""
    rows, width = source.shape
    is_small = rows <= _MOST_ROWS and rows * k <= _MOST_ROWS_TIMES_CENTERS and rows * rows * width <= _MOST_TABLE_WORK
    return is_small and width <= _MOST_FEATURES


def _candidates_per_round(k: int) -> int:
    return max(OVERSAMPLING * k, _FEWEST_CANDIDATES)


def _swap_seeding_needs(source: Input, k: int) -> Needs:
    drawn = _candidates_per_round(k)
    return Needs(centers=2 * drawn, held_rows=ROUNDS * drawn)  # it usually ends after two rounds


def _seed_by_swaps(data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    """Runs k-means||, and has the search share its candidates' clusters out among at most k centres."""
    means, weights = yield from _micro_clusters(data, _candidates_per_round(k), total, key)
    if len(means) <= k:
        return means
    rng = random_stream(*key)
    points = _points(means, weights, data.metric)
    group_of = _groups(points, k)
    groups = _points(*_means_by_label(means, weights, group_of, data.metric), data.metric)
    all_in_one = np.zeros(len(groups.weights), np.intp)
    trials = _BASE_TRIALS + _TRIALS_PER_CENTER * k
    labels = search_swaps(groups, all_in_one, k, trials, min(k, _MOST_SWAPS), rng)
    labels = search_swaps(points, labels[group_of], k, _FINE_TRIALS_PER_CENTER * k, 1, rng)
    centers, _ = _means_by_label(means, weights, labels, data.metric)
    return centers


SWAP_SEEDING = Seeding(_seed_by_swaps, _swap_seeding_needs)


def swap_rows(data: Dataset, fit: Fit, most_trials: int, key: Key) -> Steps[Floats]:
    """Searches among the rows themselves. Returns at most k centres, which cost no more than the fit's."""
    every = yield from draw(key, len(data))
    values = as_points(every.values, data.metric)
    labels = make_rows(values, EUCLIDEAN).nearest(fit.centers).labels.astype(np.intp)
    k = len(fit.centers)
    trials = min(_BASE_TRIALS + _FINE_TRIALS_PER_CENTER * k, most_trials)
    labels = search_swaps(_points(values, every.weights, data.metric), labels, k, trials, 1, random_stream(*key))
    centers, _ = _means_by_label(values, every.weights, labels, data.metric)
    return centers


def _nearest_costs(centers: Centers, block: Block) -> Floats:
    return block.rows.costs(centers, block.rows.nearest(centers).labels)


def _micro_clusters(data: Dataset, size: int, total: float, key: Key) -> Steps[tuple[Floats, Floats]]:
    """Returns the means and weights of the candidates' clusters, heaviest first. It draws by weight, then by cost."""
    metric = data.metric
    first = yield from draw_by_weight((*key, 0), size, len(data), total)
    require_weight(len(first), metric)
    candidates = as_points(first.values, metric)
    for number in range(1, ROUNDS):
        drawn = yield from draw((*key, number), size, score=functools.partial(_nearest_costs, Centers(candidates)))
        if len(drawn):
            candidates = np.concatenate([candidates, as_points(drawn.values, metric)])
        fit = yield from lloyd(Centers(candidates), metric, max_iter=0, tol=0)
        if _STEEP_FALL * fit.inertia >= drawn.total_score:
            break
    order = np.argsort(-fit.weights, kind="stable")[: np.count_nonzero(fit.weights > 0)]
    return cluster_means(fit, metric).values[order], fit.weights[order]


def _points(values: Floats, weights: Floats, metric: Metric) -> Points:
    return Points(make_rows(values, EUCLIDEAN).all_costs(Centers(values)), weights, metric.normalised)


def _groups(points: Points, k: int) -> Indices:
    """Numbers the groups that form as each point joins its nearest heavier one, where that costs little.

    The search moves one point at a time, so a group that stayed in pieces would never change cluster as a whole.
    """
    count = len(points.weights)
    to_heavier = np.where(np.tri(count, k=-1, dtype=bool), points.distances, np.inf)
    costs = to_heavier.min(1) * (points.weights / points.weights.sum())  # of joining it
    unavoidable = np.sort(costs)[:-k]  # k clusters must make about all the joins but the k dearest
    # A point heads a group of its own where joining would cost more than a slight share of that.
    is_head = costs >= min(_SLIGHT_COST * unavoidable.sum(), unavoidable[-1])
    heavier = to_heavier.argmin(1)
    group_of: Indices = is_head.cumsum() - 1
    for point in np.flatnonzero(~is_head):
        group_of[point] = group_of[heavier[point]]
    return group_of


def _means_by_label(values: Floats, weights: Floats, labels: Indices, metric: Metric) -> tuple[Floats, Floats]:
    """Returns the mean and weight of each cluster that has points."""
    held = np.bincount(labels, weights)
    means = np.zeros((len(held), values.shape[1]))
    np.add.at(means, labels, values * (weights / held[labels])[:, None])
    means = as_points(means[held > 0], metric)
    if metric.normalised:
        means[~means.any(1)] = values[0]  # directions that cancel have no mean, and any centre serves them equally
    return means, held[held > 0]
