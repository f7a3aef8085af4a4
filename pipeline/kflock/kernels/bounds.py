"""From a screen's scores to bounds on true distances, and back. docs/exactness.md has the proofs.

Distances here are in the screen's unit, and `rounding` bounds a score's error relative to the two squared lengths.
"""

import numpy as np

from kflock.kernels.jit import Vector, inline
from kflock.kernels.simd import maximum, minimum, sqrt, where
from kflock.kernels.sketch import CLAMP, FLOOR

# More than the rounding of the few operations that follow a score, and of the float64 distance itself.
UP, DOWN = np.float32(1 + 2.0**-18), np.float32(1 - 2.0**-18)
INFINITY = np.float32(np.inf)
FAR = np.float32(2.0**62)  # caps lower bounds, so that no infinity is taken from another
_ZERO, _ONE = np.float32(0), np.float32(1)


@inline
def lower_bound(score: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """No centre with this score or a higher one is nearer."""
    return minimum(sqrt(maximum(score + norm * (_ONE - rounding), _ZERO)), FAR) * DOWN - FLOOR


@inline
def upper_bound(score: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """The centre with this score is no further."""
    squared = (score + norm * (_ONE + np.float32(6) * rounding)) * (_ONE + np.float32(8) * rounding)
    bound = sqrt(maximum(squared, _ZERO)) * UP + FLOOR
    trusted = CLAMP * CLAMP / 16 if rounding <= 1 / 8 else -INFINITY  # past it, clamping may have brought them closer
    return where(maximum(norm, squared) < trusted, bound, INFINITY)


@inline
def score_limit(reach: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """Every centre within `reach` scores below this."""
    return (reach + FLOOR) * (reach + FLOOR) * UP - norm * (_ONE - rounding)


@inline
def at_most(cost: float, unit: float) -> np.float32:
    """An upper bound from a float64 squared distance."""
    return np.float32(np.sqrt(cost) * unit) * UP + FLOOR
