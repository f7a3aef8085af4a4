"""Mini-batch k-means (Sculley 2010). Batches are drawn from all blocks at once, so sorted rows do no harm."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from kflock.algorithms.checkpointing import Checkpointer, State
from kflock.algorithms.fit import Fit, Start, filled_to
from kflock.algorithms.labelling import assess
from kflock.algorithms.lloyd import lloyd
from kflock.algorithms.randomness import Key, random_stream
from kflock.algorithms.sampling import draw_by_weight, total_weight
from kflock.arrays import Floats
from kflock.engine import Block, Dataset, Input, Needs, Pass, Steps
from kflock.kernels import Centers, ClusterDelta, ClusterStatistics, move_to_means
from kflock.metrics import Metric
from kflock.progress import Reporter

_BATCH_ROWS_PER_CENTER = 32  # so that nearly every centre wins some rows in every batch
_SMALLEST_BATCH = 256  # rows: a smaller one is mostly Python
# One pass draws the rows of many batches, since it reads all rows however few it takes.
_DRAWN_ROWS_PER_CENTER = 800  # 25 batches, after which most runs have converged
_FEWEST_DRAWN_ROWS = 1 << 14  # so that a small k, with its small batches, also needs few passes
_SMOOTHING = 0.3  # the newest batch's part in an estimate, so that about three batches must agree to stop
_MOST_RESTARTING_STEPS = 10  # one nearly always fills every empty cluster


class RunningMeans:
    """Centres that are each the mean of all the rows they ever won. The first ones count as rows of their weights."""

    def __init__(self, centers: Floats, weights: Floats, metric: Metric) -> None:
        self.centers = centers
        self.weights = weights
        self.sums = centers * weights[:, None]
        self._metric = metric

    def step(self) -> Steps[tuple[float, float]]:
        """Takes in a data set as one batch. Returns its mean cost before the move, and what the move saves of that."""
        centers = Centers(self.centers)
        batch: ClusterDelta = yield Pass(functools.partial(_block_delta, centers))
        batch.sums.add_to(self.sums)
        self.weights = self.weights + batch.statistics.weight
        totals = ClusterStatistics(batch.statistics.records.copy())
        totals.weight[:] = self.weights
        means, savings = move_to_means(centers, self.sums, totals, batch.statistics, self._metric)
        self.centers = means.values
        cost = batch.statistics.cost.sum() / (batch.statistics.weight.sum() or 1)
        return cost, savings.sum() / (self.weights.sum() or 1)


def _block_delta(centers: Centers, block: Block) -> ClusterDelta:
    return block.rows.cluster_delta(centers, None, block.rows.nearest(centers).labels, block.weights)


@dataclass
class _Progress:
    """How far a mini-batch run has come."""

    means: RunningMeans
    rows_seen: int = 0
    cost: float = math.nan  # both smoothed, and for each unit of weight
    saving: float = math.nan
    history: list[float] = field(default_factory=list)  # the estimated inertia after each draw

    def as_state(self) -> State:
        """Returns what a checkpoint holds."""
        means = {"centers": self.means.centers, "weights": self.means.weights, "sums": self.means.sums}
        return {**means, "rows_seen": self.rows_seen, "cost": self.cost, "saving": self.saving, "history": self.history}

    @staticmethod
    def from_state(state: State, metric: Metric) -> _Progress:
        """Returns the progress that a checkpoint holds."""
        means = RunningMeans(state["centers"], state["weights"], metric)
        means.sums = state["sums"]
        estimates = float(state["cost"]), float(state["saving"])
        return _Progress(means, int(state["rows_seen"]), *estimates, state["history"].tolist())

    def smooth(self, cost: float, saving: float) -> None:
        """Moves the estimates towards one batch's figures."""
        if math.isnan(self.cost):
            self.cost = cost
            self.saving = saving
        self.cost += _SMOOTHING * (cost - self.cost)
        self.saving += _SMOOTHING * (saving - self.saving)


def _batch_rows(k: int, batch_size: int | None) -> int:
    return batch_size or max(_BATCH_ROWS_PER_CENTER * k, _SMALLEST_BATCH)


def minibatch_needs(source: Input, k: int, batch_size: int | None) -> Needs:
    """Returns the needs of one run, which holds the whole batches that one pass draws."""
    batch = _batch_rows(k, batch_size)
    wanted = min(max(_DRAWN_ROWS_PER_CENTER * k, _FEWEST_DRAWN_ROWS), source.affordable_rows)
    return Needs(k, held_rows=min(max(wanted // batch, 1) * batch, source.shape[0]))


def minibatch(
    data: Dataset,
    start: Start,
    batch_size: int | None,
    max_epochs: int,
    tol: float,
    key: Key,
    reporter: Reporter,
    checkpointer: Checkpointer,
) -> Steps[Fit]:
    """Runs mini-batch steps until one saves less than the share `tol` of the cost. Its iterations count epochs."""
    k = len(start.centers)
    batch_rows = _batch_rows(k, batch_size)
    drawn_rows = minibatch_needs(data.source, k, batch_size).held_rows
    total = yield from total_weight(data)
    state = checkpointer.load("minibatch")
    progress = _Progress.from_state(state, data.metric) if state else _Progress(RunningMeans(*start, data.metric))

    converged = False
    most_rows = max_epochs * len(data)
    while progress.rows_seen < most_rows and not converged:
        if progress.history:  # before the first pass there is no work to keep
            checkpointer.save("minibatch", progress.as_state)
        turn = len(progress.history)
        drawn = (yield from draw_by_weight((*key, turn), drawn_rows, len(data), total)).reweighted()
        order = random_stream(*key, turn).permutation(drawn.shape[0])
        for rows in np.array_split(order, max(len(order) // batch_rows, 1)):
            weights = drawn.weights[rows] * (drawn_rows / len(data))  # so that an epoch weighs as much as the data
            with data.in_memory(Input(drawn.values[rows], weights, needs_check=False), searches=1) as batch:
                progress.smooth(*batch.run(progress.means.step()))
            progress.rows_seen += math.ceil(drawn_rows * len(rows) / len(order))
            converged = tol > 0 and progress.saving <= tol * progress.cost
            if converged or progress.rows_seen >= most_rows:
                break
        progress.history.append(progress.cost * total)
        reporter.step(progress.rows_seen // len(data), max_epochs, progress.history[-1] * data.metric.cost_factor)

    fit = yield from _without_empty_clusters(progress.means.centers, data.metric)
    return replace(
        fit,
        history=[*progress.history, fit.inertia],
        iterations=math.ceil(progress.rows_seen / len(data)),
        converged=converged or fit.distinct_rows is not None,
    )


def _without_empty_clusters(centers: Floats, metric: Metric) -> Steps[Fit]:
    """Returns the fit of these centres, after Lloyd steps if any wins no row: no batch restarts such a centre."""
    fit = yield from assess(centers, metric)
    for _ in range(_MOST_RESTARTING_STEPS):
        if fit.weights.all() or fit.distinct_rows is not None:
            break
        fit = yield from lloyd(Centers(filled_to(len(centers), fit.centers.values)), metric, max_iter=1, tol=0)
    return fit
