"""The last pass: each row's label and cost, handed on where the block is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kflock.algorithms.lloyd import Fit
from kflock.arrays import Floats, Indices, Labels
from kflock.engine import Block, Pass, Steps
from kflock.kernels import Centers
from kflock.kernels.rows import NO_WEIGHTS
from kflock.kernels.tally import COST, FACTS, ROWS, WEIGHT, total_by_label
from kflock.metrics import Metric

LEFT_OUT = -1
Sink = Callable[[Block, Labels, Floats], Any]


@dataclass(frozen=True)
class Totals:
    """For each cluster."""

    sizes: Indices
    weights: Floats
    costs: Floats
    sunk: Any = None  # the sum of what the sink returned

    def __add__(self, other: Totals) -> Totals:
        sunk = None if self.sunk is None else self.sunk + other.sunk
        return Totals(self.sizes + other.sizes, self.weights + other.weights, self.costs + other.costs, sunk)


def _label_block(track: bytes, centers: Centers, sink: Sink | None, keep: bool, block: Block) -> Totals:
    found = block.rows.nearest(centers, block.notes.pop(track, None))
    labels = found.labels
    costs = block.rows.costs(centers, labels) if found.costs is None else found.costs
    if keep:
        block.notes[track] = found._replace(costs=costs)
    if block.rows.metric.normalised:
        costs = costs * block.rows.metric.cost_factor
    sunk = sink(block, block.spread(labels, LEFT_OUT), block.spread(costs, 0)) if sink else None
    sizes, sums = np.zeros(len(centers), np.intp), np.zeros((2, len(centers)))
    total_by_label(labels, costs, NO_WEIGHTS if block.weights is None else block.weights, sizes, sums)
    return Totals(sizes, sums[0], sums[1], sunk)


def label(centers: Centers, sink: Sink | None = None, track: bytes = b"", keep: bool = False) -> Steps[Totals]:
    """With `keep`, the track holds on to the labels and costs, which a pass that only renumbers can use."""
    totals: Totals = yield Pass(functools.partial(_label_block, track, centers, sink, keep), tracks=(track,))
    return totals


def assess(centers: Floats, metric: Metric) -> Steps[Fit]:
    """The clusters of centres that will not move again: quicker than a Lloyd step, since no row is summed."""
    fit = Fit(Centers(centers), np.zeros((len(centers), FACTS)))
    totals = yield from label(fit.centers, None, fit.track, keep=True)
    fit.facts[:, ROWS], fit.facts[:, WEIGHT] = totals.sizes, totals.weights
    fit.facts[:, COST] = totals.costs / metric.cost_factor
    fit.history.append(fit.inertia)
    return fit
