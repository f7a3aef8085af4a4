import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 40)),
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],  # cases come from a seed, so shrinking finds nothing simpler
)
settings.load_profile("quick")

# No test reaches anything but what it starts itself.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
for name in [name for name in os.environ if name.startswith("PREFECT_API")]:
    del os.environ[name]


class Said:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    def __repr__(self):
        return f"status {self.status}\n{self.out}\n{self.err}"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, and checks its exit status."""
    from kflock_flows.cli import invoke

    monkeypatch.chdir(tmp_path)

    def call(*args, status=0):
        capsys.readouterr()
        said = Said(invoke([str(arg) for arg in args]), *capsys.readouterr())
        assert said.status == status, repr(said)
        assert "Traceback" not in said.err
        return said

    return call


@pytest.fixture
def spawn(tmp_path):
    """Starts a program of its own, and ends it with the test."""
    started = []

    def start(*args, module="kflock_flows", **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path} | options
        started.append(subprocess.Popen([sys.executable, "-m", module, *map(str, args)], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
    for process in started:
        process.communicate(timeout=60)


@pytest.fixture
def before_stage(monkeypatch):
    """Takes a stage's name and something to do once, just before a command's job comes to that stage."""
    from kflock.jobs import attempts

    actions = {}
    run_job = attempts.run_job

    def run_stage(name, work):
        actions.pop(name, lambda: None)()
        work()

    monkeypatch.setattr(attempts, "run_job", lambda job: run_job(job, run_stage=run_stage))
    return actions.__setitem__


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def kf(cli):
    from inputs import Kflock

    return Kflock(cli)


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a small table take the ways of a large one: many pieces, kept on disk."""
    from kflock.sources.tables import lines, parquet
    from kflock.stages import load

    monkeypatch.setattr(lines, "_STRETCH_BYTES", 200)
    monkeypatch.setattr(lines, "_STRETCH_LINES", 1)
    monkeypatch.setattr(parquet, "_SPAN_BYTES", 500)
    monkeypatch.setattr(parquet, "_LARGEST_BATCH_BYTES", 300)
    monkeypatch.setattr(load, "spool_room", lambda memory: 0)
