"""Nightly jobs, sweeps and reports."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import assert_same_result, blobs, fail_for_now, stored

import kflock
from kflock.jobs import sweep
from kflock.stages.fit import fit_clusters


def night(cli, day, *args):
    said = cli(
        "fit",
        "in.npy",
        "-k",
        6,
        "-o",
        "nights/{date}.zarr",
        "--set",
        "model.init=previous",
        "--set",
        "input.scale=standard",
        "--date",
        f"2027-01-{day:02}",
        *args,
    )
    return said, stored(f"nights/2027-01-{day:02}.zarr")


def test_ten_nights_keep_their_numbers(cli, rng):
    rows, last = blobs(4000, 4, 6), None
    for day in range(1, 11):
        changed = rng.random(len(rows)) < 0.1
        rows[changed] += rng.normal(0.2, 0.3, (changed.sum(), 4))
        np.save("in.npy", rows)
        _, result = night(cli, day)
        if last:
            assert np.mean(result["labels"][~changed] == last["labels"][~changed]) > 0.99
            assert result["drift"]["previous"].endswith(f"{day - 1:02}.zarr")
            assert not result["drift"]["reseed"]
        last = result
    said, result = night(cli, 11)
    assert result["passes"] <= 4
    assert "drift since" in said.out
    assert night(cli, 5, "--overwrite")[1]["drift"]["previous"].endswith("04.zarr")
    np.testing.assert_array_equal(night(cli, 12, "--set", "model.max_iter=0")[1]["centers"], result["centers"])

    next(Path("nights/2027-01-12.zarr/centers").rglob("0/0")).unlink()
    np.save("in.npy", blobs(4000, 4, 6, seed=5) + 40)
    said, result = night(cli, 13, "--set", "model.max_iter=0")
    assert result["drift"]["previous"].endswith("11.zarr")
    assert "fresh seeding would be clearly better" in said.out
    cli("report", "nights/2027-01-13.zarr", "-o", "drift.html")
    assert "<h2>Drift" in Path("drift.html").read_text()


def test_a_one_off_run_with_another_k_renumbers_nothing(cli):
    np.save("in.npy", blobs(2000, 4, 6))
    _, first = night(cli, 1)
    assert "numbered afresh" in night(cli, 2, "-k", 4)[0].err
    _, third = night(cli, 3)
    assert third["drift"]["previous"].endswith("01.zarr")
    np.testing.assert_array_equal(third["labels"], first["labels"])


@pytest.mark.parametrize("scales", ["[none]", "[none, log]"])
def test_a_run_that_only_splits_outliers_off_never_beats_a_sound_one(scales, cli, rng):
    rows = np.exp(blobs(20_000, 2, 3, spread=3) / 4)
    rows[:5] = 1e5 * np.arange(1, 6)[:, None] if "log" in scales else 1e5
    np.save("in.npy", rows)
    said = cli("fit", "in.npy", "-k", "2..4", "-o", "out.zarr", "--set", f"sweep={{input.scale: {scales}}}")
    assert stored("out.zarr/runs/0")["sizes"][0] >= 19_995
    assert stored("out.zarr/best")["sizes"][0] < 19_000
    assert "nearly all rows in one cluster" in said.out


@pytest.mark.parametrize("settings", ["input.scale=standard", "model.metric=cosine", "input.exclude=[b]"])
def test_any_run_of_a_sweep_is_exported(settings, cli):
    frame = pd.DataFrame(blobs(300, 3, 4), columns=list("abc"), index=[f"row{n}" for n in range(300)])
    frame.to_csv("in.csv", index_label="id")
    cli("fit", "in.csv", "-k", "2..5", "-o", "sweep.zarr", "--set", settings)
    cli("fit", "in.csv", "-k", 3, "-o", "alone.zarr", "--set", settings)
    for options in ([], ["--with-input"], ["--groups", 2], ["--centers"]):
        cli("export", "sweep.zarr/runs/1", "run.csv", "--overwrite", *options)
        cli("export", "alone.zarr", "alone.csv", "--overwrite", *options)
        assert Path("run.csv").read_text() == Path("alone.csv").read_text()
    assert cli("show", "sweep.zarr/runs/1", "--members").out == cli("show", "alone.zarr", "--members").out
    frame[::-1].to_csv("in.csv", index_label="id")
    assert "has changed" in cli("export", "sweep.zarr/runs/1", "new.csv", status=2).err


def test_each_run_of_a_sweep_is_fitted_on_its_own_rows(cli, small_pieces):
    for number in range(6):
        np.savetxt(f"{number}.csv", blobs(60, 2, 1) + 100 * number, delimiter=",")
    paths = [f"{number}.csv" for number in range(6)]
    cli("fit", "-k", 1, "-o", "out.zarr", "--set", f"sweep={{input.path: {paths}}}")
    for number in range(6):
        np.testing.assert_allclose(
            stored(f"out.zarr/runs/{number}")["centers"][0], blobs(60, 2, 1).mean(0) + 100 * number
        )


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("a1", 20)])
def test_a_sweep_finds_the_true_k(name, k, cli, public_data):
    cli("fit", public_data / "sipu" / f"{name}.data.gz", "-k", "10..25", "-o", "out.zarr")
    result = stored("out.zarr")
    assert (result["best"]["k"], result["verdict"]) == (k, None)


def test_a_sweep_ranks_groups_apart_and_survives_a_failure(cli):
    np.save("in.npy", blobs(300, 3, 4, spread=10))
    said = cli(
        "fit",
        "in.npy",
        "-k",
        "2,3,4,6,999",
        "-o",
        "out.zarr",
        "--set",
        "sweep={model.seed: [0, 1], input.scale: [none, standard]}",
    )
    result = stored("out.zarr")
    runs, best = result["runs"], result["best"]
    assert [run["k"] for run in runs if run["error"]] == [999] * 4
    assert sorted(run["rank"] for run in runs if run["rank"]) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert best["silhouette"] == max(run["silhouette"] or 0 for run in runs if run["group"] == 0)
    assert best["agreement"] == 1
    assert "elbow" in said.out
    cli("fit", "in.npy", "-k", best["k"], "-o", "alone.zarr", "--set", f"model.seed={best['settings']['model.seed']}")
    assert_same_result(stored("out.zarr/best"), stored("alone.zarr"))
    cli("predict", f"out.zarr/runs/{best['run']}", "in.npy", "-o", "again.zarr")
    np.testing.assert_array_equal(stored("again.zarr")["labels"], kflock.load("out.zarr").labels_)
    cli("fit", "in.npy", "-k", "2..3", "-o", "out.zarr", "--overwrite")
    assert "no clear k" in cli("show", "out.zarr").out
    assert sorted(path.name for path in Path("out.zarr/runs").iterdir()) == ["0", "1", "zarr.json"]
    assert len(stored("out.zarr/runs/1")["centers"]) == 3


def without_times(attributes):
    return [{name: value for name, value in run.items() if name != "seconds"} for run in attributes["runs"]]


@pytest.mark.parametrize("stage", ["fit runs 4 to 5", "persist"])
@pytest.mark.parametrize("medoids", [False, True])
def test_an_interrupted_sweep_resumes_to_the_same_values(stage, medoids, cli, before_stage, monkeypatch):
    args = "fit", "example://blobs?rows=500", "-k", "2..7", "--set", f"model.medoids={medoids}", "-o"
    cli(*args, "unbroken.zarr")
    before_stage(stage, fail_for_now)
    cli(*args, "out.zarr", status=1)
    fitted = []
    monkeypatch.setattr(sweep, "fit_clusters", lambda *args: fitted.append(args[1].k) or fit_clusters(*args))
    assert "Resuming" in cli(*args, "out.zarr").err
    assert fitted == ([] if stage == "persist" else [6, 7])

    assert without_times(stored("out.zarr")) == without_times(stored("unbroken.zarr"))
    for part in ["best", *(f"runs/{number}" for number in range(6))]:
        resumed, unbroken = (stored(f"{name}.zarr/{part}") for name in ("out", "unbroken"))
        assert resumed.keys() == unbroken.keys()
        for name in resumed.keys() - {"config", "scheduled"}:
            np.testing.assert_equal(resumed[name], unbroken[name], err_msg=f"{part} {name}")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_reports_in_a_browser(cli):
    from playwright.sync_api import sync_playwright

    markup = "<img src=x onerror=alert(1)>"
    pd.DataFrame(
        blobs(2000, 2, 4), columns=[markup, "</text></svg>"], index=[f"{markup}{n}" for n in range(2000)]
    ).to_csv("in.csv")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda seen: events.append(seen))
        page.on("request", lambda request: request.url.endswith("out.html") or events.append(request))
        for k in ("1", "2..5", "1000"):
            cli("fit", "in.csv", "-k", k, "-o", "out.zarr", "--overwrite", "--set", "model.refine=false")
            cli("report", "out.zarr", "-o", "out.html", "--overwrite")
            page.goto(Path("out.html").absolute().as_uri())
            assert markup in page.inner_text("body")
            assert (page.locator("img").count(), page.locator(".rows circle").count(), events) == (0, 2000, [])
            assert Path("out.html").stat().st_size < 5e6
