from autostack.nesting.candidate import Candidate, Member
from autostack.report import wording
from autostack.search.leaderboard import faster_runners_up, leaderboard
from autostack.search.records import Trial
from autostack.validation.metrics import METRICS

AUC, RMSE = METRICS["roc_auc"], METRICS["rmse"]
FOREST, LINEAR = Member("forest", "forest", "random_forest"), Member("linear", "linear", "linear")


def trial(number, score, members=(FOREST, LINEAR), **facts):
    return Trial(number, "grow", Candidate(members, "average"), score=score, **facts)


TRIALS = [
    trial(0, None, error="boom"),
    trial(1, 0.7, leads=True, latency_ms=1.0),
    trial(2, 0.88, leads=True, latency_ms=10.0),
    trial(3, 0.9, latency_ms=9.5),
    trial(4, 0.8, latency_ms=4.0),
    trial(5, 0.75, latency_ms=6.0),
    trial(6, None, error="too weak", pruned=True),
]


def test_the_winner_is_first_and_trials_with_no_score_are_last():
    assert leaderboard(TRIALS, AUC)["trial"].tolist() == [2, 3, 4, 5, 1, 0, 6]
    assert leaderboard(TRIALS, RMSE, winner=4)["trial"].tolist() == [4, 1, 5, 2, 3, 0, 6]
    assert list(leaderboard([], AUC)) == list(leaderboard(TRIALS, AUC))


def test_a_runner_up_is_clearly_faster_than_every_better_one():
    assert [t.number for t in faster_runners_up(TRIALS, AUC, TRIALS[2])] == [4, 1]


def test_a_pruned_trial_has_not_failed():
    assert wording.failures(TRIALS) == 1
    assert [wording.outcome(t) for t in TRIALS[::3]] == ["failed", "0.9000", "pruned"]


def test_a_trial_lists_all_its_members_and_the_winner_those_that_its_model_dropped():
    winner = trial(1, 0.9, weights={"forest": 0.0, "linear": 1.0})
    assert wording.members(winner) == "linear, forest"
    assert wording.members(winner, {"forest": 0.25, "linear": 0.75}) == "linear 75%, forest 25%"
    assert wording.members(winner, {"forest": 0.5, "linear": 0.5}) == "forest, linear"
    assert wording.members(winner, {"linear": 1.0}) == "linear; the model dropped forest"
