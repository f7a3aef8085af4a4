"""A data set as the algorithms see it: a shape, a metric, and passes over all its rows."""

import os
from collections.abc import Callable
from typing import Any, Protocol, Self

from kflock.engine.blocks import Input
from kflock.engine.passes import MergeTree, Nodes, Pass, Steps
from kflock.engine.plan import Plan
from kflock.engine.share import Job, Share
from kflock.kernels import Outlook
from kflock.metrics import Metric

_NO_LIMIT = 1 << 62


class Backend(Protocol):
    def reduce(self, request: Pass) -> Nodes: ...

    def close(self) -> None: ...


class Dataset:
    def __init__(
        self,
        source: Input,
        metric: Metric,
        k: int,
        scans: int,
        plan: Plan,
        backend: Callable[[Job, Input], Backend] | None = None,
    ) -> None:
        """`k` and `scans`, the number of searches expected, guide only the choice of screens and what is cached."""
        self.source, self.metric, self.plan = source, metric, plan
        self._job = Job(
            os.urandom(12), metric, Outlook(source.shape[0], k, scans), source.block_rows, source.block_count
        )
        blocks = range(self._job.block_count)
        self._backend = backend(self._job, source) if backend else Share(self._job, plan, source, blocks)

    def __len__(self) -> int:
        return self.source.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    def reduce(self, request: Pass) -> Any:
        tree = MergeTree(request.merge, self._job.block_count)
        for (height, place), value in self._backend.reduce(request).items():
            tree.add(height, place, value)
        return tree.result()

    def run[T](self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                request = steps.send(self.reduce(request))
        except StopIteration as done:
            result: T = done.value
            return result

    def local(self, source: Input, scans: int, k: int = 0) -> Dataset:
        """A sample of this data set, in this process's memory. The plan has set room aside for it."""
        return Dataset(source, self.metric, k or self._job.outlook.k, scans, Plan(_NO_LIMIT, self.plan.threads, 0))
