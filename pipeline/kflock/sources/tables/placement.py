"""Puts each piece's rows straight into their place in one array, where the table fits in memory.

Rows in many parts would be copied once more, into blocks, and fresh memory costs as much time as reading Parquet.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse
from kflock.sources.spool import Spool


class Placement:
    """One array, with room for the most rows that each piece can have. Rows that it cannot take go to the spool."""

    def __init__(self, most_rows: Sequence[int | None], spool: Spool) -> None:
        self._spool = spool
        self._starts = np.cumsum([0, *(rows or 0 for rows in most_rows)]).tolist()
        self._is_undecided = None not in most_rows  # the first batch shows the rows' type, and so their size
        self._lock = threading.Lock()
        self._array: Any = None

    def keeper(self, piece: int) -> Callable[[Matrix], Any]:
        """A function that keeps the batches of one piece, in order, and returns where each now is."""
        start = self._starts[piece]

        def keep(rows: Matrix) -> Any:
            nonlocal start
            stop = start + rows.shape[0]
            if not self._takes(rows) or stop > self._starts[piece + 1]:
                return self._spool.keep(rows)
            place = self._array[start:stop]
            place[:] = rows
            start = stop
            return place

        return keep

    def _takes(self, rows: Matrix) -> bool:
        with self._lock:
            if self._is_undecided and not is_sparse(rows):
                self._array = self._spool.reserve(self._starts[-1], rows.shape[1], rows.dtype)
            self._is_undecided = False
        return self._array is not None and rows.dtype == self._array.dtype

    def as_one_array(self, parts: Sequence[Any]) -> Any:
        """The kept batches as one array, if they follow each other in it with no gap. Otherwise None."""
        if self._array is None:
            return None
        rows = 0
        for part in parts:
            if not isinstance(part, np.ndarray) or not np.shares_memory(part[:1], self._array[rows : rows + 1]):
                return None
            rows += len(part)
        return self._array[:rows]
