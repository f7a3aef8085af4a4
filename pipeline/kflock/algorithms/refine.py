"""Refinement: a search for better centres than Lloyd alone would reach from the seeds.

It first runs Lloyd. Then clear-cut clusters get nothing more, a small table gets a swap search (`swapping`), and
anything else gets breathing (`breathing`). It normally runs on a coreset.
"""

from kflock.algorithms.breathing import SETTLING_TOL, breathe, patience_for
from kflock.algorithms.effort import plan_effort
from kflock.algorithms.fit import Fit, filled_to
from kflock.algorithms.lloyd import lloyd, lloyd_keeping_k
from kflock.algorithms.randomness import Key
from kflock.algorithms.swapping import has_few_rows, swap_rows
from kflock.arrays import Floats
from kflock.engine import Dataset, Needs, Steps
from kflock.kernels import Centers
from kflock.progress import Reporter

REFINING_NEEDS = Needs(searches=12)  # at least: enough to make every cache worth its cost
# The swap seeding has already searched among whole micro-clusters. If Lloyd then gains a smaller share than this, those
# did not straddle the clusters' borders, so there is nothing more to find.
_CLEAR_CUT = 1e-3
_POLISHING_TOL = 2e-5  # a fifth of the default: steps on a coreset are cheap, and spare passes over all rows


def refine(
    data: Dataset, centers: Floats, all_rows: int, max_iter: int, key: Key, reporter: Reporter, from_swaps: bool = False
) -> Steps[Fit]:
    """Returns the best fit that a search from these centres finds. Its Lloyd runs are short, and need not converge.

    `data` stands for `all_rows` rows, and the search is longer the more they are. `from_swaps` says that a swap
    search found the centres.
    """
    k = len(centers)
    metric = data.metric
    effort = plan_effort(data.source, k, max_iter)
    fit = yield from lloyd_keeping_k(Centers(centers), metric, effort.settling_steps, SETTLING_TOL)
    if k == 1 or fit.inertia == 0:
        return fit
    if from_swaps and fit.history[0] < fit.inertia * (1 + _CLEAR_CUT):
        return fit
    if has_few_rows(data.source, k):
        swapped = yield from swap_rows(data, fit, effort.passes, key)
        return (yield from lloyd(Centers(filled_to(k, swapped)), metric, effort.settling_steps, SETTLING_TOL))

    fit = yield from breathe(fit, metric, effort, patience_for(all_rows, len(data)), key, reporter)
    if all_rows == len(data):  # the iterate stage takes the last steps, on these very rows
        return fit
    return (yield from lloyd(fit.centers, metric, effort.settling_steps, _POLISHING_TOL, fit.run_id))
