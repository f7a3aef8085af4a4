"""The cores, memory and temporary folder that a process may use."""

import functools
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kflock.errors import RunError

if TYPE_CHECKING:
    from kflock.config import ComputeSettings

LIBRARY_BYTES = 450_000_000  # what Python and the imported libraries hold
# Parsed rows stay in memory up to this share of a budget, past its first gigabyte, and the rest go to disk.
SPOOL_SHARE = 1 / 3
SMALLEST_SPOOL = 24_000_000
_SMALL_BUDGET = 1_000_000_000
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control groups and all above them, since Slurm and systemd set their limits part of the way up.

    Dask's own functions look only at the top for memory, and only at the innermost group for cores.
    """
    lines = []
    with suppress(OSError):  # it is not Linux
        lines = _OWN_CGROUPS.read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 has one tree for all
            own = Path(group.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (own, *own.parents))


def _cgroup_numbers(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group that sets them."""
    for folder in _cgroup_folders(controller):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            yield [int(word) for name in names for word in (folder / name).read_text().split()]


@functools.cache
def machine_memory() -> int:
    """The bytes that this process and its children may use."""
    import psutil

    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = [limit for name in names for (limit,) in _cgroup_numbers("memory", name)]
    return min([int(psutil.virtual_memory().total), *limits])


@functools.cache
def usable_cores() -> int:
    """The cores that this process may keep busy."""
    quotas = [*_cgroup_numbers("cpu", "cpu.max"), *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([os.process_cpu_count() or 1, *limits])


def private_folder() -> Path:
    """This user's temporary folder. It goes by number, since in a container a user may have no name."""
    user = os.getuid() if hasattr(os, "getuid") else None  # on Windows, each user has a temporary folder anyway
    folder = Path(tempfile.gettempdir(), f"kflock-{'own' if user is None else user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if user and folder.lstat().st_uid != user:  # root's files may be mapped to another owner
        raise RunError(f"{folder} belongs to another user. Remove it, or point TMPDIR at a folder of your own.")
    return folder


def memory_budget(compute: ComputeSettings) -> int:
    """The budget of each process on this machine."""
    processes = (compute.workers or usable_cores()) + 1 if compute.scheduler == "processes" else 1
    return int(compute.memory or machine_memory() // (2 * processes))


def spool_room(memory: int) -> float:
    """How many bytes of parsed rows a process with this budget may hold."""
    return max((memory - _SMALL_BUDGET) * SPOOL_SHARE, SMALLEST_SPOOL)


def format_bytes(count: float) -> str:
    """Returns a size in MB or GB, for a message."""
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
