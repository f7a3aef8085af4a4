"""Blocks: fixed ranges of row numbers, checked once as they are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Indices, Matrix, is_sparse, size_of
from kflock.errors import InputError
from kflock.kernels import Rows, Screens, make_rows
from kflock.metrics import Metric

LARGEST_VALUE = 1e140  # weighted sums of squares must stay finite
LARGEST_WEIGHT = 1e100
_BLOCK_CELLS, _MOST_CELLS = 1 << 21, 1 << 23
_SAMPLE_CELLS = 1 << 24
SPARSE_ROW_CELLS = 128  # what a sparse row is taken to hold, since sizes may depend only on the shape


@dataclass(frozen=True)
class Input:
    """Rows and their weights: each a Dask array, or anything that gives NumPy or CSR rows when sliced."""

    values: Any
    weights: Any = None
    features: Sequence[str] | None = None
    # Given some rows and the first one's number, it also says which of them to keep.
    prepare: Callable[[Matrix, int], tuple[Matrix, NDArray[np.bool_] | None]] | None = None
    widened: bool = False  # whether that turns them into float64
    checked: bool = True
    inspect: Callable[[Matrix], None] | None = None  # may refuse a block as it was read, before it is prepared
    remote: bool = False  # so that a local copy is quicker to read again
    held_bytes: int = 0  # of memory, that parsed rows take up already

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    @property
    def lazy(self) -> bool:
        return hasattr(self.values, "dask")

    @property
    def resident(self) -> bool:
        """Whether the rows are in memory already, so that holding a block costs nothing."""
        return isinstance(self.values, np.ndarray) or is_sparse(self.values)

    @property
    def sparse(self) -> bool:
        return hasattr(self.values._meta if self.lazy else self.values, "nnz")

    @property
    def row_cells(self) -> int:
        return min(self.shape[1], SPARSE_ROW_CELLS) if self.sparse else self.shape[1]

    @property
    def roomy_sample(self) -> int:
        """How many rows a sample may have before its memory counts."""
        return _SAMPLE_CELLS // self.row_cells

    @property
    def row_bytes(self) -> int:
        if not self.sparse:
            return self.shape[1] * (8 if self.widened else int(self.values.dtype.itemsize))
        cells = self.values.nnz // self.shape[0] + 1 if hasattr(self.values, "nnz") else self.row_cells
        return int(cells * (self.values.dtype.itemsize + 4))

    @property
    def block_rows(self) -> int:
        """Depends on the shape alone, since blocks fix the order of every sum."""
        rows, cells = self.shape[0], self.row_cells
        if rows <= 8192 and rows * cells <= _BLOCK_CELLS // 4:
            return max(rows, 1)
        most = min(max(_BLOCK_CELLS // cells, 4096), 1 << 18, max(_MOST_CELLS // cells, 64))
        blocks = -(-rows // (4 * most)) * 4  # shares out evenly among a few threads
        return -(-rows // (64 * blocks)) * 64

    @property
    def block_count(self) -> int:
        return -(-self.shape[0] // self.block_rows)


@dataclass
class Block:
    index: int
    start: int
    rows: Rows  # without those left out
    weights: Floats | None
    kept: NDArray[np.bool_] | None  # None if no row is left out
    notes: dict[bytes, Any] = field(default_factory=dict)  # by track; any of them may vanish between passes

    def weigh(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def spread[V: np.generic](self, values: NDArray[V], fill: int) -> NDArray[V]:
        """One value for each of the input's rows, given those of the kept ones."""
        if self.kept is None:
            return values
        full = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
        full[self.kept] = values
        return full

    def row_numbers(self, places: Indices) -> Indices:
        """Where some of the kept rows stand in the input."""
        return self.start + (places if self.kept is None else np.flatnonzero(self.kept)[places])

    def owned_bytes(self, source: Input) -> int:
        values = self.rows.values
        borrowed = isinstance(source.values, np.ndarray) and np.may_share_memory(values, source.values)
        weights = 0 if self.weights is None else self.weights.nbytes
        return (0 if borrowed else size_of(values)) + self.rows.extra_bytes + weights


def admit(
    source: Input,
    index: int,
    start: int,
    values: Matrix,
    weights: Any,
    metric: Metric,
    screens: Screens,
    seen: bool = False,
) -> Block:
    """Prepare some rows, check them unless they were `seen` before, and leave out those that do not count."""
    if source.inspect and not seen:
        source.inspect(values)
    if source.prepare:
        values, kept = source.prepare(values, start)
    else:
        values, kept = values.tocsr() if is_sparse(values) else values, None
    if source.checked and not seen:
        check(values, weights, start, source.features)
    rows = make_rows(values, metric, screens)
    weights = None if weights is None else np.require(weights, np.float64, ["C", "W", "A"])
    if (directed := rows.directed()) is not None:
        kept = directed if kept is None else kept & directed
    if kept is not None:
        rows, weights = make_rows(rows.values[kept], metric, screens), None if weights is None else weights[kept]
    return Block(index, start, rows, weights, kept)


def cell_name(row: int, column: int, features: Sequence[str] | None) -> str:
    """Where a cell lies, for a message."""
    name = f"{column}" if features is None else f"{column} ({features[column]!r})"
    return f"row {row}, column {name}, counting from 0"


def check(values: Matrix, weights: Any, start: int, features: Sequence[str] | None) -> None:
    """Refuse what has no distance, naming the first such cell."""
    cells = values.data if is_sparse(values) else values
    if cells.dtype.kind == "f" and cells.size and not _all_in_range(cells):
        if is_sparse(values):
            listed = values.tocoo()
            first = _out_of_range(listed.data).argmax()
            row, column, value = listed.row[first], listed.col[first], listed.data[first]
        else:
            row, column = divmod(_out_of_range(values).argmax(), values.shape[1])
            value = values[row, column]
        what = (
            "NaN, or a masked cell,"
            if np.isnan(value)
            else "infinity"
            if np.isinf(value)
            else f"{value:g}, beyond {LARGEST_VALUE:g},"
        )
        remedy = (
            ", or in a config set input.missing to drop or mean" if np.isnan(value) and not is_sparse(values) else ""
        )
        place = cell_name(start + int(row), column, features)
        raise InputError(f"The input has {what} at {place}. Mend or remove that row{remedy}.")
    if weights is not None and not (usable := (weights >= 0) & (weights <= np.float64(LARGEST_WEIGHT))).all():
        row = int(usable.argmin())
        raise InputError(
            f"The weight of row {start + row} is {weights[row]}; weights must be from 0 to {LARGEST_WEIGHT:g}."
        )


def _out_of_range(cells: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(~(np.abs(cells) <= np.float64(LARGEST_VALUE)))


def _all_in_range(cells: NDArray[Any]) -> bool:
    if cells.dtype == np.float16:  # NumPy compares these slowly; their bits tell the same
        return bool((cells.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    return float(cells.min()) >= -LARGEST_VALUE and float(cells.max()) <= LARGEST_VALUE
