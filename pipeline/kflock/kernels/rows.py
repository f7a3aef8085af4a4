"""The seam between the algorithms and the kernels: what any block of rows can do."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels.centers import Centers
from kflock.kernels.slack import Bounds
from kflock.kernels.tally import Tally
from kflock.metrics import Metric

NO_WEIGHTS = np.empty(0)
NO_LABELS = np.empty(0, np.int32)


class Assignment(NamedTuple):
    """Each row's nearest centre, and bounds that make the next search shorter."""

    centers: bytes  # their token
    padded: Any  # the labels as the kernels keep them: in whole tiles, or on a GPU
    bounds: Bounds | None
    length: int
    tied: bool  # whether the centres' order may have decided a label
    costs: Floats | None = None  # if anyone kept them

    @property
    def labels(self) -> Labels:
        return np.asarray(self.padded)[: self.length]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.padded, self.bounds, self.costs) if part is not None)


class Found(NamedTuple):
    padded: Any
    bounds: Bounds | None
    tied: bool


class Pairs(NamedTuple):
    rows: Labels
    labels: Labels
    costs: Floats


class Rows(ABC):
    """Costs here are float64 squared distances between normalised rows and centres, whatever the metric."""

    values: Matrix
    metric: Metric
    directions: Floats | None  # each row's shift and scale, where the metric normalises

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def extra_bytes(self) -> int:
        """Memory held beside the values."""
        return 0 if self.directions is None else self.directions.nbytes

    def directed(self) -> NDArray[np.bool_] | None:
        """Which rows have a direction, or None if none lacks one that it needs."""
        directions = self.directions
        if directions is None or directions[:, 1].all():
            return None
        return np.not_equal(directions[:, 1], 0)

    def nearest(self, centers: Centers, known: Assignment | None = None, carry: bool = False) -> Assignment:
        """Exact labels. `known`, whose bounds are used up, and `carry`, which asks for new ones, only save time."""
        if known is not None and known.centers == centers.token:
            return known
        if known is not None and known.centers != centers.parent:
            known = None
        if known and centers.shuffled and centers.heirs is not None and not known.tied:
            padded = centers.heirs.take(known.padded)
            return Assignment(centers.token, padded, None, len(self), False, known.costs)
        padded, bounds, tied = self._search(centers, known, carry, NO_LABELS)
        return Assignment(centers.token, padded, bounds, len(self), tied)

    def second_nearest(self, centers: Centers, nearest: Assignment) -> Labels:
        return np.asarray(self._search(centers, None, False, nearest.padded).padded)[: len(self)]

    @abstractmethod
    def tally(self, centers: Centers, before: Assignment | None, after: Assignment, weights: Floats | None) -> Tally:
        """The changes to the clusters' totals as rows go from `before`, or from nowhere, to `after`."""

    @abstractmethod
    def fingerprints(self) -> NDArray[np.uint64]:
        """A hash of each row, equal for rows that are the same point."""

    @abstractmethod
    def points(self, indices: Indices) -> Floats:
        """Some rows as centres: dense, float64 and normalised."""

    @abstractmethod
    def costs(self, centers: Centers, labels: Labels) -> Floats: ...

    @abstractmethod
    def all_costs(self, centers: Centers) -> Floats:
        """The rows x centres table, for those who ask for it."""

    @abstractmethod
    def closer(self, centers: Centers, limits: Floats) -> Pairs:
        """Every row and centre whose cost is under the row's limit."""

    @abstractmethod
    def _search(self, centers: Centers, known: Assignment | None, carry: bool, barred: Labels) -> Found: ...
