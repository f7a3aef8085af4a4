"""Small inputs whose right result is known: 60 rows of 4 features, in which row i belongs to group i % 3."""

from pathlib import Path

import numpy as np
import pandas as pd
from reference import stored

_RNG = np.random.default_rng(0)
GROUP = np.arange(60) % 3
ROWS = (np.array([[0, 0, 4, 1], [4, 1, 0, 0], [1, 5, 1, 4]])[GROUP] + _RNG.normal(0, 0.15, (60, 4))).round(3)
FRAME = pd.DataFrame(ROWS, columns=list("abcd"))
NOISE = _RNG.integers(1, 9, 60)  # a column that would spoil the groups
WORDS = [f"w{chr(97 + row // 26)}{chr(97 + row % 26)}" for row in range(60)]


def joined(row, mark=" "):
    return mark.join(map(str, row))


def write(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def without_first(count):
    """The groups, with the first rows left out."""
    return np.where(np.arange(60) < count, -1, GROUP)


def assert_groups(labels, groups=GROUP):
    labels = np.asarray(labels).ravel()
    np.testing.assert_array_equal(labels < 0, groups < 0)
    assert len(set(zip(labels, groups, strict=True))) == len(set(labels)) == len(set(groups))


class Kflock:
    """The commands, with checks of what they give. Settings are those of `input`, unless they name a section."""

    def __init__(self, cli):
        self.cli = cli
        self.said = None

    def run(self, *args, status=0, settings=()):
        keys = [each if each.startswith(("model", "compute", "output")) else f"input.{each}" for each in settings]
        self.said = self.cli(*args, *(f"--set={each}" for each in keys), status=status)
        return self.said

    def fit(self, path, *settings):
        self.run("fit", path, "-k", 3, "-o", "out.zarr", "--overwrite", settings=settings)
        return stored("out.zarr")

    def reads(self, path, *settings, groups=GROUP, features=4):
        result = self.fit(path, *settings)
        assert features in (None, result["centers"].shape[1])
        assert_groups(result["labels"], groups)
        return result

    def refuses(self, path, cause, *settings):
        assert cause in self.run("fit", path, "-k", 3, "-o", "no.zarr", status=2, settings=settings).err
        assert not list(Path().glob("no.zarr*"))

    def predict(self, path, *settings, model="out.zarr", status=0):
        said = self.run("predict", model, path, "-o", "new.zarr", "--overwrite", status=status, settings=settings)
        return said.err if status else stored("new.zarr")["labels"]

    def export(self, *options, result="out.zarr", name="export.csv"):
        self.run("export", result, name, "--overwrite", *options)
        return pd.read_csv(name, keep_default_na=False) if name.endswith(".csv") else pd.read_parquet(name)
