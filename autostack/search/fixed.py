"""One trial of a given candidate, as `refit` and `promote` make it."""

import math
from dataclasses import replace

from autostack.errors import AutostackError, Notice
from autostack.nesting.candidate import Candidate
from autostack.nesting.crossfit import fit_split
from autostack.nesting.scoring import score_candidate
from autostack.search.loop import add_member
from autostack.search.proposing.ranking import describe
from autostack.search.records import Trial
from autostack.search.running import RunningTrial
from autostack.search.state import State


def run_trial(state: State, candidate: Candidate, seconds_left: float) -> list[Notice]:
    """Make the candidate the leader. The notices name the members that had to be left out."""
    problem, library = state.problem, state.library
    for member in candidate.members:
        for listener in state.listeners if member in library else ():
            listener.member_fitted(library[member])
    new = [RunningTrial("fixed", member) for member in candidate.members if member not in library]
    failures = _fit_members(state, new, max(seconds_left, state.policy.overhead_seconds / 2) / 2)
    candidate = replace(candidate, members=tuple(m for m in candidate.members if m in library))
    if not candidate.members:
        raise AutostackError(f"No member could be fitted. {failures[0].message}")
    candidate = state.serving.trim(candidate, lambda member: 1 / (library[member].loss + 1e-12))
    scored = score_candidate(problem, candidate, [library[member] for member in candidate.members])
    fitted = [running.fitted for running in new if running.fitted]
    trial = Trial(
        number=0,
        kind="fixed",
        candidate=candidate,
        fit_seconds=scored.seconds + sum(member.seconds for member in fitted),
        base_fits=len(fitted) * state.costs.n_fits,
        elapsed=state.elapsed(),
        leads=True,
        **describe(state, "fixed", candidate, scored),
    )
    if trial.error is not None:
        raise AutostackError(f"The stack could not be scored: {trial.error}.")
    state.record(trial)
    for listener in state.listeners:
        listener.trial_ended(trial)
    return failures


def _fit_members(state: State, new: list[RunningTrial], seconds: float) -> list[Notice]:
    """Their nested fits share the time equally. The first member to succeed may be late."""
    splits, clock, failures = state.problem.plan.splits, state.clock, []
    deadline, allowance = (
        clock.now() + seconds,
        seconds * state.workers / len(splits) / len(new or [0]),
    )
    timeout = None if math.isinf(seconds) else 2 * seconds + state.policy.overhead_seconds
    for running in new:
        running.fits = [
            state.submit(fit_split, running.member, split, allowance, clock, timeout=timeout)
            for split in splits
        ]
    for running in new:
        assert running.member is not None
        while running.pending() and not running.failure():
            if (left := deadline - clock.now() if len(state.library) else math.inf) <= 0:
                break
            clock.wait(running.pending(), left)
        if running.pending() or running.failure():
            reason = running.failure() or "it did not end in time"
            failures.append(
                Notice("cut", f"The member {running.member.name} is left out: {reason}.")
            )
            for job in running.pending():
                state.executor.abort(job)
        else:
            running.fitted = add_member(state, running.member, running.finished_fits())
        running.fits = []
    return failures
