"""The tree of the clusters, and the principal directions of a report's picture."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import blobs
from scipy.cluster.hierarchy import cut_tree, linkage

from kflock.results import tree
from kflock.results.report.view import principal_axes

LAYOUTS = [np.asarray, scipy.sparse.csr_matrix]


@given(st.integers(0, 10**6), st.sampled_from([2, 60]))
def test_the_tree_is_wards(seed, width):
    rows = blobs(30, width, 4, seed)
    ours = tree.ward(rows, np.ones(30))
    scipys = linkage(rows, "ward")
    np.testing.assert_allclose(ours, scipys, rtol=1e-9)
    np.testing.assert_array_equal(tree.cut(ours, 5), cut_tree(scipys, 5).ravel())
    counts = np.arange(30) % 3 + 1
    repeated = linkage(rows.repeat(counts, 0), "ward")
    np.testing.assert_allclose(tree.ward(rows, counts * 1.0)[:, 2], repeated[-29:, 2], rtol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 8])
def test_a_cut_has_as_many_groups_as_asked_even_among_equal_heights(count):
    merges = tree.ward(np.arange(count, dtype=float)[:, None], np.ones(count))
    for groups in range(1, count + 1):
        assert list(dict.fromkeys(tree.cut(merges, groups).tolist())) == list(range(groups))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(300, 5), (3000, 100), (3, 70_000)])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_the_axes_hold_the_most_variance(layout, shape, scale):
    rows = (blobs(*shape, 4) + 50) * scale
    centered = rows - rows.mean(0)
    axes = principal_axes(layout(rows), rows.mean(0), rows.std(0).max())
    np.testing.assert_allclose(np.linalg.norm(centered @ axes, axis=0), np.linalg.svdvals(centered)[:2], rtol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 5), (2, 150_000), (3000, 100)])
@pytest.mark.parametrize("distinct", [1, 2])
def test_rows_without_two_directions_still_get_axes(layout, shape, distinct, rng):
    rows = rng.random((distinct, shape[1]))[np.arange(shape[0]) % distinct]
    centered = rows - rows.mean(0)
    axes = principal_axes(layout(rows), rows.mean(0), rows.std(0).max())
    assert axes.shape == (shape[1], 2)
    assert np.linalg.norm(centered @ axes) == pytest.approx(np.linalg.norm(centered), abs=1e-9)
