"""Scores that compare clusterings of one sample."""

import numpy as np

from kflock.arrays import Floats, Labels, Matrix, is_sparse
from kflock.kernels import make_rows
from kflock.metrics import Metric


def sample_points(values: Matrix, metric: Metric) -> Matrix:
    """Rows as they are measured, in float64. Sparse rows stay sparse, so they keep pearson's small shift."""
    rows = make_rows(values, metric)
    if not is_sparse(values):
        return rows.points(np.arange(len(rows)))
    scales = 1.0 if rows.directions is None else rows.directions[:, 1:]
    return values.astype(np.float64).multiply(scales).tocsr()


def pair_distances(values: Matrix, metric: Metric) -> Floats:
    """Between every two rows: Euclidean, or 1 - similarity."""
    points = sample_points(values, metric)
    if is_sparse(points):
        products = (points @ points.T).toarray()
        if metric.centered:
            sums = np.asarray(points.sum(1))
            products -= sums @ sums.T / points.shape[1]
    else:
        points -= points.mean(0)
        products = points @ points.T
    squares = products.diagonal().copy()
    products *= -2
    products += squares
    products += squares[:, None]
    distances: Floats = products.clip(0, out=products)
    return (
        np.multiply(distances, metric.cost_factor, out=distances)
        if metric.normalised
        else np.sqrt(distances, out=distances)
    )


def silhouette(distances: Floats, labels: Labels) -> float | None:
    """Rousseeuw's mean silhouette. One cluster has none."""
    present, sizes = np.unique(labels, return_counts=True)
    labels = present.searchsorted(labels).astype(np.int32)
    if len(sizes) < 2:
        return None
    rows = np.arange(len(labels))
    sums = np.stack([distances[labels == label].sum(0) for label in range(len(sizes))])
    inside = sums[labels, rows] / np.maximum(sizes[labels] - 1, 1)
    sums[labels, rows] = np.inf
    outside = (sums / sizes[:, None]).min(0)
    return float(np.mean((sizes[labels] > 1) * (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)))


def agreement(one: Labels, other: Labels) -> float:
    """The adjusted Rand index: 1 for the same clusters, near 0 for unrelated ones."""

    def pairs(labels: Labels) -> float:
        counts = np.unique(labels, return_counts=True)[1]
        return float((counts * (counts - 1)).sum() / 2)

    both, first, second = pairs(one.astype(np.int64) << 32 | other), pairs(one), pairs(other)
    chance = first * second / max(len(one) * (len(one) - 1) / 2, 1)
    return (both - chance) / room if (room := (first + second) / 2 - chance) else 1.0


def elbow(ks: list[int], inertias: list[float]) -> int | None:
    """The k whose log inertia lies furthest below the straight line between the ends, if any lies clearly below."""
    if len(ks) < 3 or not min(inertias) > 0 or inertias[0] <= inertias[-1]:
        return None
    heights = np.log(inertias)
    sag = (np.interp(ks, [ks[0], ks[-1]], heights[[0, -1]]) - heights) / (heights[0] - heights[-1])
    return ks[int(sag.argmax())] if sag.max() > 0.05 else None
