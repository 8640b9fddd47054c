"""The few questions that reading asks of a store, answered through MLflow's client.

`internals.SqliteCatalog` answers the same questions for a local store, without importing MLflow.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from autostack.tracking.store import layout

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, LoggedModel, Run
    from mlflow.entities.model_registry import ModelVersion

T = TypeVar("T")


class ClientCatalog:
    """Look-ups in any store. Nothing that has been deleted is listed."""

    def __init__(self, client: "MlflowClient") -> None:
        self._client = client

    def experiments(self) -> list["Experiment"]:
        """List the experiments that autostack has used."""
        ours = f"tags.`{layout.FORMAT_TAG}` != ''"
        return list(every(self._client.search_experiments, filter_string=ours))

    def runs(
        self, experiment_ids: Sequence[str], tags: Mapping[str, str | None], prefix: str = ""
    ) -> Iterator["Run"]:
        """Yield the runs that have these tags and this start of an id, the last active first.

        A tag's value of None matches any value. The values and the prefix go into a filter string
        unescaped, so they must never be a user's text.
        """
        conditions = [
            f"tags.`{key}` != ''" if value is None else f"tags.`{key}` = '{value}'"
            for key, value in tags.items()
        ]
        if prefix:
            conditions.append(f"attributes.run_id LIKE '{prefix}%'")
        if experiment_ids:
            yield from every(
                self._client.search_runs,
                list(experiment_ids),
                " AND ".join(conditions),
                max_results=100,  # most callers want only the first
                order_by=[f"tags.`{layout.ACTIVE_AT}` DESC"],
            )

    def champion(self, name: str) -> int | None:
        """Return the version that is a registered model's champion, if it has one."""
        registered = unless_missing(self._client.get_registered_model, name)
        if registered is None or layout.CHAMPION not in registered.aliases:
            return None
        return int(registered.aliases[layout.CHAMPION])

    def version(self, name: str, number: int) -> "ModelVersion | None":
        return unless_missing(self._client.get_model_version, name, str(number))

    def model(self, model_id: str) -> "LoggedModel | None":
        return unless_missing(self._client.get_logged_model, model_id)


def unless_missing(get: Callable[..., T], *args: Any) -> T | None:
    """Call one of the client's getters, and return None if there is no such thing."""
    from mlflow.exceptions import MlflowException

    try:
        return get(*args)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def every(search: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[Any]:
    """Yield the results of one of the client's searches, page after page."""
    page = search(*args, **kwargs)
    yield from page
    while page.token:
        page = search(*args, **kwargs, page_token=page.token)
        yield from page
