"""Which members get further final fits."""

import pytest
from simulation import Machine, simulate
from sklearn.datasets import make_friedman1

from autostack.search.policy import Policy

SPACE = {"slots": {"lightgbm": {"start": {"learning_rate": 0.2, "subsample": 0.7}}}}


def seeds_of(policy):
    X, y = make_friedman1(300, 5, random_state=0)
    result = simulate(X, y, SPACE, Machine(), trials=1, policy=policy)
    return result.model.stack_.members_[0].seeds


def test_an_unsteady_member_gets_further_seeds():
    assert seeds_of(Policy()) > 1


@pytest.mark.parametrize("price", ["price_of_batch_ms", "price_of_megabyte"])
def test_a_seed_pays_for_its_time_and_its_size(price):
    assert seeds_of(Policy(**{price: 10.0})) == 1
