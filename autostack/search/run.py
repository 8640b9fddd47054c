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

from autostack.clock import Clock
from autostack.errors import AutostackError, Notice
from autostack.nesting.candidate import Candidate
from autostack.nesting.independence import (
    OtherEstimate,
    compare_with_naive_forecasts,
    other_estimates,
)
from autostack.nesting.library import Library
from autostack.search import fixed
from autostack.search.delivery import notices
from autostack.search.delivery.deliver import deliver
from autostack.search.delivery.final_fits import FinalFits
from autostack.search.loop import Loop
from autostack.search.policy import Policy
from autostack.search.proposing.proposer import Proposer
from autostack.search.proposing.study import JointStudy
from autostack.search.proposing.tuner import Tuner
from autostack.search.records import Checkpoint, Listener, Result, Setup, StoppedBy
from autostack.search.running import succeeded
from autostack.search.state import State
from autostack.search.timing.costs import Costs
from autostack.search.timing.schedule import CountedSchedule, Schedule
from autostack.search.timing.serving import CARRIED_BYTES, Footprint, Serving
from autostack.search.timing.timed import TimedSchedule
from autostack.space.binding import BoundSpace
from autostack.table.dataset import Dataset
from autostack.workers.executor import Executor


@dataclass(frozen=True)
class Search:
    """What a search is given. The executor's workers have the problem already."""

    setup: Setup
    space: BoundSpace
    executor: Executor
    listeners: Sequence[Listener]
    sample: Any  # raw rows, to time the model on
    started_at: float  # on the clock
    max_latency: float | None = None
    max_size: int | None = None
    sampler: Any = None  # "tpe", "random", or one of Optuna's
    resumed: Checkpoint | None = None
    test: Dataset | None = None
    clock: Clock = field(default_factory=Clock)
    policy: Policy = field(default_factory=Policy)

    def run(self) -> Result:
        """Try candidates until the budget is spent, and deliver the best."""
        parts = self._wire()
        with _ctrl_c_as_flag() as interrupted:
            loop = Loop(parts.state, parts.schedule, parts.proposer, parts.study)
            stopped_by = loop.run(interrupted)
            if parts.state.leader is None and stopped_by == "interrupt":
                raise KeyboardInterrupt
            if parts.state.leader is None:
                starts = self.space.starts.values()
                raise AutostackError(notices.why_no_model(parts.state, self.setup.seconds, starts))
            return self._finish(parts, stopped_by, parts.proposer.default([]))

    def run_fixed(self, candidate: Candidate) -> Result:
        """Score and deliver one given candidate, fitting those of its members that are new."""
        parts = self._wire()
        # A candidate that was picked from trials on these very rows may have been lucky on them.
        picked_here = all(member in parts.state.library for member in candidate.members)
        failures = fixed.run_trial(parts.state, candidate, parts.schedule.seconds_left())
        (trial,) = parts.state.trials
        parts.study.ask()
        parts.study.tell(trial)
        rule = parts.proposer.default([]) if picked_here else trial.candidate
        return self._finish(parts, "trials", rule, failures)

    def _wire(self) -> "_Parts":
        setup, earlier = self.setup, self.resumed or Checkpoint([], [], 0.0)
        library, costs = Library(), Costs(setup.problem, measures=setup.seconds is not None)
        state = State(
            setup.problem,
            self.policy,
            self.clock,
            self.started_at - earlier.elapsed,
            self.executor,
            self.listeners,
            library,
            costs,
            self._serving(library, costs),
        )
        for fitted in earlier.members:
            library.add(fitted)
            self.space.keep_start(fitted.member)
            costs.observe(fitted.member, fitted.seconds / costs.n_fits)
        # After a resume the seed moves on, or the sampler would repeat its first draws.
        seed = setup.problem.seed + len(earlier.trials)
        tuner = Tuner(state, self.space, self.sampler, seed)
        proposer = Proposer(state, self.space, tuner, seed)
        study = JointStudy(tuner.parameters, setup.problem.metric, earlier.trials)
        for trial in earlier.trials:
            state.record(trial)
            proposer.observe(trial)
        final_fits = FinalFits(state, len(self.test.y) if self.test else 0)
        probe = self.executor.submit(other_estimates, setup.seconds)
        return _Parts(state, self._schedule(state, final_fits), proposer, study, final_fits, probe)

    def _serving(self, library: Library, costs: Costs) -> Serving:
        encode_row = partial(self.setup.problem.data.encoder.transform, self.sample[:1])
        reading_ms = self._milliseconds(encode_row, repeats=3)
        caps = self.max_latency, self.max_size
        serving = Serving(library, costs, reading_ms, self.policy.headroom, *caps)
        if objection := serving.objection(Footprint(reading_ms, 0, CARRIED_BYTES)):
            raise AutostackError(f"The cap leaves no room: even with no members, {objection}.")
        return serving

    def _milliseconds(self, call: Callable[[], object], repeats: int = 1) -> float:
        with warnings.catch_warnings(action="ignore"):  # the sample's rows need not be typical
            return self.clock.milliseconds(call, repeats)

    def _schedule(self, state: State, final_fits: FinalFits) -> Schedule:
        if (seconds := self.setup.seconds) is None:
            return CountedSchedule(state, self.setup.trials)
        if state.leader:  # a search that was killed in its last moments still needs final fits
            needed = final_fits.seconds_needed(seconds, 0.0) + self.policy.overhead_seconds / 2
            seconds = max(seconds, state.elapsed() + needed)
        return TimedSchedule(state, self.setup.trials, seconds, final_fits)

    def _finish(
        self, parts: "_Parts", stopped_by: StoppedBy, rule: Candidate, found: Sequence[Notice] = ()
    ) -> Result:
        state, winner, problem = parts.state, parts.state.leader, self.setup.problem
        assert winner is not None
        for listener in self.listeners:
            listener.finishing()
        hurry = stopped_by == "interrupt"
        delivery = deliver(state, parts.schedule, parts.final_fits, rule, self.test, hurry)
        predict = delivery.model.predict
        latency_ms = self._milliseconds(partial(predict, self.sample[:1]), repeats=3)
        sample_ms = self._milliseconds(partial(predict, self.sample))
        single = state.library.best_single(problem.metric)
        seconds_left = (self.setup.seconds or math.inf) - state.elapsed()
        parts.study.study.sampler = parts.proposer.tuner.samplers.first  # for whoever carries on
        self.clock.wait([parts.probe], self.policy.grace_seconds)
        return Result(
            setup=self.setup,
            trials=state.trials,
            winner=winner,
            served=delivery.top.candidate,
            shares=delivery.top.shares,
            model=delivery.model,
            estimate=delivery.estimate,
            test=delivery.test,
            members={member.name: state.library[member] for member in winner.candidate.members},
            best_single=(single.member.name, single.score),
            predictions=delivery.predictions,
            latency_ms=latency_ms,
            batch_ms=latency_ms + max(sample_ms - latency_ms, 0) * 1_000 / len(self.sample),
            sample=self.sample[:20],
            notices=[
                *problem.data.notices,
                *self.space.notices,
                *found,
                *delivery.notices,
                *compare_with_naive_forecasts(problem, delivery.predictions),
                *notices.about_rows(state, delivery.trained_rows),
                *notices.about_outcome(state, latency_ms, seconds_left),
            ],
            stopped_by=stopped_by,
            busy_share=state.busy_part(),
            study=parts.study.study,
            trained_rows=delivery.trained_rows,
            other_estimates=parts.probe.result() if succeeded(parts.probe) else [],
        )


@dataclass(frozen=True)
class _Parts:
    state: State
    schedule: Schedule
    proposer: Proposer
    study: JointStudy
    final_fits: FinalFits
    probe: Future[list[OtherEstimate]]


@contextmanager
def _ctrl_c_as_flag() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C only sets the flag; a second one interrupts as usual."""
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
