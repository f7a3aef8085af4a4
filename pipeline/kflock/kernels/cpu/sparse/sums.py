"""Changes to the clusters' sums of sparse rows. They travel as the moved rows, unless a table would be smaller."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.cpu.jit import kernel
from kflock.kernels.cpu.simd.vectors import pointer


class MovedRows(NamedTuple):
    """The rows that changed cluster, weighted and normalised, in CSR form."""

    starts: NDArray[np.int64]
    columns: Labels
    cells: Floats
    before: Labels  # -1 for a row that had no cluster
    after: Labels

    def add_to(self, totals: Floats) -> None:
        """Takes each row from its old cluster's sums, and adds it to its new one's."""
        for labels, sign in ((self.before, -1.0), (self.after, 1.0)):
            order = labels.argsort(kind="stable")  # one cluster's sums at a time stay in the cache
            _add_cells(self.starts, self.columns, self.cells, labels, order, sign, totals)


@dataclass(frozen=True)
class SparseSums:
    """Changes to the sums. Under pearson they lack each row's constant shift, which centring a mean removes anyway."""

    shape: tuple[int, ...]
    moved: tuple[MovedRows, ...]
    table: Floats | None = None  # of further moves, already summed

    def __add__(self, other: SparseSums) -> SparseSums:
        moved = self.moved + other.moved
        tables = [each.table for each in (self, other) if each.table is not None]
        if len(tables) < 2 and sum(len(each.cells) for each in moved) < math.prod(self.shape):
            return SparseSums(self.shape, moved, *tables)
        table = sum(tables, np.zeros(self.shape))
        SparseSums(self.shape, moved).add_to(table)
        return SparseSums(self.shape, (), table)

    def add_to(self, totals: Floats) -> None:
        """Adds the changes to a table of clusters by features."""
        if self.table is not None:
            totals += self.table
        for each in self.moved:
            each.add_to(totals)


@kernel
def _add_cells(
    starts: NDArray[np.int64],
    columns: Labels,
    cells: Floats,
    labels: Labels,
    order: Indices,
    sign: float,
    totals: Floats,
) -> None:
    for row in order:
        if labels[row] >= 0:
            sums = pointer(totals[labels[row]])
            for cell in range(starts[row], starts[row + 1]):
                sums[pointer(columns)[cell]] += sign * pointer(cells)[cell]
