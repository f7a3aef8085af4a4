"""Nearest centres and sums for a block of rows: the only part that knows a processor, a GPU or a sparse layout."""

from kflock.arrays import Matrix, is_sparse, on_host
from kflock.kernels.centers import Centers
from kflock.kernels.dense import DenseRows
from kflock.kernels.devices import CPU
from kflock.kernels.rows import Assignment, Rows
from kflock.kernels.screen import Outlook, Screens
from kflock.kernels.tally import Tally
from kflock.metrics import Metric

__all__ = ["Assignment", "Centers", "Outlook", "Rows", "Screens", "Tally", "make_rows"]


def make_rows(values: Matrix, metric: Metric, screens: Screens | None = None) -> Rows:
    """Wrap finite values for the kernels. Blocks of one data set share `screens`, which name their device."""
    if is_sparse(values):
        from kflock.kernels.sparse import SparseRows

        return SparseRows(values, metric)
    if screens and screens.outlook.device != CPU:
        from kflock.kernels.gpu.rows import GpuRows

        return GpuRows(values, metric, screens)
    return DenseRows(on_host(values), metric, screens or Screens(Outlook(len(values), k=8, scans=1)))
