"""Arithmetic on one block of rows. The rest of kflock uses only the names here, and knows nothing of the processor.

`api.py` says what a device must implement, and `cpu/` does so. The functions taken from `cpu/` work on the centres, or
on a few small arrays, and would stay on the host with any device.
"""

from kflock.arrays import Matrix
from kflock.kernels.api import Assignment, Pairs, Rows, RowsFactory, Workload
from kflock.kernels.centers import Centers
from kflock.kernels.cpu.by_label import lowest_by_label, totals_by_label
from kflock.kernels.cpu.factory import CpuRowsFactory
from kflock.kernels.cpu.greedy import pick_greedily
from kflock.kernels.cpu.means import move_to_means
from kflock.kernels.cpu.statistics import StepSummary, add_changes
from kflock.kernels.cpu.swaps import Points, search_swaps
from kflock.kernels.statistics import ClusterDelta, ClusterStatistics
from kflock.metrics import Metric

__all__ = [
    "Assignment",
    "Centers",
    "ClusterDelta",
    "ClusterStatistics",
    "Pairs",
    "Points",
    "Rows",
    "RowsFactory",
    "StepSummary",
    "Workload",
    "add_changes",
    "lowest_by_label",
    "make_rows",
    "move_to_means",
    "pick_greedily",
    "rows_factory",
    "search_swaps",
    "totals_by_label",
]

_FEW_CENTERS = 8  # where the caller gives no workload: so few that quantising to integers would not pay


def rows_factory(metric: Metric, workload: Workload) -> RowsFactory:
    """Returns the function that wraps each block of one data set. This is where a device is chosen."""
    return CpuRowsFactory(metric, workload)


def make_rows(values: Matrix, metric: Metric, workload: Workload | None = None) -> Rows:
    """Wraps one matrix of finite values, which by default is searched just once."""
    return rows_factory(metric, workload or Workload(values.shape[0], _FEW_CENTERS, searches=1))(values)
