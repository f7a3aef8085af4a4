"""Clocks, tables and the float64 inertia that every suite shares."""

import contextlib
import io
import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil

from kflock import KMeans
from kflock.kernels.cpu.simd import processor
from kflock.resources import usable_cores

OPTIONS = {"alone": False, "only": ()}
PUBLIC_DATA = Path(os.environ.get("KFLOCK_DATA", Path(__file__).parents[2] / "shared" / "data"))
KFLOCK = (sys.executable, "-m", "kflock_flows")


def machine():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    facts = [
        match[1] for key in ("model name", "cpu family", "cpu MHz") if (match := re.search(rf"{key}\s*: (.*)", info))
    ]
    versions = ", ".join(f"{name} {version(name)}" for name in ("kflock", "numba", "scikit-learn", "dask"))
    vectors = f"{32 * processor.REGISTER_LANES}-bit vectors{', VNNI' if processor.HAS_VNNI else ''}"
    return f"{' / '.join(facts) or platform.processor()}, {usable_cores()} cores, {vectors}; {versions}"


def chosen(names):
    return [name for name in names if not OPTIONS["only"] or name.startswith(tuple(OPTIONS["only"]))]


def peers(calls):
    return {} if OPTIONS["alone"] else calls


def once(call):
    time.sleep(0.05)  # lets the last call's spinning threads go to sleep
    with contextlib.redirect_stdout(io.StringIO()):
        began = time.perf_counter()
        result = call()
        return time.perf_counter() - began, result


def fastest(call):
    """The best of three runs, or of fewer once they have taken ten seconds."""
    runs = [once(call)]
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 10:
        runs.append(once(call))
    return min(runs, key=lambda run: run[0])


def inertia(rows, centers, metric="euclidean"):
    """In float64, whoever found the centres."""
    return KMeans(len(centers), init=centers, max_iter=0, metric=metric).fit(rows).inertia_


def over_seeds(fit, rows, seeds=5, patience=30):
    """The median time and inertia of `fit(seed)`, which gives centres. It stops at fewer seeds if they take long."""
    runs = []
    while len(runs) < seeds and sum(seconds for seconds, _ in runs) < patience:
        seconds, centers = once(lambda: fit(len(runs)))
        runs.append((seconds, inertia(rows, centers)))
    return tuple(np.median(runs, axis=0))


def program(*command, **options):
    """Runs a process to its end. Returns its seconds, and the peak resident bytes of the largest of its processes."""
    code = "import os,sys;p=os.spawnv(os.P_NOWAIT,sys.argv[1],sys.argv[1:]);"
    code += "_,s,u=os.wait4(p,0);print(u.ru_maxrss);sys.exit(s>0)"
    seconds, run = once(
        lambda: subprocess.run(
            [sys.executable, "-S", "-c", code, *map(str, command)], capture_output=True, text=True, **options
        )
    )
    if run.returncode:
        raise RuntimeError(run.stderr)
    return seconds, int(run.stdout.split()[-1]) * (1 if psutil.MACOS else 1024)


def heads(*names):
    line(*names)
    print("|" + "---|" * len(names))


def line(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def ratio(theirs, ours):
    return f"{theirs / ours:.1f}x"


def excess(ours, theirs):
    return f"{ours / theirs - 1:+.2%}"
