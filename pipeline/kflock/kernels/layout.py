"""Dense rows of any numeric type and strides, read one at a time as float64."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.kernels.jit import Pointer, inline, kernel, routine
from kflock.kernels.simd import OCTET, convert, load8, load_first, pointer, prefetch, reinterpret, store, typed

# The type is a run-time value, so that one compiled kernel serves them all.
KINDS = {np.dtype(code): kind for kind, code in enumerate(["f4", "f8", "f2", "u1", "i1", "u2", "i2", "i4", "i8"])}
_FLOAT32, _FLOAT64, _FLOAT16, _UINT8, _INT8, _UINT16, _INT16, _INT32, _INT64 = KINDS.values()
_CACHE_LINE = 64


class Layout(NamedTuple):
    """Where rows lie in memory. Whoever passes this to a kernel keeps the arrays alive."""

    address: int
    length: int
    width: int
    row_stride: int
    column_stride: int
    kind: int
    directions: int  # address of a (shift, scale) pair for each row, or 0 to take rows as they are

    @staticmethod
    def of(values: NDArray[Any], directions: NDArray[np.float64] | None = None) -> Layout:
        pairs = 0 if directions is None else directions.ctypes.data
        length, width = values.shape
        return Layout(
            values.ctypes.data, length, width, values.strides[0], values.strides[1], KINDS[values.dtype], pairs
        )


@inline
def layout_of_points(points: NDArray[np.float64]) -> Layout:
    """Within a kernel, where it costs nothing."""
    return Layout(np.int64(points.ctypes.data), len(points), points.shape[1], points.strides[0], 8, _FLOAT64, 0)  # type: ignore[arg-type]


@inline
def last_octet(width: int) -> int:
    return (width - 1) // OCTET * OCTET


def padded(width: int) -> int:
    return -(-width // OCTET) * OCTET


@inline
def _widen_octets(source: Pointer, width: int, out: Pointer) -> None:
    last = last_octet(width)
    for at in range(0, last, OCTET):
        store(out, at, convert(load8(source, at), np.float64))
    store(out, last, convert(load_first(source, last, width - last), np.float64))


@inline
def _widen_values(source: Pointer, step: int, width: int, out: Pointer) -> None:
    for feature in range(width):
        out[feature] = source[feature * step]


@routine
def _widen_any(start: int, stride: int, kind: int, width: int, out: Pointer) -> None:
    if kind == _UINT8 and stride == 1:  # images: a known step lets the loop use vectors
        _widen_values(typed(start, np.uint8), 1, width, out)
    elif kind == _FLOAT32:
        _widen_values(typed(start, np.float32), stride >> 2, width, out)
    elif kind == _FLOAT64:
        _widen_values(typed(start, np.float64), stride >> 3, width, out)
    elif kind == _UINT8:
        _widen_values(typed(start, np.uint8), stride, width, out)
    elif kind == _INT8:
        _widen_values(typed(start, np.int8), stride, width, out)
    elif kind == _UINT16:
        _widen_values(typed(start, np.uint16), stride >> 1, width, out)
    elif kind == _INT16:
        _widen_values(typed(start, np.int16), stride >> 1, width, out)
    elif kind == _INT32:
        _widen_values(typed(start, np.int32), stride >> 2, width, out)
    elif kind == _INT64:
        _widen_values(typed(start, np.int64), stride >> 3, width, out)
    else:  # Numba has no float16: move the bits into a float32 and mend the exponent
        halves = typed(start, np.int16)
        for feature in range(width):
            moved = np.int32((halves[feature * (stride >> 1)] << 13) & 0x8FFFFFFF)
            out[feature] = np.float64(reinterpret(moved, np.float32)) * 2.0**112


@inline
def is_plain_float32(rows: Layout) -> bool:
    return rows.kind == _FLOAT32 and rows.column_stride == 4 and not rows.directions


@inline
def widen(rows: Layout, index: int, out: Pointer) -> None:
    """Write a row, normalised if the metric asks for it, to `out`, whose padding to whole octets stays zero."""
    start, width = rows.address + index * rows.row_stride, rows.width
    if rows.kind == _FLOAT32 and rows.column_stride == 4:
        _widen_octets(typed(start, np.float32), width, out)
    elif rows.kind == _FLOAT64 and rows.column_stride == 8:
        _widen_octets(typed(start, np.float64), width, out)
    else:
        _widen_any(start, rows.column_stride, rows.kind, width, out)
    if rows.directions:
        pairs = typed(rows.directions, np.float64)
        shift, scale, last = pairs[2 * index], pairs[2 * index + 1], last_octet(width)
        for at in range(0, last + 1, OCTET):
            store(out, at, (load8(out, at) - shift) * scale)
        store(out, last, load_first(out, last, width - last))


@inline
def announce(rows: Layout, index: int) -> None:
    """Start fetching a row that will soon be read; the processor follows a long one by itself."""
    start = rows.address + index * rows.row_stride
    for offset in range(0, min(rows.width * rows.column_stride + _CACHE_LINE - 1, 8 * _CACHE_LINE), _CACHE_LINE):
        prefetch(start + offset)


@inline
def direction(values: Pointer, count: int, width: int, centered: bool) -> tuple[float, float]:
    """The shift and scale that normalise `count` values and `width - count` zeros; scale 0 if there are none."""
    low = high = values[0] if count == width else 0.0
    shift = 0.0
    for at in range(count):
        low, high, shift = min(low, values[at]), max(high, values[at]), shift + values[at]
    shift = shift / width if centered else 0.0
    peak = max(high - shift, shift - low)
    if peak < 1e-300 or (centered and low == high):
        return 0.0, 0.0
    shrink = 1 / peak  # so that tiny values' squares do not vanish
    squares = (width - count) * (shift * shrink) ** 2
    for at in range(count):
        squares += ((values[at] - shift) * shrink) ** 2
    return shift, shrink / math.sqrt(squares)


@kernel
def find_directions(rows: Layout, centered: bool, row: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for index in range(rows.length):
        widen(rows, index, pointer(row))
        out[index, 0], out[index, 1] = direction(pointer(row), rows.width, rows.width, centered)


def readable(values: NDArray[Any]) -> NDArray[Any]:
    """The values themselves if kernels can read them, else a copy of the nearest type that they can."""
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    native = values.dtype.newbyteorder("=")
    return np.require(values, native if native in KINDS else np.float64, "A")
