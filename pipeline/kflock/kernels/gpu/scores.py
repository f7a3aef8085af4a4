"""Scores from the tensor cores, which bound squared distances from below. docs/exactness.md has the proof."""

import triton.language as tl

from kflock.kernels.gpu.jit import Tile, inline
from kflock.kernels.gpu.sketch import Sketches, floor, rounding

_SLACK = tl.constexpr(1 + 2.0**-18)  # covers the few float32 roundings in a limit
_HALF_ROUNDING = tl.constexpr(2.0**-11 + 2.0**-20)  # float16's relative error, after float32's


@inline
def score(
    sketches: Sketches, places: Tile, panel: Sketches, labels: Tile, width: tl.constexpr, depth: tl.constexpr
) -> Tile:
    """For some rows and some centres, a lower bound on the squared distance between their sketches."""
    features = tl.arange(0, depth)
    rows = sketches.cells + places.to(tl.int64)[:, None] * width + features[None, :]
    centers = panel.cells + labels.to(tl.int64)[None, :] * width + features[:, None]
    products = tl.zeros((places.shape[0], labels.shape[0]), tl.float32)
    for first in range(0, width, depth):
        products = tl.dot(tl.load(rows + first), tl.load(centers + first), products)
    row_squares = tl.load(sketches.squares + places) * (1 - rounding(width))
    center_squares = tl.load(panel.squares + labels) * (1 - rounding(width))
    return tl.fma(products, -2.0, row_squares[:, None]) + center_squares[None, :]


@inline
def reach(sketches: Sketches, places: Tile, panel: Sketches, labels: Tile, scores: Tile, width: tl.constexpr) -> Tile:
    """An upper bound on each row's true distance to one centre, given their score."""
    squares = tl.load(sketches.squares + places) + tl.load(panel.squares + labels)
    between_sketches = tl.sqrt(tl.maximum(scores, 0.0) + 2 * rounding(width) * squares)
    return between_sketches + tl.load(sketches.errors + places) + tl.load(panel.errors + labels)


@inline
def score_limit(sketches: Sketches, places: Tile, distances: Tile, width: tl.constexpr) -> Tile:
    """The highest score that a centre can have if it is within this true distance of the row."""
    error = tl.load(sketches.errors + places)
    longest_center = tl.sqrt(tl.load(sketches.squares + places)) * (1 + rounding(width)) + error + distances
    limit = distances + error + (_HALF_ROUNDING * longest_center + floor(width))
    return limit * limit * _SLACK
