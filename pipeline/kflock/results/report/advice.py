"""Notes for a result in which the features' scales, and not the data, seem to have made the clusters."""

import numpy as np

from kflock.arrays import Floats
from kflock.results.model import Model
from kflock.sources.names import listing

_UNEQUAL = 30  # a feature this many times narrower than the widest has a thousandth of its say
# Among many features, such as pixels, a few narrow ones are usual.
_MANY_FEATURES = 20
_USUAL_NARROW_SHARE = 0.25

# A cluster of outliers has under both of these shares,
_OUTLYING_SHARE = 0.002  # of all rows
_OUTLYING_SHARE_OF_MEAN = 0.02  # of the mean cluster's rows
# or else at most this many rows, where the mean cluster is roomy.
_OUTLYING_ROWS = 2
_ROOMY_CLUSTER = 30


def scaling_advice(model: Model, deviations: Floats, suits_log: bool) -> list[str]:
    """Returns the notes, given each prepared feature's deviation and whether the rows have logarithms."""
    notes = []
    scale = model.preparation.scale
    if scale == "none" and (narrow := _narrow_features(deviations)):
        names = model.schema.shown_names
        notes.append(
            f"{listing([names[feature] for feature in narrow], 4)} barely count beside {names[deviations.argmax()]}, "
            f"whose spread is over {_UNEQUAL} times theirs. Unless they share a unit, set input.scale to standard."
        )
    if scale != "log" and (outlying := _outlying_clusters(model)):
        remedy = "If the values have long tails, set input.scale to log." if suits_log else "Check those rows."
        notes.append(f"Outliers take clusters of their own ({listing(outlying, 6)}). {remedy}")
    return notes


def _narrow_features(deviations: Floats) -> list[int]:
    narrow = np.flatnonzero((deviations > 0) & (deviations * _UNEQUAL < deviations.max()))
    is_usual = len(deviations) >= _MANY_FEATURES and len(narrow) <= _USUAL_NARROW_SHARE * len(deviations)
    return [] if is_usual else narrow.tolist()


def _outlying_clusters(model: Model) -> list[int]:
    sizes = model.clusters.sizes
    few_rows = min(_OUTLYING_SHARE, _OUTLYING_SHARE_OF_MEAN / len(sizes)) * int(sizes.sum())
    if sizes.mean() >= _ROOMY_CLUSTER:
        few_rows = max(few_rows, _OUTLYING_ROWS)
    return np.flatnonzero((sizes > 0) & (sizes <= few_rows)).tolist()
