"""Features that have no value in any row."""

from typing import Any

import numpy as np

from kflock.arrays import Indices
from kflock.engine import Input
from kflock.errors import InputError
from kflock.sources.names import listing
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.source import InputSchema

_FIRST_ROWS = 64  # that are searched for a value in each column; usually they settle it
_SEARCHED_CELLS = 1 << 22  # at a time, after that
_FEWEST_ROWS = 100  # in fewer, a feature may well be empty by chance


def empty_columns(values: Any, columns: Indices, threads: int) -> Indices:
    """Returns those of some columns that hold nothing but NaN. It reads only until each other one has shown a value."""
    if values.dtype.kind != "f" or hasattr(values, "nnz"):
        return columns[:0]
    rows, width = values.shape
    is_lazy = hasattr(values, "dask")
    start = 0
    while len(columns) and start < rows:
        if not start:
            stop = _FIRST_ROWS
        elif is_lazy:  # Dask streams any range, and reads each chunk whole
            stop = max(4 * start, values.chunks[0][0])
        else:
            stop = start + max(_SEARCHED_CELLS // width, 1)
        are_empty = np.isnan(values[start:stop][:, columns]).all(0)
        columns = columns[are_empty.compute(scheduler="threads", num_workers=threads) if is_lazy else are_empty]
        start = stop
    return columns


def refuse_empty_features(rows: Input, preparation: Preparation, fitted: InputSchema, threads: int = 1) -> None:
    """Refuses new rows that wholly lack a model's feature, which filling or leaving out would hide."""
    count, width = rows.shape
    if count < _FEWEST_ROWS:
        return
    if fitted.idf is not None and getattr(rows.values, "nnz", None) == 0:
        raise InputError(f"None of the input's {count:,} documents has any of the model's terms. Check their column.")
    if preparation.missing == "error":  # the first missing cell will be refused
        return
    empty = empty_columns(rows.values, np.arange(width), threads)
    is_off_the_map = preparation.masked and len(empty) == width
    if len(empty) and not is_off_the_map:
        names = fitted.shown_names
        raise InputError(
            f"The input has no value for {listing([names[column] for column in empty])} in any of its {count:,} rows, "
            "but the model needs them. Mend the input, or fit a model without them."
        )
