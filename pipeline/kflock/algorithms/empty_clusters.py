"""Finds where empty clusters restart: at the costliest distinct rows of positive weight."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kflock.algorithms.run_cache import assign
from kflock.arrays import Floats, Indices, Matrix, stack
from kflock.engine import Block, Pass, RunId, Steps
from kflock.kernels import Centers

_SHORTLIST_PER_CENTER = 4  # rows: the costliest few usually hold k distinct ones, and spare sorting the rest


@dataclass(frozen=True)
class CostliestRows:
    """Some distinct rows, costliest first."""

    values: Matrix
    costs: Floats
    hashes: NDArray[np.uint64]
    seen: NDArray[np.uint64]  # the hashes of up to k distinct rows, to tell whether there are that many


def costliest_rows(run_id: RunId, labelled_by: Centers, centers: Centers, count: int) -> Steps[CostliestRows]:
    """Finds the `count` distinct rows furthest from `centers`, each with the label that `labelled_by` gave it."""
    visit = functools.partial(_search_block, run_id, labelled_by, centers, count)
    found: CostliestRows = yield Pass(visit, functools.partial(_merge, count, len(centers)), (run_id,))
    return found


def _top_distinct(costs: Floats, hashes: NDArray[np.uint64], count: int) -> Indices:
    """Returns the costliest distinct rows. Ties go to the lower hash, so that the order of the rows plays no part."""
    order = np.lexsort((hashes, -costs))
    _, firsts = np.unique(hashes[order], return_index=True)
    return order[np.sort(firsts)[:count]]


def _search_block(run_id: RunId, labelled_by: Centers, centers: Centers, count: int, block: Block) -> CostliestRows:
    k = len(centers)
    costs = block.rows.costs(centers, assign(block, run_id, labelled_by).labels)
    hashes = block.rows.fingerprints()
    rows = np.arange(len(costs)) if block.weights is None else np.flatnonzero(block.weights)
    listed = _SHORTLIST_PER_CENTER * k
    if len(rows) > listed:
        shortlist = rows[costs[rows] >= np.partition(costs[rows], -listed)[-listed]]
        if len(np.unique(hashes[shortlist])) >= k:
            rows = shortlist
    top = rows[_top_distinct(costs[rows], hashes[rows], count)]
    return CostliestRows(block.rows.values[top], costs[top], hashes[top], np.unique(hashes[rows])[:k])


def _merge(count: int, k: int, left: CostliestRows, right: CostliestRows) -> CostliestRows:
    values = stack([left.values, right.values])
    costs = np.concatenate([left.costs, right.costs])
    hashes = np.concatenate([left.hashes, right.hashes])
    top = _top_distinct(costs, hashes, count)
    return CostliestRows(values[top], costs[top], hashes[top], np.union1d(left.seen, right.seen)[:k])
