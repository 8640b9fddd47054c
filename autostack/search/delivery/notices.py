"""What a search tells the user about its own course."""

from collections.abc import Iterable, Iterator

import numpy as np

from autostack.errors import Notice
from autostack.nesting.candidate import Member
from autostack.search.state import State
from autostack.validation.intervals import FEWEST_BLOCKS

NOTICEABLY_LATE = 2.0  # seconds


def why_no_model(state: State, limit: float | None, starts: Iterable[Member]) -> str:
    costs, trials, overhead = state.costs, state.trials, state.policy.overhead_seconds
    first = f" The first trial: {trials[0].error}" if trials else ""
    capped = state.serving.max_latency or state.serving.max_size
    if limit is None or (trials and (capped or not trials[0].pruned)):
        return f"No trial could be scored.{first}"
    quickest = min(
        costs.of_member(member) / state.workers
        + costs.of_fit(member) * costs.growth(member, costs.searched_rows)
        for member in starts
    )
    needed = max(quickest + overhead, 2 * limit)
    return f"No model could be fitted in {limit:g} s; allow at least {needed:.0f} s.{first}"


def about_rows(state: State, trained_rows: int) -> Iterator[Notice]:
    plan, data, costs = state.problem.plan, state.problem.data, state.costs
    sizes = np.bincount(plan.fold[plan.fold >= 0])
    offered = ~state.problem.held_out & (True if data.weight is None else data.weight > 0)
    if (plan.fold[offered] < 0).any():
        sample = f"To end in time, the trials used {sizes.sum():,} of the {costs.all_rows:,} rows"
        if trained_rows < costs.all_rows:
            yield Notice("cut", f"{sample}, and the model {trained_rows:,}. Allow more time.")
        else:
            better = "so it is likely to do better than the estimate"
            yield Notice("sampled", f"{sample}. The model is trained on them all, {better}.")
    if len(plan.outer_folds) < FEWEST_BLOCKS:
        yield Notice(
            "time_order",
            "Too few stretches of time are scored for the interval to cover change between them.",
        )


def about_outcome(state: State, latency_ms: float, seconds_left: float) -> Iterator[Notice]:
    trials, max_latency = state.trials, state.serving.max_latency
    if failed := [trial for trial in trials if trial.error and not trial.pruned]:
        count = f"{len(failed)} of {len(trials)} trials failed"
        yield Notice("failed_trials", f"{count}. The first: {failed[0].error}")
    if max_latency is not None and latency_ms > 1_000 * max_latency:
        yield Notice("latency", f"One row took {latency_ms:.2g} ms, which is over the cap.")
    if seconds_left < -NOTICEABLY_LATE:
        late = f"The search ended about {-seconds_left:.0f} s late"
        yield Notice("late", f"{late}, rather than deliver an untrained or unscored model.")
