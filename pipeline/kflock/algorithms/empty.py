"""Where empty clusters restart: at the costliest distinct rows of positive weight."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kflock.algorithms.sampling import as_points
from kflock.algorithms.tracking import assignment
from kflock.arrays import Floats, Indices, Matrix, stack
from kflock.engine import Block, Pass, Steps
from kflock.kernels import Centers
from kflock.metrics import Metric


@dataclass(frozen=True)
class Costliest:
    values: Matrix
    costs: Floats
    hashes: NDArray[np.uint64]
    seen: NDArray[np.uint64]  # hashes of up to k distinct rows, to tell whether there are that many

    def points(self, metric: Metric) -> Floats:
        return as_points(self.values, metric)


def _top(costs: Floats, hashes: NDArray[np.uint64], count: int) -> Indices:
    """Ties go to the lower hash, so that the order of the rows plays no part."""
    order = np.lexsort((hashes, -costs))
    return order[np.sort(np.unique(hashes[order], return_index=True)[1])[:count]]


def _search_block(track: bytes, labelled_by: Centers, centers: Centers, count: int, block: Block) -> Costliest:
    costs, hashes = block.rows.costs(centers, assignment(block, track, labelled_by).labels), block.rows.fingerprints()
    rows = np.arange(len(costs)) if block.weights is None else np.flatnonzero(block.weights)
    enough = 4 * len(centers)
    if len(rows) > enough:  # usually the costliest few hold enough distinct rows
        few = rows[costs[rows] >= np.partition(costs[rows], -enough)[-enough]]
        rows = few if len(np.unique(hashes[few])) >= len(centers) else rows
    top = rows[_top(costs[rows], hashes[rows], count)]
    return Costliest(block.rows.values[top], costs[top], hashes[top], np.unique(hashes[rows])[: len(centers)])


def _merge(count: int, k: int, left: Costliest, right: Costliest) -> Costliest:
    costs, hashes = np.concatenate([left.costs, right.costs]), np.concatenate([left.hashes, right.hashes])
    top = _top(costs, hashes, count)
    return Costliest(
        stack([left.values, right.values])[top], costs[top], hashes[top], np.union1d(left.seen, right.seen)[:k]
    )


def costliest_rows(track: bytes, labelled_by: Centers, centers: Centers, count: int) -> Steps[Costliest]:
    """The `count` distinct rows furthest from where their cluster's centre now is."""
    visit = functools.partial(_search_block, track, labelled_by, centers, count)
    found: Costliest = yield Pass(visit, functools.partial(_merge, count, len(centers)), (track,))
    return found
