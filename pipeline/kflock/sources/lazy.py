"""Zarr arrays and users' Dask collections as two-dimensional Dask arrays."""

from typing import Any

import dask.array as da
import numpy as np

from kflock.errors import InputError

_TASK_BYTES = 16e6  # tiny chunks are read many to a task


def from_zarr(array: Any) -> Any:
    stored = array.shards or array.chunks
    row_bytes = max(int(np.prod(array.shape[1:])) * array.dtype.itemsize, 1)
    step = array.chunks[0] if stored[0] * row_bytes > 4 * _TASK_BYTES else stored[0]  # a shard can be read in parts
    rows = step * max(int(_TASK_BYTES // (step * row_bytes)), 1)
    return da.from_array(
        array, (rows, *array.shape[1:]), name=False, inline_array=True, meta=np.empty((0,) * array.ndim, array.dtype)
    )


def as_dask_array(collection: Any) -> Any:
    """Computes the lengths of the chunks if they are not known."""
    if hasattr(collection, "to_dask_array"):
        dtypes = list(collection.dtypes) if collection.ndim == 2 else [collection.dtype]
        if other := [dtype for dtype in dtypes if dtype.kind not in "biuf"]:
            raise InputError(f"The frame has a column of type {other[0]}. Select the numeric columns.")
        plain = all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes)
        collection = collection.astype(np.result_type(*dtypes) if plain else np.float64).to_dask_array(lengths=True)
    elif not hasattr(collection, "dask"):
        collection = from_zarr(collection)
    return collection.copy().compute_chunk_sizes() if np.isnan(collection.shape).any() else collection
