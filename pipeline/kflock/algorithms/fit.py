"""What the algorithms start from, and what they return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices
from kflock.engine import RunId
from kflock.kernels import Centers, ClusterStatistics


class Start(NamedTuple):
    """The centres that one restart begins with."""

    centers: Floats
    weights: Floats  # of the rows that each centre is already the mean of, which mini-batch goes on from


@dataclass(frozen=True)
class Fit:
    """Centres in the space where costs are measured, their clusters' statistics, and how they were reached."""

    centers: Centers
    statistics: ClusterStatistics
    run_id: RunId  # under which the blocks may still have the labels
    history: list[float]  # the inertia at the first centres, then after each update
    iterations: int = 0
    converged: bool = False
    sums: Floats | None = None  # of each cluster's weighted rows, where Lloyd has kept them
    distinct_rows: Floats | None = None  # all that the data has, if they are fewer than k
    medoid_rows: Indices | None = None  # the centres' row numbers, if they are medoids
    passes: int = 0  # over all rows, as the stages count them

    @property
    def inertia(self) -> float:
        """The sum of all rows' weighted costs."""
        return max(float(self.statistics.cost.sum()), 0.0)

    @property
    def weights(self) -> Floats:
        """Each cluster's weight, without the rounding that an emptied one is left with."""
        return np.where(self.statistics.rows > 0, self.statistics.weight, 0.0)


def filled_to(k: int, centers: NDArray[Any]) -> NDArray[Any]:
    """Repeats the first centre until there are k. The repeats attract no row, so Lloyd's first step restarts them."""
    if len(centers) == k:
        return centers
    return np.concatenate([centers, np.repeat(centers[:1], k - len(centers), axis=0)])
