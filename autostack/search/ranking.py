"""Which of two trials is better.

A trial takes the lead when its nested score is no worse than the leader's and its *selection loss*
is lower. That loss is the metric's error, raised by penalties, so a trial with a slightly better
score can lose: it did not win clearly.

A small table, or one with few rows of a rare class, has scores that can be far noisier than the
penalties assume. So there, a trial that only picks among members must also pass a paired t-test
over the folds.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import NestedScore
from autostack.search.policy import Policy
from autostack.search.records import Trial
from autostack.search.state import State
from autostack.validation.metrics import Metric


def scored_fields(
    state: State, kind: str, candidate: Candidate, scored: NestedScore
) -> dict[str, Any]:
    """Return the fields of a `Trial` that follow from its score, or the reason to reject it."""
    if math.isnan(scored.score):
        return {"error": f"{state.problem.metric.name} is undefined for its predictions"}
    names = [member.name for member in candidate.members]
    shares = dict(zip(names, scored.shares, strict=True))
    used = tuple(member for member in candidate.members if shares[member.name])
    footprint = state.serving.of(replace(candidate, members=used))
    objection = state.serving.objection(footprint)
    if objection is not None:
        return {"error": objection, "pruned": True}
    return {
        "score": scored.score,
        "fold_scores": scored.fold_scores,
        "loss": selection_loss(state.problem, state.policy, kind, candidate, scored),
        "metrics": scored.metrics,
        "weights": shares,
        "latency_ms": footprint.latency_ms,
        "batch_ms": footprint.batch_ms,
    }


def selection_loss(
    problem: Problem, policy: Policy, kind: str, candidate: Candidate, scored: NestedScore
) -> float:
    """Compute the loss that trials are ranked by.

    AUC and the metrics on labels are noisy, so their error is replaced by its geometric mean with
    the log loss. The result is raised for a flexible meta-learner, for each member, and for a
    trial that picks among members that are already scored, since the best of many picks owes part
    of its score to noise. A user's metric has no known scale, so it is left as it is.
    """
    metric = problem.metric
    loss = metric.error(scored.score)
    if metric.perfect is None:
        return float(loss)
    n_rows = len(problem.plan.predicted_rows)
    if not metric.smooth:
        loss = math.sqrt((loss + 1 / n_rows) * scored.metrics["log_loss"])
    steps = get_meta_learner(candidate.meta_learner).flexibility + candidate.passthrough
    penalty = steps * policy.flexibility_penalty
    if kind == "recombine":
        penalty += policy.recombination_penalty
    elif kind == "single":
        penalty += policy.single_member_penalty
    n_members = np.count_nonzero(scored.shares)
    penalty /= math.sqrt(effective_rows(problem))
    return float(loss * (1 + penalty + policy.member_penalty * n_members))


def effective_rows(problem: Problem) -> float:
    """Count the scored rows, as so many rows of balanced classes.

    A score's noise follows the rarer labels: 5,000 rows with 2% positives count as about 400.
    """
    y, n_classes = problem.data.y[problem.plan.predicted_rows], problem.task.n_classes
    if not n_classes:
        return len(y)
    impurity = 1 - np.square(np.bincount(y) / len(y)).sum()
    return max(1.0, float(len(y) * impurity / (1 - 1 / n_classes)))


def may_be_chance(
    problem: Problem, policy: Policy, challenger: Trial, leader: Trial | None
) -> bool:
    """Tell whether a pick among a small table's members could owe its lead to the folds' noise."""
    is_small = effective_rows(problem) < policy.small_table_rows
    if leader is None or not is_small or challenger.kind not in ("single", "recombine"):
        return False
    if problem.plan.ordered:  # its folds differ by design, and one member alone may follow a trend
        return False
    error = problem.metric.error
    pairs = zip(leader.fold_scores, challenger.fold_scores, strict=True)
    gains = np.array([error(before) - error(after) for before, after in pairs])
    gains = gains[np.isfinite(gains)]
    if len(gains) < 2:
        return False
    standard_error = gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(gains.mean() < stdtrit(len(gains) - 1, policy.pick_confidence) * standard_error)


def beats(metric: Metric, challenger: Trial, leader: Trial | None) -> bool:
    """Tell whether a trial takes the lead. Of two with equal losses, the smaller stack does."""
    if challenger.loss is None:
        return False
    if leader is None or leader.loss is None:
        return True
    if metric.error(challenger.score) > metric.error(leader.score):
        return False
    if challenger.loss == leader.loss:
        return len(challenger.candidate.members) < len(leader.candidate.members)
    return challenger.loss < leader.loss
