"""Centres as the kernels take them, and their move to the means of their clusters."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.exact import distance
from kflock.kernels.jit import kernel
from kflock.kernels.layout import direction, padded
from kflock.kernels.simd import pointer
from kflock.kernels.tally import COST, MOVES, ROWS, WEIGHT
from kflock.metrics import Metric

LEAST_DRIFT = 1e-150  # for a centre that moved at all: 0 would promise that ties fall as they did


class Centers:
    """An unchanging set of centres that may know how far each moved from an earlier set."""

    def __init__(
        self,
        values: Floats,
        parent: bytes | None = None,
        drift: Floats | None = None,
        heirs: Labels | None = None,
        shuffled: bool = False,
    ) -> None:
        """`heirs` has each of the parent's centres' new number, or -1. They are `shuffled` if nothing else changed."""
        self.values = (
            values if values.flags.carray and values.dtype == np.float64 else np.array(values, float, order="C")
        )
        self.token, self.parent, self.drift, self.heirs = os.urandom(12), parent, drift, heirs
        self.shuffled = shuffled
        self._forms: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.values, self.parent, self.drift, self.heirs, self.shuffled), {"token": self.token}

    def form[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """What a kernel derives from these centres, made once in each process."""
        with self._lock:
            if key not in self._forms:
                self._forms[key] = make()
            form: T = self._forms[key]
            return form

    def drop_forms(self) -> None:
        self._forms.clear()

    def renumbered(self, order: Indices, values: Floats) -> Centers:
        """Centres whose first ones come from `order` of these, which names none twice. Any others are new."""
        if np.array_equal(order, np.arange(len(self))) and np.array_equal(values, self.values):
            return self
        drift, heirs = np.full(len(values), np.inf), np.full(len(self), -1, np.int32)
        gaps, heirs[order] = values[: len(order)] - self.values[order], np.arange(len(order))
        drift[: len(order)] = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)).clip(LEAST_DRIFT)
        return Centers(values, self.token, drift, heirs, len(self) == len(order) == len(values) and not gaps.any())

    def recentered(self, sums: Floats, facts: Floats, changes: Floats, metric: Metric) -> Centers:
        """The means of the clusters that `changes` touched. Lowers each cluster's cost in `facts` to match."""
        values, drift, row = np.empty_like(self.values), np.zeros(len(self)), np.zeros(padded(sums.shape[1]))
        _recenter(self.values, sums, facts, changes, metric.normalised, metric.centered, row, values, drift)
        return Centers(values, self.token, drift)


@kernel
def _recenter(
    old: Floats,
    sums: Floats,
    facts: Floats,
    changes: Floats,
    normalised: bool,
    centered: bool,
    row: Floats,
    new: Floats,
    drift: Floats,
) -> None:
    width, mean = old.shape[1], pointer(row)
    for label in range(len(old)):
        before, after, summed = pointer(old[label]), pointer(new[label]), pointer(sums[label])
        weight, shift, scale = facts[label, WEIGHT], 0.0, 1.0
        stays = changes[label, MOVES] == 0 or facts[label, ROWS] == 0 or not weight > 0
        if normalised and not stays:
            shift, scale = direction(summed, width, width, centered)
        if stays or scale == 0:  # rows that cancel have no mean direction, and any centre serves them equally
            for feature in range(width):
                after[feature] = before[feature]
            continue
        divisor, changed = 1.0 if normalised else weight, False
        for feature in range(width):
            after[feature] = mean[feature] = (summed[feature] - shift) * scale / divisor
            changed |= mean[feature] != before[feature]
        if changed:
            moved = distance(mean, before, width)
            drift[label] = max(np.sqrt(moved), LEAST_DRIFT)
            # The cost falls by |move|^2 times the weight or, on the sphere, times the length of the sum.
            facts[label, COST] -= moved * (1 / scale if normalised else weight)
