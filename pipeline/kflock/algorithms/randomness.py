"""Keyed randomness: what is drawn depends on the seed and on what it is for, and never on what was drawn before."""

from enum import IntEnum

import numpy as np

type Key = tuple[int, ...]  # the seed, then a Use, then whatever else tells this draw from the others


class Use(IntEnum):
    """What random numbers are for. A change to a number changes the results of every seed."""

    SAMPLE = 1
    ROUGH_CENTERS = 2
    CORESET = 3
    SEEDS = 4
    REFINE = 5
    BATCHES = 6
    PREVIEW = 7


def random_stream(*key: int) -> np.random.Generator:
    """Returns the generator of a key."""
    return np.random.default_rng([*key, len(key)])  # NumPy takes trailing zeros for no entry at all
