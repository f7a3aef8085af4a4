"""Hashes of rows. A row's is the sum of its cells', and zeros add nothing, so a sparse row needs only its own."""

import numpy as np

from kflock.kernels.cpu.jit import inline
from kflock.kernels.cpu.simd.vectors import reinterpret

_COARSENER = 4096.0  # adding it rounds a unit vector's cell to 2^-40, so directions that differ by rounding are equal
# The constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


@inline
def hash_cell(value: float, feature: int, normalised: bool) -> np.uint64:
    """Returns what one cell adds to its row's hash."""
    if normalised:
        value = value + _COARSENER - _COARSENER
    mixed: np.uint64 = reinterpret(value, np.uint64) + np.uint64(feature) * _INCREMENT
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * _MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29)) if value != 0 else np.uint64(0)
