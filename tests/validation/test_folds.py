import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import mixed_table, problem_of

from autostack import AutostackError
from autostack.features.categories import TargetMeans
from autostack.features.rows import CodedRows
from autostack.nesting.problem import pose_problem
from autostack.table.dataset import prepare
from autostack.validation.folds import FoldPlan, assign_folds

seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)


@seeded
@given(st.integers(0, 999), st.integers(3, 8))
def test_groups_stay_whole_and_no_fold_is_empty(seed, n_folds):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(0, 12, 90), rng.choice(3, 90, p=[0.8, 0.15, 0.05])
    fold = assign_folds(90, n_folds, labels=labels, groups=groups, seed=seed)
    assert all(len(set(fold[groups == group])) == 1 for group in set(groups))
    assert set(fold) == set(range(n_folds))


@seeded
@given(st.integers(0, 999), st.booleans())
def test_training_precedes_validation_at_both_levels(seed, grouped):
    rng = np.random.default_rng(seed)
    order = rng.integers(0, 60, 200)
    groups = order // 4 * 2 + rng.integers(0, 2, 200) if grouped else None
    plan = FoldPlan(assign_folds(200, 6, groups=groups, order=order), ordered=True)
    for split in plan.splits:
        training, held = plan.training_rows(split), plan.rows(split[0])
        assert order[training].max() < order[held].min()
        assert not grouped or not set(groups[training]) & set(groups[held])
    for outer in plan.outer_folds:
        assert order[plan.inner_rows(outer)].max() < order[plan.rows(outer)].min()


def test_classes_are_spread_evenly():
    labels = np.repeat([0, 1, 2], [40, 15, 5])
    fold = assign_folds(60, 5, labels=labels)
    assert all(np.bincount(labels[fold == k]).tolist() == [8, 3, 1] for k in range(5))


@pytest.mark.parametrize("role", ["groups", "order"])
def test_target_means_see_neither_their_own_group_nor_the_future(role):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(40), 10)
    y = rng.integers(0, 2, 40)[unit]
    means = TargetMeans(np.array([40])).fit_transform(
        CodedRows(unit[:, None] * 1.0, y, n_classes=2, **{role: unit})
    )
    assert not means.any()


@pytest.mark.parametrize("role", ["groups", "order"])
def test_the_holdout_follows_the_plan(role):
    X, y = mixed_table("binary", rows=300)
    unit = np.arange(300) // 10
    problem = pose_problem(prepare(X, y, **{role: unit}), holdout=0.2)
    held = problem.held_out
    assert held.sum() == 60
    assert (problem.plan.fold[held] == -1).all()
    assert not set(unit[held]) & set(unit[~held])
    assert role == "groups" or unit[held].min() > unit[~held].max()


def test_too_few_groups_or_moments_are_refused():
    X, y = mixed_table("binary")
    with pytest.raises(AutostackError, match="three"):
        problem_of(X, y, groups=np.arange(180) % 2)
    with pytest.raises(AutostackError, match="three"):
        problem_of(X, y, order=np.arange(180) % 2)


@pytest.mark.parametrize("stragglers", [False, True])
def test_a_monthly_panel_is_cut_by_time(stragglers):
    customer, month = np.divmod(np.arange(180), 12)
    if stragglers:  # between whom and the rest time could be cut, to no use
        customer[:2], month[:2] = [98, 99], [-1, 12]
    plan = problem_of(*mixed_table("binary"), groups=customer, order=month).plan
    assert np.bincount(plan.fold).min() >= 25
    for split in plan.splits:
        assert month[plan.training_rows(split)].max() < month[plan.rows(split[0])].min()
