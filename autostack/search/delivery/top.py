"""The final meta-learner, and the members that it has a use for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fit_top, member_shares
from autostack.search.policy import Policy
from autostack.search.state import State
from autostack.stack.meta_model import MetaModel


@dataclass(frozen=True)
class Top:
    candidate: Candidate  # all of whose members have a share
    meta_model: MetaModel
    threshold: float | None
    shares: dict[str, float]  # by name


def final_top(
    problem: Problem, policy: Policy, candidate: Candidate, members: Sequence[NestedMember]
) -> Top:
    """Trained on inner predictions, as the scored ones were.

    The outer ones are means of several fits, and steadier than a final fit is. Weights learned on
    them were overconfident, and cost 2% on small tables.
    """
    plan, repeats = problem.plan, pooled_repeats(problem, policy, candidate)
    shifts, rows = range(1, repeats + 1), plan.predicted_rows
    outputs = [np.vstack([m.out_of_fold(plan.fold, s)[rows] for s in shifts]) for m in members]
    model, threshold = fit_top(problem, candidate, outputs, np.tile(rows, repeats), repeats)
    shares = member_shares(model)
    if shares.all():
        return Top(
            candidate, model, threshold, dict(zip(model.names, shares.tolist(), strict=True))
        )
    used = [fitted for fitted, share in zip(members, shares, strict=True) if share]
    fewer = replace(candidate, members=tuple(fitted.member for fitted in used))
    return final_top(problem, policy, fewer, used)


def lean_top(state: State, candidate: Candidate) -> Top:
    """As `final_top`, without the members that do not pay for their time and their size."""
    problem, policy, library = state.problem, state.policy, state.library

    def top_of(members: Sequence[Member]) -> Top:
        stack = replace(candidate, members=tuple(members))
        return final_top(problem, policy, stack, [library[member] for member in members])

    def price(member: Member) -> float:
        return state.costs.fewest_seeds(member) * price_of_fit(state, member)

    def loss(top: Top) -> float:
        rows = problem.plan.predicted_rows[:: len(problem.plan.predicted_rows) // 50_000 + 1]
        outputs = [
            library[m].out_of_fold(problem.plan.fold, 1)[rows] for m in top.candidate.members
        ]
        predicted = top.meta_model.output(outputs, None)
        return problem.score(rows, predicted, metric=problem.loss)

    whole = top_of(candidate.members)
    if get_meta_learner(candidate.meta_learner).flexibility:  # whose shares are no guide
        return whole
    members, shares = whole.candidate.members, whole.shares
    dear = [m for m in members if price(m) > policy.worth_of_share * shares[m.name] ** 2]
    dear.sort(key=lambda member: shares[member.name] ** 2 / price(member))
    for count in sorted({min(len(dear), len(members) - 1), len(dear) // 2} - {0}, reverse=True):
        lean = top_of([member for member in members if member not in dear[:count]])
        if loss(lean) <= loss(whole) * (1 + sum(map(price, dear[:count]))):
            return lean
    return whole


def price_of_fit(state: State, member: Member) -> float:
    """The part of the loss that one more fit in the model must take off, for its time and size."""
    policy, cost = state.policy, state.serving.of_fit(member)
    # Without a time limit, measured times have no say, so that the search repeats.
    of_time = policy.price_of_batch_ms * cost.batch_ms if state.costs.measures else 0.0
    return of_time + policy.price_of_megabyte * cost.bytes / 2**20


def pooled_repeats(problem: Problem, policy: Policy, candidate: Candidate) -> int:
    """How many of each row's inner predictions train the final meta-learner."""
    plan = problem.plan
    if plan.ordered or get_meta_learner(candidate.meta_learner).flexibility:
        return 1  # a flexible one could recognise a row that comes again
    return min(plan.n_folds - 1, max(1, policy.pooled_rows // len(plan.predicted_rows)))
