"""Whatever fails or is killed, the stored result is whole and the same command finishes the job."""

import errno
import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from reference import assert_nearest, assert_same_result, blobs, costs, stored, wait_for

import kflock
from kflock.config.loading import load_config
from kflock.engine import plan
from kflock.jobs import running
from kflock.jobs.attempts import run_job
from kflock.jobs.job import Job
from kflock.progress import SILENT
from kflock.results.store import checkpoints
from kflock.results.store.export_folder import ExportFolder
from kflock.results.store.stored import open_result
from kflock.stages.seed import seed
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


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("storage", ["disk", "store"])
def test_an_error_or_a_kill_at_some_storage_calls(storage, spawn):
    run = spawn("--storage", storage, "--stride", 131, module="fault_injection", cwd=Path(__file__).parents[1])
    out, err = run.communicate()
    assert run.returncode == 0, out + err
    assert all(f"('{kind}', '{left}')" in out for kind in ("error", "kill") for left in ("absent", "old", "new"))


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


def test_a_run_that_lost_its_lock_does_not_publish(cli, before_stage):
    before_stage("persist", lambda: next(Path("out.zarr.kflock").glob("lock-*")).unlink())
    assert "took over" in cli("fit", "example://blobs?rows=500", "-k", 3, "-o", "out.zarr", status=1).err
    assert not Path("out.zarr").exists()


@pytest.fixture
def before_persist(before_stage, monkeypatch):
    """Takes something to do once, when a run has iterated and has yet to label."""
    monkeypatch.setattr(plan.Plan, "cache", 0)  # so that each pass reads the input
    return lambda action: before_stage("persist", action)


def save(name, rows):
    if name.endswith(".zarr"):
        zarr.create_array(name, data=rows, chunks=(500, 2), overwrite=True)
    elif name.endswith(".nc"):
        cube = xr.Dataset({"v": (("row", "band"), rows), "other": ("row", rows[:, 0])})
        cube.to_netcdf(name, engine="scipy", unlimited_dims=["row"])
    else:
        np.save(name, rows)


def fit_args(name):
    return "fit", name, "-k", 3, "-o", "out.zarr", *(["--set", "input.array=v"] if name.endswith(".nc") else [])


@pytest.mark.parametrize("name", ["in.npy", "in.zarr", "in.nc"])
@pytest.mark.parametrize("rows_left", [20_000, 10], ids=["rewritten", "cut short"])
def test_an_input_that_changes_during_a_run_is_never_published(name, rows_left, cli, before_persist):
    save(name, blobs(20_000, 2, 3))
    before_persist(lambda: save(name, blobs(rows_left, 2, 3, seed=1)))
    assert "changed while" in cli(*fit_args(name), status=1).err
    assert [path.name for path in Path().iterdir() if path.name != "out.zarr.kflock"] == [name]
    assert "Resuming" not in cli(*fit_args(name)).err
    result = stored("out.zarr")
    assert_nearest(result["labels"], costs(blobs(rows_left, 2, 3, seed=1), result["centers"]))


def test_a_table_that_changes_while_it_is_parsed_is_never_published(cli, monkeypatch):
    np.savetxt("in.csv", blobs(100, 2, 3), delimiter=",")
    load = running.load

    def load_and_change(*args):
        loaded = load(*args)
        np.savetxt("in.csv", blobs(100, 2, 3, seed=1), delimiter=",")
        return loaded

    monkeypatch.setattr(running, "load", load_and_change)
    assert "changed while" in cli(*fit_args("in.csv"), status=1).err


def test_a_new_file_beside_the_input_does_no_harm(cli, before_persist):
    Path("in").mkdir()
    np.save("in/1.npy", blobs(500, 2, 3))
    before_persist(lambda: np.save("in/2.npy", blobs(500, 2, 3)))
    cli(*fit_args("in"))
    assert len(stored("out.zarr")["labels"]) == 500


def test_a_change_behind_a_link_is_seen(cli):
    np.savetxt("real.csv", blobs(100, 2, 3), delimiter=",", fmt="%+.3e")
    Path("in.csv").symlink_to("real.csv")
    cli(*fit_args("in.csv"))
    np.savetxt("real.csv", blobs(100, 2, 3, seed=1), delimiter=",", fmt="%+.3e")
    assert "has changed" in cli("export", "out.zarr", "a.csv", "--with-input", status=2).err


@pytest.mark.parametrize("name", ["in.npy", "in.zarr"])
def test_an_input_that_is_away_for_a_while_costs_no_work(name, cli, before_persist):
    save(name, blobs(20_000, 2, 3))
    before_persist(lambda: Path(name).rename("away"))
    assert "work so far is kept" in cli(*fit_args(name), status=1).err
    cli(*fit_args(name), status=2)
    Path("away").rename(name)
    assert "Resuming" in cli(*fit_args(name)).err


def test_a_zarr_chunk_that_is_away_is_not_read_as_zeros(cli, monkeypatch):
    save("in.zarr", blobs(2000, 2, 3))
    chunk = Path("in.zarr/c/2/0")

    def with_chunk_away(data, *args):
        chunk.rename("away")
        try:
            data.run(seed(data, *args))
        finally:
            Path("away").rename(chunk)

    monkeypatch.setattr("kflock.jobs.fit.seed", with_chunk_away)
    assert "Could not read" in cli(*fit_args("in.zarr"), status=2).err


@pytest.mark.parametrize("k", ["3", "2..7"])
def test_an_expired_token_costs_no_work(k, cli, monkeypatch):
    np.save("in.npy", blobs(20_000, 2, 3))
    args, read = (*fit_args("in.npy"), "-k", k), np.fromfile

    def expire_after_a_checkpoint(*args, **options):
        if list(Path().glob("out.zarr.kflock/checkpoints/*.npz")):
            raise PermissionError("The provided token has expired.")
        return read(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(plan.Plan, "cache", 0)
        patch.setattr(np, "fromfile", expire_after_a_checkpoint)
        assert "expired" in cli(*args, status=1).err
    assert not Path("out.zarr").exists()
    assert "Resuming" in cli(*args).err


def test_a_stage_that_is_tried_again_reads_the_input_as_it_now_is(cli):
    np.save("in.npy", blobs(500, 2, 3))
    config = load_config(None, {"input.path": "in.npy", "model.k": 3, "output.path": "out.zarr"})
    stages = []

    def run_stage(name, work):
        stages.append(name)
        if name == "persist":
            np.save("in.npy", blobs(700, 2, 3))
            with pytest.raises(OSError, match="changed while"):
                work()
        work()

    assert run_job(Job(config, SILENT), run_stage=run_stage).array("labels").size == 700
    assert stages == ["load", "seed", "iterate", "persist"]


@pytest.mark.parametrize("overwrites", [1, 2])
def test_a_reader_under_an_overwrite_gets_an_error(overwrites, cli):
    args = "fit", "example://blobs?rows=50000", "-o", "out.zarr", "--overwrite", "-k"
    cli(*args, 2)
    labels, stream = kflock.load("out.zarr").labels_, open_result("out.zarr").stream("labels")
    for k in range(3, 3 + overwrites):
        cli(*args, k)
    for read in (labels.compute, lambda: stream.take(50_000)):
        with pytest.raises(OSError, match="was replaced"):
            read()


def test_a_chunk_that_is_lost_under_a_reader_is_an_error(cli):
    cli("fit", "example://blobs?rows=50000", "-k", 2, "-o", "out.zarr")
    labels = kflock.load("out.zarr").labels_
    Path("out.zarr/labels/c/1").unlink()
    with pytest.raises(ValueError, match="damaged"):
        labels.compute()


def test_a_signal_that_a_library_swallows_still_stops_the_program(spawn, tmp_path):
    (tmp_path / "swallower.py").write_text("""
import signal, sys, time
from kflock_flows.signals import Interrupted, stop_on_signals
stop_on_signals()
try:
    signal.raise_signal(signal.SIGTERM)
except BaseException:
    pass
try:
    time.sleep(50)
except Interrupted as stop:
    sys.exit(stop.acknowledge())
""")
    assert spawn(module="swallower").wait() == 128 + signal.SIGTERM


def fail(*args):
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize("init", ["previous", "out.zarr"])
def test_a_rerun_never_starts_from_its_own_result(init, cli, monkeypatch):
    args = *fit_args("in.npy"), "--overwrite", "--set", "output.export=parts"
    np.save("in.npy", blobs(500, 2, 3, spread=1))
    cli(*args)
    shutil.copytree("out.zarr", "first")
    np.save("in.npy", blobs(700, 2, 3, spread=2))
    args = *args, "--set", f"model={{init: {init}, max_iter: 2}}"
    cli(*args)
    unbroken = stored("out.zarr")
    shutil.rmtree("out.zarr")
    Path("first").rename("out.zarr")
    with monkeypatch.context() as patch:
        patch.setattr(ExportFolder, "publish", fail)
        for _ in range(2):
            cli(*args, status=1)
    cli(*args)
    assert_same_result(stored("out.zarr"), unbroken)
    assert stored("out.zarr")["drift"] == unbroken["drift"]
    assert not Path("out.zarr.kflock").exists()


def test_other_files_in_a_zarr_group_may_change_during_a_run(cli, before_persist):
    group = zarr.create_group("in.zarr")
    group.create_array("a", data=blobs(500, 2, 3))
    before_persist(lambda: (group.create_array("b", data=np.ones(3)), Path("in.zarr/a/.DS_Store").touch()))
    cli(*fit_args("in.zarr"), "--set", "input.array=a")
    assert len(stored("out.zarr")["labels"]) == 500


def test_the_rerun_of_a_first_night_seeds_afresh_again(cli, monkeypatch):
    np.save("in.npy", blobs(500, 2, 3, spread=1))
    args = *fit_args("in.npy"), "--set", "output.export=parts", "--set", "model.init=previous"
    with monkeypatch.context() as patch:
        patch.setattr(ExportFolder, "publish", fail)
        cli(*args, status=1)
    first = stored("out.zarr")
    cli(*args)
    assert_same_result(stored("out.zarr"), first)
    assert "drift" not in stored("out.zarr")
