"""Record a search in MLflow as it runs, and find an earlier attempt to carry on from.

If a search dies or fails, the same command in the same folder carries on in the same run, with its
trials, its fitted members and the budget that was left. The name, data, folds, metric, space and
seed must be the same, and the first process must be dead. A fit in Python never resumes by itself.

``--resume RUN`` and ``fit(resume=...)`` carry on any search, finished or not, from any machine that
reaches the store. They are refused if the data, folds, metric, space or a cap has changed. A search
on another machine counts as dead after 60 seconds of silence. Resuming a finished search adds a
version, and the earlier one keeps its own result and report.

A search leaves the caller's active run and tracking URI alone. While it runs, MLflow's autologging
is paused and its telemetry is off.

A trial adds only rows to the database. A new member adds ``4 * folds * rows * classes`` bytes of
files, or 8 for each value in a regression.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import Empty, Queue
from typing import Any, TypeVar

from autostack.errors import AutostackError
from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Listener, Result, Setup, Trial
from autostack.tracking.models import dependencies
from autostack.tracking.models.champion import Challenge
from autostack.tracking.runs.search_run import Logged, SearchRun
from autostack.tracking.store import layout
from autostack.tracking.store.internals import isolated
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import Marker
from autostack.tracking.store.store import Store, StoreError, using

T = TypeVar("T")

MAX_BACKLOG = 200  # jobs; past this, the search waits for its log, so that a crash loses little
HEARTBEAT_SECONDS = 2.0  # the most of its spent time that a killed search forgets
CLOSING_SECONDS = 10.0  # the longest that `close` waits for finished trials to be written

# What logging typically takes on a busy laptop core, which a search with a deadline sets aside.
OPENING_SECONDS = 1.0  # the part of opening the store that the first fits do not hide
FINISH_SECONDS = 1.1  # to save, reload and register a model
SECONDS_PER_ROW = 2e-6  # to write the predictions and meta-features
COMPARISON_SECONDS = 1.0  # to compare the model with a champion
FINISH_JOBS = 15  # finishing sends a server about 45 requests, where a trial's job sends three


class Tracker(Listener):
    """The listener that records a search in MLflow.

    Call `find_checkpoint`, run the search, call `finish`, and in any case call `close`. The
    listener's methods only queue work for a background thread, so that no fit waits for the store.
    If the store fails, the next `tick` raises.

    Parameters
    ----------
    tracking_uri : str, optional
        The store; see `Location.of`.
    resumable : bool, default=True
        Whether the same search, started again after a crash, carries on in the same run. The name,
        data, folds, metric, space and seed must be the same, and the first process must be dead.
    """

    _run_class = SearchRun

    def __init__(self, tracking_uri: str | None = None, *, resumable: bool = True) -> None:
        self._location = Location.of(tracking_uri)
        self._location.check_writable()
        self._resumable = resumable
        self._marker: Marker | None = None
        self._run: SearchRun | None = None  # which only the log thread sets and calls
        self._tags: dict[str, str] = {}  # of a new run
        self._rows = 0
        self._elapsed = 0.0
        self._has_champion = self._has_work = self._has_scores = False
        self._finished = self._closed = False
        self._log = _LogThread(self._location, self._heartbeat)

    @property
    def run_id(self) -> str | None:
        """Return the id of the search's run, or None until it has one."""
        return self._run.run_id if self._run else None

    def find_checkpoint(self, setup: Setup, resume: str | None = None) -> Checkpoint | None:
        """Read what the run `resume` has done, or else what the same search did before it died."""
        if len(setup.name or "") > layout.MAX_NAME_LENGTH:
            raise AutostackError(
                f"A search's name has at most {layout.MAX_NAME_LENGTH} characters. "
                "Give it a shorter one."
            )
        if setup.name is not None and self._location.is_databricks:
            raise AutostackError(
                "Databricks could not take the model: its workspace registry has no aliases, and "
                "Unity Catalog is not supported. Name another store with --tracking-uri."
            )
        if resume is not None:
            return self._log.submit(lambda: self._resume(setup, resume)).result()
        if self._resumable:
            with self._location.writing():
                self._marker = Marker.abandoned(self._location, setup)
        if self._marker is None:
            return None
        return self._log.submit(lambda: self._take_over(setup)).result()

    def _resume(self, setup: Setup, run_id: str) -> Checkpoint:
        """Reopen the run that the user named, unless it is another search or is still running."""
        store = self._log.store
        search, _ = store.find_run(run_id)
        _check_same_search(setup, search.info.run_id, search.data.tags)
        self._marker = Marker.claim_for(self._location, search)
        if self._marker is None:
            self._marker = Marker.new(self._location, setup, self._resumable)
        self._run = self._run_class(store, self._marker, search, setup)
        return self._run.reopen()

    def _take_over(self, setup: Setup) -> Checkpoint | None:
        """Reopen the run of the abandoned marker, unless it never had one or that was deleted."""
        assert self._marker
        for search in self._log.store.runs({layout.ATTEMPT: self._marker.token}):
            self._run = self._run_class(self._log.store, self._marker, search, setup)
            return self._run.reopen()
        return None

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        """Create the search's run. A remote store must have taken it before anything is fitted."""
        with self._location.writing():
            marker = self._marker or Marker.new(self._location, setup, self._resumable)
        self._marker = marker
        self._rows = len(setup.problem.plan.predicted_rows)
        if resumed is not None:
            self._elapsed = resumed.elapsed
            self._has_scores = any(trial.error is None for trial in resumed.trials)

        def begin() -> None:
            store = self._log.store
            self._run = self._run or self._run_class.create(store, marker, setup, self._tags)
            self._run.log_setup(setup)
            if setup.name is not None:
                name = layout.registered_name(setup.name)
                self._has_champion = store.catalog.champion(name) is not None

        begun = self._log.submit(begin)
        if self._location.remote:
            begun.result()

    def _submit(self, method: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue a call of a method of the search's run, which exists by the time of the call."""
        return self._log.submit(lambda: method(self._run, *arguments))

    def keep_sample(self, sample: object) -> None:
        """Store raw rows now and not in `finish`, so that an unfinished search can be promoted."""
        self._submit(SearchRun.log_sample, sample)

    def member_fitted(self, fitted: NestedMember) -> None:
        from autostack.learners import LEARNERS

        self._has_work = True
        self._submit(SearchRun.log_member, fitted)
        if fitted.member.learner not in LEARNERS:  # Saving it will need this slow, cached list.
            self._log.submit(dependencies.installed_packages)

    def trial_ended(self, trial: Trial) -> None:
        self._has_work = True
        self._has_scores |= trial.error is None
        self._submit(SearchRun.log_trial, trial)

    def tick(self, elapsed: float) -> None:
        self._elapsed = elapsed
        if self._log.error:
            raise self._log.error

    def _heartbeat(self) -> None:
        if self._run and self._rows:
            self._run.heartbeat(self._elapsed)

    def seconds_needed(self) -> float:
        seconds = self._seconds_for_model() + SECONDS_PER_ROW * self._rows
        if not self._log.is_open:
            seconds += OPENING_SECONDS
        jobs = self._log.backlog
        if self._location.is_server:
            jobs += FINISH_JOBS
        return seconds + jobs * self._log.seconds_per_job

    def _seconds_for_model(self) -> float:
        return FINISH_SECONDS + (COMPARISON_SECONDS if self._has_champion else 0.0)

    def finish(self, result: Result, report_html: str, challenge: Challenge) -> Logged:
        """Log the result and the model, register the model, and end the run."""
        return self._conclude(SearchRun.finish, result, report_html, challenge)

    def _conclude(self, method: Callable[..., Logged], *arguments: Any) -> Logged:
        """Call the method of the search's run that ends it, and wait for that."""

        def conclude(run: SearchRun) -> Logged:
            logged = method(run, *arguments)
            self._finished = True  # here, as the caller may be interrupted meanwhile
            return logged

        return self._submit(conclude).result()

    def close(self, error: BaseException | None = None) -> None:
        """Write what is queued, and end an unfinished run as FAILED or KILLED.

        An unfinished search is left for the same command to carry on, unless it failed before it
        had a score, and so would only fail again.
        """
        if self._closed:
            return
        self._closed = True
        failed = isinstance(error, Exception) and not isinstance(self._log.error, StoreError)

        def end() -> None:
            if self._run is None or self._finished:
                return
            if failed:
                self._run.end("FAILED", f"{type(error).__name__}: {error}")
            else:
                self._run.end("KILLED")

        worth_waiting = self._has_work or self._log.is_open
        self._log.stop(end, CLOSING_SECONDS if worth_waiting else 0)
        if self._marker:
            with suppress(OSError):
                if self._finished or (failed and not self._has_scores) or not self._resumable:
                    self._marker.remove()
            self._marker.release()


def _check_same_search(setup: Setup, run_id: str, tags: dict[str, str]) -> None:
    """Refuse to resume a run with a setup whose scores would not compare with the run's own."""
    fingerprints = setup.fingerprints.items()
    changed = [part for part, new in fingerprints if tags.get(layout.FINGERPRINT + part) != new]
    if "data" in changed and "folds" in changed:
        changed.remove("folds")  # which follow from the data
    if changed:
        way_out = "Leave out --resume to start a new search."
        if changed == ["space"]:
            way_out = "Leave out --space and the caps, to keep its own."
        raise AutostackError(
            f"Cannot resume {run_id}: the {' and the '.join(changed)} changed, so new scores "
            f"would not compare with its own. {way_out}"
        )
    if setup.name != tags.get(layout.NAME):
        raise AutostackError(
            f"Cannot resume {run_id} under another name: it is {tags.get(layout.NAME)!r}."
        )


class _LogThread:
    """The one thread that talks to MLflow during a search. It opens the store, then runs jobs.

    After one job fails, the rest get its error, so that nothing is stored on top of a missing
    part. Whenever the queue is empty and one is due, the thread calls `heartbeat`; time thus counts
    as spent only once the work done in it is stored.

    This is a daemon thread, and no `ThreadPoolExecutor`, because Python joins those at exit: a
    mistyped column would wait for MLflow to load, and Ctrl-C for a dead server to time out.
    """

    store: Store  # for jobs only

    def __init__(self, location: Location, heartbeat: Callable[[], None]) -> None:
        self.error: AutostackError | None = None
        self.is_open = self._abandoned = False
        self.seconds_per_job = 0.03  # a running mean, which starts at a local store's
        self._location, self._heartbeat = location, heartbeat
        self._jobs: Queue[tuple[Callable[[], Any], Future[Any] | None]] = Queue(MAX_BACKLOG)
        # MLflow imports it, and scikit-learn fails if it finds it half imported by another thread.
        with suppress(ImportError):
            import_module("polars")
        self._isolation = ExitStack()
        self._isolation.enter_context(isolated())  # from now until the thread ends
        self._thread = threading.Thread(target=self._work, name="autostack-tracking", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._jobs.qsize()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a job, waiting for room if the backlog is full."""
        future: Future[T] = Future()
        self._jobs.put((job, future))
        return future

    def stop(self, last_job: Callable[[], None], wait_seconds: float) -> None:
        """Drop the jobs that have not begun in time. `last_job` runs unless the store failed."""
        self._abandoned = not wait_seconds
        self._jobs.put((last_job, None))
        self._thread.join(wait_seconds)
        self._abandoned = True

    def _work(self) -> None:
        with self._isolation:
            self._attempt(self._open)
            last_heartbeat = time.monotonic()
            while True:
                if not self.backlog and time.monotonic() - last_heartbeat >= HEARTBEAT_SECONDS:
                    self._attempt(self._heartbeat)
                    last_heartbeat = time.monotonic()
                with suppress(Empty):
                    job, future = self._jobs.get(timeout=HEARTBEAT_SECONDS)
                    if future is None:
                        break
                    self._run(job, future)
            if not isinstance(self.error, StoreError):
                with suppress(AutostackError), using(self._location, write=True):
                    job()

    def _open(self) -> None:
        self.store = Store(self._location, write=True)
        self.is_open = True

    def _run(self, job: Callable[[], T], future: Future[Any]) -> None:
        began = time.monotonic()
        value = self._attempt(job)
        self.seconds_per_job += (time.monotonic() - began - self.seconds_per_job) / 10
        if self.error:
            future.set_exception(self.error)
        else:
            future.set_result(value)

    def _attempt(self, job: Callable[[], T]) -> T | None:
        """Run a job and keep its error, unless an earlier one failed or the rest is dropped."""
        if self.error is None and not self._abandoned:
            try:
                with using(self._location, write=True):
                    return job()
            except AutostackError as error:
                self.error = error
        return None
