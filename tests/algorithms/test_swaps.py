"""The swap search finds the best sharing of groups among centres, where Lloyd and breathing are stuck."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import normalised
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer

from kflock import KMeans
from kflock.kernels import Points, search_swaps

seeds = st.integers(0, 10**6)


def cost(rows, weights, labels, metric="euclidean"):
    total = 0.0
    for label in np.unique(labels):
        members, own = rows[labels == label], weights[labels == label]
        center = normalised([np.average(members, 0, own)], metric)
        total += own @ np.square(members - center).sum(1)
    return total if metric == "euclidean" else total / 2


def every_sharing(count, k):
    return [np.array([0, *labels]) for labels in itertools.product(range(k), repeat=count - 1)]


@given(seeds, st.integers(2, 3), st.sampled_from([1e-100, 1, 1e130]))
def test_the_search_finds_the_best_of_all_clusterings(seed, k, scale):
    rng = np.random.default_rng(seed)
    rows, weights = rng.standard_normal((7, 3)), rng.uniform(0.1, 5, 7)
    points = Points(cdist(rows * scale, rows * scale, "sqeuclidean"), weights)
    labels = search_swaps(points, np.zeros(7, np.intp), k, 100, k, rng)
    assert cost(rows, weights, labels) == pytest.approx(min(cost(rows, weights, each) for each in every_sharing(7, k)))


def test_a_very_far_point_spoils_nothing_for_the_others(rng):
    rows = np.concatenate([rng.standard_normal((6, 2)), [[1e12, 0]]])
    labels = search_swaps(Points(cdist(rows, rows, "sqeuclidean"), np.ones(7)), np.zeros(7, np.intp), 3, 100, 3, rng)
    lowest = min(cost(rows, np.ones(7), each) for each in every_sharing(7, 3))
    assert cost(rows, np.ones(7), labels) == pytest.approx(lowest)


@given(seeds, st.integers(2, 3), st.sampled_from([np.asarray, scipy.sparse.csr_matrix]))
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_default_fit_shares_more_groups_than_centres_out_best(metric, seed, k, layout):
    rng = np.random.default_rng(seed)
    means, group = rng.uniform(-10, 10, (7, 12)), rng.integers(7, size=1500)
    rows = means[group] + rng.normal(0, 0.01, (1500, 12))
    means, sizes = normalised(means, metric), np.bincount(group)
    lowest = min(cost(means, sizes, each, metric) for each in every_sharing(7, k))
    assert KMeans(k, metric=metric, random_state=seed).fit(layout(rows)).inertia_ < 1.005 * lowest


@pytest.mark.parametrize("seed", range(5))
def test_small_groups_at_several_scales_each_get_a_centre(seed):
    rng = np.random.default_rng(seed)
    places = np.repeat([0, 1e2, 1e4, 1e6], [20_000, 40, 40, 40])
    rows = rng.standard_normal((len(places), 2)) + places[:, None]
    assert sorted(np.bincount(KMeans(4, random_state=seed).fit(rows).labels_)) == [40, 40, 40, 20_000]


@pytest.mark.parametrize("seed", range(5))
def test_a_table_with_heavy_tails(seed):
    usual_for_bkmeans = 2.5952e06
    assert KMeans(25, random_state=seed).fit(load_breast_cancer().data).inertia_ < 1.003 * usual_for_bkmeans


@pytest.mark.parametrize("k", [1, 2, 3])
def test_directions_that_cancel_still_give_centres_of_length_one(k):
    rows = np.concatenate([np.eye(6), -np.eye(6)])
    centers = KMeans(k, metric="cosine", random_state=0).fit(rows).cluster_centers_
    np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1)
