"""Each step of breathing, on clusters whose right answer is plain to see."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import blobs, costs, in_memory

from kflock.algorithms import breathing
from kflock.algorithms.effort import Effort, plan_effort
from kflock.algorithms.lloyd import lloyd
from kflock.algorithms.refine import refine
from kflock.engine import Input
from kflock.kernels import Centers
from kflock.metrics import EUCLIDEAN
from kflock.progress import SILENT

EFFORT = Effort(passes=200, growing_steps=12, settling_steps=30)
PLACES = [0, 100, 200, 300]
ROWS = (np.array(PLACES)[:, None] + np.linspace(-1, 1, 300)).reshape(-1, 1)
STUCK = [-0.5, 0.5, 150, 300]  # two centres share the first group, and one has the next two


def fit_from(centers, rows=ROWS, max_iter=30):
    return in_memory(rows).run(
        lloyd(Centers(np.array(centers, float).reshape(len(centers), -1)), EUCLIDEAN, max_iter, 0)
    )


def places(fit):
    return sorted(fit.centers.values.ravel().round(1).tolist())


@pytest.fixture
def stuck():
    return breathing.first_state(fit_from(STUCK))


@pytest.mark.parametrize(("k", "depth"), [(2, 2), (6, 4), (20, 5), (100, 20)])
def test_the_first_depth_grows_with_k_but_stays_near_half_of_it(k, depth):
    assert breathing.first_state(fit_from(np.linspace(0, 300, k), max_iter=0)).depth == depth


def test_the_costliest_cluster_is_split_until_it_has_been_tried_too_often(stuck):
    assert breathing.choose_splits(replace(stuck, depth=2.9)).tolist() == [2, 3]
    assert breathing.choose_splits(replace(stuck, depth=1, priorities=np.array([1, 1, 1e-9, 1]))).tolist() == [3]


def test_growing_parts_two_groups_and_shrinking_joins_two_halves(stuck):
    data = in_memory(ROWS)
    grown = data.run(breathing.grow(stuck.best, np.array([2]), EUCLIDEAN, EFFORT, (0,)))
    assert places(grown) == [-0.5, 0.5, 100, 200, 300]
    (removed,) = breathing.least_useful(grown.centers, data.run(breathing.removal_losses(grown)), 1)
    assert removed in (0, 1)
    assert places(data.run(breathing.shrink(grown, np.delete(np.arange(5), removed), EUCLIDEAN, EFFORT))) == PLACES


@given(st.integers(0, 10**6))
def test_a_loss_is_what_the_inertia_gains_without_that_centre(seed):
    rows = blobs(200, 3, 4, seed)
    weights = np.random.default_rng(seed).uniform(0, 2, 200)
    table = costs(rows, rows[:6])
    expected = [weights @ (np.delete(table, label, 1).min(1) - table.min(1)) for label in range(6)]
    losses = in_memory(rows, weights).run(breathing.removal_losses(fit_from(rows[:6], rows, max_iter=0)))
    np.testing.assert_allclose(losses, expected, rtol=1e-9)


@pytest.mark.parametrize("others", [1, 100], ids=["by a table", "by a screen"])
def test_of_two_neighbours_only_one_is_removed(others):
    centers = Centers(np.array([0, 1, 50, 51, *range(100, 100 + 10 * others, 10)], float)[:, None])
    losses = np.array([1, 2, 4, 3, *[9] * others], float)
    assert breathing.least_useful(centers, losses, 2) == [0, 3]


def test_noise_comes_only_with_failures_and_is_bounded():
    losses = np.ones(10_000)
    spreads = [np.log(breathing.with_noise(losses, failures, (0,))).std() for failures in (0, 4, 1000)]
    assert spreads == pytest.approx([0, 0.2, 1], rel=0.05)


@pytest.mark.parametrize(("removed", "is_undone"), [([4, 5], True), ([1, 5], True), ([1, 4], False), ([0, 5], False)])
def test_a_split_is_undone_by_removing_its_parent_or_its_twin(removed, is_undone):
    assert breathing.undoes_every_split(np.array([1, 3]), removed, k=4) == is_undone


@pytest.mark.parametrize(
    ("others", "is_clear"), [([3, 9, 9], True), ([1.5, 9, 9], False), ([3, 9], False), ([7, 9], True), ([], False)]
)
def test_no_centre_is_spare_only_by_a_clear_margin(others, is_clear):
    losses = np.array([1, *others, 1], float)  # the split centre comes first, and its twin last
    assert breathing.no_center_is_spare(losses, np.array([0]), [len(losses) - 1]) == is_clear


def test_a_breath_that_gains_is_kept_and_forgives_the_failures(stuck):
    better = fit_from(PLACES)
    before = replace(stuck, failures=3, priorities=np.array([0.5, 1, 0.5, 1]))
    after = breathing.after_whole_breath(before, np.array([2]), stuck.best, np.array([0, 2, 3, 4]), better)
    assert after.best is better
    assert (after.failures, after.depth) == (0, before.depth)
    assert after.priorities.tolist() == pytest.approx([0.5**0.7, 1, 1, 1])
    assert after.passes == before.passes + stuck.best.iterations + better.iterations + 4


def test_a_breath_that_fails_is_dropped_and_the_next_is_shallower(stuck):
    before = breathing.first_state(fit_from(PLACES))
    split = np.array([1])
    after = breathing.after_whole_breath(before, split, stuck.best, np.arange(4), stuck.best)
    undone = breathing.after_undone_breath(before, split, stuck.best)
    for state in (after, undone):
        assert state.best is before.best
        assert state.failures == 1
        assert state.priorities.tolist() == [1, 0.7, 1, 1]
    assert after.depth < undone.depth == before.depth
    assert before.priorities.tolist() == [1, 1, 1, 1]


def test_the_search_stops_on_failures_or_on_its_budget(stuck):
    assert not breathing.should_stop(replace(stuck, failures=7, passes=199), EFFORT, patience=8)
    assert breathing.should_stop(replace(stuck, failures=8), EFFORT, patience=8)
    assert breathing.should_stop(replace(stuck, passes=200), EFFORT, patience=8)
    assert [breathing.patience_for(rows, 1000) for rows in (1000, 8000)] == [8, 14]


def test_effort_falls_with_the_work_of_a_pass_and_with_max_iter():
    def effort(rows, width, k, max_iter=300):
        return plan_effort(Input(np.broadcast_to(0.0, (rows, width))), k, max_iter)

    assert effort(1000, 2, 5) == Effort(2000, 12, 30)
    assert effort(100_000, 768, 1024) == Effort(48, 4, 4)
    assert effort(1000, 2, 5, max_iter=1) == Effort(12, 3, 3)


def test_refinement_frees_centres_that_lloyd_leaves_stuck():
    assert places(fit_from(STUCK)) == STUCK
    data = in_memory(ROWS)
    assert places(data.run(refine(data, np.array(STUCK, float)[:, None], len(ROWS), 300, (0,), SILENT))) == PLACES
