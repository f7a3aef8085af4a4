"""Whole fits by each algorithm, against naive float64."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import METRIC_NAMES, assert_nearest, blobs, costs, lloyd_step, normalised

from benchmarks.counting import counted_passes
from kflock import KMeans
from kflock.algorithms import center_groups

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
seeds, metrics = st.integers(0, 10**6), st.sampled_from(METRIC_NAMES)
SETTINGS = [
    {},
    {"refine": False},
    {"init": "k-means++"},
    {"init": "random"},
    {"algorithm": "minibatch"},
    {"sample": 2000},
    {"n_init": 3},
    {"medoids": True},
]


@given(seeds, metrics, st.booleans(), st.booleans())
def test_every_step_is_textbook_lloyd(seed, metric, weighted, sparse):
    rows = blobs(400, 5, 4, seed, spread=1.5)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 400) if weighted else None
    centers, inertia = normalised(rows[:6], metric), np.inf
    for steps in range(1, 5):
        centers = lloyd_step(rows, centers, metric, weights)
        model = KMeans(6, init=rows[:6], max_iter=steps, tol=0, metric=metric)
        model.fit(scipy.sparse.csr_matrix(rows) if sparse else rows, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
        assert model.inertia_ <= inertia * (1 + 1e-14)
        inertia = model.inertia_


@given(seeds, metrics)
def test_integer_weights_equal_repeated_rows(seed, metric):
    rows, counts = blobs(200, 4, 5, seed, spread=2), np.random.default_rng(seed).integers(1, 4, 200)
    weighted = KMeans(5, init=rows[:5], metric=metric, tol=0).fit(rows, sample_weight=counts)
    repeated = KMeans(5, init=rows[:5], metric=metric, tol=0).fit(rows.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-12)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-12)


def inertia_of_true_clusters(metric, weights, medoids):
    """Of blobs(9000, 6, 5), which lie so far apart that naive steps from their true means end at the best fit."""
    rows = blobs(9000, 6, 5)
    true_means = np.random.default_rng(0).standard_normal((5, 6)) * 6
    centers = normalised(true_means, metric)
    for _ in range(5):
        centers = lloyd_step(rows, centers, metric, weights)
    if medoids:
        centers = normalised(rows[costs(rows, centers, metric).argmin(0)], metric)
    return weights @ costs(rows, centers, metric).min(1)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("metric", METRIC_NAMES)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix], ids=["dense", "sparse"])
def test_every_way_to_fit_finds_the_true_clusters_and_exact_labels(settings, metric, layout, rng):
    rows, weights = blobs(9000, 6, 5), rng.uniform(0, 2, 9000)
    model = KMeans(5, metric=metric, random_state=1, **settings).fit(layout(rows), sample_weight=weights)
    table = costs(rows, model.cluster_centers_, metric)
    assert_nearest(model.labels_, table)
    assert model.inertia_ == pytest.approx(weights @ table.min(1), rel=1e-9)
    assert (np.diff(np.bincount(model.labels_, weights)) <= 0).all()
    if "refine" in settings or "init" in settings:  # only the default seeding promises more than a local minimum
        means = lloyd_step(rows, model.cluster_centers_, metric, weights)
        assert model.inertia_ == pytest.approx(weights @ costs(rows, means, metric).min(1), rel=1e-3)
        return
    lowest = inertia_of_true_clusters(metric, weights, settings.get("medoids", False))
    is_estimated = "sample" in settings or "algorithm" in settings
    assert model.inertia_ == pytest.approx(lowest, rel=1e-2 if is_estimated else 1e-4)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_chunks_threads_and_memory_change_no_bit(settings):
    rows = blobs(100_000, 3, 6, spread=2).astype("f4")
    whole = KMeans(6, random_state=3, n_jobs=1, **settings).fit(rows)
    chunked = KMeans(6, random_state=3, n_jobs=2, **settings).fit(da.from_array(rows.astype("f8"), (7001, 2)))
    np.testing.assert_array_equal(whole.cluster_centers_, chunked.cluster_centers_)
    np.testing.assert_array_equal(whole.labels_, chunked.labels_.compute())
    assert whole.inertia_ == chunked.inertia_


@pytest.mark.parametrize("seed", range(4))
def test_a_few_far_rows_get_a_centre_in_a_few_passes(seed):
    rows = blobs(300_000, 4, 5, seed).astype("f4")
    rows[seed * 99_990 :][:10] += 2000
    model = KMeans(6, random_state=seed).fit(rows)
    assert np.bincount(model.labels_).min() == 10
    assert model.n_passes_ <= 10


@pytest.mark.parametrize("algorithm", ["lloyd", "minibatch"])
def test_rows_sorted_by_cluster_do_no_harm(algorithm):
    rows = blobs(200_000, 4, 12, spread=3).astype("f4")
    shuffled = KMeans(12, algorithm=algorithm, random_state=0).fit(rows)
    ordered = KMeans(12, algorithm=algorithm, random_state=0).fit(rows[shuffled.labels_.argsort()])
    assert ordered.inertia_ < 1.005 * shuffled.inertia_


@pytest.mark.parametrize(("layout", "metric"), [(np.asarray, "euclidean"), (scipy.sparse.csr_matrix, "cosine")])
def test_thousands_of_centres_are_refined_by_group(layout, metric, monkeypatch):
    monkeypatch.setattr(center_groups, "_DEAR_PASS", 0)
    rows = blobs(26_000, 6, 40, spread=3)
    plain, refined = (
        KMeans(2100, metric=metric, refine=refine, max_iter=5, random_state=0).fit(layout(rows))
        for refine in (False, True)
    )
    assert_nearest(refined.labels_[:2000], costs(rows[:2000], refined.cluster_centers_, metric))
    assert refined.inertia_ < 0.99 * plain.inertia_


def test_groups_bear_fewer_distinct_rows_than_centres(monkeypatch):
    monkeypatch.setattr(center_groups, "_DEAR_PASS", 0)
    with pytest.warns(match="only 300 distinct rows"):
        assert KMeans(2100, random_state=0).fit(blobs(300, 3, 4).repeat(10, 0)).inertia_ == 0


@pytest.mark.parametrize("settings", [{}, {"n_init": 3}, {"sample": 5000}, {"algorithm": "minibatch"}], ids=str)
def test_passes_are_what_the_source_sees(settings):
    reported, seen = counted_passes(blobs(200_000, 4, 5).astype("f4"), k=5, **settings)
    assert reported == seen <= 10


def test_sparse_sums_equal_dense_ones_over_many_blocks(rng):
    rows = scipy.sparse.random(20_000, 3000, 0.002, "csr", random_state=0)
    start, weights = rows[:4].toarray() + rng.random((4, 3000)) * 1e-3, rng.integers(3, size=20_000)
    sparse, dense = (
        KMeans(4, init=start, max_iter=6, tol=0).fit(each, sample_weight=weights)
        for each in (rows.astype("f4"), rows.astype("f4").toarray())
    )
    np.testing.assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-12)


def test_stored_zeros_change_no_bit():
    stored = scipy.sparse.random(20_000, 10_000, 0.0008, "csr", random_state=np.random.default_rng(0))
    stored.data[stored.data < 0.8] = 0
    (clean := stored.copy()).eliminate_zeros()
    one, other = (KMeans(4, random_state=0, max_iter=2, refine=False).fit(each) for each in (stored, clean))
    np.testing.assert_array_equal(one.cluster_centers_, other.cluster_centers_)


@pytest.mark.parametrize("settings", [{}, {"sample": 50}, {"medoids": True}], ids=str)
def test_no_update_is_no_iteration(settings):
    assert KMeans(3, max_iter=0, **settings).fit(blobs(200, 2, 3)).n_iter_ == 0


def test_an_empty_cluster_restarts_at_the_costliest_row():
    model = KMeans(3, init=[[0], [10], [1000]], max_iter=1, tol=0).fit([[0], [1], [10], [11], [30]])
    assert model.cluster_centers_.ravel().tolist() == [0.5, 17, 30]


def test_partial_fit_keeps_each_centre_the_mean_of_its_rows():
    model = KMeans(2, init=[[0], [10]]).partial_fit([[0], [2], [10]]).partial_fit([[4], [12]])
    np.testing.assert_allclose(model.cluster_centers_.ravel(), [2, 11])


@given(seeds)
def test_medoids_are_rows(seed):
    rows = blobs(300, 3, 4, seed, spread=1)
    model = KMeans(6, medoids=True, random_state=seed).fit(rows)
    np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])


@pytest.mark.parametrize(
    ("name", "k", "lowest"), [("s2", 15, 1.327919e13), ("a3", 50, 2.893742e10), ("unbalance", 8, 2.144921e11)]
)
def test_the_default_fit_finds_the_best_known_clusters(name, k, lowest, public_data):
    assert KMeans(k, random_state=0).fit(np.loadtxt(public_data / "sipu" / f"{name}.data.gz")).inertia_ < 1.001 * lowest
