"""One entry in metrics.py is all that a new metric needs, through every interface."""

import pytest

PROGRAM = """
import importlib.util, sys

# Loads metrics.py with Hellinger's metric added, as a contributor would edit it.
spec = importlib.util.find_spec("kflock.metrics")
sys.modules[spec.name] = metrics = importlib.util.module_from_spec(spec)
entry = "Metric('hellinger', row_map=RowMap(numpy.sqrt, numpy.square))"
exec("import numpy\\n" + spec.loader.get_source(spec.name).replace("PEARSON)", f"PEARSON, {entry})"), vars(metrics))

import dask.array, numpy as np, pytest, scipy.sparse, zarr
import kflock
from kflock_flows.cli import invoke

rows = np.random.default_rng(0).random((2000, 4))
np.save("in.npy", rows)


def check(centers, labels, inertia):
    table = np.square(np.sqrt(rows)[:, None] - np.sqrt(centers[...])).sum(2)
    np.testing.assert_array_equal(labels[...], table.argmin(1))
    assert inertia == pytest.approx(table.min(1).sum())


for given in ({}, {"init": rows[:5]}, {"init": rows[:5], "max_iter": 0}, {"sample": 500}):
    for layout in (np.asarray, scipy.sparse.csr_matrix, dask.array.from_array):
        model = kflock.KMeans(5, metric="hellinger", random_state=0, **given).fit(layout(rows))
        check(model.cluster_centers_, model.labels_, model.inertia_)
        check(model.cluster_centers_, model.predict(layout(rows)), -model.score(rows))

model = kflock.KMeans(5, metric="hellinger", init=rows[:5], tol=0).fit(rows)
means = [np.sqrt(rows[model.labels_ == label]).mean(0) for label in range(5)]
np.testing.assert_allclose(model.cluster_centers_, np.square(means))

sweep = "--set=sweep={model.metric: [euclidean, hellinger]}"
assert not invoke(["fit", "in.npy", "-k", "5", "-o", "sweep.zarr", sweep])
assert not invoke(["predict", "sweep.zarr/runs/1", "in.npy", "-o", "out.zarr"])
result = zarr.open_group("out.zarr")
check(result["centers"], result["labels"], zarr.open_group("sweep.zarr/runs/1").attrs["inertia"])
"""


@pytest.mark.slow
def test_hellingers_metric(spawn, tmp_path):
    (tmp_path / "hellinger.py").write_text(PROGRAM)
    run = spawn(module="hellinger")
    out, err = run.communicate()
    assert run.returncode == 0, out + err
