"""Where passes run. `threads` visits a partition of the blocks, and `dask` keeps such partitions on its workers."""

from dataclasses import dataclass
from typing import Protocol

from kflock.engine.merge_tree import Nodes
from kflock.engine.passes import Pass
from kflock.kernels import Workload
from kflock.metrics import Metric


@dataclass(frozen=True)
class DatasetSpec:
    """What every partition of a data set must agree on."""

    id: bytes
    metric: Metric
    workload: Workload
    block_rows: int
    block_count: int


class Executor(Protocol):
    """Runs passes over blocks."""

    def run_pass(self, request: Pass) -> Nodes:
        """Visits each of its blocks, and returns the results as nodes of the merge tree, merged as far as they go."""

    def close(self) -> None:
        """Frees what it holds."""
