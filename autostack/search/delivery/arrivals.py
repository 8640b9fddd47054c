"""Which fits serve each member in the end. One whose final fit failed or is late gets its spare."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from autostack.errors import Notice
from autostack.model.fit import Fit
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.search.delivery.final_fits import FinalFits
from autostack.search.state import State
from autostack.search.timing.schedule import Schedule


@dataclass(frozen=True)
class Arrival:
    nested: NestedMember  # whose predictions describe these fits
    fits: list[Fit]  # none of which has seen a holdout
    rows: int  # that each was trained on
    fits_with_holdout: Sequence[Fit] = ()


def await_arrivals(
    state: State, schedule: Schedule, final_fits: FinalFits
) -> tuple[list[Arrival], list[Notice]]:
    """For those of the leader's members that can be served, with notices about the others."""
    _wait(state, schedule, final_fits)
    plan, arrivals = state.problem.plan, []
    spare_rows = len(plan.training_rows(plan.splits[0]))
    fates: dict[tuple[str, str], list[str]] = {}
    for member in final_fits.top.candidate.members:
        nested = state.library[member]
        if fits := final_fits.arrived(member, with_holdout=False):
            later = final_fits.arrived(member, with_holdout=True)
            arrivals.append(Arrival(nested, fits, final_fits.sizing.n_rows, later))
            continue
        fate = "left out"
        if spare := state.library.spares.get(member.key):
            fate = f"served by a nested fit on {spare_rows:,} rows, as the estimate allows for"
            arrivals.append(
                Arrival(nested.as_one_fit(plan.fold), [pickle.loads(spare)], spare_rows)
            )
        fates.setdefault((fate, final_fits.why_missing(member)), []).append(member.name)
    for job in final_fits.pending():
        state.executor.abort(job)
    return arrivals, list(_notices(fates))


def _wait(state: State, schedule: Schedule, final_fits: FinalFits) -> None:
    """For all while there is time, for a member's first a little longer, and longest if it has no
    spare, as after a resume."""
    policy, members = state.policy, list(final_fits.top.candidate.members)

    def wait_for(jobs: Callable[[], list[Future[Any]]], late: float) -> None:
        while jobs() and (left := schedule.seconds_left() - policy.closing_seconds + late) > 0:
            state.clock.wait(jobs(), left)

    wait_for(final_fits.pending, late=0.0)
    wait_for(lambda: final_fits.awaited(members), late=policy.grace_seconds)
    needed: list[Member] = [m for m in members if m.key not in state.library.spares]
    expected = sum(
        state.costs.of_final_fit(state.library[m], final_fits.sizing.n_rows) for m in needed
    )
    late = policy.overhead_seconds + policy.patience * expected - min(schedule.seconds_left(), 0)
    wait_for(lambda: final_fits.awaited(needed), late)
    final_fits.retry(needed)
    wait_for(lambda: final_fits.awaited(needed), late)


def _notices(fates: dict[tuple[str, str], list[str]]) -> Iterator[Notice]:
    for (fate, reason), names in fates.items():
        who = f"The members {', '.join(names)} are" if names[1:] else f"The member {names[0]} is"
        yield Notice("cut", f"{who} {fate}. The final fit: {reason}.")
