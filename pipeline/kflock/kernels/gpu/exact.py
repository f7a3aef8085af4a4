"""The float64 distances and row hashes of `kernels.exact` on the GPU, with the same bits."""

import torch
import triton.language as tl
from torch import Tensor

from kflock.kernels.gpu.card import Card
from kflock.kernels.gpu.jit import Pointer, Tile, inline, kernel, tiles
from kflock.kernels.gpu.layout import Layout, in_slabs, locate, read

_ROWS = tl.constexpr(32)  # with 16 features each, one 16-byte load for each thread


@inline
def _squared_gaps(rows: Layout, located: Tile, centers: Tile, features: Tile, wanted: Tile) -> Tile:
    live = located[1]
    gaps = read(rows, located, features, wanted) - tl.load(centers + features[None, :], live & wanted[None, :], 0.0)
    return gaps * gaps


@inline
def _fold(sums: Tile) -> Tile:
    """Adds the upper half of each row's lanes to the lower."""
    return tl.sum(tl.reshape(sums, sums.shape[0], 2, sums.shape[1] // 2), 1)


@inline
def distances(rows: Layout, located: Tile, centers: Pointer, labels: Tile) -> Tile:
    """The squared distance from each row to the centre of its label.

    Lanes 0 to 7 and 8 to 15 are the CPU's even and odd sums, and take the same terms in the same order.
    """
    lanes = tl.arange(0, 16)
    last: tl.constexpr = (rows.width - 1) // 8 * 8
    own = centers + labels.to(tl.int64)[:, None] * rows.width
    sums = _squared_gaps(rows, located, own, last + lanes, lanes < rows.width - last)
    for first in tl.range(0, last // 16 * 16, 16, loop_unroll_factor=4):
        sums += _squared_gaps(rows, located, own, first + lanes, lanes < 16)
    if last % 16:
        sums += _squared_gaps(rows, located, own, last - 16 + lanes, lanes >= 8)
    return tl.sum(_fold(_fold(_fold(sums))), 1)


@kernel
def _measure(rows: Layout, places: Pointer, count: int, centers: Pointer, labels: Pointer, costs: Pointer) -> None:
    pairs = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)
    live = pairs < count
    located = locate(rows, pairs if places is None else tl.load(places + pairs, live, 0), live)
    tl.store(costs + pairs, distances(rows, located, centers, tl.load(labels + pairs, live, 0)), live)


def measure(card: Card, rows: Layout, centers: Tensor, labels: Tensor) -> Tensor:
    """Each row's squared distance to the centre of its label."""
    costs = card.empty(len(labels), dtype=torch.float64)
    for first, count, slab in in_slabs(card, rows):
        _measure((tiles(count, _ROWS.value),), slab, None, count, centers, labels[first:], costs[first:])
    return costs


def measure_pairs(card: Card, rows: Layout, places: Tensor, centers: Tensor, labels: Tensor) -> Tensor:
    """The squared distance of each pair of a row's number and a label."""
    costs = card.empty(len(labels), dtype=torch.float64)
    _measure((tiles(len(labels), _ROWS.value),), rows, places, len(labels), centers, labels, costs)
    return costs


@kernel
def _hash_rows(rows: Layout, count: int, hashes: Pointer) -> None:
    places = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)
    located = locate(rows, places, places < count)
    sums = tl.zeros((_ROWS, 16), tl.uint64)
    for first in range(0, rows.width, 16):
        features = first + tl.arange(0, 16)
        cells = read(rows, located, features, features < rows.width)
        if rows.directions is not None:
            cells = cells + 4096.0 - 4096.0
        mixed = cells.to(tl.uint64, bitcast=True) + features.to(tl.uint64)[None, :] * 0x9E3779B97F4A7C15
        for _ in tl.static_range(2):
            mixed = (mixed ^ (mixed >> 31)) * 0xBF58476D1CE4E5B9
        sums += tl.where(cells != 0, mixed ^ (mixed >> 29), 0)
    tl.store(hashes + places, tl.sum(sums, 1), places < count)


def hash_rows(card: Card, rows: Layout) -> Tensor:
    """Each row's sum of `kernels.exact.hash_cell`."""
    hashes = card.empty(len(rows.cells), dtype=torch.uint64)
    for first, count, slab in in_slabs(card, rows):
        _hash_rows((tiles(count, _ROWS.value),), slab, count, hashes[first:])
    return hashes
