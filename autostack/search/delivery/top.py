"""The final meta-learner, and the members that it has a use for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fit_top, member_shares
from autostack.search.policy import Policy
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


def pooled_repeats(problem: Problem, policy: Policy, candidate: Candidate) -> int:
    """How many of each row's inner predictions train the final meta-learner."""
    plan = problem.plan
    if plan.ordered or get_meta_learner(candidate.meta_learner).flexibility:
        return 1  # a flexible one could recognise a row that comes again
    return min(plan.n_folds - 1, max(1, policy.pooled_rows // len(plan.predicted_rows)))
