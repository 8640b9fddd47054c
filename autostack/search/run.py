"""A whole search, from a posed problem to a result."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.candidate import Candidate
from autostack.crossfit import assemble, fit_split
from autostack.errors import AutostackError, Notice
from autostack.library import Library
from autostack.nested import score_candidate
from autostack.records import Checkpoint, Listener, Result, Setup, Trial
from autostack.search.budget import Budget
from autostack.search.coordinator import Coordinator, StoppedBy
from autostack.search.costs import Costs
from autostack.search.delivery import deliver
from autostack.search.latency import Latency, milliseconds
from autostack.search.proposals import Proposer
from autostack.search.ranking import selection_loss
from autostack.search.refits import Refits
from autostack.space.binding import BoundSpace
from autostack.workers.executor import Executor, JobFailed

OVERHEAD_SECONDS = 8  # to start the workers and to log a model


@dataclass(frozen=True)
class Search:
    """Everything that a search works with. The executor's workers have the problem already."""

    setup: Setup
    space: BoundSpace
    executor: Executor
    listeners: Sequence[Listener]
    sample: Any  # raw rows, to time the model on
    started_at: float
    max_latency: float | None = None
    resumed: Checkpoint | None = None

    def run(self) -> Result:
        """Try candidates until the budget is spent, and deliver the best."""
        proposer, refits, budget = self._begin()
        coordinator = Coordinator(proposer, refits, self.executor, budget, self.listeners)
        coordinator.restore(self.resumed.trials if self.resumed else [])
        with _ctrl_c_as_flag() as interrupted:
            stopped_by = coordinator.run(interrupted)
            if proposer.leader is None:
                raise self._why_no_model(coordinator, stopped_by)
            result = self._finish(
                proposer, refits, budget, coordinator.trials, stopped_by, proposer.default([])
            )
        if coordinator.first_fit_at is None:
            return result
        available = (refits.last_fit_at - coordinator.first_fit_at) * max(1, self.executor.capacity)
        return replace(
            result, busy_share=(coordinator.busy_seconds + refits.busy_seconds()) / available
        )

    def run_fixed(self, candidate: Candidate) -> Result:
        """Score and deliver one given candidate, fitting those of its members that are new."""
        proposer, refits, budget = self._begin()
        problem, library = self.setup.problem, refits.library
        new = [member for member in candidate.members if member not in library]
        # With a time limit, the nested fits share half of it equally.
        count = max(1, len(new) * len(problem.plan.splits))
        allowance = budget.seconds and budget.left() * self.executor.capacity / count / 2
        jobs = [
            [self.executor.submit(fit_split, m, s, allowance) for s in problem.plan.splits]
            for m in new
        ]
        for member, fits in zip(new, jobs, strict=True):
            try:
                library.add(assemble(problem, member, [fit.result() for fit in fits]))
            except JobFailed as failure:
                raise AutostackError(f"The member {member.name} failed: {failure}") from None
        members = [library[member] for member in candidate.members]
        scored = score_candidate(problem, candidate, members)
        trial = Trial(
            number=0,
            kind="fixed",
            candidate=candidate,
            loss=selection_loss(problem, candidate, scored),
            fit_seconds=scored.seconds + sum(library[member].seconds for member in new),
            base_fits=len(new) * len(problem.plan.splits),
            elapsed=budget.elapsed(),
            leads=True,
            **refits.describe(candidate, scored),
        )
        proposer.observe(trial)
        for listener in self.listeners:
            for fitted in members:
                listener.member_fitted(fitted)
            listener.trial_ended(trial)
        return self._finish(proposer, refits, budget, [trial], "trials", None)

    def _begin(self) -> tuple[Proposer, Refits, Budget]:
        setup, problem, library = self.setup, self.setup.problem, Library()
        for fitted in self.resumed.members if self.resumed else []:
            library.add(fitted)
        costs = Costs(problem, learns=setup.seconds is not None)
        for fitted in library:
            costs.observe(fitted.member, fitted.seconds / costs.n_fits)
        reading_ms = milliseconds(problem.data.encoder.transform, self.sample[:1])
        latency = Latency(library, costs, reading_ms, self.max_latency)
        if not latency.allows(reading_ms):
            raise AutostackError(
                f"Reading one row takes {reading_ms:.2g} ms, which leaves a model no time under "
                f"the cap of {latency.cap_ms:g} ms."
            )
        # After a resume the seed moves on, or the sampler would repeat its first draws.
        seed = problem.seed + (len(self.resumed.trials) if self.resumed else 0)
        spent = self.resumed.elapsed if self.resumed else 0.0
        return (
            Proposer(self.space, library, costs, seed),
            Refits(problem, latency, self.executor, setup.seconds),
            Budget(setup.seconds, setup.trials, self.started_at - spent),
        )

    def _finish(
        self,
        proposer: Proposer,
        refits: Refits,
        budget: Budget,
        trials: list[Trial],
        stopped_by: StoppedBy,
        rule: Candidate | None,
    ) -> Result:
        def seconds_left() -> float:
            return budget.left() - sum(listener.seconds_needed() for listener in self.listeners)

        assert proposer.leader is not None
        for listener in self.listeners:
            listener.finishing()
        problem, library = self.setup.problem, refits.library
        delivery = deliver(proposer.leader, refits, rule, seconds_left, stopped_by == "interrupt")
        refits.last_fit_at = time.monotonic()

        latency_ms = milliseconds(delivery.model.predict, self.sample[:1])
        batch_ms = milliseconds(delivery.model.predict, self.sample, repeats=1)
        batch_ms = latency_ms + max(batch_ms - latency_ms, 0) * 1_000 / len(self.sample)
        single = min(library, key=lambda fitted: problem.metric.error(fitted.score))
        notices = [*problem.data.notices, *self.space.notices, *delivery.notices]
        return Result(
            setup=self.setup,
            trials=trials,
            winner=delivery.winner,
            model=delivery.model,
            estimate=delivery.estimate,
            test=delivery.holdout,
            members={member.name: library[member] for member in delivery.winner.candidate.members},
            best_single=(single.member.name, single.score),
            predictions=delivery.predictions,
            latency_ms=latency_ms,
            batch_ms=batch_ms,
            sample=self.sample[:20],
            notices=notices + list(self._own_notices(trials, latency_ms)),
            stopped_by=stopped_by,
            busy_share=None,
            study=proposer.study.study,
        )

    def _why_no_model(self, coordinator: Coordinator, stopped_by: StoppedBy) -> BaseException:
        if stopped_by == "interrupt":
            return KeyboardInterrupt()
        trials, costs, seconds = coordinator.trials, coordinator.costs, self.setup.seconds
        first = f" The first trial: {trials[0].error}" if trials else ""
        too_slow = not trials or (trials[0].pruned and self.max_latency is None)
        if seconds is None or not too_slow:
            return AutostackError(f"No trial could be scored.{first}")
        quickest = min(
            costs.of_member(member) / self.executor.capacity
            + costs.of_fit(member) * costs.growth(member)
            for member in self.space.starts.values()
        )
        needed = max(quickest + OVERHEAD_SECONDS, 2 * seconds)
        return AutostackError(
            f"No model could be fitted in {seconds:g} s; allow at least {needed:.0f} s.{first}"
        )

    def _own_notices(self, trials: list[Trial], latency_ms: float) -> Iterator[Notice]:
        problem = self.setup.problem
        plan, n_rows = problem.plan, int((~problem.held_out).sum())
        if (searched := int((plan.fold >= 0).sum())) < n_rows:
            which = "the latest" if plan.ordered else "a sample of"
            yield Notice(
                "cut",
                f"To end in time, the search and the model use {which} {searched:,} of the "
                f"{n_rows:,} rows. Allow more time to use them all.",
            )
        if plan.ordered:
            first, second = np.bincount(plan.fold[plan.fold >= 0])[:2]
            yield Notice(
                "time_order",
                f"The earliest {first:,} rows have no past to be predicted from, so they train "
                f"the members but not the meta-learner; the next {second:,} are not scored.",
            )
        if failed := [trial for trial in trials if trial.error and not trial.pruned]:
            count = f"{len(failed)} of {len(trials)} trials failed"
            yield Notice("failed_trials", f"{count}. The first: {failed[0].error}")
        if self.max_latency is not None and latency_ms > 1_000 * self.max_latency:
            yield Notice("latency", f"One row took {latency_ms:.2g} ms, which is over the cap.")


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
