"""Mini-batch k-means (Sculley 2010). Batches are drawn from all blocks at once, so sorted rows do no harm."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

from kflock.algorithms.journal import Journal, State
from kflock.algorithms.sampling import Key, draw_by_weight, stream
from kflock.arrays import Floats
from kflock.engine import Block, Dataset, Input, Pass, Steps
from kflock.kernels import Centers, Tally
from kflock.kernels.tally import COST, WEIGHT
from kflock.metrics import Metric
from kflock.progress import Reporter

_SMOOTHING = 0.3  # the newest batch's part in the estimate


def default_batch_size(k: int) -> int:
    return max(32 * k, 256)


def drawn_rows(source: Input, k: int, batch_size: int | None) -> int:
    """How many rows one pass draws, to be used up batch by batch."""
    batch = batch_size or default_batch_size(k)
    return min(max(min(max(800 * k, 1 << 14), source.roomy_sample) // batch, 1) * batch, source.shape[0])


def _tally_block(centers: Centers, block: Block) -> Tally:
    return block.rows.tally(centers, None, block.rows.nearest(centers), block.weights)


class RunningMeans:
    """Centres that are each the mean of all the rows they ever won."""

    def __init__(self, centers: Floats, weights: Floats, metric: Metric) -> None:
        """The first centres count as rows of these weights."""
        self.centers, self.weights, self.sums, self._metric = centers, weights, centers * weights[:, None], metric

    def step(self) -> Steps[tuple[float, float]]:
        """Returns the batch's cost for each unit of weight, before the move, and what the move saves of that."""
        centers = Centers(self.centers)
        tally: Tally = yield Pass(functools.partial(_tally_block, centers))
        tally.sums.add_to(self.sums)
        self.weights = self.weights + tally.facts[:, WEIGHT]
        facts = tally.facts.copy()
        facts[:, WEIGHT], facts[:, COST] = self.weights, 0
        self.centers = centers.recentered(self.sums, facts, tally.facts, self._metric).values
        return tally.facts[:, COST].sum() / (tally.facts[:, WEIGHT].sum() or 1), -facts[:, COST].sum() / (
            self.weights.sum() or 1
        )


@dataclass
class Course:
    """How far a mini-batch run has come."""

    means: RunningMeans
    rows_seen: int = 0
    cost: float = math.nan  # both smoothed, and for each unit of weight
    saving: float = math.nan
    history: list[float] = field(default_factory=list)  # the estimated inertia after each draw
    converged: bool = False

    def state(self) -> State:
        means = {"centers": self.means.centers, "weights": self.means.weights, "sums": self.means.sums}
        return {**means, "rows_seen": self.rows_seen, "cost": self.cost, "saving": self.saving, "history": self.history}

    def restore(self, state: State) -> None:
        self.means.centers, self.means.weights, self.means.sums = state["centers"], state["weights"], state["sums"]
        self.rows_seen, self.history = int(state["rows_seen"]), state["history"].tolist()
        self.cost, self.saving = float(state["cost"]), float(state["saving"])

    def smooth(self, cost: float, saving: float) -> None:
        if math.isnan(self.cost):
            self.cost, self.saving = cost, saving
        self.cost += _SMOOTHING * (cost - self.cost)
        self.saving += _SMOOTHING * (saving - self.saving)


def minibatch(
    data: Dataset,
    means: RunningMeans,
    total: float,
    batch_size: int | None,
    max_epochs: int,
    tol: float,
    key: Key,
    reporter: Reporter,
    journal: Journal,
) -> Steps[Course]:
    k, course = len(means.centers), Course(means)
    batch, size = batch_size or default_batch_size(k), drawn_rows(data.source, k, batch_size)
    if state := journal.recall("minibatch"):
        course.restore(state)
    while course.rows_seen < max_epochs * len(data) and not course.converged:
        if course.history:  # before the first pass there is no work to keep
            journal.record("minibatch", course.state)
        turn = len(course.history)
        drawn = (yield from draw_by_weight((*key, turn), size, len(data), total)).stand_in()
        order = stream(*key, turn).permutation(drawn.shape[0])
        for rows in np.array_split(order, max(len(order) // batch, 1)):
            weights = drawn.weights[rows] * (size / len(data))  # so that an epoch weighs as much as the data
            with data.local(Input(drawn.values[rows], weights, checked=False), scans=1) as few:
                course.smooth(*few.run(means.step()))
            course.rows_seen += -(-size * len(rows) // len(order))
            course.converged = tol > 0 and course.saving <= tol * course.cost
            if course.converged or course.rows_seen >= max_epochs * len(data):
                break
        course.history.append(course.cost * total)
        reporter.step(course.rows_seen // len(data), max_epochs, course.cost * total * data.metric.cost_factor)
    return course
