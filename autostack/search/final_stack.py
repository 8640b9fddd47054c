"""The final meta-model, and the members and seeds that are worth their place in the model.

The model holds those of the winner's members that have a share and pay for their cost. A member
must take 0.1% off the loss for each 10 MB and, under a time limit, 0.2% for each 100 ms that it
needs for 1,000 rows. Further fits with other seeds are held to the same prices. They never take a
model past 16 MB or, under a time limit, past 12 ms for one row and about 110 ms for 1,000.
A pretrained member pays no price, and stays if it lowers the loss at all.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autostack.learners import get_learner
from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import NestedMember
from autostack.nesting.scoring import fit_meta_model, member_shares
from autostack.search.costs import fewest_fits, is_pretrained
from autostack.search.serving import Seeds, fewest_seeds
from autostack.search.state import State
from autostack.stack.meta_model import MetaModel

MOST_COMPARED_ROWS = 50_000  # enough to tell whether dropping a member matters


@dataclass(frozen=True)
class FinalStack:
    """A stack whose meta-model is fitted, and whose members still await their final fits."""

    candidate: Candidate  # all of whose members have a share
    meta_model: MetaModel
    threshold: float | None
    shares: dict[str, float]  # by name


def fit_final_stack(
    state: State, candidate: Candidate, members: Sequence[NestedMember]
) -> FinalStack:
    """Fit the candidate's meta-model over these members, and drop any that get no share.

    It is trained on inner predictions, as the scored ones were. The outer predictions are means of
    several fits, and so steadier than a final fit. Weights learned on them were overconfident, and
    cost 2% on small tables.
    """
    plan, repeats = state.problem.plan, pooled_repeats(state, candidate)
    candidate = replace(candidate, members=tuple(fitted.member for fitted in members))
    shifts, rows = range(1, repeats + 1), plan.predicted_rows
    outputs = [np.vstack([m.out_of_fold(plan.fold, s)[rows] for s in shifts]) for m in members]
    model, threshold = fit_meta_model(
        state.problem, candidate, outputs, np.tile(rows, repeats), repeats
    )
    shares = member_shares(model).tolist()
    if all(shares):
        return FinalStack(candidate, model, threshold, dict(zip(model.names, shares, strict=True)))
    used = [fitted for fitted, share in zip(members, shares, strict=True) if share]
    return fit_final_stack(state, candidate, used)


def pooled_repeats(state: State, candidate: Candidate) -> int:
    """Return how many of each row's inner predictions train the final meta-model."""
    plan = state.problem.plan
    if plan.ordered or get_meta_learner(candidate.meta_learner).flexibility:
        return 1  # a flexible meta-learner could recognise a row that comes again
    return min(plan.n_folds - 1, max(1, state.policy.pooled_rows // len(plan.predicted_rows)))


def without_expensive_members(state: State, candidate: Candidate) -> FinalStack:
    """Fit the final stack, less the members that do not pay for their prediction time and size.

    A member is suspect if its price exceeds what its share suggests that it gains. All suspects
    are dropped, or else the worse half of them, if the loss then rises by less than their prices.
    """
    problem, library = state.problem, state.library

    def stack_of(members: Sequence[Member]) -> FinalStack:
        return fit_final_stack(state, candidate, [library[member] for member in members])

    def price(member: Member) -> float:
        return fewest_fits(member) * state.serving.price(member)

    def loss(stack: FinalStack) -> float:
        rows = problem.plan.predicted_rows
        rows = rows[:: len(rows) // MOST_COMPARED_ROWS + 1]
        fold = problem.plan.fold
        outputs = [library[m].out_of_fold(fold, shift=1)[rows] for m in stack.candidate.members]
        return problem.score(rows, stack.meta_model.output(outputs, None), metric=problem.loss)

    whole = stack_of(candidate.members)
    trained = [member for member in whole.candidate.members if not is_pretrained(member)]
    if 0 < len(trained) < len(whole.candidate.members):  # an average has a share for any member
        whole = min(stack_of(trained), whole, key=loss)
    if get_meta_learner(candidate.meta_learner).flexibility:  # its shares are no guide
        return whole
    members, shares = whole.candidate.members, whole.shares
    suspects = [m for m in members if price(m) > state.policy.worth_of_share * shares[m.name] ** 2]
    suspects.sort(key=lambda member: shares[member.name] ** 2 / price(member))
    counts = {min(len(suspects), len(members) - 1), len(suspects) // 2} - {0}
    for count in sorted(counts, reverse=True):
        dropped = suspects[:count]
        lean = stack_of([member for member in members if member not in dropped])
        if loss(lean) <= loss(whole) * (1 + sum(price(member) for member in dropped)):
            return lean
    return whole


def plan_seeds(
    state: State,
    candidate: Candidate,
    shares: Mapping[str, float],
    affords: Callable[[Seeds], bool],
) -> Seeds:
    """Decide how many final fits each member gets.

    A mean of fits with different seeds has less variance, but is slower and larger. Seeds are added
    one at a time, each to the member where it takes most off the stack's loss: one with a large
    share, whose nested fits disagreed. A seed must gain more than its price in service, and the
    whole plan must be one that `affords` accepts.
    """
    policy, serving, seeds = state.policy, state.serving, dict(fewest_seeds(candidate))

    def gain(member: Member) -> float:
        count, most = seeds[member.name], get_learner(member.learner).useful_seeds
        if member.recipe.get("crosses") or member.recipe.get("pairs"):
            most = policy.picking_seeds
        if count >= most * math.sqrt(serving.effort):
            return 0.0
        variance_part = state.library[member].variance_part
        if variance_part is None:
            variance_part = policy.usual_variance_part
        removable = policy.seed_part_of_variance * variance_part * shares[member.name] ** 2
        return removable / (count * (count + 1))  # which is 1/count - 1/(count + 1)

    least_gain = policy.least_seed_gain / serving.effort
    growing = list(candidate.members)
    while growing:
        member = max(growing, key=gain)
        more = seeds | {member.name: seeds[member.name] + 1}
        is_worthwhile = gain(member) > max(least_gain, serving.price(member))
        if is_worthwhile and affords(more) and not serving.objection(serving.of(candidate, more)):
            seeds = more
        else:
            growing.remove(member)
    return seeds
