"""Rows of any numeric type and strides, read on the GPU as float64 and normalised as on the CPU, bit for bit."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
import triton.language as tl
from torch import Tensor

from kflock.kernels.gpu.card import Card
from kflock.kernels.gpu.jit import Pointer, Tile, inline, kernel, tiles

_DIRECTION_ROWS = tl.constexpr(128)  # one for each thread


class Layout(NamedTuple):
    """Where rows lie in memory."""

    cells: Tensor
    row_stride: int
    column_stride: int
    width: Any  # a constant, so that loops over the features unroll
    directions: Tensor | None  # a (shift, scale) pair for each row, or None to take rows as they are

    @classmethod
    def of(cls, values: Tensor, directions: Tensor | None = None) -> Self:
        return cls(values, values.stride(0), values.stride(1), tl.constexpr(values.shape[1]), directions)


@inline
def locate(rows: Layout, places: Tile, live: Tile) -> Tile:
    """What `read` needs to know of the rows with these numbers. It reads only the `live` ones."""
    places, live = places.to(tl.int64)[:, None], live[:, None]
    shifts, scales = 0.0, 1.0
    if rows.directions is not None:
        shifts = tl.load(rows.directions + 2 * places, live, 0.0)
        scales = tl.load(rows.directions + 2 * places + 1, live, 0.0)
    return rows.cells + places * rows.row_stride, live, shifts, scales


@inline
def read(rows: Layout, located: Tile, features: Tile, wanted: Tile) -> Tile:
    """Some features of some rows, normalised if the metric asks for it. Cells that are not wanted are zero."""
    starts, live, shifts, scales = located
    present = live & wanted[None, :]
    cells = tl.load(starts + features.to(tl.int64)[None, :] * rows.column_stride, present, 0.0).to(tl.float64)
    if rows.directions is not None:
        cells = tl.where(present, (cells - shifts) * scales, 0.0)
    return cells


@kernel
def _find_directions(rows: Layout, count: int, centered: tl.constexpr, directions: Pointer) -> None:
    places = tl.program_id(0) * _DIRECTION_ROWS + tl.arange(0, _DIRECTION_ROWS)
    live = places < count
    starts = rows.cells + places.to(tl.int64) * rows.row_stride
    low = tl.load(starts, live, 0.0).to(tl.float64)
    high, total, cells = low, tl.zeros_like(low), starts
    for _ in range(rows.width):
        cell = tl.load(cells, live, 0.0).to(tl.float64)
        low, high, total = tl.minimum(low, cell), tl.maximum(high, cell), total + cell
        cells += rows.column_stride
    shift = total / rows.width if centered else tl.zeros_like(total)
    peak = tl.maximum(high - shift, shift - low)
    directed = peak >= 1e-300
    if centered:
        directed &= low != high
    shrink = 1 / tl.where(directed, peak, 1.0)  # so that tiny values' squares do not vanish
    squares, cells = tl.zeros_like(total), starts
    for _ in range(rows.width):
        shrunk = (tl.load(cells, live, 0.0).to(tl.float64) - shift) * shrink
        squares += shrunk * shrunk
        cells += rows.column_stride
    tl.store(directions + 2 * places, tl.where(directed, shift, 0.0), live)
    tl.store(directions + 2 * places + 1, tl.where(directed, shrink / tl.sqrt(squares), 0.0), live)


def find_directions(card: Card, values: Tensor, centered: bool, spare: int = 0) -> Tensor:
    """The shift and scale that normalise each row, as `kernels.layout.direction` defines them."""
    directions = card.place(len(values), 2, dtype=torch.float64, spare=spare)
    with card.turn():
        for first, slab in card.slabs(values):
            grid = (tiles(len(slab), _DIRECTION_ROWS.value),)
            _find_directions(grid, Layout.of(slab), len(slab), centered, directions[first:])
    return directions


def in_slabs(card: Card, rows: Layout) -> Iterator[tuple[int, int, Layout]]:
    """The rows on the card, in runs. Gives each one's first row number, its length and its layout."""
    for first, slab in card.slabs(rows.cells):
        yield first, len(slab), Layout.of(slab, None if rows.directions is None else rows.directions[first:])
