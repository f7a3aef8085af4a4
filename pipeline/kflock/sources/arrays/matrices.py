"""A matrix as a source: its columns are chosen, its missing codes replaced, and its empty columns left out."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse
from kflock.engine import Input
from kflock.errors import InputError
from kflock.sources.names import Columns
from kflock.sources.parts import Parts, SparseParts
from kflock.sources.preprocessing.codes import float_type, number_codes, without_codes
from kflock.sources.preprocessing.empty_features import empty_columns
from kflock.sources.reading import EMPTY, MissingValues, Reading
from kflock.sources.selection import select
from kflock.sources.source import MOST_FEATURES, MOST_SPARSE_FEATURES, TABLE_SETTINGS, Request, Source, require_shape


def require_numbers(array: Any, what: object) -> None:
    """Refuses an array that is a single value, or holds anything but real numbers."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} holds {array.dtype} values, not real numbers.")
    if not array.shape:
        raise InputError(f"{what} holds a single value, not rows and columns.")


def _pick(columns: int | list[int], values: Matrix) -> Matrix:
    picked = values[:, columns]
    return picked.toarray().ravel() if is_sparse(picked) and isinstance(columns, int) else picked


def _columns_of(values: Any, columns: int | list[int]) -> Any:
    if not isinstance(values, Parts):
        return values[:, columns]
    pick = functools.partial(_pick, columns)
    if isinstance(values, SparseParts) and isinstance(columns, list):
        return SparseParts([values], len(columns), values.dtype, values.nnz, pick)
    return Parts([values], np.shape(columns), values.dtype, pick)


def with_codes_replaced(values: Any, missing_values: MissingValues | None) -> Any:
    """A matrix of any kind, in which each code that means missing reads as NaN."""
    if not (codes := number_codes(missing_values)):
        return values
    replace: Callable[[Matrix], Matrix] = functools.partial(without_codes, codes)
    dtype = float_type(values.dtype)
    if isinstance(values, SparseParts):
        return SparseParts([values], values.shape[1], dtype, values.nnz, replace)
    if isinstance(values, Parts):
        return Parts([values], values.shape[1:], dtype, replace)
    return values.map_blocks(replace, dtype=dtype) if hasattr(values, "dask") else replace(values)


def from_matrix(
    values: Any,
    request: Request,
    what: object,
    names: list[str] | None = None,
    aliases: Mapping[str, int] | None = None,
) -> Source:
    """A source from a NumPy or Dask array, or from parts. Its columns may have `names`, and take `aliases` too."""
    request.refuse_settings(TABLE_SETTINGS, "arrays")
    require_shape(values.shape, what, MOST_SPARSE_FEATURES if hasattr(values, "nnz") else MOST_FEATURES)
    columns = Columns(what, values.shape[1], names, aliases)
    selection = select(columns, request, table=False)
    ids = None if selection.id is None else _columns_of(values, selection.id)
    values = with_codes_replaced(values, request.missing_values)

    reasons = selection.reasons()
    if selection.features is not None:
        features = np.array(selection.features, np.intp)
    else:
        features = np.delete(np.arange(columns.width), list(reasons))
        if not request.fitted:
            empty = empty_columns(values, features, request.threads)
            reasons |= dict.fromkeys(empty.tolist(), EMPTY)
            features = features[~np.isin(features, empty)]
    if not len(features) and EMPTY in reasons.values():
        raise InputError(f"{what} has nothing to cluster: every value in it is missing.")
    if not len(features):
        raise InputError(f"No column of {what} is left to cluster. Check input.columns and input.exclude.")

    uses_all = np.array_equal(features, np.arange(columns.width))
    feature_names = names if uses_all else [columns.name(position) for position in features.tolist()]
    reading = Reading(
        named=names is not None,
        columns=None if uses_all else tuple(columns.all_names()),
        features=None if feature_names is None else tuple(feature_names),
        id_column=None if selection.id is None else columns.name(selection.id),
        weight_column=None if selection.weight is None else columns.name(selection.weight),
        left_out={columns.name(position): why for position, why in sorted(reasons.items()) if position not in features},
        missing_values=request.missing_values,
    )
    rows = Input(
        values if uses_all else _columns_of(values, features.tolist()),
        None if selection.weight is None else _columns_of(values, selection.weight),
        feature_names,
    )
    return Source(rows, reading, ids)
