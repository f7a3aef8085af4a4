"""Kernels for CSR rows: a float32 screen over a features x centres table, and float64 costs from the stored cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels.exact import hash_cell
from kflock.kernels.jit import Pointer, inline, kernel, routine
from kflock.kernels.layout import Layout, direction, widen
from kflock.kernels.simd import advance, fill32, load32, pointer, store
from kflock.kernels.sketch import ROUNDING
from kflock.kernels.tally import count_move

CHUNK = 32  # centres scored at once
_CANCELLED = 2.0**-6  # below this share of its terms, a difference has lost too many digits
_UNDERFLOW = 2.0**-100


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
    sums: Floats


class Table(NamedTuple):
    values: Singles  # [chunk, feature, centre], times `unit`
    unit: float
    dots: Singles  # scratch
    lows: Floats  # scratch


class _Row(NamedTuple):
    """A normalised row is `zero` everywhere, plus `values` at `columns`."""

    values: Pointer
    columns: Pointer
    length: int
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
    return _Row(values, advance(pointer(rows.columns), start), count, -shift * scale, norm)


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
def _screen(row: _Row, centers: Dense, table: Table) -> float:
    """Fill `table.lows` with lower bounds on the costs. Returns their rounding, relative to the squared lengths."""
    width, unit, dots, lows = centers.values.shape[1], table.unit, pointer(table.dots), pointer(table.lows)
    for chunk in range(len(table.values)):
        features, products = pointer(table.values[chunk]), fill32(np.float32(0))
        for cell in range(row.length):
            products += load32(features, row.columns[cell] * CHUNK) * np.float32(row.values[cell] * unit)
        store(dots, chunk * CHUNK, products)
    rounding, own = (row.length + 8) * ROUNDING, 0.0
    for cell in range(row.length):
        own += row.values[cell] * (row.values[cell] + 2 * row.zero)
    back = 1 / (unit * unit)
    own += width * row.zero * row.zero - rounding * row.norm - _UNDERFLOW * back
    overflows = not row.norm * unit * unit < 2.0**120
    norms, sums = pointer(centers.norms), pointer(centers.sums)
    for label in range(len(centers.values)):
        low = own + norms[label] * (1 - rounding) - 2 * (dots[label] * back + row.zero * sums[label])
        lows[label] = 0.0 if overflows else low
    return rounding


@kernel
def find_nearest(rows: Csr, centers: Dense, table: Table, barred: Labels, labels: Labels) -> None:
    k, lows = len(centers.values), pointer(table.lows)
    for index in range(len(rows.starts) - 1):
        row = _read(rows, index)
        rounding = _screen(row, centers, table)
        if len(barred):
            lows[barred[index]] = np.inf
        best, lowest, second = 0, np.inf, np.inf
        for label in range(k):
            second = min(second, max(lows[label], lowest))
            if lows[label] < lowest:
                best, lowest = label, lows[label]
        reach = lowest + 2 * (rounding * (row.norm + centers.norms[best]) + _UNDERFLOW / table.unit**2)
        if second <= reach:
            guess, lowest = best, _cost(row, centers, best)
            for label in range(k):
                if lows[label] <= lowest and label != guess:
                    cost = _cost(row, centers, label)
                    if cost < lowest or (cost == lowest and label < best):
                        best, lowest = label, cost
        labels[index] = best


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
def count_moves(
    rows: Csr, weights: Floats, centers: Dense, moved: Labels, before: Labels, after: Labels, facts: Floats
) -> None:
    for index in moved:
        weight = weights[index] if len(weights) else 1.0
        if weight > 0:
            row = _read(rows, index)
            for label, signed in ((before[index], -weight), (after[index], weight)):
                if label >= 0:
                    count_move(facts, label, signed, _cost(row, centers, label), row.norm)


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


@inline
def _transpose_strip(centers: Floats, first: int, unit: float, table: Singles) -> None:
    for label in range(len(centers)):
        source, target = pointer(centers[label]), advance(pointer(table[label // CHUNK]), label % CHUNK)
        for feature in range(first, min(first + 128, centers.shape[1])):
            target[feature * CHUNK] = source[feature] * unit


@kernel
def transpose(centers: Floats, unit: float, table: Singles) -> None:
    for first in range(0, centers.shape[1], 128):  # strips whose writes stay in cache
        _transpose_strip(centers, first, unit, table)
