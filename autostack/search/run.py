"""A whole search, from a posed problem to a result."""

import math
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import optuna

from autostack.clock import Clock
from autostack.errors import AutostackError, Notice
from autostack.formatting import count
from autostack.nesting.candidate import Candidate
from autostack.nesting.independence import (
    OtherEstimate,
    compare_with_naive_forecasts,
    other_estimates,
)
from autostack.nesting.library import Library
from autostack.search.candidates import Candidates
from autostack.search.costs import Costs, is_pretrained
from autostack.search.delivery import bytes_without_members, deliver
from autostack.search.draws import Draws, value_sampler
from autostack.search.final_fits import FinalFits
from autostack.search.fixed_trial import run_fixed_trial
from autostack.search.foundation import Foundation
from autostack.search.loop import Loop
from autostack.search.policy import Policy
from autostack.search.records import Checkpoint, Listener, Result, Setup, StoppedBy
from autostack.search.sampler import StackSampler
from autostack.search.schedule import CountedSchedule, Schedule, TimedSchedule
from autostack.search.serving import CARRIED_BYTES, Footprint, Serving
from autostack.search.state import State, succeeded
from autostack.search.study import add_trials, create_study, study_of
from autostack.space.binding import BoundSpace
from autostack.table.dataset import Dataset
from autostack.validation.intervals import FEWEST_BLOCKS
from autostack.workers.executor import Executor

NOTICEABLY_LATE = 2.0  # seconds


@dataclass(frozen=True)
class Search:
    """All that a search is given. The executor's workers have the problem already."""

    setup: Setup
    space: BoundSpace
    executor: Executor
    listeners: Sequence[Listener]
    sample: Any  # raw rows, to time the model on
    started_at: float  # on the clock
    max_latency: float | None = None
    max_size: int | None = None
    sampler: Any = "tpe"  # "tpe", "random", or one of Optuna's, to draw the values
    resumed: Checkpoint | None = None
    test: Dataset | None = None
    threshold: float | None = None  # the user's own, which the model gets in place of a tuned one
    foundation: Foundation | None = None  # which has started, if there are pretrained members
    clock: Clock = field(default_factory=Clock)
    policy: Policy = field(default_factory=Policy)

    def run(self) -> Result:
        """Try candidates until the budget is spent, and deliver the best."""
        state = self._restore()
        # After a resume the seed moves on, or the sampler would repeat its first draws.
        seed = state.problem.seed + len(state.trials)
        candidates = Candidates(state, self.space)
        storage = optuna.storages.InMemoryStorage()
        draws = Draws(value_sampler(self.sampler, seed), candidates.parameters, storage, seed)
        schedule, final_fits, probe = self._start(state)
        sampler = StackSampler(candidates, draws, schedule, seed)
        study = create_study(state.problem.metric, sampler, storage)
        add_trials(study, candidates.parameters, state.trials, state.library)
        for trial in state.trials:
            sampler.observe(trial)

        with _ctrl_c_as_flag() as interrupted:
            stopped_by = Loop(study, sampler, schedule).run(interrupted)
            sampler.release()
            if state.leader is None and stopped_by == "interrupt":
                raise KeyboardInterrupt
            if state.leader is None:
                raise AutostackError(self._why_no_model(state))
            rule = candidates.default_stack([])
            notices = list(_notices_about_warm_start(state, self.space))
            return self._finish(schedule, final_fits, probe, study, stopped_by, rule, notices)

    def run_fixed(self, candidate: Candidate) -> Result:
        """Score and deliver one given candidate, as `refit` and `promote` do."""
        state = self._restore()
        schedule, final_fits, probe = self._start(state)
        was_chosen_here = all(member in state.library for member in candidate.members)
        trial, failures = run_fixed_trial(state, candidate, schedule.seconds_left())
        rule = trial.candidate
        if was_chosen_here:  # from trials on these very rows, so its score has selection bias
            rule = Candidates(state, self.space).default_stack([])
        study = study_of(self.setup.space, state.trials, state.problem.metric)
        return self._finish(schedule, final_fits, probe, study, "trials", rule, failures)

    def _restore(self) -> State:
        """Make the shared state, with the members and trials of the run that is resumed."""
        problem, earlier = self.setup.problem, self.resumed or Checkpoint([], [], 0.0)
        library, costs = Library(), Costs(problem, measures=self.setup.seconds is not None)
        foundation = self.foundation or Foundation(problem)
        state = State(
            problem,
            self.policy,
            self.clock,
            self.started_at - earlier.elapsed,
            self.executor,
            self.listeners,
            library,
            costs,
            self._serving(library, costs, sum(foundation.weights_bytes.values())),
            foundation,
            self.setup.options.warm_start,
        )
        for fitted in earlier.members:
            library.add(fitted)
            self.space.keep_start(fitted.member)
            costs.observe(fitted.member, fitted.seconds / costs.n_fits)
        for member in filter(is_pretrained, self.space.starts.values()):
            if member.learner in foundation.slowness:
                costs.observe(member, foundation.seconds_per_fit(member))
        for trial in earlier.trials:
            state.record(trial)
        return state

    def _serving(self, library: Library, costs: Costs, weights_bytes: int) -> Serving:
        data = self.setup.problem.data
        reading_ms = self._milliseconds(partial(data.encoder.transform, self.sample[:1]), repeats=3)
        base_bytes = CARRIED_BYTES
        if self.max_size is not None:
            base_bytes += bytes_without_members(self.setup.problem)
        base = Footprint(reading_ms, 0.0, base_bytes)
        effort = max(1.0, (self.setup.seconds or 0) / self.policy.priced_seconds)
        caps = self.max_latency, self.max_size and self.max_size - weights_bytes
        serving = Serving(library, costs, self.policy, base, *caps, effort)
        objection = serving.objection(base)
        if objection is not None:
            raise AutostackError(f"The cap leaves no room: even with no members, {objection}.")
        return serving

    def _start(self, state: State) -> tuple[Schedule, FinalFits, Future[list[OtherEstimate]]]:
        """Choose the schedule, and begin the job that measures new groups and later dates."""
        seconds = self.setup.seconds
        final_fits = FinalFits(state, len(self.test.y) if self.test else 0)
        probe = self.executor.submit(other_estimates, seconds)
        if seconds is None:
            return CountedSchedule(state, self.setup.trials), final_fits, probe
        if state.leader:  # a search that was killed in its last moments still needs final fits
            needed = final_fits.seconds_needed(seconds, 0.0) + self.policy.overhead_seconds / 2
            seconds = max(seconds, state.elapsed() + needed)
        return TimedSchedule(state, self.setup.trials, seconds, final_fits), final_fits, probe

    def _finish(
        self,
        schedule: Schedule,
        final_fits: FinalFits,
        probe: Future[list[OtherEstimate]],
        study: optuna.Study,
        stopped_by: StoppedBy,
        rule: Candidate,
        about_members: Sequence[Notice],
    ) -> Result:
        """Deliver the leader, time its model, and gather what is known into a result."""
        state, winner, problem = schedule.state, schedule.state.leader, self.setup.problem
        assert winner is not None
        for listener in self.listeners:
            listener.finishing()
        hurry = stopped_by == "interrupt"
        delivery = deliver(schedule, final_fits, rule, self.test, self.threshold, hurry)
        predict = delivery.model.predict
        latency_ms = self._milliseconds(partial(predict, self.sample[:1]), repeats=3)
        sample_ms = self._milliseconds(partial(predict, self.sample))
        single = state.library.best_single(problem.metric)
        unfitted = _lacked_time(state, self.space, stopped_by)
        notices = [
            *problem.data.notices,
            *self.space.notices,
            *about_members,
            *delivery.notices,
            *state.foundation.describe(delivery.model.stack_.named_members_),
            *state.foundation.advise(unfitted, self.setup.seconds or 0.0),
            *compare_with_naive_forecasts(problem, delivery.predictions),
            *_notices_about_rows(state, delivery.trained_rows),
            *self._notices_about_outcome(state, latency_ms),
        ]
        self.clock.wait([probe], max(schedule.seconds_left(), self.policy.grace_seconds))
        return Result(
            setup=self.setup,
            trials=state.trials,
            winner=winner,
            served=delivery.stack.candidate,
            shares=delivery.stack.shares,
            model=delivery.model,
            estimate=delivery.estimate,
            test=delivery.test,
            members={member.name: state.library[member] for member in winner.candidate.members},
            best_single=(single.member.name, single.score),
            predictions=delivery.predictions,
            latency_ms=latency_ms,
            batch_ms=latency_ms + max(sample_ms - latency_ms, 0) * 1_000 / len(self.sample),
            sample=self.sample[:20],
            notices=notices,
            stopped_by=stopped_by,
            busy_share=state.busy_part(),
            study=study,
            trained_rows=delivery.trained_rows,
            other_estimates=probe.result() if succeeded(probe) else [],
        )

    def _milliseconds(self, call: Callable[[], object], repeats: int = 1) -> float:
        with warnings.catch_warnings(action="ignore"):  # the sample's rows need not be typical
            return self.clock.milliseconds(call, repeats)

    def _why_no_model(self, state: State) -> str:
        """Word the error of a search without a scored trial, naming the time that would do."""
        costs, limit, first = state.costs, self.setup.seconds, ""
        lacked_time = True
        if state.trials:
            first = f" The first trial: {state.trials[0].error}"
            lacked_time = state.trials[0].pruned and not (self.max_latency or self.max_size)
        if limit is None or not lacked_time:
            return f"No trial could be scored.{first}"
        quickest = min(
            costs.of_member(member) / state.workers
            + costs.of_fit(member) * costs.growth(member, costs.searched_rows)
            for member in self.space.starts.values()
        )
        needed = max(quickest + self.policy.overhead_seconds, 2 * limit)
        return f"No model could be fitted in {limit:g} s; allow at least {needed:.0f} s.{first}"

    def _notices_about_outcome(self, state: State, latency_ms: float) -> Iterator[Notice]:
        failed = [trial for trial in state.trials if trial.error and not trial.pruned]
        if failed:
            count = f"{len(failed)} of {len(state.trials)} trials failed"
            yield Notice("failed_trials", f"{count}. The first: {failed[0].error}")
        if self.max_latency is not None and latency_ms > 1_000 * self.max_latency:
            yield Notice("latency", f"One row took {latency_ms:.2g} ms, which is over the cap.")
        seconds_late = state.elapsed() - (self.setup.seconds or math.inf)
        if seconds_late > NOTICEABLY_LATE:
            late = f"The search ended about {seconds_late:.0f} s late"
            yield Notice("late", f"{late}, rather than deliver an untrained or unscored model.")


def _lacked_time(state: State, space: BoundSpace, stopped_by: StoppedBy) -> set[str]:
    """Name the slots of which a timed search neither fitted a member nor saw one fail."""
    if not state.costs.measures or stopped_by == "interrupt":
        return set()
    fitted = {one.member.slot for one in state.library}
    failed = {trial.member.slot for trial in state.trials if trial.member and not trial.pruned}
    return set(space.slots) - fitted - failed


def _notices_about_rows(state: State, trained_rows: int) -> Iterator[Notice]:
    problem, costs = state.problem, state.costs
    offered = ~problem.held_out
    if problem.data.weight is not None:
        offered &= problem.data.weight > 0
    if np.any(problem.plan.fold[offered] < 0):
        sample = (
            f"To end in time, the trials used {costs.searched_rows:,} "
            f"of the {costs.all_rows:,} rows"
        )
        if trained_rows < costs.all_rows:
            yield Notice("cut", f"{sample}, and the model {trained_rows:,}. Allow more time.")
        else:
            better = "so it is likely to do better than the estimate"
            yield Notice("sampled", f"{sample}. The model is trained on them all, {better}.")
    if len(problem.plan.outer_folds) < FEWEST_BLOCKS:
        yield Notice(
            "time_order",
            "Too few stretches of time are scored for the interval to cover change between them.",
        )


def _notices_about_warm_start(state: State, space: BoundSpace) -> Iterator[Notice]:
    """Say which of an earlier search's members were scored, and why the others were not."""
    warm = state.warm_start
    if warm is None:
        return
    errors = {trial.member.key: trial.error for trial in state.trials if trial.member}
    left_out = dict(warm.left_out)
    for slot in warm.shares:
        if slot not in space.starts:
            left_out[slot] = "it does not suit this table and these options"
        elif error := errors.get(space.starts[slot].key, "the search had no room for it"):
            left_out[slot] = error.removeprefix(f"{slot}: ").rstrip(".")
    offered = len(warm.shares) + len(warm.left_out)
    used = f"{offered - len(left_out)} of the {count(offered, 'member')} of run {warm.run_id[:8]}"
    rows = "It had none of these rows."
    if warm.shared_rows is None:
        rows = "Its rows cannot be compared with these, so the estimate allows for a full overlap."
    elif warm.shared_rows:
        rows = f"It had {warm.shared_rows:,} of these rows, which the estimate allows for."
    yield Notice("start_from", f"The search started from {used}. {rows}")
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        yield Notice("start_from", f"Left out of that start: {', '.join(names)} ({reason}).")


@contextmanager
def _ctrl_c_as_flag() -> Iterator[Callable[[], bool]]:
    """Let the first Ctrl-C only set a flag, so that the best model so far is still delivered."""
    flag = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield flag.is_set
        return

    def handle(*_: object) -> None:
        flag.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield flag.is_set
    finally:
        signal.signal(signal.SIGINT, previous)
