"""How a memory budget is spent: what the work needs, how many threads it allows, and what is left to hold blocks."""

import functools
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kflock.engine.blocks import Input
from kflock.errors import InputError

LIBRARY_BYTES = 450_000_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def machine_memory() -> int:
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such container, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


@functools.cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, -(-int(quota) // int(period)))
    return cores


def format_bytes(count: float) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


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
    if shared + each > memory:
        remedy = "lower k, or store the input in smaller chunks" if source.lazy else "or lower k"
        raise InputError(
            f"This job needs {format_bytes(1.01 * (shared + each))} of memory in each process, "
            f"but may use {format_bytes(memory)}. Raise compute.memory, {remedy}."
        )
    threads = min(threads, (memory - shared) // each)
    return Plan(memory, threads, shared + threads * each)
