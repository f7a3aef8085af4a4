"""Predicting: labels rows by centres that stay as they are."""

import numpy as np

from kflock.algorithms.labelling import Sink
from kflock.arrays import Floats
from kflock.engine import Dataset, Steps
from kflock.kernels import Centers
from kflock.progress import Reporter
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.given_centers import prepare_given
from kflock.stages.label import Labelled, label_by


def predict(
    data: Dataset, given: Floats, k: int, preparation: Preparation, reporter: Reporter, sink: Sink | None = None
) -> Steps[Labelled]:
    """Labels every row in one pass, by k centres in the input's units."""
    prepared = prepare_given(given, k, data, preparation)
    stored = prepared if data.metric.normalised else np.array(given)
    return (yield from label_by(data, stored, Centers(prepared), preparation, reporter, sink))
