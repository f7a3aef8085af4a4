"""Whatever fails or is killed, the stored result is whole and the same command finishes the job."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import zarr
from reference import assert_same_result, blobs, stored, wait_for

from kflock.config import OutputSettings
from kflock.results import checkpoints
from kflock.results.workspace import Workspace
from kflock.storage import Place

LONG = (
    "example://blobs?rows=400000&features=4&clusters=1",
    "-k",
    40,
    "-o",
    "out.zarr",
    "--set",
    "model={tol: 0, max_iter: 150, refine: false}",
)

# Forks a run that dies without any cleaning up, just before its nth change to a file. Forking spares the imports.
KILLER = """
import itertools, os, sys, threading
from kflock_flows.cli import invoke
import kflock.stages.launch, kflock.results.describe
from kflock import KMeans
KMeans(3, n_jobs=1).fit([[n * n % 7, n] for n in range(50)])
for line in sys.stdin:
    if not (child := os.fork()):
        changes = itertools.count(1)
        def hook(event, args):
            changing = event in ("os.rename", "os.remove", "os.rmdir") and "out.zarr" in str(args)
            if changing and next(changes) == int(line):
                os._exit(9)
        sys.addaudithook(hook)
        sys.stdout = sys.stderr
        os._exit(invoke(sys.argv[1:]))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_moment_of_an_overwrite(cli):
    np.save("in.npy", blobs(300, 2, 5))
    args = ["fit", "in.npy", "-o", "out.zarr", "--overwrite", "-k"]
    cli(*args, 3)
    new, outcomes = stored("out.zarr"), []
    cli(*args, 2)
    old = stored("out.zarr")
    command = [sys.executable, "-c", KILLER, *args, "3"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as killer:
        for moment in itertools.count(1, 6):
            print(moment, file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == 0:
                break
            assert status == 9
            found = stored("out.zarr")
            outcomes.append(len(found["centers"]))
            assert_same_result(found, old if outcomes[-1] == 2 else new)
            cli(*args, 3)
            assert_same_result(stored("out.zarr"), new)
            np.testing.assert_array_equal(zarr.open_array("out.zarr/labels", mode="r")[...], new["labels"])
            assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "out.zarr"]
            cli(*args, 2)
    assert len(outcomes) >= 15
    assert set(outcomes) == {2, 3}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_bits(stop, cli, spawn):
    run = spawn("fit", *LONG)
    wait_for(lambda: list(Path("out.zarr.kflock").rglob("*lloyd.npz")))
    assert "Another run" in cli("fit", *LONG, status=1).err
    run.send_signal(stop)
    _, said = run.communicate()
    assert stop == signal.SIGKILL or ("Interrupted" in said and "Traceback" not in said)
    assert not Path("out.zarr").exists()
    assert "Resuming" in cli("fit", *LONG).err
    resumed = stored("out.zarr")
    cli("fit", *LONG, "--overwrite")
    assert_same_result(resumed, stored("out.zarr"))
    assert resumed["passes"] == stored("out.zarr")["passes"]


@pytest.mark.parametrize("settings", ["{refine: false, n_init: 2}", "{algorithm: minibatch, tol: 0, max_iter: 4}"])
def test_a_full_disk_loses_nothing(settings, cli, monkeypatch):
    monkeypatch.setattr(checkpoints, "_SHORTEST_WAIT", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", 0)
    np.save("in.npy", blobs(20_000, 3, 1))
    args, writes, write = (
        ("fit", "in.npy", "-k", 9, "-o", "out.zarr", "--overwrite", "--set", f"model={settings}"),
        itertools.count(),
        Place.write,
    )
    cli(*args)
    whole = stored("out.zarr")

    def fill_up(place, content):
        if next(writes) >= 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(place, content)

    for change, words in ((lambda: None, "Resuming"), (lambda: os.utime("in.npy", (0, 0)), "starting afresh")):
        with monkeypatch.context() as patch:
            patch.setattr(Place, "write", fill_up)
            writes = itertools.count()
            assert "No space left" in cli(*args, status=1).err
        assert_same_result(stored("out.zarr"), whole)
        change()
        assert words in cli(*args).err
        assert_same_result(stored("out.zarr"), whole)


def test_a_disk_error_that_is_reported_once_while_a_file_grows_leaves_the_old_file(tmp_path, monkeypatch):
    target = Place.of(str(tmp_path / "labels.csv"))
    target.write(b"old")
    reported = threading.Event()

    def fail_once(descriptor):
        if not reported.is_set():
            reported.set()
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="Input/output error"), target.writing() as file:
        file.write(b"new")
        assert reported.wait(60)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("labels.csv", b"old")]


def test_a_corrupt_input_chunk(cli):
    zarr.create_array("in.zarr", data=blobs(1000, 2, 3), chunks=(100, 2))
    Path("in.zarr/c/7/0").write_bytes(b"junk")
    assert "damaged" in cli("fit", "in.zarr", "-k", 3, "-o", "out.zarr", status=2).err
    assert [path.name for path in Path().iterdir()] == ["in.zarr"]


def test_a_damaged_result_is_never_read_as_valid(cli):
    cli("fit", "example://blobs?rows=50000", "-k", 3, "-o", "out.zarr")
    Path("out.zarr/labels/c/2").write_bytes(b"junk")
    assert "damaged" in cli("export", "out.zarr", "out.csv", status=2).err
    assert not Path("out.csv").exists()
    Path("out.zarr/labels/c/2").unlink()
    assert "damaged" in cli("show", "out.zarr", status=2).err


def test_a_run_that_lost_its_lock_does_not_publish(tmp_path):
    workspace = Workspace(OutputSettings(path=str(tmp_path / "out.zarr")))
    workspace.open()
    (workspace.folder / "lock-2").write(b"{}")
    with pytest.raises(OSError, match="took over"):
        workspace.publish("job")
    workspace.close()
