"""The GPU's kernels against the CPU's and the float64 reference. test_kernels.py tries its searches on hard rows."""

import pickle

import numpy as np
import pytest
from reference import blobs, normalised

from kflock.kernels import Centers, Outlook, Screens, make_rows
from kflock.metrics import EUCLIDEAN, METRICS

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["resident", "streamed"])
def placement(request):
    if request.param == "streamed":
        request.getfixturevalue("full_card")


def on_both(values, metric=EUCLIDEAN):
    return [make_rows(values, metric, Screens(Outlook(len(values), 8, 20, device))) for device in ("cpu", "cuda")]


@pytest.mark.parametrize("width", [2, 9, 24, 33, 200])
@pytest.mark.parametrize("metric", METRICS)
def test_costs_and_hashes_have_the_cpus_bits(metric, width, placement, rng):
    values = (rng.standard_normal((600, width)) * 10 ** rng.uniform(-30, 30, (600, 1))).astype("f4")
    values[5], values[300] = 0, 7  # no direction, and none once centred
    cpu, gpu = on_both(values, METRICS[metric])
    centers = Centers(cpu.points(np.arange(10, 15)))
    labels = rng.integers(5, size=600, dtype=np.int32)
    np.testing.assert_array_equal(gpu.directions, cpu.directions)
    np.testing.assert_array_equal(gpu.points(np.arange(10, 15)), centers.values)
    np.testing.assert_array_equal(gpu.costs(centers, labels), cpu.costs(centers, labels))
    np.testing.assert_array_equal(gpu.fingerprints(), cpu.fingerprints())


@pytest.mark.parametrize("width", [2, 33, 200])
def test_many_centres_and_many_rivals(width, placement, rng):
    values = blobs(1500, width, 40).astype("f4")
    points = values[rng.integers(1500, size=700)].astype("f8")
    points[100:600:7] = points[650]  # ties across tiles, more than a row gathers at once
    values[::50] = points[650]
    points[3] = 1e9  # beyond float16
    (cpu, gpu), centers = on_both(values), Centers(points)
    table, nearest = cpu.all_costs(centers), gpu.nearest(centers)
    np.testing.assert_array_equal(nearest.labels, table.argmin(1))
    limits = np.sort(table)[:, 30]
    pairs = gpu.closer(centers, limits)
    np.testing.assert_array_equal((pairs.rows, pairs.labels), np.nonzero(table < limits[:, None]))
    table[np.arange(1500), nearest.labels] = np.inf
    np.testing.assert_array_equal(gpu.second_nearest(centers, nearest), table.argmin(1))


@pytest.mark.parametrize("width", [128, 768, 4096])
def test_labels_survive_the_truncating_sums_of_tensor_cores(width, rng):
    """Rows that float16 holds exactly, with products of one sign: all the error is in their sum."""
    signs = np.where(np.arange(400) % 2, 1, -1)[:, None]
    values = (signs * (1 + rng.integers(512, 516, (400, width)) / 1024)).astype("f4")
    (cpu, gpu), centers = on_both(np.concatenate([values, np.zeros_like(values)])), Centers(values[:40])
    np.testing.assert_array_equal(gpu.nearest(centers).labels, cpu.all_costs(centers).argmin(1))


@pytest.mark.parametrize(("width", "k"), [(2, 1), (33, 7), (200, 300)])
@pytest.mark.parametrize(("metric", "weighted"), [("euclidean", False), ("pearson", True)])
def test_tallies_follow_the_rows_that_move(width, k, metric, weighted, placement, rng):
    values = blobs(2500, width, 9).astype("f4")
    weights = rng.uniform(0, 3, 2500).round() if weighted else None
    points = normalised(values, metric)
    steps = [Centers(points[:k]), Centers(points[k : 2 * k])]
    tallies = []
    for rows in on_both(values, METRICS[metric]):
        first, second = (rows.nearest(centers) for centers in steps)
        total = rows.tally(steps[0], None, first, weights) + rows.tally(steps[1], first, second, weights)
        tallies.append(pickle.loads(pickle.dumps(total)))
    expected = np.zeros((k, width))
    np.add.at(expected, second.labels, points * (weights[:, None] if weighted else 1))
    np.testing.assert_allclose(tallies[1].sums.added_to(np.zeros((k, width))), expected, atol=1e-9)
    np.testing.assert_allclose(tallies[1].facts, tallies[0].facts, rtol=1e-11, atol=1e-9)
