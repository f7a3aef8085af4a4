"""`Rows` is all that the algorithms need of a device: one in plain NumPy, which has no screen, gives the same fits."""

from dataclasses import dataclass

import numpy as np
import pytest
from reference import blobs, costs

from kflock import KMeans, kernels
from kflock.kernels import Assignment, ClusterDelta, ClusterStatistics, Pairs, Rows


@dataclass
class TableSums:
    table: np.ndarray

    def __add__(self, other):
        return TableSums(self.table + other.table)

    def add_to(self, totals):
        totals += self.table


class NumpyRows(Rows):
    def __init__(self, values, metric):
        self.values = values
        self.metric = metric
        self.normalisers = None

    def all_costs(self, centers):
        return costs(self.values, centers.values)

    def costs(self, centers, labels):
        return np.square(self.values - centers.values[labels]).sum(1)

    def _search(self, centers, earlier, keep_state):
        return Assignment(centers.id, self.all_costs(centers).argmin(1).astype(np.int32), has_ties=True)

    def second_nearest(self, centers, labels):
        table = self.all_costs(centers)
        table[np.arange(len(self)), labels] = np.inf
        return table.argmin(1).astype(np.int32)

    def pairs_under(self, centers, limits):
        table = self.all_costs(centers)
        rows, labels = np.nonzero(table < limits[:, None])
        return Pairs(rows.astype(np.int32), labels.astype(np.int32), table[rows, labels])

    def cluster_delta(self, centers, before, after, weights):
        weights = np.ones(len(self)) if weights is None else weights
        statistics = ClusterStatistics.zeros(len(centers))
        sums = np.zeros(centers.values.shape)
        moved = (weights > 0) if before is None else (weights > 0) & (before != after)
        for labels, sign in [(after, 1)] if before is None else [(before, -1), (after, 1)]:
            own = weights[moved]
            squares = own * np.square(self.values[moved]).sum(1)
            changes = {
                "rows": sign,
                "weight": sign * own,
                "cost": sign * own * self.costs(centers, labels)[moved],
                "square_sum": sign * squares,
                "moves": 1,
                "weight_moved": own,
                "square_sum_moved": squares,
            }
            for name, change in changes.items():
                np.add.at(statistics.records[name], labels[moved], change)
            np.add.at(sums, labels[moved], sign * own[:, None] * self.values[moved])
        return ClusterDelta(statistics, TableSums(sums))

    def points(self, indices):
        return self.values[indices].astype(np.float64)

    def fingerprints(self):
        return np.array([hash(row.tobytes()) for row in self.values]).view(np.uint64)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_clusters": 5},
        {"n_clusters": 35, "max_iter": 10},
        {"n_clusters": 5, "algorithm": "minibatch", "medoids": True},
        {"n_clusters": 3, "init": [[0, 0], [1, 1], [1000, 1000]]},
    ],
    ids=["swaps", "breathing", "mini-batch and medoids", "an empty cluster"],
)
@pytest.mark.filterwarnings("ignore:Stopped")
def test_another_device_gives_the_same_fit(settings, monkeypatch, rng):
    rows = blobs(1300, 2, 9)
    weights = rng.uniform(0.5, 2, len(rows))
    on_cpu = KMeans(random_state=0, **settings).fit(rows, sample_weight=weights)
    monkeypatch.setattr(kernels, "CpuRowsFactory", lambda metric, workload: lambda values: NumpyRows(values, metric))
    in_numpy = KMeans(random_state=0, **settings).fit(rows, sample_weight=weights)
    assert isinstance(kernels.make_rows(rows, in_numpy._metric), NumpyRows)
    np.testing.assert_array_equal(in_numpy.labels_, on_cpu.labels_)
    np.testing.assert_allclose(in_numpy.cluster_centers_, on_cpu.cluster_centers_, atol=1e-10)
