"""What dense and sparse rows on the CPU have in common: labels in whole tiles, and how moves and pairs are listed."""

from abc import abstractmethod
from typing import Any

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.kernels.centers import Centers
from kflock.kernels.exact import list_moves
from kflock.kernels.rows import NO_WEIGHTS, Assignment, Pairs, Rows
from kflock.kernels.slack import whole_tiles
from kflock.kernels.tally import FACTS, CpuTally, Sums, Tally


class CpuRows(Rows):
    @property
    def padded_length(self) -> int:
        return whole_tiles(len(self))

    def tally(self, centers: Centers, before: Assignment | None, after: Assignment, weights: Floats | None) -> Tally:
        old = np.full(len(after.padded), -1, np.int32) if before is None else before.padded
        moved, touched = np.empty(len(self), np.int32), np.zeros(len(centers), np.int32)
        moved = moved[: list_moves(old, after.padded, len(self), moved, touched)]
        facts = np.zeros((len(centers), FACTS))
        weights = NO_WEIGHTS if weights is None else weights
        return CpuTally(facts, self._sum_moves(centers, weights, moved, old, after.padded, touched, facts))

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
