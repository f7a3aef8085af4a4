"""How a metric normalises a row: it takes one number from all its values, and multiplies them by another."""

import math

from kflock.kernels.cpu.jit import Pointer, inline

_SMALLEST_PEAK = 1e-300  # the inverse of a smaller one could overflow


@inline
def find_normaliser(values: Pointer, count: int, width: int, centered: bool) -> tuple[float, float]:
    """Returns the shift and scale that give length 1 to a row of `count` values and `width - count` zeros.

    With `centered`, the shift is the row's mean. The scale is 0 for a row that has no direction.
    """
    low = high = values[0] if count == width else 0.0
    summed = 0.0
    for at in range(count):
        low = min(low, values[at])
        high = max(high, values[at])
        summed += values[at]
    shift = summed / width if centered else 0.0
    peak = max(high - shift, shift - low)
    if peak < _SMALLEST_PEAK or (centered and low == high):
        return 0.0, 0.0
    shrink = 1 / peak  # so that tiny values' squares do not vanish
    squares = (width - count) * (shift * shrink) ** 2
    for at in range(count):
        squares += ((values[at] - shift) * shrink) ** 2
    return shift, shrink / math.sqrt(squares)
