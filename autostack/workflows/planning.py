"""Turn the user's table and settings into a `Plan` for one target, for a `Session` to run.

Planning reads and checks all input, and fits no member.
"""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from autostack.errors import AutostackError, Notice
from autostack.nesting.candidate import digest
from autostack.nesting.problem import pose_problem
from autostack.search.costs import affordable_rows
from autostack.search.draws import value_sampler
from autostack.search.records import Setup
from autostack.settings import PER_ROW, PromotedTrial, Settings, WarmStart
from autostack.space.loading import load_space, with_foundation
from autostack.space.schema import Space
from autostack.table import names, roles
from autostack.table.columns.cells import Table
from autostack.table.dataset import Dataset, prepare, refuse_totals
from autostack.tracking.retrieval import before_refits
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store.layout import registered_name
from autostack.validation.metrics import named_metric
from autostack.workflows.config import config_text, resumed_text
from autostack.workflows.own_learners import check_class_weights, check_named_columns
from autostack.workflows.session import Plan, Session
from autostack.workflows.warm_start import (
    find_origin,
    is_first_search,
    is_own_name,
    learner_names,
    start_from,
)

SAMPLE_ROWS = 200  # enough to time a batch, and few enough to store with the search
EMBEDDED_SAMPLE_ROWS = 20  # embedding text is slow
_ABOUT_THE_TABLE = (
    "task",
    "positive",
    *PER_ROW,
    "drop",
    "keep",
    "types",
    "keep_totals",
    "increasing",
    "decreasing",
    "preprocessor",
    "gap",
    "seed",
)


def plan_search(
    session: Session,
    X: Any,
    y: Any,
    settings: Settings,
    *,
    name: str | None,
    test: Any,
    earlier: StoredSearch | None,
    files: Mapping[str, Any] | None,
) -> Plan:
    """Plan a new search for one target, or more of an `earlier` one; see `workflows.search`."""
    if earlier is None:
        origin, warm, store = None, None, session.tracking_uri
        is_first = is_first_search(settings.start_from, name, store)
        if is_first:  # so that a weekly job needs no other options in its first week
            settings = replace(settings, start_from=None)
        if settings.start_from is not None:
            origin = find_origin(settings.start_from, y, store)
        space = _load_space(settings, learner_names(origin) if origin else ())
        data = _prepare(session, X, y, settings, space)
        check_class_weights(space, data)  # not in a refit, whose table may lack a rare class
        if is_first:
            message = f"{name!r} has no finished search to start from, so this one starts afresh."
            data = replace(data, notices=(*data.notices, Notice("start_from", message)))
        if origin is not None:
            space, warm = start_from(origin, settings, space, data, partial(_raw_rows, X, data))
            # The logged options name the run, as a name's champion will change.
            settings = replace(settings, start_from=warm.run_id)
            if space.reads_frame and not data.encoder.reversible:
                data = _prepare(session, X, y, settings, space)
        max_rows = affordable_rows(data, settings.seconds, session.workers)
        setup = _set_up(name, data, space, settings, max_rows, warm)
        where = {**(files or {}), "target": data.target, "name": name, "tracking_uri": store}
        setup = replace(setup, config=config_text(settings, **where))
    else:
        given, settings = settings, _inherit(settings, earlier)
        setup = _set_up_resume(session, earlier, X, y, settings, name)
        setup = replace(setup, config=resumed_text(earlier.config(), given))
    value_sampler(settings.sampler, 0)  # which refuses an unsuitable one before there is a run
    data = setup.problem.data
    search = partial(
        Session.search,
        test=None if test is None else _encode_test(data, test, settings),
        sample=_sample(X, data),
        raw_rows=partial(_raw_rows, X, data),
        sampler=settings.sampler,
        resume=None if earlier is None else earlier.run_id,
    )
    return Plan(setup, search)


def plan_refit(session: Session, stored: StoredSearch, X: Any, y: Any, settings: Settings) -> Plan:
    """Plan to score and fit a search's winning stack on another table, whose target is `y`."""
    if stored.options.given_as_arrays:
        raise AutostackError(
            f"That search was given its {stored.options.given_as_arrays[0]} as an array, which "
            "no file has. Fit the estimator on the new rows, naming a column of X in its place."
        )
    header = [str(name) for name in X.columns] + ([] if isinstance(y, str) else [y.name])
    new_types = settings.types or {}
    settings = replace(_inherit(settings, stored), trials=1, holdout=None)
    earlier, space = stored.setup.problem.data, Space.model_validate(stored.space)
    data = _prepare(session, X, y, _with_columns_of(earlier, settings, header, new_types), space)
    max_rows = affordable_rows(data, settings.time, session.workers)
    setup = _set_up(_name_of(stored), data, space, settings, max_rows)
    options = replace(setup.options, refitted_version=stored.version)
    fit = partial(
        Session.fit,
        candidate=before_refits(stored, session.tracking_uri).winner.candidate,
        sample=_sample(X, data),
        origin=stored,
        raw_rows=partial(_raw_rows, X, data),
    )
    return Plan(replace(setup, options=options, derived_from=stored.run_id), fit)


def plan_promotion(stored: StoredSearch, number: int | None) -> Plan:
    """Plan to fit the stack of the selected trial, or of that number, on the search's own rows."""
    trials = {trial.number: trial for trial in stored.trials}
    if number is not None and number not in trials:
        raise AutostackError(f"The search {stored.run_id} has no trial {number}.")
    trial = stored.selected if number is None else trials[number]
    if trial.error is not None:
        raise AutostackError(f"Trial {trial.number} has no stack to promote: {trial.error}")
    picked = PromotedTrial(trial.number, stored.trial_run_ids[trial.number])
    setup = replace(
        stored.setup,
        name=_name_of(stored),
        seconds=None,
        trials=1,
        options=replace(stored.options, promoted_trial=picked, refitted_version=None),
        derived_from=stored.run_id,
    )
    known, sample = stored.reusable_members(), stored.sample()
    fit = partial(Session.fit, candidate=trial.candidate, sample=sample, origin=stored, known=known)
    return Plan(setup, fit)


def _raw_rows(X: Any, data: Dataset, rows: np.ndarray) -> Any:
    """Return these rows of a dataset as the user gave them in `X`."""
    positions = data.kept[rows]
    if isinstance(X, pd.DataFrame):
        return X.iloc[positions]
    if hasattr(X, "to_pandas"):
        table = Table(_safe_indexing(X, positions))
        return table.to_pandas(table.names)
    if sparse.issparse(X):
        return X.tocsr()[positions].toarray()
    return np.asarray(X)[positions]


def _sample(X: Any, data: Dataset) -> Any:
    """Return a few raw rows, on which the model is timed and checked."""
    count = EMBEDDED_SAMPLE_ROWS if data.X.embedded else SAMPLE_ROWS
    rows = _raw_rows(X, data, np.arange(min(count, len(data.y))))
    with warnings.catch_warnings(action="ignore"):  # the dataset's notices have said it all
        data.encoder.transform(rows)  # so that it fails now, and not after the search
    return rows


def _load_space(settings: Settings, known: Collection[str]) -> Space:
    choice = settings.include, settings.exclude, settings.learners
    return _add_foundation(load_space(settings.space, *choice, known=known), settings)


def _add_foundation(space: Space, settings: Settings) -> Space:
    if not settings.wants_foundation:
        return space
    return with_foundation(space, settings.foundation_weights, settings.exclude)


def _prepare(session: Session, X: Any, y: Any, settings: Settings, space: Space) -> Dataset:
    """Read a table as the settings say. A metric that is only for numbers implies a regression."""
    metric = named_metric(settings.metric) if isinstance(settings.metric, str) else None
    is_for_numbers = metric is not None and metric.tasks == ("regression",)
    options = {name: getattr(settings, name) for name in _ABOUT_THE_TABLE}
    options["prefer_regression"] = is_for_numbers or bool(settings.quantiles)
    data = prepare(X, y, reversible=space.reads_frame, encodings=session.encodings, **options)
    check_named_columns(space, data)
    return replace(data, notices=(*data.notices, *_about_fitted_step(data, settings)))


def _about_fitted_step(data: Dataset, settings: Settings) -> list[Notice]:
    """Warn if a transformer was fitted on rows that the user has asked to keep from the fits."""
    step = data.encoder.step_
    if step is None or not step.learns:
        return []
    if settings.holdout:
        seen = "the holdout's"
    elif data.order is not None:
        seen = "the later ones"
    else:
        return []
    message = (
        f"The preprocessor {step.code.name} is fitted on all rows, {seen} too, though never on "
        "the target. If what it learns hints at their labels, as a mean of lagged values does, "
        "the scores are too good. A table for --test, or for evaluate, is wholly unseen."
    )
    return [Notice("preprocessor", message)]


def _set_up(
    name: str | None,
    data: Dataset,
    space: Space,
    settings: Settings,
    max_rows: int | None,
    warm_start: WarmStart | None = None,
) -> Setup:
    """Pose the problem, and take the fingerprints that tell whether two runs' trials compare."""
    problem = pose_problem(
        data,
        metric=settings.metric,
        quantiles=settings.quantiles,
        folds=settings.folds,
        seed=settings.seed,
        holdout=settings.holdout,
        max_rows=max_rows,
    )
    resolved = space.model_dump()
    caps = settings.max_latency, settings.max_size
    promises = [data.X.directions] if data.X.directions else []
    fingerprints = {
        "data": data.fingerprint,
        "folds": problem.plan.fingerprint,
        "metric": problem.metric.key,
        "space": digest([resolved, *caps, *promises, *space.estimator_digests]),
    }
    positive = None if data.task.positive is None else str(data.task.positive_label)
    step = None if data.encoder.step is None else data.encoder.step.code.name
    options = settings.record(
        positive=positive, preprocessor=step, max_rows=max_rows, warm_start=warm_start
    )
    return Setup(name, problem, resolved, fingerprints, settings.seconds, settings.trials, options)


def _inherit(given: Settings, earlier: StoredSearch) -> Settings:
    """Fill in from a stored search every option that the user has not given again.

    The record of options lacks a metric that is a function, and an earlier release's lacks more,
    so those are read from the stored problem.
    """
    settings = given.inherit(earlier.options)
    types = {**(earlier.options.types or {}), **(given.types or {})}
    if given.metric is None and given.quantiles is None:
        settings = replace(settings, metric=earlier.metric)
    if earlier.name is not None:  # only then is the table stored
        problem = earlier.setup.problem
        task = "classification" if problem.task.n_classes else "regression"
        settings = replace(settings, task=settings.task or task)
        if given.preprocessor is None and problem.data.encoder.step is not None:
            settings = replace(settings, preprocessor=problem.data.encoder.step.code)
        if settings.holdout is None and problem.held_out.any():
            settings = replace(settings, holdout=float(problem.held_out.mean()))
        # An array target is called "target" in `types` where a feature has its name.
        is_declared = names.match([problem.data.target, "target"], list(types))
        if problem.data.target_type and not is_declared:
            types[problem.data.target] = problem.data.target_type
    elif given.preprocessor is None and settings.preprocessor is not None:
        raise AutostackError(
            "That search has no name, and so no stored preprocessor. Give it again."
        )
    return replace(settings, types=types or None)


def _set_up_resume(
    session: Session, earlier: StoredSearch, X: Any, y: Any, settings: Settings, name: str | None
) -> Setup:
    """Pose a stored search's problem again. The tracker refuses it if a fingerprint differs."""
    if name is not None and earlier.name is None:
        raise AutostackError(
            f"The search {earlier.run_id} has no name, so it could not store a model. "
            "Resume it without one, or start a new search."
        )
    if name is not None and registered_name(name) != registered_name(str(earlier.name)):
        raise AutostackError(
            f"Cannot resume {earlier.run_id} under another name: it is {earlier.name!r}."
        )
    if settings.trials is not None and settings.trials < len(earlier.trials):
        raise AutostackError(
            f"That search has {len(earlier.trials)} trials already, and --trials counts them too."
        )
    for role in earlier.options.given_as_arrays:
        if getattr(settings, role) is None:
            raise AutostackError(f"That search was given its {role} as an array. Give it again.")
    changes_learners = settings.include or settings.exclude or settings.learners
    space, warm = Space.model_validate(earlier.space), earlier.options.warm_start
    if settings.start_from and warm is None and not is_own_name(settings.start_from, earlier.name):
        raise AutostackError("That search started from no other. Leave out --start-from.")
    if changes_learners or settings.space != Settings.space:
        taken_over = {slot: space.slots[slot] for slot in warm.shares} if warm else {}
        space = _load_space(settings, settings.exclude if warm else ()).with_slots(taken_over)
    space = _add_foundation(space, settings)
    max_rows = earlier.options.max_rows  # which stays, as more time must not change the folds
    if earlier.has_old_table:
        data = earlier.old_dataset(X, y, settings)
        return earlier.old_setup(_set_up(earlier.name, data, space, settings, max_rows))
    types = dict(settings.types or {})
    if earlier.name is not None:
        types |= earlier.setup.problem.data.encoder.settled_types()
    data = _prepare(session, X, y, replace(settings, types=types), space)
    return _set_up(earlier.name, data, space, settings, max_rows, warm)


def _encode_test(data: Dataset, test: pd.DataFrame, settings: Settings) -> Dataset:
    """Check and encode the test table before the search. Its rows weigh as in training."""

    def column(name: str) -> Any:
        return test[names.find([name], list(test.columns))[0]]

    y, kept = data.encode_target(column(data.target))
    if not len(y):
        raise AutostackError("The test table has no row with a target.")
    if not settings.keep_totals:
        refuse_totals(list(Table(test).surveyed_columns().values()), kept)
    weight = groups = None
    if isinstance(settings.weight, str):
        weight = roles.read_weights(roles.as_cells(column(settings.weight), "weight"), kept, None)
    if isinstance(settings.groups, str) and names.match([settings.groups], list(test.columns)):
        groups = roles.read_groups(roles.as_cells(column(settings.groups), "group"), kept)
    X = data.encoder.transform(test)[kept]
    return replace(data, X=X, raw=None, y=y, weight=weight, groups=groups, order=None)


def _name_of(stored: StoredSearch) -> str:
    """Return a search's name. One that stored its table without a name is an earlier release's."""
    return stored.name or f"search-{stored.run_id[:8]}"


def _with_columns_of(
    earlier: Dataset, settings: Settings, header: list[str], new_types: Mapping[str, str]
) -> Settings:
    """Make a refit read its search's columns: a new one is left out, and a missing one refused.

    `new_types` are those given to the refit itself, which overrule whatever the search settled.
    """
    encoder = earlier.encoder
    raw = {column.name for column in encoder.reader.columns_}
    made = [column.name for column in encoder.columns_ if column.name not in raw]
    features = [*names.find(encoder.reader.required_, header), *made]
    header = list(dict.fromkeys([*header, *made]))
    per_row = [getattr(settings, role) for role in PER_ROW]
    special = [earlier.target, *(column for column in per_row if isinstance(column, str))]
    wanted = {*features, *names.find(special, header)}
    dropped = {*names.match(settings.drop, header).values(), *(set(header) - wanted)}

    declared = settings.types or {}
    types = {column: declared[name] for name, column in names.match(declared, list(wanted)).items()}
    settled = encoder.settled_types()
    types |= dict(zip(names.find(settled, header), settled.values(), strict=True))
    for column, kind in zip(names.find(new_types, header), new_types.values(), strict=True):
        if column not in wanted:
            raise AutostackError(
                f"The search did not use {column!r}, so --type cannot apply to it. "
                "A new search can add that column."
            )
        types[column] = kind
    # `keep` stops a feature from being taken for an ID in the new table.
    plain = [c.name for c in encoder.columns_ if c.used and c.kind not in ("order", "group")]
    return replace(settings, drop=sorted(dropped), keep=names.find(plain, header), types=types)
