from dataclasses import replace

import numpy as np
import pytest
from tables import member_of, mixed_table, problem_of

from autostack.nesting.candidate import Candidate
from autostack.nesting.scoring import NestedScore
from autostack.search.policy import Policy
from autostack.search.ranking import beats, may_be_chance, selection_loss
from autostack.search.records import Trial

PROBLEM = problem_of(*mixed_table("regression", rows=400))
MEMBERS = member_of("linear"), member_of("knn")


def trial(score, kind="grow", meta_learner="nonnegative"):
    candidate = Candidate(MEMBERS, meta_learner)
    scored = NestedScore(score, [score], {}, [0.5, 0.5], 0.0)
    loss = selection_loss(PROBLEM, Policy(), kind, candidate, scored)
    return Trial(0, kind, candidate, score=score, loss=loss)


@pytest.mark.parametrize(
    "priced", [{"kind": "recombine"}, {"kind": "single"}, {"meta_learner": "lightgbm"}]
)
def test_a_lucky_or_flexible_candidate_has_to_win_clearly(priced):
    assert beats(PROBLEM.metric, trial(0.99), trial(1.0))
    assert not beats(PROBLEM.metric, trial(0.99, **priced), trial(1.0))
    assert beats(PROBLEM.metric, trial(0.9, **priced), trial(1.0))


def test_the_best_single_member_has_one_score_everywhere(search):
    result = search(*mixed_table("regression"), trials=12)
    name, score = result.best_single
    alone = [t for t in result.trials if t.candidate.meta_learner == "none"]
    assert [t.score for t in alone if t.candidate.members[0].name == name] == [score]
    assert result.estimate.versus_single.score == pytest.approx(score)


def test_a_lone_member_is_delivered_untouched(search):
    X, y = mixed_table("binary")
    result = search(X, y, {"slots": {"linear": {}}}, trials=1)
    assert result.winner.score == result.best_single[1]
    assert result.estimate.value == pytest.approx(result.winner.score)
    assert result.estimate.versus_single.gain == 0
    stack = result.model.stack_
    own = stack.members_[0].predict_proba(stack.encoder_.transform(X))
    np.testing.assert_allclose(result.model.predict_proba(X), own)


@pytest.mark.parametrize("kind", ["recombine", "single"])
def test_on_a_small_table_a_pick_must_be_ahead_in_more_than_one_lucky_fold(kind):
    def is_doubted(fold_scores, kind=kind, policy=Policy()):
        leader = replace(trial(1.0), fold_scores=[1.0] * 5)
        challenger = replace(trial(np.mean(fold_scores), kind), fold_scores=fold_scores)
        assert beats(PROBLEM.metric, challenger, leader)
        return may_be_chance(PROBLEM, policy, challenger, leader)

    lucky, steady = [0.4, 1.0, 1.05, 1.0, 1.05], [0.9, 0.88, 0.92, 0.9, 0.9]
    assert is_doubted(lucky)
    assert not is_doubted(steady)
    assert not is_doubted(lucky, "grow")
    assert not is_doubted(lucky, policy=Policy(small_table_rows=400))


@pytest.mark.parametrize(("positives", "is_doubted"), [(60, True), (1_500, False)])
def test_a_rare_class_makes_a_large_table_a_small_one(positives, is_doubted):
    X = np.random.default_rng(0).normal(size=(3_000, 2))
    problem = problem_of(X, np.arange(3_000) < positives)
    leader = replace(trial(0.9), fold_scores=[0.9] * 5)
    lucky = replace(trial(0.91, "single"), fold_scores=[0.99, 0.89, 0.89, 0.89, 0.89])
    assert may_be_chance(problem, Policy(), lucky, leader) == is_doubted
