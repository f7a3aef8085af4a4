"""Wraps the blocks of one data set for the CPU kernels."""

from kflock.arrays import Matrix, is_sparse
from kflock.kernels.api import Rows, Workload
from kflock.kernels.cpu.dense.rows import DenseRows
from kflock.kernels.cpu.dense.screen import ScreenChooser
from kflock.metrics import Metric


class CpuRowsFactory:
    """Makes `Rows` that share their screens, so that centres are quantised once for all blocks."""

    def __init__(self, metric: Metric, workload: Workload) -> None:
        self._metric = metric
        self._chooser = ScreenChooser(workload)

    def __call__(self, values: Matrix) -> Rows:
        """Wraps a block of finite values."""
        if is_sparse(values):
            from kflock.kernels.cpu.sparse.rows import SparseRows  # SciPy is slow to import

            return SparseRows(values, self._metric)
        return DenseRows(values, self._metric, self._chooser)
