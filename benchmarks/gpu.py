"""One GPU, beside flash-kmeans: `gpu_lloyd`, `gpu_default`, `gpu_streaming` and `gpu_interfaces`."""

import functools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import triton

from benchmarks.timing import KFLOCK, chosen, excess, fastest, heads, line, once, program, ratio
from benchmarks.workloads import mixture
from kflock import KMeans
from kflock.algorithms.lloyd import Lloyd
from kflock.config import ComputeSettings, ModelSettings
from kflock.engine import Input
from kflock.progress import Reporter
from kflock.stages.compute import open_dataset

SHAPES = {  # rows, features, components and k
    "16M x 64, k=128": (16_000_000, 64, 100, 128),
    "8M x 128, k=1,024": (8_000_000, 128, 300, 1024),
    "2M x 768, k=1,024": (2_000_000, 768, 300, 1024),
    "2M x 512, k=4,096": (2_000_000, 512, 1000, 4096),
}
OTHER_SHAPES = {  # that nothing was tuned to
    "10,000,019 x 3, k=12": (10_000_019, 3, 20, 12),
    "3,000,017 x 100, k=300": (3_000_017, 100, 500, 300),
    "400,009 x 1,536, k=200": (400_009, 1536, 50, 200),
    "100,003 x 32, k=50": (100_003, 32, 30, 50),
}


@functools.cache
def _all_rows():
    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}, triton {triton.__version__}\n")
    shapes = {name: (SHAPES | OTHER_SHAPES)[name] for name in chosen(SHAPES | OTHER_SHAPES)}
    with ThreadPoolExecutor() as pool:
        rows = pool.map(lambda shape: mixture(*shape[:3], seed=0), shapes.values())
    return {name: (each, shape[3]) for (name, shape), each in zip(shapes.items(), rows, strict=True)}


def workloads(names):
    """Each one's name, rows, and k of its rows as first centres."""
    return [
        (name, rows, rows[np.random.default_rng(0).choice(len(rows), k, replace=False)])
        for name, (rows, k) in _all_rows().items()
        if name in names
    ]


def ours(rows, start, steps):
    return KMeans(len(start), init=start, max_iter=steps, tol=0, device="cuda").fit(rows)


def default(k, seed, device="cuda"):
    return KMeans(k, random_state=seed, device=device)


def flash(rows, start, steps):
    """Its labels, which belong to the centres before its last step, and its centres. Both stay on the GPU."""
    from flash_kmeans import batch_kmeans_Euclid

    start = torch.as_tensor(start).to(rows)[None]
    labels, centers, _ = batch_kmeans_Euclid(rows[None], start.shape[1], steps, tol=0.0, init_centroids=start)
    torch.cuda.synchronize()
    return labels[0], centers[0]


def warm(call):
    """Times a call whose kernels are compiled."""
    call()
    return fastest(call)


def wrong_labels(rows, centers, labels):
    """How many rows have a nearer centre in float64, by PyTorch's own arithmetic."""
    centers, labels, wrong = torch.as_tensor(centers).cuda().double(), torch.as_tensor(labels).cuda().long(), 0
    for part, own in zip(rows.split(1 << 16), labels.split(1 << 16), strict=True):
        part = part.double()
        nearest = (centers.square().sum(1) - 2 * part @ centers.T).argmin(1)
        wrong += int(((part - centers[nearest]).square().sum(1) < (part - centers[own]).square().sum(1)).sum())
    return wrong


def gpu_lloyd():
    work = workloads(SHAPES | OTHER_SHAPES)
    peer = ("ratio", "wrong labels")
    heads("20 steps", "kflock s", "wrong labels", "same bits", "flash float32", *peer, "flash float16", *peer)
    for name, rows, start in work:
        rows = torch.from_numpy(rows).cuda()
        first = ours(rows, start, 20)
        own, model = fastest(functools.partial(ours, rows, start, 20))
        same = first.cluster_centers_.tobytes() == model.cluster_centers_.tobytes()
        cells = [own, wrong_labels(rows, model.cluster_centers_, model.labels_), same]
        for given in (rows, rows.half()):
            seconds, (_, centers) = warm(functools.partial(flash, given, start, 20))
            cells += [seconds, ratio(seconds, own), f"{wrong_labels(given, centers, flash(given, centers, 1)[0]):,}"]
        line(name, *cells)


def gpu_default():
    work = workloads(SHAPES | OTHER_SHAPES)
    peer = ("ratio", "kflock's inertia")
    heads("default fit", "kflock s", "from the host s", "100 steps of flash float32", *peer, "float16", *peer)
    for name, on_host, start in work:
        rows, models = torch.from_numpy(on_host).cuda(), [default(len(start), seed) for seed in range(3)]
        models[0].fit(rows)
        own = np.median([once(functools.partial(model.fit, rows))[0] for model in models])
        own_inertia = np.median([model.inertia_ for model in models])
        cells = [own, once(functools.partial(models[0].fit, on_host))[0]]
        for given in (rows, rows.half()):
            flash(given, start, 1)
            seconds, (_, centers) = once(functools.partial(flash, given, start, 100))
            cells += [seconds, ratio(seconds, own), excess(own_inertia, ours(rows, centers, 0).inertia_)]
        line(name, *cells)


class Clock(Reporter):
    def __init__(self):
        self.times = []

    def step(self, number, limit, inertia):
        self.times.append(time.perf_counter())


def copy_rate():
    """Bytes a second from pinned host memory."""
    pinned = torch.ones(1 << 28, pin_memory=True)
    return pinned.nbytes / warm(lambda: (pinned.to("cuda", non_blocking=True), torch.cuda.synchronize()))[0]


def gpu_streaming():
    work, rate, total = workloads(SHAPES), copy_rate(), torch.cuda.mem_get_info()[1]
    print(f"The copy rate is {rate / 1e9:.1f} GB/s.\n")
    heads("a quarter fits", "first pass s", "20 steps s", "rows' GB/s", "of the copy rate", "peak share", "same bits")
    for name, rows, start in work:
        unlimited, clock = ours(rows, start, 20), Clock()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.set_per_process_memory_fraction(rows.nbytes / 4 / total)
        began, settings = time.perf_counter(), (ModelSettings(k=len(start)), ComputeSettings(device="cuda"))
        with open_dataset(Input(rows, device="cuda"), *settings, client=None) as data:
            fit = data.run(Lloyd(start, data.metric).run(20, 0, clock))
        torch.cuda.set_per_process_memory_fraction(1.0)
        seconds = clock.times[-1] - clock.times[0]
        speed, peak = rows.nbytes * fit.updates / seconds, torch.cuda.max_memory_reserved() / rows.nbytes
        same = fit.centers.values.tobytes() == unlimited.cluster_centers_.tobytes()
        line(name, clock.times[0] - began, seconds, speed / 1e9, f"{speed / rate:.0%}", f"{peak:.0%}", same)


def gpu_interfaces():
    work = workloads(["3,000,017 x 100, k=300"])
    heads("default fit from the host", "interface", "cuda s", "cpu s")
    for name, rows, start in work:
        models = [default(len(start), 0, device) for device in ("cuda", "cpu")]
        line(name, "fit", *(warm(functools.partial(model.fit, rows))[0] for model in models))
        line(name, "predict", *(warm(functools.partial(model.predict, rows))[0] for model in models))
        with tempfile.TemporaryDirectory() as path:
            np.save(f"{path}/rows.npy", rows)
            command = (*KFLOCK, "fit", f"{path}/rows.npy", "-k", len(start), "-o", f"{path}/out.zarr", "--overwrite")
            for scheduler in ("threads", "processes"):
                settings = (*command, f"--set=compute.scheduler={scheduler}")
                seconds = [program(*settings, f"--set=compute.device={device}")[0] for device in ("cuda", "cpu")]
                line(name, f"kflock fit, {scheduler}", *seconds)
