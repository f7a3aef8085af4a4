"""A few rows that stand for the rest: a fixed sample, and each cluster's most typical and most distant."""

import functools
from dataclasses import dataclass

import numpy as np

from kflock.algorithms.sampling import Use, stream
from kflock.arrays import Floats, Indices, Labels, Matrix, stack
from kflock.engine import Block, Input, Pass, Steps
from kflock.kernels.tally import keep_lowest

EXTREMES = 3  # of each kind, for each cluster
_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 100, 1 << 21


def _pick(numbers: Indices, block: Block) -> list[tuple[Matrix, Floats]]:
    count = len(block.rows) if block.kept is None else len(block.kept)
    places = numbers[numbers.searchsorted(block.start) : numbers.searchsorted(block.start + count)] - block.start
    if block.kept is not None:
        places = (block.kept.cumsum() - 1)[places[block.kept[places]]]
    weights = np.ones(len(places)) if block.weights is None else block.weights[places]
    return [(block.rows.values[places], weights)]


def glance(source: Input, wanted: int = 0) -> Steps[Input]:
    """Prepared rows, drawn evenly and in random order: the same ones for every seed and k."""
    size = min(max(wanted, _ROWS), max(_MOST_CELLS // source.row_cells, _FEWEST_ROWS), source.shape[0])
    rng = stream(0, Use.GLANCE)
    parts = yield Pass(functools.partial(_pick, np.sort(rng.choice(source.shape[0], size, replace=False))))
    weights = np.concatenate([weights for _, weights in parts])
    order = rng.permutation(len(weights))
    return Input(stack([values for values, _ in parts])[order], weights[order])


@dataclass(frozen=True)
class Extremes:
    """By kind (typical, distant), cluster and rank. Where a cluster has too few rows, the number is -1."""

    keys: Floats  # the costs, negated for the distant
    rows: Indices

    @staticmethod
    def of(k: int, start: int, labels: Labels, costs: Floats) -> Extremes:
        found = Extremes(np.full((2, k, EXTREMES), np.inf), np.full((2, k, EXTREMES), -1))
        for kind, sign in enumerate((1.0, -1.0)):
            keep_lowest(labels, costs, sign, start, found.keys[kind], found.rows[kind])
        return found

    def __add__(self, other: Extremes) -> Extremes:
        keys, rows = np.concatenate([self.keys, other.keys], 2), np.concatenate([self.rows, other.rows], 2)
        order = keys.argsort(2, kind="stable")[..., :EXTREMES]
        return Extremes(np.take_along_axis(keys, order, 2), np.take_along_axis(rows, order, 2))
