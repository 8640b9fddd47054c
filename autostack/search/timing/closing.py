"""How long the search's own process needs to turn a leader into a model."""

import math

from autostack.search.delivery.top import pooled_repeats
from autostack.search.records import Trial
from autostack.search.state import State

ESTIMATE_SECONDS_PER_CELL = 4e-6  # of the nested predictions
REPLAY_FACTOR = 1.8  # a replay also weighs the members that the pool has let go


def estimating_seconds(state: State, leader: Trial) -> float:
    """For the final meta-learner and the estimate, which can overlap with the last fits."""
    plan = state.problem.plan
    seconds = len(plan.predicted_rows) * math.sqrt(state.problem.objective.width)
    seconds *= ESTIMATE_SECONDS_PER_CELL
    if leader.kind == "fixed":
        return seconds
    new = [m for m in leader.candidate.members if leader.base_fits and m.name == leader.new_member]
    scoring = leader.fit_seconds - sum(state.library[member].seconds for member in new)
    repeats = pooled_repeats(state.problem, state.policy, leader.candidate)
    # It is scored again, its top is fitted on the pooled rows, and the whole pool is replayed.
    replaying = max(scoring, REPLAY_FACTOR * state.pool_scoring_seconds)
    return seconds + scoring * (1 + repeats / len(plan.outer_folds)) + replaying


def assembling_seconds(state: State, leader: Trial, unseen_rows: int) -> float:
    """After the fits: to put the model together, time it, and score it on unseen rows."""
    return state.policy.closing_seconds + unseen_rows * 2 * (leader.batch_ms or 0) / 1e6
