"""The search for each row's nearest centre: scores decide most rows, and `settle` measures the rest."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from kflock.kernels.gpu.card import Card
from kflock.kernels.gpu.jit import Pointer, Tile, inline, kernel, tiles
from kflock.kernels.gpu.layout import Layout
from kflock.kernels.gpu.scores import reach, score, score_limit
from kflock.kernels.gpu.settle import Open, settle
from kflock.kernels.gpu.sketch import DEPTH, WIDEST_TILE, Sketches

# A key is a score's bits, with the centre's place in its tile in the lowest eight. Keys order as their scores do,
# except among negative scores, which are all within any limit.
_PLACE_BITS = tl.constexpr(0xFF)
_KEY_ROUNDING = tl.constexpr(1 + 2.0**-14)  # what a score may have lost with those bits
_NO_KEY = tl.constexpr(0x7F8000FF)  # infinity


class Tiling(NamedTuple):
    rows: int
    centers: int
    warps: int
    stages: int


def tiling(width: int) -> Tiling:
    return Tiling(128, 64, 4, 3) if width <= WIDEST_TILE else Tiling(128, 128, 4, 3)


@inline
def _two_lowest(keys: Tile) -> Tile:
    """Of each row's keys, which all differ."""
    lowest = tl.min(keys, 1)
    above = (keys - (lowest + 1)[:, None]).to(tl.uint32, bitcast=True)  # the lowest wraps round to the highest
    return lowest, tl.min(above, 1).to(tl.int32, bitcast=True) + lowest + 1


@inline
def _score_of(keys: Tile) -> Tile:
    return (keys & ~_PLACE_BITS).to(tl.float32, bitcast=True)


@kernel
def _screen(
    sketches: Sketches,
    count: int,
    panel: Sketches,
    k: int,
    barred: Pointer,
    labels: Pointer,
    left: Open,
    width: tl.constexpr,
    depth: tl.constexpr,
    height: tl.constexpr,
    breadth: tl.constexpr,
) -> None:
    places = tl.program_id(0) * height + tl.arange(0, height)
    live, columns = places < count, tl.arange(0, breadth)
    best, second = tl.full((height,), _NO_KEY, tl.int32), tl.full((height,), _NO_KEY, tl.int32)
    nearest = tl.zeros((height,), tl.int32)
    if barred is not None:
        own = tl.load(barred + places, live, 0)
    for first in range(0, k, breadth):
        scores = score(sketches, places, panel, first + columns, width, depth)
        if barred is not None:
            scores = tl.where(own[:, None] == first + columns[None, :], float("inf"), scores)
        lowest, next_lowest = _two_lowest(scores.to(tl.int32, bitcast=True) & ~_PLACE_BITS | columns[None, :])
        second = tl.minimum(tl.minimum(second, next_lowest), tl.maximum(best, lowest))
        nearest = tl.where(lowest < best, first + (lowest & _PLACE_BITS), nearest)
        best = tl.minimum(best, lowest)
    tl.store(labels + places, nearest, live)

    furthest = reach(sketches, places, panel, nearest, _score_of(best) * _KEY_ROUNDING, width)
    limits = score_limit(sketches, places, furthest, width)
    is_open = live & (_score_of(second) <= limits)
    slots = tl.atomic_add(left.length + tl.zeros_like(places), 1, is_open, sem="relaxed")
    tl.store(left.places + slots, places, is_open)
    tl.store(left.limits + slots, limits, is_open)


def search(
    card: Card, rows: Layout, sketches: Sketches, centers: Tensor, panel: Sketches, barred: Tensor | None
) -> Tensor:
    """Each row's nearest centre, or the nearest but the `barred` one. Exact ties go to the lowest number."""
    width = sketches.cells.shape[1]
    depth, shape = width if width <= WIDEST_TILE else DEPTH, tiling(width)
    labels = card.empty(len(rows.cells), dtype=torch.int32)
    for first, cells in card.slabs(sketches.cells):
        count, part = min(len(cells), len(labels) - first), sketches.part(first, cells)
        left = Open(card.counter(), card.empty(count, dtype=torch.int32), card.empty(count, dtype=torch.float32))
        own, found = None if barred is None else barred[first:], labels[first:]
        _screen(
            (tiles(count, shape.rows),),
            *(part, count, panel, len(centers), own, found, left),
            *(width, depth, shape.rows, shape.centers),
            num_warps=shape.warps,
            num_stages=shape.stages,
        )
        settle(card, rows, first, part, centers, panel, own, left, found)
    return labels
