"""Every learner that says so keeps monotone columns, and so does a whole delivered model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from autostack import AutoStackClassifier, AutostackError
from autostack.learners import LEARNERS
from autostack.model.fit import Fit
from autostack.nesting.problem import pose_problem
from autostack.table.dataset import prepare

PROMISE = {"increasing": ["debt"], "decreasing": ["income"]}
FAR = np.array([*np.geomspace(1e3, 1e6, 16), 1e29, 1e40, np.inf])
VALUES = np.unique([*np.linspace(-4, 4, 33), *np.arange(0, 101, 2), *FAR, *-FAR])
EVERY_STEP = {"codes": True, "crosses": 6, "pairs": 4, "pair_bins": 4, "words": 20}
DENSE = {"encoding": "dense", "splines": 6, "projections": 2}
PARAMS = {
    "lightgbm": {"learning_rate": 0.3, "min_child_samples": 3, "linear_tree": True},
    "xgboost": {"learning_rate": 0.3},
    "catboost": {"learning_rate": 0.3, "depth": 4},
    "hist_gradient_boosting": {"max_iter": 8, "min_samples_leaf": 3, "loss": "absolute_error"},
    "random_forest": {"n_estimators": 5},
    "extra_trees": {"n_estimators": 5},
    "mlp": {"width": 16, "learning_rate": 0.05, "waves": 4, "activation": "silu", "residual": True},
}
ALLOWED = [name for name, learner in LEARNERS.items() if learner.takes_monotone]


def loans(rows=300, classes=False):
    """Make a table whose target goes up and down with both columns, and more so in one region."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(size=rows),
            "debt": rng.normal(size=rows).round(1),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "income": rng.integers(0, 100, rows).astype(float),
            "years": rng.lognormal(size=rows),
        }
    )
    bumps = np.sin(4 * X["debt"]) + np.cos(X["income"] / 7) + X["debt"] * X["age"]
    risk = X["debt"] - X["income"] / 30 + X["age"] + bumps * (1 + (X["region"] == "east"))
    risk += rng.normal(size=rows) * np.exp(-X["debt"].clip(-1, 1))
    X = X.mask(rng.random(X.shape) < 0.1)
    return X, np.where(risk > 0, "bad", "good") if classes else np.exp(risk / 5)


def steps(predict, X, column):
    """Return each change in some rows' predictions, as one column goes through `VALUES`."""
    swept = X.loc[X.index[:25].repeat(len(VALUES))].assign(**{column: np.tile(VALUES, 25)})
    return np.diff(np.reshape(predict(swept), (25, len(VALUES), -1)), axis=1)


def assert_monotone(predict, X):
    for column, sign in {"debt": 1, "income": -1}.items():
        changes = sign * steps(predict, X, column)
        assert changes.min() > -1e-9, column
        assert changes.max() > 0, column


def fitted(learner, switches, X, y, order=None, **scoring):
    data = prepare(X, y, order=order, **PROMISE)
    problem = pose_problem(data, folds=3, **scoring)
    rows = problem.rows(np.arange(len(y)))
    fit = Fit(learner, PARAMS.get(learner, {}), switches, problem.objective, 0, rows)
    fit.advance(12)
    fit = pickle.loads(pickle.dumps(fit.finish()))
    columns = slice(None) if data.task.positive is None else data.task.positive
    return lambda table: fit.predict(data.encoder.transform(table))[:, columns]


@pytest.mark.parametrize("switches", [{}, EVERY_STEP | DENSE], ids=["plain", "derived"])
@pytest.mark.parametrize("classes", [False, True], ids=["regression", "binary"])
@pytest.mark.parametrize("learner", ALLOWED)
def test_a_learner_keeps_the_promise(learner, classes, switches):
    if not classes and "regression" not in LEARNERS[learner].tasks:
        pytest.skip("It only classifies.")
    X, y = loans(classes=classes)
    assert_monotone(fitted(learner, switches | {"log_target": not classes}, X, y), X)


@pytest.mark.parametrize(
    "scoring",
    [{"metric": "mae"}, {"metric": "mape"}, {"metric": "tweedie"}, {"quantiles": (0.1, 0.5, 0.9)}],
    ids=str,
)
@pytest.mark.parametrize(
    "learner", [name for name in ALLOWED if LEARNERS[name].takes_loss] + ["linear"]
)
def test_the_promise_holds_under_any_loss(learner, scoring):
    X, y = loans()
    if learner == "catboost" and "quantiles" in scoring:
        with pytest.raises(AutostackError, match="cannot keep columns monotone"):
            fitted(learner, {}, X, y, **scoring)
    else:
        assert_monotone(fitted(learner, {}, X, y, **scoring), X)


@pytest.mark.parametrize("scaling", ["log", "quantile", "sparse"])
def test_the_promise_holds_under_any_scaling(scaling):
    X, y = loans()
    X["debt"] = X["debt"].where(X["debt"] > 0.7, 0)
    assert_monotone(fitted("linear", {"scaling": scaling, "top_columns": 1}, X, y), X)


def test_a_zero_beside_words_is_not_taken_for_a_missing_value():
    X, y = loans()
    X.insert(0, "note", [f"called about loan {row} on day {row % 7}" for row in range(len(X))])
    X["debt"] = X["debt"].round()
    assert_monotone(fitted("xgboost", {"words": 20}, X, y + 5 * (X["debt"] == 0)), X)


def test_a_table_may_have_only_monotone_columns():
    X, y = loans()
    X = X[["debt", "income"]]
    assert_monotone(fitted("extra_trees", EVERY_STEP | DENSE, X, y), X)


@pytest.mark.parametrize("slope", [1, -1])
def test_a_trend_is_followed_only_in_the_promised_direction(slope):
    X, y = loans()
    X["debt"] = np.linspace(0, 4, len(X))
    predict = fitted("lightgbm", {"trend": True}, X, y + slope * X["debt"], order="debt")
    changes = steps(predict, X, "debt")
    assert changes.min() > -1e-9
    assert changes[:, VALUES[:-1] >= 4].any() == (slope > 0)


def test_the_promise_holds_through_a_preprocessor(search):
    def add_ratio(table):
        return table.assign(ratio=table["debt"].clip(lower=0) / table["income"].clip(lower=1))

    X, y = loans()
    promise = PROMISE | {"increasing": ["debt", "ratio"]}
    model = search(X, y, trials=1, preprocessor=add_ratio, **promise).model
    assert_monotone(lambda table: model.predict(model.encode(table)), X)


def test_a_learner_that_makes_no_promise_is_not_fitted():
    with pytest.raises(AutostackError, match="knn cannot keep columns monotone"):
        fitted("knn", {}, *loans())


SPACE = {
    "slots": {
        "lightgbm": {"start": {"learning_rate": 0.3, "linear_tree": True}},
        "linear": {"start": {"splines": 6}},
        "knn": {},
    },
    "meta_learners": {"lightgbm": {}, "nonnegative": {}, "average": {}},
    "passthrough": [True],
}


@pytest.mark.parametrize("positive", ["bad", "good", None])
def test_a_delivered_model_keeps_the_promise_and_so_does_a_new_fit_of_it(search, positive):
    X, y = loans(150, classes=positive is not None)
    if positive == "good":
        y = np.where(y == "bad", "good", "bad")
    # The model would otherwise predict these rows by the labels of their copies.
    X, y = pd.concat([X.round()] * 3, ignore_index=True), np.tile(y, 3)
    result = search(X, y, SPACE, trials=3, positive=positive, **PROMISE)
    model = result.model

    def predict(table):
        if positive is None:
            return model.predict(model.encode(table))
        return model.predict_proba(model.encode(table))[:, model.positive]

    assert_monotone(predict, X)
    assert model.monotonic_ == {"debt": 1, "income": -1}
    assert "Left out knn, which cannot keep columns monotone." in [
        n.message for n in result.notices
    ]
    assert not any("linear_tree" in member.params for member in result.served.members)
    model.fit(X[:150], y[:150])
    assert_monotone(predict, X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"increasing": ["dept"]}, "no column 'dept'. Did you mean 'debt'"),
        ({"increasing": ["region"]}, "'region' cannot be monotone, as it is read as a category"),
        ({"increasing": ["debt"], "drop": ["debt"]}, r"not a feature \(dropped\)"),
        ({"increasing": ["debt"], "decreasing": ["Debt"]}, "both increasing and decreasing"),
        (PROMISE | {"include": ["knn"]}, "no slot .* Left out knn"),
        (PROMISE | {"include": ["knn"], "learners": {"mine": GaussianNB()}}, "Left out .*mine"),
        (PROMISE | {"space": SPACE | {"meta_learners": {"mlp": {}}}}, "no meta-learner .* mlp"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(search, options, cause):
    with pytest.raises(AutostackError, match=cause):
        search(*loans(classes=True), **{"space": SPACE} | options)


def test_three_classes_have_no_direction():
    X, y = loans()
    with pytest.raises(AutostackError, match="two classes, and there are 3"):
        prepare(X, pd.qcut(y, 3, labels=list("abc")), **PROMISE)


@pytest.mark.parametrize("monotonic", [{"debt": 2}, {"debt": "up"}, [1, 0], "debt"])
def test_a_direction_is_one_or_minus_one(monotonic):
    with pytest.raises(AutostackError, match="a 1 or a -1"):
        AutoStackClassifier(monotonic=monotonic).fit(*loans(classes=True))
