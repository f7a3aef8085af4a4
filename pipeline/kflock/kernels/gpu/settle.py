"""Float64 measurement of every centre whose score is within a row's limit."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from kflock.kernels.gpu.card import Card
from kflock.kernels.gpu.exact import distances
from kflock.kernels.gpu.jit import Pointer, Tile, inline, kernel, tiles
from kflock.kernels.gpu.layout import Layout, locate
from kflock.kernels.gpu.scores import score, score_limit
from kflock.kernels.gpu.sketch import DEPTH, Sketches

_ROWS, _CENTERS = tl.constexpr(64), tl.constexpr(128)  # the fewest rows that fill a tensor core's product
_WAITING = tl.constexpr(8)  # rivals that a row gathers before they are measured; most rows have two
_PROGRAMS_EACH = 4  # for each processor, enough to hide the waits for memory


class Open(NamedTuple):
    """The rows that the screen could not decide, in any order."""

    length: Tensor
    places: Tensor
    limits: Tensor  # on the scores of their rivals


@inline
def _take_first(near: Tile, labels: Tile, k: Tile) -> Tile:
    """Each row's lowest label that is near, or k, and what is near without it."""
    first = tl.min(tl.where(near, labels[None, :], k), 1)
    return first, near & (labels[None, :] != first[:, None])


@inline
def _measure_waiting(
    rows: Layout, places: Tile, centers: Pointer, waiting: Tile, counts: Tile, best: Tile, lowest: Tile
) -> Tile:
    """The best label and its cost after these rivals. They come in rising order, so the first wins a tie."""
    for slot in range(tl.max(counts)):
        rivals = tl.sum(tl.where(tl.arange(0, _WAITING)[None, :] == slot, waiting, 0), 1)
        costs = distances(rows, locate(rows, places, slot < counts), centers, rivals)
        wins = (slot < counts) & (costs < lowest)
        best, lowest = tl.where(wins, rivals, best), tl.where(wins, costs, lowest)
    return best, lowest


@kernel
def _settle(
    rows: Layout,
    start: int,
    sketches: Sketches,
    centers: Pointer,
    panel: Sketches,
    k: int,
    barred: Pointer,
    left: Open,
    found: Pointer,
    width: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    count = tl.load(left.length).to(tl.int32)
    for first_slot in range(tl.program_id(0) * _ROWS, count, tl.num_programs(0) * _ROWS):
        slots = first_slot + tl.arange(0, _ROWS)
        live = slots < count
        places, limits = tl.load(left.places + slots, live, 0), tl.load(left.limits + slots, live, -float("inf"))
        best, lowest = tl.zeros((_ROWS,), tl.int32), tl.full((_ROWS,), float("inf"), tl.float64)
        waiting, counts = tl.zeros((_ROWS, _WAITING), tl.int32), tl.zeros((_ROWS,), tl.int32)
        for first in range(0, k, _CENTERS):
            labels = first + tl.arange(0, _CENTERS)
            near = (score(sketches, places, panel, labels, width, depth) <= limits[:, None]) & (labels < k)[None, :]
            if barred is not None:
                near &= labels[None, :] != tl.load(barred + places)[:, None]
            rivals, near = _take_first(near, labels, k)
            while tl.min(rivals) < k:
                waiting = tl.where(tl.arange(0, _WAITING)[None, :] == counts[:, None], rivals[:, None], waiting)
                counts += (rivals < k).to(tl.int32)
                if tl.max(counts) == _WAITING:
                    best, lowest = _measure_waiting(rows, start + places, centers, waiting, counts, best, lowest)
                    counts = tl.zeros_like(counts)
                rivals, near = _take_first(near, labels, k)
        best, lowest = _measure_waiting(rows, start + places, centers, waiting, counts, best, lowest)
        tl.store(found + places, best, live)


def settle(
    card: Card,
    rows: Layout,
    start: int,
    sketches: Sketches,
    centers: Tensor,
    panel: Sketches,
    barred: Tensor | None,
    left: Open,
    found: Tensor,
) -> None:
    """Write the exact labels of the rows left open. All but `rows` are numbered from row `start`."""
    width = sketches.cells.shape[1]
    programs = min(tiles(len(left.places), _ROWS.value), _PROGRAMS_EACH * card.processors)
    arguments = rows, start, sketches, centers, panel, len(centers), barred, left, found
    _settle((programs,), *arguments, width, min(width, DEPTH))


@kernel
def _list_rivals(
    sketches: Sketches,
    start: int,
    count: int,
    panel: Sketches,
    k: int,
    frame: Pointer,
    costs: Pointer,
    listed: Pointer,
    pairs: Pointer,
    room: int,
    width: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    places = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)
    live = places < count
    furthest = tl.sqrt(tl.load(costs + start + places, live, 0.0)) * tl.load(frame)
    limits = score_limit(sketches, places, furthest.to(tl.float32), width)
    for first in range(0, k, _CENTERS):
        labels = first + tl.arange(0, _CENTERS)
        near = score(sketches, places, panel, labels, width, depth) <= limits[:, None]
        near &= live[:, None] & (labels < k)[None, :]
        counts = tl.sum(near.to(tl.int32), 1)
        slots = tl.atomic_add(listed + tl.zeros_like(places), counts.to(tl.int64), counts > 0, sem="relaxed")
        for turn in range(tl.max(counts)):
            rivals, near = _take_first(near, labels, k)
            pair = (start + places).to(tl.int64) * k + rivals
            tl.store(pairs + slots + turn, pair, (turn < counts) & (slots + turn < room))


def list_rivals(
    card: Card, sketches: Sketches, panel: Sketches, k: int, frame: Tensor, costs: Tensor
) -> tuple[Tensor, Tensor]:
    """The rows and labels, in order, of all the pairs whose cost may be under the row's entry in `costs`."""
    width, room = sketches.cells.shape[1], 0
    needed = 8 * len(costs)  # a first guess
    while needed > room:
        room = needed
        listed, pairs = card.counter(), card.empty(room, dtype=torch.int64)
        for first, cells in card.slabs(sketches.cells):
            count = min(len(cells), len(costs) - first)
            arguments = sketches.part(first, cells), first, count, panel, k, frame, costs, listed, pairs, room
            _list_rivals((tiles(count, _ROWS.value),), *arguments, width, min(width, DEPTH))
        needed = int(card.download(listed)[0])
    pairs = pairs[:needed].sort().values
    return (pairs // k).int(), (pairs % k).int()
