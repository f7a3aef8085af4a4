"""A data set as the algorithms see it: a shape, a metric, and passes over all its rows."""

import os
import sys
from collections.abc import Callable
from typing import Any, Self

from kflock.engine.blocks import Input
from kflock.engine.executors import DatasetSpec, Executor
from kflock.engine.executors.threads import Partition
from kflock.engine.merge_tree import merge_nodes
from kflock.engine.passes import Pass, Steps
from kflock.engine.plan import Plan
from kflock.kernels import Workload
from kflock.metrics import Metric


class Dataset:
    """An input that is ready for passes: on this process's threads, unless `make_executor` gives another executor.

    `k` and `searches` are estimates, which guide only the choice of screens and what is cached.
    """

    def __init__(
        self,
        source: Input,
        metric: Metric,
        k: int,
        searches: int,
        plan: Plan,
        make_executor: Callable[[DatasetSpec, Input], Executor] | None = None,
    ) -> None:
        self.source = source
        self.metric = metric
        self.plan = plan
        workload = Workload(source.shape[0], k, searches)
        self._spec = DatasetSpec(os.urandom(12), metric, workload, source.block_rows, source.block_count)
        if make_executor:
            self._executor = make_executor(self._spec, source)
        else:
            self._executor = Partition(self._spec, plan, source, range(self._spec.block_count))

    def __len__(self) -> int:
        return self.source.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the threads and the caches now. Otherwise they go when the data set does."""
        self._executor.close()

    def run_pass(self, request: Pass) -> Any:
        """Visits every block, and returns the merged result."""
        return merge_nodes(self._executor.run_pass(request), request.merge, self._spec.block_count)

    def run[T](self, steps: Steps[T]) -> T:
        """Runs each pass that an algorithm asks for, and returns the algorithm's result."""
        try:
            request = next(steps)
            while True:
                request = steps.send(self.run_pass(request))
        except StopIteration as done:
            result: T = done.value
            return result

    def in_memory(self, sample: Input, searches: int, k: int | None = None) -> Dataset:
        """Returns a sample of these rows as a data set in this process. The algorithm's `Needs` must count its rows."""
        unlimited = Plan(sys.maxsize, self.plan.threads, working=0)
        return Dataset(sample, self.metric, k or self._spec.workload.k, searches, unlimited)
