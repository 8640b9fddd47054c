import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score
from validation.test_metrics import TASKS

from autostack.errors import AutostackError
from autostack.validation.metrics import METRICS
from autostack.validation.scorers import get_metric
from autostack.validation.thresholds import ThresholdTable, threshold_notice, tune_threshold


def forecast(a, b):
    """Labels and calibrated probabilities, with the positive class's from a beta distribution."""
    rng = np.random.default_rng(0)
    probability = rng.beta(a, b, 4_000)
    return (rng.random(4_000) > probability).astype(int), np.column_stack(
        [probability, 1 - probability]
    )


def test_the_threshold_serves_a_rare_positive_class():
    f1, arguments = METRICS["f1"], (TASKS["binary"], *forecast(0.4, 12), None)
    threshold = tune_threshold(f1, *arguments)
    assert threshold < 0.25
    assert f1(*arguments, threshold) > 0.15 > f1(*arguments)


def caught(y_true, y_pred):
    return np.mean(y_pred[y_true == "fraud"] == "fraud")


@pytest.mark.parametrize("shape", [(0.4, 12), (3, 3), (6, 1)])
@pytest.mark.parametrize(
    ("asked", "more"), [("recall", True), ("precision", False), (caught, True)]
)
def test_precision_and_recall_get_a_useful_threshold(asked, more, shape):
    task, (y, predicted) = TASKS["binary"], forecast(*shape)
    threshold = tune_threshold(get_metric(asked, task, y), task, y, predicted, None)
    ratios = np.bincount(predicted[:, 0] < threshold, minlength=2) / np.bincount(y)
    assert 0.5 <= ratios.min() <= ratios.max() <= 2
    assert (ratios[0] > 1) == more


def test_a_rare_class_is_predicted_as_often_as_it_occurs_only_if_it_would_be_starved():
    auc, task, (y, predicted) = METRICS["roc_auc"], TASKS["binary"], forecast(0.4, 18)
    threshold = tune_threshold(auc, task, y, predicted, None)
    assert np.mean(predicted[:, 0] >= threshold) == pytest.approx(np.mean(y == 0), rel=0.05)
    assert tune_threshold(auc, task, *forecast(0.02, 0.5), None) is None
    assert tune_threshold(auc, task, y, np.tile([0.02, 0.98], (len(y), 1)), None) is None


def test_labels_that_would_surprise_get_a_notice():
    auc, task, (y, predicted) = METRICS["roc_auc"], TASKS["binary"], forecast(0.4, 18)
    threshold = tune_threshold(auc, task, y, predicted, None)
    assert "at 0.5" in threshold_notice(auc, task, y, predicted, None, threshold).message
    assert "one class" in threshold_notice(auc, task, y, predicted, None, None).message
    assert threshold_notice(auc, task, y, np.eye(2)[y], None, None) is None


@pytest.fixture(scope="module")
def rows():
    """Calibrated probabilities of a rare class, and weights."""
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.4, 4, 50_000)
    return (
        rng.random(len(probabilities)) < probabilities,
        probabilities,
        rng.uniform(0.1, 2, len(probabilities)),
    )


def test_a_cut_says_what_it_does(rows):
    positive, probabilities, weight = rows
    cut = ThresholdTable.of(*rows).at(0.2)
    assert cut.precision == pytest.approx(
        precision_score(positive, probabilities >= 0.2, sample_weight=weight)
    )
    assert cut.recall == pytest.approx(
        recall_score(positive, probabilities >= 0.2, sample_weight=weight)
    )
    costs = np.where(positive, 10 * (probabilities < 0.2), probabilities >= 0.2)
    assert cut.cost({"fn": 10, "fp": 1}) == pytest.approx(np.average(costs, weights=weight))


@pytest.mark.parametrize("price", [1, 10, 50])
def test_the_cheapest_cut_is_near_the_theory(rows, price):
    cut = ThresholdTable.of(*rows).cheapest({"fn": price, "fp": 1})
    assert cut.threshold == pytest.approx(1 / (1 + price), rel=0.35)


def test_an_aim_is_reached_and_not_overshot(rows):
    table = ThresholdTable.of(*rows)
    assert 0.4 <= table.for_precision(0.4).precision < 0.41
    assert 0.9 <= table.for_recall(0.9).recall < 0.91


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda table: table.for_precision(0.7), "The highest is 0.5"),
        (lambda table: table.for_recall(80), "from 0 to 1, not 80"),
        (lambda table: table.at(float("nan")), "from 0 to 1"),
        (lambda table: table.cheapest({"fn": 10}), "as in fn=10,fp=1"),
        (lambda table: table.cheapest({"fn": -1, "fp": 1}), "above zero"),
    ],
)
def test_refusals(choose, message):
    probabilities = np.r_[0.99, np.full(9, 0.6), np.full(10, 0.1)]  # one row is no precision
    with pytest.raises(AutostackError, match=message):
        choose(ThresholdTable.of(np.arange(20) % 2 == 0, probabilities, None))


def test_a_threshold_is_not_chosen_for_a_narrow_peak_of_the_score():
    # A threshold of 0.22 makes two mistakes. Any from 0.25 to 0.95 makes three.
    probability = np.repeat([0.21, 0.22, 0.23, 0.96], [10, 3, 2, 10])
    is_positive = np.repeat([False, True, False, True], [10, 3, 2, 10])
    predicted = np.column_stack([probability, 1 - probability])
    found = tune_threshold(METRICS["accuracy"], TASKS["binary"], 1 - is_positive, predicted, None)
    assert found >= 0.25
