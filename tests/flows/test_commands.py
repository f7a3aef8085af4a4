import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import blobs, costs, normalised, stored

import kflock

IDS = ["=1+1", "[bold]x[/bold]", "\x1b[2Jesc", "<img src=x>", 'a,"b"', "007", *(f"row {n}" for n in range(54))]
ROWS = blobs(60, 2, 3)


@pytest.fixture
def fitted(cli):
    pd.DataFrame({"who": IDS, "x": ROWS[:, 0], "y": ROWS[:, 1], "note": "@x"}).to_csv("in.csv", index=False)
    cli("fit", "in.csv", "-k", 3, "-o", "out.zarr")
    return stored("out.zarr")


def test_the_result_opens_in_xarray(fitted):
    result, table = xr.open_zarr("out.zarr"), costs(ROWS, fitted["centers"])
    assert (result.labels.dtype, result.distances.dtype, result.sizes["cluster"]) == (np.int32, np.float32, 3)
    np.testing.assert_array_equal(result.labels, table.argmin(1))
    np.testing.assert_allclose(result.distances, table.min(1), rtol=1e-6)
    assert result.inertia == pytest.approx(table.min(1).sum())
    assert result.ids.to_numpy().tolist() == IDS


def test_show(fitted, cli):
    members = cli("show", "out.zarr", "--members").out
    assert "\x1b" not in members
    assert sorted(re.findall("^  (.*)", members, re.MULTILINE)) == sorted(name.replace("\x1b", r"\x1b") for name in IDS)
    assert json.loads(cli("show", "out.zarr", "--json").out)["inertia"] == fitted["inertia"]
    assert cli("show", "out.zarr", "--tree").out.count("cluster") == 3


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", pd.read_csv), ("a.tsv", pd.read_table), ("a.parquet", pd.read_parquet)]
)
def test_export(name, read, fitted, cli):
    cli("export", "out.zarr", name, "--with-input")
    table, mark = read(name), "'" * (name != "a.parquet")
    assert table.id.tolist() == [mark + IDS[0], *IDS[1:]]
    assert set(table.note) == {mark + "@x"}
    np.testing.assert_array_equal(table.label, fitted["labels"])
    np.testing.assert_array_equal(table.distance.astype("f4"), fitted["distances"])
    np.testing.assert_allclose(table[["x", "y"]], ROWS)
    assert "exists" in cli("export", "out.zarr", name, status=2).err
    cli("export", "out.zarr", name, "--overwrite", "--groups", 2)
    assert read(name).groupby("cluster").label.nunique().tolist() == [1, 1, 1]
    assert set(read(name).label) == {0, 1}


def test_each_kind_of_formula_is_exported_as_text_when_it_is_the_only_one_in_its_column(cli):
    formulas = ["=A1", "+A1", "-A1", "@A1", " =A1", "\tA1", "\rA1"]
    notes = {f"note{number}": ["plain"] * 59 + [formula] for number, formula in enumerate(formulas)}
    pd.DataFrame({"x": ROWS[:, 0], **notes}).to_parquet("in.parquet")
    cli("fit", "in.parquet", "-k", 3, "-o", "out.zarr")
    cli("export", "out.zarr", "a.csv", "--with-input")
    assert pd.read_csv("a.csv")[list(notes)].iloc[-1].tolist() == [f"'{formula}" for formula in formulas]


def test_export_spares_the_input_and_notices_its_change(fitted, cli):
    assert "never overwritten" in cli("export", "out.zarr", "in.csv", "--overwrite", status=2).err
    Path("in.csv").write_text(Path("in.csv").read_text().replace("row 1,", "row 100,"))
    assert "has changed" in cli("export", "out.zarr", "a.csv", "--with-input", status=2).err
    assert not Path("a.csv").exists()


@pytest.mark.parametrize("name", ["centers.tsv", "centers.npy", "centers.parquet", "out.zarr"])
def test_exported_centres_start_another_fit(name, fitted, cli):
    if name != "out.zarr":
        cli("export", "out.zarr", name, "--centers")
    cli("fit", "in.csv", "-k", 3, "-o", "next.zarr", "--set", f"model.init={name}", "--set", "model.max_iter=0")
    np.testing.assert_array_equal(stored("next.zarr")["centers"], fitted["centers"])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson"])
@pytest.mark.parametrize("scale", ["standard", "log"])
def test_given_centres_are_scaled_as_the_rows_are_and_exported_ones_stay(metric, scale, cli, rng):
    rows = rng.uniform(0, 1, (300, 4)) * [1, 10, 100, 1000] + 50
    np.save("in.npy", rows)
    np.save("start.npy", rows[:5])
    args = "fit", "in.npy", "-k", 5, f"--set=input.scale={scale}", f"--set=model={{metric: {metric}, max_iter: 0}}"
    cli(*args, "--set=model.init=start.npy", "-o", "first.zarr")
    logged = np.log1p(rows) if scale == "log" else rows
    scaled = (logged - logged.mean(0)) / logged.std(0)
    expected = costs(scaled, normalised(scaled[:5], metric), metric).argmin(1)
    np.testing.assert_array_equal(stored("first.zarr")["labels"], expected)
    cli("export", "first.zarr", "centers.csv", "--centers")
    cli(*args, "--set=model.init=centers.csv", "-o", "second.zarr")
    np.testing.assert_array_equal(stored("second.zarr")["labels"], expected)


def test_workers_export_parts(cli):
    for rows in (50_000, 500):
        cli(
            "fit",
            f"example://blobs?rows={rows}",
            "-k",
            3,
            "-o",
            "out.zarr",
            "--set",
            "output.export=parts",
            "--overwrite",
        )
        parts = pd.read_parquet("parts")
        np.testing.assert_array_equal(parts.id, np.arange(rows))
        np.testing.assert_array_equal(parts.label, stored("out.zarr")["labels"])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("model.max_itr=3", "Did you mean model.max_iter?"),
        ("input.k=3", "Did you mean model.k?"),
        ("model.tol=-1", "model.tol"),
        ("model.metric=manhattan", "cosine"),
        ("model.init=kmeans", "model.init must be"),
        ("compute.memory=10MB", "This job needs"),
        ("compute.device=cuda", "must be 'cpu'"),
        ("input.columns=[pixel]", "Did you mean"),
        ("input.delimiter=;", "does not apply"),
        ("sweep={compute.workers: [1]}", "input and model"),
        ("seed", "section.key=value"),
        ("model.seed=[", "not valid YAML"),
        ("model.seed=!!int x", "not valid YAML"),
        pytest.param("model.seed=" + "[" * 5000, "nested more than", id="brackets"),
        pytest.param("input" + ".a" * 5000 + "=1", "nested more than", id="dots"),
        ("input.storage_options=&a {b: *a}", "nested more than"),
        pytest.param("model.seed=" + "9" * 5000, "digits", id="digits"),
        pytest.param(f"sweep={{model.k: '2..{'9' * 5000}'}}", "must be", id="range"),
        ('output.export="\\0"', "no NUL"),
        ("model.max_iter=1e400", "finite"),
        ("model.batch_size=1e30", "model.batch_size"),
        ("compute.memory=1e400", "finite"),
        ("compute.memory=99999999999999999999999GB", "compute.memory"),
    ],
)
def test_bad_settings(setting, words, cli, tmp_path):
    assert words in cli("fit", "example://digits", "-k", 3, "-o", "new/out.zarr", "--set", setting, status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("level", ["[*a{n}, *a{n}, *a{n}]", "{{<<: [*a{n}, *a{n}, *a{n}]}}", "[[[*a{n}]]]"])
def test_nested_aliases_are_refused_at_once(level, cli):
    lines = ["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {level.format(n=n)}" for n in range(30))]
    Path("job.yaml").write_text("\n".join(lines))
    assert "aliases" in cli("fit", "--config", "job.yaml", status=2).err


def test_overwrite_replaces_only_results(fitted, cli):
    assert "--overwrite" in cli("fit", "in.csv", "-k", 2, "-o", "out.zarr", status=2).err
    assert "Did you mean in.csv" in cli("fit", "inn.csv", "-k", 2, "-o", "new.zarr", status=2).err
    Path("mine").mkdir()
    for path in ("mine/notes.txt", "out.zarr/notes.txt"):
        Path(path).write_text("mine")
    for output in ("mine", "mine/notes.txt", "in.csv", "."):
        cli("fit", "in.csv", "-k", 2, "-o", output, "--overwrite", status=2)
    cli("fit", "out.zarr/centers", "-k", 2, "-o", "out.zarr", "--overwrite", status=2)
    cli("predict", "out.zarr", "in.csv", "-o", "out.zarr", "--overwrite", status=2)
    cli("fit", "in.csv", "-k", 2, "-o", "out.zarr", "--overwrite")
    assert Path("mine/notes.txt").read_text() == Path("out.zarr/notes.txt").read_text() == "mine"
    assert len(kflock.load("out.zarr").cluster_centers_) == 2


def test_a_config_has_paths_from_its_folder_and_dates_in_its_zone(cli, tmp_path):
    Path("job").mkdir()
    np.save("job/2027-03-01.npy", ROWS)
    Path("job/c.yaml").write_text(
        'input: {path: "{yesterday}.npy"}\nmodel: {k: 3, tol: 1e-4, metric: Cosine}\n'
        'output: {path: "{date}.zarr"}\nschedule: {cron: "0 2 * * *", timezone: Asia/Tokyo}'
    )
    assert "60 rows x 2" in cli("run", "job/c.yaml", "--dry-run", "--date", "2027-03-02").out
    assert len(list(Path("job").iterdir())) == 2
    cli("fit", "--config", "job/c.yaml", "--date", "2027-03-01T17:00Z")
    assert stored("job/2027-03-02.zarr")["config"]["model"]["metric"] == "cosine"


def test_medoids_never_cost_more_after_the_first_move(cli):
    np.save("in.npy", rows := blobs(500, 3, 3, spread=1))
    cli("fit", "in.npy", "-k", 7, "-o", "out.zarr", "--set", "model.medoids=true")
    result = stored("out.zarr")
    np.testing.assert_array_equal(result["centers"], rows[result["medoid_rows"]])
    assert (np.diff(result["history"][result["n_iter"] + 1 :]) <= 0).all()


def test_a_result_of_format_version_1_opens(cli):
    fixture = Path(__file__).parents[1] / "format-1.zarr"
    assert "6 rows of 2 features in 2 clusters" in cli("show", fixture).out
    model = kflock.load(fixture)
    np.testing.assert_allclose(model.cluster_centers_, [[1.5, 15], [10.5, 105]])
    assert model.predict(pd.DataFrame({"b": [10, 100], "a": [1, 10]})).tolist() == [0, 1]
    cli("export", fixture, "out.csv")
    assert pd.read_csv("out.csv").set_index("id").label.to_dict() == {"p": 0, "q": 0, "r": 0, "s": 0, "t": 1, "u": 1}
    cli("report", fixture, "-o", "out.html")
