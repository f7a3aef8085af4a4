"""A run replaces only what kflock wrote, and only one run at a time."""

import contextlib
import json
import os
import shutil
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from reference import blobs, fail_for_now, stored

from kflock.results.store import claim, lock
from kflock.storage import Place

FIT = ("fit", "in.npy", "-k", 3, "-o", "out.zarr")


@pytest.fixture(autouse=True)
def rows(cli):
    np.save("in.npy", blobs(200, 3, 3))


@pytest.mark.parametrize("name", ["part-0.parquet", "part-00000000.parquet"])
def test_an_export_never_replaces_other_parquet_files(name, cli):
    Path("sales").mkdir()
    pd.DataFrame({"amount": [1]}).to_parquet(f"sales/{name}")
    assert "other files" in cli(*FIT, "--overwrite", "--set", "output.export=sales", status=2).err
    assert list(pd.read_parquet("sales")) == ["amount"]


@pytest.mark.parametrize("path", ["out.zarr", "parts/notes"])
def test_what_appears_during_a_run_is_kept(path, cli, before_stage):
    before_stage("persist", lambda: zarr.create_array(path, data=np.arange(5)))
    assert "Choose an" in cli(*FIT, "--set", "output.export=parts", status=1).err
    assert zarr.open_array(path)[...].tolist() == [0, 1, 2, 3, 4]


def test_a_failed_publish_changes_no_export_and_licenses_nothing(cli, monkeypatch):
    def fail(*places):
        raise OSError(28, "No space left on device")

    cli(*FIT, "--set", "output.export=parts")
    with monkeypatch.context() as patch:
        patch.setattr(claim, "publish", fail)
        cli(*FIT, "--set", "output.export=parts", "-k", 5, "--overwrite", status=1)
    np.testing.assert_array_equal(pd.read_parquet("parts").label, stored("out.zarr")["labels"])
    shutil.rmtree("out.zarr")
    zarr.create_array("out.zarr", data=np.arange(5))
    assert "not a kflock result" in cli(*FIT, status=2).err


def test_no_output_lies_inside_a_result_or_an_input(cli):
    cli(*FIT)
    assert "another result" in cli("predict", "out.zarr", "in.npy", "-o", "out.zarr/a/b/new.zarr", status=2).err
    zarr.create_array("store", data=np.load("in.npy"))
    assert "overlaps" in cli("fit", "store", "-k", 3, "-o", "store/out.zarr", status=2).err


def test_a_result_may_be_named_as_a_seeding_is(cli):
    cli(*FIT, "-o", "random")
    cli("predict", "random", "in.npy", "-o", "new.zarr")
    np.testing.assert_array_equal(stored("new.zarr")["centers"], stored("random")["centers"])


def test_two_jobs_never_share_an_export(cli, before_stage):
    second = []
    before_stage("persist", lambda: second.append(cli(*FIT, "--overwrite", "--set", "output.export=parts", status=1)))
    cli(*FIT, "-o", "first.zarr", "--set", "output.export=parts")
    assert "Another run" in second[0].err
    assert sorted(path.name for path in Path().iterdir()) == ["first.zarr", "in.npy", "parts"]


def test_an_export_folder_that_cannot_be_renamed_gets_one_part(cli, monkeypatch):
    args = "fit", "example://blobs?rows=20000", "-o", "out.zarr", "--overwrite", "--set", "output.export=parts", "-k"
    cli(*args, 2)
    assert len(list(Path("parts").iterdir())) == 4
    monkeypatch.setattr(os.path, "ismount", lambda path: path.endswith("parts"))
    cli(*args, 3)
    assert [path.name for path in Path("parts").iterdir()] == ["part-00000000.parquet"]
    np.testing.assert_array_equal(pd.read_parquet("parts").label, stored("out.zarr")["labels"])


def test_an_export_keeps_its_link_and_its_permissions(cli):
    Path("real").mkdir(mode=0o700)
    Path("parts").symlink_to("real")
    cli(*FIT, "--set", "output.export=parts")
    assert (Path("parts").is_symlink(), Path("real").stat().st_mode & 0o777) == (True, 0o700)
    assert len(pd.read_parquet("real")) == 200


@pytest.mark.parametrize("url", ["locks", "memory://locks"])
def test_of_runs_that_start_together_exactly_one_gets_the_lock(url):
    folder, start = Place.of(url), threading.Barrier(4)

    def take(_):
        start.wait()
        with contextlib.suppress(OSError):
            return lock.Lock(folder, folder)

    for _ in range(10):
        with ThreadPoolExecutor(4) as pool:
            (taken,) = filter(None, pool.map(take, range(4)))
        assert taken.held()
        taken.release()


def test_a_lapsed_lock_is_taken_over_for_good():
    folder = Place.of("locks")
    lapsed = lock.Lock(folder, folder)
    lapsed.file.write(json.dumps({"machine": "far", "process": [1], "beat": 0}).encode())
    lock.Lock(folder, folder).release()
    assert not lapsed.held()
    latest = lock.Lock(folder, folder)
    lapsed.release()
    assert latest.held()
    latest.release()


def test_a_live_lock_from_another_host_of_the_same_name_stands(monkeypatch):
    folder = Place.of("locks")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", lambda path: "another boot")
        patch.setattr(uuid, "getnode", lambda: 1)
        owner = {"machine": lock._machine(), "process": [2**22 + 1, 0, False], "beat": time.time()}
    (folder / "lock-0").write(json.dumps(owner).encode())
    with pytest.raises(OSError, match="Another run"):
        lock.Lock(folder, folder)


def test_a_sweep_matches_a_stored_results_columns_by_name(cli):
    frame = pd.DataFrame(np.load("in.npy") + np.array([100, 0, 0]), columns=list("abc"))
    frame.to_csv("abc.csv", index=False)
    frame[list("cab")].to_csv("cab.csv", index=False)
    cli("fit", "abc.csv", "-k", 3, "-o", "out.zarr")
    settings = "--set=model={init: out.zarr, max_iter: 0, k: 3}", "--set=sweep={model.seed: [0, 1]}"
    cli("fit", "cab.csv", "-o", "sweep.zarr", *settings)
    np.testing.assert_array_equal(stored("sweep.zarr/best")["labels"], stored("out.zarr")["labels"])


def test_a_resumed_sweep_sees_new_centres(cli, before_stage):
    args = *FIT, "--set", "sweep={model.seed: [0, 1]}", "--set", "model={init: start.npy, max_iter: 0}"
    np.save("start.npy", np.eye(3, dtype="f4"))
    before_stage("persist", fail_for_now)
    cli(*args, status=1)
    np.save("start.npy", -np.eye(3))
    assert "starting afresh" in cli(*args).err
    np.testing.assert_array_equal(stored("out.zarr/best")["centers"], -np.eye(3))


def test_a_cached_url_is_no_local_path(cli):
    Place.of("memory://rows/in.npy").fs.pipe_file("/rows/in.npy", Path("in.npy").read_bytes())
    assert not Place.of("filecache::memory://rows").local
    cli("fit", "simplecache::memory://rows/in.npy", *FIT[2:])
    assert len(stored("out.zarr")["labels"]) == 200
