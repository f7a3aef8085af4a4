import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from reference import stored, wait_for

from kflock_flows.launching import own_server

CONFIGS = Path(__file__).parents[2] / "configs"
SECRET = "s3cr3t-value"


def write_config(**changes):
    config = {"input": {"path": "example://blobs?rows=300"}, "model": {"k": 3}, "output": {"path": "out/{time}.zarr"}}
    Path("job.yaml").write_text(json.dumps(config | changes))


def ask(url, kind):
    return httpx.post(f"{url}/{kind}/filter", json={}, trust_env=False).json()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "needs a schedule"),
        ({"schedule": {"cron": "nightly"}}, "not a cron"),
        ({"schedule": {"cron": "0 0 31 2 *"}}, "ever comes due"),
        ({"schedule": {"cron": "0 0 2 * * *"}, "output": {"path": "{date}.zarr"}}, "A later run would fail"),
        ({"schedule": {"cron": "0 2 * * *"}, "output": {"path": "out.zarr"}}, "A later run would fail"),
        ({"schedule": {"cron": "0 2,14 * * *"}, "output": {"path": "{date}.zarr"}}, "A later run would fail"),
    ],
)
def test_a_doomed_schedule_is_refused(changes, words, cli):
    write_config(**changes)
    assert words in cli("serve", "job.yaml", status=2).err


def test_the_embedded_server_ends_quietly(cli, spawn, tmp_path):
    write_config()
    run = spawn("run", "job.yaml", "--date", "2027-01-31", env=os.environ | {"PREFECT_HOME": str(tmp_path / "home")})
    out, err = run.communicate()
    assert (run.returncode, "Traceback" in err) == (0, False), err
    assert "300 rows of 2 features in 3 clusters" in out
    assert len(stored("out/20270131T000000.zarr")["labels"]) == 300


@pytest.mark.slow
def test_a_served_schedule_fires_twice(cli, spawn, tmp_path):
    write_config(schedule={"cron": "* * * * * */10"}, model={"k": 3, "init": "previous"})
    serving = spawn(
        "serve",
        "job.yaml",
        env=os.environ | {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "2"},
        stderr=subprocess.DEVNULL,
    )
    assert re.search(r"http://127\.0\.0\.1:\d+", serving.stdout.readline())
    wait_for(lambda: len(list(Path("out").glob("*.zarr"))) >= 2, 150)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(home := tmp_path_factory.mktemp("prefect")))
        with own_server() as url:
            patch.setenv("PREFECT_API_URL", url)
            yield url, home


@pytest.mark.slow
def test_bad_input_is_a_failed_run_that_holds_no_credential(server, cli, spawn):
    write_config(input={"path": f"nowhere://me:{SECRET}@host/in.csv"})
    run = spawn("run", "job.yaml", "--set", f"output.storage_options.secret={SECRET}")
    _, err = run.communicate()
    assert (run.returncode, err.count("\n")) == (2, 1), err
    (failed,) = ask(server[0], "flow_runs")
    assert failed["state_name"] == "Failed"
    assert "Cannot open" in failed["state"]["message"]
    assert [task["run_count"] for task in wait_for(lambda: ask(server[0], "task_runs"))] == [1]
    assert not any(SECRET.encode() in file.read_bytes() for file in server[1].rglob("*") if file.is_file())


@pytest.mark.slow
def test_a_deployment_runs_on_a_process_worker(server, cli, tmp_path):
    def prefect(*args):
        run = subprocess.run(
            [sys.executable, "-m", "prefect", *args],
            capture_output=True,
            text=True,
            check=False,
            env=os.environ | {"PWD": str(tmp_path)},
        )
        assert run.returncode == 0, run.stdout + run.stderr

    shutil.copytree(CONFIGS, "configs")
    url = server[0]
    httpx.post(f"{url}/work_pools/", json={"name": "kflock", "type": "process"}, trust_env=False).raise_for_status()
    prefect("--no-prompt", "deploy", "--all", "--prefect-file", "configs/prefect.yaml")
    (nightly,) = [each for each in ask(url, "deployments") if each["name"] == "nightly"]
    order = {"parameters": {"overrides": {"model.k": 4}}}
    httpx.post(f"{url}/deployments/{nightly['id']}/create_flow_run", json=order, trust_env=False).raise_for_status()
    prefect("worker", "start", "--pool", "kflock", "--run-once")
    (result,) = Path("out/nightly").glob("*.zarr")
    assert len(stored(result)["centers"]) == 4
    assert {"kflock-summary", "kflock-clusters"} <= {each["key"] for each in ask(url, "artifacts")}
    wait_for(
        lambda: {"load", "seed", "iterate", "persist"} <= {each["name"].split("-")[0] for each in ask(url, "task_runs")}
    )


@pytest.mark.slow
def test_two_configs_of_one_name_keep_a_deployment_each(server, spawn, tmp_path):
    def served():
        return {
            each["parameters"]["config"] for each in ask(server[0], "deployments") if each["name"].startswith("job")
        }

    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        config = {"input": {"path": "in.csv"}, "model": {"k": 3}, "output": {"path": "{time}.zarr"}}
        (folder / "job.yaml").write_text(json.dumps(config | {"schedule": {"cron": "0 0 29 2 *"}}))
        spawn("serve", folder / "job.yaml")
        wait_for(lambda: str(folder / "job.yaml") in served())  # noqa: B023
    assert len(served()) == 2
