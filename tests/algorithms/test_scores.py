"""A sweep's scores."""

import numpy as np
import pytest
import scipy.sparse
from reference import blobs
from sklearn.metrics import silhouette_score

from kflock.algorithms import scores
from kflock.metrics import METRICS


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(
    ("metric", "name"), [("euclidean", "euclidean"), ("cosine", "cosine"), ("pearson", "correlation")]
)
def test_the_silhouette_equals_scikit_learns(layout, metric, name, rng):
    rows = blobs(120, 4, 3)
    labels = rng.integers(4, size=120).astype(np.int32)
    labels[0] = 7  # alone in its cluster
    ours = scores.silhouette(scores.pair_distances(layout(rows), METRICS[metric]), labels)
    assert ours == pytest.approx(silhouette_score(rows, labels, metric=name), abs=1e-6)


def test_an_elbow_is_found_only_where_the_curve_bends():
    assert scores.elbow([2, 3, 4, 5, 6], [100, 30, 10, 9, 8]) == 4
    assert scores.elbow([2, 3, 4, 5, 6], [16, 8, 4, 2, 1]) is None
