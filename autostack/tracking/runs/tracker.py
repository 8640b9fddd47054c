"""The listener that records a search in MLflow, and finds an earlier one to carry on from."""

import time
from contextlib import suppress

from autostack.errors import AutostackError
from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Listener, Result, Setup, Trial
from autostack.tracking.models import dependencies
from autostack.tracking.runs.background import Writer
from autostack.tracking.runs.search_run import Logged, SearchRun
from autostack.tracking.store import layout
from autostack.tracking.store.client import StoreError
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import Marker

HEARTBEAT_SECONDS = 2.0
CLOSING_SECONDS = 10.0  # the longest that `close` waits for finished trials to be written
# Typical times on a busy laptop core, for `seconds_needed`.
FINISH_SECONDS, SECONDS_PER_ROW = 0.9, 4e-6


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
        self._run: SearchRun | None = None  # the writer's thread sets and uses it
        self._rows = 0
        self._has_work = self._finished = self._closed = False
        self._elapsed = 0.0
        self._last_heartbeat = time.monotonic()
        self._writer = Writer(location, between_jobs=self._heartbeat)

    def find_checkpoint(self, setup: Setup, resume: str | None = None) -> Checkpoint | None:
        """What the run `resume` has done, or else what the same search did before it died."""
        if resume is not None:
            return self._writer.submit(lambda: self._resume(setup, resume)).result()
        if self._resumable:
            with self._location.writing():
                self._marker = Marker.abandoned(self._location, setup)
        if marker := self._marker:
            return self._writer.submit(lambda: self._take_over(setup, marker)).result()
        return None

    def _resume(self, setup: Setup, run_id: str) -> Checkpoint:
        store = self._writer.store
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
        self._marker = store.claim(search) or Marker.new(self._location, setup, self._resumable)
        self._run = SearchRun(store, self._marker, search, setup)
        return self._run.reopen()

    def _take_over(self, setup: Setup, marker: Marker) -> Checkpoint | None:
        store = self._writer.store
        for search in store.runs(f"tags.`{layout.ATTEMPT}` = '{marker.token}'", limit=1):
            layout.check_format(search.data.tags[layout.FORMAT_TAG])
            self._run = SearchRun(store, marker, search, setup)
            return self._run.reopen()
        return None  # It died before it had a run, or the run has been deleted.

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        with self._location.writing():
            marker = self._marker or Marker.new(self._location, setup, self._resumable)
        self._marker = marker
        self._rows = len(setup.problem.data.y)
        self._elapsed = resumed.elapsed if resumed else 0.0

        def begin() -> None:
            self._run = self._run or SearchRun.create(self._writer.store, marker, setup)
            self._run.log_setup(setup)

        self._writer.submit(begin)

    @property
    def _started_run(self) -> SearchRun:
        assert self._run, "`started` comes first"
        return self._run

    def keep_sample(self, sample: object) -> None:
        """Store raw rows now and not in `finish`, so that an unfinished search can be promoted."""
        self._writer.submit(lambda: self._started_run.log_sample(sample))

    def member_fitted(self, fitted: NestedMember) -> None:
        self._has_work = True
        self._writer.submit(lambda: self._started_run.log_member(fitted))
        if "." in fitted.member.learner:  # an import path: look its library up ahead of `finish`
            self._writer.submit(dependencies.installed_packages)

    def trial_ended(self, trial: Trial) -> None:
        self._has_work = True
        self._writer.submit(lambda: self._started_run.log_trial(trial))

    def tick(self, elapsed: float) -> None:
        self._elapsed = elapsed
        if self._writer.error:
            raise self._explained(self._writer.error)

    def _heartbeat(self) -> None:
        due = time.monotonic() - self._last_heartbeat > HEARTBEAT_SECONDS
        # Time is counted as spent only once the work done in it is stored.
        if due and self._run and self._rows and not self._writer.backlog:
            self._run.heartbeat(self._elapsed)
            self._last_heartbeat = time.monotonic()

    def seconds_needed(self) -> float:
        writer = self._writer
        starting = 0.0 if writer.opened.is_set() else 1.0  # the rest passes while workers fit
        finishing = FINISH_SECONDS + SECONDS_PER_ROW * self._rows
        if self._location.is_server:  # about 45 requests, where a trial takes three
            finishing += 15 * writer.seconds_per_job
        return starting + writer.backlog * writer.seconds_per_job + finishing

    def finish(self, result: Result, report_html: str) -> Logged:
        """Log the result and the model, register it, and end the run."""

        def conclude() -> Logged:
            logged = self._started_run.finish(result, report_html)
            self._finished = True  # even if the caller was interrupted meanwhile
            return logged

        try:
            return self._writer.submit(conclude).result()
        except StoreError as error:
            raise self._explained(error) from error.__cause__

    def _explained(self, error: AutostackError) -> AutostackError:
        if not isinstance(error, StoreError) or not self._run or not self._resumable:
            return error
        return StoreError(f"{error} Mend that and run the same command: the search will carry on.")

    def close(self, error: BaseException | None = None) -> None:
        """An interrupted search, or one whose store failed, is left for the same command."""
        if self._closed:
            return
        self._closed = True
        failed = isinstance(error, Exception) and not isinstance(self._writer.error, StoreError)
        reason = f"{type(error).__name__}: {error}" if failed else None

        def end() -> None:
            if self._run and not self._finished:
                self._run.end("FAILED" if failed else "KILLED", reason)

        worth_waiting = self._has_work or self._writer.opened.is_set()
        self._writer.stop(end, CLOSING_SECONDS if worth_waiting else 0)
        if self._marker:
            with suppress(OSError):
                if self._finished or failed or not self._resumable:
                    self._marker.remove()
            self._marker.release()
