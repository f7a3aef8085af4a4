"""Refinement for thousands of centres, where one pass is too dear to spend on a search.

The centres are themselves clustered into groups of neighbours. Each group is refined alone, on a sample of the rows
that lie nearest its group centre.
"""

import functools
import math

import numpy as np

from kflock.algorithms.coreset import FEWEST_ROWS_PER_CENTER
from kflock.algorithms.effort import search_work
from kflock.algorithms.fit import Fit, Start, filled_to
from kflock.algorithms.greedy import greedy_centers
from kflock.algorithms.lloyd import lloyd
from kflock.algorithms.randomness import Key
from kflock.algorithms.refine import refine
from kflock.algorithms.sampling import TINY_COST, draw
from kflock.arrays import Floats, Labels
from kflock.engine import Block, Dataset, Input, Needs, Steps
from kflock.kernels import Centers, make_rows
from kflock.progress import SILENT, Reporter

_CENTERS_PER_GROUP = 256  # enough that most centres have all their neighbours in their own group
_FEWEST_GROUPS = 8  # fewer would save too little to make up for their borders
_DEAR_PASS = 1e11  # multiply-adds: even the shortest refinement of all centres at once would then take minutes
_GROUPING_STEPS = 5  # of Lloyd: groups need only be compact, not the best
_GROUP_MAX_ITER = 5  # sets each group's effort to a few breaths, which gain most
_GROUP_SEARCHES = 40  # about as many passes as that allows

_MOST_ROWS_PER_CENTER = 100  # in one draw, where the memory allows more than the fewest
_SPARE_ROOM = 1.25  # draws have room for this many times the rows, since the groups differ in size
_MOST_DRAWS = 6  # each is a pass over all rows

_SEEDING_ROWS_PER_CENTER = 8  # in the coreset, which here serves only to draw first centres from
_LEAST_SHRINKING = 1.5  # for even that coreset to repay its passes


def needs_groups(source: Input, k: int) -> bool:
    """Says whether to refine by groups. No centre then moves to another group, which costs a percent or so."""
    rows = min(source.shape[0], max(FEWEST_ROWS_PER_CENTER * k, source.affordable_rows))
    return k > _CENTERS_PER_GROUP * _FEWEST_GROUPS and search_work(rows, k, source) > _DEAR_PASS


def seeding_coreset_rows(source: Input, k: int) -> int:
    """Returns how many rows to seed on before a refinement by groups, or 0 for all of them."""
    rows = _SEEDING_ROWS_PER_CENTER * k
    return rows if source.shape[0] > _LEAST_SHRINKING * rows else 0


def group_refining_needs(source: Input, k: int) -> Needs:
    """Returns the needs of one refinement by groups, which holds the rows of one draw."""
    affordable = min(_MOST_ROWS_PER_CENTER * k, source.affordable_rows)
    return Needs(k, held_rows=max(FEWEST_ROWS_PER_CENTER * k, affordable))


def refine_by_group(data: Dataset, centers: Floats, max_iter: int, key: Key, reporter: Reporter) -> Steps[Start]:
    """Refines each group of the centres. One pass draws the rows for several groups."""
    k = len(centers)
    grouping = _cluster_centers(data, centers, key)
    group_centers = grouping.centers
    mean_cost = grouping.inertia / k or TINY_COST
    group_of_center = make_rows(centers, data.metric).nearest(group_centers).labels
    groups = np.unique(group_of_center)

    size = group_refining_needs(data.source, k).held_rows
    draws = min(math.ceil(_SPARE_ROOM * len(data) / size), _MOST_DRAWS, len(groups))
    share_drawn = min(draws * size / len(data), 1)
    refined = Start(centers.copy(), np.zeros(k))
    inertia = 0.0
    for turn, wanted in enumerate(np.array_split(groups, draws)):
        score = functools.partial(_importance, group_centers, wanted, mean_cost)
        drawn = (yield from draw((*key, turn), size, score=score)).reweighted()
        group_of_row = make_rows(drawn.values, data.metric).nearest(group_centers).labels
        for group in np.intersect1d(wanted, group_of_row).tolist():
            members = np.flatnonzero(group_of_center == group)
            rows = np.flatnonzero(group_of_row == group)
            sample = Input(drawn.values[rows], drawn.weights[rows], needs_check=False)
            fit = _refine_group(data, sample, centers[members], max_iter, (*key, turn, group))
            refined.centers[members] = filled_to(len(members), fit.centers.values)
            refined.weights[members[: len(fit.centers)]] = fit.weights * share_drawn
            inertia += fit.inertia
        reporter.step(turn + 1, draws, inertia * draws / (turn + 1) * data.metric.cost_factor)
    return refined


def _cluster_centers(data: Dataset, centers: Floats, key: Key) -> Fit:
    count = len(centers) // _CENTERS_PER_GROUP
    as_rows = Input(centers, np.ones(len(centers)), needs_check=False)
    seeds = greedy_centers(as_rows, count, data.metric, key)
    with data.in_memory(as_rows, searches=_GROUPING_STEPS + 1, k=count) as small:
        return small.run(lloyd(Centers(seeds), data.metric, _GROUPING_STEPS, tol=0))


def _refine_group(data: Dataset, sample: Input, centers: Floats, max_iter: int, key: Key) -> Fit:
    with data.in_memory(sample, _GROUP_SEARCHES, len(centers)) as small:
        return small.run(refine(small, centers, len(small), min(max_iter, _GROUP_MAX_ITER), key, SILENT))


def _importance(group_centers: Centers, wanted: Labels, mean_cost: float, block: Block) -> Floats:
    """Scores the rows of the wanted groups. Cost counts, so that a few far rows are drawn and keep their centre."""
    groups = block.rows.nearest(group_centers).labels
    return np.where(np.isin(groups, wanted), block.rows.costs(group_centers, groups) + mean_cost, 0.0)
