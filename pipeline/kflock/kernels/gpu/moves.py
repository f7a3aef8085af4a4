"""The sums of the rows that changed cluster. Sorting the moves fixes the order of every sum; no float is atomic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from kflock.kernels import tally
from kflock.kernels.gpu.card import Card
from kflock.kernels.gpu.jit import Pointer, Tile, inline, kernel, tiles
from kflock.kernels.gpu.layout import Layout, locate, read

FACTS = tl.constexpr(tally.FACTS)
_ROWS, _COST, _WEIGHT = tl.constexpr(tally.ROWS), tl.constexpr(tally.COST), tl.constexpr(tally.WEIGHT)
_ENERGY, _MOVES = tl.constexpr(tally.ENERGY), tl.constexpr(tally.MOVES)
_WEIGHT_MOVED, _ENERGY_MOVED = tl.constexpr(tally.WEIGHT_MOVED), tl.constexpr(tally.ENERGY_MOVED)

_LISTED_ROWS = tl.constexpr(2048)  # for each atomic addition
_TILE_CELLS = 512  # sixteen for each thread of one warp
_PIECES = 8192  # about as many as a large card runs at once
_SHORTEST_PIECE = 16


class Moves(NamedTuple):
    """A key for each row that came to a cluster or left it: the label, the row's number, and 1 if it left."""

    keys: Tensor  # in any order
    label_shift: int
    wait_for_count: Callable[[], NDArray[Any]]


@kernel
def _list_moves(
    before: Pointer, after: Pointer, weights: Pointer, count: int, label_shift: int, listed: Pointer, keys: Pointer
) -> None:
    places = tl.program_id(0) * _LISTED_ROWS + tl.arange(0, _LISTED_ROWS)
    moved = places < count
    new = tl.load(after + places, moved, 0).to(keys.dtype.element_ty)
    if before is not None:
        old = tl.load(before + places, moved, 0).to(keys.dtype.element_ty)
        moved &= old != new
    if weights is not None:
        moved &= tl.load(weights + places, moved, 0.0) > 0
    sizes = moved.to(tl.int32) * (1 if before is None else 2)
    slots = tl.atomic_add(listed, tl.sum(sizes).to(tl.int64), sem="relaxed") + tl.cumsum(sizes) - sizes
    tl.store(keys + slots, new << label_shift | places << 1, moved)
    if before is not None:
        tl.store(keys + slots + 1, old << label_shift | places << 1 | 1, moved)


def list_moves(card: Card, before: Tensor | None, after: Tensor, weights: Tensor | None, k: int) -> Moves:
    count = len(after)
    label_shift = (count - 1).bit_length() + 1
    dtype = torch.int32 if (k + 1) << label_shift < 1 << 31 else torch.int64  # which takes twice as long to sort
    listed, keys = card.counter(), card.empty(2 * count, dtype=dtype)
    _list_moves((tiles(count, _LISTED_ROWS.value),), before, after, weights, count, label_shift, listed, keys)
    return Moves(keys, label_shift, card.start_download(listed))


@inline
def _read_moves(keys: Pointer, slots: Tile, stop: Tile, label_shift: Tile, weights: Pointer) -> Tile:
    """The numbers of the rows that moved, and their weights: negative if they left, and 0 from `stop` on."""
    key = tl.load(keys + slots, slots < stop, 0)
    places = (key - (key >> label_shift << label_shift)) >> 1
    signed = tl.where(slots < stop, 1 - 2 * (key & 1), 0).to(tl.float64)
    if weights is not None:
        signed *= tl.load(weights + places, slots < stop, 0.0)
    return places, signed


@inline
def _fact(column: tl.constexpr, terms: Tile) -> Tile:
    return tl.where(tl.arange(0, FACTS) == column, tl.sum(terms), 0.0)


@inline
def _sum_run(
    rows: Layout,
    weights: Pointer,
    center: Pointer,
    keys: Pointer,
    start: Tile,
    stop: Tile,
    label_shift: Tile,
    line: Pointer,
    height: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """Write the sum and the facts of one cluster's moves from `start` to `stop`, as `tally.count_move` counts them."""
    costs = tl.zeros((height, depth), tl.float64)
    came, went = tl.zeros_like(costs), tl.zeros_like(costs)  # energy
    for first_feature in range(0, rows.width, depth):
        features = first_feature + tl.arange(0, depth)
        wanted = features < rows.width
        own, sums = tl.load(center + features, wanted, 0.0)[None, :], tl.zeros_like(costs)
        for first in range(start, stop, height):
            places, signed = _read_moves(keys, first + tl.arange(0, height), stop, label_shift, weights)
            cells = read(rows, locate(rows, places, signed != 0), features, wanted)
            sums += signed[:, None] * cells
            costs += signed[:, None] * (cells - own) * (cells - own)
            came += tl.maximum(signed, 0.0)[:, None] * cells * cells
            went -= tl.minimum(signed, 0.0)[:, None] * cells * cells
        tl.store(line + features, tl.sum(sums, 0), wanted)
    facts = _fact(_COST, costs) + _fact(_ENERGY, came - went) + _fact(_ENERGY_MOVED, came + went)
    for first in range(start, stop, 128):
        _, signed = _read_moves(keys, first + tl.arange(0, 128), stop, label_shift, weights)
        signs = (signed > 0).to(tl.float64) - (signed < 0).to(tl.float64)
        facts += _fact(_ROWS, signs) + _fact(_MOVES, tl.abs(signs))
        facts += _fact(_WEIGHT, signed) + _fact(_WEIGHT_MOVED, tl.abs(signed))
    tl.store(line + rows.width + tl.arange(0, FACTS), facts)


@kernel
def _sum_pieces(
    rows: Layout,
    weights: Pointer,
    centers: Pointer,
    keys: Pointer,
    count: int,
    label_shift: int,
    starts: Pointer,
    length: int,
    partial: Pointer,
    height: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """Sum each cluster's run within one piece of the keys. Piece plus label numbers each such run differently."""
    piece = tl.program_id(0)
    start, end = piece * length, tl.minimum((piece + 1) * length, count)
    while start < end:
        label = (tl.load(keys + start) >> label_shift).to(tl.int64)
        stop = tl.minimum(tl.load(starts + label + 1), end)
        center, line = centers + label * rows.width, partial + (piece + label) * (rows.width + FACTS)
        _sum_run(rows, weights, center, keys, start, stop, label_shift, line, height, depth)
        start = stop


@kernel
def _add_pieces(partial: Pointer, starts: Pointer, length: int, table: Pointer, width: tl.constexpr) -> None:
    label, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * 128 + tl.arange(0, 128)
    start, stop = tl.load(starts + label), tl.load(starts + label + 1)
    end = tl.where(start < stop, tl.cdiv(stop, length), 0)
    sums = tl.zeros((8, 128), tl.float64)
    for first in range(start // length, end, 8):
        pieces = first + tl.arange(0, 8)[:, None]
        sums += tl.load(partial + (pieces + label) * width + columns[None, :], (pieces < end) & (columns < width), 0.0)
    tl.store(table + label * width + columns, tl.sum(sums, 0), columns < width)


def sum_moves(card: Card, rows: Layout, weights: Tensor | None, centers: Tensor, moves: Moves, count: int) -> Tensor:
    """A line for each cluster: the change to its weighted sum of rows, and then to its facts."""
    k, width = centers.shape
    keys, step = moves.keys[:count].sort().values, 1 << moves.label_shift
    first_keys = torch.arange(0, (k + 1) * step, step, dtype=keys.dtype, device=card.device)
    starts = torch.searchsorted(keys, first_keys, out_int32=True)
    length = max(tiles(count, _PIECES), _SHORTEST_PIECE)
    pieces, columns = tiles(count, length), width + FACTS.value
    partial, table = (card.empty(lines, columns, dtype=torch.float64) for lines in (pieces + k, k))
    depth = min(1 << (width - 1).bit_length(), 64)
    arguments = rows, weights, centers, keys, count, moves.label_shift, starts, length, partial
    _sum_pieces((pieces,), *arguments, _TILE_CELLS // depth, depth, num_warps=1)
    _add_pieces((k, tiles(columns, 128)), partial, starts, length, table, columns)
    return table
