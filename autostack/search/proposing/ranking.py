"""What a score is worth, and which of two trials is better."""

from typing import Any

import numpy as np

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import NestedScore
from autostack.search.records import Trial
from autostack.search.timing.latency import Latency

# Prices are shares of the loss, divided by the root of the row count, as the noise in a score is.
PRICE_OF_FLEXIBILITY = 0.2  # for each step of it
# The best of many draws fits the outer folds' noise. On sixteen small tables, picking members by
# their score on two thirds of the rows did 1.1% worse on the rest than weighing them all; at a
# price of 1, no worse.
PRICE_OF_PICKING = {"recombine": 1.0, "explore": 1.0, "single": 0.5}
PRICE_OF_MEMBER = 1e-4  # whatever the row count; it breaks ties


def describe(
    problem: Problem, kind: str, candidate: Candidate, scored: NestedScore, latency: Latency
) -> dict[str, Any]:
    """The fields of a scored candidate's trial."""
    shares = dict(zip((member.name for member in candidate.members), scored.shares, strict=True))
    served = [member for member in candidate.members if shares[member.name]]
    latency_ms = latency.one_row(candidate, served)
    if np.isnan(scored.score):
        return {"error": f"{problem.metric.name} is undefined for its predictions"}
    if not latency.allows(latency_ms):
        return {"error": f"one row would take about {latency_ms:.2g} ms", "pruned": True}
    return {
        "score": scored.score,
        "fold_scores": scored.fold_scores,
        "loss": selection_loss(problem, kind, candidate, scored),
        "metrics": scored.metrics,
        "weights": shares,
        "latency_ms": latency_ms,
        "batch_ms": latency.batch(served),
    }


def selection_loss(problem: Problem, kind: str, candidate: Candidate, scored: NestedScore) -> float:
    """The nested error, steadied if the metric is noisy, with a price on complexity and on luck."""
    metric = problem.metric
    loss = metric.error(scored.score)
    if metric.perfect is None:  # a user's scorer has no scale to price anything on
        return float(loss)
    n_rows = len(problem.plan.predicted_rows)
    if not metric.smooth:
        loss = np.sqrt((loss + 1 / n_rows) * scored.metrics["log_loss"])
    steps = get_meta_learner(candidate.meta_learner).flexibility + candidate.passthrough
    price = (steps * PRICE_OF_FLEXIBILITY + PRICE_OF_PICKING.get(kind, 0)) / np.sqrt(n_rows)
    return float(loss * (1 + price + PRICE_OF_MEMBER * np.count_nonzero(scored.shares)))


def beats(problem: Problem, challenger: Trial, leader: Trial | None) -> bool:
    """A challenger needs the lower selection loss, and a nested score that is no worse."""
    if challenger.loss is None or leader is None or leader.loss is None:
        return challenger.loss is not None
    error = problem.metric.error
    no_worse = error(challenger.score) <= error(leader.score)
    simpler = len(challenger.candidate.members) < len(leader.candidate.members)
    return no_worse and (
        challenger.loss < leader.loss or (challenger.loss == leader.loss and simpler)
    )
