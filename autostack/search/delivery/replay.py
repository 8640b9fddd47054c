"""The search's choice, made again inside each outer fold.

The winner is the best of many trials on the same folds, so its score is too good. The replay
chooses members by a rule fixed in advance, from one outer fold's inner predictions alone, and
predicts that fold with them. It reads nothing about the winner, and fits no base learner.
"""

from dataclasses import replace

from autostack.model.meta_learners import UNTOUCHED
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.scoring import FoldPrediction, meta_model, predict_fold
from autostack.search.state import State


def replay(state: State, rule: Candidate) -> list[FoldPrediction]:
    """`rule` gives the top of the stack. If it has no members, each fold chooses its own."""
    problem, library, folds = state.problem, state.library, []
    for index, outer in enumerate(problem.plan.outer_folds):
        candidate = rule
        if not rule.members:
            ranked = sorted(library, key=lambda fitted: fitted.inner_losses[index])
            candidate = _shortlist(state, ranked, rule)
            if len(candidate.members) == 1:
                candidate = Candidate(candidate.members, UNTOUCHED)
        views = [library[member].view(outer) for member in candidate.members]
        folds.append(predict_fold(problem, meta_model(problem, candidate), views, outer))
    return folds


def _shortlist(state: State, ranked: list[NestedMember], candidate: Candidate) -> Candidate:
    """With each slot's best members, as far as the user's caps allow."""
    policy, serving = state.policy, state.serving
    for member in (fitted.member for fitted in ranked):
        of_slot = sum(other.slot == member.slot for other in candidate.members)
        larger = replace(candidate, members=(*candidate.members, member))
        if of_slot < policy.replayed_per_slot and not serving.objection(serving.of(larger)):
            candidate = larger
        if len(candidate.members) == policy.replayed_members:
            break
    quickest = min(ranked, key=lambda fitted: fitted.latency_ms).member
    return candidate if candidate.members else replace(candidate, members=(quickest,))
