"""What a process keeps of its blocks between passes. Losing any of it costs only time."""

import threading
import weakref
from collections.abc import Hashable
from typing import Any

from kflock.arrays import Matrix
from kflock.engine.blocks import Block
from kflock.engine.passes import RunId
from kflock.engine.spill import Spill

_RUN_CACHE_BYTES = 16  # for each row, at least: its labels and bound, or a cost and a candidate


class MemoryAccount:
    """Counts the bytes that one data set's caches hold in this process."""

    def __init__(self) -> None:
        self._sizes: dict[Hashable, int] = {}
        self._total = 0
        self._lock = threading.Lock()

    def try_to_hold(self, item: Hashable, size: int, limit: int) -> bool:
        """Books an item at its new size if the total then stays within the limit, and otherwise strikes it off."""
        with self._lock:
            self._total -= self._sizes.pop(item, 0)
            if self._total + size > limit:
                return False
            self._sizes[item] = size
            self._total += size
            return True


# By data set, since a worker may have several of its partitions and must keep one budget for them all.
_accounts: weakref.WeakValueDictionary[bytes, MemoryAccount] = weakref.WeakValueDictionary()


class BlockCache:
    """One partition's blocks and their run caches in memory, as far as they fit, and other blocks on disk.

    What fits first stays, and nothing is evicted for a later block: every pass visits them all, so that would gain
    nothing. An entry is taken out while it is in use, since Dask may run a lost task again while the first still runs.
    """

    def __init__(self, dataset_id: bytes, limit: int, rows: int) -> None:
        self._account = _accounts.setdefault(dataset_id, MemoryAccount())
        self._limit = limit
        # Run caches save more time for their size than rows do, so rows leave room for them.
        self._block_limit = max(limit - rows * _RUN_CACHE_BYTES, 0)
        self._blocks: dict[int, Block] = {}
        self._run_caches: dict[int, dict[RunId, Any]] = {}
        self._spill: Spill | None = None
        self._spill_lock = threading.Lock()

    def __contains__(self, index: int) -> bool:
        return index in self._blocks or self._is_spilled(index)

    def _is_spilled(self, index: int) -> bool:
        return self._spill is not None and index in self._spill

    def take_block(self, index: int) -> Block | None:
        """Takes a block out of memory, if it is there."""
        return self._blocks.pop(index, None)

    def keep_block(self, block: Block, size: int) -> bool:
        """Keeps a block in memory if it fits, and returns whether it did."""
        fits = self._account.try_to_hold(("block", block.index), size, self._block_limit)
        if fits:
            self._blocks[block.index] = block
        return fits

    def take_run_cache(self, index: int, run_ids: tuple[RunId, ...]) -> dict[RunId, Any]:
        """Takes out what these runs left on a block, and drops what any others did."""
        kept = self._run_caches.pop(index, {})
        return {run_id: kept[run_id] for run_id in run_ids if run_id in kept}

    def keep_run_cache(self, block: Block) -> None:
        """Keeps what runs left on a block if it fits, even where the block's rows do not."""
        size = sum([entry.nbytes for entry in block.run_cache.values()])
        if self._account.try_to_hold(("run cache", block.index), size, self._limit):
            self._run_caches[block.index] = block.run_cache

    def spill(self, index: int, values: Matrix, weights: Any) -> None:
        """Keeps a block's unprepared rows on the local disk, if that has room."""
        with self._spill_lock:
            self._spill = self._spill or Spill()
        if index not in self._spill:
            self._spill.put(index, values, weights)

    def read_spilled(self, index: int) -> tuple[Matrix, Any] | None:
        """Returns a block's values and weights from the disk, if they are there."""
        return self._spill.get(index) if self._spill and self._is_spilled(index) else None

    def close(self) -> None:
        """Drops everything."""
        self._blocks.clear()
        self._run_caches.clear()
        if self._spill:
            self._spill.close()
