"""The few questions that reading asks of a store, and how MLflow's client answers them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from autostack.tracking.store import layout

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, LoggedModel, Run
    from mlflow.entities.model_registry import ModelVersion

T = TypeVar("T")


class Catalog(Protocol):
    """What has been deleted is not listed."""

    def experiments(self) -> list["Experiment"]:
        """Ours."""

    def runs(
        self, experiment_ids: Sequence[str], tags: Mapping[str, str | None], prefix: str = ""
    ) -> Iterator["Run"]:
        """Those with these tags and whose id starts so, the most recently active first.

        None stands for any value. Users' text must not come here, as it goes into a filter.
        """

    def champion(self, name: str) -> int | None: ...

    def version(self, name: str, number: int) -> "ModelVersion | None": ...

    def model(self, model_id: str) -> "LoggedModel | None": ...


class ClientCatalog:
    def __init__(self, client: "MlflowClient") -> None:
        self._client = client

    def experiments(self) -> list["Experiment"]:
        ours = f"tags.`{layout.FORMAT_TAG}` != ''"
        return list(every(self._client.search_experiments, filter_string=ours))

    def runs(
        self, experiment_ids: Sequence[str], tags: Mapping[str, str | None], prefix: str = ""
    ) -> Iterator["Run"]:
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
                max_results=100,
                order_by=[f"tags.`{layout.ACTIVE_AT}` DESC"],
            )

    def champion(self, name: str) -> int | None:
        registered = unless_missing(self._client.get_registered_model, name)
        number = registered.aliases.get(layout.CHAMPION) if registered else None
        return None if number is None else int(number)

    def version(self, name: str, number: int) -> "ModelVersion | None":
        return unless_missing(self._client.get_model_version, name, str(number))

    def model(self, model_id: str) -> "LoggedModel | None":
        return unless_missing(self._client.get_logged_model, model_id)


def unless_missing(get: Callable[..., T], *args: Any) -> T | None:
    from mlflow.exceptions import MlflowException

    try:
        return get(*args)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def every(search: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[Any]:
    """The results of one of the client's searches, page after page."""
    page = search(*args, **kwargs)
    yield from page
    while page.token:
        page = search(*args, **kwargs, page_token=page.token)
        yield from page
