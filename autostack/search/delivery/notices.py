"""What a search tells the user about its own course."""

from collections.abc import Iterator, Sequence

import numpy as np

from autostack.errors import Notice
from autostack.nesting.problem import Problem
from autostack.search.delivery.estimate import FEWEST_BLOCKS
from autostack.search.records import Trial
from autostack.search.timing.budget import OVERHEAD_SECONDS
from autostack.search.timing.pacing import Pacer


def why_no_model(pacer: Pacer, trials: Sequence[Trial]) -> str:
    costs, seconds = pacer.costs, pacer.budget.seconds
    first = f" The first trial: {trials[0].error}" if trials else ""
    too_slow = not trials or (trials[0].pruned and pacer.refits.latency.cap_ms is None)
    if seconds is None or not too_slow:
        return f"No trial could be scored.{first}"
    quickest = min(
        costs.of_member(member) / pacer.workers + costs.of_fit(member) * costs.growth(member)
        for member in pacer.proposer.space.starts.values()
    )
    needed = max(quickest + OVERHEAD_SECONDS, 2 * seconds)
    return f"No model could be fitted in {seconds:g} s; allow at least {needed:.0f} s.{first}"


def about_rows(problem: Problem) -> Iterator[Notice]:
    plan, data = problem.plan, problem.data
    sizes = np.bincount(plan.fold[plan.fold >= 0])
    offered = ~problem.held_out & (True if data.weight is None else data.weight > 0)
    if (plan.fold[offered] < 0).any():
        yield Notice(
            "cut",
            f"To end in time, the search and the model use a sample of {sizes.sum():,} of the "
            f"{offered.sum():,} rows. Allow more time to use them all.",
        )
    if len(plan.outer_folds) < FEWEST_BLOCKS:
        yield Notice(
            "time_order",
            "Too few stretches of time are scored for the interval to cover change between them.",
        )
    if plan.ordered:
        yield Notice(
            "time_order",
            f"The earliest {sizes[0]:,} rows have no past to be predicted from, so they train "
            f"the members but not the meta-learner; the next {sizes[1]:,} are not scored.",
        )


def about_outcome(
    trials: Sequence[Trial], latency_ms: float, max_latency: float | None
) -> Iterator[Notice]:
    if failed := [trial for trial in trials if trial.error and not trial.pruned]:
        count = f"{len(failed)} of {len(trials)} trials failed"
        yield Notice("failed_trials", f"{count}. The first: {failed[0].error}")
    if max_latency is not None and latency_ms > 1_000 * max_latency:
        yield Notice("latency", f"One row took {latency_ms:.2g} ms, which is over the cap.")
