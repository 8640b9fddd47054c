"""A search, new or resumed."""

from typing import Any

from autostack.errors import AutostackError
from autostack.search.timing.budget import affordable_rows
from autostack.settings import Settings
from autostack.space.loading import load_space
from autostack.space.schema import Space
from autostack.tracking import load_search
from autostack.workflows.preparing import Source, encode_test, set_up
from autostack.workflows.session import Outcome, Session

SPACE_CHOICE = ("space", "include", "exclude", "learners")


def search(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    name: str | None = None,
    test: Any = None,
    resume: str | None = None,
    **wiring: Any,
) -> Outcome:
    """Search a table. `y` is the target's values, or its name in X and in `test`.

    `resume` names a run to extend, and `wiring` holds the arguments of `Session`.
    """
    if resume is not None and not wiring.get("tracking", True):
        raise AutostackError("A search is resumed from its record, so tracking must be on.")
    with Session(settings, **wiring) as session:
        choice = {key: getattr(settings, key) for key in SPACE_CHOICE}
        space = load_space(settings.space, settings.include, settings.exclude, settings.learners)
        source = Source.read(X, y, settings)
        if resume is None:
            max_rows = affordable_rows(source.data, settings.seconds, session.workers)
            setup = set_up(name, source.data, space, settings, max_rows)
        else:
            earlier = load_search(run_id=resume, tracking_uri=session.tracking_uri)
            if name and not earlier.name:
                raise AutostackError(
                    f"The search {earlier.run_id} has no name, so it could not store a model. "
                    "Resume it with an estimator that has none, or start a new search."
                )
            if all(value == getattr(Settings, key) for key, value in choice.items()):
                space = Space.model_validate(earlier.space)  # the default may have changed since
            max_rows = earlier.options.max_rows  # more time must not change the folds
            setup = set_up(earlier.name, source.data, space, settings, max_rows)
            setup = earlier.setup_to_resume(setup, X, y, settings.max_latency)
            source = Source(X, setup.problem.data)
        unseen = None if test is None else encode_test(source.data, test, settings)
        return session.search(setup, source, unseen, resume)
