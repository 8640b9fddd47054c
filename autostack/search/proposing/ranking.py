"""What a score is worth, and which of two trials is better."""

from dataclasses import replace
from typing import Any

import numpy as np

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.crossfit import SplitFit, watched_losses
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import NestedScore
from autostack.search.policy import Policy
from autostack.search.records import Trial
from autostack.search.state import State
from autostack.validation.metrics import Metric


def describe(state: State, kind: str, candidate: Candidate, scored: NestedScore) -> dict[str, Any]:
    """The fields of a scored candidate's trial."""
    if np.isnan(scored.score):
        return {"error": f"{state.problem.metric.name} is undefined for its predictions"}
    shares = dict(zip((member.name for member in candidate.members), scored.shares, strict=True))
    used = tuple(member for member in candidate.members if shares[member.name])
    footprint = state.serving.of(replace(candidate, members=used))
    if objection := state.serving.objection(footprint):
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
    """The nested error, steadied if the metric is noisy, with a price on complexity and on luck."""
    metric = problem.metric
    loss = metric.error(scored.score)
    if metric.perfect is None:  # a user's scorer has no scale to price anything on
        return float(loss)
    n_rows = len(problem.plan.predicted_rows)
    if not metric.smooth:
        loss = np.sqrt((loss + 1 / n_rows) * scored.metrics["log_loss"])
    steps = get_meta_learner(candidate.meta_learner).flexibility + candidate.passthrough
    picking = {
        "recombine": policy.price_of_picking,
        "explore": policy.price_of_picking,
        "single": policy.price_of_picking_one,
    }
    price = (steps * policy.price_of_flexibility + picking.get(kind, 0)) / np.sqrt(n_rows)
    return float(loss * (1 + price + policy.price_of_member * np.count_nonzero(scored.shares)))


def beats(metric: Metric, challenger: Trial, leader: Trial | None) -> bool:
    """A challenger needs the lower selection loss, and a nested score that is no worse."""
    if challenger.loss is None or leader is None or leader.loss is None:
        return challenger.loss is not None
    no_worse = metric.error(challenger.score) <= metric.error(leader.score)
    simpler = len(challenger.candidate.members) < len(leader.candidate.members)
    return no_worse and (
        challenger.loss < leader.loss or (challenger.loss == leader.loss and simpler)
    )


def hopelessness(
    problem: Problem, policy: Policy, fits: list[SplitFit], best: NestedMember
) -> str | None:
    """Why a member's first fits rule it out, if they do."""
    metric, theirs, ours = problem.loss, [], []
    for fit in fits:
        for fold, loss in watched_losses(fit).items():
            rows = problem.plan.rows(fold)
            other = fit.split[0] + fit.split[-1] - fold  # whose view has this very split's fit
            theirs.append(problem.score(rows, best.view(other)[rows], metric=metric))
            ours.append(loss)
    ratio = np.sum(ours) / (np.nansum(theirs) + 1e-12)
    if ratio < (policy.hopeless_log_loss if problem.task.n_classes else policy.hopeless_error):
        return None
    return f"its first fits had {ratio:.1f} times the {metric.name} of {best.member.name}"
