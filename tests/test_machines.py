"""Containers, batch systems, Windows' paths and shared or damaged caches."""

import ntpath
import os
import pathlib
import sys
import tempfile

import pytest
from fsspec.implementations.local import LocalFileSystem

from kflock import resources, storage
from kflock.storage import Place
from kflock_flows import launching

KERNEL = """
from kflock.kernels.cpu.jit import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), double(0.25), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def run_kernel(spawn, tmp_path):
    """Runs a small kernel in a process of its own, and returns how many of its two forms came from the cache."""
    (tmp_path / "small.py").write_text(KERNEL)

    def run(**environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment
        out, err = spawn(module="small", env=environment).communicate()
        assert out.split()[:2] == ["42", "0.5"], err
        return int(out.split()[2])

    return run


def test_a_compile_cache_gives_only_whole_code_for_these_types_and_this_processor(run_kernel, tmp_path):
    assert run_kernel() == 0
    one, other = tmp_path.glob("cache/*/small*.nbc")
    one.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:-99] + bytes(99))
    assert run_kernel() == 0
    assert run_kernel(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == 0
    assert run_kernel() == 2


def test_a_user_with_no_name_and_no_home(cli, monkeypatch, tmp_path):
    def no_entry(user):
        raise KeyError(user)

    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", no_entry)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert "Stored in" in cli("fit", "example://digits", "-k", 3, "-o", "out.zarr").out
    launching._give_prefect_a_home()
    assert pathlib.Path.home().parent == tmp_path


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": "900000000", "slurm/job_7/step_0/memory.max": "max", "slurm/cpu.max": "250 100"},
        ),
        ("0::/", {"memory.high": "900000000", "memory.max": "max", "cpu.max": "300 100"}),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/",
            {
                "memory/job/memory.limit_in_bytes": "900000000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "300",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_the_limits_of_every_enclosing_control_group(own, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (resources.machine_memory.__wrapped__(), resources.usable_cores.__wrapped__()) == (900_000_000, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="there, every other test shows it")
def test_paths_as_windows_has_them(monkeypatch):
    monkeypatch.setattr(storage, "PurePath", pathlib.PureWindowsPath)
    monkeypatch.setattr(os.path, "realpath", ntpath.normpath)
    place = Place(LocalFileSystem(), r"C:\Data\out.zarr").resolved()
    assert (place.name, place.parent.path, place.parent.parent.path) == ("out.zarr", "C:/Data", "C:/")
    assert (place.parent.parent / "x").path == "C:/x"
    assert place.holds(Place(place.fs, "c:/data/OUT.zarr/labels"))
    assert not place.holds(Place(place.fs, "C:/Data/out.zarr2"))
