"""The wiring that search, refit and promote share: workers, tracking and listeners."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from autostack.errors import AutostackError, Notice
from autostack.formatting import size
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Listener, Result, Setup
from autostack.search.run import Search
from autostack.search.timing.budget import member_seconds
from autostack.settings import Settings
from autostack.space.binding import BoundSpace
from autostack.space.schema import Space
from autostack.table.dataset import Dataset
from autostack.tracking import Logged, Tracker
from autostack.tracking.models.contest import Claim
from autostack.workers.executor import Executor
from autostack.workers.open_executor import open_executor
from autostack.workflows.own_threshold import with_threshold
from autostack.workflows.preparing import Source
from autostack.workflows.progress import Tally


@dataclass(frozen=True)
class Outcome:
    result: Result
    logged: Logged | None  # None without tracking


class Session(ExitStack):
    """Holds the workers and the tracker for one run. Open it first, as both start slowly.

    A `resumable` search takes over an unfinished twin. `started_at` is a `time.monotonic()`.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        tracking: bool = True,
        tracking_uri: str | None = None,
        resumable: bool = False,
        listeners: Sequence[Listener] = (),
        started_at: float | None = None,
        executor: Executor | None = None,
    ) -> None:
        super().__init__()
        self._settings, self.tracking_uri, self._resumable = settings, tracking_uri, resumable
        self._started_at = time.monotonic() if started_at is None else started_at
        self._tally = Tally()
        self._listeners = [self._tally, *listeners]
        self._tracker: Tracker | None = None
        with ExitStack() as opening:
            self._executor = executor or opening.enter_context(closing(open_executor(settings)))
            opening.enter_context(threadpool_limits(1))  # the cores are the workers'
            if tracking:
                self._tracker = tracker = Tracker(tracking_uri, resumable=resumable)
                opening.push(lambda _kind, error, _traceback: tracker.close(error))
                self._listeners.append(tracker)
            self.push(opening.pop_all())

    @property
    def workers(self) -> int:
        return self._executor.capacity

    def search(
        self, setup: Setup, source: Source, test: Dataset | None, resume: str | None = None
    ) -> Outcome:
        """Search, carrying on from the run `resume` or from an unfinished twin."""
        search = self._wire(setup, source.sample, resume)
        try:
            result = replace(search, test=test, sampler=self._settings.sampler).run()
            return self._log(result, Claim(raw_rows=source.raw_rows))
        except Exception as error:
            self._say_how_to_resume(error)
            raise

    def fit(
        self,
        setup: Setup,
        candidate: Candidate,
        take_sample: Callable[[], Any],
        claim: Claim,
        known: Sequence[NestedMember] = (),
    ) -> Outcome:
        """Score and deliver one candidate, whose `known` members need no nested fit."""
        search = replace(self._wire(setup, take_sample), resumed=Checkpoint([], list(known), 0.0))
        result = search.run_fixed(candidate)
        if setup.problem.task.positive is None:  # a threshold is for two classes
            claim = replace(claim, threshold=None)
        if claim.threshold is not None:
            result = with_threshold(result, claim.threshold)
        return self._log(result, claim)

    def _wire(
        self, setup: Setup, take_sample: Callable[[], Any], resume: str | None = None
    ) -> Search:
        """The last checks, and then the listeners' start."""
        space, tracker = Space.model_validate(setup.space), self._tracker
        bound = BoundSpace(space, setup.problem, member_seconds(setup.seconds, self.workers))
        self._executor.share(setup.problem)
        resumed = tracker.find_checkpoint(setup, resume) if tracker else None
        if resume is not None and resumed is not None:
            setup = _extended(setup, resumed)
        sample = take_sample()
        for listener in self._listeners:
            listener.started(setup, resumed)
        if tracker:
            tracker.keep_sample(sample)
        return Search(
            setup,
            bound,
            self._executor,
            self._listeners,
            sample,
            self._started_at,
            max_latency=setup.options.max_latency,
            max_size=setup.options.max_size,
            resumed=resumed,
        )

    def _log(self, result: Result, claim: Claim) -> Outcome:
        self._executor.close()
        model, group = result.model, result.setup.options.groups
        model.origin_ = model.origin_ and replace(model.origin_, group=group)
        if self._tracker is None:
            return Outcome(result, None)
        from autostack.report.page import render

        claim = replace(claim, promote=self._settings.promote)
        logged = self._tracker.finish(result, render(result), claim)
        if logged.model_bytes > (result.setup.options.max_size or math.inf):
            over = f"The model takes {size(logged.model_bytes)}, which is over the cap."
            result = replace(result, notices=[*result.notices, Notice("size", over)])
        return Outcome(result, logged)

    def _say_how_to_resume(self, error: Exception) -> None:
        if self._tracker is None or all(trial.error for trial in self._tally.trials):
            return
        self._tracker.close(error)  # which stores the trials that are still queued
        if (run_id := self._tracker.run_id) is None:
            return
        way = f"call `fit` with resume={run_id!r}"
        if self._resumable:
            way = f"run the same command, or add --resume {run_id}"
        advice = f"The stored trials are kept. To carry on, {way}."
        if isinstance(error, AutostackError):
            error.args = (f"{error} {advice}",)
        else:
            error.add_note(advice)


def _extended(setup: Setup, resumed: Checkpoint) -> Setup:
    """A named resume adds its time to what was spent. Its trial count is the new total."""
    if setup.trials is not None and setup.trials < len(resumed.trials):
        raise AutostackError(
            f"That search has {len(resumed.trials)} trials already, and --trials counts them too."
        )
    return replace(setup, seconds=setup.seconds and setup.seconds + resumed.elapsed)
