"""How many passes refinement may take. That depends only on the shape, k and `max_iter`, and never on a clock."""

from typing import NamedTuple

import numpy as np

from kflock.engine import Input

_WORK = 3e11  # multiply-adds for a whole refinement, before bounds spare any: some seconds on two cores
_FIXED_CENTERS = 32  # reading and summing a row cost about as much as so many more centres
_FIXED_FEATURES = 32  # comparing a score costs about as much as so many more features
_FEWEST_PASSES = 48  # a few breaths, however dear a pass is: the first gain most
_MOST_PASSES = 2000  # however cheap: each also costs its Python
_PASSES_PER_ITERATION = 8  # of max_iter, so that a user in a hurry can cut refinement short too
_FEWEST_HURRIED_PASSES = 12  # even then, enough for one breath

_SPARSE_SLOWDOWN = 12  # each cell of a sparse row is a trip to memory, and no bound spares any
_CENTER_CELL_WORK = 250  # for each cell of the dense centres, which may be far more than the rows have
_FEWEST_SPARSE_PASSES = _FEWEST_PASSES // 2

_GROWING_STEPS = 12  # twins need only come far enough apart to show whether they are of use
_SETTLING_STEPS = 30  # more, since this inertia decides whether the breath is kept
_RUNS_PER_BUDGET = 12  # no one run of Lloyd may take more than this part of the passes
_FEWEST_STEPS = 3  # twins start side by side, and take a few steps to part


class Effort(NamedTuple):
    """The limits of one refinement."""

    passes: int  # no breath starts after so many
    growing_steps: int  # of Lloyd, after centres are added
    settling_steps: int  # of Lloyd, with k centres


def plan_effort(source: Input, k: int, max_iter: int) -> Effort:
    """Returns the limits for refining k centres on these rows."""
    passes = min(_affordable_passes(source, k), max(_PASSES_PER_ITERATION * max_iter, _FEWEST_HURRIED_PASSES))
    most_steps = max(passes // _RUNS_PER_BUDGET, _FEWEST_STEPS)
    return Effort(passes, min(_GROWING_STEPS, most_steps), min(_SETTLING_STEPS, most_steps))


def search_work(rows: int, k: int, source: Input) -> int:
    """Estimates the multiply-adds of scoring so many of an input's rows against k centres."""
    return rows * k * (source.row_cells + _FIXED_FEATURES)


def _affordable_passes(source: Input, k: int) -> int:
    row_work = search_work(source.shape[0], k + _FIXED_CENTERS, source)
    passes = int(np.clip(_WORK / row_work, _FEWEST_PASSES, _MOST_PASSES))
    if not source.sparse:
        return passes
    sparse_work = _SPARSE_SLOWDOWN * (row_work + _CENTER_CELL_WORK * k * source.shape[1])
    return max(passes * row_work // sparse_work, _FEWEST_SPARSE_PASSES)
