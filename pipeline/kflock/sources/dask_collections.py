"""Users' Dask frames and arrays, and Zarr arrays, as Dask arrays whose rows always come in the same order."""

import functools
from dataclasses import replace
from typing import Any

import dask
import numpy as np
from dask.utils import key_split

from kflock.engine.lazy import stack_delayed
from kflock.errors import InputError
from kflock.sources.arrays import cf
from kflock.sources.arrays.lazy import from_zarr
from kflock.sources.arrays.stored import from_zarr_array
from kflock.sources.frames import Frame, rows_of
from kflock.sources.reading import Reading

# Tasks of the shuffles that deliver rows in whatever order they arrive: on disk, and between workers.
_UNORDERED_SHUFFLES = ("zpartd", "shuffle-transfer", "hash-join-transfer")


def _refuse_unordered_shuffles(graph: Any) -> None:
    if any(name.startswith(_UNORDERED_SHUFFLES) for name in set(map(key_split, graph))):
        raise InputError(
            "These rows come from a shuffle, such as a merge or a sort, which gives them in another order each time: "
            "labels and weights would not stay with their rows. Call frame = frame.persist() first, and take the "
            "columns from that."
        )


def _partition_rows(earlier: Reading, dtype: Any, partition: Any) -> Any:
    rows = partition if partition.ndim == 1 else rows_of(Frame(partition, list(partition.columns)), earlier)
    if not hasattr(rows, "iloc"):
        return rows.astype(dtype, copy=False)
    return rows.astype(dtype).to_numpy(dtype)


def _from_frame(frame: Any, earlier: Reading) -> Any:
    """Fixes the partitions once. Dask would otherwise join small files in one way for each set of columns."""
    with dask.config.set({"optimization.tune.active": False}):
        partitions = frame.to_delayed()
    _refuse_unordered_shuffles(partitions[0].dask)
    dtypes = list(frame.dtypes) if frame.ndim == 2 else [frame.dtype]
    # A column that Dask takes for integers may turn out to have nulls.
    dtype = np.dtype(np.float32 if all(each == np.float32 for each in dtypes) else np.float64)
    convert = dask.delayed(
        functools.partial(_partition_rows, replace(earlier, sparse=False), dtype), name="rows", pure=False
    )
    matrices = [convert(partition) for partition in partitions]
    shapes = dask.compute(*(matrix.shape for matrix in matrices))
    trailing = {shape[1:] for shape in shapes if shape[0]} or {shapes[0][1:]}
    if len(trailing) > 1:
        raise InputError("The frame's vectors differ in length from one partition to another.")
    return stack_delayed(matrices, [shape[0] for shape in shapes], trailing.pop(), dtype)


def as_dask_array(collection: Any, earlier: Reading) -> Any:
    """A Dask array with known chunk lengths. Text and vectors in a frame are read as `earlier` read them."""
    if hasattr(collection, "to_dask_array"):
        return _from_frame(collection, earlier)
    if not hasattr(collection, "dask"):
        return cf.decoded(from_zarr(collection), from_zarr_array(collection))
    for layer in getattr(collection.dask, "layers", {"": collection.dask}).values():
        if not hasattr(layer, "is_materialized") or layer.is_materialized():  # as a frame's is; others are dear to list
            _refuse_unordered_shuffles(layer)
    return collection.copy().compute_chunk_sizes() if np.isnan(collection.shape).any() else collection
