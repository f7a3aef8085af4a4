"""Checks the centres that a user or an earlier result gives, and brings them to where costs are measured."""

import numpy as np

from kflock.algorithms.sampling import as_points
from kflock.arrays import Floats
from kflock.engine import Dataset
from kflock.engine.checks import LARGEST_VALUE
from kflock.errors import InputError
from kflock.kernels import make_rows
from kflock.sources.preprocessing.preparation import Preparation

_ROUNDING = 1e-13  # what normalising may still change in a centre that is normalised already


def prepare_given(given: Floats, k: int, data: Dataset, preparation: Preparation) -> Floats:
    """Returns a copy of centres in the input's units, scaled and normalised as the rows are."""
    metric = data.metric
    centers = preparation.prepare_centers(given, metric)
    if centers.shape != (k, data.source.shape[1]):
        raise InputError(
            f"The shape of the initial centers {centers.shape} does not match k, {k}, "
            f"and the input's {data.source.shape[1]} features."
        )
    if not (np.abs(centers) <= LARGEST_VALUE).all():
        raise InputError("The initial centres hold NaN, infinity or a value beyond 1e140.")
    if metric.normalised:
        if (undirected := make_rows(centers, metric).without_direction()) is not None:
            raise InputError(f"Initial centre {undirected.argmax()} is {metric.directionless}, so it has no direction.")
        points = as_points(centers, metric)
        if np.abs(points - centers).max() > _ROUNDING:  # stored centres keep their bits
            return points
    return centers.copy()
