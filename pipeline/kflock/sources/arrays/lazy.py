"""A Zarr array as a Dask array whose chunks hold whole rows."""

from typing import Any

import dask.array as da
import numpy as np

_TASK_BYTES = 16e6  # tiny chunks are read many to a task


def from_zarr(array: Any) -> Any:
    """A Dask array of a Zarr array's stored values."""
    stored = array.shards or array.chunks
    row_bytes = max(int(np.prod(array.shape[1:])) * array.dtype.itemsize, 1)
    step = array.chunks[0] if stored[0] * row_bytes > 4 * _TASK_BYTES else stored[0]  # a shard can be read in parts
    rows = step * max(int(_TASK_BYTES // (step * row_bytes)), 1)
    return da.from_array(
        array, (rows, *array.shape[1:]), name=False, inline_array=True, meta=np.empty((0,) * array.ndim, array.dtype)
    )
