"""Escaping local minima by breathing (after Fritzke 2020): split the costliest clusters, then drop the least useful."""

import functools
import json
import os

import numpy as np

from kflock.algorithms.lloyd import Fit, Lloyd
from kflock.algorithms.sampling import Key, as_points, stream
from kflock.algorithms.tracking import assignment
from kflock.arrays import Floats
from kflock.engine import Block, Dataset, Pass, Steps
from kflock.kernels import Centers, make_rows
from kflock.kernels.tally import COST
from kflock.metrics import EUCLIDEAN
from kflock.progress import Reporter

P = dict(
    tol_in=3e-3,
    tol_out=1e-3,
    it_in=4,
    it_out=10,
    m0=5,
    frac=10,
    decay=0.6,
    gain=1e-4,
    work=3e11,
    nudge=0.01,
    back=1,
    noise=0.0,
    tol_end=1e-4,
    fails=0,
)
P.update(json.loads(os.environ.get("KP", "{}")))


def _loss_if_removed(track: bytes, centers: Centers, block: Block) -> Floats:
    rows, nearest = block.rows, assignment(block, track, centers)
    losses = rows.costs(centers, rows.second_nearest(centers, nearest)) - rows.costs(centers, nearest.labels)
    return np.bincount(nearest.labels, block.weigh(losses), len(centers)).astype(np.float64)


def _least_useful(centers: Centers, losses: Floats, count: int) -> list[int]:
    """Two neighbours are each of little use only while the other stays, so one of them is spared."""
    points = make_rows(centers.values, EUCLIDEAN)
    neighbours = points.second_nearest(centers, points.nearest(centers)).tolist()
    removed: list[int] = []
    spared: set[int] = set()
    for label in losses.argsort(kind="stable").tolist():
        if label not in spared and len(removed) < count:
            removed.append(label)
            spared.add(neighbours[label])
    return removed


def _split(fit: Fit, count: int, rng: np.random.Generator, data: Dataset) -> Floats:
    costs = fit.facts[:, COST] * np.exp(P["noise"] * rng.standard_normal(len(fit.centers)))
    costliest = np.argsort(-costs, kind="stable")[:count]
    values = fit.centers.values
    spread = np.sqrt(fit.facts[costliest, COST].clip(0) / fit.weights[costliest].clip(1e-300) / values.shape[1])
    twins = values[costliest] + P["nudge"] * spread[:, None] * rng.standard_normal((count, values.shape[1]))
    return np.concatenate([values, as_points(twins, data.metric)])


def refine(data: Dataset, centers: Floats, rows: int, key: Key, reporter: Reporter) -> Steps[Fit]:
    k, metric, rng = len(centers), data.metric, stream(*key)
    budget = int(min(max(P["work"] / (len(data) * k * (data.source.row_cells + 32)), 12), 2000))
    best = fit = yield from Lloyd(centers, metric).run(P["it_out"], P["tol_out"])
    depth, spent = float(min(max(P["m0"], k // P["frac"]), k // 2 + 1, len(data) - k)), fit.updates
    if k == 1 or best.distinct or not best.inertia:
        return best
    while depth >= 1 and spent < budget:
        count = int(depth)
        grown = yield from Lloyd(_split(fit, count, rng, data), metric).run(P["it_in"], P["tol_in"])
        if grown.distinct:
            break
        losses = yield Pass(functools.partial(_loss_if_removed, grown.track, grown.centers), tracks=(grown.track,))
        kept = np.delete(grown.centers.values, _least_useful(grown.centers, losses, count), axis=0)
        fit = yield from Lloyd(kept, metric).run(P["it_out"], P["tol_out"])
        spent += grown.updates + fit.updates + 4
        if not fit.inertia < best.inertia * (1 - P["gain"]):
            depth = min(depth * P["decay"], depth - 1) if P["decay"] < 1 else depth - 1
        if fit.inertia < best.inertia:
            best = fit
        elif P["back"]:
            fit = best
        reporter.step(min(spent, budget), budget, best.inertia * metric.cost_factor)
    return best
