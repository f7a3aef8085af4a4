"""The preview sample: a few rows that stand for the rest, in a report and in a sweep's scores."""

import functools

import numpy as np

from kflock.algorithms.randomness import Use, random_stream
from kflock.arrays import Floats, Indices, Matrix, stack
from kflock.engine import Block, Input, Pass, Steps

PREVIEW_ROWS = 3000  # enough for a picture and a steady silhouette, and few enough for all their pairs' distances
_MOST_CELLS = 1 << 21  # so that wide rows give fewer,
_FEWEST_ROWS = 100  # but still a picture


def draw_preview(source: Input, wanted: int = 0) -> Steps[Input]:
    """Draws prepared rows evenly and in random order: the same ones for every seed and k. `wanted` may ask for more."""
    affordable = max(_MOST_CELLS // source.row_cells, _FEWEST_ROWS)
    size = min(max(wanted, PREVIEW_ROWS), affordable, source.shape[0])
    rng = random_stream(0, Use.PREVIEW)
    numbers = np.sort(rng.choice(source.shape[0], size, replace=False))
    parts = yield Pass(functools.partial(_pick, numbers))
    values = stack([values for values, _ in parts])
    weights = np.concatenate([weights for _, weights in parts])
    order = rng.permutation(len(weights))
    return Input(values[order], weights[order])


def _pick(numbers: Indices, block: Block) -> list[tuple[Matrix, Floats]]:
    """Returns those of the numbered rows that lie in this block and are not left out, with their weights."""
    count = len(block.rows) if block.kept is None else len(block.kept)
    positions = numbers[numbers.searchsorted(block.start) : numbers.searchsorted(block.start + count)] - block.start
    if block.kept is not None:
        position_among_kept = block.kept.cumsum() - 1
        positions = position_among_kept[positions[block.kept[positions]]]
    weights = np.ones(len(positions)) if block.weights is None else block.weights[positions]
    return [(block.rows.values[positions], weights)]
