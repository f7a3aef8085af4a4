"""The metrics. Each is the squared Euclidean distance between rows, which it may first map and normalise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

_ROUND_TRIP_ERROR = 1e-6  # relative: far more than rounding, and far less than a wrong inverse


class RowMap(NamedTuple):
    """A change of coordinates that keeps the width. Its two functions must be such as can be pickled.

    `forward` takes float64 rows, which scaling may have made negative, and returns dense ones for dense and CSR for
    CSR. It raises an InputError for any that it cannot map. `back` is its inverse, and gives centres as they are
    stored; a metric that normalises stores unit vectors instead.
    """

    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]

    def undo(self, centers: Any) -> Any:
        """Maps centres back, and checks that they lead to the same points again, since rows are labelled by those."""
        restored = self.back(centers)
        if not abs(self.forward(restored) - centers).max() <= _ROUND_TRIP_ERROR * abs(centers).max():
            raise ValueError("This metric's RowMap.back does not undo its forward.")
        return restored


@dataclass(frozen=True)
class Metric:
    """How rows are changed before they are measured. That comes after any filling and scaling.

    `kernels/cpu/normalising.py` normalises each row, and each cluster's sum. That puts everything on the unit sphere,
    so a cost is then 1 - similarity, centres are stored as unit vectors, and a row with no direction is left out.
    """

    name: str
    normalised: bool = False  # rows and centres are scaled to length 1
    centered: bool = False  # after their own mean is taken away
    directionless: str = ""  # which rows have no direction, in the words of a message
    row_map: RowMap | None = None  # comes first

    def __post_init__(self) -> None:
        if self.centered and not self.normalised:
            raise ValueError("The kernels centre only the rows that they normalise. Use a row_map.")

    @property
    def cost_factor(self) -> float:
        """Turns a squared distance into the cost that users see: between unit vectors, 1 - x.c = |x - c|^2 / 2."""
        return 0.5 if self.normalised else 1.0


EUCLIDEAN = Metric("euclidean")
COSINE = Metric("cosine", normalised=True, directionless="all zero")
PEARSON = Metric("pearson", normalised=True, centered=True, directionless="constant")
METRICS = {metric.name: metric for metric in (EUCLIDEAN, COSINE, PEARSON)}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]  # which the settings accept
