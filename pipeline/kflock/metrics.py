"""The metrics. Each is the squared Euclidean distance between rows, which it may normalise first."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """How rows are normalised, which `kernels/cpu/normalising.py` does to each row and to each cluster's sum.

    All else follows from `normalised`, since it puts everything on the unit sphere: a cost is 1 - similarity, centres
    are stored as unit vectors, and a row with no direction is left out.
    """

    name: str
    normalised: bool  # rows and centres are scaled to length 1
    centered: bool  # after their own mean is taken away
    left_out: str = ""  # which rows have no direction, in the words of a message

    def __post_init__(self) -> None:
        if self.centered and not self.normalised:
            raise ValueError("The kernels centre only the rows that they normalise. See docs/architecture.md.")

    @property
    def cost_factor(self) -> float:
        """Turns a squared distance into the cost that users see: between unit vectors, 1 - x.c = |x - c|^2 / 2."""
        return 0.5 if self.normalised else 1.0


EUCLIDEAN = Metric("euclidean", normalised=False, centered=False)
COSINE = Metric("cosine", normalised=True, centered=False, left_out="all zero")
PEARSON = Metric("pearson", normalised=True, centered=True, left_out="constant")

METRICS = {metric.name: metric for metric in (EUCLIDEAN, COSINE, PEARSON)}
MetricName = Literal["euclidean", "cosine", "pearson"]  # the same names, as the settings' type
