"""Kernels for CSR rows: a screen over a features x centres table, and float64 costs from the stored cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Labels, Singles
from kflock.kernels.exact import hash_cell
from kflock.kernels.jit import Pointer, kernel, routine
from kflock.kernels.layout import Layout, direction, widen
from kflock.kernels.simd import (
    OCTET,
    absolute,
    advance,
    convert,
    fill8,
    fill32,
    load8,
    load32,
    load_first,
    maximum,
    pointer,
    prefetch,
    store,
    total,
)
from kflock.kernels.sketch import ROUNDING
from kflock.kernels.tally import count_move

CHUNK = 32  # centres scored at once
_CANCELLED = 2.0**-6  # below this share of its terms, a difference has lost too many digits
_UNDERFLOW = 1e-290
LEVELS = 32767


class Csr(NamedTuple):
    cells: Layout  # of the stored values, as one long row
    columns: Labels
    starts: NDArray[np.int64]
    width: int
    directions: Floats  # no rows if the metric takes rows as they are
    row: Floats  # scratch for one row's values


class Dense(NamedTuple):
    """Centres, with what their zero columns add to a cost."""

    values: Floats
    norms: Floats
    sums: Floats  # with an octet to spare
    peak: float


class Table(NamedTuple):
    values: NDArray[np.int16]  # [feature, centre], times `unit`; half the size of floats, and memory is the limit
    address: int
    unit: float
    dots: Singles  # scratch
    lows: Floats  # scratch


class _Row(NamedTuple):
    """A normalised row is `zero` everywhere, plus `values` at `columns`."""

    values: Pointer
    columns: Pointer
    length: int
    remaining: int  # cells in the block after this row's first
    zero: float
    norm: float  # squared length of `values`


@routine
def _read(rows: Csr, index: int) -> _Row:
    start, values, cells = rows.starts[index], pointer(rows.row), rows.cells
    count, shift, scale, norm = rows.starts[index + 1] - start, 0.0, 1.0, 0.0
    if count:
        widen(Layout(cells.address, 1, count, cells.column_stride, cells.column_stride, cells.kind, 0), start, values)
    if len(rows.directions):
        shift, scale = rows.directions[index, 0], rows.directions[index, 1]
    for cell in range(count):
        values[cell] *= scale
        norm += values[cell] * values[cell]
    return _Row(
        values, advance(pointer(rows.columns), start), count, len(rows.columns) - 1 - start, -shift * scale, norm
    )


@routine
def _cost(row: _Row, centers: Dense, label: int) -> float:
    center, width = pointer(centers.values[label]), centers.values.shape[1]
    cost: float = centers.norms[label] + row.zero * (width * row.zero - 2 * centers.sums[label])
    for cell in range(row.length):
        cost += row.values[cell] * (row.values[cell] - 2 * (center[row.columns[cell]] - row.zero))
    if cost > _CANCELLED * (centers.norms[label] + row.norm):
        return cost
    cost, cell = 0.0, 0
    for feature in range(width):
        value = row.zero
        if cell < row.length and row.columns[cell] == feature:
            value += row.values[cell]
            cell += 1
        cost += (value - center[feature]) ** 2
    return cost


@routine
def _screen(row: _Row, centers: Dense, table: Table) -> tuple[float, float]:
    """Fill `table.lows` with lower bounds on the costs.

    Returns by how much each was lowered: a constant, and a share of its centre's squared length.
    """
    width, unit, dots, lows = centers.values.shape[1], table.unit, pointer(table.dots), pointer(table.lows)
    stride, shrink, magnitude, own = table.values.shape[1], 1 / np.sqrt(row.norm + _UNDERFLOW), 0.0, 0.0
    for first in range(0, stride, CHUNK):
        features, products = advance(pointer(table.values), first), fill32(np.float32(0))
        for cell in range(row.length):
            ahead = row.columns[min(cell + row.length, row.remaining)] * stride + first  # about the next row's
            prefetch(table.address + 2 * ahead)
            levels = convert(load32(features, row.columns[cell] * stride), np.float32)
            products += levels * np.float32(row.values[cell] * shrink)
        store(dots, first, products)
    for cell in range(row.length):
        own += row.values[cell] * (row.values[cell] + 2 * row.zero)
        magnitude += abs(row.values[cell])
    rounding = (row.length + 8) * ROUNDING
    doubt = rounding * row.norm + magnitude / unit * (1 + rounding) + _UNDERFLOW  # a level is at most 1/2 off
    own += width * row.zero * row.zero - doubt
    norms, sums, back = pointer(centers.norms), pointer(centers.sums), 1 / (unit * shrink)
    for label in range(len(centers.values)):
        lows[label] = own + norms[label] * (1 - rounding) - 2 * (dots[label] * back + row.zero * sums[label])
    return doubt, rounding


@kernel
def find_nearest(rows: Csr, centers: Dense, table: Table, barred: Labels, labels: Labels) -> bool:
    """Returns whether there was a tie."""
    k, lows, tied = len(centers.values), pointer(table.lows), False
    for index in range(len(rows.starts) - 1):
        row = _read(rows, index)
        doubt, rounding = _screen(row, centers, table)
        if len(barred):
            lows[barred[index]] = np.inf
        best, lowest, second = 0, np.inf, np.inf
        for label in range(k):
            second = min(second, max(lows[label], lowest))
            if lows[label] < lowest:
                best, lowest = label, lows[label]
        reach = lowest + 2 * (doubt + rounding * centers.norms[best])
        if second <= reach:
            guess, lowest = best, _cost(row, centers, best)
            for label in range(k):
                if lows[label] <= lowest and label != guess:
                    cost = _cost(row, centers, label)
                    tied |= cost == lowest
                    if cost < lowest or (cost == lowest and label < best):
                        best, lowest = label, cost
        labels[index] = best
    return tied


@kernel
def find_closer(
    rows: Csr, centers: Dense, table: Table, limits: Floats, first: int, pairs: Labels, costs: Floats
) -> tuple[int, int]:
    """As for dense rows."""
    k, found = len(centers.values), 0
    while first < len(limits) and found + k <= len(costs):
        row = _read(rows, first)
        _screen(row, centers, table)
        for label in range(k):
            if table.lows[label] < limits[first]:
                pairs[found, 0], pairs[found, 1], costs[found] = first, label, _cost(row, centers, label)
                found += costs[found] < limits[first]
        first += 1
    return first, found


@kernel
def measure(rows: Csr, centers: Dense, labels: Labels, costs: Floats) -> None:
    for index in range(len(costs)):
        costs[index] = _cost(_read(rows, index), centers, labels[index])


@kernel
def copy_moves(
    rows: Csr,
    weights: Floats,
    centers: Dense,
    moved: Labels,
    starts: NDArray[np.int64],
    columns: Labels,
    cells: Floats,
    before: Labels,
    after: Labels,
    facts: Floats,
) -> None:
    """Count the moved rows in `facts`, and copy them, weighted, to `columns` and `cells`."""
    for turn, index in enumerate(moved):
        weight = weights[index] if len(weights) else 1.0
        if weight > 0:
            row = _read(rows, index)
            for label, signed in ((before[turn], -weight), (after[turn], weight)):
                if label >= 0:
                    count_move(facts, label, signed, _cost(row, centers, label), row.norm)
            for cell in range(row.length):
                pointer(columns)[starts[turn] + cell] = row.columns[cell]
                pointer(cells)[starts[turn] + cell] = row.values[cell] * weight


@kernel
def add_cells(
    starts: NDArray[np.int64],
    columns: Labels,
    cells: Floats,
    labels: Labels,
    order: Indices,
    sign: float,
    totals: Floats,
) -> None:
    for row in order:
        if labels[row] >= 0:
            sums = pointer(totals[labels[row]])
            for cell in range(starts[row], starts[row + 1]):
                sums[pointer(columns)[cell]] += sign * pointer(cells)[cell]


@kernel
def find_directions(rows: Csr, centered: bool, out: Floats) -> None:
    for index in range(len(out)):
        row = _read(rows, index)
        out[index, 0], out[index, 1] = direction(row.values, row.length, rows.width, centered)


@kernel
def hash_rows(rows: Csr, hashes: NDArray[np.uint64]) -> None:
    for index in range(len(hashes)):
        row = _read(rows, index)
        for cell in range(row.length):
            hashes[index] += hash_cell(row.values[cell], row.columns[cell], len(rows.directions) > 0)


@kernel
def describe(centers: Floats, norms: Floats, sums: Floats) -> float:
    """Each centre's squared length and sum. Returns the largest magnitude."""
    width, peak = centers.shape[1], fill8(0.0)
    for label in range(len(centers)):
        center, squares, plain = pointer(centers[label]), fill8(0.0), fill8(0.0)
        for at in range(0, width, OCTET):
            values = load8(center, at) if at + OCTET <= width else load_first(center, at, width - at)
            squares, plain, peak = squares + values * values, plain + values, maximum(peak, absolute(values))
        norms[label], sums[label] = total(squares), total(plain)
    store(pointer(sums), len(centers), peak)
    largest = 0.0
    for lane in range(OCTET):
        largest = max(largest, sums[len(centers) + lane])
    return largest


@kernel
def transpose(centers: Floats, unit: float, table: NDArray[np.int16]) -> None:
    width, stride = table.shape
    for first in range(0, width, 32):  # strips whose writes stay in cache
        for label in range(stride):
            source, target = pointer(centers[min(label, len(centers) - 1)]), advance(pointer(table), label)
            for feature in range(first, min(first + 32, width)):
                target[feature * stride] = np.rint(source[feature] * unit)
