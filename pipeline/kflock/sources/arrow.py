"""Arrays between Arrow and NumPy or Python. PyArrow's own ways import pandas, which takes longer than a small job."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def is_text(kind: Any) -> bool:
    """Says whether an Arrow type is text."""
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_numeric(kind: Any) -> bool:
    """Says whether an Arrow type's values are numbers, truth values or all missing."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def is_list(kind: Any) -> bool:
    """Says whether an Arrow type is a list."""
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def plain(column: Any) -> Any:
    """A column as one array, with no dictionary and one type for text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def to_numpy(array: Any) -> NDArray[Any]:
    """Numbers or booleans, of which none is null."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array) if len(array) else np.asarray(array)


def from_numpy(values: NDArray[Any], null: NDArray[np.bool_] | None = None) -> Any:
    """Numbers or booleans, of which those marked `null` are."""
    validity = None if null is None else pa.py_buffer(np.packbits(~null, bitorder="little"))
    content = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(content)])


def from_texts(texts: Sequence[str]) -> Any:
    """Returns Python strings as an Arrow array."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def text_scalar(text: str) -> Any:
    """Returns a Python string as an Arrow scalar."""
    return from_texts([text])[0]


def characters(texts: Any) -> bytes:
    """All the bytes of an array of text, in which to look for a sign far faster than cell by cell."""
    content = texts.buffers()[2]
    return content.to_pybytes() if content else b""


def has_any(texts: Any, signs: str) -> bool:
    """Whether one of some ASCII signs is among the `characters` of an array of text."""
    written = characters(texts)
    return any(sign in written for sign in signs.encode())


def to_floats(column: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """Converts numbers, or plainly written ones, to floats with NaN for each null."""
    if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded
        column = column.cast(pa.string())
    column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    return to_numpy(column.fill_null(from_numpy(np.full(1, np.nan, dtype))[0]) if column.null_count else column)


def to_texts(column: Any) -> Any:
    """Converts any column to text. Bytes are written in hexadecimal, and nested values as Python writes them."""
    kind = column.type
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.array([None if cell is None else cell.hex() for cell in column.to_pylist()], pa.string())
    if is_list(kind) and is_numeric(kind.value_type) and not column.flatten().null_count:
        joined = pc.binary_join(column.cast(pa.list_(pa.string())), text_scalar(", "))
        return pc.binary_join_element_wise(text_scalar("["), joined, text_scalar("]"), text_scalar(""))
    if kind.num_fields or isinstance(kind, pa.BaseExtensionType):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    return column if kind == pa.string() else column.cast(pa.string())
