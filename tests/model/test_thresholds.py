import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from autostack.errors import AutostackError
from autostack.model.service.thresholds import ThresholdTable


@pytest.fixture(scope="module")
def rows():
    """Calibrated chances of a rare class, and weights."""
    rng = np.random.default_rng(0)
    chances = rng.beta(0.4, 4, 50_000)
    return rng.random(len(chances)) < chances, chances, rng.uniform(0.1, 2, len(chances))


def test_a_cut_says_what_it_does(rows):
    positive, chances, weight = rows
    cut = ThresholdTable.of(*rows).at(0.2)
    assert cut.precision == pytest.approx(
        precision_score(positive, chances >= 0.2, sample_weight=weight)
    )
    assert cut.recall == pytest.approx(recall_score(positive, chances >= 0.2, sample_weight=weight))
    costs = np.where(positive, 10 * (chances < 0.2), chances >= 0.2)
    assert cut.cost({"fn": 10, "fp": 1}) == pytest.approx(np.average(costs, weights=weight))


@pytest.mark.parametrize("miss", [1, 10, 50])
def test_the_cheapest_cut_is_near_the_theory(rows, miss):
    cut = ThresholdTable.of(*rows).cheapest({"fn": miss, "fp": 1})
    assert cut.threshold == pytest.approx(1 / (1 + miss), rel=0.35)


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
    chances = np.r_[0.99, np.full(9, 0.6), np.full(10, 0.1)]  # one lucky row is no precision
    with pytest.raises(AutostackError, match=message):
        choose(ThresholdTable.of(np.arange(20) % 2 == 0, chances, None))
