"""The cores and memory that a process may use."""

import functools
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kflock.config import ComputeSettings

LIBRARY_BYTES = 450_000_000
# Parsed rows stay in memory up to this share of a budget, past its first gigabyte, and the rest go to disk.
SPOOL_SHARE = 1 / 3
SMALLEST_SPOOL = 24_000_000
_SMALL_BUDGET = 1_000_000_000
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


def memory_budget(compute: ComputeSettings) -> int:
    """The budget of each process on this machine."""
    processes = (compute.workers or usable_cores()) + 1 if compute.scheduler == "processes" else 1
    return int(compute.memory or machine_memory() // (2 * processes))


def spool_room(memory: int) -> float:
    """How many bytes of parsed rows a process with this budget may hold."""
    return max((memory - _SMALL_BUDGET) * SPOOL_SHARE, SMALLEST_SPOOL)


def format_bytes(count: float) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
