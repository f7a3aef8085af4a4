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
from dask.highlevelgraph import HighLevelGraph

from kflock.arrays import Matrix, is_sparse, stack, unmasked
from kflock.engine.blocks import Input


def _join(bands: list[list[Matrix]], first: int, count: int) -> Matrix:
    """`count` rows from row `first` of some bands, each a list of chunks side by side."""
    parts = []
    for band in bands:
        rows = [(chunk.tocsr() if is_sparse(chunk) else unmasked(chunk))[first : first + count] for chunk in band]
        if len(rows) > 1 and is_sparse(rows[0]):
            import scipy.sparse

            rows = [scipy.sparse.hstack(rows, format="csr")]
        parts.append(rows[0] if len(rows) == 1 else np.hstack(rows))
        first, count = 0, count - parts[-1].shape[0]
    joined = stack(parts)
    return joined.copy() if getattr(joined, "base", None) is not None else joined  # a view would pin its whole chunk


def pieces(array: Any, rows: int, indices: Sequence[int]) -> list[Any]:
    """The given pieces as delayed values. Dask's own rechunk cannot join SciPy chunks, and may route through many."""
    chunks = array.to_delayed()
    chunks, ends = chunks.reshape(len(chunks), -1), np.cumsum(array.chunks[0])
    starts, join, found = ends - array.chunks[0], dask.delayed(_join), []
    for index in indices:
        start, stop = index * rows, min((index + 1) * rows, array.shape[0])
        bands = range(ends.searchsorted(start, "right"), ends.searchsorted(stop) + 1)
        filled = [list(chunks[band]) for band in bands if ends[band] > starts[band]]
        found.append(join(filled, int(start - starts[bands[0]]), stop - start))
    return found


def paired_pieces(source: Input, rows: int, indices: Sequence[int]) -> list[tuple[Any, Any]]:
    """Each piece's values and weights."""
    weights: list[Any] = [None] * len(indices)
    if hasattr(source.weights, "dask"):
        weights = pieces(source.weights, rows, indices)
    elif source.weights is not None:
        weights = [source.weights[index * rows : (index + 1) * rows] for index in indices]
    return list(zip(pieces(source.values, rows, indices), weights, strict=True))


def _in_row_order(keys: list[Any], graph: Any, state: dict[str, Any]) -> None:
    """Start tasks as the pieces come to need them. In Dask's own order, most chunks may wait in memory at once."""
    ranks: dict[Any, int] = {}
    waiting = keys[::-1]
    while waiting:
        if (key := waiting.pop()) not in ranks:
            ranks[key] = len(ranks)
            waiting += state["dependencies"].get(key, ())
    state["ready"].sort(key=ranks.__getitem__, reverse=True)  # it is a stack


def visit_pieces(source: Input, rows: int, indices: Sequence[int], visit: Callable[..., None], pool: Executor) -> None:
    """Call `visit(index, values, weights)` on this process's threads, even where a Dask client is active."""
    call = dask.delayed(visit, name="visit", pure=False)
    tasks = [call(index, *piece) for index, piece in zip(indices, paired_pieces(source, rows, indices), strict=True)]
    hooks = None, functools.partial(_in_row_order, [task.key for task in tasks]), None, None, None  # start_state
    dask.compute(*tasks, scheduler=functools.partial(dask.threaded.get, pool=pool, callbacks=[hooks]))


def map_pieces(
    source: Input, function: Callable[[int, Matrix], Any], dtype: Any, trailing: tuple[int, ...] = ()
) -> Any:
    """A Dask array of `function(start, values)`, in the rows' own chunks, which computes nothing until asked."""
    join, call = dask.delayed(_join), dask.delayed(function, name="kflock", pure=False)
    counts, parts, start = source.values.chunks[0], [], 0
    for count, band in zip(counts, source.values.to_delayed(), strict=True):
        parts.append(
            call(start, join([list(band)], 0, count)) if count else dask.delayed(np.empty((0, *trailing), dtype))
        )
        start += count
    return stack_delayed(parts, counts, trailing, dtype)


def stack_delayed(parts: Sequence[Any], counts: Sequence[int], trailing: tuple[int, ...], dtype: Any) -> Any:
    """A Dask array whose chunks are these delayed arrays, of so many rows each."""
    name = f"kflock-{os.urandom(12).hex()}"
    layer = {(name, place, *[0] * len(trailing)): part.key for place, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, parts)  # `concatenate` would drop the empty chunks
    return da.Array(graph, name, (tuple(counts), *[(size,) for size in trailing]), dtype)
