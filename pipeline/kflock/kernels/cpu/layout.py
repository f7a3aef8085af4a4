"""Dense rows of any numeric type and strides, read one at a time as float64."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats
from kflock.kernels.cpu.jit import Pointer, inline, routine
from kflock.kernels.cpu.simd.processor import CACHE_LINE
from kflock.kernels.cpu.simd.vectors import OCTET, convert, load8, load_first, prefetch, reinterpret, store, typed

# The type is a run-time value, so that one compiled kernel serves them all.
_KINDS = {np.dtype(code): kind for kind, code in enumerate(["f4", "f8", "f2", "u1", "i1", "u2", "i2", "i4", "i8"])}
_FLOAT32, _FLOAT64, _FLOAT16, _UINT8, _INT8, _UINT16, _INT16, _INT32, _INT64 = _KINDS.values()
_PREFETCHED_BYTES = 8 * CACHE_LINE  # the processor follows a longer row by itself


class Layout(NamedTuple):
    """Where rows lie in memory. Whoever passes this to a kernel keeps the arrays alive."""

    address: int
    length: int
    width: int
    row_stride: int
    column_stride: int
    kind: int
    normalisers: int  # the address of a (shift, scale) pair for each row, or 0 to take rows as they are

    @staticmethod
    def of(values: NDArray[Any], normalisers: Floats | None = None) -> Layout:
        """Describes an array that `readable` has returned."""
        length, width = values.shape
        row_stride, column_stride = values.strides
        address = 0 if normalisers is None else normalisers.ctypes.data
        return Layout(values.ctypes.data, length, width, row_stride, column_stride, _KINDS[values.dtype], address)


def readable(values: NDArray[Any]) -> NDArray[Any]:
    """Returns the values themselves if kernels can read them, or else a copy of the nearest type that they can."""
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    native = values.dtype.newbyteorder("=")
    return np.require(values, native if native in _KINDS else np.float64, "A")


@inline
def layout_of_points(points: Floats) -> Layout:
    """Describes float64 points from inside a kernel, which is quicker than `Layout.of`."""
    return Layout(np.int64(points.ctypes.data), len(points), points.shape[1], points.strides[0], 8, _FLOAT64, 0)  # type: ignore[arg-type]


@inline
def last_octet(width: int) -> int:
    """Returns where a row's last group of eight features starts."""
    return (width - 1) // OCTET * OCTET


def whole_octets(width: int) -> int:
    """Rounds a width up to a multiple of eight."""
    return -(-width // OCTET) * OCTET


@inline
def _read_octets(source: Pointer, width: int, out: Pointer) -> None:
    last = last_octet(width)
    for at in range(0, last, OCTET):
        store(out, at, convert(load8(source, at), np.float64))
    store(out, last, convert(load_first(source, last, width - last), np.float64))


@inline
def _read_values(source: Pointer, step: int, width: int, out: Pointer) -> None:
    for feature in range(width):
        out[feature] = source[feature * step]


@routine
def _read_any(start: int, stride: int, kind: int, width: int, out: Pointer) -> None:
    if kind == _UINT8 and stride == 1:  # images: a known step lets the loop use vectors
        _read_values(typed(start, np.uint8), 1, width, out)
    elif kind == _FLOAT32:
        _read_values(typed(start, np.float32), stride >> 2, width, out)
    elif kind == _FLOAT64:
        _read_values(typed(start, np.float64), stride >> 3, width, out)
    elif kind == _UINT8:
        _read_values(typed(start, np.uint8), stride, width, out)
    elif kind == _INT8:
        _read_values(typed(start, np.int8), stride, width, out)
    elif kind == _UINT16:
        _read_values(typed(start, np.uint16), stride >> 1, width, out)
    elif kind == _INT16:
        _read_values(typed(start, np.int16), stride >> 1, width, out)
    elif kind == _INT32:
        _read_values(typed(start, np.int32), stride >> 2, width, out)
    elif kind == _INT64:
        _read_values(typed(start, np.int64), stride >> 3, width, out)
    else:  # Numba has no float16: move the bits into a float32 and mend the exponent
        halves = typed(start, np.int16)
        for feature in range(width):
            moved = np.int32((halves[feature * (stride >> 1)] << 13) & 0x8FFFFFFF)
            out[feature] = np.float64(reinterpret(moved, np.float32)) * 2.0**112


@inline
def is_plain_float32(rows: Layout) -> bool:
    """Says whether each row is contiguous float32, and is taken as it is."""
    return rows.kind == _FLOAT32 and rows.column_stride == 4 and not rows.normalisers


@inline
def read_row(rows: Layout, index: int, out: Pointer) -> None:
    """Writes a row to `out` in float64, normalised if the metric asks for it. The padding to whole octets stays 0."""
    start = rows.address + index * rows.row_stride
    width = rows.width
    if rows.kind == _FLOAT32 and rows.column_stride == 4:
        _read_octets(typed(start, np.float32), width, out)
    elif rows.kind == _FLOAT64 and rows.column_stride == 8:
        _read_octets(typed(start, np.float64), width, out)
    else:
        _read_any(start, rows.column_stride, rows.kind, width, out)
    if rows.normalisers:
        normalisers = typed(rows.normalisers, np.float64)
        shift = normalisers[2 * index]
        scale = normalisers[2 * index + 1]
        last = last_octet(width)
        for at in range(0, last + 1, OCTET):
            store(out, at, (load8(out, at) - shift) * scale)
        store(out, last, load_first(out, last, width - last))


@inline
def prefetch_row(rows: Layout, index: int) -> None:
    """Starts to fetch a row that will soon be read."""
    start = rows.address + index * rows.row_stride
    for offset in range(0, min(rows.width * rows.column_stride + CACHE_LINE - 1, _PREFETCHED_BYTES), CACHE_LINE):
        prefetch(start + offset)
