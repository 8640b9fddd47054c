"""What both front doors do: search, refit and promote, from a raw table to a logged model."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from autostack.errors import AutostackError
from autostack.nesting.candidate import Candidate, digest
from autostack.nesting.problem import pose_problem
from autostack.search.records import Checkpoint, Listener, Result, Setup
from autostack.search.run import Search
from autostack.search.timing.budget import member_seconds
from autostack.settings import Settings
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space
from autostack.space.schema import Space
from autostack.table import names, roles
from autostack.table.dataset import Dataset, prepare
from autostack.tracking import Logged, StoredSearch, Tracker, load_search
from autostack.workers.executor import Executor
from autostack.workers.open_executor import open_executor

SAMPLE_ROWS = 200
# How much table a second can serve: rows times columns times outputs, for one quick booster.
CELLS_PER_SECOND = 400_000
REPEATED_BY_REFIT = (
    "positive",
    "seed",
    "folds",
    "groups",
    "order",
    "weight",
    "drop",
    "keep",
    "types",
)


@dataclass(frozen=True)
class Outcome:
    result: Result
    logged: Logged | None  # None without tracking


def search(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    name: str | None = None,
    tracking: bool = True,
    tracking_uri: str | None = None,
    test: Any = None,
    resume: str | None = None,
    resumable: bool = False,
    listeners: Sequence[Listener] = (),
    started_at: float | None = None,
    executor: Executor | None = None,
) -> Outcome:
    """Search a table. `y` is the target's values, or its name in X and in `test`.

    A `resumable` search takes over an unfinished twin; `resume` names a run to extend.
    """
    started_at = time.monotonic() if started_at is None else started_at
    with ExitStack() as resources:
        executor = executor or resources.enter_context(closing(open_executor(settings)))
        resources.enter_context(threadpool_limits(1))  # the cores are the workers'
        space = load_space(settings.space)
        data = _prepare(X, y, settings)
        unseen = None if test is None else _encode_test(data, test, settings)
        max_rows = _affordable_rows(data, settings.seconds)
        if resume is not None:  # more time must not change the folds
            earlier = load_search(run_id=resume, tracking_uri=tracking_uri).setup
            name, max_rows = earlier.name, earlier.options["max_rows"]
            if settings.space == Settings.space:  # the default may have changed since
                space = Space.model_validate(earlier.space)
        setup = _set_up(name, data, space, settings, max_rows)
        bound = BoundSpace(space, setup.problem, member_seconds(setup.seconds, executor.capacity))
        executor.share(setup.problem)

        tracker = _track(resources, tracking_uri, resumable) if tracking else None
        resumed = tracker.find_checkpoint(setup, resume) if tracker else None
        if resume is not None and resumed is not None:
            setup = _extended(setup, resumed)
        listeners = [*listeners, *filter(None, [tracker])]
        for listener in listeners:
            listener.started(setup, resumed)
        sample = _sample(X)
        if tracker:
            tracker.keep_sample(sample)
        result = Search(
            setup,
            bound,
            executor,
            listeners,
            sample=sample,
            started_at=started_at,
            max_latency=settings.max_latency,
            resumed=resumed,
            test=unseen,
        ).run()
        executor.close()
        return _log(result, tracker)


def refit(
    stored: StoredSearch,
    X: Any,
    *,
    seconds: float | None = None,
    tracking_uri: str | None = None,
    listeners: Sequence[Listener] = (),
) -> Outcome:
    """Score and fit a stored search's winning candidate on another table."""
    earlier, options = stored.setup.problem, stored.setup.options
    if given := options["given_as_arrays"]:
        raise AutostackError(
            f"That search was given its {given[0]} as an array, which no file has."
        )
    settings = Settings(
        time=seconds,
        trials=1,
        metric=earlier.metric.name,
        task="classification" if earlier.task.n_classes else "regression",
        **{name: options[name] for name in REPEATED_BY_REFIT},
    )

    def set_up() -> tuple[Setup, Any]:
        data = _prepare(X, earlier.data.target, _with_columns_of(earlier.data, settings, X))
        space = Space.model_validate(stored.setup.space)
        setup = _set_up(stored.setup.name, data, space, settings, _affordable_rows(data, seconds))
        return setup, _sample(X)

    return _run_fixed(stored, _served(stored), set_up, None, tracking_uri, listeners)


def promote(
    stored: StoredSearch, *, tracking_uri: str | None = None, listeners: Sequence[Listener] = ()
) -> Outcome:
    """Fit the stack of a stored search's selected trial on that search's own rows."""
    trial = stored.selected
    if trial.error is not None:
        raise AutostackError(f"Trial {trial.number} has no stack to promote: {trial.error}")
    setup = replace(stored.setup, seconds=None, trials=1)
    known = Checkpoint([], stored.members(), 0.0)
    return _run_fixed(
        stored, trial.candidate, lambda: (setup, stored.sample()), known, tracking_uri, listeners
    )


def _run_fixed(
    stored: StoredSearch,
    candidate: Candidate,
    set_up: Callable[[], tuple[Setup, Any]],
    known: Checkpoint | None,
    tracking_uri: str | None,
    listeners: Sequence[Listener],
) -> Outcome:
    started_at = time.monotonic()
    with ExitStack() as resources:
        executor = resources.enter_context(closing(open_executor(Settings())))
        setup, sample = set_up()
        setup = replace(setup, derived_from=stored.run_id)
        bound = BoundSpace(Space.model_validate(setup.space), setup.problem)
        executor.share(setup.problem)
        tracker = _track(resources, tracking_uri, resumable=False)
        tracker.find_checkpoint(setup, None)
        listeners = [*listeners, tracker]
        for listener in listeners:
            listener.started(setup, None)
        run = Search(setup, bound, executor, listeners, sample, started_at, resumed=known)
        return _log(run.run_fixed(candidate), tracker)


def _served(stored: StoredSearch) -> Candidate:
    winner = stored.winner
    members = tuple(member for member in winner.candidate.members if winner.weights[member.name])
    return replace(winner.candidate, members=members)


def _with_columns_of(earlier: Dataset, settings: Settings, X: Any) -> Settings:
    """The same recipe reads the same columns: a new one is left out, and a missing one named."""
    header = [str(name) for name in X.columns]
    special = [earlier.target, *filter(None, [settings.groups, settings.order, settings.weight])]
    features = names.find(earlier.encoder.required_, header)
    wanted = {*features, *names.find(special, header)}
    types = {k: v for k, v in (settings.types or {}).items() if names.match([k], list(wanted))}
    dropped = [name for name in header if name not in wanted]
    return replace(settings, drop=dropped, keep=features, types=types)


def _prepare(X: Any, y: Any, settings: Settings) -> Dataset:
    passed_on = ("task", "positive", "groups", "order", "weight", "drop", "keep", "types")
    return prepare(X, y, **{name: getattr(settings, name) for name in passed_on})


def _affordable_rows(data: Dataset, seconds: float | None) -> int | None:
    """The most rows that the time can serve, if that is fewer than the table has."""
    if seconds is None:
        return None
    outputs = data.task.n_classes if data.task.n_classes > 2 else 1
    columns = data.X.shape[1] + (10 if data.X.words is None else 60)
    rows = max(2_000, int(CELLS_PER_SECOND * seconds / columns / outputs))
    return rows if rows < len(data.y) else None


def _set_up(
    name: str | None, data: Dataset, space: Space, settings: Settings, max_rows: int | None
) -> Setup:
    problem = pose_problem(
        data,
        metric=settings.metric,
        folds=settings.folds,
        seed=settings.seed,
        holdout=settings.holdout,
        max_rows=max_rows,
    )
    resolved = space.model_dump(mode="json")
    fingerprints = {
        "data": data.fingerprint,
        "folds": problem.plan.fingerprint,
        "metric": problem.metric.name,
        "space": digest([resolved, settings.max_latency]),
    }
    per_row = ("groups", "order", "weight")
    arrays = [role for role in per_row if not isinstance(getattr(settings, role), str | None)]
    options = {name: getattr(settings, name) for name in REPEATED_BY_REFIT} | {
        **dict.fromkeys(arrays),
        "positive": None if data.task.positive is None else str(data.task.positive_label),
        "drop": [str(column) for column in settings.drop],
        "keep": [str(column) for column in settings.keep],
        "given_as_arrays": arrays,
        "max_rows": max_rows,
    }
    return Setup(name, problem, resolved, fingerprints, settings.seconds, settings.trials, options)


def _extended(setup: Setup, resumed: Checkpoint) -> Setup:
    """A named resume adds its time to what was spent. Its trial count is the new total."""
    if setup.trials is not None and setup.trials < len(resumed.trials):
        raise AutostackError(
            f"That search has {len(resumed.trials)} trials already, and --trials counts them too."
        )
    return replace(setup, seconds=setup.seconds and setup.seconds + resumed.elapsed)


def _encode_test(data: Dataset, test: Any, settings: Settings) -> Dataset:
    """The test table is checked now, and not after the search. Its rows weigh as in training."""

    def column(name: str) -> Any:
        return test[names.find([name], list(test.columns))[0]]

    y, kept = data.encode_target(column(data.target))
    if not len(y):
        raise AutostackError("The test table has no row with a target.")
    weight = groups = None
    if isinstance(settings.weight, str):
        weight = roles.read_weights(roles.as_cells(column(settings.weight), "weight"), kept, None)
    if isinstance(settings.groups, str) and names.match([settings.groups], list(test.columns)):
        groups = roles.read_groups(roles.as_cells(column(settings.groups), "group"), kept)
    X = data.encoder.transform(test)[kept]
    return replace(data, X=X, y=y, weight=weight, groups=groups, order=None)


def _sample(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:SAMPLE_ROWS].copy()
    return (
        X.head(SAMPLE_ROWS).to_pandas() if hasattr(X, "to_pandas") else np.asarray(X)[:SAMPLE_ROWS]
    )


def _track(resources: ExitStack, tracking_uri: str | None, resumable: bool) -> Tracker:
    tracker = Tracker(tracking_uri, resumable=resumable)
    resources.push(lambda _kind, error, _traceback: tracker.close(error))
    return tracker


def _log(result: Result, tracker: Tracker | None) -> Outcome:
    if tracker is None:
        return Outcome(result, None)
    from autostack.report import render

    return Outcome(result, tracker.finish(result, render(result)))
