"""From Zarr: memory, growth with rows and workers, and dask-ml."""

import os
import tempfile
import time
from functools import partial

import dask.array as da
import distributed
import numpy as np
import zarr

from benchmarks import peers as peer
from benchmarks.timing import KFLOCK, excess, fastest, heads, inertia, line, once, peers, program, ratio
from benchmarks.workloads import WORKLOADS, mixture
from kflock import KMeans
from kflock.config.loading import load_config
from kflock.jobs.attempts import run_job
from kflock.jobs.job import Job
from kflock.progress import Reporter

WIDTH, PIECE = 64, 62_500


def write_store(path, gigabytes, **options):
    """Pieces of one mixture, each shifted a little so that no two are alike."""
    pieces, rows = round(gigabytes * 1e9 / (4 * WIDTH * PIECE)), mixture(4 * PIECE, WIDTH, 100, seed=1)
    array = zarr.create_array(
        path, shape=(pieces * PIECE, WIDTH), chunks=(PIECE, WIDTH), dtype="f4", overwrite=True, **options
    )
    for number in range(pieces):
        array[number * PIECE : (number + 1) * PIECE] = rows[number % 4 :: 4] + np.float32(number * 1e-5)
    return path


def command(*args, **settings):
    sets = [f"--set={key.replace('_', '.', 1)}={value}" for key, value in settings.items()]
    return program(*KFLOCK, *args, "--overwrite", *sets)


def memory():
    """KFLOCK_GIGABYTES sets the largest store's size."""
    heads("work, under compute.memory: 1GB", "GB", "seconds", "peak MB")
    largest = float(os.environ.get("KFLOCK_GIGABYTES", 8))
    with tempfile.TemporaryDirectory() as path:
        for size in (largest / 10, largest):
            store = write_store(f"{path}/in.zarr", size, compressors=None)
            fit = partial(command, "fit", store, "-k", 32, "-o", f"{path}/out.zarr", compute_memory="1GB")
            works = {"default fit": fit}
            if size == largest <= 8:
                works["minibatch"] = partial(fit, model_algorithm="minibatch")
                works["predict"] = partial(
                    command, "predict", f"{path}/out.zarr", store, "-o", f"{path}/new.zarr", compute_memory="1GB"
                )
            for name, work in works.items():
                seconds, peak = work()
                line(name, size, seconds, round(peak / 1e6))


class _Clock(Reporter):
    """Times the steps after the first two, when whatever can be held is."""

    def __init__(self):
        self.times = []

    def step(self, number, limit, inertia):
        self.times.append(time.perf_counter())


def step_seconds(path, store, k, **compute):
    np.save(f"{path}/start.npy", zarr.open_array(store)[:k])
    model = {"k": k, "init": f"{path}/start.npy", "max_iter": 7, "tol": 0}
    config = load_config(
        None,
        {
            "input.path": store,
            "model": model,
            "compute": compute,
            "output": {"path": f"{path}/out.zarr", "overwrite": True},
        },
    )
    clock = _Clock()
    seconds, _ = once(partial(run_job, Job(config, clock)))
    return (clock.times[-1] - clock.times[2]) / 5, seconds


def scaling():
    heads("work, 2 GB of Zarr", "seconds a step", "seconds in all")
    with tempfile.TemporaryDirectory() as path:
        store = write_store(f"{path}/in.zarr", 2)
        line(
            "bare reading",
            fastest(lambda: da.from_zarr(store).map_blocks(lambda chunk: chunk[:1, :1].copy(), dtype="f4").compute())[
                0
            ],
            "",
        )
        settings = {
            "2 threads, in memory": {"workers": 2},
            "2 threads, streaming under 1GB": {"workers": 2, "memory": "1GB"},
            "1 worker": {"scheduler": "processes", "workers": 1, "memory": "5GB"},
            "2 workers": {"scheduler": "processes", "workers": 2, "memory": "5GB"},
        }
        for name, compute in settings.items():
            line(name, *step_seconds(path, store, 128, **compute))
        zarr.create_array(f"{path}/tiny.zarr", data=zarr.open_array(store)[:], chunks=(782, WIDTH))
        line("2 threads, 10,000 chunks", *step_seconds(path, f"{path}/tiny.zarr", 128, workers=2))


def dask_ml():
    heads("default fit of mid from Zarr, k=32", "dask-ml s", "kflock s", "ratio", "kflock's inertia")
    rows = WORKLOADS["mid"]()[0]

    def compare(name):
        lazy = da.from_zarr(f"{path}/in.zarr")

        def fit():
            model = KMeans(32, random_state=0).fit(lazy)
            model.labels_.compute()
            return model

        own, model = fastest(fit)
        for call in peers({0: partial(peer.dask_ml, lazy, 32, random_state=0)}).values():
            other, centers = once(call)
            line(name, other, own, ratio(other, own), excess(model.inertia_, inertia(rows, centers)))
            return
        line(name, "", own, "", "")

    with tempfile.TemporaryDirectory() as path:
        zarr.create_array(f"{path}/in.zarr", data=rows, chunks=(PIECE * 2, WIDTH))
        compare("threads")
        with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
            compare("two workers")
