"""Sketches: rows and centres moved to the origin, scaled by the unit and rounded to float16 for the tensor cores."""

from typing import NamedTuple, Self

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from kflock.kernels.gpu.card import WHOLE_ROWS, Card
from kflock.kernels.gpu.jit import Pointer, inline, kernel, tiles
from kflock.kernels.gpu.layout import Layout, in_slabs, locate, read
from kflock.kernels.sketch import Recipe

_LARGEST = tl.constexpr(65504.0)  # of float16
_TILE_CELLS = 2048  # sixteen for each thread
DEPTH = 64  # features that one product of tiles takes, where a whole sketch is too wide for one
WIDEST_TILE = 128


class Sketches(NamedTuple):
    """Padded to whole tiles. The padding's squared length is infinite, so it is near nothing."""

    cells: Tensor
    squares: Tensor  # each sketch's squared length
    errors: Tensor  # a bound on its distance from what it stands for: infinite if a cell was cut down to fit

    def part(self, first: int, cells: Tensor) -> Self:
        """From one row on, with its cells in a slab."""
        return self if cells is self.cells else type(self)(cells, self.squares[first:], self.errors[first:])


def sketch_width(width: int) -> int:
    return max(1 << (width - 1).bit_length(), 16) if width <= WIDEST_TILE else tiles(width, DEPTH) * DEPTH


def frame_of(card: Card, recipe: Recipe) -> Tensor:
    """The unit and then the origin. A float that is passed to a kernel by itself is cut to float32."""
    return card.upload(np.concatenate([[recipe.unit], recipe.origin]))


@inline
def rounding(width: tl.constexpr) -> tl.constexpr:
    """A bound on the relative error of a float32 sum of so many products, even on tensor cores, which truncate."""
    return (width + 10) * 2.0**-22


@inline
def floor(width: tl.constexpr) -> tl.constexpr:
    """A bound on what a sketch loses in cells that are too small for float16's full precision."""
    return width**0.5 * 2.0**-24


@kernel
def _sketch(
    rows: Layout,
    count: int,
    frame: Pointer,
    sketches: Sketches,
    width: tl.constexpr,
    height: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    places = tl.program_id(0) * height + tl.arange(0, height)
    live = places < count
    located, unit = locate(rows, places, live), tl.load(frame)
    squares, losses = tl.zeros((height, depth), tl.float32), tl.zeros((height, depth), tl.float32)
    for first in range(0, width, depth):
        features = first + tl.arange(0, depth)
        origin = tl.load(frame + 1 + features, features < rows.width, 0.0)
        cells = ((read(rows, located, features, features < rows.width) - origin[None, :]) * unit).to(tl.float32)
        halves = tl.clamp(cells, -_LARGEST, _LARGEST).to(tl.float16)
        tl.store(sketches.cells + places.to(tl.int64)[:, None] * width + features[None, :], halves)
        kept = halves.to(tl.float32)
        squares += kept * kept
        losses += tl.where(tl.abs(cells) < _LARGEST, (cells - kept) * (cells - kept), float("inf"))
    square = tl.sum(squares, 1)
    # What float16 lost is measured. What float32 lost before it is bounded.
    error = (tl.sqrt(tl.sum(losses, 1)) + tl.sqrt(square) * 2.0**-23) * (1 + rounding(width)) + floor(width)
    tl.store(sketches.squares + places, tl.where(live, square, float("inf")))
    tl.store(sketches.errors + places, error)


def sketch(card: Card, rows: Layout, frame: Tensor, spare: int | None = None) -> Sketches:
    """Sketches on the card or, given the bytes to leave `spare`, wherever there is room to keep them."""
    count, width = tiles(len(rows.cells), WHOLE_ROWS) * WHOLE_ROWS, sketch_width(rows.cells.shape[1])
    if spare is None:
        cells, facts = card.empty(count, width, dtype=torch.float16), card.empty(2, count, dtype=torch.float32)
    else:
        cells = card.place(count, width, dtype=torch.float16, spare=spare)
        facts = card.place(2, count, dtype=torch.float32, spare=spare)
    sketches, depth = Sketches(cells, *facts), min(width, DEPTH)
    height = _TILE_CELLS // depth
    with card.turn():
        for first, length, slab in in_slabs(card, rows):
            grid = (tiles(length, WHOLE_ROWS) * WHOLE_ROWS // height,)
            _sketch(grid, slab, length, frame, sketches.part(first, cells[first:]), width, height, depth)
    return sketches
