"""An input, and its blocks: fixed ranges of row numbers, which are the unit of all work."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Matrix, is_sparse, size_of
from kflock.engine.checks import check_values, check_weights
from kflock.kernels import Rows, RowsFactory
from kflock.metrics import Metric

# Blocks fix the order of every sum, so a change to any of these changes the last bits of results.
_BLOCK_CELLS = 1 << 21  # a few MB: far more work than a pass's Python, and little memory for each thread
_FEWEST_BLOCK_ROWS = 4096  # wide rows get larger blocks, or each block's sums would cost as much as its rows
_MOST_BLOCK_CELLS = 1 << 23  # but only up to this, for the memory's sake
_MOST_BLOCK_ROWS = 1 << 18  # narrow rows get smaller ones, since each row also has a label and bounds
_ROW_MULTIPLE = 64  # the most rows that any processor searches at once
_BLOCK_MULTIPLE = 4  # so that the blocks share out evenly among a few threads
_ONE_BLOCK_ROWS = 8192  # up to this and the next, threads cost more than they save
_ONE_BLOCK_CELLS = 1 << 19
_SAMPLE_CELLS = 1 << 24  # 64 MB of float32, which is little beside the libraries
_SPARSE_ROW_CELLS = 128  # what a sparse row is taken to hold, since sizes may depend only on the shape

# Takes some rows and the first one's number. Returns them prepared, and which to keep (None for all).
type Prepare = Callable[[Matrix, int], tuple[Matrix, NDArray[np.bool_] | None]]


@dataclass(frozen=True)
class Input:
    """Rows and their weights. Each is a Dask array, or anything that gives NumPy or CSR rows when it is sliced."""

    values: Any
    weights: Any = None
    features: Sequence[str] | None = None  # their names, for messages
    prepare: Prepare | None = None
    prepares_float64: bool = False
    needs_check: bool = True  # for values that are not finite
    inspect: Callable[[Matrix], None] | None = None  # may refuse a block as it was read, before it is prepared
    remote: bool = False  # so that a local copy is quicker to read again
    held_bytes: int = 0  # of memory, that parsed rows take up already

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of features."""
        return int(self.values.shape[0]), int(self.values.shape[1])

    @property
    def lazy(self) -> bool:
        """Whether the rows are a Dask array."""
        return hasattr(self.values, "dask")

    @property
    def resident(self) -> bool:
        """Whether the rows are in memory already, so that holding a block costs nothing."""
        return isinstance(self.values, np.ndarray) or is_sparse(self.values)

    @property
    def sparse(self) -> bool:
        """Whether the rows are sparse."""
        return hasattr(self.values._meta if self.lazy else self.values, "nnz")

    @property
    def row_cells(self) -> int:
        """How many values a row is taken to hold."""
        return min(self.shape[1], _SPARSE_ROW_CELLS) if self.sparse else self.shape[1]

    @property
    def affordable_rows(self) -> int:
        """How many rows a sample may have before its memory counts."""
        return _SAMPLE_CELLS // self.row_cells

    @property
    def row_bytes(self) -> int:
        """About how much memory a prepared row takes."""
        if not self.sparse:
            return self.shape[1] * (8 if self.prepares_float64 else int(self.values.dtype.itemsize))
        cells = self.values.nnz // self.shape[0] + 1 if hasattr(self.values, "nnz") else self.row_cells
        return int(cells * (self.values.dtype.itemsize + 4))  # with its column's number

    @property
    def block_rows(self) -> int:
        """How many rows each block has, but for the last. It depends on the shape alone."""
        rows = self.shape[0]
        cells = self.row_cells
        if rows <= _ONE_BLOCK_ROWS and rows * cells <= _ONE_BLOCK_CELLS:
            return max(rows, 1)
        wanted = max(_BLOCK_CELLS // cells, _FEWEST_BLOCK_ROWS)
        most = min(wanted, _MOST_BLOCK_ROWS, max(_MOST_BLOCK_CELLS // cells, _ROW_MULTIPLE))
        blocks = math.ceil(rows / (most * _BLOCK_MULTIPLE)) * _BLOCK_MULTIPLE
        return math.ceil(rows / (blocks * _ROW_MULTIPLE)) * _ROW_MULTIPLE

    @property
    def block_count(self) -> int:
        """How many blocks there are."""
        return math.ceil(self.shape[0] / self.block_rows)

    def mapped_for(self, metric: Metric) -> Input:
        """Returns this input with the metric's row map, if it has one, as the last step of preparing."""
        if metric.row_map is None:
            return self
        prepare = functools.partial(_prepare_and_map, self.prepare, metric.row_map.forward)
        return replace(self, prepare=prepare, prepares_float64=True)


def _prepare_and_map(
    prepare: Prepare | None, row_map: Callable[[Matrix], Matrix], values: Matrix, start: int
) -> tuple[Matrix, NDArray[np.bool_] | None]:
    values, kept = prepare(values, start) if prepare else (values, None)
    return row_map(values.astype(np.float64)), kept


@dataclass
class Block:
    """One range of an input's rows, as a pass sees it."""

    index: int
    start: int  # the first row's number
    rows: Rows  # without those left out
    weights: Floats | None
    kept: NDArray[np.bool_] | None  # which rows are not left out; None for all
    # What each run of an algorithm left here in its last pass, by run id. Each has `nbytes`, and may vanish.
    run_cache: dict[bytes, Any] = field(default_factory=dict)

    def weighted(self, values: Floats) -> Floats:
        """Multiplies one value for each row by the row's weight."""
        return values if self.weights is None else values * self.weights

    def with_left_out[V: np.generic](self, values: NDArray[V], fill: int) -> NDArray[V]:
        """Returns the kept rows' values with `fill` put in for each row that is left out."""
        if self.kept is None:
            return values
        full = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
        full[self.kept] = values
        return full

    def row_numbers(self, positions: Indices) -> Indices:
        """Returns where some of the kept rows stand in the input."""
        return self.start + (positions if self.kept is None else np.flatnonzero(self.kept)[positions])

    def owned_bytes(self, source: Input) -> int:
        """Returns the memory that dropping this block would free."""
        values = self.rows.values
        is_borrowed = isinstance(source.values, np.ndarray) and np.may_share_memory(values, source.values)
        value_bytes = 0 if is_borrowed else size_of(values)
        weight_bytes = 0 if self.weights is None else self.weights.nbytes
        return value_bytes + weight_bytes + self.rows.extra_bytes


def make_block(
    source: Input, index: int, start: int, values: Matrix, weights: Any, wrap: RowsFactory, is_checked: bool = False
) -> Block:
    """Prepares some of an input's rows, checks them unless that was done before, and leaves out those that must go."""
    if source.inspect and not is_checked:
        source.inspect(values)
    if is_sparse(values):
        values = values.tocsr()
    kept = None
    if source.prepare:
        values, kept = source.prepare(values, start)
    if source.needs_check and not is_checked:
        check_values(values, start, source.features)
        check_weights(weights, start)

    rows = wrap(values)
    if (undirected := rows.without_direction()) is not None:
        kept = ~undirected if kept is None else kept & ~undirected
    if kept is not None:
        rows = wrap(rows.values[kept])
    if weights is not None:
        weights = np.require(weights if kept is None else weights[kept], np.float64, ["C", "W", "A"])
    return Block(index, start, rows, weights, kept)
