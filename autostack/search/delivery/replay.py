"""The search's choice, made again inside each outer fold.

The winner is the best of many trials on the same folds, so its score is too good. The replay
chooses members by a rule fixed in advance, from one outer fold's inner predictions alone, and
predicts that fold with them. It reads nothing about the winner, and fits no base learner.
"""

from dataclasses import dataclass, replace

from autostack.nesting.candidate import Candidate
from autostack.nesting.library import Library, NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import FoldPrediction, meta_model, predict_fold
from autostack.search.timing.latency import Latency

PER_SLOT = 2
SHORTLIST = 24


@dataclass(frozen=True)
class Replay:
    """One outer fold, predicted three ways."""

    stack: FoldPrediction
    single: FoldPrediction
    average: FoldPrediction


def replay(problem: Problem, library: Library, latency: Latency, rule: Candidate) -> list[Replay]:
    """`rule` gives the top of the stack. If it has no members, each fold chooses its own."""

    def predicted(top: Candidate, members: list[NestedMember], outer: int) -> FoldPrediction:
        model = meta_model(problem, replace(top, members=tuple(m.member for m in members)))
        return predict_fold(problem, model, [member.view(outer) for member in members], outer)

    # A lone member gets the stack's own calibration, so that only the stacking differs.
    alone = rule if rule.meta_learner == "nonnegative" else Candidate((), "nonnegative")
    replays = []
    for index, outer in enumerate(problem.plan.outer_folds):
        offered = [library[member] for member in rule.members] or list(library)
        ranked = sorted(offered, key=lambda fitted: fitted.inner_losses[index])
        chosen = ranked if rule.members else _shortlist(ranked, latency, rule)
        stack = single = average = predicted(rule, chosen, outer)
        if len(chosen) > 1:
            single = predicted(alone, chosen[:1], outer)
            average = predicted(Candidate((), "average"), chosen, outer)
        replays.append(Replay(stack, single, average))
    return replays


def _shortlist(ranked: list[NestedMember], latency: Latency, top: Candidate) -> list[NestedMember]:
    """Each slot's best members, as far as a cap on latency allows."""
    chosen: list[NestedMember] = []
    for fitted in ranked:
        members = [other.member for other in chosen]
        has_room = sum(member.slot == fitted.member.slot for member in members) < PER_SLOT
        if has_room and latency.allows(latency.one_row(top, [*members, fitted.member])):
            chosen.append(fitted)
    return chosen[:SHORTLIST] or [min(ranked, key=lambda fitted: fitted.latency_ms)]
