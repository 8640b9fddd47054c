"""The order, time and settings of the final fits, on a simulated clock."""

from unittest.mock import patch

import pytest
from simulation import Machine, simulate
from sklearn.datasets import make_friedman1

from autostack.search.policy import Policy

X, Y = make_friedman1(1_500, 5, noise=1.5, random_state=0)
SAMPLING = Policy(cells_per_second=10, fewest_sampled_rows=300)


def booster(learning_rate=0.05, num_leaves=6):
    start = {"learning_rate": learning_rate, "num_leaves": num_leaves}
    return {"learner": "lightgbm", "gain": 99, "start": start}


def is_larger(metric, trial, leader):
    return leader is None or len(trial.weights) > len(leader.weights)


def final_fits(slots, workers, seconds_per_row, slowness=None):
    """Search for the average of these slots, and return its final fits as they began, too."""
    began = []

    def watch(function, args):
        if function == "fit_finally":
            began.append((args[0].slot, args[1]))
            return (slowness or {}).get(args[0].slot)
        return None

    machine = Machine(workers, seconds_per_row, mishap=watch)
    space = {"slots": slots, "meta_learners": {"average": {}}, "refine": False}
    with patch("autostack.search.loop.beats", is_larger):
        return simulate(X, Y, space, machine, trials=2 * len(slots), policy=SAMPLING), began


def test_fits_that_cannot_be_cut_go_first_so_that_the_others_make_up_for_them():
    slots = {"booster": booster(), "svm": {}}
    result, began = final_fits(slots, 1, 3e-4, {"svm": 1.8})
    assert began == [("svm", 0), ("booster", 0)]
    assert [notice.kind for notice in result.notices] == ["sampled"]


def test_each_worker_starts_with_such_a_fit_and_a_late_start_leaves_time_for_the_last():
    slots = {"a": booster(), "b": booster(0.06, 4), "c": booster(0.07, 5), "svm": {}, "linear": {}}
    result, began = final_fits(slots, 2, 1e-4, {"svm": 5, "linear": 5})
    assert {slot for slot, _ in began[:2]} == {"svm", "linear"}
    assert (len(began), result.trained_rows) == (5, len(Y))


def test_the_longest_fit_goes_first_and_no_first_fit_waits_for_a_further_seed():
    slots = {"svm": {"gain": 9_999}, "booster": booster()}
    _, began = final_fits(slots, 1, 1e-6)
    assert began[:3] == [("booster", 0), ("svm", 0), ("booster", 1)]


def test_time_is_left_to_store_a_large_booster():
    def seconds_used(policy):
        machine = Machine(2, 3e-5)
        simulate(X, Y, {"slots": {"booster": booster() | tunable}}, machine, policy=policy)
        return machine.now()

    tunable = {"ranges": {"reg_lambda": {"low": 0.1, "high": 10.0}}}
    slow_to_store = Policy(booster_seconds_per_megabyte=1_000)
    assert seconds_used(slow_to_store) < seconds_used(Policy()) - 10


def test_a_networks_final_fit_decays_as_much_in_an_epoch_as_its_nested_fits():
    decays = {}

    def watch(function, args):
        if function in ("fit_split", "fit_finally"):
            decays[function] = args[0].params["weight_decay"]

    space = {"slots": {"mlp": {"start": {"width": 8, "weight_decay": 0.3}}}, "refine": False}
    simulate(X, Y, space, Machine(1, 1e-6, mishap=watch), trials=1, folds=3)
    assert decays == {"fit_split": 0.3, "fit_finally": pytest.approx(0.1)}
