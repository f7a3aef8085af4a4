"""Runs passes over a range of blocks, on the threads of one process."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from kflock.arrays import Matrix
from kflock.engine.blocks import Block, Input, make_block
from kflock.engine.cache import BlockCache
from kflock.engine.executors import DatasetSpec
from kflock.engine.merge_tree import MergeTree, Nodes
from kflock.engine.passes import Pass
from kflock.engine.plan import Plan
from kflock.faults import reading_from
from kflock.kernels import rows_factory

_DESCRIPTION_BYTES = 1000  # about what a partition pickles to, where it only says where its rows are

type _Unprepared = tuple[Matrix, Any]  # a block's values and weights, as the input has them


class _VisitError(Exception):
    """Carries a failure in the work on a block through Dask, which tells it from a failure to read the block."""


class Partition:
    """Some consecutive blocks of a data set. It reads them, caches what fits, and visits them on its threads.

    Without a cluster, one partition has all the blocks. `source` holds the rows from block `first_block` on.
    """

    def __init__(self, spec: DatasetSpec, plan: Plan, source: Input, blocks: range, first_block: int = 0) -> None:
        self._spec = spec
        self._plan = plan
        self._source = source
        self._blocks = blocks
        self._first_block = first_block
        self._wrap_rows = rows_factory(spec.metric, spec.workload)
        self._cache = BlockCache(spec.id, plan.cache, len(blocks) * spec.block_rows)
        self._checked: set[int] = set()  # blocks whose values need no second check
        self._pool = ThreadPoolExecutor(plan.threads, "kflock")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the partition without its cache."""
        return Partition, (self._spec, self._plan, self._source, self._blocks, self._first_block)

    def __sizeof__(self) -> int:
        """Tells Dask what moving the partition would cost."""
        if self._source.resident:
            return self._source.shape[0] * self._source.row_cells * 4  # as float32
        return _DESCRIPTION_BYTES

    def close(self) -> None:
        """Frees the threads and the cache."""
        self._pool.shutdown(wait=False)
        self._cache.close()

    def run_pass(self, request: Pass) -> Nodes:
        """Visits each of these blocks, and returns the results as nodes of the merge tree."""
        tree = MergeTree(request.merge, self._spec.block_count)
        visit = functools.partial(self._visit, request, tree)
        if not self._source.lazy:
            self._visit_on_threads(visit, self._blocks)
            return tree.nodes
        cached = [index for index in self._blocks if index in self._cache]
        to_compute = [index for index in self._blocks if index not in self._cache]
        self._visit_on_threads(visit, cached)
        if to_compute:
            self._visit_through_dask(visit, to_compute)
        return tree.nodes

    def _visit_on_threads(self, visit: Callable[[int], None], indices: Sequence[int]) -> None:
        """Visits blocks on this thread and on the pool's."""
        if len(indices) == 1:  # small data makes hundreds of passes, which are mostly Python
            visit(indices[0])
            return
        waiting = deque(indices)

        def work() -> None:
            try:
                while True:
                    try:
                        index = waiting.popleft()
                    except IndexError:
                        return
                    visit(index)
            finally:
                waiting.clear()  # one thread's failure, or Ctrl-C, stops them all

        helpers = [self._pool.submit(work) for _ in range(min(self._plan.threads, len(indices)) - 1)]
        try:
            work()
        finally:
            if helpers:
                wait(helpers)
        for helper in helpers:
            helper.result()

    def _visit_through_dask(self, visit: Callable[[int, _Unprepared], None], indices: Sequence[int]) -> None:
        """Computes blocks of a Dask array in one graph, so that what they have in common is computed once."""
        from kflock.engine.lazy import visit_pieces

        try:
            visit_pieces(self._source, self._spec.block_rows, indices, visit, self._pool)
        except _VisitError as failure:
            raise failure.args[0] from None
        except Exception:
            with reading_from("the input"):
                raise

    def _visit(self, request: Pass, tree: MergeTree, index: int, computed: _Unprepared | None = None) -> None:
        """Visits one block, and adds its result to the tree. Its rows are cached, `computed` by Dask, or read now."""
        block = self._cache.take_block(index)
        unprepared = computed
        if block is None:
            unprepared = computed or self._cache.read_spilled(index) or self._read(index)
            block = self._prepare(index, unprepared)

        block.run_cache = self._cache.take_run_cache(index, request.run_ids)
        try:
            result = request.visit(block)
        except Exception as error:
            if computed:
                raise _VisitError(error) from None
            raise
        self._cache.keep_run_cache(block)

        if self._spec.workload.searches > 1:
            is_kept = self._cache.keep_block(block, block.owned_bytes(self._source))
            is_slow_to_read = computed is not None or self._source.remote
            if not is_kept and is_slow_to_read and unprepared:
                self._cache.spill(index, *unprepared)
        tree.add(0, index, result)

    def _read(self, index: int) -> _Unprepared:
        start = (index - self._first_block) * self._spec.block_rows
        rows = slice(start, start + self._spec.block_rows)
        weights = None if self._source.weights is None else self._source.weights[rows]
        return self._source.values[rows], weights

    def _prepare(self, index: int, unprepared: _Unprepared) -> Block:
        start = index * self._spec.block_rows
        block = make_block(self._source, index, start, *unprepared, self._wrap_rows, index in self._checked)
        self._checked.add(index)
        return block
