"""Nearest centres and sums for one block of rows: the only part that knows a processor or a sparse layout."""

from kflock.arrays import Matrix, is_sparse
from kflock.kernels.centers import Centers
from kflock.kernels.dense import DenseRows
from kflock.kernels.rows import Assignment, Rows
from kflock.kernels.screen import Outlook, Screens
from kflock.kernels.tally import Tally
from kflock.metrics import Metric

__all__ = ["Assignment", "Centers", "Outlook", "Rows", "Screens", "Tally", "make_rows"]


def make_rows(values: Matrix, metric: Metric, screens: Screens | None = None) -> Rows:
    """Wrap finite values for the kernels. Blocks of one data set share `screens`."""
    if is_sparse(values):
        from kflock.kernels.sparse import SparseRows

        return SparseRows(values, metric)
    return DenseRows(values, metric, screens or Screens(Outlook(len(values), k=8, scans=1)))
