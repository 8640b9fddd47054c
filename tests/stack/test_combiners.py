from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_squared_error

from autostack import AutostackError
from autostack.stack import (
    AverageRegressor,
    DynamicClassifier,
    DynamicRegressor,
    GreedyClassifier,
    GreedyRegressor,
    NonNegativeClassifier,
    NonNegativeRegressor,
    VoteClassifier,
)
from autostack.stack.meta_model import Layout
from autostack.stack.solvers import BIAS_PENALTY


def probabilities(n_classes, rows=400):
    """Four members, from good to misleading, as (rows, members, classes), and the labels."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, n_classes)) * 2
    y = (signal + rng.gumbel(size=signal.shape) + np.arange(n_classes) / 2).argmax(axis=1)
    logits = [s * signal + rng.normal(size=signal.shape) for s in (1, 0.8, 0.1, -1)]
    return softmax(np.stack(logits, axis=1), axis=2), y


def fit(combiner, proba, y, **arguments):
    return combiner.fit(proba.reshape(len(y), -1), y, layout=Layout(*proba.shape[1:]), **arguments)


def values(rows=400):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=rows) * 10
    X = np.column_stack([s * signal + rng.normal(size=rows) for s in (1, 0.9, 0.1, -1)])
    return X, signal + 5 + rng.normal(size=rows)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_non_negative_classifier_finds_the_optimum_of_a_general_solver(n_classes):
    proba, y = probabilities(n_classes)
    weights = np.random.default_rng(1).uniform(0, 2, len(y))
    logs = np.log(np.maximum(proba, 1e-5))

    def loss(point):
        w, b = point[:4], point[4:]
        rows = log_softmax(np.einsum("nmk,m->nk", logs, w) + b, axis=1)[np.arange(len(y)), y]
        return -rows @ weights / weights.mean() + 3 * (w @ w + BIAS_PENALTY * b @ b) / 2

    bounds = [(0, None)] * 4 + [(None, None)] * n_classes
    best = minimize(loss, np.zeros(4 + n_classes), bounds=bounds, tol=1e-13).x
    found = fit(NonNegativeClassifier(shrinkage=3), proba, y, sample_weight=weights)
    assert_allclose(np.r_[found.weights_, found.intercept_], best, atol=1e-4)
    assert found.weights_[3] == 0
    expected = softmax(np.einsum("nmk,m->nk", logs, best[:4]) + best[4:], axis=1)
    assert_allclose(found.predict_proba(proba.reshape(len(y), -1)), expected, atol=1e-3)


def test_a_rare_class_rules_out_the_bias():
    proba, y = probabilities(3)
    y[np.flatnonzero(y == 0)[4:]] = 1
    assert not fit(NonNegativeClassifier(), proba, y).intercept_.any()


@pytest.mark.parametrize("shrinkage", [0, 2])
def test_certain_and_duplicate_members_give_finite_probabilities(shrinkage):
    y = np.arange(60) % 3
    right, wrong = np.eye(3)[y], np.eye(3)[(y + 1) % 3]
    proba = np.stack([right, right, wrong, np.full((60, 3), 1 / 3)], axis=1)
    found = fit(NonNegativeClassifier(shrinkage), proba, y)
    assert log_loss(y, found.predict_proba(proba.reshape(60, -1))) < 0.01
    assert found.weights_[3] == 0


def test_light_members_are_dropped_and_the_rest_fitted_again():
    proba, y = probabilities(3)
    full = fit(NonNegativeClassifier(), proba, y).weights_
    assert 0 < full[2] / full.sum() < 0.2
    pruned = fit(NonNegativeClassifier(min_weight=0.2), proba, y).weights_
    assert_allclose(pruned, [*fit(NonNegativeClassifier(), proba[:, :2], y).weights_, 0, 0])
    assert np.count_nonzero(fit(NonNegativeClassifier(min_weight=1), proba, y).weights_) == 1


def test_without_shrinkage_the_regressor_is_non_negative_least_squares():
    X, y = values()
    weights = np.random.default_rng(1).uniform(0, 2, len(y))
    ours = NonNegativeRegressor(shrinkage=0).fit(X, y, weights)
    assert_allclose(ours.predict(X), LinearRegression(positive=True).fit(X, y, weights).predict(X))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_regressor_does_not_depend_on_the_targets_units(scale):
    X, y = values()
    moved = NonNegativeRegressor().fit((X + 1e4) * scale, (y + 1e4) * scale)
    assert_allclose(moved.weights_, NonNegativeRegressor().fit(X, y).weights_, atol=1e-7)


def test_the_regressor_tells_highly_correlated_members_apart():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300) * 1000
    X = y[:, None] + rng.normal(size=(300, 4)) * [1, 10, 10, 1e12]
    assert NonNegativeRegressor().fit(X, y).weights_[0] > 0.93


def test_one_far_miss_costs_a_good_member_less_under_robust_weights():
    rng = np.random.default_rng(0)
    y = rng.normal(size=400) * 10
    X = y[:, None] + rng.normal(size=(400, 2)) * [0.5, 1]
    X[0, 0] += 40
    plain, robust = (NonNegativeRegressor(robust=on).fit(X, y) for on in (False, True))
    assert robust.weights_[0] > 1.5 * plain.weights_[0]
    assert_allclose(robust.predict(X).mean(), y.mean())


def test_a_constant_target_is_predicted_by_the_intercept():
    X = np.full((10, 2), 3.0)
    assert_allclose(NonNegativeRegressor().fit(X, np.full(10, 7.0)).predict(X), 7)


def plain_greedy(loss, steps):
    counts, history = np.zeros(4), []
    for step in range(steps):
        counts = min(counts + np.eye(4), key=lambda tried: loss(tried / tried.sum()))
        history.append(counts / (step + 1))
    return min(history, key=loss)


def test_greedy_selection_equals_a_plain_loop():
    weights = np.random.default_rng(1).uniform(0, 2, 400)
    proba, labels = probabilities(3)
    expected = plain_greedy(lambda w: log_loss(labels, w @ proba, sample_weight=weights), 9)
    assert_allclose(
        fit(GreedyClassifier(9), proba, labels, sample_weight=weights).weights_, expected
    )
    X, y = values()
    expected = plain_greedy(lambda w: mean_squared_error(y, X @ w, sample_weight=weights), 9)
    assert_allclose(GreedyRegressor(9).fit(X, y, weights).weights_, expected)


def test_hard_votes_are_shares_and_ties_ignore_the_order_of_classes():
    X = [[0.4, 0.9], [0.1, 0.6], [1, 0], [0, 1], [0.6, 0.7]]
    vote = VoteClassifier("hard").fit(X, ["a", "b", "a", "b", "a"])
    assert vote.predict(X).tolist() == ["b", "a", "b", "a", "b"]
    assert_allclose(vote.predict_proba(X)[:, 1], [0.5, 0.5, 0.5, 0.5, 1])


@pytest.mark.parametrize("method", ["best", "weighted"])
def test_dynamic_selection_follows_the_local_expert(method):
    rng = np.random.default_rng(0)
    place, y = rng.uniform(-1, 1, 600), rng.integers(0, 2, 600)
    left = np.where(place < 0, y, 1 - y)
    # The last column would drown the place, were the features not standardised.
    X = np.column_stack([left, 1 - left, place, rng.normal(size=600) * 1e6])
    for combiner, layout in [
        (DynamicClassifier(7, method), Layout(2, 2, "first")),
        (DynamicRegressor(7, method), Layout(2)),
    ]:
        combiner.fit(X[:400], y[:400], layout=layout)
        assert np.mean(combiner.predict(X[400:]).round() == y[400:]) > 0.93


def test_dynamic_selection_ignores_rows_without_weight():
    X, y = values(40)
    weights = np.arange(40) < 10
    weighted = DynamicRegressor().fit(X, y, weights)
    assert_allclose(weighted.predict(X), DynamicRegressor().fit(X[:10], y[:10]).predict(X))


@pytest.mark.parametrize(
    ("combiner", "message"),
    [
        (VoteClassifier("sofft"), "Did you mean 'soft'"),
        (VoteClassifier(weights=[1, 2, 3]), "one number per member: 2, not 3"),
        (AverageRegressor([1, -1]), "non-negative"),
        (GreedyRegressor(0), "steps"),
        (NonNegativeRegressor(-1), "shrinkage"),
        (DynamicClassifier(method="ola"), "method"),
    ],
)
def test_bad_parameters_are_named(combiner, message):
    with pytest.raises(AutostackError, match=message):
        combiner.fit([[0.1, 0.2], [0.8, 0.7]], [0, 1])


@pytest.mark.parametrize("combiner", [NonNegativeClassifier(shrinkage=50), GreedyClassifier()])
def test_rows_that_come_again_count_once(combiner):
    proba, y = probabilities(3)
    X, layout = proba.reshape(len(y), -1), Layout(proba.shape[1], 3)
    once = combiner.fit(X, y, layout=layout).weights_
    combiner.fit(np.tile(X, (4, 1)), np.tile(y, 4), layout=replace(layout, repeats=4))
    assert_allclose(combiner.weights_, once, atol=1e-4)


@pytest.mark.parametrize(("signal", "is_stronger"), [(0.5, True), (30, False)])
def test_a_penalty_by_noise_is_stronger_on_noisy_labels_and_weaker_on_clean_ones(
    signal, is_stronger
):
    rng = np.random.default_rng(0)
    odds = signal * rng.normal(size=300)
    y = rng.logistic(size=300) < odds
    X = 1 / (1 + np.exp(-0.3 * (odds[:, None] + rng.normal(size=(300, 4)))))
    plain, by_noise = (NonNegativeClassifier(10, by_noise=on).fit(X, y) for on in (False, True))
    assert (by_noise.weights_.sum() < plain.weights_.sum()) == is_stronger
    assert not np.allclose(by_noise.weights_, plain.weights_, rtol=0.05)
