"""A fit without its rows: what is needed to describe it, and to label new rows the same way."""

from dataclasses import dataclass, field

from kflock.arrays import Floats, Indices
from kflock.config import Config
from kflock.metrics import METRICS, Metric
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.source import InputSchema


@dataclass(frozen=True)
class Clusters:
    """The final clusters as users see them, and how the fit reached them. A prediction leaves that at its defaults."""

    centers: Floats  # as they are stored
    sizes: Indices
    weights: Floats
    costs: Floats  # each cluster's part of the inertia
    inertia: float
    passes: int
    n_iter: int = 0
    converged: bool = False
    history: list[float] = field(default_factory=list)
    medoid_rows: Indices | None = None

    @property
    def shares(self) -> Floats:
        """Each cluster's share of the labelled rows."""
        return self.sizes / max(int(self.sizes.sum()), 1)


@dataclass(frozen=True)
class Model:
    """Clusters, with the settings that found them and the way to read and prepare rows for them."""

    settings: Config
    schema: InputSchema
    preparation: Preparation
    clusters: Clusters

    @property
    def metric(self) -> Metric:
        """The metric that the settings name."""
        return METRICS[self.settings.model.metric]

    @property
    def points(self) -> Floats:
        """The centres in the space where costs are measured."""
        return self.preparation.prepare_centers(self.clusters.centers, self.metric)
