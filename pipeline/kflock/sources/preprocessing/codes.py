"""Numbers that stand for a missing value, such as -9999: replacing those that are declared, and noticing the others."""

from collections.abc import Sequence

import numpy as np

from kflock.arrays import Matrix, is_sparse
from kflock.errors import InputError
from kflock.sources.names import listing
from kflock.sources.reading import MissingValues

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# Runs of nines, the limits of integer and float types, and the fills of netCDF, CMIP and well logs.
_LOW_CODES = (
    *(1.0 - 10**digits for digits in range(2, 11)),
    *(-99.9, -99.99, -999.9, -999.25, -999.99, -9999.9, -9999.99, -32767, -32768, -(2.0**31), 1 - 2.0**31),
    *(-1e20, -1e30, -1e34, -3.4e38, -3.402823e38, -_FLOAT32_MAX),
)
_HIGH_CODES = (
    *(10.0**digits - 1 for digits in range(3, 11)),
    *(999.9, 999.99, 9999.9, 9999.99, 32767, 65535, 2.0**31 - 1, 2.0**32 - 1),
    *(1e20, 1e30, 9.96921e36, 9.969209968386869e36, 3.4e38, _FLOAT32_MAX),
)
# Surveys have further codes beside those, for "refused" and the like. They must not pass for the column's other values.
_FURTHER_CODES = tuple(
    sign * code
    for sign in (-1.0, 1.0)
    for nines in (999, 9999, 99_999)
    for code in (nines - 1, nines - 2, nines * 8 // 9, nines * 7 // 9)
)
# A high code may be a price or a count, so it takes more to doubt one: 999 among ages up to 120 is 7 ranges off.
_FAR_RANGES = 5
_FEWEST_OTHERS = 10  # fewer values say little about a column's range
_CELLS_AT_ONCE = 2048  # NumPy reduces long rows far faster than short ones


def number_codes(missing_values: MissingValues | None) -> list[float]:
    """Returns those of the missing values that are numbers."""
    return [code for code in missing_values or () if not isinstance(code, str)]


def is_one_of(values: Matrix, codes: Sequence[float]) -> Matrix:
    """Says which values are codes. Those are rounded as the values were, so that -999.9 is found in float32."""
    with np.errstate(over="ignore"):
        rounded = np.array(codes, values.dtype if values.dtype.kind == "f" else np.float64)
    return np.isin(values, rounded[np.isfinite(rounded)])


def without_codes(codes: Sequence[float], values: Matrix) -> Matrix:
    """The same values with NaN for each code. Integers become floats."""
    if not codes:
        return values
    if is_sparse(values):
        return type(values)((without_codes(codes, values.data), values.indices, values.indptr), values.shape)
    return np.where(is_one_of(values, codes), np.nan, values.astype(float_type(values.dtype), copy=False))


def float_type(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """The smallest type that holds such values and NaN."""
    return np.result_type(dtype, np.float32)


def _column_extremes(extreme: np.ufunc, values: Matrix) -> Matrix:
    rows, width = values.shape
    fold = max(_CELLS_AT_ONCE // width, 1)
    folded_rows = rows // fold * fold
    if fold > 1 and folded_rows and values.flags.c_contiguous:
        folded = extreme.reduce(values[:folded_rows].reshape(-1, fold * width)).reshape(fold, width)
        values = np.concatenate([folded, values[folded_rows:]])
    return extreme.reduce(values)


def _far_codes(column: Matrix, known: Matrix) -> list[float]:
    """The usual codes in a column that lie far from its other values, and from the `known` ones."""
    is_code = is_one_of(column, _LOW_CODES + _HIGH_CODES + _FURTHER_CODES)
    others = np.concatenate([column[~is_code & np.isfinite(column)], known], dtype=np.float64)
    codes = np.unique(column[is_code])
    if not len(others):
        far = [code for code in codes if code < 0 or len(column) >= _FEWEST_OTHERS]
    else:
        low = others.min()
        high = others.max()
        far = [code for code in codes if code < 0 and (low >= 0 or code < low - (high - low))]
        if len(others) >= _FEWEST_OTHERS:
            far += [code for code in codes if code > 0 and code > high + _FAR_RANGES * (high - low)]
    return [float(str(code)) for code in far]  # with no more digits than its type has


def refuse_undeclared_codes(names: Sequence[str] | None, values: Matrix, centers: Matrix = None) -> None:
    """Stops at a block in which some column's lowest or highest value is a usual code, far from the others.

    A stored model's `centers` count among those others, since new rows may be few.
    """
    if is_sparse(values) or not values.size or values.dtype.itemsize == 1 or values.dtype == np.float16:
        return
    lows = _column_extremes(np.fmin, values)
    highs = _column_extremes(np.fmax, values)
    suspects = np.flatnonzero(is_one_of(lows, _LOW_CODES) | is_one_of(highs, _HIGH_CODES))
    known = values[:0] if centers is None else centers
    found = {
        column: codes for column in suspects.tolist() if (codes := _far_codes(values[:, column], known[:, column]))
    }
    if not found:
        return
    columns = listing([names[column] if names else f"x{column}" for column in found], 4)
    codes_found = ", ".join(repr(code).removesuffix(".0") for code in sorted(set().union(*found.values())))
    raise InputError(
        f"The input has {codes_found} in {columns}, far from the other values there. If that means missing, set "
        f"input.missing_values to [{codes_found}]; if it is a real value, set input.missing_values to []."
    )
