"""The wiring that a search, a refit and a promotion share: workers, tracking and listeners."""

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
from autostack.report.page import render
from autostack.search.costs import member_seconds
from autostack.search.foundation import Foundation, check_foundation
from autostack.search.records import Checkpoint, Listener, Result, Setup
from autostack.search.run import Search
from autostack.settings import Settings
from autostack.space.binding import BoundSpace
from autostack.space.schema import Space
from autostack.table.dataset import Dataset
from autostack.tracking import Logged, StoredSearch, Tracker, load_search
from autostack.tracking.models.champion import Challenge
from autostack.tracking.models.comparison import RawRows
from autostack.tracking.models.folder import stored_bytes
from autostack.tracking.models.threshold import inherited_threshold
from autostack.workers.executor import Executor, open_executor
from autostack.workflows.progress import Tally


@dataclass(frozen=True)
class Outcome:
    """A finished search, and where it is stored."""

    model: Any
    results: list[Result]  # one for each target
    logged: Logged | None  # None without tracking

    @property
    def result(self) -> Result:
        """Return the result of the only target."""
        [result] = self.results
        return result


@dataclass(frozen=True)
class Plan:
    """A run whose input has been read and checked, and which a session has only to carry out."""

    setup: Setup
    carry_out: Callable[["Session", Setup], Outcome]


class Session(ExitStack):
    """The workers and the tracker of one run. Open it first, because both start slowly.

    Parameters
    ----------
    settings : Settings
        Says where to fit, and whether the model may become the champion.
    tracking : bool, default=True
        Whether to log to MLflow.
    tracking_uri : str, optional
        The store to log to.
    resumable : bool, default=False
        Whether a search takes over the run that the same search left unfinished.
    listeners : sequence of Listener
        They follow the search, beside the tracker.
    started_at : float, optional
        The `time.monotonic()` from which the time limit runs. The default is now.
    executor : Executor, optional
        Workers that have been started already.
    tracker : Tracker, optional
        A tracker to use in place of a new one. The session closes it.
    """

    _tracker_class = Tracker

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
        tracker: Tracker | None = None,
    ) -> None:
        super().__init__()
        self._settings, self.tracking_uri, self._resumable = settings, tracking_uri, resumable
        self._started_at = time.monotonic() if started_at is None else started_at
        self._tally, self._followers = Tally(), listeners
        self._listeners = [self._tally, *listeners]
        self._tracker: Tracker | None = None
        self.encodings: dict[Any, Any] = {}  # of the session's table; see `prepare`
        with ExitStack() as opening:
            self._executor = executor or opening.enter_context(closing(open_executor(settings)))
            opening.enter_context(threadpool_limits(1))  # the cores are the workers'
            if tracking:
                opened = tracker or self._tracker_class(tracking_uri, resumable=resumable)
                self._tracker = opened
                opening.push(lambda _kind, error, _traceback: opened.close(error))
                self._listeners.append(opened)
            self.push(opening.pop_all())

    @property
    def workers(self) -> int:
        """Return the number of fits that can run at once."""
        return self._executor.capacity

    def find(self, run_id: str | None) -> StoredSearch | None:
        """Open the search to resume, if there is one. One target's run stands for them all."""
        if run_id is None:
            return None
        return load_search(run_id=run_id, tracking_uri=self.tracking_uri).whole

    def run(self, plan: Plan) -> Outcome:
        """Carry out a plan."""
        return plan.carry_out(self, plan.setup)

    def search(
        self,
        setup: Setup,
        sample: Any,
        raw_rows: RawRows,
        test: Dataset | None,
        sampler: Any,
        resume: str | None = None,
    ) -> Outcome:
        """Run a search, which carries on from the run `resume` or from its own unfinished run.

        The model is timed and checked on `sample`, a few rows as the user gave them. `raw_rows`
        fetches others in that form, on which the model is compared with the champion.
        """
        search = replace(self._start(setup, sample, resume), test=test, sampler=sampler)
        try:
            return self._log(search, search.run(), raw_rows)
        except Exception as error:
            self._say_how_to_resume(error)
            raise

    def fit(
        self,
        setup: Setup,
        candidate: Candidate,
        sample: Any,
        origin: StoredSearch | None = None,
        raw_rows: RawRows | None = None,
        known: Sequence[NestedMember] = (),
    ) -> Outcome:
        """Score and deliver one candidate of the search `origin`.

        Without `raw_rows` to compare it on, the candidate is the user's choice and becomes the
        champion. Its `known` members need no nested fit.
        """
        search = self._start(setup, sample, origin=origin, candidate=candidate)
        search = replace(search, resumed=Checkpoint([], list(known), 0.0))
        return self._log(search, search.run_fixed(candidate), raw_rows)

    def _start(
        self,
        setup: Setup,
        sample: Any,
        resume: str | None = None,
        origin: StoredSearch | None = None,
        candidate: Candidate | None = None,
    ) -> Search:
        """Make the last checks, which leave no run behind if they fail, and start the listeners."""
        bound, tracker = self._bind_space(setup), self._tracker
        self._executor.share(setup.problem)
        resumed = tracker.find_checkpoint(setup, resume) if tracker else None
        foundation = self._start_foundation(setup, bound, resumed, candidate)
        if resume is not None and resumed is not None:
            setup = _extend(setup, resumed)
        for listener in self._listeners:
            listener.started(setup, resumed)
        threshold = None
        if tracker:
            tracker.keep_sample(sample)
            threshold = inherited_threshold(setup, origin, self.tracking_uri)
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
            threshold=threshold,
            foundation=foundation,
        )

    def _bind_space(self, setup: Setup) -> BoundSpace:
        """Fit the space to the problem, or refuse it if no learner suits."""
        space = Space.model_validate(setup.space)
        bound = BoundSpace(space, setup.problem, member_seconds(setup.seconds, self.workers))
        if setup.derived_from is None:  # a refit or a promotion needs only its own members
            check_foundation(bound, setup.options)
        return bound

    def _start_foundation(
        self,
        setup: Setup,
        space: BoundSpace,
        resumed: Checkpoint | None,
        candidate: Candidate | None,
    ) -> Foundation:
        """Load the networks of a given candidate, or those of a search, whose slots it sizes."""
        options = self._settings.inherit(setup.options)
        foundation = Foundation(setup.problem, folder=options.foundation_weights)
        if candidate is not None:
            foundation.start(candidate.members, options.device, self._executor)
            return foundation
        for fitted in resumed.members if resumed else []:
            space.keep_start(fitted.member)
        foundation.start(list(space.starts.values()), options.device, self._executor)
        seconds_left = setup.seconds and self._started_at + setup.seconds - time.monotonic()
        foundation.size_starts(space, setup.options, seconds_left)
        return foundation

    def _log(self, search: Search, result: Result, raw_rows: RawRows | None) -> Outcome:
        """Stop the workers, and store the result with its model and its report."""
        self._executor.close()
        options, model = result.setup.options, result.model
        if model.origin_ is not None:
            model.origin_ = replace(model.origin_, group=options.groups)
        if options.max_size is not None:
            n_bytes = stored_bytes(model)
            if n_bytes > options.max_size:
                over = f"The model takes {size(n_bytes)}, over the cap of {size(options.max_size)}."
                result = replace(result, notices=[*result.notices, Notice("size", over)])
        if self._tracker is None:
            return Outcome(model, [result], None)
        challenge = Challenge(self._settings.promote, raw_rows, search.threshold)
        return Outcome(model, [result], self._tracker.finish(result, render(result), challenge))

    def _say_how_to_resume(self, error: Exception) -> None:
        """Add to an error how the trials that were stored before it can be used."""
        if self._tracker is None or all(trial.error for trial in self._tally.trials):
            return
        self._tracker.close(error)  # which stores the trials that are still queued
        run_id = self._tracker.run_id
        if run_id is None:
            return
        way = f"call `fit` with resume={run_id!r}"
        if self._resumable:
            way = f"run the same command, or add --resume {run_id}"
        advice = f"The stored trials are kept. To carry on, {way}."
        if isinstance(error, AutostackError):
            error.args = (f"{error} {advice}",)
        else:
            error.add_note(advice)


def _extend(setup: Setup, resumed: Checkpoint) -> Setup:
    """Add a resume's time to what the search has spent. Its count of trials is the new total."""
    if setup.seconds is None:
        return setup
    return replace(setup, seconds=setup.seconds + resumed.elapsed)
