"""What dense and sparse rows have in common on a CPU."""

from abc import abstractmethod
from collections.abc import Callable
from typing import override

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.kernels.api import Pairs, Rows
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.moves import Moves, find_moves
from kflock.kernels.statistics import ClusterDelta, ClusterStatistics, Sums

# Kernels take an empty array for None, which would compile them once more.
NO_WEIGHTS = np.empty(0)
NO_LABELS = np.empty(0, np.int32)
_PAIRS_PER_ROW = 4  # room that is usually enough for one call to finish

# Takes the first row to search, and room for pairs and costs. Returns the first row not done, and the pairs' count.
type PairSearch = Callable[[int, Labels, Floats], tuple[int, int]]


class CpuRows(Rows):
    """Rows in this process's memory."""

    @override
    def cluster_delta(
        self, centers: Centers, before: Labels | None, after: Labels, weights: Floats | None
    ) -> ClusterDelta:
        k = len(centers)
        moves = find_moves(before, after, k)
        statistics = ClusterStatistics.zeros(k)
        sums = self._sum_moves(centers, moves, NO_WEIGHTS if weights is None else weights, statistics)
        return ClusterDelta(statistics, sums)

    @abstractmethod
    def _sum_moves(self, centers: Centers, moves: Moves, weights: Floats, statistics: ClusterStatistics) -> Sums:
        """Counts the moves in `statistics`, and returns what they do to the clusters' sums."""

    def _collect_pairs(self, search: PairSearch, least_room: int) -> Pairs:
        """Calls a search with fresh room until it has seen every row."""
        room = least_room + _PAIRS_PER_ROW * len(self)
        found_pairs = [np.empty((0, 2), np.int32)]
        found_costs = [np.empty(0)]
        first = 0
        while first < len(self):
            pairs = np.empty((room, 2), np.int32)
            costs = np.empty(room)
            first, count = search(first, pairs, costs)
            found_pairs.append(pairs[:count])
            found_costs.append(costs[:count])
        pairs = np.concatenate(found_pairs)
        return Pairs(pairs[:, 0].copy(), pairs[:, 1].copy(), np.concatenate(found_costs))
