"""From a screen's scores to bounds on true distances, and back. docs/exactness.md has the proofs.

A score is about |c|^2 - 2 x.c for a quantised row x and centre c, and `norm` is |x|^2. Distances are in the quantiser's
unit, and `rounding` bounds a score's error relative to the two squared lengths.
"""

import numpy as np

from kflock.kernels.cpu.dense.quantise import CLAMP, UNDERFLOW
from kflock.kernels.cpu.jit import Vector, inline
from kflock.kernels.cpu.simd.vectors import maximum, minimum, sqrt, where

SAFETY = 2.0**-18  # more than the rounding of the few operations that follow a score, and of the float64 distance
ROUND_UP = np.float32(1 + SAFETY)
ROUND_DOWN = np.float32(1 - SAFETY)
INFINITY = np.float32(np.inf)
FAR = np.float32(2.0**62)  # caps lower bounds, so that no infinity is taken from another
_LONGEST_TRUSTED = CLAMP * CLAMP / 16  # a squared length; past it, clamping may have brought a row and a centre closer
_MOST_ROUNDING = 1 / 8  # for which the upper bound is proven
_ZERO = np.float32(0)
_ONE = np.float32(1)


@inline
def lower_bound(score: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """Returns a distance that no centre with this score, or a higher one, lies within."""
    return minimum(sqrt(maximum(score + norm * (_ONE - rounding), _ZERO)), FAR) * ROUND_DOWN - UNDERFLOW


@inline
def upper_bound(score: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """Returns a distance that the centre with this score lies within. It is infinite where none is proven."""
    squared = (score + norm * (_ONE + np.float32(6) * rounding)) * (_ONE + np.float32(8) * rounding)
    bound = sqrt(maximum(squared, _ZERO)) * ROUND_UP + UNDERFLOW
    trusted = _LONGEST_TRUSTED if rounding <= _MOST_ROUNDING else -INFINITY
    return where(maximum(norm, squared) < trusted, bound, INFINITY)


@inline
def score_limit(distance: Vector, norm: Vector, rounding: np.float32) -> Vector:
    """Returns a score that every centre within this distance stays under."""
    return (distance + UNDERFLOW) * (distance + UNDERFLOW) * ROUND_UP - norm * (_ONE - rounding)


@inline
def upper_bound_of_cost(cost: float, unit: float) -> np.float32:
    """Turns a float64 squared distance into an upper bound in the quantiser's unit."""
    return np.float32(np.sqrt(cost) * unit) * ROUND_UP + UNDERFLOW
