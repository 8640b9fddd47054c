"""Search, refit and promote for several targets.

The targets get one ordinary search each, in turn. All of them are planned before the first fit,
so bad input is refused at once, and the workers get every problem together. Each search then has an
equal share of the time that is left, and the caps on latency and size are divided equally too.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autostack.errors import AutostackError, about_target
from autostack.model.multi_target import MultiTargetModel
from autostack.nesting.shared_folds import share_folds
from autostack.search.records import Result
from autostack.settings import PER_ROW, Settings
from autostack.table import names
from autostack.table.multi_target import ColumnNames, split_targets
from autostack.tracking import StoredSearch
from autostack.tracking.retrieval import load_name_or_run
from autostack.tracking.runs.multi_target import MultiTargetTracker, PartTracker
from autostack.workers.part import PartExecutor
from autostack.workflows.config import config_text, resumed_text
from autostack.workflows.planning import plan_promotion, plan_refit
from autostack.workflows.session import Outcome, Plan, Session

LEAST_SECONDS = 2.0  # for each target, to score one member and to fit it


def search_each(
    targets: Mapping[str, Any],
    settings: Settings,
    plan: Callable[..., Plan],
    source: Mapping[str, Any],
    resume: str | None,
    **wiring: Any,
) -> Outcome:
    """Search for each of the `targets`, which map a name to its values.

    `plan` is `plan_search`, with the table bound. `source` holds the options that name the files,
    the targets and the model, to log with the settings.
    """
    shares = _divide(settings, settings.seconds, list(targets))
    with _MultiTargetSession(settings, **wiring) as session:
        whole = session.find(resume)
        earlier = dict.fromkeys(targets) if whole is None else _parts_for(whole, list(targets))

        def plan_one(key: str) -> Plan:
            return plan(session, y=targets[key], settings=shares[key], earlier=earlier[key])

        plans, origin = _plan_each(targets, plan_one), None
        if whole is not None:
            config = resumed_text(whole.config(), settings)
        else:
            # The logged options name the run that it starts from, as a name's champion will change.
            if plans[0].setup.options.warm_start is not None:
                origin = load_name_or_run(str(settings.start_from), session.tracking_uri).run_id
            logged = replace(settings, start_from=origin)
            config = config_text(logged, **source, tracking_uri=session.tracking_uri)
        plans = [replace(one, setup=replace(one.setup, config=config)) for one in plans]
        resume = None if whole is None else whole.run_id
        return session.run_all(_on_shared_folds(plans), settings.seconds, resume=resume)


def refit_each(whole: StoredSearch, X: Any, settings: Settings, **wiring: Any) -> Outcome:
    """Refit the winner of each of a search's targets on another table."""
    X, y = split_targets(X, ColumnNames(whole.targets))
    shares, parts = _divide(settings, settings.time, list(y)), _parts_for(whole, list(y))
    with _MultiTargetSession(settings, **wiring) as session:
        plans = _plan_each(y, lambda key: plan_refit(session, parts[key], X, y[key], shares[key]))
        return session.run_all(_on_shared_folds(plans), settings.time, origin=whole.run_id)


def promote_one(
    stored: StoredSearch, number: int | None, whole: StoredSearch, settings: Settings, **wiring: Any
) -> Outcome:
    """Fit a trial of the target that `stored` searched, and the winners of `whole`'s others."""
    if stored.parts and number is not None:
        raise stored.needs_target()

    def plan(target: str) -> Plan:
        if target == stored.target:
            return plan_promotion(stored, number)
        return plan_promotion(whole.parts[target], None)

    with _MultiTargetSession(settings, **wiring) as session:
        return session.run_all(_plan_each(whole.parts, plan), None, origin=whole.run_id)


def _divide(settings: Settings, limit: float | None, targets: list[str]) -> dict[str, Settings]:
    """Return each target's settings: its share of the limit and the caps, and no other's type."""
    count = len(targets)
    if limit is not None and limit < count * LEAST_SECONDS:
        raise AutostackError(
            f"A limit of {limit:g} s is too short for {count} targets. "
            f"Allow at least {count * LEAST_SECONDS:g} s with --time (in Python, time=)."
        )
    steering = [getattr(settings, option) for option in PER_ROW]
    named = [*settings.keep, *settings.increasing, *settings.decreasing]
    named += [column for column in steering if isinstance(column, str)]
    for column in names.match(map(str, named), targets):
        raise AutostackError(f"Column {column!r} is a target, so it can have no other role.")
    dropped = names.match(map(str, settings.drop), targets)
    shared = replace(
        settings,
        time=limit and limit / count,
        max_latency=settings.max_latency and settings.max_latency / count,
        max_size=settings.max_size and max(settings.max_size // count, 1),
        drop=tuple(column for column in settings.drop if str(column) not in dropped),
    )
    types = {str(column): kind for column, kind in (settings.types or {}).items()}
    typed = names.match(types, targets)
    shares = {}
    for target in targets:
        own = {typed.get(k, k): kind for k, kind in types.items() if typed.get(k, target) == target}
        shares[target] = replace(shared, types=own or None)
    return shares


def _parts_for(whole: StoredSearch, targets: list[str]) -> dict[str, StoredSearch]:
    """Pair targets with a stored search's, which must be the same ones in the same order."""
    if list(map(names.fold, targets)) != list(map(names.fold, whole.targets)):
        raise other_targets(whole)
    return dict(zip(targets, whole.parts.values(), strict=True))


def other_targets(whole: StoredSearch) -> AutostackError:
    """Make the refusal to resume a search with other targets than its own."""
    return AutostackError(
        f"The search {whole.run_id} predicts {names.shown(whole.targets)}. "
        "Give the same targets in the same order, or start a new search."
    )


def _plan_each(targets: Iterable[str], plan: Callable[[str], Plan]) -> list[Plan]:
    plans = []
    for target in targets:
        with about_target(target):
            plans.append(plan(target))
    return plans


def _on_shared_folds(plans: list[Plan]) -> list[Plan]:
    setups = [plan.setup for plan in plans]
    problems = share_folds([setup.problem for setup in setups], setups[0].options.holdout)
    shared = []
    for plan, problem in zip(plans, problems, strict=True):
        fingerprints = plan.setup.fingerprints | {"folds": problem.plan.fingerprint}
        setup = replace(plan.setup, problem=problem, fingerprints=fingerprints)
        shared.append(replace(plan, setup=setup))
    return shared


class _MultiTargetSession(Session):
    """The workers and the tracker of all targets, which it lends to a session for each."""

    _tracker_class = MultiTargetTracker
    _tracker: MultiTargetTracker | None

    def run_all(
        self,
        plans: Sequence[Plan],
        limit: float | None,
        resume: str | None = None,
        origin: str | None = None,
    ) -> Outcome:
        """Carry out the plans within one limit, and store their models as one."""
        setups = [plan.setup for plan in plans]
        for setup in setups:
            with about_target(setup.problem.data.target):
                self._bind_space(setup)
        self._executor.share([setup.problem for setup in setups])
        for listener in self._followers:
            listener.planned(setups)
        run_ids: Sequence[str | None] = [None] * len(plans)
        if self._tracker:
            run_ids = self._tracker.open_parts(setups, resume, origin)

        results: list[Result] = []
        models, challenges = {}, []
        for position, (plan, run_id) in enumerate(zip(plans, run_ids, strict=True)):
            seconds = self._seconds_for_next(limit, len(plans), results)
            setup, started_at = plan.setup, time.monotonic()
            if seconds is not None:  # a search with less than the least starts late, and says so
                setup = replace(setup, seconds=round(max(seconds, LEAST_SECONDS), 1))
                started_at -= max(LEAST_SECONDS - seconds, 0)
            target = setup.problem.data.target
            tracker = PartTracker(self.tracking_uri, run_id) if run_id else None
            with about_target(target), self._lend(position, tracker, started_at) as session:
                results.append(plan.carry_out(session, setup).result)
            models[target] = results[-1].model
            if tracker:
                challenges.append(tracker.challenge)
        self._executor.close()

        model = MultiTargetModel(models)
        logged = self._tracker.finish_all(model, results, challenges) if self._tracker else None
        return Outcome(model, results, logged)

    def _seconds_for_next(
        self, limit: float | None, n_targets: int, done: Sequence[Result]
    ) -> float | None:
        """Share out the time that is left. After Ctrl-C, the other targets get the least."""
        if any(result.stopped_by == "interrupt" for result in done):
            return LEAST_SECONDS
        if limit is None:
            return None
        reserve = len(done) * sum(listener.seconds_needed() for listener in self._followers)
        if self._tracker:
            reserve += self._tracker.seconds_needed()
        left = self._started_at + limit - time.monotonic() - reserve
        return left / (n_targets - len(done))

    def _lend(self, position: int, tracker: PartTracker | None, started_at: float) -> Session:
        return Session(
            self._settings,
            tracking=tracker is not None,
            tracking_uri=self.tracking_uri,
            resumable=self._resumable,
            listeners=self._followers,
            started_at=started_at,
            executor=PartExecutor(self._executor, position),
            tracker=tracker,
        )
