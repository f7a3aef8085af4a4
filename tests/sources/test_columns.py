"""The right columns are the features, and the right one names the rows."""

import json
import re

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inputs import FRAME, GROUP, NOISE, ROWS, WORDS, assert_groups, joined, without_first, write
from reference import stored

import kflock
from kflock.sources.preprocessing import tf_idf


def spark_vectors(size=4):
    """Every other one is sparse, unless they are long: then all are."""
    dense = [{"type": 1, "values": row} for row in ROWS.tolist()]
    sparse = [{"type": 0, "size": size, "indices": [0, 1, 2, size - 1], "values": row} for row in ROWS.tolist()]
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    return pa.array([(dense if row % 2 and size == 4 else sparse)[row] for row in range(60)], pa.struct(fields))


STORED = {
    "lists": pa.array(ROWS.tolist()),
    "large lists": pa.array(ROWS.tolist(), pa.large_list(pa.float32())),
    "half floats": pa.FixedSizeListArray.from_arrays(pa.array(ROWS.astype("f2").ravel()), 4),
    "bytes": pa.array((ROWS * 20).astype("i1").tolist(), pa.list_(pa.int8())),
    "nested lists": pa.array(ROWS.reshape(60, 2, 2).tolist()),
    "tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS.reshape(60, 2, 2)),
    "Spark": spark_vectors(),
    "a struct": pa.array([{"model": "m", "embedding": row} for row in ROWS.tolist()]),
    "text": pa.array([json.dumps(row) for row in ROWS.tolist()]),
}
WRITTEN = {
    "JSON": lambda row: json.dumps(row.tolist()),
    "NumPy": lambda row: np.array2string(row, max_line_width=20),
    "NumPy's repr": lambda row: repr(row.astype("f4")),
    "a list of NumPy's floats": lambda row: str(list(row)),
    "PyTorch": lambda row: f"tensor({row.tolist()}, device='cuda:0')",
    "Postgres": lambda row: "{" + joined(row, ",") + "}",
    "a tuple": lambda row: str(tuple(row.tolist())),
    "no brackets": lambda row: joined(row, ";"),
    "spaces alone": joined,
    "a batch of one": lambda row: str([row.tolist()]),
}


@pytest.mark.parametrize("way", STORED)
def test_vectors_however_they_are_stored(way, kf):
    pq.write_table(pa.table({"stars": NOISE * 1.0, "vector": STORED[way]}), "t.parquet")
    assert kf.reads("t.parquet")["feature"].tolist() == [f"vector[{element}]" for element in range(4)]
    model = kflock.load("out.zarr")
    assert model.feature_names_in_.tolist() == ["vector"]
    assert_groups(model.predict(pq.read_table("t.parquet")))
    for name in ("joined.csv", "joined.parquet"):
        assert_groups(kf.export("--with-input", name=name).label)


@pytest.mark.parametrize("way", WRITTEN)
@pytest.mark.parametrize("mark", ",\t")
def test_vectors_however_they_are_written(way, mark, kf):
    frame = pd.DataFrame({"stars": NOISE, "votes": NOISE[::-1], "vector": [WRITTEN[way](row) for row in ROWS]})
    frame.loc[0, "vector"] = None
    frame.to_csv("t.csv", index=False, sep=mark)
    kf.refuses("t.csv", "input.missing")
    result = kf.reads("t.csv", "missing=drop", groups=without_first(1))
    np.testing.assert_allclose(result["centers"][result["labels"][1]], ROWS[1::3].mean(0), rtol=1e-6)


def test_vectors_alone_and_in_json(kf):
    kf.reads(write("t.txt", ROWS.tolist()))
    kf.reads(write("t.tsv", [f"{word}\t{row}" for word, row in zip(WORDS, ROWS.tolist(), strict=True)]))
    for vectors in (ROWS.tolist(), spark_vectors().to_pylist()):
        kf.reads(write("t.jsonl", [json.dumps({"stars": 5 - row % 4, "v": each}) for row, each in enumerate(vectors)]))


def test_long_sparse_vectors_stay_sparse(kf):
    pq.write_table(pa.table({"stars": NOISE, "features": spark_vectors(1 << 17)}), "t.parquet")
    kf.reads("t.parquet", features=1 << 17)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([str(np.tile(row, 300)) for row in ROWS], "shortened"),
        ([str(row[: 4 - (at == 40)]) for at, row in enumerate(ROWS.tolist())], "'3 values' in data row 41"),
        ([f"(9,[0,1,2,8],{row})" for row in ROWS.tolist()], "sparse vectors"),
    ],
    ids=["shortened", "ragged", "Spark's sparse text"],
)
def test_unsound_vectors_are_never_passed_over(cells, cause, kf):
    pd.DataFrame({"stars": NOISE, "vector": cells}).to_csv("t.csv", index=False)
    kf.refuses("t.csv", cause)


def test_embeddings_as_bytes_are_not_passed_over(kf):
    pq.write_table(pa.table({"stars": NOISE, "embedding": [row.tobytes() for row in ROWS]}), "t.parquet")
    kf.refuses("t.parquet", "cannot read as vectors")


def test_vectors_that_the_delimiter_cuts_up(kf):
    kf.refuses(write("t.csv", [f"{word},{row}" for word, row in zip(WORDS, ROWS.tolist(), strict=True)]), "quotes")


def test_brackets_that_are_no_embeddings(kf):
    others = {
        "place": [f"({row}.5, 11.25)" for row in range(60)],
        "colour": [f"({row}, 2, 7)" for row in range(60)],
        "tags": [str(list(range(row % 4))) for row in range(60)],
        "title": [f"[{row}] Introduction [draft]" for row in range(60)],
    }
    FRAME.assign(**others).to_csv("t.csv", index=False)
    kf.reads("t.csv")


def test_a_short_vector_among_as_many_numbers_is_asked_about(kf):
    FRAME.assign(box=[str(row) for row in ROWS[::-1].tolist()]).to_csv("t.csv", index=False)
    kf.refuses("t.csv", "input.columns")
    kf.reads("t.csv", "exclude=[box]")


def test_an_apis_answers(kf):
    answers = [{"status_code": 200, "body": {"data": [{"index": 0, "embedding": row}]}} for row in ROWS.tolist()]
    kf.reads(write("t.jsonl", map(json.dumps, answers)))


def test_of_two_vector_columns_one_is_asked_for(kf):
    pq.write_table(pa.table({"title": ROWS[::-1].tolist(), "body": ROWS.tolist(), "n": GROUP}), "t.parquet")
    kf.refuses("t.parquet", "input.columns")
    kf.reads("t.parquet", "columns=[body, n]", features=5)


@pytest.mark.parametrize("late", [NOISE * 1.0, ["word"] * 60])
def test_a_column_that_is_empty_at_first(late, kf):
    frame = pd.concat([FRAME.assign(late=None)] * 19 + [FRAME.assign(late=late)])
    frame.to_csv("t.csv", index=False)
    result = kf.fit("t.csv", "missing=mean")
    assert result["input"]["left_out"] == ({"late": "text"} if late[0] == "word" else {})


@pytest.mark.parametrize("name", ["Class", "label", "TARGET", "cluster", "true_label", "ClusterID", "wine class"])
def test_a_label_is_left_out_unless_asked_for(name, kf):
    FRAME.assign(**{name: NOISE * 5}).to_csv("t.csv", index=False)
    result = kf.reads("t.csv")
    assert (result["input"]["left_out"], "ids" in result) == ({name: "a label"}, False)
    assert kf.fit("t.csv", f"columns=[a, {name}]")["feature"].tolist() == ["a", name]


@pytest.mark.parametrize(
    "names",
    [
        ["class_size", "sales_target", "Pclass", "cluster_radius"],
        ["num_classes", "hours_in_class", "first_class", "price_per_id"],
        ["amount_due", "revenue_per_day", "sales_to_date", "time_ms"],
    ],
    ids=str,
)
def test_quantities_named_somewhat_like_labels_or_dates(names, kf):
    (FRAME * 1000 + 30_000).set_axis(names, axis=1).to_csv("t.csv", index=False)
    kf.reads("t.csv")


def test_dates_that_became_numbers_are_left_out(kf):
    dates = {"Joined": 46_000 + NOISE * 90, "created_at": 1_790_000_000_000 + NOISE * 10**9, "day": 20_270_101 + NOISE}
    FRAME.rename(columns={"a": "time on site"}).assign(**dates).to_csv("t.csv", index=False)
    assert kf.reads("t.csv")["input"]["left_out"] == dict.fromkeys(dates, "dates")


def test_in_a_table_of_word_counts_class_is_a_word(kf, rng):
    words = ["class", "label", "id", *WORDS, *(f"{word}s" for word in WORDS)]
    pd.DataFrame(rng.integers(0, 9, (20, len(words))), columns=words).to_csv("t.csv", index=False)
    assert kf.fit("t.csv")["feature"].tolist() == words


@pytest.mark.parametrize("cell", ["12 kg", "(1.5)", "1.5-"])
def test_a_column_of_dressed_numbers_is_not_dropped(cell, kf):
    FRAME.assign(load=cell).to_csv("t.csv", index=False)
    kf.refuses("t.csv", "input.exclude")


INDEXES = {
    "named": pd.Index(np.arange(60) ** 2 + 90_000, name="store"),
    "unnamed": pd.Index(np.arange(60)[::-1] ** 2),
    "a range": pd.RangeIndex(1000, 1120, 2, name="store"),
    "floats": pd.Index(np.arange(60) * 1000.5 + 0.25, name="depth"),
    "dates": pd.Index(pd.date_range("2027-01-01", periods=60).date, name="day"),
    "two levels": pd.MultiIndex.from_arrays([NOISE * 100, WORDS], names=["region", "store"]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_a_pandas_index_is_the_id(index, kf):
    FRAME.set_axis(INDEXES[index]).to_parquet("t.parquet")
    expected = [str(each) for each in INDEXES[index].get_level_values(-1)]
    assert [str(each) for each in kf.reads("t.parquet")["ids"]] == expected
    assert [str(each) for each in kf.export("--with-input", name="joined.parquet").id] == expected


@pytest.mark.parametrize("index", ["unnamed", "floats"])
def test_an_unnamed_first_column_is_the_id(index, kf):
    FRAME.set_axis(INDEXES[index].rename(None)).to_csv("t.csv")
    assert kf.reads("t.csv")["ids"].tolist() == [str(each) for each in INDEXES[index]]


@pytest.mark.parametrize("name", ["kind", "store_id", ""])
@pytest.mark.parametrize("distinct", [3, 1500])
def test_a_column_that_repeats_is_no_id(name, distinct, kf):
    frame = pd.concat([FRAME] * 40).set_axis([f"s{row % distinct}" for row in range(2400)])
    frame.to_csv("t.csv", index_label=name)
    assert "ids" not in kf.reads("t.csv", groups=np.tile(GROUP, 40))
    assert "ids" in kf.fit("t.csv", "id_column=0")


def test_slices_of_a_frame_have_no_blank_ids(kf):
    FRAME[:30].to_parquet("1.parquet")
    FRAME[30:].to_parquet("2.parquet")
    kf.reads("*.parquet")
    assert kf.export().id.tolist() == list(range(60))


def test_ids_fill_many_chunks(kf, monkeypatch, small_pieces):
    monkeypatch.setattr("kflock.results.store.ids._CHUNK_ROWS", 7)
    names = ["", *(f"é{'x' * row}" for row in range(59))]
    FRAME.assign(name=names).to_parquet("t.parquet", row_group_size=11)
    assert kf.reads("t.parquet", "output.export=parts")["ids"].tolist() == names
    assert pd.read_parquet("parts").id.tolist() == names


@pytest.mark.parametrize(
    "header",
    [None, "id,0,1,2,3,4", "id,a,b,c,d,no", "id,a,b,c,d,1.50", "id,a,b,c,d,007", "id,a,b,c,d,", "id,a,b,c,d,a"],
    ids=str,
)
def test_the_name_that_is_shown_is_taken(header, kf):
    lines = [joined([word, *row, noise * 100], ",") for word, row, noise in zip(WORDS, ROWS, NOISE, strict=True)]
    kf.fit(write("t.data", [header, *lines] if header else lines))
    shown = re.search(r"(?:high|low) (\S+)", kf.said.out)[1]
    kf.reads("t.data", f"exclude=[{shown}]")
    assert_groups(kf.predict("t.data"))


def test_an_array_keeps_its_names_when_columns_are_left_out(kf):
    np.save("t.npy", np.column_stack([NOISE, ROWS, NOISE[::-1] * 100]))
    kf.fit("t.npy", "exclude=[0]")
    assert re.search(r"(?:high|low) (\S+)", kf.said.out)[1] == "x5"
    kf.reads("t.npy", "columns=[x4, x3, 2, 1]")
    assert_groups(kf.predict("t.npy"))
    np.save("features.npy", ROWS[:, ::-1])
    assert_groups(kf.predict("features.npy"))


def test_a_model_of_one_format_labels_another(kf):
    FRAME.assign(id=WORDS, Class=NOISE).to_csv("t.csv", index=False)
    labels = kf.reads("t.csv")["labels"]
    FRAME.assign(id=WORDS, Class=NOISE).to_csv("bare.csv", index=False, header=False)
    polars.DataFrame(FRAME[list("dcba")].assign(id=WORDS[::-1])).write_ndjson("t.jsonl")
    for name, ids in (("bare.csv", WORDS), ("t.jsonl", WORDS[::-1])):
        np.testing.assert_array_equal(kf.predict(name), labels)
        assert stored("new.zarr")["ids"].tolist() == ids


def test_a_vocabulary_does_not_depend_on_the_order_of_the_rows(kf, monkeypatch, rng):
    monkeypatch.setattr(tf_idf, "MOST_TERMS", 30)
    monkeypatch.setattr(tf_idf, "_TERMS_AT_ONCE", 100)
    monkeypatch.setattr(tf_idf, "_TEXT_BYTES", 500)
    chinese = ["".join(map(chr, rng.integers(0x4E00, 0x4E40, 30))) for _ in range(40)]
    texts = [*chinese, *["rain and wind", "goal for the team"] * 10]
    holders = pd.Series([term for text in texts for term in set(tf_idf.terms_of(text))]).value_counts()
    commonest = sorted(sorted(holders.index, key=lambda term: (-holders[term], term))[:30])
    for order in (texts, texts[::-1]):
        result = kf.fit(write("t.csv", ["text", *order]), "text_column=text")
        assert result["feature"].tolist() == commonest
        assert result["labels"][order.index("rain and wind")] >= 0


def test_documents_take_cosine_unless_told_otherwise(kf):
    write("t.csv", ["text,n", *(f"{word} topic{group},{group}.5" for word, group in zip(WORDS, GROUP, strict=True))])
    assert kf.fit("t.csv", "text_column=text", "model.metric=euclidean")["config"]["model"]["metric"] == "euclidean"
    kf.run("fit", "t.csv", "-k", 3, "-o", "s.zarr", "--set=sweep={input.text_column: [text, null]}")
    assert [stored(f"s.zarr/runs/{run}")["config"]["model"]["metric"] for run in (0, 1)] == ["cosine", "euclidean"]
