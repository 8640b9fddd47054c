"""Whole timed searches on a simulated clock: real fits, at made-up speeds, with staged mishaps."""

import math
import signal
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from unittest.mock import patch

from autostack.clock import Clock
from autostack.learners.base import StagedLearner
from autostack.model.fit import Fit
from autostack.nesting.problem import pose_problem
from autostack.nesting.scoring import NestedScore
from autostack.search.costs import affordable_rows
from autostack.search.foundation import Foundation
from autostack.search.policy import Policy
from autostack.search.records import Listener, Setup
from autostack.search.run import Search
from autostack.settings import RecordedSettings
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space
from autostack.table.dataset import prepare
from autostack.workers.executor import JobFailed, JobTimedOut

SCORING_SECONDS = 0.2
PLAIN_FIT_ROUNDS = 20


@dataclass(eq=False)
class _Job:
    function: object
    args: tuple
    timeout: float | None
    gpu: bool
    future: Future = field(default_factory=Future)
    ends_at: float = math.inf
    outcome: object = None


class Machine(Clock, Listener):
    """A clock and its workers. A job really runs when it starts, and is done when its time is up.

    `stall` is a start and a length, during which nothing gets a core. `mishap(function, args)`
    may return "crash", or how many times slower that job is. Each of the `gpus` belongs to one of
    the workers.
    """

    gpus = 0

    def __init__(self, workers=2, seconds_per_row=1e-4, stall=(0, 0), ctrl_c_at=None, mishap=None):
        self.capacity, self.seconds_per_row, self.stall = workers, seconds_per_row, stall
        self.ctrl_c_at, self.mishap = ctrl_c_at, mishap or (lambda function, args: None)
        self.time = self._worked = 0.0
        self._slowness = 1
        self._urgent, self._ordinary, self._running = [], [], []

    def now(self):
        return self.time

    def worked(self):
        return self._worked

    def milliseconds(self, call, repeats=1):
        return 0.1

    def work(self, rows):
        seconds, (start, length) = rows * self.seconds_per_row * self._slowness, self.stall
        self._worked += seconds
        self.time += seconds + length * (self.time <= start < self.time + seconds)

    def wait(self, jobs, seconds):
        until = self.time + max(seconds, 0)
        while not any(job.done() for job in jobs):
            self._start_jobs()
            job = min(self._running, key=lambda job: job.ends_at, default=None)
            if job is None or job.ends_at > until:
                assert math.isfinite(until), "the search would wait for ever"
                self.time = until
                break
            self.time = max(self.time, job.ends_at)
            self._running.remove(job)
            failed = isinstance(job.outcome, Exception)
            (job.future.set_exception if failed else job.future.set_result)(job.outcome)
        start, length = self.stall
        if start < self.time < start + length:
            self.time = start + length

    def tick(self, elapsed):
        if self.ctrl_c_at is not None and elapsed >= self.ctrl_c_at:
            self.ctrl_c_at = None
            signal.raise_signal(signal.SIGINT)

    def share(self, shared):
        self._shared = shared

    def submit(self, job, *args, urgent=False, timeout=None, gpu=False):
        (self._urgent if urgent else self._ordinary).append(job := _Job(job, args, timeout, gpu))
        return job.future

    def abort(self, future):
        self._running = [job for job in self._running if job.future is not future]
        if not future.cancel() and not future.done():
            future.set_exception(JobFailed("given up"))

    def _start_jobs(self):
        for waiting in (self._urgent, self._ordinary):
            for job in list(waiting):
                lacks_gpu = job.gpu and sum(other.gpu for other in self._running) >= self.gpus
                if len(self._running) < self.capacity and not lacks_gpu:
                    waiting.remove(job)
                    if job.future.set_running_or_notify_cancel():
                        self._run(job)
                        self._running.append(job)

    def _run(self, job):
        began, mishap = self.time, self.mishap(job.function.__name__, job.args)
        worked = self._worked
        self._slowness = 1 if mishap in (None, "crash") else mishap
        try:
            job.outcome = job.function(self._shared, *job.args)
        except Exception as error:
            job.outcome = JobFailed(repr(error))
        if isinstance(job.outcome, NestedScore):
            self.work(SCORING_SECONDS / self.seconds_per_row)
            job.outcome = replace(job.outcome, seconds=SCORING_SECONDS * self._slowness)
        job.ends_at, self.time = self.time, began
        if mishap == "crash":
            job.outcome = JobFailed("the worker died")
        if job.timeout is not None and self._worked - worked > job.timeout:
            job.ends_at, job.outcome = began + job.timeout, JobTimedOut("ran for too long")


def simulate(
    X, y, space, machine, seconds=60, trials=None, seed=0, policy=Policy(), folds=3, **options
):
    """A search's result. Each round of a fit costs the machine time for each of its rows."""
    data, space = prepare(X, y), load_space(space)
    max_rows = affordable_rows(data, seconds, machine.capacity, policy)
    problem = pose_problem(data, folds=folds, seed=seed, max_rows=max_rows)
    machine.share(problem)
    start, advance = Fit.__init__, Fit.advance

    def charged_start(fit, learner, params, switches, objective, seed, rows, *more):
        start(fit, learner, params, switches, objective, seed, rows, *more)
        fit.n_rows = len(rows.y)
        machine.work(
            fit.n_rows * (1 if isinstance(fit.learner, StagedLearner) else PLAIN_FIT_ROUNDS)
        )

    def charged_advance(fit, rounds, out_of_time=lambda: False):
        advance(fit, rounds, lambda: machine.work(fit.n_rows) or out_of_time())

    setup = Setup(
        None, problem, space.model_dump(mode="json"), {}, seconds, trials, RecordedSettings()
    )
    bound = BoundSpace(space, problem)
    if settings := options.pop("settings", None):  # which are about pretrained members
        options["foundation"] = Foundation(problem, folder=settings.foundation_weights)
        options["foundation"].start(list(bound.starts.values()), "auto", machine, machine)
        options["foundation"].size_starts(bound, settings, seconds - machine.now())
    search = Search(
        setup, bound, machine, [machine], X[:5], 0.0, clock=machine, policy=policy, **options
    )
    with (
        patch.object(Fit, "__init__", charged_start),
        patch.object(Fit, "advance", charged_advance),
    ):
        return search.run()
