"""How a memory budget is spent: what the work needs, how many threads it allows, and what is left to hold blocks."""

from dataclasses import dataclass

from kflock.engine.blocks import Input
from kflock.errors import InputError
from kflock.resources import LIBRARY_BYTES, SMALLEST_SPOOL, SPOOL_SHARE, format_bytes


@dataclass(frozen=True)
class Plan:
    """For one process."""

    memory: int
    threads: int
    working: int  # libraries, centres, the summary and each thread's block

    @property
    def cache(self) -> int:
        return self.memory - self.working


def make_plan(source: Input, k: int, runs: int, held_rows: int, memory: int, threads: int) -> Plan:
    """`runs` sets of k centres advance together, and the algorithms hold up to `held_rows` sampled rows."""
    row = source.row_bytes
    sketched_row, table = row + 4 * source.row_cells + 64, 8 * k * (source.shape[1] + 16)
    shared = LIBRARY_BYTES + runs * table * (8 + source.block_count.bit_length()) + held_rows * (row + sketched_row)
    each = source.block_rows * sketched_row + 3 * runs * table + 1024 * k
    if source.lazy:  # a chunk as stored, decoded and copied, and the last one's end
        each += 4 * row * max(source.values.chunks[0])
    if shared + each + source.held_bytes > memory:
        remedy = "lower k, or store the input in smaller chunks" if source.lazy else "or lower k"
        needed: float = shared + each + source.held_bytes
        if source.held_bytes > SMALLEST_SPOOL:  # with more memory, more would be held
            needed = max(needed, (shared + each) / (1 - SPOOL_SHARE))
        raise InputError(
            f"This job needs {format_bytes(1.01 * needed)} of memory in each process, "
            f"but may use {format_bytes(memory)}. Raise compute.memory, {remedy}."
        )
    shared += source.held_bytes
    threads = min(threads, (memory - shared) // each)
    return Plan(memory, threads, shared + threads * each)
