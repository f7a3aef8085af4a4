"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import datetime
import decimal
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import zarr
from reference import assert_same_result, blobs, stored

import kflock
from kflock.sources.tables import lines
from kflock.stages import load

ROWS = (blobs(40, 3, 3) * 100).round(2)
NAMES = [f"José Müller {number}" for number in range(40)]
HEADER = ["name", "height", "weight", "speed"]


def text(delimiter=",", number=str, header=HEADER, names=NAMES, **options):
    out = io.StringIO()
    rows = [[*([name] if name else []), *map(number, row)] for name, row in zip(names, ROWS.tolist(), strict=True)]
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **options).writerows([header] * bool(header) + rows)
    return out.getvalue()


def comma(value):
    return str(value).replace(".", ",")


def spliced(line, content=None, at=20):
    lines = (content or text()).split("\n")
    return "\n".join([*lines[:at], line, *lines[at:]])


def fit(cli, content, *args, name="in.csv", status=0):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    said = cli("fit", name, "-k", 3, "-o", "out.zarr", "--overwrite", *args, status=status)
    return said if status else stored("out.zarr")


def assert_clean(result):
    clean = kflock.KMeans(3, random_state=0).fit(ROWS)
    np.testing.assert_array_equal(result["centers"], clean.cluster_centers_)
    np.testing.assert_array_equal(result["labels"], clean.labels_)


SAVED = {
    "clean": text(),
    "semicolons and decimal commas": text(";", comma),
    "quoted decimal commas": text(",", comma),
    "thousands": text(";", lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,"))),
    "tabs": text("\t"),
    "pipes": text("|"),
    "spaces": text(" ").replace('" ', '"    '),
    "padded": text().replace(",", ", "),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text("\t").encode("utf-16"),
    "cp1252": text().encode("cp1252"),
    "title": "Survey 2027\n\n" + text(),
    "padded title": "Survey,,,\n,,,\n" + text(),
    "comments": "# made by hand, twice\n" + spliced("# a, b, c, d", spliced("# note")),
    "empty rows": spliced("", spliced(",,,", spliced("  "))) + "\n\n,,,\n",
    "trailing delimiters": text().replace("\n", ",\n"),
    "no last line end": text().rstrip(),
    "Excel's hint": "sep=;\n" + text(";"),
    "years as names": text(header=["name", 2019, 2020, 2021]),
    "no header": text(header=None),
    "R's row names": text(header=HEADER[1:]),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved(way, cli):
    result = fit(cli, SAVED[way])
    assert_clean(result)
    assert result["ids"].tolist() == NAMES


@pytest.mark.parametrize("header", [None, [0, 1, 2], ["# x", "y", "z"]], ids=str)
@pytest.mark.parametrize("delimiter", ", ")
def test_numbers_alone(header, delimiter, cli):
    assert_clean(
        fit(
            cli,
            gzip.compress(text(delimiter, header=header, names=[""] * 40).replace('"', "").encode()),
            name="in.txt.gz",
        )
    )


@pytest.mark.parametrize("delimiter", ["\t", ", ", ";"])
def test_short_names_with_accents_and_numbers(delimiter, cli):
    names = ["Fuë Dädö-Niçlöté 0", *(f"Zoë {number}" for number in range(1, 40))]
    assert fit(cli, text(names=names).replace(",", delimiter))["ids"].tolist() == names


def test_spaces_with_decimal_commas(cli):
    assert_clean(fit(cli, text(" ", comma, names=[f"n{number}" for number in range(40)])))


def test_quotes_and_line_breaks_across_stretches(cli, monkeypatch):
    monkeypatch.setattr(lines, "_STRETCH_BYTES", 50)
    monkeypatch.setattr(lines, "_STRETCH_LINES", 1)
    monkeypatch.setattr(load, "spool_room", lambda memory: 0)
    names = [f'a "b",\nc\n{number}' for number in range(39)] + ["DISK"]
    result = fit(cli, text(names=names).replace("DISK", '5" disk'))
    assert_clean(result)
    assert result["ids"].tolist() == [*names[:39], '5" disk']


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "empty"),
        (spliced("x,1,2"), "Line 21"),
        (spliced("x,1,2", at=1), "Line 2 "),
        ("1,2\n" + text(header=None, names=[""] * 40), "Line 1 "),
        (spliced("x,1,2,3,4"), "5 fields"),
        (spliced("x,1,two,3"), "'two' in data row 20"),
        (spliced("x,1,,3"), "input.missing"),
        (spliced("x,1,N/A,3"), "1 in weight"),
        (spliced("x,1,inf,3"), "infinity"),
        (text() + "Total," + ",".join(map(str, ROWS.sum(0))), "sums of the others"),
        (spliced('"x,1,2,3'), "never closed"),
        ("a;b\n1,234;5\n2,345;6\n3,456;7\n", "input.decimal"),
        ("value\n1,5\n2,25\n3,75\n", "input.delimiter"),
        (text(header=[10, 20, 30], names=[""] * 40), "input.header"),
        ("a,b\nx,y\nz,w\nu,v\n", "text_column"),
        ("a,b\n1,2\n3,4\n", "only 2 rows"),
        (bytes(range(256)) * 9, "not text"),
        ("1," * 150_000 + "1\n", "limit is 100,000"),
        ("1" * 17_000_000, "16,000,000 characters"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_a_bad_file_is_explained_and_nothing_is_written(content, words, cli, tmp_path):
    assert words in fit(cli, content, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    "ids", [[f"{n:05}" for n in range(40)], [str(9_100_000_000_000_000_001 + 7 * n) for n in range(40)]]
)
def test_ids_and_counters_are_no_features(ids, cli):
    frame = pd.DataFrame(ROWS, columns=HEADER[1:]).assign(
        CustomerID=ids, n=range(1, 41), blank=np.nan, day="2027-01-02"
    )
    result = fit(cli, frame.to_csv())
    assert_clean(result)
    assert result["ids"].tolist() == ids
    assert result["input"]["left_out"] == {
        "x0": "an index",
        "CustomerID": "the id",
        "n": "a row counter",
        "blank": "empty",
        "day": "text",
    }


def test_words_that_end_in_id_are_features(cli):
    frame = pd.DataFrame({"paid": np.arange(40) ** 2 + 7, "userid": np.arange(40) * 3 + 100, "age": ROWS[:, 0]})
    assert fit(cli, frame.to_csv(index=False))["feature"].tolist() == ["paid", "age"]


def test_the_same_rows_in_any_format_give_the_same_bits(cli, monkeypatch):
    monkeypatch.setattr(load, "spool_room", lambda memory: 0)
    rows = blobs(30_000, 3, 4).astype("f4")
    frame = pd.DataFrame(rows.astype("f8"), columns=list("abc"))
    np.save("rows.npy", rows)
    np.save("fortran.npy", np.asfortranarray(rows))
    np.savez_compressed("rows.npz", rows)
    for version in (2, 3):
        zarr.create_array(f"v{version}.zarr", data=rows, chunks=(999, 2), zarr_format=version)
    frame.astype("f4").to_parquet("rows.parquet")
    pq.write_table(pa.table({"vector": rows.tolist(), "year": [2027] * len(rows)}), "lists.parquet")
    for number in range(12):
        part, columns = frame[number * 2500 :][:2500], list("cab" if number else "abc")
        for folder in ("csv", "npy", f"hive/day={number}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        part[columns].to_csv(f"csv/part{number}.csv", index=False)
        part[columns].to_parquet(f"hive/day={number}/0.parquet")
        np.save(f"npy/{number}.npy", part.to_numpy())
    Path("hive/_SUCCESS").touch()
    results = []
    for source in (
        "rows.npy",
        "fortran.npy",
        "rows.npz",
        "v2.zarr",
        "v3.zarr",
        "rows.parquet",
        "lists.parquet",
        "csv",
        "csv/*.csv",
        "hive",
        "npy",
    ):
        cli("fit", source, "-k", 4, "-o", "out.zarr", "--overwrite")
        results.append(stored("out.zarr"))
        assert_same_result(results[0], results[-1])
    frame.rename(columns={"a": "z"}).to_csv("csv/part12.csv", index=False)
    said = cli("fit", "csv", "-k", 4, "-o", "other.zarr", status=2)
    assert "part0.csv" in said.err
    assert "part12.csv" in said.err


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_files(layout, cli, monkeypatch):
    monkeypatch.setattr(load, "spool_room", lambda memory: 0)
    rows = scipy.sparse.random(9000, 50, 0.1, format=layout, random_state=0)
    scipy.sparse.save_npz("rows.npz", rows)
    cli("fit", "rows.npz", "-k", 4, "-o", "out.zarr")
    np.testing.assert_array_equal(
        stored("out.zarr")["centers"], kflock.KMeans(4, random_state=0).fit(rows).cluster_centers_
    )


def test_parquet_types(cli):
    columns = {
        "user_id": [2**62 + n for n in range(40)],
        "price": [decimal.Decimal(f"{value:.2f}") for value in ROWS[:, 0]],
        "member": ROWS[:, 1] > 0,
        "seen": [datetime.datetime(2027, 1, 1)] * 40,
        "city": pa.array(["a", "b"] * 20).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), "in.parquet")
    assert "seen (timestamps), city (text)" in cli("fit", "in.parquet", "-k", 1, "-o", "out.zarr").err
    result = stored("out.zarr")
    np.testing.assert_allclose(result["centers"], [[ROWS[:, 0].mean(), np.mean(ROWS[:, 1] > 0)]])
    assert result["ids"].tolist() == columns["user_id"]


@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize("scale", ["standard", "log"])
def test_preparation_is_stored_and_applied_again(missing, scale, cli):
    frame = pd.DataFrame(abs(ROWS), columns=list("abc")).assign(w=np.arange(40) % 3 + 1.5)
    frame.loc[5, "b"] = np.nan
    result = fit(
        cli, frame.to_csv(index=False), "--set", f"input={{missing: {missing}, scale: {scale}, weight_column: W}}"
    )
    used = frame.dropna() if missing == "drop" else frame.fillna(np.average(frame.b.dropna(), weights=frame.dropna().w))
    shaped = np.log1p if scale == "log" else np.asarray
    rows = shaped(used[list("abc")].to_numpy())
    gaps = (rows[:, None] - shaped(result["centers"])) ** 2 / np.diag(np.cov(rows.T, aweights=used.w, ddof=0))
    assert result["inertia"] == pytest.approx(used.w @ gaps.sum(2).min(1))
    assert (result["labels"][5] == -1) == (missing == "drop")

    shuffled = frame[["c", "a", "b"]].assign(extra=7.5)
    shuffled.to_parquet("new.parquet")
    cli("predict", "out.zarr", "new.parquet", "-o", "new.zarr")
    np.testing.assert_array_equal(stored("new.zarr")["distances"], result["distances"])
    np.testing.assert_array_equal(kflock.load("out.zarr").predict(shuffled), result["labels"])
    shuffled.drop(columns="a").to_csv("short.csv")
    assert "no column 'a'" in cli("predict", "out.zarr", "short.csv", "-o", "short.zarr", status=2).err


def test_unequal_spreads_are_pointed_out(cli):
    Path("in.csv").write_text(pd.DataFrame(ROWS * [1, 1, 1e4]).add_prefix("x").to_csv(index=False))
    assert "input.scale" in cli("fit", "in.csv", "-k", 3, "-o", "out.zarr").out


def test_documents_are_scikit_learns_tf_idf(cli):
    from sklearn.feature_extraction.text import TfidfVectorizer

    source = Path(__file__).parents[2] / "configs" / "documents.csv"
    said = cli(
        "fit", source, "-k", 3, "-o", "out.zarr", "--set", "input.text_column=text", "--set", "model.metric=cosine"
    )
    result, texts, vectorizer = stored("out.zarr"), pd.read_csv(source).text, TfidfVectorizer()
    similarity = vectorizer.fit_transform(texts) @ result["centers"].T
    assert result["feature"].tolist() == list(vectorizer.get_feature_names_out())
    np.testing.assert_allclose(result["distances"], 1 - similarity.max(1), atol=1e-6)
    assert "parcel" in said.out
    np.testing.assert_array_equal(kflock.load("out.zarr").predict(list(texts)), result["labels"])
    cli("predict", "out.zarr", source, "-o", "again.zarr")
    np.testing.assert_array_equal(stored("again.zarr")["distances"], result["distances"])


def test_chinese_documents(cli):
    lines = [
        "今天足球比赛很精彩",
        "足球比赛明天开始",
        "股票市场大幅上涨",
        "股票市场今日下跌",
        "新款手机正式发布",
        "手机发布会在北京",
    ]
    result = fit(cli, "\n".join(["正文", *lines]).encode("gbk"), "--set", "input.text_column=正文")
    assert len(set(result["labels"][::2])) == 3
    np.testing.assert_array_equal(result["labels"][::2], result["labels"][1::2])


@pytest.mark.parametrize(
    ("name", "shape"),
    {
        "tables/points80.txt": (80, 2),
        "tables/blogdata.txt": (99, 706),
        "tables/blogdata-zero-row.txt": (85, 2023),
        "tables/spambase.data": (4601, 58),
        "tables/Mall_Customers.csv": (200, 3),
        "tables/credit-cards.csv": (8950, 17),
        "tables/winequality-red.csv": (1599, 12),
        "tables/provinces-gbk.txt": (31, 8),
        "sipu/s1.data.gz": (5000, 2),
        "sipu/birch1.data.gz": (100_000, 2),
    }.items(),
)
def test_public_files(name, shape, cli, public_data):
    cli("fit", public_data / name, "-k", 4, "-o", "out.zarr", *["--set", "input.missing=mean"] * ("credit" in name))
    result = stored("out.zarr")
    assert (len(result["labels"]), result["centers"].shape[1]) == shape


@pytest.mark.parametrize(
    ("delimiter", "number"),
    [
        (",", "${:,.2f}".format),
        (",", lambda value: f"{'-' * (value < 0)}£{abs(value)}"),
        (",", "{}%".format),
        (";", lambda value: f"{comma(value)}\u00a0€"),
    ],
)
def test_amounts_and_percentages_are_numbers(delimiter, number, cli):
    assert_clean(fit(cli, text(delimiter, number)))


@pytest.mark.parametrize(("number", "odd"), [("${}", "€1"), ("{}%", "0.2"), ("{}", "1%")])
@pytest.mark.parametrize("stretch", [100, 10**6])
def test_mixed_units_are_refused(number, odd, stretch, cli, monkeypatch):
    monkeypatch.setattr(lines, "_STRETCH_BYTES", stretch)
    monkeypatch.setattr(lines, "_STRETCH_LINES", 1)
    content = spliced(f"Eve,{number.format(1)},{odd},{number.format(1)}", text(number=number.format))
    assert "'weight' of" in fit(cli, content, status=2).err


def test_a_point_in_amounts_may_group_thousands(cli):
    content = "name;spend\nAnn;1.200 €\nBob;950 €\nCy;2.400 €\n"
    assert "input.decimal" in fit(cli, content, status=2).err
    assert sorted(fit(cli, content, "--set", "input.decimal=,")["centers"].ravel()) == [950, 1200, 2400]


def test_percentiles_may_name_columns(cli):
    result = fit(cli, text(header=["name", "25%", "50%", "75%"]))
    assert result["feature"].tolist() == ["25%", "50%", "75%"]


def test_postcodes_are_no_features_and_the_summary_says_so(cli):
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(Zip=np.arange(40) % 3 * 30_000 + 10_115, phone=[0, 12] * 20)
    assert fit(cli, frame.to_csv(index=False))["feature"].tolist() == ["a", "b", "c", "phone"]
    assert "columns left out: Zip (a code)" in cli("show", "out.zarr").out


def test_a_point_before_an_exponent_marks_decimals(kf):
    rows = np.random.default_rng(0).uniform(1, 9, (60, 4)).round(3)
    np.savetxt("t.csv", rows, delimiter=",", fmt="%.3e")
    result = kf.fit("t.csv")
    np.testing.assert_allclose(result["sizes"] @ result["centers"], rows.sum(0))
