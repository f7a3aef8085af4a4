"""A coreset: a weighted sample of large data, on which seeding and refinement are cheap.

Half of its rows are drawn by their cost at a few rough centres, so that a small far cluster is not missed. The other
half are drawn by weight. That is one heavily oversampled round of k-means||.
"""

import functools

from kflock.algorithms.greedy import greedy_centers
from kflock.algorithms.lloyd import lloyd
from kflock.algorithms.randomness import Use
from kflock.algorithms.sampling import TINY_COST, draw, draw_by_weight
from kflock.arrays import Floats
from kflock.engine import Block, Dataset, Input, Steps
from kflock.kernels import Centers

_ROWS_PER_CENTER = 600  # a mean of so many rows adds about a 600th to its cluster's cost, which Lloyd then takes away
_FEATURES_PER_ROW = 8  # a very wide centre gets a row for each so many features, since sparse rows fill in few
FEWEST_ROWS_PER_CENTER = 20  # whatever the memory: with fewer, refinement fits the sample's noise
# Even a small k gets a share of the data, as long as searching it costs little beside the passes over all rows.
_ROWS_PER_DRAWN_ROW = 50
_FEWEST_ROWS = 40_000  # a pass over fewer is mostly Python
_MOST_ROWS = 100_000  # more no longer change the clusters
_LEAST_SHRINKING = 3  # a coreset costs two passes, and does not repay them unless it is this many times smaller
_SPARE_ROOM = 1.25  # the number drawn is random, and rests on an estimate of the mean cost

# The rough centres only tell far rows from usual ones, so they are few and quickly found.
_ROUGH_CENTERS = 32
_ROUGH_ROWS = 4096
_ROUGH_STEPS = 2


def coreset_rows(source: Input, k: int) -> int:
    """Returns about how many rows a coreset should have, or 0 if the data is small enough to be its own."""
    for_centers = k * max(_ROWS_PER_CENTER, source.shape[1] // _FEATURES_PER_ROW)
    share_of_data = min(max(source.shape[0] // _ROWS_PER_DRAWN_ROW, _FEWEST_ROWS), _MOST_ROWS)
    affordable = min(max(for_centers, share_of_data), source.affordable_rows)
    rows = max(affordable, FEWEST_ROWS_PER_CENTER * k)
    return rows if source.shape[0] > _LEAST_SHRINKING * rows else 0


def draw_coreset(data: Dataset, size: int, k: int, total: float, seed: int) -> Steps[Input]:
    """Draws about `size` rows in two passes, weighted so that their costs estimate those of all rows."""
    few = yield from draw_by_weight((seed, Use.ROUGH_CENTERS, 0), min(_ROUGH_ROWS, size), len(data), total)
    sample = few.reweighted()
    seeds = greedy_centers(sample, min(k, _ROUGH_CENTERS), data.metric, (seed, Use.ROUGH_CENTERS, 1))
    with data.in_memory(sample, searches=_ROUGH_STEPS + 1, k=len(seeds)) as small:
        rough = small.run(lloyd(Centers(seeds), data.metric, _ROUGH_STEPS, tol=0))

    mean_cost = rough.inertia / rough.weights.sum() or TINY_COST
    score = functools.partial(_importance, rough.centers, mean_cost)
    total_score = 2 * mean_cost * total  # the costs, and as much again from the mean that is added to each
    drawn = yield from draw((seed, Use.CORESET), int(size * _SPARE_ROOM), size / total_score, score)
    return drawn.reweighted()


def _importance(rough: Centers, mean_cost: float, block: Block) -> Floats:
    costs = block.rows.costs(rough, block.rows.nearest(rough).labels)
    costs += mean_cost
    return costs
