"""Training a stored search's stack again: on another table, or another of its trials."""

from dataclasses import replace
from typing import Any

from autostack.errors import AutostackError
from autostack.search.records import Trial
from autostack.search.timing.budget import affordable_rows
from autostack.settings import PromotedTrial, Settings
from autostack.space.schema import Space
from autostack.table import names
from autostack.table.columns import Text
from autostack.table.dataset import Dataset
from autostack.tracking import StoredSearch
from autostack.tracking.lineage import before_refits
from autostack.tracking.models.contest import Claim
from autostack.workflows.own_threshold import own_threshold
from autostack.workflows.preparing import Source, set_up
from autostack.workflows.session import Outcome, Session

DEFAULTS = Settings()


def refit(stored: StoredSearch, X: Any, settings: Settings = DEFAULTS, **wiring: Any) -> Outcome:
    """Score and fit a stored search's winning candidate on another table.

    `settings` says how long and where to fit, and the search supplies the rest.
    """
    with Session(settings, **wiring) as session:
        earlier = stored.setup.problem.data
        if given := stored.options.given_as_arrays:
            raise AutostackError(
                f"That search was given its {given[0]} as an array, which no file has. "
                "Fit the estimator on the new rows, naming a column of X in place of the array."
            )
        settings = replace(
            settings.inherit(stored.options),
            trials=1,
            metric=stored.metric,
            task="classification" if earlier.task.n_classes else "regression",
            holdout=None,
        )
        source = Source.read(X, earlier.target, _with_columns_of(earlier, settings, X))
        space = Space.model_validate(stored.space)
        max_rows = affordable_rows(source.data, settings.time, session.workers)
        setup = set_up(_name_of(stored), source.data, space, settings, max_rows)
        options = replace(setup.options, refitted_version=stored.version)
        setup = replace(setup, options=options, derived_from=stored.run_id)
        # A member that had no share last month may earn one now.
        candidate = before_refits(stored, session.tracking_uri).winner.candidate
        threshold = own_threshold(stored, session.tracking_uri)
        claim = Claim(raw_rows=source.raw_rows, threshold=threshold)
        return session.fit(setup, candidate, source.sample, claim)


def promote(
    stored: StoredSearch, settings: Settings = DEFAULTS, number: int | None = None, **wiring: Any
) -> Outcome:
    """Fit the stack of the selected trial, or of that number, on the search's own rows."""
    with Session(settings, **wiring) as session:
        claim = Claim(threshold=own_threshold(stored, session.tracking_uri))
        trial = stored.selected if number is None else _trial(stored, number)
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
        return session.fit(setup, trial.candidate, stored.sample, claim, stored.reusable_members())


def _name_of(stored: StoredSearch) -> str:
    """Only a named model is stored. A search with a table and no name is an earlier release's."""
    return stored.name or f"search-{stored.run_id[:8]}"


def _trial(stored: StoredSearch, number: int) -> Trial:
    for trial in stored.trials:
        if trial.number == number:
            return trial
    raise AutostackError(f"The search {stored.run_id} has no trial {number}.")


def _with_columns_of(earlier: Dataset, settings: Settings, X: Any) -> Settings:
    """The same recipe reads the same columns: a new one is left out, and a missing one named."""
    header = [str(name) for name in X.columns]
    special = [earlier.target, *filter(None, [settings.groups, settings.order, settings.weight])]
    features = names.find(earlier.encoder.required_, header)
    wanted = {*features, *names.find(special, header)}
    types = {k: v for k, v in (settings.types or {}).items() if names.match([k], list(wanted))}
    for name, kind in zip(features, earlier.encoder.kinds_.values(), strict=True):
        if isinstance(kind, Text) and kind.model:  # that very one, from whichever folder
            types = {k: v for k, v in types.items() if not names.match([k], [name])}
            types[name] = f"embedded:{kind.model}"
    dropped = [name for name in header if name not in wanted]
    # An order's calendar parts are features without `keep`, which would add its trend.
    by_order = settings.order and not names.match([settings.order], list(settings.keep))
    keep = [name for name in features if not (by_order and names.match([settings.order], [name]))]
    return replace(settings, drop=dropped, keep=keep, types=types)
