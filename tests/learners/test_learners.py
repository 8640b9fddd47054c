"""One contract for every learner."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from tables import KINDS, fit_member, member_of, mixed_table, problem_of

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners import LEARNERS
from autostack.learners.gaussian_process import GaussianProcess
from autostack.learners.mlp import MLP
from autostack.model.fit import Fit
from autostack.model.members import MemberClassifier
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective

QUICK = {
    "lightgbm": {"learning_rate": 0.3, "min_child_samples": 5},
    "xgboost": {"learning_rate": 0.3},
    "catboost": {"iterations": 20, "learning_rate": 0.3, "depth": 3},
    "hist_gradient_boosting": {"max_iter": 10, "learning_rate": 0.3, "min_samples_leaf": 5},
    "adaboost": {"n_estimators": 8},
    "random_forest": {"n_estimators": 10},
    "extra_trees": {"n_estimators": 10},
    "decision_tree": {"min_samples_leaf": 8},
    "gaussian_process": {"steps": 8},
    "mlp": {"width": 16, "learning_rate": 0.03},
    "qda": {"shrinkage": 0.3},
}
CASES = [
    pytest.param(
        member_of(name, **QUICK.get(name, {})),
        kind,
        id=f"{name}-{kind}",
    )
    for name, learner in LEARNERS.items()
    if learner.family != "pretrained"  # see test_foundation.py
    for kind in KINDS
    if ("regression" if kind == "regression" else "classification") in learner.tasks
]
RECIPES = [
    member_of("lightgbm", learning_rate=0.3, crosses=4, target_encode=True, log_target=True),
    member_of("linear", splines=4, scaling="quantile", target_encode=True),
    member_of("gaussian_process", steps=5, metric="full", smoothness=2.5, scaling="log"),
    member_of("mlp", width=16, learning_rate=0.03, activation="relu", dropout=0.1, input_noise=0.1),
    member_of("mlp", width=16, learning_rate=0.03, pairs=3, pair_bins=4),
    member_of("mlp", width=16, learning_rate=0.03, waves=4, solver="soap", residual=True),
    member_of("extra_trees", n_estimators=10, encoding="dense", projections=3),
    member_of("lightgbm", learning_rate=0.3, fair_c=0.5, pairs=20),
    member_of("lightgbm", learning_rate=0.3, linear_tree=True),
    member_of("gaussian_process", steps=5, batch_size=40, neighbours=10),
]
CASES += [pytest.param(m, k, id=f"{m.learner}-recipe-{k}") for m in RECIPES for k in KINDS]


def with_other_labels(problem, rows):
    y = problem.data.y.copy()
    y[rows] = np.roll(y[rows], 7)
    return replace(problem, data=replace(problem.data, y=y))


@pytest.mark.parametrize(("member", "kind"), CASES)
def test_an_outer_folds_labels_change_nothing_in_its_view(member, kind):
    problem = problem_of(*mixed_table(kind))
    before = fit_member(problem, member)
    after = fit_member(with_other_labels(problem, problem.plan.rows(1)), member)
    np.testing.assert_array_equal(before.view(1), after.view(1))
    assert not np.array_equal(before.view(0), after.view(0))


@pytest.mark.parametrize(("member", "kind"), CASES)
def test_learns_and_predicts_each_row_alone_also_after_pickling(member, kind):
    problem = problem_of(*mixed_table(kind, rows=300))
    training, held = np.arange(200), np.arange(200, 300)
    rows = problem.rows(training)
    fit = Fit(member.learner, member.params, member.recipe, problem.objective, 0, rows)
    fit.advance(15)
    X, loss = problem.data.X, problem.loss
    predicted = fit.finish().predict(X[held])

    naive = np.broadcast_to(predicted.mean(axis=0), predicted.shape)
    assert problem.score(held, predicted, metric=loss) < problem.score(held, naive, metric=loss)
    if kind != "regression":
        np.testing.assert_allclose(predicted.sum(axis=1), 1)
    reloaded = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(reloaded.predict(X[held[3:4]]), predicted[3:4], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("member", "kind"), [c for c in CASES if c.values[1] == "multiclass"])
def test_a_class_that_a_fit_never_saw_keeps_its_column(member, kind):
    X, y = mixed_table("binary", rows=60)
    y.iloc[0] = "one of a kind"
    X["almost empty"] = [1.5, 2.5] + [np.nan] * 58
    views = fit_member(problem_of(X, y), member).views
    assert views.shape[2] == 3
    assert np.isfinite(views).all()


def test_an_outer_folds_rows_change_none_of_its_inner_predictions():
    problem = problem_of(*mixed_table("binary"))
    values = problem.data.X.values.copy()
    values[problem.plan.rows(0), :2] *= 50
    moved = replace(problem, data=replace(problem.data, X=replace(problem.data.X, values=values)))
    member, inner = RECIPES[1], problem.plan.inner_rows(0)
    before, after = (fit_member(each, member).view(0)[inner] for each in (problem, moved))
    np.testing.assert_array_equal(before, after)


def test_free_text_is_learned_from():
    rng = np.random.default_rng(0)
    filler = [f"word{letter}{other}" for letter in "abcdef" for other in "ghijkl"]
    y = rng.choice(["delighted", "furious"], 200)
    X, _ = mixed_table("binary", rows=200)
    X["review"] = [" ".join([*rng.choice(filler, 8), mood]) for mood in y]
    assert fit_member(problem_of(X, y), member_of("linear")).score > 0.95


def test_local_experts_predict_as_well_as_one_process(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_200, 2)).astype(np.float32)
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, len(X))

    def error():
        process = GaussianProcess({"steps": 10}, 0)
        process.fit(CodedRows(X[:1_000], y[:1_000]), np.zeros(0))
        return len(process.experts), np.std(process.predict(X[1_000:])[:, 0] - y[1_000:])

    _, whole = error()
    monkeypatch.setattr("autostack.learners.gaussian_process.EXPERT_ROWS", 250)
    experts, split = error()
    assert experts > 3
    assert split < 1.1 * whole < 0.2


def test_clumped_batches_find_detail_that_scattered_ones_take_for_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2_500, 2)).astype(np.float32)
    y = X[:, 0] + np.sin(25 * X[:, 0]) * np.sin(25 * X[:, 1])

    def error(neighbours):
        process = GaussianProcess({"batch_size": 40, "neighbours": neighbours}, 0)
        process.fit(CodedRows(X[:2_000], y[:2_000]), np.zeros(0))
        return np.std(process.predict(X[2_000:])[:, 0] - y[2_000:])

    assert error(10) < 0.7 * error(1)


def test_copies_of_rows_are_not_taken_for_a_lack_of_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3)).astype(np.float32)
    y = X[:, 0] + rng.normal(0, 1, len(X))
    copied = np.append(np.arange(600), np.arange(600) % 10)

    def noise(rows):
        process = GaussianProcess({"batch_size": 100, "neighbours": 20}, 0)
        process.fit(CodedRows(X[rows], y[rows]), np.zeros(0))
        return process.noise

    assert noise(copied) > noise(np.arange(600)) / 3


def error_of_network(X, y, epochs, **params):
    network = MLP({"width": 32, "activation": "relu", "learning_rate": 0.01} | params, 0)
    network.fit(CodedRows(X[500:], y[500:]), np.zeros(0))
    for _ in range(epochs):
        network.advance()
    return np.std(network.predict(X[:500])[:, 0] - y[:500])


def test_waves_let_a_network_follow_sharp_changes():
    X = np.random.default_rng(0).uniform(-2, 2, (2_500, 3)).astype(np.float32)
    y = np.sign(np.sin(6 * X[:, 0]))
    assert error_of_network(X, y, 10, waves=16) < 0.5 * error_of_network(X, y, 10)


def test_soap_soon_finds_a_small_difference_between_correlated_columns():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2_500, 1)) + rng.normal(0, 0.03, (2_500, 6))).astype(np.float32)
    y = (X[:, 0] - X[:, 1]) / 0.04
    assert error_of_network(X, y, 5, solver="soap") < 0.7 * error_of_network(X, y, 5)


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "mlp"])
def test_a_fit_finishes_at_its_last_mark(learner):
    problem = problem_of(*mixed_table("multiclass"))
    X, rows = problem.data.X, problem.rows(np.arange(180))
    fit = Fit(learner, {}, {}, problem.objective, 0, rows)
    fit.advance(10)
    fit.mark()
    marked = fit.predict(X)
    fit.advance(30)
    member = MemberClassifier.from_fits([fit.finish()])
    assert member.rounds == 10
    np.testing.assert_allclose(member.predict_proba(X), marked, atol=1e-5)


@pytest.mark.parametrize("n_classes", [0, 2, 6])
@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 9}, {"min_samples_split": 999}])
def test_a_stored_forest_predicts_as_scikit_learn_does_in_less_space(n_classes, params):
    X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    y = (X[:, 0] * 9).astype(int) % n_classes if n_classes else X[:, 0] * X[:, 1]
    X[::7, 1] = np.nan
    rows = CodedRows(X[:300], y[:300], n_classes=n_classes)
    forest = LEARNERS["random_forest"]({"n_estimators": 5, **params}, 0)
    forest.fit(rows, np.zeros(0))
    whole = forest.build(rows).fit(rows.X, rows.y)
    expected = whole.predict_proba(X) if n_classes else whole.predict(X)[:, None]
    np.testing.assert_allclose(forest.trees.mean(X), expected, atol=1e-6)
    assert len(pickle.dumps(forest)) < len(pickle.dumps(whole)) / 3


@pytest.mark.parametrize("params", [{"max_depth": -1}, {"max_depth": 0}, {"max_depth": None}])
def test_a_tree_with_no_depth_limit_costs_what_a_usual_one_does(params):
    shape, booster = Shape(5_000, 2_000, Objective()), LEARNERS["lightgbm"]
    assert booster.cost(shape, params) == booster.cost(shape, {}) > 0


def test_sparse_columns_cost_a_booster_little_and_do_not_hurry_it():
    booster, rng = LEARNERS["lightgbm"], np.random.default_rng(0)
    dense, bits = (
        Shape.of(Matrix(values, np.zeros(500, int), ()), 3_000, Objective())
        for values in (rng.random((200, 500)), 1.0 * (rng.random((200, 500)) < 0.03))
    )
    assert booster.cost(bits, {}) < booster.cost(dense, {}) / 10
    assert booster.defaults(bits)["learning_rate"] < booster.defaults(dense)["learning_rate"] / 1.5


def test_catboost_takes_the_aliases_of_what_is_set_for_it():
    params = {"n_estimators": 3, "random_seed": 1, "silent": True}
    member = MemberClassifier("catboost", params).fit(np.eye(4), [0, 1, 0, 1])
    assert member.fits_[0].learner.model.tree_count_ == 3


@pytest.mark.parametrize(
    "learner", ["lightgbm", "xgboost", "mlp", "gaussian_process", "extra_trees"]
)
def test_threads_that_predict_at_once_agree(learner):
    X = np.random.default_rng(0).normal(size=(2_000, 3))
    member = MemberClassifier(learner, QUICK[learner], 60).fit(X[:150], X[:150, 0] > X[:150, 1])
    with ThreadPoolExecutor(4) as threads:
        for answer in threads.map(member.predict_proba, [X] * 12):
            np.testing.assert_array_equal(answer, member.predict_proba(X))
