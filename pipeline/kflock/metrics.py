"""The three metrics are one: squared Euclidean distance between rows that are normalised, or not, first."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    normalised: bool  # rows and centres are scaled to length 1
    centered: bool  # after their own mean is taken away
    left_out: str = ""  # which rows have no direction

    @property
    def cost_factor(self) -> float:
        """Turns a squared distance into the cost that users see: between unit vectors, 1 - x.c = |x - c|^2 / 2."""
        return 0.5 if self.normalised else 1.0


EUCLIDEAN = Metric("euclidean", normalised=False, centered=False)
METRICS = {
    metric.name: metric
    for metric in (
        EUCLIDEAN,
        Metric("cosine", normalised=True, centered=False, left_out="all zero"),
        Metric("pearson", normalised=True, centered=True, left_out="constant"),
    )
}
