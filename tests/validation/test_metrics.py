from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

from autostack import AutostackError
from autostack.validation.metrics import METRICS
from autostack.validation.scorers import get_metric
from autostack.validation.task import Task

TASKS = {
    "binary": Task("binary", np.array(["fraud", "ok"]), positive=0),
    "multiclass": Task("multiclass", np.array(["a", "b", "c"])),
    "regression": Task("regression"),
}
ON_LABELS = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "f1": partial(sk.f1_score, pos_label=0),
    "f1_macro": partial(sk.f1_score, average="macro"),
    "fbeta": partial(sk.fbeta_score, beta=2, pos_label=0),
    "precision": partial(sk.precision_score, pos_label=0),
    "recall": partial(sk.recall_score, pos_label=0),
    "mcc": sk.matthews_corrcoef,
}
ON_NUMBERS = {
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "rmsle": sk.root_mean_squared_log_error,
    "mape": sk.mean_absolute_percentage_error,
    "poisson": sk.mean_poisson_deviance,
    "tweedie": partial(sk.mean_tweedie_deviance, power=1.5),
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "roc_auc": partial(sk.roc_auc_score, multi_class="ovr"),
    "average_precision": sk.average_precision_score,
}


def sample(task):
    rng = np.random.default_rng(0)
    weight = rng.random(200)
    if not task.n_classes:
        return rng.random(200), rng.random((200, 1)), weight
    counts = rng.integers(1, 6, (200, task.n_classes))  # so that there are ties
    return rng.integers(0, task.n_classes, 200), counts / counts.sum(axis=1, keepdims=True), weight


@pytest.mark.parametrize(("name", "kind"), [(n, k) for n, m in METRICS.items() for k in m.tasks])
def test_equals_scikit_learn(name, kind):
    y, predicted, weight = sample(TASKS[kind])
    if name in ON_LABELS:
        expected = ON_LABELS[name](y, predicted.argmax(axis=1), sample_weight=weight)
    elif kind == "binary":
        expected = ON_NUMBERS[name](y == 0, predicted[:, 0], sample_weight=weight)
    else:
        expected = ON_NUMBERS[name](y, predicted.squeeze(), sample_weight=weight)
    assert METRICS[name](TASKS[kind], y, predicted, weight) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scorer", "ours", "sign", "kind"),
    [
        ("neg_log_loss", "log_loss", -1, "multiclass"),
        (sk.make_scorer(sk.f1_score, pos_label="fraud"), "f1", 1, "binary"),
        (sk.get_scorer("roc_auc"), "roc_auc", 1, "binary"),
        ("neg_mean_absolute_error", "mae", -1, "regression"),
    ],
)
def test_any_scorer_is_a_metric(scorer, ours, sign, kind):
    task = TASKS[kind]
    arguments = task, *sample(task), 0.3
    assert get_metric(scorer, task, arguments[1])(*arguments) == pytest.approx(
        sign * METRICS[ours](*arguments)
    )


def test_the_pinball_loss_is_the_mean_over_the_quantiles():
    task, (y, _, weight) = TASKS["regression"], sample(TASKS["regression"])
    losses = [sk.mean_pinball_loss(y, 0 * y + q, alpha=q, sample_weight=weight) for q in (0.2, 0.7)]
    metric = get_metric(None, task, y, quantiles=[0.7, 0.2])
    assert metric(task, y, np.tile([0.2, 0.7], (len(y), 1)), weight) == pytest.approx(
        np.mean(losses)
    )


@pytest.mark.parametrize(
    ("metric", "quantiles", "kind", "message"),
    [
        ("rocauc", None, "binary", "Did you mean 'roc_auc'"),
        ("f1", None, "regression", "not defined for a regression target"),
        ("tweedie_2.5", None, "regression", "between 1 and 2"),
        ("pinball", None, "regression", "needs quantiles"),
        ("mae", [0.5], "regression", "leave the metric out"),
        (None, [10, 90], "regression", "between 0 and 1"),
        (None, [0.5], "binary", "Quantiles are for numbers"),
    ],
)
def test_a_wrong_metric_is_refused(metric, quantiles, kind, message):
    with pytest.raises(AutostackError, match=message):
        get_metric(metric, TASKS[kind], sample(TASKS[kind])[0], quantiles=quantiles)
