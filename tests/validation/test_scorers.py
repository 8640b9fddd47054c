"""Metrics that the user brings."""

import json
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk
from validation.test_metrics import TASKS, sample

from autostack import AutostackError
from autostack.validation.choosing import get_metric, metric_from_dict
from autostack.validation.metrics import METRICS
from autostack.validation.objective import Objective
from autostack.validation.task import Task

PRICES = np.random.default_rng(0).lognormal(5, 1, 300)


def cost(y_true, y_pred):
    return 10 * np.sum((y_true == 1) & (y_pred == 0)) + np.sum((y_true == 0) & (y_pred == 1))


def pinball(y_true, y_pred):
    return np.mean(np.maximum(0.8 * (y_true - y_pred), 0.2 * (y_pred - y_true)))


@pytest.mark.parametrize(
    "task",
    [
        TASKS["binary"],
        Task("binary", np.array(["no", "yes"]), positive=1),
        Task("binary", np.array([1, 2]), positive=1),
    ],
)
@pytest.mark.parametrize(
    ("scorer", "ours"),
    [
        (sk.make_scorer(sk.recall_score), "recall"),
        (sk.get_scorer("average_precision"), "average_precision"),
        (sk.precision_score, "precision"),
        (partial(sk.fbeta_score, beta=2), "fbeta"),
        (lambda y, p: np.mean(y == p), "accuracy"),
        (lambda y, p: sk.roc_auc_score(y, p), "roc_auc"),
        (sk.log_loss, "log_loss"),
        (lambda y, p: np.mean((y - p) ** 2), "brier"),
        (lambda model, X, y: sk.accuracy_score(y, model.predict(X)), "accuracy"),
        (lambda model, X, y: sk.log_loss(y, model.predict_proba(X)), "log_loss"),
    ],
)
def test_it_knows_the_positive_class_and_gets_its_threshold(scorer, ours, task):
    y, predicted, _ = sample(task)
    metric, known = get_metric(scorer, task), METRICS[ours]
    assert (metric.on_labels, metric.greater_is_better) == (
        known.on_labels,
        known.greater_is_better,
    )
    assert metric(task, y, predicted, None, 0.3) == pytest.approx(
        known(task, y, predicted, None, 0.3)
    )


def test_a_cost_written_for_ones_and_zeros_serves_text_labels():
    task = TASKS["binary"]
    metric, missed = get_metric(cost, task), np.array([[0, 1.0], [0, 1.0]])
    assert metric(task, np.array([0, 1]), missed) == 10
    assert metric.on_labels
    assert not metric.greater_is_better


@pytest.mark.parametrize(
    ("scorer", "objective"),
    [
        ("neg_mean_absolute_error", Objective(loss="absolute")),
        (sk.mean_absolute_percentage_error, Objective(loss="absolute", relative=True)),
        (sk.r2_score, Objective()),
        ("neg_mean_squared_log_error", Objective(log1p=True)),
        ("neg_mean_poisson_deviance", Objective(loss="poisson")),
        ("neg_median_absolute_error", Objective(loss="absolute")),
        ("explained_variance", Objective()),
        (pinball, Objective(loss="pinball", quantiles=(0.8,))),
        (
            sk.make_scorer(sk.mean_pinball_loss, alpha=0.9, greater_is_better=False),
            Objective(loss="pinball", quantiles=(0.9,)),
        ),
        (lambda y, p: np.corrcoef(y, p)[0, 1], Objective()),
    ],
)
def test_a_regression_is_trained_for_the_loss_that_it_behaves_like(scorer, objective):
    assert get_metric(scorer, TASKS["regression"], PRICES).objective == objective


@pytest.mark.parametrize("kind", TASKS)
def test_it_shows_its_own_error(kind):
    def broken(y_true, y_pred):
        raise ValueError("no exchange rate")

    with pytest.raises(AutostackError, match="broken raised ValueError: no exchange rate"):
        get_metric(broken, TASKS[kind])


def test_functions_are_told_apart_by_what_they_do():
    def key(tolerance):
        return get_metric(lambda y, p: np.mean(abs(y - p) < tolerance), TASKS["regression"]).key

    assert key(1_000) == key(1_000) != key(2_000)


@pytest.mark.parametrize(
    ("asked", "quantiles"),
    [("tweedie_1.2", None), (None, [0.9]), ("neg_max_error", None), (pinball, None)],
)
def test_a_metric_is_data_that_loads_code_only_to_score(asked, quantiles):
    task, loads = TASKS["regression"], []
    metric = get_metric(asked, task, PRICES, quantiles)
    data = json.loads(json.dumps(metric.to_dict()))
    stored = metric_from_dict(data, task, lambda: loads.append(1) or metric.scorer)
    assert (stored.key, stored.error(2), stored.objective) == (
        metric.key,
        metric.error(2),
        metric.objective,
    )
    assert stored.to_dict() == metric.to_dict()
    assert not loads
    y, predicted, _ = sample(task)
    for again in (stored, get_metric(stored, task, PRICES)):
        assert (again.key, again(task, y, predicted)) == (metric.key, metric(task, y, predicted))


def test_a_scorer_that_reads_features_is_refused_and_not_given_other_numbers():
    with pytest.raises(AutostackError, match="cannot read X"):
        get_metric(lambda model, X, y: X[:, 0] @ (model.predict(X) == y), TASKS["binary"])
