"""A weighted summary of large data: small enough to think on, and drawn so that a small far cluster is not missed."""

import functools

from kflock.algorithms.districts import is_divided
from kflock.algorithms.lloyd import Lloyd
from kflock.algorithms.sampling import Use, draw, draw_by_weight
from kflock.algorithms.seeding import greedy_centers
from kflock.arrays import Floats
from kflock.engine import Block, Dataset, Input, Steps
from kflock.kernels import Centers

_ROUGH_CENTERS, _ROUGH_ROWS = 32, 4096


def summary_rows(source: Input, k: int) -> int:
    """About how many rows a summary has; 0 if the data is small enough to be its own."""
    if is_divided(source, k):  # it serves only to draw the first centres from
        return 8 * k if source.shape[0] > 12 * k else 0
    wanted = max(max(600, source.shape[1] // 8) * k, min(max(source.shape[0] // 50, 40_000), 100_000))
    rows = max(min(wanted, source.roomy_sample), 20 * k)
    return rows if source.shape[0] > 3 * rows else 0


def _importance(rough: Centers, mean_cost: float, block: Block) -> Floats:
    costs = block.rows.costs(rough, block.rows.nearest(rough).labels)
    costs += mean_cost
    return costs


def summarise(data: Dataset, k: int, total: float, seed: int) -> Steps[Input]:
    """One heavily oversampled k-means|| round: half the rows are drawn by cost at rough centres, half by weight."""
    size = summary_rows(data.source, k)
    glimpse = (yield from draw_by_weight((seed, Use.ROUGH, 0), min(_ROUGH_ROWS, size), len(data), total)).stand_in()
    seeds = greedy_centers(glimpse, min(k, _ROUGH_CENTERS), data.metric, (seed, Use.ROUGH, 1))
    with data.local(glimpse, scans=3, k=len(seeds)) as few:
        rough = few.run(Lloyd(seeds, data.metric).run(max_iter=2, tol=0))
    mean_cost = rough.inertia / rough.weights.sum() or 1e-150  # with no cost in sight, any row that has some is drawn
    score = functools.partial(_importance, rough.centers, mean_cost)
    sample = yield from draw((seed, Use.SUMMARY), size * 5 // 4, size / (2 * mean_cost * total), score)
    return sample.stand_in()
