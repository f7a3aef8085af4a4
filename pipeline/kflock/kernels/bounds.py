"""From a screen's scores to bounds on true distances, and back. docs/exactness.md has the proofs.

Distances here are in the screen's unit. Each function takes the lanes of a tile or one row's scalars.
"""

from typing import NamedTuple

import numpy as np

from kflock.kernels.jit import Vector, inline
from kflock.kernels.simd import maximum, minimum, sqrt, where
from kflock.kernels.sketch import CLAMP, FLOOR

# More than the rounding of the few operations that follow a score, and of the float64 distance itself.
UP, DOWN = np.float32(1 + 2.0**-18), np.float32(1 - 2.0**-18)
INFINITY = np.float32(np.inf)
FAR = np.float32(2.0**62)  # caps lower bounds, so that no infinity is taken from another
_ZERO, _ONE = np.float32(0), np.float32(1)


class Slop(NamedTuple):
    """How wrong scores against one set of centres can be."""

    rounding: np.float32  # of a score, relative to the two squared lengths
    largest: np.float32  # error of any centre's sketch
    relative: np.float32  # the same, relative to the sketch's length


@inline
def _center_error(length: Vector, apart: Vector, slop: Slop) -> Vector:
    return minimum(slop.relative * (length + apart), slop.largest) + FLOOR


@inline
def lower_bound(score: Vector, norm: Vector, error: Vector, slop: Slop) -> Vector:
    """No centre with this score or a higher one is nearer."""
    apart = minimum(sqrt(maximum(score + norm * (_ONE - slop.rounding), _ZERO)), FAR)
    return apart * DOWN - (error + _center_error(sqrt(norm), apart, slop)) * UP


@inline
def upper_bound(score: Vector, norm: Vector, error: Vector, slop: Slop) -> Vector:
    """The centre with this score is no further. Holds for whole rows only."""
    squared = (score + norm * (_ONE + np.float32(6) * slop.rounding)) * (_ONE + np.float32(8) * slop.rounding)
    apart, length = sqrt(maximum(squared, _ZERO)), sqrt(norm)
    bound = (apart + error + _center_error(length, apart, slop)) * UP
    return where(length + bound < CLAMP / 2, bound, INFINITY)  # clamping may have brought them closer


@inline
def score_limit(reach: Vector, norm: Vector, error: Vector, slop: Slop) -> Vector:
    """Every centre within `reach` scores below this."""
    near = reach + error + FLOOR
    stretch = _ONE / maximum(DOWN - slop.relative, _ZERO)
    apart = minimum((near + slop.relative * sqrt(norm)) * stretch, near + slop.largest) * UP
    return apart * apart * UP - norm * (_ONE - slop.rounding)


@inline
def at_most(cost: float, unit: float) -> np.float32:
    """An upper bound from a float64 squared distance."""
    return np.float32(np.sqrt(cost) * unit) * UP + FLOOR


@inline
def at_least(cost: float, unit: float) -> np.float32:
    """A lower bound from a float64 squared distance."""
    return np.float32(min(np.sqrt(cost) * unit, FAR)) * DOWN - FLOOR
