"""What is known of each cluster, and the change to it that a block reports after a search."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats

type Records = NDArray[Any]  # one RECORD for each cluster

RECORD = np.dtype(
    [
        # These rise as a row comes, and fall as it goes.
        ("rows", np.float64),  # of positive weight
        ("cost", np.float64),
        ("weight", np.float64),
        ("square_sum", np.float64),  # the rows' weighted squared lengths
        # These only rise. They tell how much has passed through a total, and so how much rounding it may hold.
        ("moves", np.float64),
        ("weight_moved", np.float64),
        ("square_sum_moved", np.float64),
    ]
)


@dataclass(slots=True)
class ClusterStatistics:
    """Some totals over each cluster's rows, or changes to them. The properties are views, which can be written to."""

    records: Records

    @staticmethod
    def zeros(k: int) -> ClusterStatistics:
        """Returns the statistics of k empty clusters."""
        return ClusterStatistics(np.zeros(k, RECORD))

    @property
    def rows(self) -> Floats:
        """How many rows each cluster has."""
        return self.records["rows"]

    @property
    def weight(self) -> Floats:
        """The sum of each cluster's weights."""
        return self.records["weight"]

    @property
    def cost(self) -> Floats:
        """The weighted sum of each cluster's squared distances to its centre."""
        return self.records["cost"]

    def __add__(self, other: ClusterStatistics) -> ClusterStatistics:
        return ClusterStatistics((self.records.view(np.float64) + other.records.view(np.float64)).view(RECORD))


class Sums(Protocol):
    """Changes to the clusters' weighted sums of rows, in whatever form suits the rows."""

    def __add__(self, other: Any) -> Self: ...

    def add_to(self, totals: Floats) -> None:
        """Adds the changes to a table of clusters by features."""


@dataclass(slots=True)
class ClusterDelta:
    """What the clusters gain and lose by the rows that changed cluster. Those of several blocks add up."""

    statistics: ClusterStatistics
    sums: Sums

    def __add__(self, other: ClusterDelta) -> ClusterDelta:
        return ClusterDelta(self.statistics + other.statistics, self.sums + other.sums)
