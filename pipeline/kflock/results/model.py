"""A fit without its rows: what is needed to describe it, and to label new rows the same way."""

from dataclasses import dataclass

from kflock.arrays import Floats, Indices
from kflock.config import Config
from kflock.metrics import METRICS, Metric
from kflock.sources.preparation import Preparation
from kflock.sources.source import Fitted

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    centers: Floats  # as they are stored
    sizes: Indices
    weights: Floats
    costs: Floats  # each cluster's part of the inertia
    inertia: float
    n_iter: int
    converged: bool
    passes: int
    history: list[float]
    medoid_rows: Indices | None = None


@dataclass(frozen=True)
class Model:
    settings: Config
    features: Fitted
    preparation: Preparation
    outcome: Outcome

    @property
    def metric(self) -> Metric:
        return METRICS[self.settings.model.metric]

    @property
    def points(self) -> Floats:
        """The centres in the space where costs are measured."""
        return self.preparation.prepare_centers(self.outcome.centers, self.metric)

    @property
    def feature_names(self) -> list[str]:
        return self.features.names or [f"x{place}" for place in range(self.features.width)]
