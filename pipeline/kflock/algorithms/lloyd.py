"""Lloyd's algorithm. Blocks report only the rows that changed cluster, and the driver keeps the running totals."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kflock.algorithms.checkpointing import NO_CHECKPOINTS, Checkpointer, State
from kflock.algorithms.empty_clusters import costliest_rows
from kflock.algorithms.fit import Fit
from kflock.algorithms.run_cache import assign
from kflock.algorithms.sampling import as_points, require_weight
from kflock.arrays import Floats
from kflock.engine import Block, Needs, Pass, RunId, Steps, new_run_id
from kflock.kernels import Centers, ClusterDelta, ClusterStatistics, add_changes, move_to_means
from kflock.metrics import Metric
from kflock.progress import SILENT, Reporter

# How many times a total may have passed through it before it is summed afresh. That leaves ten of sixteen digits.
_MOST_TURNOVER = 1e6


def lloyd_needs(k: int, max_iter: int) -> Needs:
    """Returns the needs of one run, beside its first search."""
    return Needs(k, searches=max_iter)


def lloyd(
    centers: Centers,
    metric: Metric,
    max_iter: int,
    tol: float,
    run_id: RunId | None = None,
    reporter: Reporter = SILENT,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
) -> Steps[Fit]:
    """Runs Lloyd's algorithm, step for step as the textbook has it. `max_iter=0` only sums the clusters.

    It stops when no row moves, or the inertia falls by less than the share `tol`. Data with fewer distinct rows than
    centres gets a fit with one centre on each. Give the `run_id` of the fit that the centres came from, to reuse its
    bounds.
    """
    fit = yield from lloyd_keeping_k(centers, metric, max_iter, tol, run_id, reporter, checkpointer)
    if fit.distinct_rows is None:
        return fit
    exact = yield from lloyd_keeping_k(Centers(fit.distinct_rows), metric, max_iter=0, tol=0)
    history = [*fit.history, exact.inertia]
    return replace(exact, history=history, iterations=len(fit.history), converged=True, distinct_rows=fit.distinct_rows)


def lloyd_keeping_k(
    centers: Centers,
    metric: Metric,
    max_iter: int,
    tol: float,
    run_id: RunId | None = None,
    reporter: Reporter = SILENT,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
) -> Steps[Fit]:
    """Runs as `lloyd` does, but always keeps all the centres: with too few distinct rows, it names them and stops."""
    run_id = run_id or new_run_id()
    totals = None
    history: list[float] = []
    if state := checkpointer.load("lloyd"):
        centers, totals, history = _from_state(state)

    while True:
        if totals is None:
            totals, step = yield from _assign_all(run_id, centers, metric)
        else:
            checkpointer.save("lloyd", functools.partial(_as_state, centers, totals, history))
            totals, step = yield from _reassign(run_id, centers, metric, totals)
        converged = _has_converged(history, step, tol)
        iterations = len(history)
        history.append(step.inertia)
        reporter.step(iterations, max_iter, step.inertia * metric.cost_factor)
        if converged or iterations >= max_iter:
            return Fit(centers, totals.statistics, run_id, history, iterations, converged, totals.sums)

        centers, savings = move_to_means(centers, totals.sums, totals.statistics, step.changes, metric)
        costs = totals.statistics.cost
        costs -= savings
        if step.empty:
            found = yield from costliest_rows(run_id, totals.labelled_by, centers, step.empty)
            if len(found.seen) < len(centers):
                distinct = yield from _distinct_rows(run_id, totals.labelled_by, metric)
                return Fit(centers, totals.statistics, run_id, history, iterations, distinct_rows=distinct)
            empty = np.flatnonzero(totals.statistics.rows == 0)
            centers = centers.with_restarts(empty, as_points(found.values, metric))


def cluster_means(fit: Fit, metric: Metric) -> Centers:
    """Returns where the next step would move the centres of a fit that Lloyd made."""
    assert fit.sums is not None
    means, _ = move_to_means(fit.centers, fit.sums, fit.statistics, fit.statistics, metric)
    return means


class _Totals(NamedTuple):
    """The clusters' running totals. Each step changes the arrays in place."""

    labelled_by: Centers  # the centres that gave the rows their labels
    sums: Floats
    statistics: ClusterStatistics
    fresh_inertia: float  # when they were last summed from all rows


class _Step(NamedTuple):
    """What one pass found."""

    changes: ClusterStatistics
    inertia: float
    empty: int  # clusters
    any_moved: bool


def _has_converged(history: list[float], step: _Step, tol: float) -> bool:
    if not history:
        return False
    if not step.any_moved:
        return True
    fall = history[-1] - step.inertia
    return not step.empty and tol > 0 and fall < tol * step.inertia


def _block_delta(run_id: RunId, previous: Centers | None, centers: Centers, block: Block) -> ClusterDelta:
    # The earlier labels are normally cached. A block that has lost them finds them again from the earlier centres.
    before = None if previous is None else assign(block, run_id, previous).labels
    after = assign(block, run_id, centers).labels
    return block.rows.cluster_delta(centers, before, after, block.weights)


def _assign_all(run_id: RunId, centers: Centers, metric: Metric) -> Steps[tuple[_Totals, _Step]]:
    """Labels every row, and sums the clusters from nothing."""
    delta: ClusterDelta = yield Pass(functools.partial(_block_delta, run_id, None, centers), run_ids=(run_id,))
    sums = np.zeros(centers.values.shape)
    delta.sums.add_to(sums)
    statistics = ClusterStatistics.zeros(len(centers))
    summary = add_changes(statistics, delta.statistics)
    require_weight(len(centers) - summary.empty, metric)
    totals = _Totals(centers, sums, statistics, summary.inertia)
    return totals, _Step(delta.statistics, summary.inertia, summary.empty, any_moved=True)


def _reassign(run_id: RunId, centers: Centers, metric: Metric, totals: _Totals) -> Steps[tuple[_Totals, _Step]]:
    """Labels every row, and changes the totals by those that moved."""
    visit = functools.partial(_block_delta, run_id, totals.labelled_by, centers)
    delta: ClusterDelta = yield Pass(visit, run_ids=(run_id,))
    totals.labelled_by.drop_derived()
    delta.sums.add_to(totals.sums)
    summary = add_changes(totals.statistics, delta.statistics)
    any_moved = summary.changed > 0

    # Where so much came and went, a total may be mostly the rounding which that left.
    if summary.turnover > _MOST_TURNOVER or totals.fresh_inertia > _MOST_TURNOVER * summary.inertia:
        totals, step = yield from _assign_all(run_id, centers, metric)
        return totals, step._replace(any_moved=any_moved)
    totals = _Totals(centers, totals.sums, totals.statistics, totals.fresh_inertia)
    return totals, _Step(delta.statistics, summary.inertia, summary.empty, any_moved)


def _distinct_rows(run_id: RunId, centers: Centers, metric: Metric) -> Steps[Floats]:
    found = yield from costliest_rows(run_id, centers, centers, len(centers))
    return as_points(found.values, metric)


def _as_state(centers: Centers, totals: _Totals, history: list[float]) -> State:
    return {
        "centers": centers.values,
        "labelled_by": totals.labelled_by.values,
        "sums": totals.sums,
        "statistics": totals.statistics.records,
        "fresh_inertia": totals.fresh_inertia,
        "history": history,
    }


def _from_state(state: State) -> tuple[Centers, _Totals, list[float]]:
    statistics = ClusterStatistics(state["statistics"])
    totals = _Totals(Centers(state["labelled_by"]), state["sums"], statistics, float(state["fresh_inertia"]))
    return Centers(state["centers"]), totals, state["history"].tolist()
