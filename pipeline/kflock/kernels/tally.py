"""What a block reports about the rows that changed cluster, and how reports add up."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.jit import inline, kernel
from kflock.kernels.simd import advance, pointer

# Columns of a cluster's facts. The first four rise as a row comes and fall as it goes. The last three only rise:
# they tell how much has passed through a total, and so how much rounding it may hold.
ROWS, COST, WEIGHT, ENERGY, MOVES, WEIGHT_MOVED, ENERGY_MOVED = range(7)
FACTS = 8


@inline
def count_move(facts: Floats, label: int, weight: float, cost: float, energy: float) -> None:
    """Record that a row came to a cluster or, with a negative weight, left it. `energy` is its squared length."""
    own = advance(pointer(facts), label * FACTS)
    own[ROWS] += np.sign(weight)
    own[COST] += weight * cost
    own[WEIGHT] += weight
    own[ENERGY] += weight * energy
    own[MOVES] += 1.0
    own[WEIGHT_MOVED] += abs(weight)
    own[ENERGY_MOVED] += abs(weight) * energy


@kernel
def add_changes(changes: Floats, facts: Floats) -> tuple[float, int, int, float]:
    """Returns the inertia, how many clusters are empty and how many changed, and the most turnover of any total."""
    inertia, empty, changed, turnover = 0.0, 0, 0, 0.0
    for label in range(len(facts)):
        own = pointer(facts[label])
        for fact in range(FACTS):
            own[fact] += changes[label, fact]
        inertia, empty, changed = inertia + own[COST], empty + (own[ROWS] == 0), changed + (changes[label, MOVES] > 0)
        for held, moved in ((own[WEIGHT], own[WEIGHT_MOVED]), (own[ENERGY], own[ENERGY_MOVED])):
            if moved > 0:
                turnover = max(turnover, moved / held if held > 0 else np.inf)
    return max(inertia, 0.0), empty, changed, turnover


@kernel
def _add_rows(values: Floats, places: Labels, totals: Floats) -> None:
    for index in range(len(places)):
        source, target = pointer(values[index]), pointer(totals[places[index]])
        for feature in range(min(values.shape[1], totals.shape[1])):
            target[feature] += source[feature]


@kernel
def total_by_label(labels: Labels, costs: Floats, weights: Floats, sizes: Indices, sums: Floats) -> None:
    """Count each cluster's rows, and add their weights and weighted costs to the two lines of `sums`."""
    for index in range(len(labels)):
        label, weight = pointer(labels)[index], pointer(weights)[index] if len(weights) else 1.0
        pointer(sizes)[label] += 1
        pointer(sums[0])[label] += weight
        pointer(sums[1])[label] += weight * pointer(costs)[index]


class Sums(Protocol):
    """Changes to the clusters' weighted sums of rows."""

    def __add__(self, other: Any) -> Self: ...

    def add_to(self, totals: Floats) -> None: ...


@dataclass(frozen=True)
class DenseSums:
    """Sums for the touched clusters alone: late in a fit they are few."""

    clusters: Labels
    values: Floats

    def __add__(self, other: DenseSums) -> DenseSums:
        if self.clusters.tobytes() == other.clusters.tobytes():
            return DenseSums(self.clusters, self.values + other.values)
        clusters = np.union1d(self.clusters, other.clusters)
        values = np.zeros((len(clusters), self.values.shape[1]))
        for part in (self, other):
            _add_rows(part.values, clusters.searchsorted(part.clusters).astype(np.int32), values)
        return DenseSums(clusters, values)

    def add_to(self, totals: Floats) -> None:
        _add_rows(self.values, self.clusters, totals)


@dataclass(frozen=True)
class Tally:
    facts: Floats
    sums: Sums

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.facts + other.facts, self.sums + other.sums)


@kernel
def keep_lowest(labels: Labels, costs: Floats, sign: float, start: int, lowest: Floats, rows: Indices) -> None:
    """Fill each cluster's line of `lowest` with its lowest signed costs, in order, and `rows` with whose they are."""
    last = lowest.shape[1] - 1
    for index in range(len(labels)):
        label, cost, place = labels[index], sign * costs[index], last
        if label >= 0 and cost < lowest[label, last]:
            while place and cost < lowest[label, place - 1]:
                lowest[label, place], rows[label, place] = lowest[label, place - 1], rows[label, place - 1]
                place -= 1
            lowest[label, place], rows[label, place] = cost, start + index
