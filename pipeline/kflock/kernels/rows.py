"""The seam between the algorithms and the kernels: what any block of rows can do."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels.centers import Centers
from kflock.kernels.exact import list_moves
from kflock.kernels.slack import Bounds, whole_tiles
from kflock.kernels.tally import FACTS, Sums, Tally
from kflock.metrics import Metric

NO_WEIGHTS = np.empty(0)
NO_LABELS = np.empty(0, np.int32)


class Assignment(NamedTuple):
    """Each row's nearest centre, and bounds that make the next search shorter."""

    centers: bytes  # their token
    padded: Labels  # to whole tiles
    bounds: Bounds | None
    labels: Labels
    tied: bool  # whether the centres' order may have decided a label
    costs: Floats | None = None  # if anyone kept them

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.padded, self.bounds, self.costs) if part is not None)


class Found(NamedTuple):
    padded: Labels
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
    def padded_length(self) -> int:
        return whole_tiles(len(self))

    @property
    def extra_bytes(self) -> int:
        """Memory held beside the values."""
        return 0 if self.directions is None else self.directions.nbytes

    def directed(self) -> NDArray[np.bool_] | None:
        """Which rows have a direction, or None if none lacks one that it needs."""
        if self.directions is None or self.directions[:, 1].all():
            return None
        return np.not_equal(self.directions[:, 1], 0)

    def nearest(self, centers: Centers, known: Assignment | None = None, carry: bool = False) -> Assignment:
        """Exact labels. `known`, whose bounds are used up, and `carry`, which asks for new ones, only save time."""
        if known is not None and known.centers == centers.token:
            return known
        if known is not None and known.centers != centers.parent:
            known = None
        if known and centers.shuffled and centers.heirs is not None and not known.tied:
            padded = centers.heirs.take(known.padded)
            return Assignment(centers.token, padded, None, padded[: len(self)], False, known.costs)
        padded, bounds, tied = self._search(centers, known, carry, NO_LABELS)
        return Assignment(centers.token, padded, bounds, padded[: len(self)], tied)

    def second_nearest(self, centers: Centers, nearest: Assignment) -> Labels:
        return self._search(centers, None, False, nearest.padded).padded[: len(self)]

    def tally(self, centers: Centers, before: Assignment | None, after: Assignment, weights: Floats | None) -> Tally:
        """The changes to the clusters' totals as rows go from `before`, or from nowhere, to `after`."""
        old = np.full(len(after.padded), -1, np.int32) if before is None else before.padded
        moved, touched = np.empty(len(self), np.int32), np.zeros(len(centers), np.int32)
        moved = moved[: list_moves(old, after.padded, len(self), moved, touched)]
        facts = np.zeros((len(centers), FACTS))
        weights = NO_WEIGHTS if weights is None else weights
        return Tally(facts, self._sum_moves(centers, weights, moved, old, after.padded, touched, facts))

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

    @abstractmethod
    def _sum_moves(
        self,
        centers: Centers,
        weights: Floats,
        moved: Labels,
        before: Labels,
        after: Labels,
        touched: Labels,
        facts: Floats,
    ) -> Sums: ...

    def _collect_pairs(self, search: Any, step: int) -> Pairs:
        """Call `search(first, pairs, costs)` with new room, at least `step`, until it has seen every row."""
        first, parts = 0, [(np.empty((0, 2), np.int32), np.empty(0))]
        while first < len(self):
            pairs, costs = np.empty((step + 4 * len(self), 2), np.int32), np.empty(step + 4 * len(self))
            first, found = search(first, pairs, costs)
            parts.append((pairs[:found], costs[:found]))
        pairs, costs = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Pairs(pairs[:, 0].copy(), pairs[:, 1].copy(), costs)
