"""Rows that lie in many parts, in memory or in files, and slice like one array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kflock.arrays import Matrix, stack


class Parts:
    """Parts, one below another, whose shape after the rows is `trailing`.

    `finish` is applied to what is read from each, and `join` puts the results together.
    """

    def __init__(
        self,
        parts: Sequence[Any],
        trailing: tuple[int, ...],
        dtype: Any,
        finish: Callable[[Matrix], Matrix] | None = None,
        join: Callable[[list[Matrix]], Matrix] = stack,
    ) -> None:
        self._parts = parts
        self._finish = finish
        self._join = join
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)], dtype=np.int64)
        self.shape = (int(self._starts[-1]), *trailing)
        self.dtype = np.dtype(dtype)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Matrix:
        rows, *others = key if isinstance(key, tuple) else (key,)
        start, stop, _ = rows.indices(self.shape[0])
        found = []
        for number in range(int(self._starts.searchsorted(start, "right")) - 1, int(self._starts.searchsorted(stop))):
            part = self._parts[number]
            first = int(self._starts[number])
            if part.shape[0]:
                own = slice(max(start - first, 0), min(stop - first, part.shape[0]))
                values = part[own, *others] if others else part[own]
                found.append(self._finish(values) if self._finish else values)
        return self._join(found)


class SparseParts(Parts):
    """Parts that give CSR matrices, with `nnz` stored cells in all."""

    def __init__(self, parts: Sequence[Any], width: int, dtype: Any, nnz: int, finish: Any = None) -> None:
        super().__init__(parts, (width,), dtype, finish)
        self.nnz = nnz
