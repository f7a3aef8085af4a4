"""Scores that compare clusterings of one sample."""

import numpy as np

from kflock.arrays import Floats, Labels, Matrix, is_sparse
from kflock.kernels import make_rows
from kflock.metrics import Metric

_CLEAR_BEND = 0.05  # of the whole fall in log inertia; a straighter curve has no elbow to speak of


def sample_points(values: Matrix, metric: Metric) -> Matrix:
    """Returns rows as they are measured, in float64. Sparse rows stay sparse, so they keep pearson's small shift."""
    rows = make_rows(values, metric)
    if not is_sparse(values):
        return rows.points(np.arange(len(rows)))
    scales = 1.0 if rows.normalisers is None else rows.normalisers[:, 1:]
    return values.astype(np.float64).multiply(scales).tocsr()


def pair_distances(values: Matrix, metric: Metric) -> Floats:
    """Returns the distance between every two rows: Euclidean, or 1 - similarity."""
    points = sample_points(values, metric)
    if is_sparse(points):
        table = (points @ points.T).toarray()
        if metric.centered:
            sums = np.asarray(points.sum(1))
            table -= sums @ sums.T / points.shape[1]
    else:
        points -= points.mean(0)  # so that an offset does not cancel the digits away
        table = points @ points.T
    # From products to squared distances, in place, since the table is large.
    squares = table.diagonal().copy()
    table *= -2
    table += squares
    table += squares[:, None]
    squared: Floats = table.clip(0, out=table)
    if metric.normalised:
        return np.multiply(squared, metric.cost_factor, out=squared)
    return np.sqrt(squared, out=squared)


def silhouette(distances: Floats, labels: Labels) -> float | None:
    """Returns Rousseeuw's mean silhouette, or None for one cluster.

    It equals scikit-learn's. Every sweep needs it, and importing scikit-learn takes as long as a small sweep does.
    """
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    rows = np.arange(len(labels))
    sums = np.stack([distances[clusters == cluster].sum(0) for cluster in range(len(sizes))])
    to_own = sums[clusters, rows] / np.maximum(sizes[clusters] - 1, 1)
    sums[clusters, rows] = np.inf
    to_next = (sums / sizes[:, None]).min(0)
    larger = np.maximum(to_own, to_next)
    is_defined = (sizes[clusters] > 1) & (larger > 0)  # the others count as 0
    return float(np.divide(to_next - to_own, larger, out=np.zeros(len(rows)), where=is_defined).mean())


def elbow(ks: list[int], inertias: list[float]) -> int | None:
    """Returns the k whose log inertia lies furthest below the straight line between the ends, if any clearly does."""
    if len(ks) < 3 or not min(inertias) > 0 or inertias[0] <= inertias[-1]:
        return None
    heights = np.log(inertias)
    line = np.interp(ks, [ks[0], ks[-1]], heights[[0, -1]])
    bends = (line - heights) / (heights[0] - heights[-1])
    return ks[int(bends.argmax())] if bends.max() > _CLEAR_BEND else None
