"""Refuses values and weights that give no distance, and names the first such cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Matrix, is_sparse
from kflock.errors import InputError

# Weighted sums of squares must stay finite.
LARGEST_VALUE = 1e140
LARGEST_WEIGHT = 1e100
_FLOAT16_MAGNITUDE = 0x7FFF  # all bits but the sign
_FLOAT16_INFINITY = 0x7C00  # NaN has higher bits still


def cell_name(row: int, column: int, features: Sequence[str] | None) -> str:
    """Says where a cell lies, for a message."""
    name = f"{column}" if features is None else f"{column} ({features[column]!r})"
    return f"row {row}, column {name}, counting from 0"


def check_values(values: Matrix, start: int, features: Sequence[str] | None) -> None:
    """Refuses rows with a value that is not finite, or too large. `start` is the first row's number."""
    cells = values.data if is_sparse(values) else values
    if cells.dtype.kind != "f" or not cells.size or _all_in_range(cells):
        return
    row, column, value = _first_out_of_range(values)
    remedy = "Mend or remove that row"
    if np.isnan(value):
        what = "NaN, or a masked cell,"
        if not is_sparse(values):
            remedy += ", or in a config set input.missing to drop or mean"
    elif np.isinf(value):
        what = "infinity"
    else:
        what = f"{value:g}, beyond {LARGEST_VALUE:g},"
    raise InputError(f"The input has {what} at {cell_name(start + int(row), column, features)}. {remedy}.")


def check_weights(weights: Any, start: int) -> None:
    """Refuses a weight that is negative, missing or too large."""
    if weights is None:
        return
    is_usable = (weights >= 0) & (weights <= np.float64(LARGEST_WEIGHT))
    if not is_usable.all():
        row = int(is_usable.argmin())
        raise InputError(
            f"The weight of row {start + row} is {weights[row]}; weights must be from 0 to {LARGEST_WEIGHT:g}."
        )


def _all_in_range(cells: NDArray[Any]) -> bool:
    if cells.dtype == np.float16:  # NumPy compares these slowly; their bits tell the same
        return bool((cells.view(np.uint16) & _FLOAT16_MAGNITUDE).max() < _FLOAT16_INFINITY)
    return float(cells.min()) >= -LARGEST_VALUE and float(cells.max()) <= LARGEST_VALUE


def _first_out_of_range(values: Matrix) -> tuple[int, int, float]:
    """Returns that cell's row, column and value."""
    if is_sparse(values):
        listed = values.tocoo()
        first = (np.abs(listed.data) <= np.float64(LARGEST_VALUE)).argmin()
        return listed.row[first], listed.col[first], listed.data[first]
    row, column = divmod((np.abs(values) <= np.float64(LARGEST_VALUE)).argmin(), values.shape[1])
    return row, column, values[row, column]
