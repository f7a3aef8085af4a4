"""What any block of rows can do, on whatever device. The algorithms use nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Matrix
from kflock.kernels.centers import Centers
from kflock.kernels.statistics import ClusterDelta
from kflock.metrics import Metric


class Workload(NamedTuple):
    """An estimate of the searching that lies ahead of a data set. It may change the time, but never a result."""

    rows: int
    k: int
    searches: int  # of every row


class SearchState(Protocol):
    """Whatever a device keeps from one search to shorten the next. Only that device looks inside."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""


class Assignment(NamedTuple):
    """Each row's nearest centre."""

    centers_id: bytes
    labels: Labels
    has_ties: bool  # whether the centres' order may have decided a label
    search_state: SearchState | None = None
    costs: Floats | None = None  # to those centres, if the caller has measured them

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        state_bytes = 0 if self.search_state is None else self.search_state.nbytes
        cost_bytes = 0 if self.costs is None else self.costs.nbytes
        return self.labels.nbytes + state_bytes + cost_bytes


class Pairs(NamedTuple):
    """Some pairs of a row and a centre, with their costs."""

    rows: Labels
    labels: Labels
    costs: Floats


class Rows(ABC):
    """A block of rows, ready to be measured against centres.

    A cost here is the float64 squared distance from a row, normalised if the metric asks for it, to a centre. Every
    device must give the same bits for labels, costs and sums.
    """

    values: Matrix
    metric: Metric
    normalisers: Floats | None  # each row's shift and scale, if the metric normalises; a scale of 0 means no direction

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def extra_bytes(self) -> int:
        """The memory held beside the values."""
        return 0 if self.normalisers is None else self.normalisers.nbytes

    def without_direction(self) -> NDArray[np.bool_] | None:
        """Marks the rows that the metric must normalise but cannot. Returns None if there are none."""
        if self.normalisers is None or self.normalisers[:, 1].all():
            return None
        return np.equal(self.normalisers[:, 1], 0)

    def nearest(self, centers: Centers, earlier: Assignment | None = None, keep_state: bool = False) -> Assignment:
        """Finds each row's nearest centre. A tie goes to the lowest number.

        The other arguments only save time. `earlier` helps if it is for the centres that these came from, and its
        search state is then used up. `keep_state` asks for a search state, since another search will follow.
        """
        if earlier is not None and earlier.centers_id == centers.id:
            return earlier
        move = centers.move
        if earlier is None or move is None or move.origin != earlier.centers_id:
            return self._search(centers, None, keep_state)
        if move.only_renumbers and move.old_to_new is not None and not earlier.has_ties:
            return Assignment(centers.id, move.old_to_new.take(earlier.labels), False, costs=earlier.costs)
        return self._search(centers, earlier, keep_state)

    @abstractmethod
    def _search(self, centers: Centers, earlier: Assignment | None, keep_state: bool) -> Assignment:
        """Does the work of `nearest`. If there is an `earlier`, `centers.move` leads from its centres to these."""

    @abstractmethod
    def second_nearest(self, centers: Centers, labels: Labels) -> Labels:
        """Finds each row's nearest centre other than that of its label."""

    @abstractmethod
    def pairs_under(self, centers: Centers, limits: Floats) -> Pairs:
        """Finds every pair of a row and a centre whose cost is under that row's limit."""

    @abstractmethod
    def costs(self, centers: Centers, labels: Labels) -> Floats:
        """Measures each row's cost at the centre of its label."""

    @abstractmethod
    def all_costs(self, centers: Centers) -> Floats:
        """Measures every row's cost at every centre, as a table of rows by centres."""

    @abstractmethod
    def cluster_delta(
        self, centers: Centers, before: Labels | None, after: Labels, weights: Floats | None
    ) -> ClusterDelta:
        """Sums what the clusters gain and lose as the rows go from the labels `before`, or from none, to `after`."""

    @abstractmethod
    def points(self, indices: Indices) -> Floats:
        """Returns some rows in the form of centres: dense, float64 and normalised."""

    @abstractmethod
    def fingerprints(self) -> NDArray[np.uint64]:
        """Hashes each row, so that rows which are the same point get the same number."""


type RowsFactory = Callable[[Matrix], Rows]  # the blocks that it wraps may share what it learns of the data
