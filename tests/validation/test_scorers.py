"""Metrics that the user brings."""

import json
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk
from tables import mixed_table
from validation.test_metrics import TASKS, sample

from autostack import AutostackError, CustomMetric
from autostack.validation.metrics import METRICS
from autostack.validation.objective import Objective
from autostack.validation.scorers import get_metric, metric_from_dict
from autostack.validation.task import Task


def metric_for(asked, kind, quantiles=None):
    return get_metric(asked, TASKS[kind], sample(TASKS[kind])[0], quantiles)


def cost(y_true, y_pred):
    return 10 * np.sum((y_true == 1) & (y_pred == 0)) + np.sum((y_true == 0) & (y_pred == 1))


def stock_cost(y_true, y_pred):
    return np.mean(np.maximum(4 * (y_true - y_pred), y_pred - y_true))


def top_tenth(y_true, y_score):
    return y_true[np.argsort(-y_score)[: len(y_true) // 10]].mean()


def bias(y_true, y_pred):
    return np.mean(y_pred - y_true)


def unnamed(a, b):
    return np.mean((a - b) ** 2)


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
        (sk.roc_auc_score, "roc_auc"),
        (sk.log_loss, "log_loss"),
        (lambda y, y_pred: np.mean(y == y_pred), "accuracy"),
        (lambda y, y_proba: np.mean((y - y_proba) ** 2), "brier"),
        (CustomMetric(unnamed, response_method="predict_proba"), "brier"),
        (lambda model, X, y: sk.accuracy_score(y, model.predict(X)), "accuracy"),
        (lambda model, X, y: sk.log_loss(y, model.predict_proba(X)), "log_loss"),
    ],
)
def test_a_metric_knows_the_positive_class_and_gets_its_threshold(scorer, ours, task):
    y, predicted, _ = sample(task)
    metric, known = get_metric(scorer, task, y), METRICS[ours]
    assert metric.on_labels == known.on_labels
    assert metric.greater_is_better == known.greater_is_better
    arguments = task, y, predicted, None, 0.3
    assert metric(*arguments) == pytest.approx(known(*arguments))


def test_an_explicit_pos_label_stands():
    task = Task("binary", np.array([1, 2]), positive=1)
    y, predicted, _ = sample(task)
    scorer = sk.make_scorer(
        sk.average_precision_score, response_method="predict_proba", pos_label=1
    )
    expected = sk.average_precision_score(y == 0, predicted[:, 0])
    assert get_metric(scorer, task, y)(task, y, predicted) == pytest.approx(expected)


@pytest.mark.parametrize(
    "asked", [top_tenth, sk.make_scorer(top_tenth, response_method="predict_proba")]
)
def test_a_metric_of_the_top_tenth_gets_the_probability_of_the_positive_class(asked):
    task, (y, predicted, _) = TASKS["binary"], sample(TASKS["binary"])
    metric = metric_for(asked, "binary")
    assert metric(task, y, predicted) == top_tenth(y == 0, predicted[:, 0] / predicted.sum(axis=1))
    assert (
        "is given probabilities, with 1 for 'fraud', and higher" in metric.notices(task)[0].message
    )


def test_a_cost_written_for_ones_and_zeros_serves_text_labels():
    metric, missed = metric_for(cost, "binary"), np.array([[0, 1.0], [0, 1.0]])
    assert metric(TASKS["binary"], np.array([0, 1]), missed) == 10
    assert metric.on_labels
    assert not metric.greater_is_better


def profit(y_true, y_pred):
    return 50 * np.sum((y_pred == 1) & (y_true == 1)) - 10 * np.sum(y_pred > y_true)


def cost_of_mistakes(label):
    return lambda y_true, y_pred: np.sum((y_true != y_pred) * np.where(y_true == label, 10, 1))


@pytest.mark.parametrize("positive", [0, 1])
def test_text_labels_give_the_score_that_a_metric_is_written_for(positive):
    task = Task("binary", np.array(["fraud", "ok"]), positive)
    y, predicted, _ = sample(task)
    indicators = (y == positive) * 1, (predicted.argmax(axis=1) == positive) * 1
    for asked, expected in [
        (profit, profit(*indicators)),
        (sk.make_scorer(profit), profit(*indicators)),
        (cost_of_mistakes(1), cost_of_mistakes(1)(*indicators)),
        (cost_of_mistakes(task.positive_label), cost_of_mistakes(1)(*indicators)),
        ("neg_negative_likelihood_ratio", -sk.class_likelihood_ratios(*indicators)[1]),
    ]:
        assert get_metric(asked, task, y)(task, y, predicted) == pytest.approx(expected)


def test_a_metric_that_goes_by_the_order_of_labels_needs_the_positive_one_last():
    def false_alarms(y_true, y_pred):
        return np.sum(y_pred > y_true)

    task = Task("binary", np.array(["no", "yes"]), positive=1)
    y = np.arange(20) % 2
    assert get_metric(false_alarms, task, y)(task, y, np.tile([0, 1.0], (20, 1))) == 10
    with pytest.raises(AutostackError, match=r"alphabetical order .* y_true == 'fraud'"):
        metric_for(false_alarms, "binary")


@pytest.mark.parametrize(
    ("asked", "kind"),
    [
        (sk.cohen_kappa_score, "multiclass"),
        (sk.adjusted_rand_score, "multiclass"),
        ("positive_likelihood_ratio", "binary"),
        ("neg_negative_likelihood_ratio", "binary"),
        ("top_k_accuracy", "binary"),
        ("f1_weighted", "binary"),
        (unnamed, "regression"),
        (sk.make_scorer(bias), "regression"),
        (CustomMetric(bias, greater_is_better=True), "regression"),
    ],
)
def test_what_is_known_or_declared_is_not_asked_for(asked, kind):
    assert metric_for(asked, kind).greater_is_better == (asked is not unnamed)


@pytest.mark.parametrize("name", sk.get_scorer_names())
def test_every_scorer_name_of_scikit_learn_serves_some_task(name):
    refusals = []
    for kind in TASKS:
        try:
            metric_for(name, kind)
        except AutostackError as error:
            refusals.append(str(error))
    assert len(refusals) < len(TASKS) or name.endswith("_samples")  # those are for multilabel
    assert all("raised" in refusal or "not defined" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("asked", "kind", "message"),
    [
        (unnamed, "binary", r"make_scorer\(unnamed, response_method='predict'\)"),
        (bias, "regression", r"CustomMetric\(bias, greater_is_better=True\)"),
        (lambda y_true, y_pred: 1.0, "binary", "Is a higher lambda better"),
        (sk.make_scorer(cost), "binary", "prefers wrong predictions"),
        (CustomMetric(stock_cost, greater_is_better=True), "regression", "prefers wrong"),
        (CustomMetric(stock_cost, loss="poison"), "regression", "Did you mean 'poisson'"),
        (CustomMetric(cost, loss="mae"), "binary", "loss is for a regression"),
        (CustomMetric(cost, response_method="proba"), "binary", "not 'proba'"),
        (lambda model, X, y: X[:, 0] @ (model.predict(X) == y), "binary", "cannot read X"),
    ],
)
def test_what_is_unclear_or_contradictory_is_refused(asked, kind, message):
    with pytest.raises(AutostackError, match=message):
        metric_for(asked, kind)


@pytest.mark.parametrize(
    ("asked", "objective"),
    [
        ("neg_mean_absolute_error", Objective(loss="absolute")),
        (sk.mean_absolute_percentage_error, Objective(loss="absolute", relative=True)),
        (sk.r2_score, Objective()),
        ("neg_mean_squared_log_error", Objective(log1p=True)),
        ("neg_mean_poisson_deviance", Objective(loss="poisson")),
        (partial(sk.mean_tweedie_deviance, power=1.2), Objective(loss="tweedie", power=1.2)),
        (
            sk.make_scorer(sk.mean_pinball_loss, alpha=0.9, greater_is_better=False),
            Objective(loss="pinball", quantiles=(0.9,)),
        ),
        (stock_cost, Objective()),
        (CustomMetric(stock_cost, loss="mae"), Objective(loss="absolute")),
    ],
)
def test_a_regression_is_trained_for_a_known_or_named_loss_or_else_squared_error(asked, objective):
    assert metric_for(asked, "regression").objective == objective


def test_a_search_trains_for_a_named_quantile_and_says_so(search):
    X, y = mixed_table("regression", rows=300)
    result = search(X, y, metric=stock_cost, quantiles=[0.8], trials=1)
    assert np.mean(result.model.predict(X) >= y) == pytest.approx(0.8, abs=0.08)
    assert any("trained for by the loss pinball" in notice.message for notice in result.notices)


def test_a_metric_is_given_only_real_targets(search):
    X, y = mixed_table("regression")
    stars, seen = np.digitize(y, [18, 19.5, 21, 22.5]) + 1.0, set()

    def kappa(y_true, y_pred):
        seen.update(y_true)
        rated = np.clip(np.round(y_pred), 1, 5)
        return 1 - np.mean((y_true - rated) ** 2) / np.mean((y_true[:, None] - rated) ** 2)

    result = search(X, stars, metric=kappa, task="regression", trials=1)
    assert result.estimate.value > 0.7
    assert seen == set(stars)


@pytest.mark.parametrize("kind", TASKS)
def test_a_metric_shows_its_own_error(kind):
    def broken(y_true, y_pred):
        raise ValueError("no exchange rate")

    with pytest.raises(AutostackError, match="broken raised ValueError: no exchange rate"):
        metric_for(broken, kind)


def test_functions_of_one_name_are_told_apart_by_their_scores():
    def key(tolerance):
        return metric_for(lambda y, p: np.mean(abs(y - p) < tolerance), "regression").key

    assert key(0.1) == key(0.1) != key(0.2)


@pytest.mark.parametrize(
    ("asked", "quantiles"),
    [
        ("tweedie_1.2", None),
        (None, [0.9]),
        ("neg_max_error", None),
        (stock_cost, [0.8]),
        (CustomMetric(bias, greater_is_better=False, loss="mae"), None),
    ],
)
def test_a_stored_metric_keeps_its_declaration_and_loads_code_only_to_score(asked, quantiles):
    task, loads = TASKS["regression"], []
    metric = metric_for(asked, "regression", quantiles)
    data = json.loads(json.dumps(metric.to_dict()))
    stored = metric_from_dict(data, task, lambda: loads.append(1) or metric.scorer)
    assert stored.to_dict() == metric.to_dict()
    assert not loads
    y, predicted, _ = sample(task)
    for again in (stored, get_metric(stored, task, y[:50])):
        assert again.to_dict() == metric.to_dict()
        assert again(task, y, predicted) == metric(task, y, predicted)
