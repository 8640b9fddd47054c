"""A whole search, from a posed problem to a result."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from autostack.errors import AutostackError
from autostack.nesting.candidate import Candidate
from autostack.nesting.crossfit import assemble, fit_split
from autostack.nesting.library import Library
from autostack.nesting.scoring import score_candidate
from autostack.search.coordinator import Coordinator
from autostack.search.delivery import notices as explanations
from autostack.search.delivery.deliver import deliver
from autostack.search.delivery.final_fits import Refits
from autostack.search.proposing.proposer import Proposer
from autostack.search.proposing.ranking import describe
from autostack.search.records import Checkpoint, Listener, Result, Setup, Trial
from autostack.search.timing.budget import OVERHEAD_SECONDS, Budget
from autostack.search.timing.costs import Costs
from autostack.search.timing.latency import Latency, milliseconds
from autostack.search.timing.pacing import Pacer, StoppedBy
from autostack.space.binding import BoundSpace
from autostack.table.dataset import Dataset
from autostack.workers.executor import Executor, JobFailed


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
    test: Dataset | None = None

    def run(self) -> Result:
        """Try candidates until the budget is spent, and deliver the best."""
        coordinator = self._coordinator()
        pacer, proposer = coordinator.pacer, coordinator.proposer
        if self.resumed is not None:
            coordinator.record(self.resumed.trials)
            # A search that was killed in its last moments still needs the time for a final fit.
            final = pacer.refits.seconds_needed(proposer.leader) if proposer.leader else 10.0
            pacer.budget = pacer.budget.with_at_least(final + OVERHEAD_SECONDS / 2)
        with _ctrl_c_as_flag() as interrupted:
            stopped_by = coordinator.run(interrupted)
            if proposer.leader is None and stopped_by == "interrupt":
                raise KeyboardInterrupt
            if proposer.leader is None:
                raise AutostackError(explanations.why_no_model(pacer, coordinator.trials))
            return self._finish(coordinator, stopped_by, [proposer.default([])])

    def run_fixed(self, candidate: Candidate) -> Result:
        """Score and deliver one given candidate, fitting those of its members that are new."""
        coordinator, problem = self._coordinator(), self.setup.problem
        library, budget, splits = coordinator.library, coordinator.pacer.budget, problem.plan.splits
        new = [member for member in candidate.members if member not in library]
        # With a time limit, the nested fits share half of it equally.
        fits = max(1, len(new) * len(splits))
        allowance = budget.seconds and budget.left() * self.executor.capacity / fits / 2
        submit = partial(self.executor.submit, fit_split, timeout=budget.seconds and budget.left())
        jobs = [[submit(member, split, allowance) for split in splits] for member in new]
        for member, own in zip(new, jobs, strict=True):
            try:
                library.add(assemble(problem, member, [job.result() for job in own]))
            except JobFailed as failure:
                raise AutostackError(f"The member {member.name} failed: {failure}") from None

        members = [library[member] for member in candidate.members]
        scored = score_candidate(problem, candidate, members)
        trial = Trial(
            number=0,
            kind="fixed",
            candidate=candidate,
            fit_seconds=scored.seconds + sum(library[member].seconds for member in new),
            base_fits=len(new) * len(splits),
            elapsed=budget.elapsed(),
            leads=True,
            **describe(problem, "fixed", candidate, scored, coordinator.refits.latency),
        )
        if trial.error is not None:
            raise AutostackError(f"The stack could not be scored: {trial.error}.")
        coordinator.record([trial])
        for listener in self.listeners:
            for fitted in members:
                listener.member_fitted(fitted)
            listener.trial_ended(trial)
        # A candidate that was picked from trials on these very rows may have been lucky on them.
        rules = [candidate] if new else [candidate, coordinator.proposer.default([])]
        return self._finish(coordinator, "trials", rules)

    def _coordinator(self) -> Coordinator:
        setup, problem, library = self.setup, self.setup.problem, Library()
        earlier = self.resumed or Checkpoint([], [], 0.0)
        costs = Costs(problem, learns=setup.seconds is not None)
        for fitted in earlier.members:
            library.add(fitted)
            self.space.keep_start(fitted.member)
            costs.observe(fitted.member, fitted.seconds / costs.n_fits)
        reading_ms = milliseconds(problem.data.encoder.transform, self.sample[:1])
        latency = Latency(library, costs, reading_ms, self.max_latency)
        if not latency.allows(reading_ms):
            raise AutostackError(
                f"Reading one row takes {reading_ms:.2g} ms, which leaves a model no time under "
                f"the cap of {latency.cap_ms:g} ms."
            )
        # After a resume the seed moves on, or the sampler would repeat its first draws.
        proposer = Proposer(self.space, library, costs, problem.seed + len(earlier.trials))
        test_rows = len(self.test.y) if self.test else 0
        refits = Refits(problem, latency, self.executor, setup.seconds, test_rows)
        budget = Budget(setup.seconds, setup.trials, self.started_at - earlier.elapsed)
        return Coordinator(Pacer(proposer, refits, budget, self.listeners))

    def _finish(
        self, coordinator: Coordinator, stopped_by: StoppedBy, rules: list[Candidate]
    ) -> Result:
        problem, library, trials = self.setup.problem, coordinator.library, coordinator.trials
        leader, seconds_left = coordinator.proposer.leader, coordinator.pacer.seconds_for_fits
        assert leader is not None
        for listener in self.listeners:
            listener.finishing()
        hurry = stopped_by == "interrupt"
        delivery = deliver(leader, coordinator.refits, rules, self.test, seconds_left, hurry)

        latency_ms = milliseconds(delivery.model.predict, self.sample[:1])
        sample_ms = milliseconds(delivery.model.predict, self.sample, repeats=1)
        single = library.best_single(problem.metric)
        return Result(
            setup=self.setup,
            trials=trials,
            winner=delivery.winner,
            model=delivery.model,
            estimate=delivery.estimate,
            test=delivery.test,
            members={member.name: library[member] for member in delivery.winner.candidate.members},
            best_single=(single.member.name, single.score),
            predictions=delivery.predictions,
            latency_ms=latency_ms,
            batch_ms=latency_ms + max(sample_ms - latency_ms, 0) * 1_000 / len(self.sample),
            sample=self.sample[:20],
            notices=[
                *problem.data.notices,
                *self.space.notices,
                *delivery.notices,
                *explanations.about_rows(problem),
                *explanations.about_outcome(trials, latency_ms, self.max_latency),
            ],
            stopped_by=stopped_by,
            busy_share=coordinator.busy_share(),
            study=coordinator.proposer.study.study,
        )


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
