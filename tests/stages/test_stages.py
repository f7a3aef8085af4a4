"""Stages take and return values, and declare what they need."""

import numpy as np
import pytest
from reference import assert_nearest, blobs, costs, in_memory

from kflock.algorithms import sampling
from kflock.config import ModelSettings
from kflock.engine import Input, Needs
from kflock.progress import SILENT
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.fit import fit_clusters, fit_needs
from kflock.stages.iterate import iterate
from kflock.stages.predict import predict
from kflock.stages.seed import seed

ROWS = blobs(150_000, 3, 6, spread=2).astype("f4")


@pytest.mark.parametrize("settings", [{}, {"algorithm": "minibatch"}, {"sample": 3000, "medoids": True}], ids=str)
def test_the_same_seeds_give_the_same_fit_again_and_on_another_data_set(settings):
    model = ModelSettings(k=6, **settings)
    data = in_memory(ROWS)
    seeds = data.run(seed(data, model))
    first, *others = (each.run(iterate(each, seeds, model)) for each in (data, data, in_memory(ROWS)))
    for fit in others:
        np.testing.assert_array_equal(fit.centers.values, first.centers.values)
        assert (fit.history, fit.passes) == (first.history, first.passes)


def test_predicting_is_one_pass_that_keeps_the_centres():
    centers = ROWS[:5].astype("f8")
    labels = np.empty(len(ROWS), int)

    def keep(block, found, _):
        labels[block.start : block.start + len(found)] = found

    data = in_memory(ROWS)
    clusters, _ = data.run(predict(data, centers, 5, Preparation(), SILENT, keep))
    assert (clusters.passes, clusters.n_iter) == (1, 0)
    np.testing.assert_array_equal(clusters.centers, centers)
    assert_nearest(labels, costs(ROWS, centers))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refine": False},
        {"refine": False, "init": "random"},
        {"refine": False, "init": "k-means++"},
        {"refine": False, "algorithm": "minibatch"},
        {"refine": False, "sample": 20_000},
    ],
    ids=str,
)
def test_the_declared_rows_are_about_those_of_the_largest_draw(settings, monkeypatch):
    drawn = []
    merge = sampling._merge
    monkeypatch.setattr(sampling, "_merge", lambda *args: drawn.append(merge(*args)) or drawn[-1])
    model = ModelSettings(k=6, **settings)
    data = in_memory(ROWS)
    data.run(fit_clusters(data, model, Preparation()))
    declared = fit_needs(Input(ROWS), model).held_rows
    assert declared / 5 <= max(map(len, drawn)) <= 1.05 * declared  # k-means|| holds five rounds, and a coreset varies


def test_needs_add_up():
    seeding = Needs(centers=20, held_rows=100, searches=12).side_by_side(3)
    assert seeding.then(Needs(centers=5, held_rows=50, searches=7)) == Needs(20, runs=3, held_rows=300, searches=19)
    assert seeding.on_sample(1000) == Needs(20, runs=3, held_rows=1300, searches=0)
