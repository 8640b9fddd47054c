import numpy as np
import pytest
from tables import member_of, mixed_table, problem_of

from autostack.nesting.candidate import Candidate
from autostack.nesting.scoring import NestedScore
from autostack.search.policy import Policy
from autostack.search.ranking import beats, selection_loss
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
