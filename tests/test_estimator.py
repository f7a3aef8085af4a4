"""The estimator's contract, and the inputs that trip other k-means libraries."""

import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from reference import assert_nearest, blobs, costs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kflock import KMeans
from kflock.engine import Input

ROWS = blobs(600, 5, 4)
_SEEDED_BY_ROW = "as for scikit-learn's KMeans, a weighted row and its repeats draw other seeds"


def fit(rows, k=4, **settings):
    return KMeans(k, random_state=0, **settings).fit(rows)


def assert_same_fit(model, other):
    np.testing.assert_array_equal(model.cluster_centers_, other.cluster_centers_)
    np.testing.assert_array_equal(np.asarray(model.labels_), np.asarray(other.labels_))


@parametrize_with_checks(
    [KMeans(3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": _SEEDED_BY_ROW for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_stands_in_for_scikit_learns():
    model = KMeans(n_init="auto", algorithm="elkan", init="k-means++", random_state=np.random.RandomState(0), n_jobs=-1)
    pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas")
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    best = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 4]}, cv=2).fit(frame).best_estimator_
    assert list(pickle.loads(pickle.dumps(best)).transform(frame)) == ["kmeans0", "kmeans1", "kmeans2", "kmeans3"]


def test_transform_and_score():
    model = fit(ROWS)
    np.testing.assert_allclose(model.transform(ROWS), np.sqrt(costs(ROWS, model.cluster_centers_)))
    np.testing.assert_array_equal(model.transform(da.from_array(ROWS, (70, 5))).compute(), model.transform(ROWS))
    assert model.score(ROWS) == -model.inertia_


def test_a_filtered_dask_frame():
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    lazy = dd.from_pandas(frame, npartitions=5)
    assert_same_fit(fit(lazy[lazy.a > 0]), fit(frame[frame.a > 0]))


@pytest.mark.parametrize("chunks", [(0, 5, 0, 7), (1, 11)])
def test_empty_and_small_chunks(chunks):
    assert_same_fit(fit(da.from_array(ROWS[:12], (chunks, 5))), fit(ROWS[:12]))


def test_zarr_arrays_and_lazy_sparse_rows():
    assert_same_fit(fit(zarr.array(ROWS, chunks=(50, 2))), fit(ROWS))
    assert_same_fit(
        fit(da.from_array(ROWS, (77, 5)).map_blocks(scipy.sparse.csr_matrix)), fit(scipy.sparse.csr_matrix(ROWS))
    )


def test_a_large_offset_in_float32():
    model = fit(np.float32(1e6) + np.array([[0], [0.25], [8], [8.25]], "f4"), 2)
    assert sorted(model.cluster_centers_.ravel()) == [1e6 + 0.125, 1e6 + 8.125]
    assert model.inertia_ == 0.0625


@pytest.mark.parametrize("settings", [{}, {"refine": False}, {"init": "random"}, {"algorithm": "minibatch"}], ids=str)
def test_fewer_distinct_rows_than_k(settings, rng):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct") as warned:
        model = fit(rng.choice([0.1, 0.2, 0.4], (100, 1)), 5, **settings)
    assert len(warned) == 1
    assert model.inertia_ == 0
    assert sorted(model.cluster_centers_[:3].ravel()) == [0.1, 0.2, 0.4]
    assert (model.cluster_centers_[3:] == model.cluster_centers_[0]).all()


def test_a_fit_cut_short_is_consistent():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fit(ROWS, 9, max_iter=1, init="random", refine=False)
    np.testing.assert_array_equal(model.labels_, model.predict(ROWS))
    assert model.inertia_ == pytest.approx(costs(ROWS, model.cluster_centers_).min(1).sum(), rel=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, da.from_array])
def test_a_bad_value_is_named(value, layout):
    rows = blobs(30_000, 3, 2)
    rows[29_998, 2] = value
    with pytest.raises(ValueError, match="row 29998, column 2"):
        fit(layout(rows))
    with pytest.raises(ValueError, match="row 29998, column 2"):
        np.asarray(fit(rows[:100]).predict(layout(rows)))


@pytest.mark.parametrize("kind", ["map", "fortran", "strided", "reversed", "big-endian"])
def test_any_memory_layout(kind, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    rows = {
        "map": np.load(tmp_path / "rows.npy", mmap_mode="r"),
        "fortran": np.asfortranarray(ROWS),
        "strided": ROWS.repeat(2, 0).repeat(3, 1)[::2, ::3],
        "reversed": ROWS[::-1, ::-1].copy()[::-1, ::-1],
        "big-endian": ROWS.astype(">f8"),
    }[kind]
    assert_same_fit(fit(rows), fit(ROWS))
    np.testing.assert_array_equal(rows, ROWS)


@pytest.mark.parametrize("init", ["k-means||", "k-means++", "random", [[0], [1000]]], ids=str)
def test_a_row_of_weight_zero_moves_nothing(init):
    model = KMeans(2, init=init, random_state=0).fit([[0], [1], [10], [11], [1000]], sample_weight=[1, 1, 1, 1, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5]
    assert model.labels_[4] == model.labels_[3]


def test_bytes_do_not_wrap():
    assert sorted(fit(np.array([[0], [10], [245], [255]], "u1"), 2).cluster_centers_.ravel()) == [5, 250]


@pytest.mark.filterwarnings("ignore:Stopped")
def test_no_rows_by_centres_table(rng):
    """Not even for one block, at one byte a cell. The bounds that a fit carries stay below that on any processor."""
    rows = rng.standard_normal((200_000, 16), "f4")
    fit(rows[:5000], 500, init=rows[:500], max_iter=1)  # so that compiling is not measured
    tracemalloc.start()
    fit(rows, 10_000, init=rows[:10_000], max_iter=1, n_jobs=2)  # each thread has scratch memory of its own
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Input(rows).block_rows * 10_000


@pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("pearson", 0.1)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
def test_rows_with_no_direction_are_left_out(metric, value, layout):
    rows = ROWS.copy()
    rows[[3, 500]] = value
    with pytest.warns(UserWarning, match="2 rows are left out"):
        model = fit(layout(rows), metric=metric)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [3, 500]
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_predict_on_another_type(dtype):
    model = fit(ROWS.astype("f4"))
    assert_nearest(model.predict(ROWS.astype(dtype)), costs(ROWS.astype(dtype), model.cluster_centers_))


def test_row_numbers_beyond_32_bits():
    rows = da.ones((2**32, 5), chunks=(2**28, 5), dtype="f4")
    rows = da.concatenate([rows, da.full((3, 5), np.nan, dtype="f4")])
    assert Input(rows).block_count * Input(rows).block_rows >= 2**32 + 3
    labels = fit(ROWS).predict(rows)
    assert labels.shape == (2**32 + 3,)
    with pytest.raises(ValueError, match=f"row {2**32}, column 0"):
        labels[-1].compute()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"k": 601}, "only 600 rows"),
        ({"k": 0}, "n_clusters"),
        ({"metric": "l1"}, "cosine"),
        ({"init": "best"}, "init must"),
        ({"memory": "1MB"}, "needs"),
        ({"init": [[1, 2]]}, "shape"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(ValueError, match=words):
        fit(ROWS, **settings)


def test_lazy_results_have_the_inputs_chunks():
    frame = dd.from_pandas(pd.DataFrame(ROWS, columns=list("abcde")), npartitions=3)
    frame["cluster"] = fit(frame).labels_
    np.testing.assert_array_equal(frame.cluster.compute(), fit(ROWS).labels_)
    distances = fit(ROWS).transform(da.from_array(ROWS, ((0, 100, 0, 500), 2)))
    assert distances.chunks == ((0, 100, 0, 500), (4,))
    np.testing.assert_array_equal(distances.compute(), fit(ROWS).transform(ROWS))


def test_a_pickle_holds_no_rows():
    model = fit(da.from_array(ROWS, 200))
    pickled = pickle.dumps(model)
    assert ROWS[7, 0].tobytes() not in pickled
    assert_same_fit(pickle.loads(pickled), model)


def test_columns_of_embeddings_and_of_dates():
    assert_same_fit(fit(pd.Series(list(ROWS))), fit(ROWS))
    with pytest.raises(ValueError, match="'since' holds datetime"):
        fit(pd.DataFrame({"since": pd.date_range("2027-01-01", periods=9), "age": range(9)}))
