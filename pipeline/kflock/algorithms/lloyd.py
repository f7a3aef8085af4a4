"""Lloyd's iteration. Blocks report only the rows that moved, and the totals are kept here."""

import functools
import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kflock.algorithms.empty import Costliest, costliest_rows
from kflock.algorithms.journal import FORGETFUL, Journal, State
from kflock.algorithms.sampling import require_weight
from kflock.algorithms.tracking import assignment
from kflock.arrays import Floats, Indices
from kflock.engine import Block, Pass, Steps
from kflock.kernels import Centers, Tally
from kflock.kernels.tally import COST, FACTS, ROWS, WEIGHT, add_changes
from kflock.metrics import Metric
from kflock.progress import SILENT, Reporter

_CANCELLATION = 1e6  # how many times a total may have passed through it before it is summed afresh


class Start(NamedTuple):
    centers: Floats
    weights: Floats  # of the rows that each centre is already the mean of


@dataclass
class Fit:
    """Centres, and their clusters' totals. Inertia here is a sum of squared distances, whatever the metric."""

    centers: Centers
    facts: Floats
    history: list[float] = field(default_factory=list)  # the inertia at the first centres, then after each update
    converged: bool = False
    distinct: int | None = None  # how many distinct rows there are, if fewer than k
    counted: int | None = None  # iterations, where the history does not tell them
    track: bytes = field(default_factory=lambda: os.urandom(12))

    @property
    def inertia(self) -> float:
        return max(float(self.facts[:, COST].sum()), 0.0)

    @property
    def weights(self) -> Floats:
        return np.where(self.facts[:, ROWS] > 0, self.facts[:, WEIGHT], 0.0)

    @property
    def updates(self) -> int:
        return len(self.history) - 1

    @property
    def iterations(self) -> int:
        return max(self.updates, 0) if self.counted is None else self.counted

    def followed_by(self, later: Fit) -> Fit:
        """This run's course, with a later one's centres and totals."""
        history = self.history + later.history
        return replace(later, history=history, converged=self.converged, counted=self.iterations)


class _Step(NamedTuple):
    changes: Floats  # to the facts
    inertia: float
    empty: int  # clusters
    still: bool  # whether no row moved


def _tally_block(track: bytes, previous: Centers | None, centers: Centers, block: Block) -> Tally:
    before = None if previous is None else assignment(block, track, previous)
    return block.rows.tally(centers, before, assignment(block, track, centers), block.weights)


class Lloyd:
    """One run. With a tolerance of 0 it is the textbook algorithm, step for step."""

    def __init__(self, centers: Floats, metric: Metric) -> None:
        self.fit, self._metric = Fit(Centers(centers), np.zeros((len(centers), FACTS))), metric
        self._previous: Centers | None = None  # the centres that the totals belong to
        self._sums, self._summed_inertia = np.zeros(centers.shape), 0.0

    def run(self, max_iter: int, tol: float, reporter: Reporter = SILENT, journal: Journal = FORGETFUL) -> Steps[Fit]:
        fit = self.fit
        if state := journal.recall("lloyd"):
            self._restore(state)
        while True:
            if fit.history:  # before the first pass there is no work to keep
                journal.record("lloyd", self._state)
            changes, inertia, empty, still = yield from self._assign()
            if fit.history:
                fall = fit.history[-1] - inertia
                fit.converged = still or (not empty and tol > 0 and fall < tol * inertia)
            fit.history.append(inertia)
            reporter.step(fit.updates, max_iter, inertia * self._metric.cost_factor)
            if fit.converged or fit.updates >= max_iter:
                return fit
            self._previous = fit.centers
            fit.centers = fit.centers.recentered(self._sums, fit.facts, changes, self._metric)
            if empty:
                found = yield from costliest_rows(fit.track, self._previous, fit.centers, empty)
                if len(found.seen) < len(fit.centers):
                    return (yield from self._end_on_distinct_rows(self._previous))
                self._restart(self._previous, found)

    def branch(self, kept: Indices, added: Floats) -> Lloyd:
        """A new run from some of these centres and some more. It takes over the bounds, so few centres are scored."""
        centers = self.fit.centers
        run = Lloyd(values := np.concatenate([centers.values[kept], added]), self._metric)
        run.fit.centers, run.fit.track = centers.renumbered(kept, values), self.fit.track
        return run

    def means(self) -> Centers:
        """Where the next step would move the centres."""
        return self.fit.centers.recentered(self._sums, self.fit.facts.copy(), self.fit.facts, self._metric)

    def move_to(self, values: Floats) -> Steps[None]:
        """Take a step to any centres."""
        self.fit.centers = self.fit.centers.renumbered(np.arange(len(values)), values)
        yield from self._assign_afresh()

    def _assign_afresh(self) -> Steps[_Step]:
        self._previous, self._sums[:], self.fit.facts[:] = None, 0, 0
        return (yield from self._assign())

    def _assign(self) -> Steps[_Step]:
        """Bring the totals up to the present centres."""
        fit, previous = self.fit, self._previous
        tally: Tally = yield Pass(
            functools.partial(_tally_block, fit.track, previous, fit.centers), tracks=(fit.track,)
        )
        tally.sums.add_to(self._sums)
        inertia, empty, changed, turnover = add_changes(tally.facts, fit.facts)
        step = _Step(tally.facts, inertia, empty, not changed)
        if previous is None:
            require_weight(len(fit.centers) - empty, self._metric)
            self._summed_inertia = inertia
            return step
        previous.drop_forms()
        # Where so much came and went, a total may be mostly the rounding which that left.
        if turnover > _CANCELLATION or self._summed_inertia > _CANCELLATION * inertia:
            fresh = yield from self._assign_afresh()
            return fresh if changed else step._replace(inertia=fresh.inertia)
        return step

    def _restart(self, previous: Centers, found: Costliest) -> None:
        values, drift, empty = self.fit.centers.values, self.fit.centers.drift, self.fit.facts[:, ROWS] == 0
        assert drift is not None
        values[empty], drift[empty] = found.points(self._metric), np.inf
        self.fit.centers = Centers(values, previous.token, drift)

    def _end_on_distinct_rows(self, labelled_by: Centers) -> Steps[Fit]:
        found = yield from costliest_rows(self.fit.track, labelled_by, labelled_by, len(labelled_by))
        fit = yield from Lloyd(found.points(self._metric), self._metric).run(max_iter=0, tol=0)
        fit.history, fit.converged, fit.distinct = [*self.fit.history, fit.inertia], True, len(fit.centers)
        return fit

    def _state(self) -> State:
        previous = np.empty(0) if self._previous is None else self._previous.values
        totals = {"sums": self._sums, "facts": self.fit.facts, "summed_inertia": self._summed_inertia}
        return {"centers": self.fit.centers.values, "previous": previous, "history": self.fit.history, **totals}

    def _restore(self, state: State) -> None:
        self.fit.centers, self.fit.facts, self.fit.history = (
            Centers(state["centers"]),
            state["facts"],
            state["history"].tolist(),
        )
        self._previous = Centers(state["previous"]) if state["previous"].size else None
        self._sums, self._summed_inertia = state["sums"], float(state["summed_inertia"])


def filled_to(k: int, centers: np.ndarray) -> np.ndarray:
    """Spare centres repeat the first. They attract no row, so Lloyd's first step restarts them."""
    return centers if len(centers) == k else np.concatenate([centers, np.repeat(centers[:1], k - len(centers), axis=0)])
