"""One trial of a given candidate, as `refit` and `promote` make it."""

import math
from dataclasses import replace

from autostack.errors import AutostackError, Notice
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.scoring import score_candidate
from autostack.search.ranking import scored_fields
from autostack.search.records import Trial
from autostack.search.state import State, first_failure, succeeded


def run_fixed_trial(
    state: State, candidate: Candidate, seconds_left: float
) -> tuple[Trial, list[Notice]]:
    """Make a given candidate the leader. The notices name the members that had to be left out."""
    library = state.library
    for member in candidate.members:
        if member in library:
            for listener in state.listeners:
                listener.member_fitted(library[member])
    new = [member for member in candidate.members if member not in library]
    seconds = max(seconds_left, state.policy.overhead_seconds / 2)
    failures = _fit_side_by_side(state, new, seconds / 2)  # the final fits need the other half
    candidate = replace(candidate, members=tuple(m for m in candidate.members if m in library))
    if not candidate.members:
        raise AutostackError(f"No member could be fitted. {failures[0].message}")
    candidate = state.serving.trim(candidate, lambda member: 1 / (library[member].loss + 1e-12))
    scored = score_candidate(state.problem, candidate, [library[m] for m in candidate.members])
    fitted = [library[member] for member in new if member in library]
    trial = Trial(
        number=0,
        kind="fixed",
        candidate=candidate,
        fit_seconds=scored.seconds + sum(member.seconds for member in fitted),
        base_fits=len(fitted) * state.costs.n_fits,
        elapsed=state.elapsed(),
        leads=True,
        **scored_fields(state, "fixed", candidate, scored),
    )
    if trial.error is not None:
        raise AutostackError(f"The stack could not be scored: {trial.error}.")
    state.record(trial)
    for listener in state.listeners:
        listener.trial_ended(trial)
    return trial, failures


def _fit_side_by_side(state: State, members: list[Member], seconds: float) -> list[Notice]:
    """Fit members that share the time equally. The first of them to succeed may be late."""
    deadline = state.clock.now() + seconds
    allowance = seconds * state.workers / state.costs.n_fits / max(len(members), 1)
    timeout = None if math.isinf(seconds) else 2 * seconds + state.policy.overhead_seconds
    submitted = [state.submit_nested_fits(member, allowance, timeout) for member in members]
    failures = []
    for member, fits in zip(members, submitted, strict=True):
        while not first_failure(fits):
            pending = [fit for fit in fits if not fit.done()]
            seconds_left = deadline - state.clock.now() if len(state.library) else math.inf
            if not pending or seconds_left <= 0:
                break
            state.clock.wait(pending, seconds_left)
        if all(succeeded(fit) for fit in fits):
            state.add_member(member, [fit.result() for fit in fits])
            continue
        reason = first_failure(fits) or "it did not end in time"
        failures.append(Notice("cut", f"The member {member.name} is left out: {reason}."))
        for fit in fits:
            if not fit.done():
                state.executor.abort(fit)
    return failures
