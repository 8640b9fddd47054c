"""The listener that records a search in MLflow, and finds an earlier one to carry on from."""

import time
from contextlib import suppress

from autostack.errors import AutostackError
from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Listener, Result, Setup, Trial
from autostack.tracking.models import dependencies
from autostack.tracking.models.contest import Claim
from autostack.tracking.models.folder import rehearse_saving
from autostack.tracking.runs.log_thread import LogThread
from autostack.tracking.runs.search_run import Logged, SearchRun
from autostack.tracking.store import layout
from autostack.tracking.store.client import StoreError
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import Marker

HEARTBEAT_SECONDS = 2.0
CLOSING_SECONDS = 10.0  # the longest that `close` waits for finished trials to be written
# Typical times on a busy laptop core, for `seconds_needed`.
FINISH_SECONDS, SECONDS_PER_ROW, CONTEST_SECONDS = 0.6, 2e-6, 0.7


class Tracker(Listener):
    """Call `find_checkpoint`, run the search, call `finish`, and always `close`.

    The calls of a listener only queue work for a background thread. With `resumable`, the same
    search carries on by itself after a crash.
    """

    def __init__(self, tracking_uri: str | None = None, *, resumable: bool = True) -> None:
        self._location = location = Location.of(tracking_uri)
        location.check_writable()
        self._resumable = resumable
        self._marker: Marker | None = None
        self._run: SearchRun | None = None  # the log thread sets and uses it
        self._rows = 0
        self._has_rival = self._has_work = self._has_scores = self._finished = self._closed = False
        self._elapsed = 0.0
        self._last_heartbeat = time.monotonic()
        self._thread = LogThread(location, between_jobs=self._heartbeat)

    @property
    def run_id(self) -> str | None:
        """None until the search has a run."""
        return self._run.run_id if self._run else None

    def find_checkpoint(self, setup: Setup, resume: str | None = None) -> Checkpoint | None:
        """What the run `resume` has done, or else what the same search did before it died."""
        if len(setup.name or "") > layout.MAX_NAME_LENGTH:
            raise AutostackError(
                f"A search's name has at most {layout.MAX_NAME_LENGTH} characters. "
                "Give it a shorter one."
            )
        if resume is not None:
            return self._thread.submit(lambda: self._resume(setup, resume)).result()
        if self._resumable:
            with self._location.writing():
                self._marker = Marker.abandoned(self._location, setup)
        if marker := self._marker:
            return self._thread.submit(lambda: self._take_over(setup, marker)).result()
        return None

    def _resume(self, setup: Setup, run_id: str) -> Checkpoint:
        store = self._thread.store
        search, _ = store.find_run(run_id)
        tags, refusal = search.data.tags, f"Cannot resume {search.info.run_id}"
        changed = [
            k for k, v in setup.fingerprints.items() if tags.get(layout.FINGERPRINT + k) != v
        ]
        if "data" in changed and "folds" in changed:
            changed.remove("folds")  # they follow from the data
        if changed:
            way_out = "Leave out --resume to start a new search."
            if changed == ["space"]:
                way_out = "Leave out --space to keep its own, and give the same --max-latency."
            raise AutostackError(
                f"{refusal}: the {' and the '.join(changed)} changed, so new scores would not "
                f"compare with its own. {way_out}"
            )
        if setup.name != tags.get(layout.NAME):
            raise AutostackError(f"{refusal} under another name: it is {tags.get(layout.NAME)!r}.")
        self._marker = Marker.claim_for(self._location, search)
        self._marker = self._marker or Marker.new(self._location, setup, self._resumable)
        self._run = SearchRun(store, self._marker, search, setup)
        return self._run.reopen()

    def _take_over(self, setup: Setup, marker: Marker) -> Checkpoint | None:
        store = self._thread.store
        for search in store.runs({layout.ATTEMPT: marker.token}):
            layout.check_format(search.data.tags[layout.FORMAT_TAG])
            self._run = SearchRun(store, marker, search, setup)
            return self._run.reopen()
        return None  # It died before it had a run, or the run has been deleted.

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        with self._location.writing():
            marker = self._marker or Marker.new(self._location, setup, self._resumable)
        self._marker = marker
        self._rows = len(setup.problem.plan.predicted_rows)
        self._elapsed = resumed.elapsed if resumed else 0.0
        self._has_scores = any(t.error is None for t in resumed.trials) if resumed else False

        def begin() -> None:
            self._run = self._run or SearchRun.create(self._thread.store, marker, setup)
            self._run.log_setup(setup)
            name = setup.name and layout.registered_name(setup.name)
            self._has_rival = bool(name and self._thread.store.catalog.champion(name))

        begun = self._thread.submit(begin)
        if setup.name is not None:
            self._thread.submit(lambda: rehearse_saving(marker.folder))
        if self._location.remote:  # where much can be wrong, and nothing would be kept
            begun.result()

    @property
    def _started_run(self) -> SearchRun:
        assert self._run, "`started` comes first"
        return self._run

    def keep_sample(self, sample: object) -> None:
        """Store raw rows now and not in `finish`, so that an unfinished search can be promoted."""
        self._thread.submit(lambda: self._started_run.log_sample(sample))

    def member_fitted(self, fitted: NestedMember) -> None:
        from autostack.learners import LEARNERS

        self._has_work = True
        self._thread.submit(lambda: self._started_run.log_member(fitted))
        if fitted.member.learner not in LEARNERS:  # the user's: find its library ahead of time
            self._thread.submit(dependencies.installed_packages)

    def trial_ended(self, trial: Trial) -> None:
        self._has_work = True
        self._has_scores |= trial.error is None
        self._thread.submit(lambda: self._started_run.log_trial(trial))

    def tick(self, elapsed: float) -> None:
        self._elapsed = elapsed
        if self._thread.error:
            raise self._thread.error

    def _heartbeat(self) -> None:
        due = time.monotonic() - self._last_heartbeat > HEARTBEAT_SECONDS
        # Time is counted as spent only once the work done in it is stored.
        if due and self._run and self._rows and not self._thread.backlog:
            self._run.heartbeat(self._elapsed)
            self._last_heartbeat = time.monotonic()

    def seconds_needed(self) -> float:
        thread = self._thread
        starting = 0.0 if thread.opened.is_set() else 1.0  # the rest passes while workers fit
        finishing = (
            FINISH_SECONDS + SECONDS_PER_ROW * self._rows + CONTEST_SECONDS * self._has_rival
        )
        if self._location.is_server:  # about 45 requests, where a trial takes three
            finishing += 15 * thread.seconds_per_job
        return starting + thread.backlog * thread.seconds_per_job + finishing

    def finish(self, result: Result, report_html: str, claim: Claim) -> Logged:
        """Log the result and the model, register it, and end the run."""

        def conclude() -> Logged:
            logged = self._started_run.finish(result, report_html, claim)
            self._finished = True  # even if the caller was interrupted meanwhile
            return logged

        return self._thread.submit(conclude).result()

    def close(self, error: BaseException | None = None) -> None:
        """An unfinished search is left for the same command, unless it failed with no score."""
        if self._closed:
            return
        self._closed = True
        failed = isinstance(error, Exception) and not isinstance(self._thread.error, StoreError)
        reason = f"{type(error).__name__}: {error}" if failed else None

        def end() -> None:
            if self._run and not self._finished:
                self._run.end("FAILED" if failed else "KILLED", reason)

        worth_waiting = self._has_work or self._thread.opened.is_set()
        self._thread.stop(end, CLOSING_SECONDS if worth_waiting else 0)
        if self._marker:
            with suppress(OSError):
                if self._finished or (failed and not self._has_scores) or not self._resumable:
                    self._marker.remove()
            self._marker.release()
