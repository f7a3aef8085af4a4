"""Dask arrays, cut into pieces of a fixed number of rows whatever their own chunks."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph

from kflock.arrays import Matrix, is_sparse, stack, unmasked
from kflock.engine.blocks import Input


def _side_by_side(chunks: list[Matrix]) -> Matrix:
    if len(chunks) == 1:
        return chunks[0]
    if is_sparse(chunks[0]):
        import scipy.sparse

        return scipy.sparse.hstack(chunks, format="csr")
    return np.hstack(chunks)


def _join(bands: list[list[Matrix]], first: int, count: int) -> Matrix:
    """Returns `count` rows from row `first` of some bands. A band is the chunks that hold the same rows."""
    parts = []
    for band in bands:
        chunks = [chunk.tocsr() if is_sparse(chunk) else unmasked(chunk) for chunk in band]
        parts.append(_side_by_side([chunk[first : first + count] for chunk in chunks]))
        first = 0
        count -= parts[-1].shape[0]
    joined = stack(parts)
    return joined.copy() if getattr(joined, "base", None) is not None else joined  # a view would pin its whole chunk


def _pieces(array: Any, rows: int, indices: Sequence[int]) -> list[Any]:
    """Returns some pieces as delayed values. Dask's rechunk cannot join SciPy chunks, and may route through many."""
    bands = array.to_delayed().reshape(array.numblocks[0], -1)
    ends = np.cumsum(array.chunks[0])
    starts = ends - array.chunks[0]
    join = dask.delayed(_join)
    pieces = []
    for index in indices:
        start = index * rows
        stop = min(start + rows, array.shape[0])
        overlapping = range(ends.searchsorted(start, "right"), ends.searchsorted(stop) + 1)
        with_rows = [list(bands[band]) for band in overlapping if ends[band] > starts[band]]
        pieces.append(join(with_rows, int(start - starts[overlapping[0]]), stop - start))
    return pieces


def paired_pieces(source: Input, rows: int, indices: Sequence[int]) -> list[tuple[Any, Any]]:
    """Returns the values and weights of some pieces of so many rows. Whatever is lazy stays so."""
    weights: list[Any] = [None] * len(indices)
    if hasattr(source.weights, "dask"):
        weights = _pieces(source.weights, rows, indices)
    elif source.weights is not None:
        weights = [source.weights[index * rows : (index + 1) * rows] for index in indices]
    return list(zip(_pieces(source.values, rows, indices), weights, strict=True))


def _start_in_row_order(keys: list[Any], graph: Any, state: dict[str, Any]) -> None:
    """Has tasks start as the pieces come to need them. In Dask's own order, most chunks may wait in memory at once."""
    ranks: dict[Any, int] = {}
    waiting = keys[::-1]
    while waiting:
        if (key := waiting.pop()) not in ranks:
            ranks[key] = len(ranks)
            waiting += state["dependencies"].get(key, ())
    state["ready"].sort(key=ranks.__getitem__, reverse=True)  # it is a stack


def visit_pieces(
    source: Input, rows: int, indices: Sequence[int], visit: Callable[[int, tuple[Matrix, Any]], None], pool: Executor
) -> None:
    """Calls `visit(index, (values, weights))` for some pieces on this pool, even where a Dask client is active."""
    call = dask.delayed(visit, name="visit", pure=False)
    tasks = [call(index, piece) for index, piece in zip(indices, paired_pieces(source, rows, indices), strict=True)]
    ordering = Callback(start_state=functools.partial(_start_in_row_order, [task.key for task in tasks]))
    # Passed to this one call, since a registered callback would reach other threads' graphs too.
    dask.compute(*tasks, scheduler=functools.partial(dask.threaded.get, pool=pool, callbacks=[ordering._callback]))


def map_chunks(
    source: Input, function: Callable[[int, Matrix], Any], dtype: Any, trailing: tuple[int, ...] = ()
) -> Any:
    """Returns a Dask array of `function(start, values)`, in the rows' own chunks. It computes nothing until asked."""
    join = dask.delayed(_join)
    call = dask.delayed(function, name="kflock", pure=False)
    counts = source.values.chunks[0]
    parts = []
    start = 0
    for count, band in zip(counts, source.values.to_delayed(), strict=True):
        if count:
            parts.append(call(start, join([list(band)], 0, count)))
        else:
            parts.append(dask.delayed(np.empty((0, *trailing), dtype)))
        start += count
    return stack_delayed(parts, counts, trailing, dtype)


def stack_delayed(parts: Sequence[Any], counts: Sequence[int], trailing: tuple[int, ...], dtype: Any) -> Any:
    """Returns a Dask array whose chunks are these delayed arrays, of so many rows each."""
    name = f"kflock-{os.urandom(12).hex()}"
    layer = {(name, number, *[0] * len(trailing)): part.key for number, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, parts)  # `concatenate` would drop the empty chunks
    return da.Array(graph, name, (tuple(counts), *[(size,) for size in trailing]), dtype)
