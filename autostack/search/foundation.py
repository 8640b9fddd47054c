"""Fits pretrained members into a run: their weights, their device, and their share of the time.

Before the first trial, the weights are found and the workers time the network on made-up rows. A
member then gets all the rows, and as many views as half of the time allows. If one view of all rows
is too slow or too large, it gets a sample. Without a time limit no clock has a say, and the member
gets what a usual machine would afford in ten minutes.

A member's folder and device belong to the run, and not to the member. They are added to each job,
so a resume or a refit can run elsewhere.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from autostack.clock import Clock
from autostack.errors import AutostackError, Notice
from autostack.features.recipe import Recipe, Shape
from autostack.features.rows import CodedRows
from autostack.formatting import count, size
from autostack.learners import networks
from autostack.learners.pretrained import PRETRAINED, Pretrained
from autostack.learners.weights import Weights
from autostack.nesting.candidate import Member
from autostack.nesting.problem import Problem
from autostack.search.costs import is_pretrained
from autostack.search.policy import Policy
from autostack.settings import Settings
from autostack.space.binding import BoundSpace, fit_shape
from autostack.validation.objective import Objective
from autostack.workers.executor import Executor, JobFailed

# The networks were trained on tables of up to 100 plain columns.
PLAIN_COLUMNS = {"codes": False, "top_columns": 100}
VIEWS = (8, 4, 2)  # the makers use eight
FEWEST_CONTEXT_ROWS = 300
SHRINKING = 0.8  # the part of its rows that a context keeps, each time that it is found too slow
TIMED_COLUMNS = 10
CHECKED_ROWS = 300  # about as many as a delivered model predicts, to be timed and reloaded
LOADING_SECONDS = 20.0  # a generous guess, for starting the workers and loading a network
UNTIMED_SECONDS, UNTIMED_WORKERS = 600.0, 2


@dataclass(frozen=True)
class Device:
    """What one kind of device can take. A GPU's limits keep its models within a CPU's memory."""

    most_rows: int  # of a context
    most_cells: int  # of a context, each of which takes about 4 kB while it is read
    most_cached_rows: int  # over all passes, each of which takes 49 kB from then on
    timed_rows: int  # enough for the work to outweigh the overhead
    usual_slowness: float  # assumed where no clock may have a say


DEVICES = {
    "cpu": Device(10_000, 300_000, 20_000, timed_rows=150, usual_slowness=1.0),
    "cuda": Device(50_000, 2_000_000, 80_000, timed_rows=4_000, usual_slowness=0.02),
}


@dataclass(frozen=True)
class Timing:
    """How quickly one process runs a network."""

    slowness: float  # its seconds, as a multiple of the learner's formula
    latency: float  # the seconds of one row, in one pass
    on_gpu: bool


def time_network(problem: Problem, learner: str, placement: dict[str, Any], clock: Clock) -> Timing:
    """Load a network in this process, and time it on made-up rows."""
    kind, n_classes = PRETRAINED[learner], min(problem.task.n_classes, 2)
    on_gpu = placement["device"] == "cuda" and networks.sees_gpu()
    n_rows = DEVICES["cuda" if on_gpu else "cpu"].timed_rows
    X = np.random.default_rng(0).normal(size=(n_rows, TIMED_COLUMNS)).astype(np.float32)
    y, model = np.arange(n_rows) % 2, kind(placement, seed=0)

    def run(rows: slice) -> None:
        model.fit(CodedRows(X[rows], y[rows], n_classes=n_classes), np.zeros(0, int))
        model.predict(X[rows])

    run(slice(10))  # the first call also loads and warms up
    began = clock.now()
    run(slice(None))
    seconds = clock.now() - began  # on the wall, as other programs will slow the fits too
    latency = clock.milliseconds(lambda: model.predict(X[:1]), repeats=2) / 1_000
    expected = 2 * kind.cost(Shape(n_rows, TIMED_COLUMNS, Objective(n_classes)), {})
    return Timing(seconds / expected, latency, on_gpu)


@dataclass
class Foundation:
    """Where a run's pretrained members are fitted, and how long they take."""

    problem: Problem
    policy: Policy = field(default_factory=Policy)
    folder: str | None = None
    gpus: int = 0  # if there are any, the nested fits run only there
    workers: int = 1  # that run those fits
    weights_bytes: dict[str, int] = field(default_factory=dict)  # which count towards a size cap
    slowness: dict[str, float] = field(default_factory=dict)  # by learner, on those workers
    own_slowness: dict[str, float] = field(default_factory=dict)  # and in this process
    _latency: dict[str, float] = field(default_factory=dict)
    _sized: list[Member] = field(default_factory=list)  # the starts that this run chose

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def placement(self) -> dict[str, Any]:
        return {"folder": self.folder, "device": self.device}

    def placed(self, member: Member) -> Member:
        """Return a member as a job gets it."""
        if not is_pretrained(member):
            return member
        return replace(member, params=member.params | self.placement)

    def needs_gpu(self, member: Member | None) -> bool:
        """Tell whether a member's nested fits need a GPU. A final fit only keeps its rows."""
        return bool(self.gpus) and member is not None and is_pretrained(member)

    def start(
        self, members: Sequence[Member], device: str, executor: Executor, clock: Clock = Clock()
    ) -> None:
        """Find the weights that these members need, choose the device, and time the networks."""
        members = [member for member in members if is_pretrained(member)]
        if not members:
            return
        for member in members:
            self.weights_bytes[member.learner] = self._weights(member).locate().stat().st_size
        if device != "cpu":
            self.gpus = executor.gpus
        for learner in {member.learner for member in members}:
            self._time(learner, executor, clock)
        if device == "cuda" and not self.gpus:
            raise AutostackError(
                "PyTorch sees no GPU on the workers, so --device cannot be cuda. "
                "A Dask worker also has to declare its GPU, with --resources GPU=1."
            )
        self.workers = self.gpus or executor.capacity

    def size_starts(self, space: BoundSpace, settings: Settings, seconds: float | None) -> None:
        """Give each pretrained slot the views and rows that suit the `seconds` that are left.

        A slot that cannot meet the user's caps is left out, before it takes any of the time.
        """
        starts = [member for member in space.starts.values() if is_pretrained(member)]
        planner = self
        if seconds is None:
            usual = dict.fromkeys(self.slowness, DEVICES[self.device].usual_slowness)
            workers = 1 if self.gpus else UNTIMED_WORKERS
            planner = replace(self, workers=workers, slowness=usual, own_slowness=usual)
            seconds = UNTIMED_SECONDS
        for member in starts:
            if "digest" in member.params:  # a resumed search has fitted it
                continue
            member = space.set_defaults(member.slot, PLAIN_COLUMNS)
            options = [m for m in self._options(member) if self._is_quick(m, settings.max_latency)]
            objection = self._objection(member, options, settings.max_size)
            if objection is not None:
                space.leave_out(member.slot, objection)
                self.weights_bytes[member.learner] = 0
                continue
            allowed = self.policy.foundation_part * seconds / len(starts)
            chosen = next((m for m in options if planner._seconds(m) <= allowed), options[-1])
            weights = self._weights(member).pinned()
            pins = {"revision": weights.revision, "digest": weights.digest}
            self._sized.append(space.set_defaults(member.slot, chosen.params | pins))

    def seconds_per_fit(self, member: Member) -> float:
        """Predict the seconds of a nested fit, which reads its context and predicts its folds."""
        plan, shape = self.problem.plan, self._shape(member)
        held = np.mean([np.isin(plan.fold, split).sum() for split in plan.splits])
        return self._work(member, shape, held) * self.slowness[member.learner]

    def opening_seconds(self, member: Member) -> float:
        """Predict the seconds that this process takes to read a final fit's context and try it."""
        if member.learner not in self.own_slowness:
            return 0.0
        shape = self._shape(member, len(self.problem.data.y))
        n_models = 2 if self.problem.held_out.any() else 1
        work = self._work(member, shape, min(CHECKED_ROWS, shape.rows))
        return n_models * work * self.own_slowness[member.learner]

    def describe(self, served: Mapping[str, Any]) -> Iterator[Notice]:
        """Say what a model's fitted members hold, if they are pretrained."""
        for name, member in served.items():
            learner = member.fits_[0].learner
            if isinstance(learner, Pretrained):
                views = count(learner.params["views"], "view")
                yield Notice(
                    "training_rows",
                    f"The model holds {len(learner.y):,} of the {len(self.problem.data.y):,} rows, "
                    f"which {name} reads in {views} on the {'GPU' if self.gpus else 'CPU'}. "
                    "It does not hold the weights, "
                    f"{learner.weights(self._classifies, learner.params)}.",
                )

    def advise(self, unfitted: Collection[str], limit: float) -> Iterator[Notice]:
        """Name a longer limit for each pretrained slot that stayed `unfitted` in this one."""
        for member in self._sized:
            if member.slot in unfitted:
                needed = self._seconds(member) * len(self._sized) / self.policy.foundation_part
                needed = max(self.policy.safety * needed + LOADING_SECONDS, 1.5 * limit)
                yield Notice(
                    "cut",
                    f"The pretrained member {member.name} did not fit in the time. "
                    f"Allow --time {math.ceil(needed)}s or more.",
                )

    @property
    def _classifies(self) -> bool:
        return bool(self.problem.task.n_classes)

    def _weights(self, member: Member) -> Weights:
        return PRETRAINED[member.learner].weights(self._classifies, self.placed(member).params)

    def _time(self, learner: str, executor: Executor, clock: Clock) -> None:
        """Time a network on each worker that will fit it, so that none loads it during a trial."""
        arguments = learner, self.placement, clock
        jobs = [
            executor.submit(time_network, *arguments, urgent=True, gpu=bool(self.gpus))
            for _ in range(self.gpus or executor.capacity)
        ]
        # This process will check the model, so it loads the network too, but leaves a GPU alone.
        own = None
        if not self.gpus:
            PRETRAINED[learner].network(self._classifies, self.placement)
        elif not networks.sees_gpu():
            own = time_network(self.problem, *arguments)
        while not any(job.done() for job in jobs):
            clock.wait(jobs, math.inf)
        try:
            timing = next(job for job in jobs if job.done()).result()
        except JobFailed as failure:
            raise AutostackError(f"A worker cannot run {learner}: {failure}") from None
        if not timing.on_gpu:
            self.gpus = 0
        own = own or timing
        self.slowness[learner], self.own_slowness[learner] = timing.slowness, own.slowness
        self._latency[learner] = own.latency

    def _options(self, member: Member) -> Iterator[Member]:
        """Yield a member in ever cheaper sizes that fit in memory, keeping what its slot sets."""
        kind, device = PRETRAINED[member.learner], DEVICES[self.device]
        shape = self._shape(member, len(self.problem.data.y))

        def most_rows(views: int) -> int:
            cached = device.most_cached_rows // kind.passes(shape, {"views": views})
            return min(device.most_rows, device.most_cells // shape.columns, cached)

        sizes = [(views, most_rows(views)) for views in VIEWS if most_rows(views) >= shape.rows]
        sizes.append((1, most_rows(1)))
        rows = min(shape.rows, most_rows(1))
        while rows > FEWEST_CONTEXT_ROWS:
            rows = max(int(SHRINKING * rows), FEWEST_CONTEXT_ROWS)
            sizes.append((1, rows))
        for views, rows in sizes:
            yield replace(member, params={"views": views, "context_rows": rows} | member.params)

    def _objection(self, member: Member, quick: list[Member], max_size: int | None) -> str | None:
        """Say which cap rules a member out, given its sizes that are `quick` enough."""
        n_bytes = sum(self.weights_bytes.values())
        if n_bytes > self.policy.headroom * (max_size or math.inf):
            return f"its weights take {size(n_bytes)}, which is too much for --max-size"
        if not quick:
            milliseconds = 1_000 * self._latency[member.learner]
            return f"a row takes {milliseconds:.0f} ms a view, which is too long for --max-latency"
        return None

    def _is_quick(self, member: Member, max_latency: float | None) -> bool:
        passes = PRETRAINED[member.learner].passes(self._shape(member), member.params)
        most = self.policy.headroom * (max_latency or math.inf)
        return self.policy.safety * passes * self._latency[member.learner] <= most

    def _seconds(self, member: Member) -> float:
        """Predict the wall time that a member takes of a search."""
        turns = math.ceil(len(self.problem.plan.splits) / self.workers)
        return turns * self.seconds_per_fit(member) + self.opening_seconds(member)

    def _work(self, member: Member, shape: Shape, predicted_rows: float) -> float:
        """Return the formula's seconds for reading a context and predicting so many rows."""
        kind = PRETRAINED[member.learner]
        rows = kind.context_rows(shape, member.params) + predicted_rows
        return rows * kind.seconds_per_row(shape, member.params)

    def _shape(self, member: Member, rows: int | None = None) -> Shape:
        """Describe the features of a fit on that many rows, by default of a nested one."""
        shape = Recipe(**{"encoding": "native", **member.recipe}).encoded(self._nested_shape)
        return replace(shape, rows=rows or shape.rows, columns=max(shape.columns, 1))

    @cached_property
    def _nested_shape(self) -> Shape:
        return fit_shape(self.problem)


def check_foundation(space: BoundSpace, settings: Settings) -> None:
    """Refuse a search whose pretrained member lacks its weights, or does not suit the problem."""
    starts = [member for member in space.starts.values() if is_pretrained(member)]
    if settings.wants_foundation and not starts:
        raise AutostackError(
            "A pretrained member takes no row weights, keeps no column monotone, and has no MAPE "
            "for a negative target. Leave out --foundation, or the option that needs those."
        )
    if settings.device == "cuda" and not starts:
        raise AutostackError("Only a pretrained member uses a GPU. Add --foundation.")
    params = {"folder": settings.foundation_weights}
    for member in starts:
        PRETRAINED[member.learner].weights(space.classification, params).locate()
