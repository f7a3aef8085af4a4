"""Frames of any kind, from Python."""

from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inputs import FRAME, GROUP, ROWS, WORDS, assert_groups, without_first

from kflock import KMeans, load

KINDS = {
    "pandas": lambda frame: frame,
    "Arrow": pa.Table.from_pandas,
    "an Arrow batch": pa.RecordBatch.from_pandas,
    "Polars": polars.from_pandas,
    "lazy Polars": lambda frame: polars.from_pandas(frame).lazy(),
    "Dask": lambda frame: dd.from_pandas(frame, 3),
    "records": lambda frame: frame.to_dict("records"),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "a dict": lambda frame: frame.to_dict("list"),
    "a structured array": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_frame_is_matched_by_name(kind, kf):
    FRAME.to_csv("t.csv", index=False)
    labels = kf.reads("t.csv")["labels"]
    turned = KINDS[kind](FRAME[list("dcba")].assign(note=WORDS))
    for model in (load("out.zarr"), KMeans(3, random_state=0).fit(KINDS[kind](FRAME))):
        assert model.feature_names_in_.tolist() == list("abcd")
        np.testing.assert_array_equal(model.predict(turned), labels)
        np.testing.assert_array_equal(model.predict(ROWS), labels)
        with pytest.raises(ValueError, match="no column 'a'"):
            model.predict(KINDS[kind](FRAME.rename(columns={"a": "z"})))


@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_a_column_of_vectors(kind):
    frame = pd.DataFrame({"vector": ROWS.tolist()})
    model = KMeans(3).fit(KINDS[kind](frame))
    assert_groups(model.predict(KINDS[kind](frame.assign(stars=1))))


@pytest.mark.parametrize("column", [pd.Series, polars.Series, pa.array])
def test_a_column_alone(column):
    assert_groups(KMeans(3).fit(column(ROWS.tolist())).labels_)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_documents(kind, kf):
    frame = pd.DataFrame({"id": WORDS, "body": [f"about topic{group}" for group in GROUP]})
    frame.to_csv("t.csv", index=False)
    labels = kf.fit("t.csv", "text_column=1")["labels"]
    model = load("out.zarr")
    assert model.feature_names_in_.tolist() == ["body"]
    np.testing.assert_array_equal(model.predict(KINDS[kind](frame[["body", "id"]])), labels)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_masked_cells_are_missing(lazy, dtype, kf):
    masked = np.ma.masked_array(ROWS.round().astype(dtype), np.broadcast_to(np.arange(60)[:, None] < 6, (60, 4)))
    masked = da.from_array(masked, (25, 4), asarray=False) if lazy else masked
    with pytest.raises(ValueError, match="masked"):
        KMeans(3).fit(masked)
    np.save("t.npy", ROWS)
    kf.fit("t.npy", "missing=drop")
    assert_groups(load("out.zarr").predict(masked), without_first(6))


def test_columns_labelled_by_numbers_and_centres_in_a_frame():
    frame = FRAME.set_axis([2019, 2020, 2021, 2022], axis=1)
    model = KMeans(3, init=frame[:3].iloc[:, ::-1], max_iter=0).fit(frame)
    np.testing.assert_array_equal(model.cluster_centers_, ROWS[:3])
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), GROUP)


def test_a_frame_laid_out_as_the_headerless_input(kf):
    FRAME.set_axis(WORDS).to_csv("t.csv", header=False)
    labels = kf.reads("t.csv")["labels"]
    np.testing.assert_array_equal(load("out.zarr").predict(pd.read_csv("t.csv", header=None)), labels)


def test_an_arrow_tables_index_is_no_feature():
    assert KMeans(3).fit(pa.Table.from_pandas(FRAME.set_axis(np.arange(60) ** 2))).n_features_in_ == 4


def test_a_null_among_what_dask_takes_for_integers(tmp_path):
    pq.write_table(pa.table({"a": [None, 1, 2, 3], "b": [1, 1, 2, 3]}), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="NaN"):
        KMeans(2).fit(dd.read_parquet(tmp_path))


def test_a_lazy_polars_frame_with_no_fixed_order():
    grouped = polars.from_pandas(FRAME).lazy().group_by("a").mean()
    with pytest.raises(ValueError, match="collect"):
        KMeans(3).fit(grouped)


def test_a_dask_frame_after_a_projection(tmp_path):
    for start in range(0, 60, 15):
        FRAME[start : start + 15].assign(note="x", other=1.0, w=1.0).to_parquet(Path(tmp_path, f"{start:02}.parquet"))
    frame = dd.read_parquet(tmp_path)
    labels = KMeans(3).fit(frame[list("abcd")], sample_weight=frame["w"]).labels_
    assert_groups(labels)
    assert labels.numblocks == (frame.npartitions,)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_shuffle_never_parts_rows_from_their_weights_or_labels(as_array, rng):
    left = pd.DataFrame({"key": np.arange(2000), "a": rng.choice([0.0, 100.0], 2000)})
    right = pd.DataFrame({"key": np.arange(2000), "b": 0.0})
    frame = dd.from_pandas(left.assign(w=(left.a == 0) * 1.0), 12).merge(dd.from_pandas(right, 9), broadcast=False)

    def features(frame):
        return frame[["a", "b"]].to_dask_array(lengths=True) * 1 if as_array else frame[["a", "b"]]

    with pytest.raises(ValueError, match="persist"):
        KMeans(1).fit(features(frame))
    frame = frame.persist()
    assert KMeans(1).fit(features(frame), sample_weight=frame["w"]).cluster_centers_[0, 0] == 0
    model = KMeans(2).fit(features(frame))
    values, labels = dask.compute(frame["a"], model.labels_)
    np.testing.assert_array_equal(model.cluster_centers_[labels, 0], values)
