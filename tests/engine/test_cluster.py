"""Real schedulers, workers and an S3 server, all on loopback."""

import os
import subprocess
import sys
import weakref
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask.array as da
import distributed
import numpy as np
import pandas as pd
import pytest
import s3fs
import zarr
from reference import assert_same_result, blobs, free_port, listens, stored, wait_for

import kflock
from kflock.config import ComputeSettings
from kflock.config.loading import load_config
from kflock.engine import Input, Needs, Pass, plan
from kflock.engine.executors import dask_workers
from kflock.jobs import fit as fit_job
from kflock.jobs import running
from kflock.jobs.attempts import run_job
from kflock.jobs.job import Job
from kflock.metrics import EUCLIDEAN
from kflock.progress import SILENT
from kflock.stages.compute import open_dataset
from kflock.storage import Place

ROWS = blobs(120_000, 4, 6, spread=2).astype("f4")
SECRET = "s3cr3t/value"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Its address, and a function that starts a worker."""
    address, folder = f"tcp://127.0.0.1:{(port := free_port())}", tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(*args):
            command = [
                sys.executable,
                "-m",
                "dask",
                *args,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)).kill)

        start("scheduler", "--port", str(port))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))

        def staff(count):
            for _ in range(count - len(client.nthreads())):
                start("worker", address, "--nthreads", "1", "--no-nanny")
            client.wait_for_workers(count, timeout=90)

        yield client, staff


def fit(cli, source, *settings, status=0):
    said = cli(
        "fit", source, "-k", 6, "-o", "out.zarr", "--overwrite", *(f"--set={each}" for each in settings), status=status
    )
    return said if status else stored("out.zarr")


def test_threads_processes_and_a_scheduler_give_the_same_bits(cli, scheduler):
    client, staff = scheduler
    staff(2)
    zarr.create_array("in.zarr", data=ROWS, chunks=(7000, 3))
    pd.DataFrame(ROWS.astype("f8"), columns=list("abcd")).to_parquet("in.parquet")
    threads, remote = fit(cli, "in.zarr"), f"compute.scheduler={client.scheduler.address}"
    assert_same_result(threads, fit(cli, "in.zarr", "compute={scheduler: processes, workers: 2}"))
    assert_same_result(threads, fit(cli, "in.parquet", remote, "output.export=parts"))
    np.testing.assert_array_equal(pd.read_parquet("parts").label, threads["labels"])
    needed = fit(cli, "in.zarr", "compute.memory=1MB", status=2).err.split("needs ")[1].split(" of")[0]
    for where in ("compute.scheduler=threads", remote):
        assert_same_result(threads, fit(cli, "in.zarr", f"compute.memory={needed}", where))
    with client.as_current():
        model = kflock.KMeans(6, random_state=0).fit(da.from_array(ROWS, (9000, 4)))
    np.testing.assert_array_equal(model.cluster_centers_, threads["centers"])


def test_a_source_is_read_once_even_if_nothing_fits(monkeypatch):
    monkeypatch.setattr(plan.Plan, "cache", 0)
    reads = []
    rows = da.from_array(ROWS, (50_000, 4)).map_blocks(lambda chunk: reads.append(1) or chunk, meta=ROWS[:0])
    assert kflock.KMeans(6, random_state=0).fit(rows).inertia_ == kflock.KMeans(6, random_state=0).fit(ROWS).inertia_
    assert len(reads) == 3


def test_streaming_holds_only_a_few_chunks(monkeypatch):
    monkeypatch.setattr(plan.Plan, "cache", 0)
    alive, most = weakref.WeakValueDictionary(), []

    def chunk(block_id):
        alive[block_id] = made = np.ones((7000, 512), "u1")
        most.append(len(alive))
        return made

    rows = da.map_blocks(chunk, chunks=((7000,) * 120, (512,)), meta=np.empty((0, 0), "u1"))
    kflock.KMeans(1, init=np.ones((1, 512)), max_iter=0, n_jobs=2).fit(rows)
    assert len(most) == 120
    assert max(most) <= 8


def test_a_worker_dies_in_each_stage(cli, scheduler, monkeypatch):
    client, staff = scheduler
    staff(4)
    np.save("in.npy", ROWS)
    threads = fit(cli, "in.npy")

    def deadly(stage):
        def steps(*args):
            inner, reply = stage(*args), None
            request = next(inner)
            client.run(
                lambda: __import__("threading").Timer(0.01, os._exit, [1]).start(),
                workers=[min(client.nthreads())],
                on_error="ignore",
            )
            while True:
                reply = yield request
                try:
                    request = inner.send(reply)
                except StopIteration as done:
                    return done.value

        return steps

    for name in ("seed", "iterate", "label"):
        monkeypatch.setattr(fit_job, name, deadly(getattr(fit_job, name)))
    assert_same_result(threads, fit(cli, "in.npy", f"compute.scheduler={client.scheduler.address}"))
    wait_for(lambda: len(client.nthreads()) == 1)


def test_unfit_workers_are_named(cli, scheduler, monkeypatch):
    client, staff = scheduler
    staff(1)
    remote = f"compute.scheduler={client.scheduler.address}"
    assert (
        "cannot see"
        in cli("fit", "example://digits", "-k", 2, "-o", "memory://out.zarr", "--set", remote, status=2).err
    )
    monkeypatch.setattr("kflock.engine.executors.dask_workers.__version__", "9")
    assert "Install kflock 9" in fit(cli, "example://digits", remote, status=2).err


def test_a_worker_of_another_version_that_joins_costs_no_work(cli, scheduler, monkeypatch, before_stage):
    client, staff = scheduler
    staff(1)
    remote = f"compute.scheduler={client.scheduler.address}"

    def join():
        monkeypatch.setattr("kflock.engine.executors.dask_workers.__version__", "9")
        staff(len(client.nthreads()) + 1)

    before_stage("iterate", join)
    assert "Install kflock 9" in fit(cli, "example://blobs", remote, status=1).err
    assert list(Path("out.zarr.kflock/checkpoints").glob("*seeds.npz"))


def test_a_check_that_fails_on_every_worker_ends_the_run(cli, scheduler, monkeypatch):
    client, staff = scheduler
    staff(1)
    monkeypatch.setattr("kflock.engine.executors.dask_workers._inspector", lambda: lambda dask_worker: 1 / 0)
    monkeypatch.setattr("kflock.engine.executors.dask_workers._INSPECTION_PAUSE", 0)
    said = fit(cli, "example://digits", f"compute.scheduler={client.scheduler.address}", status=1)
    assert "ZeroDivisionError" in said.err


def test_a_worker_that_fails_its_check_is_asked_only_once(scheduler, monkeypatch):
    client, staff = scheduler
    staff(2)
    checks = []

    def all_but_one(*args):
        checks.append(dict(list(dask_workers.usable_workers(*args).items())[1:]))
        return checks[-1]

    monkeypatch.setattr("kflock.engine.executors.dask.usable_workers", all_but_one)
    with open_dataset(Input(ROWS), EUCLIDEAN, 2, Needs(2), ComputeSettings(), client) as data:
        assert [data.run_pass(Pass(lambda block: len(block.rows))) for _ in range(3)] == [len(ROWS)] * 3
    assert len(checks) == 1


def test_a_stage_that_is_tried_again_gets_a_new_client(cli, scheduler, monkeypatch):
    client, staff = scheduler
    staff(1)
    settings = {"input.path": "example://blobs", "model.k": 6, "output.path": "again.zarr"}
    config = load_config(None, settings | {"compute.scheduler": client.scheduler.address})
    clients = []

    @contextmanager
    def connect(compute):
        with distributed.Client(compute.scheduler, set_as_default=False) as own:
            clients.append(own)
            yield own

    def run_stage(name, work):
        if name == "iterate":
            clients[0].close()  # as Dask does after half a minute without its scheduler
            with pytest.raises(OSError, match="scheduler was lost"):
                work()
        work()

    with monkeypatch.context() as patch:
        patch.setattr(running, "connect", connect)
        run_job(Job(config, SILENT), run_stage=run_stage)
    assert len(clients) == 2
    assert_same_result(stored("again.zarr"), fit(cli, "example://blobs"))


def test_s3(cli, spawn, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    server = spawn("-H", "127.0.0.1", "-p", port := free_port(), module="moto.server", stderr=subprocess.DEVNULL)
    wait_for(lambda: listens(port))
    options = {"key": "tester", "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port}"}
    s3, access = (
        s3fs.S3FileSystem(use_listings_cache=False, **options),
        [f"--set={side}.storage_options={options}" for side in ("input", "output")],
    )
    s3.mkdir("bucket")
    for folder in ("out.zarr", "parts", "in.zarr"):  # as a console makes them
        s3.call_s3("put_object", Bucket="bucket", Key=f"{folder}/", Body=b"")
    with pytest.raises(OSError, match="given up"), Place(s3, "bucket/big").writing() as file:
        file.write(bytes(s3.default_block_size + 1))
        assert s3.list_multipart_uploads("bucket")
        raise OSError("given up")
    assert not s3.list_multipart_uploads("bucket")
    np.save("in.npy", ROWS[:20_000])
    s3.put("in.npy", "bucket/in.npy")
    zarr.create_array("s3://bucket/in.zarr", data=ROWS[:20_000], storage_options=options)
    local, said = fit(cli, "in.npy"), []
    for source in ("in.npy", "in.zarr"):
        args = "fit", f"s3://bucket/{source}", "-k", 6, "-o", "s3://bucket/out.zarr", "--overwrite", *access
        said.append(cli(*args, "--set=output.export=s3://bucket/parts"))
        assert_same_result(local, stored("s3://bucket/out.zarr", storage_options=options))
        assert pd.read_parquet("s3://bucket/parts", storage_options=options).label.tolist() == local["labels"].tolist()
    assert [path.split("/")[1] for path in s3.ls("bucket")] == ["in.npy", "in.zarr", "out.zarr", "parts"]
    cli("export", "s3://bucket/out.zarr", "s3://bucket/out.csv", *access)
    cli("predict", "s3://bucket/out.zarr", "in.npy", "-o", "again.zarr", *access)
    np.testing.assert_array_equal(stored("again.zarr")["labels"], local["labels"])
    files = [path for path in s3.find("bucket") if not path.endswith("/")]
    assert not any(SECRET.encode() in content for content in s3.cat(files).values())
    server.kill()
    server.wait()
    said.append(cli(*args, status=1))
    assert "again later" in said[-1].err
    assert SECRET not in repr(said) + Path("again.zarr/zarr.json").read_text()


def test_credentials_in_urls_are_hidden(cli):
    said = cli("fit", f"nowhere://me:{SECRET}@host/in.csv?sig={SECRET}", "-k", 2, "-o", "out.zarr", status=2)
    assert "host/in.csv" in said.err
    assert SECRET not in said.err


def test_a_lost_scheduler_is_named(scheduler):
    client, staff = scheduler
    staff(1)
    with distributed.Client(client.scheduler.address, set_as_default=False) as own:
        data = open_dataset(Input(ROWS), EUCLIDEAN, 2, Needs(2), ComputeSettings(), own)
    with pytest.raises(OSError, match="scheduler was lost"):
        data.run_pass(Pass(id))
