"""Centres as the kernels take them."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Indices, Labels

LEAST_DRIFT = 1e-150  # for a centre that changed at all: 0 would promise that ties fall as they did


class Move(NamedTuple):
    """How some centres came from earlier ones. It lets a search start from what the earlier search found."""

    origin: bytes  # the earlier centres' id
    drift: Floats  # how far each centre moved; infinite for a new one
    old_to_new: Labels | None = None  # each earlier centre's number now, or -1 if it is gone; None if all keep theirs
    only_renumbers: bool = False


class Centers:
    """A set of centres that never changes. Its `id` stays the same in every process that it is sent to."""

    def __init__(self, values: Floats, move: Move | None = None) -> None:
        is_readable = values.flags.carray and values.dtype == np.float64
        self.values = values if is_readable else np.array(values, np.float64, order="C")
        self.move = move
        self.id = os.urandom(12)
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.values, self.move), {"id": self.id}

    def derived[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns something that a kernel derives from these centres, and makes it only once in each process."""
        with self._lock:
            if key not in self._derived:
                self._derived[key] = make()
            found: T = self._derived[key]
            return found

    def drop_derived(self) -> None:
        """Frees what the kernels derived. It is made again if it is needed."""
        self._derived.clear()

    def succeeded_by(self, values: Floats, kept: Indices) -> Centers:
        """Returns `values` as centres that know their move from these.

        The first values continue the centres numbered `kept`, which names none twice. Any further ones are new.
        """
        if np.array_equal(kept, np.arange(len(self))) and np.array_equal(values, self.values):
            return self
        gaps = values[: len(kept)] - self.values[kept]
        drift = np.full(len(values), np.inf)
        drift[: len(kept)] = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)).clip(LEAST_DRIFT)
        old_to_new = np.full(len(self), -1, np.int32)
        old_to_new[kept] = np.arange(len(kept))
        only_renumbers = len(self) == len(kept) == len(values) and not gaps.any()
        return Centers(values, Move(self.id, drift, old_to_new, only_renumbers))

    def with_restarts(self, restarted: Indices, points: Floats) -> Centers:
        """Returns these centres with some of them put at other points, as a move from the same origin."""
        values = self.values.copy()
        values[restarted] = points
        if self.move is None:
            return Centers(values)
        drift = self.move.drift.copy()
        drift[restarted] = np.inf
        return Centers(values, Move(self.move.origin, drift, self.move.old_to_new))
