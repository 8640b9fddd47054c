"""Meta-learners, fitted on made-up members' predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from tables import fit_member, member_of, mixed_table, problem_of

from autostack import AutostackError
from autostack.learners.own import adopt
from autostack.model.meta_learners import META_LEARNERS, UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.problem import pose_problem
from autostack.nesting.scoring import fit_meta_model, score_candidate
from autostack.stack import NonNegativeRegressor
from autostack.stack.meta_model import Layout
from autostack.table.dataset import prepare
from autostack.validation.objective import Objective

ROWS = np.arange(1_200)
TRAIN, TEST = ROWS[:600], ROWS[600:]
PAIR = (member_of("linear"), member_of("knn"))
QUICK = {"lightgbm": {"rounds": 20, "num_leaves": 4}, "mlp": {"rounds": 3, "width": 8}}
ASKED = [{"metric": name} for name in ("mae", "mape", "rmsle", "poisson", "tweedie")]
ASKED.append({"quantiles": (0.1, 0.5, 0.9)})


def skewed(**asked):
    """Prices with heavy noise, and two members that both give about the best prediction."""
    rng = np.random.default_rng(0)
    size, noise = rng.lognormal(2, 1, len(ROWS)), rng.lognormal(0, 1.1, len(ROWS))
    problem = pose_problem(prepare(pd.DataFrame({"size": size}), size * noise), **asked)
    best = np.outer(size, problem.objective.constant(noise))
    return problem, [best * rng.lognormal(0, 0.15, (len(ROWS), 1)) for _ in PAIR]


def predicted(problem, candidate, outputs):
    meta, _ = fit_meta_model(problem, candidate, [output[TRAIN] for output in outputs], TRAIN)
    return meta.output([output[TEST] for output in outputs], problem.data.X[TEST])


@pytest.mark.parametrize("asked", ASKED, ids=str)
def test_every_meta_learner_that_suits_a_metric_keeps_what_the_members_learned(asked):
    problem, outputs = skewed(**asked)
    best = min(problem.score(TEST, output[TEST]) for output in outputs)
    suitable = [name for name, meta in META_LEARNERS.items() if meta.suits(problem.objective)]
    assert {"nonnegative", "greedy", "average"} <= set(suitable)
    for name in suitable:
        found = predicted(problem, Candidate(PAIR, name, QUICK.get(name, {})), outputs)
        assert problem.score(TEST, found) < 1.03 * best, name
        assert found.min() >= 0
        assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_the_weights_for_a_quantile_are_as_good_as_a_linear_program(level):
    problem, outputs = skewed(quantiles=[level])
    X, y = np.hstack(outputs)[TRAIN], problem.data.y[TRAIN]
    layout = Layout(2, objective=Objective(loss="pinball", quantiles=(level,)))
    ours = NonNegativeRegressor(shrinkage=0).fit(X, y, layout=layout)
    exact = QuantileRegressor(quantile=level, alpha=0).fit(X, y)
    ours, exact = (problem.score(TRAIN, model.predict(X)[:, None]) for model in (ours, exact))
    assert ours < 1.003 * exact


def test_the_weights_for_counts_find_the_mix_that_made_them():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (5_000, 3))
    layout = Layout(3, objective=Objective(loss="poisson", floor=1e-3))
    meta = NonNegativeRegressor().fit(X, rng.poisson(X @ [0.7, 0.3, 0]), layout=layout)
    assert [*meta.weights_, meta.intercept_] == pytest.approx([0.7, 0.3, 0, 0], abs=0.03)


def test_a_target_that_is_never_negative_gets_no_negative_prediction():
    problem, outputs = skewed()
    outputs[0][TEST] -= 50
    assert predicted(problem, Candidate(PAIR[:1], "nonnegative"), outputs[:1]).min() == 0


@pytest.mark.parametrize(("metric", "y"), [("rmsle", -1), ("poisson", -1), ("mape", 0)])
def test_a_target_that_the_metric_is_not_defined_for_is_refused(metric, y):
    X, target = mixed_table("regression")
    with pytest.raises(AutostackError, match="not defined for a target with"):
        problem_of(X, target.where(target > target.min(), y), metric=metric)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("binary", "log_loss"), ("binary", "f1"), ("multiclass", None), ("regression", "rmsle")],
)
def test_an_untouched_member_has_exactly_its_own_score(kind, metric):
    problem = problem_of(*mixed_table(kind), metric=metric)
    fitted = fit_member(problem, PAIR[0])
    assert score_candidate(problem, Candidate(PAIR[:1], UNTOUCHED), [fitted]).score == fitted.score


@pytest.mark.parametrize("role", ["groups", "order"])
@pytest.mark.parametrize("classes", [True, False])
def test_a_flexible_meta_learner_does_not_trust_what_it_memorised_of_a_group(classes, role):
    rng, group = np.random.default_rng(0), ROWS // 15
    X, y = pd.DataFrame(rng.normal(size=(80, 6))[group]), rng.normal(size=80)[group]
    X += rng.normal(0, 0.01, X.shape)
    problem = problem_of(
        X, y > 0 if classes else y, metric="log_loss" if classes else None, **{role: group}
    )
    blind = np.tile(problem.objective.constant(problem.data.y[TRAIN]), (len(ROWS), 1))
    meta = Candidate(PAIR[:1], "lightgbm", {"rounds": 100, "learning_rate": 0.2}, passthrough=True)
    found = predicted(problem, meta, [blind])
    assert problem.score(TEST, found) < 1.08 * problem.score(TEST, blind[TEST])


def test_the_recipe_of_a_searched_stack_learns_from_sorted_rows(search):
    X, y = mixed_table("regression")
    stack = search(
        X, y, {"slots": {"decision_tree": {"start": {"max_depth": 6}}}}, trials=1
    ).model.stack_
    assert not hasattr(stack, "train_meta_features_")
    by_target = y.argsort()
    again = clone(stack).fit(X.iloc[by_target], y.iloc[by_target])
    assert np.corrcoef(again.train_meta_features_.iloc[:, 0], y.iloc[by_target])[0, 1] > 0.7


def test_a_quantile_search_and_its_recipe_give_quantiles_that_hold(search):
    (X, y), (new, truth) = mixed_table("regression", 600), mixed_table("regression", 2_000, 1)
    space = {"slots": {"linear": {}, "knn": {}}, "meta_learners": {"nonnegative": {}, "ridge": {}}}
    model = search(X, y, space, quantiles=(0.1, 0.5, 0.9), trials=3).model
    for fitted in (model, clone(model).fit(X, y)):
        quantiles = fitted.predict_quantiles(new)
        below = (truth.to_numpy()[:, None] <= quantiles).mean(axis=0)
        assert below == pytest.approx([0.1, 0.5, 0.9], abs=0.07)
        assert (np.diff(quantiles) >= 0).all()
        np.testing.assert_allclose(fitted.predict(new), quantiles[:, 1])


@pytest.mark.parametrize(
    ("kind", "estimator"), [("binary", LogisticRegression(C=0.3)), ("regression", Ridge(alpha=3))]
)
def test_an_estimator_instance_is_a_meta_learner_with_its_own_settings(search, kind, estimator):
    problem = problem_of(*mixed_table(kind))
    built = get_meta_learner(adopt(estimator)).build(problem.objective, {"tol": 0.01})
    assert built.estimator.get_params() == estimator.get_params() | {"tol": 0.01, "random_state": 0}

    space = {"slots": {"linear": {}, "knn": {}}, "meta_learners": {"mine": {"learner": estimator}}}
    trials = search(*mixed_table(kind), space, trials=2).trials
    assert type(estimator).__name__ in {trial.candidate.meta_learner for trial in trials}
    assert not any(trial.error for trial in trials)


def test_votes_are_calibrated_though_they_reach_zero_and_one():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, len(ROWS))
    problem = problem_of(pd.DataFrame({"a": rng.normal(size=len(ROWS))}), y, metric="log_loss")
    outputs = [np.eye(2)[y ^ (rng.random(len(ROWS)) < 0.2)] for _ in range(3)]
    members = (*PAIR, member_of("svm"))
    found = predicted(problem, Candidate(members, "vote"), outputs)
    two_to_one = sum(outputs)[TEST, 1] == 2
    assert found[two_to_one, 1].mean() == pytest.approx(0.8, abs=0.15)
