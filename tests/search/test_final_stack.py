"""Which members and seeds the model holds, and the user's caps on its size."""

import cloudpickle
import numpy as np
import pytest
from simulation import Machine, simulate
from sklearn.datasets import make_friedman1
from tables import mixed_table

from autostack import AutostackError, AutoStackRegressor
from autostack.search.policy import Policy
from autostack.search.serving import CARRIED_BYTES

X, Y = make_friedman1(400, 5, noise=1.0, random_state=0)
BOOSTER = {"lightgbm": {"start": {"learning_rate": 0.2, "subsample": 0.7}}}
FOREST = {"extra_trees": {"start": {"n_estimators": 40}}}


def seeds_of(policy):
    result = simulate(X, Y, {"slots": BOOSTER}, Machine(), trials=1, policy=policy)
    return result.model.stack_.members_[0].seeds


def test_a_member_whose_fits_disagree_gets_further_seeds():
    assert seeds_of(Policy()) > 1


@pytest.mark.parametrize(
    "limit",
    [
        {"price_of_batch_ms": 10.0},
        {"price_of_megabyte": 10.0},
        {"seeds_bytes": CARRIED_BYTES},
        {"seeds_latency_ms": 0.4},
        {"seeds_batch_ms": 0.1},
    ],
    ids=lambda limit: next(iter(limit)),
)
def test_further_seeds_must_keep_the_model_quick_and_small(limit):
    assert seeds_of(Policy(**limit)) == 1


def test_a_longer_search_may_deliver_a_slower_model():
    def seeds(seconds):
        policy = Policy(seeds_latency_ms=0.45)
        result = simulate(X, Y, {"slots": BOOSTER}, Machine(), seconds, trials=1, policy=policy)
        return result.model.stack_.members_[0].seeds

    assert seeds(60) < 3 < seeds(600)


def test_a_member_is_left_out_if_it_gains_less_than_its_size_costs():
    def served(price):
        space = {"slots": {"linear": {"start": {"splines": 6}}} | FOREST}
        policy = Policy(price_of_megabyte=price)
        result = simulate(X, Y, space, Machine(), seconds=None, trials=2, policy=policy)
        assert all(result.winner.weights.values())
        return set(result.shares)

    assert served(price=0.0) == {"linear", "extra_trees"}
    assert served(price=1.0) == {"linear"}


def test_a_size_cap_keeps_large_members_out(search):
    def size(**cap):
        result = search(X, Y, {"slots": {"linear": {}} | FOREST}, trials=3, **cap)
        return CARRIED_BYTES + len(cloudpickle.dumps(result.model))

    cap = CARRIED_BYTES + 100_000
    assert size(max_size=cap) <= cap < size()


@pytest.mark.parametrize("cap", [700_000, 2_000_000])
def test_a_size_cap_counts_the_levels_of_a_category_and_the_stored_folder_keeps_it(tmp_path, cap):
    table, y = mixed_table("regression", rows=8_000)
    rng = np.random.default_rng(0)
    table["product"] = 2 * [rng.bytes(60).hex() for _ in range(4_000)]
    found = AutoStackRegressor(
        include=["linear", "decision_tree"],
        space="full",
        trials=2,
        max_size=cap,
        types={"product": "category"},
        n_jobs=1,
        tracking_uri=tmp_path,
        verbose=False,
    )
    if cap < 4_000 * 120 + CARRIED_BYTES:
        with pytest.raises(AutostackError, match="even with no members"):
            found.fit(table, y, name="capped")
        return
    found.fit(table, y, name="capped")
    folder = next(tmp_path.rglob("MLmodel")).parent
    assert sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) <= cap
