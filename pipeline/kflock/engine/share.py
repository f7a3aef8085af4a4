"""One process's share of the blocks: it reads them, keeps what fits, and visits them on its threads."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from kflock.arrays import Matrix
from kflock.engine.blocks import Block, Input, admit
from kflock.engine.passes import MergeTree, Nodes, Pass
from kflock.engine.plan import Plan
from kflock.engine.spill import Spill
from kflock.faults import reading_from
from kflock.kernels import Outlook, Screens
from kflock.metrics import Metric

_NOTE_BYTES = 16  # for each row at least: its labels and bound, or a cost and an owner


@dataclass(frozen=True)
class Job:
    """What every share of a data set has in common."""

    token: bytes
    metric: Metric
    outlook: Outlook
    block_rows: int
    block_count: int


class Ledger:
    """Bytes held for a job in this process, however many shares it has here."""

    def __init__(self) -> None:
        self._held: dict[Hashable, int] = {}
        self._total, self._lock = 0, threading.Lock()

    def hold(self, item: Hashable, size: int, limit: int) -> bool:
        """Whether the item may stay at this size. If not, it is struck off."""
        with self._lock:
            self._total -= self._held.pop(item, 0)
            if self._total + size > limit:
                return False
            self._held[item] = size
            self._total += size
            return True


_ledgers: weakref.WeakValueDictionary[bytes, Ledger] = weakref.WeakValueDictionary()


class Share:
    """`source` holds the rows from block `first` on, and the share is the blocks `indices` of them."""

    def __init__(self, job: Job, plan: Plan, source: Input, indices: range, first: int = 0) -> None:
        self._job, self._plan, self._source, self._indices, self._first = job, plan, source, indices, first
        self._screens, self._ledger = Screens(job.outlook), _ledgers.setdefault(job.token, Ledger())
        self._blocks: dict[int, Block] = {}
        self._notes: dict[int, dict[bytes, Any]] = {}
        self._checked: set[int] = set()
        self._spill: Spill | None = None
        self._spill_lock = threading.Lock()
        self._pool = ThreadPoolExecutor(plan.threads, "kflock")
        # Notes save more for their size than rows do, so rows leave room for them.
        self._rows_limit = plan.cache - min(len(indices) * job.block_rows * _NOTE_BYTES, plan.cache)

    def __reduce__(self) -> tuple[Any, ...]:
        """What is cached stays behind."""
        return Share, (self._job, self._plan, self._source, self._indices, self._first)

    def __sizeof__(self) -> int:
        """Tells Dask what moving this would cost."""
        return self._source.shape[0] * self._source.row_cells * 4 if self._source.resident else 1000

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        self._blocks.clear()
        self._notes.clear()
        if self._spill:
            self._spill.close()

    def reduce(self, request: Pass) -> Nodes:
        tree = MergeTree(request.merge, self._job.block_count)

        def visit(index: int, values: Matrix = None, weights: Any = None) -> None:
            tree.add(0, index, self._visit(request, index, values, weights))

        unread = [index for index in self._indices if self._must_compute(index)] if self._source.lazy else []
        self._on_threads(visit, sorted(set(self._indices) - set(unread)))
        if unread:
            self._through_dask(visit, unread)
        return tree.nodes

    def _must_compute(self, index: int) -> bool:
        return index not in self._blocks and not (self._spill and index in self._spill)

    def _on_threads(self, visit: Callable[[int], None], indices: Sequence[int]) -> None:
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

    def _through_dask(self, visit: Callable[..., None], indices: Sequence[int]) -> None:
        """One graph for all the blocks, so that what they have in common is computed once."""
        from kflock.engine.lazy import visit_pieces

        try:
            visit_pieces(self._source, self._job.block_rows, indices, visit, self._pool)
        except _VisitError as failure:
            raise failure.args[0] from None
        except Exception:
            with reading_from("the input"):
                raise

    def _visit(self, request: Pass, index: int, values: Matrix, weights: Any) -> Any:
        # Taken out while in use: Dask may run a lost task again while the first still runs.
        block, notes = self._blocks.pop(index, None), self._notes.pop(index, {})
        computed = values is not None
        if block is None:
            if not computed:
                values, weights = self._read(index)
            start, seen = index * self._job.block_rows, index in self._checked
            block = admit(self._source, index, start, values, weights, self._job.metric, self._screens, seen)
            self._checked.add(index)
        block.notes = {track: notes[track] for track in request.tracks if track in notes}
        try:
            result = request.visit(block)
        except Exception as error:
            raise _VisitError(error) if computed else error from None
        if self._ledger.hold(("notes", index), sum(note.nbytes for note in block.notes.values()), self._plan.cache):
            self._notes[index] = block.notes
        if self._job.outlook.scans > 1:
            if self._ledger.hold(index, block.owned_bytes(self._source), self._rows_limit):
                self._blocks[index] = block
            elif values is not None and (computed or self._source.remote) and index not in (self._spill or ()):
                with self._spill_lock:
                    self._spill = self._spill or Spill()
                self._spill.put(index, values, weights)
        return result

    def _read(self, index: int) -> tuple[Matrix, Any]:
        if self._spill and index in self._spill:
            return self._spill.get(index)
        start = (index - self._first) * self._job.block_rows
        rows, weights = slice(start, start + self._job.block_rows), self._source.weights
        return self._source.values[rows], None if weights is None else weights[rows]


class _VisitError(Exception):
    """Tells a failure in the work on a block from one in reading it."""
