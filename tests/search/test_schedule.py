"""Timed searches, on a simulated clock."""

import numpy as np
import pytest
from simulation import SCORING_SECONDS, Machine, simulate
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error

from autostack import AutostackError
from autostack.search.policy import Policy
from autostack.search.records import Checkpoint

X, Y = make_friedman1(4_900, 5, noise=1.5, random_state=0)
BOOSTER = {
    "gain": 99,
    "start": {"learning_rate": 0.2, "num_leaves": 6},
    "ranges": {"num_leaves": {"low": 3, "high": 12}, "subsample": {"low": 0.6, "high": 1.0}},
}
SPACE = {"slots": {"lightgbm": BOOSTER, "linear": {}}, "passthrough": [False]}
ALONE = {"slots": {"lightgbm": {"start": BOOSTER["start"]}}}


def search(machine, space=SPACE, rows=900, **options):
    return simulate(X[:rows], Y[:rows], space, machine, **options)


def true_error(result):
    return root_mean_squared_error(Y[-3_000:], result.model.predict(X[-3_000:]))


def said(result, kind):
    return " ".join(notice.message for notice in result.notices if notice.kind == kind)


def final_fits(outcome):
    return lambda function, args: outcome if function == "fit_finally" else None


@pytest.mark.parametrize("seconds", [30, 50])
def test_the_time_is_used_and_not_exceeded(seconds):
    machine = Machine()
    result = search(machine, seconds=seconds)
    assert 0.75 * seconds < machine.now() <= seconds
    assert result.stopped_by == "time"
    assert result.busy_share > 0.65
    assert not said(result, "cut")
    assert sorted(trial.number for trial in result.trials) == list(range(len(result.trials)))


@pytest.mark.parametrize("seed", range(24))
def test_whatever_happens_the_model_does_as_its_interval_says(seed):
    rng = np.random.default_rng(seed)
    when, how_often = rng.uniform(0, 25), rng.uniform(0.1, 0.4)
    trouble = [
        {"stall": (when, rng.uniform(5, 40))},
        {"ctrl_c_at": 6 + when},
        {
            "mishap": lambda *job: (
                "crash" if machine.now() > 6 and rng.random() < how_often else None
            )
        },
        {"mishap": lambda *job: 8 if machine.now() > when else None},
    ][seed % 4]
    machine = Machine(**trouble)
    result = search(machine, seconds=rng.uniform(4, 30), seed=seed)
    low, high = result.estimate.interval
    assert true_error(result) < high
    # Fits that were cut unequally are scored as the least trained, and the model may beat that.
    assert true_error(result) > (0.8 if seed % 4 == 3 else 0.95) * low
    assert list(result.model.stack_.named_members_) == list(result.shares)


@pytest.mark.parametrize(("outcome", "reason"), [("crash", "died"), (500, "not end in time")])
def test_a_nested_fit_serves_when_the_final_one_fails_or_is_late(outcome, reason):
    machine = Machine(mishap=final_fits(outcome))
    result = search(machine, ALONE, seconds=30, trials=1)
    assert "nested fit on 300 rows" in said(result, "cut")
    assert reason in said(result, "cut")
    assert machine.now() < 31
    assert true_error(result) == pytest.approx(result.estimate.value, rel=0.08)
    assert result.estimate.value > 1.03 * result.winner.score  # which is that of a mean of fits


def test_a_member_that_is_fitted_when_the_time_ends_is_still_scored():
    def slow_scoring(function, args):
        return 1_000 if function == "score_candidate" and len(args[1]) > 1 else None

    space = {"slots": {"linear": {"gain": 9_999}, **ALONE["slots"]}}
    result = search(Machine(mishap=slow_scoring, ctrl_c_at=16), space)
    assert "lightgbm" in result.shares


def test_a_search_with_nothing_by_its_deadline_ends_late_and_says_so():
    machine = Machine(stall=(0.1, 40))
    result = search(machine, ALONE, seconds=20)
    assert "late" in said(result, "late")
    assert true_error(result) < 2.5


def test_when_nothing_can_be_fitted_the_time_needed_is_named():
    with pytest.raises(AutostackError, match=r"in 10 s; allow at least \d+ s"):
        search(Machine(seconds_per_row=1), {"slots": {"linear": {}}}, seconds=10)


def test_a_hopeless_member_is_pruned_after_its_first_fits():
    stump = {"start": {"max_depth": 1}}
    space = {"slots": {**SPACE["slots"], "linear": {"start": {"C": 1e-9}}, "decision_tree": stump}}
    result = search(Machine(workers=1, seconds_per_row=2e-4), space, trials=4)
    pruned = [trial for trial in result.trials if trial.pruned]
    assert pruned
    assert all("times the rmse of lightgbm" in t.error and t.base_fits == 2 for t in pruned)


def test_trials_see_a_sample_of_a_large_table_and_the_model_every_row():
    policy = Policy(cells_per_second=50, fewest_sampled_rows=600)
    result = search(Machine(seconds_per_row=2e-5), ALONE, rows=1_900, policy=policy, trials=1)
    assert "600 of the 1,900 rows" in said(result, "sampled")
    assert [fit.n_rows for fit in result.model.stack_.members_[0].fits_][:1] == [1_900]
    low, high = result.estimate.interval
    assert low < true_error(result) < result.estimate.value < high


def test_the_model_gets_fewer_rows_if_it_could_not_end_in_time():
    policy = Policy(cells_per_second=50, fewest_sampled_rows=300)
    machine = Machine(seconds_per_row=8e-4)
    result = search(machine, ALONE, rows=4_900, seconds=20, policy=policy, trials=1)
    assert 300 < result.trained_rows < 4_900
    assert f"the model {result.trained_rows:,}" in said(result, "cut")
    assert machine.now() <= 20 + policy.grace_seconds


def test_a_booster_that_is_short_of_time_takes_larger_steps_rather_than_fewer_rows():
    space = {"slots": {"lightgbm": {"start": {"learning_rate": 0.08, "num_leaves": 6}}}}

    def with_pace(most):
        policy = Policy(cells_per_second=20, fewest_sampled_rows=300, most_pace=most)
        machine = Machine(seconds_per_row=1.5e-4)
        return search(machine, space, rows=1_900, seconds=20, policy=policy, trials=1)

    paced, unpaced = with_pace(Policy.most_pace), with_pace(1.0)
    assert paced.trained_rows == 1_900 > unpaced.trained_rows
    assert true_error(paced) < true_error(unpaced)


@pytest.mark.parametrize(
    ("seconds", "refine", "rates"), [(30, True, []), (120, True, [0.1]), (120, False, [])]
)
def test_a_long_search_refines_a_useful_member_if_its_space_allows(seconds, refine, rates):
    start = {"learning_rate": 0.3, "num_leaves": 6}
    space = {"slots": {"lightgbm": {"start": start}}, "refine": refine}
    result = search(Machine(), space, seconds=seconds)
    refined = [trial.member for trial in result.trials if trial.kind == "refine"]
    assert [member.params["learning_rate"] for member in refined][:1] == rates
    if rates:
        assert result.winner.score < 0.99 * result.trials[0].score


def test_a_large_cluster_is_kept_busy():
    ranges = {"C": {"low": 0.01, "high": 100.0, "log": True}}
    machine = Machine(workers=16, seconds_per_row=2e-3)
    result = search(machine, {"slots": {"linear": {"ranges": ranges}}}, rows=150, seconds=24)
    assert result.busy_share > 0.7


def test_part_of_a_bag_is_not_served_under_the_whole_bags_score():
    def later_seeds_crash(function, args):
        return "crash" if function == "fit_finally" and args[1] else None

    result = search(Machine(mishap=later_seeds_crash), {"slots": {"decision_tree": {}}}, trials=1)
    assert "nested fit" in said(result, "cut")
    assert true_error(result) < result.estimate.interval[1]


def test_a_booster_that_hangs_is_killed_and_another_member_delivered():
    def boosters_hang(function, args):
        return 1e5 if function == "fit_split" and args[0].learner == "lightgbm" else None

    space = {"slots": {"lightgbm": {"gain": 9_999}, "linear": {}}}
    assert list(search(Machine(mishap=boosters_hang), space).shares) == ["linear"]


@pytest.mark.parametrize("mishaps", [[10], ["crash"]])
def test_a_resumed_search_waits_for_its_final_fit_as_it_has_no_fallback(mishaps):
    first = search(Machine(), ALONE, trials=1)
    earlier = Checkpoint(first.trials, list(first.members.values()), elapsed=58.0)

    def once(function, args):
        return mishaps.pop() if function == "fit_finally" and mishaps and not args[1] else None

    result = search(Machine(mishap=once), ALONE, trials=1, resumed=earlier)
    assert true_error(result) < result.estimate.interval[1]


def test_slow_meta_fits_are_left_time_for_when_the_estimate_is_made():
    def slow_scoring(function, args):
        return 25 if function == "score_candidate" and len(args[1]) > 1 else None

    machine = Machine(mishap=slow_scoring, seconds_per_row=2e-5)
    search(machine, seconds=40)
    assert machine.now() < 40 - 25 * SCORING_SECONDS


def test_a_slow_flexible_meta_learner_ends_before_the_final_fits_need_its_worker():
    flexible_ends, final_starts, slowness = [], [], 9

    def slow_flexible_scoring(function, args):
        if function == "fit_finally":
            final_starts.append(machine.now())
        if function != "score_candidate" or args[0].meta_learner != "lightgbm":
            return None
        flexible_ends.append(machine.now() + slowness * SCORING_SECONDS)
        return slowness

    ranges = {"learning_rate": {"low": 0.01, "high": 0.3}}
    meta_learners = {"nonnegative": {}, "lightgbm": {"start": {"rounds": 3}, "ranges": ranges}}
    machine = Machine(mishap=slow_flexible_scoring)
    search(machine, ALONE | {"meta_learners": meta_learners}, rows=300, seconds=20, trials=500)
    assert max(flexible_ends) <= min(final_starts) + 1e-6
