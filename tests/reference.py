"""Naive float64 k-means, and the small helpers that tests share."""

import socket
import time

import numpy as np
import zarr

from kflock.engine import Dataset, Input
from kflock.engine.plan import Plan
from kflock.errors import RunError
from kflock.metrics import EUCLIDEAN

METRIC_NAMES = ["euclidean", "cosine", "pearson"]  # that this reference knows


def normalised(rows, metric):
    rows = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)
    if metric == "pearson":
        rows = rows - rows.mean(1, keepdims=True)
    return rows if metric == "euclidean" else rows / np.linalg.norm(rows, axis=1, keepdims=True)


def costs(rows, centers, metric="euclidean"):
    rows = normalised(rows, metric)
    table = np.column_stack([np.square(rows - center).sum(1) for center in centers])
    return table if metric == "euclidean" else table / 2


def assert_nearest(labels, table):
    """Sums in another order differ by rounding, so only exactly tied centres must go to the lowest number."""
    own = table[np.arange(len(table)), labels]
    assert (own <= table.min(1) * (1 + 1e-12) + 1e-300).all()


def lloyd_step(rows, centers, metric="euclidean", weights=None):
    labels, points = costs(rows, centers, metric).argmin(1), normalised(rows, metric)
    weights = np.ones(len(points)) if weights is None else weights
    means = np.array([np.average(points[labels == j], 0, weights[labels == j]) for j in range(len(centers))])
    return normalised(means, metric)


def blobs(rows, features, clusters, seed=0, spread=6.0):
    rng = np.random.default_rng(seed)
    means = rng.standard_normal((clusters, features)) * spread
    return means[rng.integers(clusters, size=rows)] + rng.standard_normal((rows, features))


def in_memory(rows, weights=None):
    """A data set for an algorithm to run on."""
    return Dataset(Input(rows, weights), EUCLIDEAN, k=8, searches=20, plan=Plan(memory=10**9, threads=2, working=0))


def fail_for_now():
    raise RunError("The storage is away.")


def stored(path, **options):
    """What any Zarr reader sees."""
    group = zarr.open_group(str(path), mode="r", **options)
    return {name: array[...] for name, array in group.arrays()} | group.attrs.asdict()


def assert_same_result(one, other):
    for name in ("labels", "distances", "centers", "sizes", "inertia", "n_iter", "history"):
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
