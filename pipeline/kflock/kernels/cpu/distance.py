"""The float64 squared distance that defines a label. Its order of additions is the same on every processor."""

from kflock.arrays import Floats
from kflock.kernels.cpu.jit import Pointer, inline
from kflock.kernels.cpu.layout import last_octet
from kflock.kernels.cpu.simd.vectors import OCTET, advance, fill8, load8, load_first, pointer, total


@inline
def distance(row: Pointer, center: Pointer, width: int) -> float:
    """Returns the squared distance to a centre from a row, which is padded with zeros to whole octets."""
    last = last_octet(width)
    gap = load8(row, last) - load_first(center, last, width - last)
    even = gap * gap
    odd = fill8(0.0)  # two sums, so that additions overlap
    for at in range(0, last - OCTET, 2 * OCTET):
        gap = load8(row, at) - load8(center, at)
        next_gap = load8(row, at + OCTET) - load8(center, at + OCTET)
        even += gap * gap
        odd += next_gap * next_gap
    if last & OCTET:
        gap = load8(row, last - OCTET) - load8(center, last - OCTET)
        odd += gap * gap
    result: float = total(even + odd)
    return result


@inline
def distance_to(row: Pointer, centers: Floats, label: int) -> float:
    """Returns the squared distance from a padded row to one of the centres."""
    return distance(row, advance(pointer(centers), label * centers.shape[1]), centers.shape[1])
