"""The three ways to train a model: a search, a refit on other rows, and a promotion of a trial."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from autostack.errors import AutostackError
from autostack.settings import Settings
from autostack.table.multi_target import split_targets
from autostack.tracking import StoredSearch
from autostack.workflows import multi_target
from autostack.workflows.planning import plan_promotion, plan_refit, plan_search
from autostack.workflows.session import Outcome, Session

DEFAULTS = Settings()


def search(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    name: str | None = None,
    test: Any = None,
    resume: str | None = None,
    files: Mapping[str, Any] | None = None,
    **wiring: Any,
) -> Outcome:
    """Search a table for its best stack, or for the best stack of each target.

    Parameters
    ----------
    X : table
        A frame, an array or a sparse matrix.
    y : array-like, str or list of str
        The values of the target or the targets, or their names in `X` and in `test`.
    settings : Settings
    name : str, optional
        The name under which to store the table and register the model.
    test : DataFrame, optional
        Labelled rows on which to score the final model.
    resume : str, optional
        The run of a search of the same rows to extend. It supplies the name, and every option
        that is at its default in `settings`.
    files : dict, optional
        The command's options that say where the tables came from, to log with the settings.
    **wiring
        The arguments of `Session`.
    """
    if resume is not None and not wiring.get("tracking", True):
        raise AutostackError("A search is resumed from its record, so tracking must be on.")
    X, y = split_targets(X, y)
    plan = partial(plan_search, X=X, name=name, test=test, files=files)
    if isinstance(y, dict):
        source = {**(files or {}), "target": list(y), "name": name}
        return multi_target.search_each(y, settings, plan, source, resume, **wiring)
    with Session(settings, **wiring) as session:
        earlier = session.find(resume)
        if earlier is not None and earlier.parts:
            raise multi_target.other_targets(earlier)
        return session.run(plan(session, y=y, settings=settings, earlier=earlier))


def refit(stored: StoredSearch, X: Any, settings: Settings = DEFAULTS, **wiring: Any) -> Outcome:
    """Score and fit a stored search's winning stacks on another table, with no search.

    `settings` says how long and where to fit, and the search supplies the rest. The refit starts
    from all members that the search chose, since one that had no share last month may earn one.
    """
    if stored.whole.parts:
        return multi_target.refit_each(stored.whole, X, settings, **wiring)
    with Session(settings, **wiring) as session:
        return session.run(plan_refit(session, stored, X, stored.target, settings))


def promote(
    stored: StoredSearch,
    settings: Settings = DEFAULTS,
    number: int | None = None,
    whole: StoredSearch | None = None,
    **wiring: Any,
) -> Outcome:
    """Fit the stack of the selected trial, or of that number, on the search's own rows.

    If `stored` is the search of one of several targets, the others keep their winners, which are
    fitted again. They are those of `whole`, or by default of the search that it is a part of.
    """
    whole = whole or stored.whole
    if whole.parts:
        return multi_target.promote_one(stored, number, whole, settings, **wiring)
    with Session(settings, **wiring) as session:
        return session.run(plan_promotion(stored, number))
