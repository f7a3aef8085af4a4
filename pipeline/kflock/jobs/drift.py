"""Compares a fit with the result that it started from."""

from typing import Any

import numpy as np

from kflock.algorithms.labelling import label_rows
from kflock.config import ModelSettings
from kflock.engine import Dataset, Input
from kflock.kernels import Centers
from kflock.results.model import Model
from kflock.stages.seed import REFINING_SEARCHES, seed
from kflock.storage import Place

ROWS_TO_JUDGE = 100  # for each centre: enough to tell a gain of a few percent from noise
_FEWEST_TRAINING_ROWS = 5  # for each centre: with fewer, fresh centres would only fit the sample
_CLEARLY_BETTER = 0.05  # of the inertia: a smaller gain is not worth renumbering the clusters for


def drift(before: Model, after: Model, origin: Place) -> dict[str, Any]:
    """Returns the result's `drift` attribute: how the centres, the shares and the cost have changed."""
    gaps = after.points - after.preparation.prepare_centers(before.clusters.centers, after.metric)
    both = before.clusters, after.clusters
    return {
        "previous": str(origin),
        "shift": np.linalg.norm(gaps, axis=1),
        "share_change": after.clusters.shares - before.clusters.shares,
        "rows": [int(each.sizes.sum()) for each in both],
        "cost_per_row": [each.inertia / (each.weights.sum() or 1) for each in both],
    }


def judge_fresh_seeding(model: Model, data: Dataset, preview: Input) -> dict[str, Any]:
    """Seeds afresh on two thirds of the preview sample, and compares with the model's centres on the rest."""
    k = model.settings.model.k
    split = preview.shape[0] * 2 // 3
    train = Input(preview.values[:split], preview.weights[:split])
    test = Input(preview.values[split:], preview.weights[split:])
    if np.count_nonzero(train.weights) < _FEWEST_TRAINING_ROWS * k:
        return {}
    with data.in_memory(train, REFINING_SEARCHES) as small:
        (fresh,) = small.run(seed(small, ModelSettings(k=k))).starts
    with data.in_memory(test, searches=2) as small:
        fresh_cost = small.run(label_rows(Centers(fresh.centers))).costs.sum()
        carried_cost = small.run(label_rows(Centers(model.points))).costs.sum()
    gain = float(1 - fresh_cost / carried_cost) if carried_cost else 0.0
    return {"fresh_gain": gain, "reseed": gain > _CLEARLY_BETTER}
