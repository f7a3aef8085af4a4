"""Greedy k-means++ (Arthur and Vassilvitskii 2007) on weighted rows in memory."""

import math

import numpy as np

from kflock.algorithms.randomness import Key, random_stream
from kflock.arrays import Floats, Indices
from kflock.engine import Input
from kflock.kernels import Centers, Workload, make_rows, pick_greedily
from kflock.metrics import Metric

# Candidates for several centres are drawn and searched at once. In a large batch, the first picks make more stale.
_BATCHES = 8  # into which k is divided
_SMALLEST_BATCH = 8  # centres: a search costs nearly as much for fewer
_LARGEST_BATCH = 64  # centres: past that, a search gains nothing more from its size


def greedy_centers(source: Input, k: int, metric: Metric, key: Key, care: int = 1) -> Floats:
    """Picks k rows as centres, or all the distinct ones if they are fewer. `care` multiplies the trials for each."""
    rng = random_stream(*key)
    count = source.shape[0]
    trials = care * (2 + int(math.log(k)))  # as scikit-learn has it
    batch = min(max(k // _BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH)
    rows = make_rows(source.values, metric, Workload(count, batch * trials, searches=1 + k // batch))

    picked = _draw(rng, source.weights, 1)
    costs = rows.costs(Centers(rows.points(picked)), np.zeros(count, np.int32))
    while len(picked) < k and (scores := source.weights * costs).any():
        missing = k - len(picked)
        wanted = min(math.ceil(len(picked) / 2), batch, missing)  # few at first, while each pick changes most costs
        candidates = _draw(rng, scores, trials * wanted)
        pairs = rows.pairs_under(Centers(rows.points(candidates)), costs)
        thresholds = rng.random(len(candidates)) * costs[candidates]
        thresholds[:trials] = 0  # nothing is picked before these are tried, so they are never stale
        more = pick_greedily(candidates, thresholds, pairs, source.weights, costs, trials, missing)
        picked = np.concatenate([picked, more])
    return rows.points(picked)


def _draw(rng: np.random.Generator, scores: Floats, size: int) -> Indices:
    """Draws rows by their scores, with replacement."""
    ends = scores.cumsum()
    last_with_score = ends.searchsorted(ends[-1])
    return np.asarray(ends.searchsorted(rng.random(size) * ends[-1], "right").clip(max=last_with_score))
