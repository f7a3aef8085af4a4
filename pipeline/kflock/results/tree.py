"""Ward's tree over weighted centres: a hierarchy of any number of rows."""

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.errors import InputError
from kflock.results.model import Model

MOST_LEAVES = 20_000


def ward(points: Floats, weights: Floats) -> Floats:
    """The merges as SciPy's `linkage` gives them, found along chains of nearest neighbours."""
    count = len(points)
    if count > MOST_LEAVES:
        raise InputError(f"The tree is drawn for up to {MOST_LEAVES:,} clusters; this result has {count:,}.")
    points = points - points.mean(0)
    if points.shape[1] > count:
        points = points @ np.linalg.qr(points.T)[0]  # the same distances in fewer coordinates
    weights, alive = np.maximum(weights, 1e-12 * weights.max()), np.arange(count)
    merges: list[tuple[float, int, int]] = []
    chain: list[int] = []
    while len(alive) > 1:
        chain = chain or [int(alive[0])]
        last, gaps = chain[-1], points[alive] - points[chain[-1]]
        costs = np.einsum("ij,ij->i", gaps, gaps) * (weights[alive] * weights[last] / (weights[alive] + weights[last]))
        costs[alive == last] = np.inf
        if len(chain) < 2 or costs.min() < costs[alive == chain[-2]][0]:
            chain.append(int(alive[costs.argmin()]))
            continue
        gone, kept = chain.pop(), chain.pop()
        merges.append((float(np.sqrt(2 * costs.min())), gone, kept))
        weights[kept] += weights[gone]
        points[kept] += (points[gone] - points[kept]) * (weights[gone] / weights[kept])
        alive = alive[alive != gone]
    return _numbered(sorted(merges, key=lambda merge: merge[0]), count)


def _numbered(merges: list[tuple[float, int, int]], count: int) -> Floats:
    nodes, linkage = np.arange(count), np.empty((count - 1, 4))
    for step, (height, one, other) in enumerate(merges):
        pair = sorted((nodes[one], nodes[other]))
        members = np.isin(nodes, pair)
        nodes[members], linkage[step] = count + step, (*pair, height, members.sum())
    return linkage


def tree_of(model: Model) -> Floats:
    return ward(model.points, model.outcome.weights)


def leaf_order(linkage: Floats) -> list[int]:
    count, order, waiting = len(linkage) + 1, [], [2 * len(linkage)]
    while waiting:
        if (node := waiting.pop()) < count:
            order.append(node)
        else:
            waiting += [int(linkage[node - count, 1]), int(linkage[node - count, 0])]
    return order


def cut(linkage: Floats, groups: int) -> Labels:
    """Each cluster's group. Groups are numbered as their first clusters are."""
    count = len(linkage) + 1
    if not 1 <= groups <= count:
        raise InputError(f"--groups must be from 1 to the number of clusters, {count}; it is {groups}.")
    nodes = np.arange(count)
    for step, merge in enumerate(linkage[: count - groups]):
        nodes[np.isin(nodes, merge[:2])] = count + step
    _, firsts, group = np.unique(nodes, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[group], np.int32)
