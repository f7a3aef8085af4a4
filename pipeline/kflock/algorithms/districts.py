"""Refinement for thousands of centres, where one pass is too dear to spend on a search.

Neighbouring centres form a district, which is refined alone with the rows that lie in it.
"""

import functools

import numpy as np

from kflock.algorithms.lloyd import Lloyd, Start, filled_to
from kflock.algorithms.refine import refine
from kflock.algorithms.sampling import Key, draw
from kflock.algorithms.seeding import greedy_centers
from kflock.arrays import Floats, Labels
from kflock.engine import Block, Dataset, Input, Steps
from kflock.kernels import Centers, make_rows
from kflock.progress import SILENT, Reporter

_DISTRICT_CENTERS, _FEWEST_DISTRICTS = 256, 8
_DEAR_PASS = 1e11  # rows x centres x features
_MOST_DRAWS, _DISTRICT_STEPS = 6, 5


def is_divided(source: Input, k: int) -> bool:
    """Districts trade no centres, which costs a percent or so: they are for when a whole search would take minutes."""
    rows = min(source.shape[0], max(20 * k, source.roomy_sample))
    return k > _DISTRICT_CENTERS * _FEWEST_DISTRICTS and rows * k * (source.row_cells + 32) > _DEAR_PASS


def district_rows(source: Input, k: int) -> int:
    """How many rows one pass draws."""
    return max(20 * k, min(100 * k, source.roomy_sample))


def _importance(capitals: Centers, wanted: Labels, mean_cost: float, block: Block) -> Floats:
    """Cost counts, so that a few far rows are drawn and keep their centre."""
    districts = block.rows.nearest(capitals).labels
    return np.asarray(np.isin(districts, wanted) * (block.rows.costs(capitals, districts) + mean_cost))


def refine_by_district(data: Dataset, centers: Floats, max_iter: int, key: Key, reporter: Reporter) -> Steps[Start]:
    k, metric, size = len(centers), data.metric, district_rows(data.source, len(centers))
    seeds, count = Input(centers, np.ones(k), checked=False), k // _DISTRICT_CENTERS
    with data.local(seeds, scans=6, k=count) as few:
        division = few.run(Lloyd(greedy_centers(seeds, count, metric, key), metric).run(max_iter=5, tol=0))
    capitals, mean_cost = division.centers, division.inertia / k or 1e-150
    homes = make_rows(centers, metric).nearest(capitals).labels
    start, inertia, peopled = Start(centers.copy(), np.zeros(k)), 0.0, np.unique(homes)
    draws = min(-(-5 * len(data) // (4 * size)), _MOST_DRAWS, len(peopled))
    for turn, wanted in enumerate(np.array_split(peopled, draws)):
        score = functools.partial(_importance, capitals, wanted, mean_cost)
        drawn = (yield from draw((*key, turn), size, score=score)).stand_in()
        districts = make_rows(drawn.values, metric).nearest(capitals).labels
        for district in np.intersect1d(wanted, districts).tolist():
            own, rows = np.flatnonzero(homes == district), np.flatnonzero(districts == district)
            with data.local(Input(drawn.values[rows], drawn.weights[rows], checked=False), 40, len(own)) as few:
                steps = min(max_iter, _DISTRICT_STEPS)
                fit = few.run(refine(few, centers[own], len(rows), steps, (*key, turn, district), SILENT))
            start.centers[own] = filled_to(len(own), fit.centers.values)
            start.weights[own[: len(fit.centers)]] = fit.weights * min(draws * size / len(data), 1)
            inertia += fit.inertia
        reporter.step(turn + 1, draws, inertia * draws / (turn + 1) * metric.cost_factor)
    return start
