"""Each cluster's most typical and most distant rows."""

from dataclasses import dataclass

import numpy as np

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels import lowest_by_label

_RANKS = 3  # rows of each kind, for each cluster: as many as a line of the report has room for


@dataclass(frozen=True)
class Extremes:
    """Rows by kind (typical, distant), cluster and rank. Those of several blocks add up."""

    signed_costs: Floats  # negated for the distant, so that the lowest always come first
    rows: Indices  # -1 where a cluster has too few

    @staticmethod
    def of(k: int, start: int, labels: Labels, costs: Floats) -> Extremes:
        """Finds them among some rows, of which the first has the number `start`."""
        lowest, typical_rows = lowest_by_label(labels, costs, k, _RANKS, start)
        highest, distant_rows = lowest_by_label(labels, -costs, k, _RANKS, start)
        return Extremes(np.stack([lowest, highest]), np.stack([typical_rows, distant_rows]))

    def __add__(self, other: Extremes) -> Extremes:
        costs = np.concatenate([self.signed_costs, other.signed_costs], 2)
        rows = np.concatenate([self.rows, other.rows], 2)
        order = costs.argsort(2, kind="stable")[..., :_RANKS]
        return Extremes(np.take_along_axis(costs, order, 2), np.take_along_axis(rows, order, 2))
