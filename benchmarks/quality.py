"""Whole fits with each library's own seeding: inertia against time."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers as peer
from benchmarks.counting import counted_passes
from benchmarks.timing import PUBLIC_DATA, chosen, excess, heads, inertia, line, once, over_seeds, peers, program, ratio
from benchmarks.workloads import WORKLOADS, crowded_blobs, mixture
from kflock import KMeans

LOWEST_KNOWN = [
    ("sipu/s1.data.gz", 15, 8.917650e12),
    ("sipu/s2.data.gz", 15, 1.327919e13),
    ("sipu/s4.data.gz", 15, 1.570323e13),
    ("sipu/a1.data.gz", 20, 1.214626e10),
    ("sipu/a3.data.gz", 50, 2.893742e10),
    ("sipu/unbalance.data.gz", 8, 2.144921e11),
    ("sipu/birch1.data.gz", 100, 9.277285e13),
    ("tables/spambase.data", 20, 2.137049e7),
    ("tables/spambase.data", 50, 5.748856e6),
    ("tables/spambase.data", 100, 1.995916e6),
    ("tables/points80.txt", 4, 6.692804e2),
]
PAPER_COSTS = {20: 2.34e7, 50: 6.6e6, 100: 2.4e6}  # k-means|| and Lloyd on spambase (Bahmani et al. 2012)
CROWDED_SETS = 300
PICTURE = Path(__file__).parents[1] / "docs" / "inertia-time.svg"


def quick_settings(k):
    return {
        "default": {},
        "max_iter=1": {"max_iter": 1},
        "sample=250*k, max_iter=2": {"sample": max(250 * k, 8000), "max_iter": 2},
        "sample=50*k, max_iter=0": {"sample": max(50 * k, 8000), "max_iter": 0},
        "minibatch": {"algorithm": "minibatch", "max_iter": 1},
    } | {f"random, unrefined, max_iter={n}": {"init": "random", "refine": False, "max_iter": n} for n in (3, 4, 10)}


def ours(rows, k, seed, **settings):
    return KMeans(k, random_state=seed, **settings).fit(rows).cluster_centers_


def default():
    heads("work", "scikit-learn s", "kflock s", "ratio", "kflock's inertia")
    for name in chosen(WORKLOADS):
        rows, k = WORKLOADS[name]()
        own, own_inertia = over_seeds(partial(ours, rows, k), rows)
        for fit in peers({0: lambda seed, rows=rows, k=k: peer.scikit_learn(rows, k, random_state=seed)}).values():
            other, other_inertia = over_seeds(fit, rows)
            line(name, other, own, ratio(other, own), excess(own_inertia, other_inertia))
            break
        else:
            line(name, "", own, "", f"{own_inertia:.7g}")


def hard():
    heads("work", "passes", "as the source counts", "with n_init=10", "as the source counts", "sorted to shuffled")
    for name in chosen(["narrow", "mid"]):
        rows, k = WORKLOADS[name]()
        ordered = rows[KMeans(k, random_state=9).fit(rows).labels_.argsort()]
        inertias = [over_seeds(partial(ours, each, k), rows)[1] for each in (ordered, rows)]
        line(name, *counted_passes(rows, k=k), *counted_passes(rows, k=k, n_init=10), excess(*inertias))
    print()
    heads("20 far rows among 5M, from row", "seeds of 5 that give them a centre of their own")
    rows = mixture(5_000_020, 8, 24, seed=9, spread=1.5)
    for start in (0, 2_345_678, 5_000_000):
        far = rows.copy()
        far[start : start + 20] += 300
        found = [KMeans(16, random_state=seed).fit(far).labels_ for seed in range(5)]
        line(start, sum(np.array_equal(np.flatnonzero(each == each[start]), start + np.arange(20)) for each in found))


def public():
    heads("data", "k", "above the lowest known", "bkmeans s", "kflock s", "ratio", "refine=False, to the paper")
    for name, k, lowest in LOWEST_KNOWN:
        rows = np.loadtxt(PUBLIC_DATA / name, delimiter="," if "spambase" in name else None)
        own, own_inertia = over_seeds(partial(ours, rows, k), rows)
        other = over_seeds(partial(peer.bkmeans, rows, k), rows, patience=10)[0]
        plain = (
            excess(over_seeds(partial(ours, rows, k, refine=False), rows, 11)[1], PAPER_COSTS[k])
            if "spambase" in name
            else ""
        )
        line(Path(name).name.partition(".")[0], k, excess(own_inertia, lowest), other, own, ratio(other, own), plain)


def crowded():
    """More groups than centres, against the best of ten runs; and a table with heavy tails, against bkmeans."""
    from sklearn.datasets import load_breast_cancer

    runs = []
    for seed in range(-5, CROWDED_SETS):  # the first few warm both sides up
        rows, k = crowded_blobs(abs(seed))
        own, own_centers = once(partial(ours, rows, k, abs(seed)))
        other, other_centers = once(partial(peer.scikit_learn, rows, k, n_init=10, random_state=abs(seed)))
        runs.append((own, other, inertia(rows, own_centers) / inertia(rows, other_centers) - 1))
    own, other, gaps = np.transpose(runs[-CROWDED_SETS:])
    heads("sets", "over 0.5% above", "the worst", "over 0.5% below", "scikit-learn s", "kflock s", "ratio", "median")
    counts = (gaps > 0.005).sum(), f"{gaps.max():+.2%}", (gaps < -0.005).sum()
    line(len(gaps), *counts, other.sum(), own.sum(), ratio(other.sum(), own.sum()), f"{np.median(other / own):.1f}x")
    print()
    heads("data", "k", "kflock's inertia", "bkmeans s", "kflock s", "ratio")
    rows, k = load_breast_cancer().data, 25
    own, own_inertia = over_seeds(partial(ours, rows, k), rows, 11)
    other, other_inertia = over_seeds(partial(peer.bkmeans, rows, k), rows, 11)
    line("breast cancer", k, excess(own_inertia, other_inertia), other, own, ratio(other, own))


def quick():
    heads("work", "peer's default", "peer s", "quickest kflock setting at or under its inertia", "kflock s", "ratio")
    points = {}
    for name in chosen(["narrow", "mid", "wide", "fashion"]):
        rows, k = WORKLOADS[name]()
        own = {
            label: over_seeds(partial(ours, rows, k, **settings), rows, patience=12)
            for label, settings in quick_settings(k).items()
        }
        others = {
            "faiss": lambda seed, rows=rows, k=k: peer.faiss(rows, k, seed=seed),
            "SuperKMeans": lambda seed, rows=rows, k=k: peer.superkmeans(rows, k, seed=seed),
            "MiniBatchKMeans": partial(peer.minibatch, rows, k),
        }
        others = {who: over_seeds(fit, rows, patience=10) for who, fit in peers(others).items()}
        for who, (seconds, reached) in others.items():
            good = sorted((time, label) for label, (time, cost) in own.items() if cost <= reached)
            line(
                name,
                who,
                seconds,
                *((good[0][1], good[0][0], ratio(seconds, good[0][0])) if good else ("none", "", "")),
            )
        for label, (seconds, reached) in (own | others).items():
            print(f"{name}, {label}: {seconds:.3g} s, {reached:.6g}", file=sys.stderr)
        points[name] = own, others
    if others:
        draw(points)


def draw(points):
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(-(-len(points) // 2), 2, figsize=(10, 1 + 1.6 * len(points)), layout="constrained")
    for panel, (name, (own, others)) in zip(panels.flat, points.items(), strict=False):
        lowest = min(cost for _, cost in (own | others).values())
        for (label, (seconds, cost)), marker in zip((own | others).items(), "os^vD<>pXP*", strict=True):
            who, colour = (f"kflock, {label}", "#2a6fbb") if label in own else (label, "#d13b40")
            panel.scatter(seconds, 100 * (cost / lowest - 1), 60, colour, marker=marker, label=who)
        panel.set(title=name, xscale="log", xlabel="seconds", ylabel="inertia, % above the lowest")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


def index():
    """A vector index: 1M x 96 with k=20,000, each in a process of its own."""
    heads("library", "seconds", "peak GB", "inertia")
    rows = mixture(1_000_000, 96, 1000, seed=4)
    scripts = {"kflock": "import kflock;c=kflock.KMeans(20000,random_state=0).fit(x).cluster_centers_"}
    scripts |= peers({"faiss": "from benchmarks.peers import faiss;c=faiss(x,20000)"})
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x", rows)
        for who, script in scripts.items():
            seconds, peak = program(
                sys.executable, "-c", f"import numpy as n;x=n.load('{folder}/x.npy');{script};n.save('{folder}/c',c)"
            )
            line(who, seconds, peak / 1e9, f"{inertia(rows, np.load(f'{folder}/c.npy')):.6g}")
