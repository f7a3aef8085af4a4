"""Twenty Lloyd steps plus labels from the same first centres, and `predict`."""

import os
import sys
import tempfile
from functools import partial

import dask.array as da
import numpy as np
import sklearn.cluster
from sklearn.datasets import load_digits

from benchmarks import peers as peer
from benchmarks.timing import (
    KFLOCK,
    PUBLIC_DATA,
    chosen,
    excess,
    fastest,
    heads,
    inertia,
    line,
    over_seeds,
    peers,
    program,
    ratio,
)
from benchmarks.workloads import WORKLOADS, mixture
from kflock import KMeans

STEPS = 20
LLOYD = WORKLOADS | {
    "flat": lambda: (np.random.default_rng(3).standard_normal((200_000, 256), "f4"), 512),
    "mid, float64": lambda: (WORKLOADS["mid"]()[0].astype("f8"), 128),
    "mid, cosine": WORKLOADS["mid"],
}
GRID = [
    (1_000_003, 2, 2),
    (500_009, 3, 37),
    (300_007, 13, 5),
    (100_003, 31, 333),
    (40_009, 16, 16_384),
    (50_021, 129, 3),
    (20_011, 385, 61),
    (10_007, 1536, 2),
    (10_007, 1536, 200),
    (3_001, 20, 8),
]


def first_centers(rows, k):
    start = rows[np.random.default_rng(0).choice(rows.shape[0], k, replace=False)]
    return start.toarray() if hasattr(start, "toarray") else start


def lloyd_peers(name, rows, k, start):
    same = {"init": start, "max_iter": STEPS, "tol": 0}
    faiss = partial(peer.faiss, rows, k, start, niter=STEPS, max_points_per_centroid=rows.shape[0])
    if name == "sparse":
        return {"sparsekmeans": partial(peer.sparsekmeans, rows, k, start.astype("f8"), STEPS)}
    if "cosine" in name:
        return {"faiss spherical": partial(faiss, spherical=True)}
    calls = {"scikit-learn": partial(peer.scikit_learn, rows, k, **same)}
    if "float64" not in name:
        calls |= {"scikit-learn-intelex": partial(peer.intelex, rows, k, **same), "faiss": faiss}
    if name in WORKLOADS:
        calls["dask-ml"] = partial(peer.dask_ml, da.from_array(rows, (len(rows) // 8, -1), name=False), k, **same)
    if name in ("wide", "fashion"):
        whole = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows), "early_termination": False}
        calls["SuperKMeans (its own start)"] = partial(
            peer.superkmeans, rows, k, hierarchical=False, iters=STEPS, **whole
        )
    return calls


def lloyd():
    heads("work", "peer", "peer s", "kflock s", "ratio", "kflock's inertia")
    for name in chosen(LLOYD):
        (rows, k), metric = LLOYD[name](), "cosine" if "cosine" in name else "euclidean"
        start = first_centers(rows, k)
        ours, model = fastest(partial(KMeans(k, init=start, max_iter=STEPS, tol=0, metric=metric).fit, rows))
        line(name, "", "", ours, "", f"{model.inertia_:.9g}")
        for who, call in peers(lloyd_peers(name, rows, k, start)).items():
            theirs, centers = fastest(call)
            line(
                name,
                who,
                theirs,
                ours,
                ratio(theirs, ours),
                "" if centers is None else excess(model.inertia_, inertia(rows, centers, metric)),
            )
        if name in WORKLOADS and name != "sparse":
            other = sklearn.cluster.KMeans(k, init=start, max_iter=1).fit(rows[: 4 * k])
            other.cluster_centers_ = model.cluster_centers_.astype(rows.dtype)
            ours, theirs = (fastest(partial(each.predict, rows))[0] for each in (model, other))
            line(f"{name}, predict", "scikit-learn", theirs, ours, ratio(theirs, ours), "")


def grid():
    """KFLOCK_EMBEDDINGS may name a .npy file of real embeddings to add."""
    heads("rows x features", "k", "scikit-learn s", "kflock s", "ratio", "kflock's inertia")
    cases = [(mixture(count, width, 50, seed=count), k) for count, width, k in GRID]
    cases += [(np.load(path), k) for k in (20, 500) if (path := os.environ.get("KFLOCK_EMBEDDINGS"))]
    for rows, k in cases:
        same = {"init": first_centers(rows, k), "max_iter": STEPS, "tol": 0}
        ours, model = fastest(partial(KMeans(k, **same).fit, rows))
        theirs, centers = fastest(partial(peer.scikit_learn, rows, k, **same))
        line(
            f"{len(rows):,} x {rows.shape[1]}",
            k,
            theirs,
            ours,
            ratio(theirs, ours),
            excess(model.inertia_, inertia(rows, centers)),
        )


def small():
    heads("work", "scikit-learn s", "kflock s", "ratio", "kflock's inertia")
    rows = load_digits().data
    same = {"init": first_centers(rows, 10), "max_iter": STEPS, "tol": 0}
    for name, ours, theirs in [
        ("twenty steps", same, same),
        ("default", {}, {}),
        ("refine=False", {"refine": False, "init": "k-means++"}, {}),
    ]:
        fits = (
            lambda seed, given=ours: KMeans(10, random_state=seed, **given).fit(rows).cluster_centers_,
            lambda seed, given=theirs: peer.scikit_learn(rows, 10, random_state=seed, **given),
        )
        (own, own_inertia), (other, other_inertia) = (over_seeds(fit, rows, seeds=15) for fit in fits)
        line(f"digits, {name}", other, own, ratio(other, own), excess(own_inertia, other_inertia))
    source = PUBLIC_DATA / "tables" / "points80.txt"
    script = f"import numpy as n,sklearn.cluster as c;m=c.KMeans(4).fit(n.loadtxt('{source}'));"
    script += "n.savez('o',m.labels_,m.cluster_centers_)"
    with tempfile.TemporaryDirectory() as folder:
        commands = (*KFLOCK, "fit", source, "-k", 4, "-o", "out.zarr", "--overwrite"), (sys.executable, "-c", script)
        own, other = (min(program(*command, cwd=folder)[0] for _ in range(4)) for command in commands)
    line("points80.txt, whole process", other, own, ratio(other, own), "")
