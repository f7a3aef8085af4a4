"""Ward's tree over weighted centres: a hierarchy of any number of rows."""

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.errors import InputError
from kflock.results.model import Model

MOST_LEAVES = 20_000  # the time grows with the square
_LEAST_WEIGHT = 1e-12  # as a share of the largest, so that two empty clusters can be merged


def ward(points: Floats, weights: Floats) -> Floats:
    """Returns the merges as SciPy's `linkage` would, if it took weights. It follows chains of nearest neighbours."""
    count = len(points)
    if count > MOST_LEAVES:
        raise InputError(f"The tree is drawn for up to {MOST_LEAVES:,} clusters; this result has {count:,}.")
    points = points - points.mean(0)
    if points.shape[1] > count:
        points = points @ np.linalg.qr(points.T)[0]  # the same distances in fewer coordinates
    weights = np.maximum(weights, _LEAST_WEIGHT * weights.max())
    alive = np.arange(count)
    merges: list[tuple[float, int, int]] = []
    chain: list[int] = []
    while len(alive) > 1:
        chain = chain or [int(alive[0])]
        last = chain[-1]
        gaps = points[alive] - points[last]
        costs = np.einsum("ij,ij->i", gaps, gaps) * (weights[alive] * weights[last] / (weights[alive] + weights[last]))
        costs[alive == last] = np.inf
        if len(chain) < 2 or costs.min() < costs[alive == chain[-2]][0]:
            chain.append(int(alive[costs.argmin()]))
            continue
        gone = chain.pop()
        kept = chain.pop()
        merges.append((float(np.sqrt(2 * costs.min())), gone, kept))
        weights[kept] += weights[gone]
        points[kept] += (points[gone] - points[kept]) * (weights[gone] / weights[kept])
        alive = alive[alive != gone]
    return _as_linkage(sorted(merges, key=lambda merge: merge[0]), count)


def _as_linkage(merges: list[tuple[float, int, int]], count: int) -> Floats:
    """Numbers the nodes as SciPy does. Each merge has its height, and a leaf from either side."""
    node_of_leaf = np.arange(count)
    linkage = np.empty((count - 1, 4))
    for step, (height, one, other) in enumerate(merges):
        pair = sorted((node_of_leaf[one], node_of_leaf[other]))
        members = np.isin(node_of_leaf, pair)
        node_of_leaf[members] = count + step
        linkage[step] = (*pair, height, members.sum())
    return linkage


def tree_of(model: Model) -> Floats:
    """Returns the linkage of a model's clusters."""
    return ward(model.points, model.clusters.weights)


def cut(linkage: Floats, groups: int) -> Labels:
    """Returns each cluster's group. Groups are numbered in the order of their first clusters."""
    from scipy.cluster.hierarchy import fcluster

    count = len(linkage) + 1
    if not 1 <= groups <= count:
        raise InputError(f"--groups must be from 1 to the number of clusters, {count}; it is {groups}.")
    if groups == count:  # SciPy takes no tree of one leaf
        return np.arange(count, dtype=np.int32)
    by_step = linkage.copy()
    by_step[:, 2] = np.arange(len(linkage))  # merges of equal height would otherwise leave fewer groups
    _, firsts, group = np.unique(fcluster(by_step, groups, "maxclust"), return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[group], np.int32)
