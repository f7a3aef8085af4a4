"""Writes the rows' ids into a result."""

from typing import Any

import numpy as np

from kflock.arrays import Indices
from kflock.results.store.writing import Writer
from kflock.sources.threads import map_ahead

_CHUNK_ROWS = 1 << 17
_MOST_THREADS = 4  # each holds a chunk three times over


def _vlen_utf8(texts: Any, count: int) -> bytes:
    """Arrow text as Zarr's vlen-utf8 codec writes it, padded to `count` values: that number, then each length and text.

    Going through Zarr would make a Python string of each id, which takes longer than parsing the rest of its row.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from kflock.sources import arrow

    lengths = arrow.to_numpy(pc.binary_length(texts)).astype("<u4")
    prefixes = pa.Array.from_buffers(pa.binary(4), len(texts), [None, pa.py_buffer(lengths)]).cast(pa.binary())
    nothing = arrow.from_texts([""]).cast(pa.binary())[0]
    joined = pc.binary_join_element_wise(prefixes, texts.cast(pa.binary()), nothing)
    content = joined.buffers()[2][: 4 * len(texts) + int(lengths.sum())]
    return b"".join([count.to_bytes(4, "little"), content, bytes(4 * (count - len(texts)))])


def write_ids(writer: Writer, ids: Any, wanted: Indices, threads: int) -> Any:
    """Writes the array `ids`, and returns those of the wanted rows as text."""
    chunk_rows = min(_CHUNK_ROWS, ids.shape[0])
    array = writer.create("ids", ids.shape, ids.dtype, ["row"], chunks=(chunk_rows,))
    found = np.full(wanted.shape, "", object)

    def write(start: int) -> None:
        some = ids[start : start + chunk_rows]
        if hasattr(some, "to_pylist"):
            writer.put_encoded_chunk(array, start // chunk_rows, _vlen_utf8(some, chunk_rows))
        else:
            some = array[start : start + chunk_rows] = np.asarray(some)
        here = (wanted >= start) & (wanted < start + len(some))
        found[here] = [str(some[row]) for row in (wanted[here] - start).tolist()]

    for _ in map_ahead(write, range(0, ids.shape[0], chunk_rows), min(threads, _MOST_THREADS)):
        pass
    return found
