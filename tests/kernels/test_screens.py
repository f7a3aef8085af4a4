"""Every screen against the float64 reference, on rows made to sit at the edge of its bounds."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from reference import METRIC_NAMES, assert_nearest, costs, normalised

from kflock.kernels import Centers, make_rows
from kflock.kernels.centers import Move
from kflock.kernels.cpu.dense.quantise import FLOAT32, INT8, INT16
from kflock.kernels.cpu.dense.rows import DenseRows
from kflock.kernels.cpu.dense.screen import ScreenChoice, make_screens
from kflock.kernels.cpu.simd.processor import HAS_INTEGERS
from kflock.metrics import EUCLIDEAN, METRICS

PACKINGS = [FLOAT32, INT16, INT8] if HAS_INTEGERS else [FLOAT32]
TRAPS = ["plain", "grid", "near ties", "offset", "scales", "outliers", "huge", "tiny", "aligned", "low rank"]


@st.composite
def cases(draw):
    rng, trap = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from(TRAPS))
    count, width = draw(st.sampled_from([1, 17, 130, 500])), draw(st.sampled_from([1, 2, 7, 8, 33, 70, 200]))
    k = draw(st.sampled_from([1, 2, 5, 13, 70]))
    rows, centers = rng.standard_normal((count, width)), rng.standard_normal((k, width))
    if trap == "grid":  # exact ties and duplicate centres
        rows, centers = rows.round(), centers.round()
    elif trap == "near ties":
        pairs = centers[rng.integers(k, size=(2, count))]
        rows = pairs.mean(0) + (pairs[0] - pairs[1]) * rng.choice([-1, 1], (count, 1)) * 10 ** rng.uniform(
            -11, -2, (count, 1)
        )
    elif trap == "outliers":
        rows[::7] *= 1e15
        centers[::3] *= 10 ** rng.uniform(0, 15)
    elif trap == "aligned":  # rounding errors that all point one way
        rows, centers = 1 + rows[:, :1] * 0.01 + rows * 1e-4, 1 + centers[:, :1] * 0.01 + centers * 1e-4
        rows[::2], centers[::2] = -rows[::2], -centers[::2]
    elif trap == "low rank":
        mixing = rng.standard_normal((2, width))
        rows, centers = (rng.standard_normal((len(each), 2)) @ mixing + each * 1e-3 for each in (rows, centers))
    scale = {"scales": np.logspace(-6, 6, width), "huge": 5e37, "tiny": 1e-38}.get(trap, 1)
    rows, centers = (each * scale + 1e6 * (trap == "offset") for each in (rows, centers))
    return rows.astype(np.float64 if trap == "near ties" else draw(st.sampled_from(["f4", "f8"]))), centers, rng


def screened(rows, centers, packing):
    """Rows that use this screen, however badly it does."""
    screens = make_screens(np.concatenate([rows[:20], centers[:5]]).astype(np.float64))
    screen = next(screen for screen in screens if screen.packing == packing)
    choice = ScreenChoice(screen, keeps_rows=len(rows) % 2 == 0, carries_bounds=True, most_measured=np.inf)
    return DenseRows(rows, EUCLIDEAN, SimpleNamespace(choose=lambda *_: choice))


@pytest.mark.parametrize("packing", PACKINGS)
@given(cases())
def test_every_search_agrees_with_float64(packing, case):
    values, points, _ = case
    rows, centers = screened(values, points, packing), Centers(points)
    table = rows.all_costs(centers)
    np.testing.assert_allclose(table, costs(values, points), rtol=1e-12)
    nearest = rows.nearest(centers)
    np.testing.assert_array_equal(nearest.labels, table.argmin(1))

    limits = np.sort(table)[:, len(points) // 2] * (1 + 1e-15)
    pairs = rows.pairs_under(centers, limits)
    assert sorted(zip(pairs.rows, pairs.labels, strict=True)) == sorted(
        zip(*np.nonzero(table < limits[:, None]), strict=True)
    )

    if len(points) > 1:
        table[np.arange(len(values)), nearest.labels] = np.inf
        np.testing.assert_array_equal(rows.second_nearest(centers, nearest.labels), table.argmin(1))


@pytest.mark.parametrize("packing", PACKINGS)
@given(cases())
def test_carried_bounds_never_change_a_label(packing, case):
    values, points, rng = case
    rows, centers, known = screened(values, points, packing), Centers(points), None
    for step in range(8):
        known = rows.nearest(centers, known, keep_state=True)
        np.testing.assert_array_equal(known.labels, rows.all_costs(centers).argmin(1))
        # Straight at a row or away from it, where the triangle inequality is tight.
        pull = rng.choice([0, 0, 1e-7, 0.01, -0.05, 0.3], (len(points), 1)) * 0.5**step
        moved = centers.values + pull * (values[rng.integers(len(values), size=len(points))] - centers.values)
        if step == 5:
            order = rng.permutation(len(points))[: len(points) * 3 // 4 + 1]  # some go, and others come
            centers = centers.succeeded_by(np.concatenate([moved[order], points[len(order) :]]), order)
        else:
            centers = Centers(moved, Move(centers.id, np.linalg.norm(moved - centers.values, axis=1)))


@pytest.mark.parametrize("layout", [*PACKINGS, "sparse"])
@given(cases())
def test_renumbered_centres_break_ties_afresh(layout, case):
    values, points, rng = case
    sparse = layout == "sparse"
    rows = make_rows(scipy.sparse.csr_matrix(values), EUCLIDEAN) if sparse else screened(values, points, layout)
    centers, known = Centers(points), None
    for _ in range(3):  # by the third step, carried bounds pass over the ties
        centers = Centers(points, Move(centers.id, np.zeros(len(points))))
        known = rows.nearest(centers, known, keep_state=True)
    order = rng.permutation(len(points))
    centers = centers.succeeded_by(points[order], order)
    np.testing.assert_array_equal(rows.nearest(centers, known).labels, rows.all_costs(centers).argmin(1))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("metric", "distinct"), [("euclidean", 27), ("cosine", 21), ("pearson", 3)])
def test_rows_that_are_one_point_have_one_fingerprint(layout, metric, distinct):
    shapes = np.array([[1.0, 0, 2, 0], [0, 3, 0, 1], [0, 1, 0, 2]])
    rows = np.concatenate([shapes * scale + shift for scale in (1, 3, 7) for shift in (0, -1, 5)])
    assert len(set(make_rows(layout(rows), METRICS[metric]).fingerprints())) == distinct


def test_wider_rows_leave_nothing_behind_for_narrower_ones():
    narrow, centers = make_rows(np.ones((3, 7), "u1"), EUCLIDEAN), Centers(np.zeros((1, 7)))
    make_rows(np.full((3, 8), 1e30), EUCLIDEAN).nearest(Centers(np.full((2, 8), 1e30)))
    assert narrow.all_costs(centers).ravel().tolist() == [7, 7, 7]


@given(cases(), st.sampled_from(METRIC_NAMES))
def test_sparse_rows_agree_with_float64(case, metric):
    values, points, rng = case
    values = np.column_stack(
        [values * (rng.random(values.shape) < 0.3), np.tile([1, 0], (len(values), 1)) * abs(values).max() + [1e-30, 0]]
    )
    points = normalised(
        np.column_stack([points, rng.standard_normal((len(points), 2)) * abs(points).max() + [1e-30, 0]]), metric
    )
    rows, centers = make_rows(scipy.sparse.csr_matrix(values), METRICS[metric]), Centers(points)
    table = costs(values, points, metric) / METRICS[metric].cost_factor
    np.testing.assert_allclose(rows.all_costs(centers), table, rtol=1e-11, atol=1e-15 * (metric != "euclidean"))
    np.testing.assert_array_equal(rows.nearest(centers).labels, rows.all_costs(centers).argmin(1))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_any_numeric_type_is_read_exactly(dtype, order, rng):
    values = np.asarray(rng.uniform(0, 100, (70, 11)) * (rng.random((70, 11)) < 0.7), dtype, order)
    rows, points = make_rows(values, EUCLIDEAN), rng.uniform(0, values.max(), (5, 11))
    np.testing.assert_array_equal(rows.points(np.arange(70)), values.astype(np.float64))
    assert_nearest(rows.nearest(Centers(points)).labels, costs(values, points))


@given(cases())
def test_sparse_rows_at_near_ties(case):
    values, points, _ = case
    rows, centers = make_rows(scipy.sparse.csr_matrix(values), EUCLIDEAN), Centers(points)
    np.testing.assert_array_equal(rows.nearest(centers).labels, rows.all_costs(centers).argmin(1))
