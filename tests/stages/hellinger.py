"""Adds Hellinger's metric, as a contributor would in metrics.py, and checks it through each interface."""

from typing import Literal

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr

import kflock
from kflock import metrics
from kflock.errors import InputError
from kflock.metrics import Metric, RowMap


def square_roots(rows):
    if rows.min() < 0:
        raise InputError("hellinger needs values of 0 or more. Unset input.scale, or choose another metric.")
    return np.sqrt(rows)  # CSR rows stay so


HELLINGER = Metric("hellinger", row_map=RowMap(square_roots, np.square))
ON_SPHERE = Metric("root-cosine", normalised=True, directionless="all zero", row_map=RowMap(square_roots, np.square))
NO_WAY_BACK = Metric("no-way-back", row_map=RowMap(square_roots, np.asarray))
ROWS = np.random.default_rng(0).random((2000, 4))


def check(centers, labels, inertia):
    table = np.square(np.sqrt(ROWS)[:, None] - np.sqrt(centers[...])).sum(2)
    np.testing.assert_array_equal(labels[...], table.argmin(1))
    assert inertia == pytest.approx(table.min(1).sum())


def check_the_estimator():
    for given in ({}, {"init": ROWS[:5]}, {"init": ROWS[:5], "max_iter": 0}, {"sample": 500}):
        for layout in (np.asarray, scipy.sparse.csr_matrix, da.from_array):
            model = kflock.KMeans(5, metric="hellinger", random_state=0, **given).fit(layout(ROWS))
            check(model.cluster_centers_, model.labels_, model.inertia_)
            check(model.cluster_centers_, model.predict(layout(ROWS)), -model.score(ROWS))

    model = kflock.KMeans(5, metric="hellinger", init=ROWS[:5], tol=0).fit(ROWS)
    means = [np.sqrt(ROWS[model.labels_ == label]).mean(0) for label in range(5)]
    np.testing.assert_allclose(model.cluster_centers_, np.square(means))

    mapped = kflock.KMeans(5, metric="root-cosine", init=ROWS[:5]).fit(ROWS)
    by_hand = kflock.KMeans(5, metric="cosine", init=np.sqrt(ROWS[:5])).fit(np.sqrt(ROWS))
    np.testing.assert_array_equal(mapped.predict(ROWS), by_hand.labels_)
    with pytest.raises(ValueError, match="does not undo"):
        kflock.KMeans(5, metric="no-way-back").fit(ROWS)


def check_the_commands():
    from kflock_flows.cli import invoke

    np.save("in.npy", ROWS)
    fit = ["fit", "in.npy", "-k", "5", "-o"]
    assert invoke([*fit, "sweep.zarr", "--set=sweep={model.metric: [euclidean, hellinger]}"]) == 0
    assert invoke(["predict", "sweep.zarr/runs/1", "in.npy", "-o", "out.zarr"]) == 0
    result = zarr.open_group("out.zarr")
    check(result["centers"], result["labels"], zarr.open_group("sweep.zarr/runs/1").attrs["inertia"])
    assert invoke([*fit, "scaled.zarr", "--set=model.metric=hellinger", "--set=input.scale=standard"]) == 2


if __name__ == "__main__":
    # Before the settings are imported, since they take the names from here.
    metrics.METRICS.update({metric.name: metric for metric in (HELLINGER, ON_SPHERE, NO_WAY_BACK)})
    metrics.MetricName = Literal[*metrics.METRICS]
    check_the_estimator()
    check_the_commands()
