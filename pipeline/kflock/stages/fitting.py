"""One fit, stage by stage, on rows that are already loaded."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from kflock.algorithms.journal import FORGETFUL, Journal, State
from kflock.algorithms.labelling import Sink, assess, label
from kflock.algorithms.lloyd import Fit, Lloyd, Start, filled_to
from kflock.algorithms.medoids import Medoids, find_medoids
from kflock.algorithms.sampling import Use, draw_by_weight, require_weight, total_weight
from kflock.arrays import Floats
from kflock.config import ModelSettings
from kflock.engine import Dataset, Steps, counted
from kflock.progress import Concern, Reporter
from kflock.results.model import Outcome
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.iterate import iterate
from kflock.stages.seed import given_start, seed


class _CountingJournal(Journal):
    """Keeps the count of passes with each state, so that a resumed fit reports what an unbroken one would."""

    def __init__(self, inner: Journal, fitting: Fitting) -> None:
        self._inner, self._fitting = inner, fitting

    def recall(self, name: str) -> State | None:
        if state := self._inner.recall(name):
            self._fitting.passes = int(state["passes"])
        return state

    def record(self, name: str, state: Callable[[], State]) -> None:
        self._inner.record(name, lambda: state() | {"passes": self._fitting.passes})

    def part(self, name: object) -> Journal:
        return _CountingJournal(self._inner.part(name), self._fitting)


class Fitting:
    """Run the steps of `seed`, `iterate` and `label`, in that order. `given` centres are in the input's units."""

    def __init__(
        self,
        data: Dataset,
        model: ModelSettings,
        preparation: Preparation,
        given: Floats | None,
        reporter: Reporter,
        journal: Journal = FORGETFUL,
    ) -> None:
        self._data, self._model, self._preparation, self._given = data, model, preparation, given
        self._reporter, self._journal, self._stack = reporter, _CountingJournal(journal, self), ExitStack()
        self.passes = 0  # over all rows
        self._fitted = data  # or a sample of it
        self._starts: list[Start] = []
        self._fit: Fit | None = None
        self._medoids: Medoids | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    @property
    def _only_labels(self) -> bool:
        return self._given is not None and self._model.max_iter == 0 and not self._model.medoids

    def _count(self) -> None:
        self.passes += 1

    def _on[T](self, data: Dataset, steps: Steps[T]) -> Steps[T]:
        """Passes over all rows are left to the caller, who may share them with other fits."""
        return (yield from counted(steps, self._count)) if data is self._data else data.run(steps)

    def seed(self) -> Steps[None]:
        self._reporter.stage("seed")
        data, model = self._data, self._model
        if model.sample and model.sample < len(data) and not self._only_labels:
            total = yield from self._on(data, total_weight(data))
            sample = yield from self._on(data, draw_by_weight((model.seed, Use.SAMPLE), model.sample, len(data), total))
            require_weight(len(sample), data.metric)
            self._fitted = self._stack.enter_context(data.local(sample.stand_in(), scans=20))
        if self._given is None:
            self._starts = yield from self._on(self._fitted, seed(self._fitted, model, self._reporter, self._journal))
        else:
            self._starts = [given_start(self._preparation.prepare_centers(self._given, data.metric), data, model.k)]

    def iterate(self) -> Steps[None]:
        self._reporter.stage("iterate")
        data, model = self._data, self._model
        if self._only_labels:
            self._fit = Lloyd(self._starts[0].centers, data.metric).fit
            return
        fit = yield from self._on(
            self._fitted, iterate(self._fitted, self._starts, model, self._reporter, self._journal)
        )
        if fit.distinct:
            rows = "the input has" if self._fitted is data else "the sample has"
            message = (
                f"k is {model.k}, but {rows} only {fit.distinct} distinct rows. The spare centres repeat the first."
            )
            self._reporter.warn(message, Concern.CONVERGENCE)
        elif model.max_iter and not fit.converged:
            self._reporter.warn(f"Stopped at max_iter={model.max_iter}, before converging.", Concern.CONVERGENCE)
        if model.medoids:
            self._medoids = yield from self._on(data, find_medoids(fit.centers.values, data.metric, self._reporter))
            fit = fit.followed_by(self._medoids.fit)
        elif self._fitted is not data and self._given is None:  # numbering needs the weights of all rows
            fit = fit.followed_by((yield from self._on(data, assess(fit.centers.values, data.metric))))
        self._fit = fit

    def label(self, sink: Sink | None) -> Steps[tuple[Outcome, Any]]:
        """Also gives the sum of what the sink returned."""
        data, fit, preparation = self._data, self._fit, self._preparation
        assert fit is not None
        order = np.arange(len(fit.centers)) if self._given is not None else np.argsort(-fit.weights, kind="stable")
        stored = filled_to(self._model.k, preparation.restore_centers(fit.centers.values[order], data.metric))
        if self._only_labels and not data.metric.normalised:
            stored = np.array(self._given)
        centers = fit.centers.renumbered(order, preparation.prepare_centers(stored, data.metric))
        totals = yield from self._on(data, label(centers, sink, fit.track))
        if left_out := len(data) - int(totals.sizes.sum()):
            reasons = [
                *preparation.reasons_to_leave_out,
                *[f"{data.metric.left_out}, with no direction"] * data.metric.normalised,
            ]
            rows = "1 row is" if left_out == 1 else f"{left_out:,} rows are"
            self._reporter.warn(f"{rows} left out with label -1: {', or '.join(reasons)}.", Concern.DATA)
        outcome = Outcome(
            centers=stored,
            sizes=totals.sizes,
            weights=totals.weights,
            costs=totals.costs,
            inertia=float(totals.costs.sum()),
            n_iter=fit.iterations,
            converged=fit.converged,
            passes=self.passes,
            history=[inertia * data.metric.cost_factor for inertia in fit.history],
            medoid_rows=None if self._medoids is None else filled_to(self._model.k, self._medoids.rows[order]),
        )
        return outcome, totals.sunk
