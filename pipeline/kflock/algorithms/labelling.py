"""Finds each row's label and cost, and hands them on where the block is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kflock.algorithms.fit import Fit
from kflock.arrays import Floats, Indices, Labels
from kflock.engine import Block, Needs, Pass, RunId, Steps, new_run_id
from kflock.kernels import Centers, ClusterStatistics, totals_by_label
from kflock.metrics import Metric

LEFT_OUT = -1  # the label of a row that is in no cluster

# Takes a block, and a label and a cost for each of its rows, those left out too. It returns None, or values that add.
type Sink = Callable[[Block, Labels, Floats], Any]


@dataclass(frozen=True)
class LabelTotals:
    """Each cluster's totals, with costs as users see them."""

    sizes: Indices
    weights: Floats
    costs: Floats
    from_sink: Any = None  # the sum of what the sink returned

    def __add__(self, other: LabelTotals) -> LabelTotals:
        from_sink = None if self.from_sink is None else self.from_sink + other.from_sink
        return LabelTotals(self.sizes + other.sizes, self.weights + other.weights, self.costs + other.costs, from_sink)


def labelling_needs(k: int) -> Needs:
    """Returns the needs of labelling every row once."""
    return Needs(k, searches=1)


def label_rows(
    centers: Centers, sink: Sink | None = None, run_id: RunId = b"", keep: bool = False
) -> Steps[LabelTotals]:
    """Labels every row, starting from what the run has cached.

    With `keep`, the run cache holds on to the labels and costs, which spares a pass that only renumbers the centres.
    """
    totals: LabelTotals = yield Pass(functools.partial(_label_block, run_id, centers, sink, keep), run_ids=(run_id,))
    return totals


def assess(centers: Floats, metric: Metric) -> Steps[Fit]:
    """Returns the fit of centres that will not move again. It is quicker than a Lloyd step, since no row is summed."""
    fixed = Centers(centers)
    run_id = new_run_id()
    totals = yield from label_rows(fixed, None, run_id, keep=True)
    statistics = ClusterStatistics.zeros(len(centers))
    statistics.rows[:] = totals.sizes
    statistics.weight[:] = totals.weights
    statistics.cost[:] = totals.costs / metric.cost_factor
    return Fit(fixed, statistics, run_id, history=[float(statistics.cost.sum())])


def _label_block(run_id: RunId, centers: Centers, sink: Sink | None, keep: bool, block: Block) -> LabelTotals:
    assignment = block.rows.nearest(centers, block.run_cache.pop(run_id, None))
    labels = assignment.labels
    costs = block.rows.costs(centers, labels) if assignment.costs is None else assignment.costs
    if keep:
        block.run_cache[run_id] = assignment._replace(costs=costs)
    if (factor := block.rows.metric.cost_factor) != 1:
        costs = costs * factor
    from_sink = sink(block, block.with_left_out(labels, LEFT_OUT), block.with_left_out(costs, 0)) if sink else None
    return LabelTotals(*totals_by_label(labels, costs, block.weights, len(centers)), from_sink)
