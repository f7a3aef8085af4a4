"""A fit without its rows: what is needed to describe it, and to label new rows the same way."""

from dataclasses import dataclass

from kflock.arrays import Floats, Indices
from kflock.config import Config
from kflock.metrics import METRICS, Metric
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.source import FittedInput

FORMAT_VERSION = 2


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

    @property
    def shares(self) -> Floats:
        """Each cluster's share of the labelled rows."""
        return self.sizes / max(int(self.sizes.sum()), 1)


@dataclass(frozen=True)
class Model:
    settings: Config
    features: FittedInput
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
        return self.features.feature_names
