"""Local search on a few weighted points, known only by their squared distances to one another.

A trial moves some centres to other points (a random swap), and then moves single points for as long
as that lowers the cost (Hartigan's method). No centre is ever computed: a cluster's cost is the weighted sum of
its pairs' distances over its weight, so the work does not grow with the features.
"""

import math
from typing import NamedTuple

import numpy as np

from kflock.arrays import Floats, Indices
from kflock.kernels.cpu.jit import inline, kernel, routine
from kflock.kernels.cpu.simd.vectors import pointer

_MOST_SWEEPS = 30  # a handful is usual, but rounding could move a point to and fro for ever
_ROUNDING = 1e-9  # a smaller gain is taken for none


class Points(NamedTuple):
    """A few weighted points, known only by their squared distances to one another."""

    distances: Floats  # points x points
    weights: Floats
    on_sphere: bool = False  # they have length 1, and so will their centres


class _Clustering(NamedTuple):
    """Labels for the points, and the totals from which each cluster's cost follows."""

    labels: Indices
    sizes: Indices
    weights: Floats
    pair_sums: Floats  # for each cluster, over its pairs: both weights times their distance
    distance_sums: Floats  # clusters x points: the weighted sum of the members' distances to that point

    @staticmethod
    def of(labels: Indices, k: int) -> _Clustering:
        """Returns these labels, with room for their totals."""
        return _Clustering(labels.copy(), np.empty(k, np.intp), np.empty(k), np.empty(k), np.empty((k, len(labels))))


class _Scratch(NamedTuple):
    """Room for the work of one trial."""

    costs: Floats  # for each point
    targets: Indices  # for each point
    swapped_to: Indices  # for each cluster, the point that is its centre in this trial, or -1


def search_swaps(
    points: Points, labels: Indices, k: int, trials: int, most_swaps: int, rng: np.random.Generator
) -> Indices:
    """Returns the best labels that so many trials find from these. A trial swaps up to `most_swaps` centres."""
    swaps = rng.integers(1, most_swaps + 1, trials)
    draws = rng.random((trials, 2 * most_swaps))  # a point and a centre for each swap
    unit = 1 if points.on_sphere else points.distances.max() or 1  # so that no product overflows
    points = Points(points.distances / unit, points.weights / points.weights.sum(), points.on_sphere)
    best = _Clustering.of(labels, k)
    trial = _Clustering.of(labels, k)
    scratch = _Scratch(np.empty(len(labels)), np.empty(len(labels), np.intp), np.empty(k, np.intp))
    _search(points, best, trial, swaps, draws, scratch)
    return best.labels


@kernel
def _search(
    points: Points, best: _Clustering, trial: _Clustering, swaps: Indices, draws: Floats, scratch: _Scratch
) -> None:
    _sum_afresh(points, best)
    for number in range(len(swaps)):
        _copy(best, trial)
        _swap_centers(points, trial, swaps[number], draws[number], scratch)
        for _ in range(_MOST_SWEEPS):
            if not _sweep(points, trial, scratch):
                break
        to_beat = _cost(points, best) * (1 - _ROUNDING)
        if _cost(points, trial) < to_beat:
            _sum_afresh(points, trial)  # a far point that came and went leaves mostly rounding
            if _cost(points, trial) < to_beat:
                _copy(trial, best)


@routine
def _cost(points: Points, clustering: _Clustering) -> float:
    cost = 0.0
    for label in range(len(clustering.sizes)):
        if clustering.sizes[label] > 1:
            cost += _cluster_cost(clustering.pair_sums[label], clustering.weights[label], points.on_sphere)
    return cost


@inline
def _cluster_cost(pair_sum: float, weight: float, on_sphere: bool) -> float:
    if not on_sphere:
        return pair_sum / weight
    length = math.sqrt(max(weight * weight - pair_sum, 0.0))  # of the members' sum
    return 2 * pair_sum / (weight + length)  # 2 (weight - length), without its cancellation


@routine
def _copy(source: _Clustering, target: _Clustering) -> None:
    for point in range(len(source.labels)):
        target.labels[point] = source.labels[point]
    for label in range(len(source.sizes)):
        target.sizes[label] = source.sizes[label]
        target.weights[label] = source.weights[label]
        target.pair_sums[label] = source.pair_sums[label]
    sums = pointer(source.distance_sums)
    copied = pointer(target.distance_sums)
    for cell in range(source.distance_sums.size):
        copied[cell] = sums[cell]


@inline
def _clear(clustering: _Clustering, label: int) -> None:
    clustering.sizes[label] = 0
    clustering.weights[label] = 0.0
    clustering.pair_sums[label] = 0.0
    for point in range(len(clustering.labels)):
        clustering.distance_sums[label, point] = 0.0


@inline
def _count(points: Points, clustering: _Clustering, point: int, label: int, sign: int) -> None:
    """Adds a point to a cluster's totals or, with a sign of -1, takes it out."""
    weight = sign * points.weights[point]
    sums = pointer(clustering.distance_sums[label])
    distances = pointer(points.distances[point])
    clustering.sizes[label] += sign
    clustering.weights[label] += weight
    clustering.pair_sums[label] += weight * sums[point]
    for other in range(len(points.weights)):
        sums[other] += weight * distances[other]


@routine
def _sum_afresh(points: Points, clustering: _Clustering) -> None:
    for label in range(len(clustering.sizes)):
        _clear(clustering, label)
    for point in range(len(points.weights)):
        _count(points, clustering, point, clustering.labels[point], 1)


@routine
def _move(points: Points, clustering: _Clustering, point: int, label: int) -> None:
    old = clustering.labels[point]
    if clustering.sizes[old] == 1:
        _clear(clustering, old)
    else:
        _count(points, clustering, point, old, -1)
    _count(points, clustering, point, label, 1)
    clustering.labels[point] = label


@inline
def _distance_to_mean(clustering: _Clustering, point: int, label: int) -> float:
    weight: float = clustering.weights[label]
    return float(clustering.distance_sums[label, point] - clustering.pair_sums[label] / weight) / weight


@routine
def _swap_centers(points: Points, clustering: _Clustering, swaps: int, draws: Floats, scratch: _Scratch) -> None:
    """Moves random centres to points that are drawn by their cost, and gives each point to its nearest centre."""
    count = len(points.weights)
    k = len(clustering.sizes)
    costs, targets, swapped_to = scratch
    total = 0.0
    for point in range(count):
        total += points.weights[point] * max(_distance_to_mean(clustering, point, clustering.labels[point]), 0.0)
        costs[point] = total  # a running total, to draw from
    for label in range(k):
        swapped_to[label] = -1
    for swap in range(swaps):
        point = 0
        while point < count - 1 and costs[point] <= draws[2 * swap] * total:
            point += 1
        swapped_to[int(draws[2 * swap + 1] * k)] = point

    for point in range(count):
        costs[point] = np.inf
        targets[point] = clustering.labels[point]
    for label in range(k):
        if swapped_to[label] >= 0:
            _try_center(points.distances[swapped_to[label]], 1.0, 0.0, label, scratch)
        elif clustering.sizes[label]:
            scale = 1 / clustering.weights[label]
            _try_center(
                clustering.distance_sums[label], scale, clustering.pair_sums[label] * scale * scale, label, scratch
            )
    for point in range(count):
        if targets[point] != clustering.labels[point]:
            _move(points, clustering, point, targets[point])


@inline
def _try_center(sums: Floats, scale: float, shift: float, label: int, scratch: _Scratch) -> None:
    """Makes a centre the target of each point that it is nearest to so far, at a distance of sum * scale - shift."""
    own = pointer(sums)
    costs = pointer(scratch.costs)
    targets = pointer(scratch.targets)
    for point in range(len(sums)):
        distance = own[point] * scale - shift
        is_nearer = distance < costs[point]
        targets[point] = label if is_nearer else targets[point]
        costs[point] = distance if is_nearer else costs[point]


@inline
def _change(points: Points, clustering: _Clustering, point: int, label: int, sign: int) -> float:
    """How a cluster's cost would change if a point came or, with a sign of -1, went."""
    if not clustering.sizes[label]:
        return 0.0
    weight = sign * points.weights[point]
    held = clustering.weights[label]
    pair_sum = clustering.pair_sums[label]
    after = _cluster_cost(pair_sum + weight * clustering.distance_sums[label, point], held + weight, points.on_sphere)
    return after - _cluster_cost(pair_sum, held, points.on_sphere)


@routine
def _find_targets(points: Points, clustering: _Clustering, scratch: _Scratch) -> None:
    """For each point, the other cluster where it would cost least, and that cost. The inner loop runs on vectors."""
    weights = pointer(points.weights)
    labels = pointer(clustering.labels)
    costs = pointer(scratch.costs)
    targets = pointer(scratch.targets)
    for point in range(len(points.weights)):
        costs[point] = np.inf
    for label in range(len(clustering.sizes)):
        held = clustering.weights[label]
        pair_sum = clustering.pair_sums[label]
        before = _cluster_cost(pair_sum, held, points.on_sphere) if clustering.sizes[label] else 0.0
        sums = pointer(clustering.distance_sums[label])
        for point in range(len(points.weights)):
            weight = weights[point]
            cost = _cluster_cost(pair_sum + weight * sums[point], held + weight, points.on_sphere) - before
            is_better = (cost < costs[point]) & (labels[point] != label)
            targets[point] = label if is_better else targets[point]
            costs[point] = cost if is_better else costs[point]


@routine
def _sweep(points: Points, clustering: _Clustering, scratch: _Scratch) -> bool:
    """Moves each point to the cluster where it costs least. Returns whether any moved."""
    _find_targets(points, clustering, scratch)
    moved = False
    for point in range(len(points.weights)):
        own = clustering.labels[point]
        target = scratch.targets[point]
        if clustering.sizes[own] > 1:
            saving = -_change(points, clustering, point, own, -1) * (1 - _ROUNDING)
            # The second test is the one that counts, since earlier moves may have changed the target.
            if scratch.costs[point] < saving and _change(points, clustering, point, target, 1) < saving:
                _move(points, clustering, point, target)
                moved = True
    return moved
