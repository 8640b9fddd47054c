"""An open MLflow store: its searches and their artifacts. No global of MLflow's is set."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from autostack.errors import AutostackError, did_you_mean
from autostack.tracking.store import database, layout
from autostack.tracking.store.isolation import isolated
from autostack.tracking.store.location import Location, file_path
from autostack.tracking.store.markers import Marker, folder_lock

if TYPE_CHECKING:
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

T = TypeVar("T")

SILENT_SECONDS = 60  # after which a search on another machine counts as dead


class StoreError(AutostackError):
    """The store failed, and not the search."""


@contextmanager
def using(location: Location) -> Iterator[None]:
    """Keep MLflow quiet, and turn its failures into one line that holds no credentials."""
    with isolated():
        from mlflow.utils.logging_utils import suppress_logs_in_thread

        try:
            with suppress_logs_in_thread():
                yield
        except AutostackError:
            raise
        except Exception as error:
            raise failure(location, error) from (None if location.remote else error)


def failure(location: Location, error: BaseException) -> StoreError:
    """Name the innermost cause: "Connection refused", not the layers of retries around it."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    reason = location.redact(reason).strip().splitlines()[0][:400].rstrip(".")
    return StoreError(f"Cannot use the MLflow store at {location}: {reason}.")


@contextmanager
def open_store(tracking_uri: str | None) -> Iterator["Store"]:
    """A store that exists already."""
    location = Location.of(tracking_uri)
    if location.database and not location.database.exists():
        raise AutostackError(
            f"There is no search in {location.folder}. Run `autostack search` first, "
            "or name the store with --tracking-uri."
        )
    with using(location):
        yield Store(location)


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


def timestamp() -> str:
    """Now, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Store:
    """Make and use it inside `using(location)`. Users' text never goes into a filter string."""

    def __init__(self, location: Location) -> None:
        from mlflow import MlflowClient

        self.location = location
        self._old_roots: list[str] = []
        if location.database:
            if not location.database.exists():
                database.create(location, location.database)
            database.drop_connections(location.uri)
        self.client = MlflowClient(location.uri, registry_uri=location.uri)
        if location.database:
            self._old_roots = database.relocate(location.database, location.artifacts.as_uri())

    def artifacts(self, uri: str) -> "ArtifactRepository":
        # Not through the client, which remembers a run's folder even for a copy of the store.
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        for old in self._old_roots:
            uri = uri.replace(f"{old}/", f"{self.location.artifacts.as_uri()}/", 1)
        return get_artifact_repository(uri, tracking_uri=self.location.uri)

    @contextmanager
    def fetch(self, uri: str, path: str = "") -> Iterator[Path]:
        """An artifact on this machine: itself if it is here, and otherwise a passing copy."""
        if uri.startswith("file:"):
            yield Path(self.artifacts(uri).download_artifacts(path))
        else:
            with TemporaryDirectory() as folder:
                yield Path(self.artifacts(uri).download_artifacts(path, folder))

    def delete_artifacts(self, uri: str) -> None:
        if not uri.startswith("file:"):
            if self.artifacts(uri).list_artifacts():
                self.artifacts(uri).delete_artifacts()
        # MLflow would unquote the path twice, and so look in another folder if it has a % in it.
        elif (folder := file_path(uri)).exists():
            shutil.rmtree(folder)
            with suppress(OSError):
                folder.parent.rmdir()

    def experiment_for(self, name: str) -> str:
        """The id of the experiment of that name, which is made if need be."""
        client = self.client
        with folder_lock(self.location, "registry"):
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active":
                if layout.FORMAT_TAG not in found.tags:
                    client.set_experiment_tag(found.experiment_id, layout.FORMAT_TAG, layout.FORMAT)
                return found.experiment_id
            if found:  # A deleted experiment keeps its name, and only an active one is renamed.
                client.restore_experiment(found.experiment_id)
                client.rename_experiment(found.experiment_id, f"{name} ({found.experiment_id})")
                client.delete_experiment(found.experiment_id)
            return self._create_experiment(name)

    def _create_experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        tags = {
            layout.FORMAT_TAG: str(layout.FORMAT),
            "mlflow.experimentKind": "custom_model_development",
        }
        if self.location.database:
            tags[layout.MOVES_WITH_STORE] = "true"
        root = None if self.location.is_server else self.location.artifacts.as_uri()
        try:
            return self.client.create_experiment(name, root, tags)
        except MlflowException:
            if twin := self.client.get_experiment_by_name(name):  # made by another machine
                return twin.experiment_id
            raise

    def runs(self, condition: str, limit: int) -> list["Run"]:
        """Runs from all of our experiments, the most recently active search first."""
        ours = every(
            self.client.search_experiments, filter_string=f"tags.`{layout.FORMAT_TAG}` != ''"
        )
        ids = [experiment.experiment_id for experiment in ours]
        order = [f"tags.`{layout.ACTIVE_AT}` DESC"]
        return (
            self.client.search_runs(ids, condition, max_results=limit, order_by=order)
            if ids
            else []
        )

    def children(self, search: "Run", deleted_too: bool = False) -> Iterator["Run"]:
        from mlflow.entities import ViewType

        return every(
            self.client.search_runs,
            [search.info.experiment_id],
            f"tags.`{layout.PARENT}` = '{search.info.run_id}'",
            ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY,
        )

    def find_run(self, run_id: str) -> tuple["Run", "Run"]:
        """The search, and the search or trial itself, whose id starts like this."""
        prefix = run_id.strip().lower()
        is_id = re.fullmatch("[0-9a-f]{1,32}", prefix)
        found = self.runs(f"attributes.run_id LIKE '{prefix}%'", limit=2) if is_id else []
        if not found:
            raise AutostackError(f"There is no run {run_id!r} in {self.location}.")
        if len(found) > 1:
            raise AutostackError(f"Several runs start with {run_id!r}. Give more of the id.")
        run = search = found[0]
        if layout.RECORD in run.data.tags:
            search = self.client.get_run(run.data.tags[layout.PARENT])
        if layout.FORMAT_TAG not in search.data.tags:
            raise AutostackError(f"The run {run.info.run_id} was not made by autostack.")
        layout.check_format(search.data.tags[layout.FORMAT_TAG])
        return search, run

    def last_search(self, name: str | None = None) -> "Run":
        """The latest search of that name, or else the latest named one that did not fail."""
        named = f"tags.`{layout.NAME}` != ''"
        if name is None:
            if found := self.runs(f"{named} AND attributes.status != 'FAILED'", limit=1):
                return found[0]
            raise AutostackError(
                f"There is no named search in {self.location}. Give a run id, or a name when "
                "you search."
            )
        if experiment := self.client.get_experiment_by_name(layout.registered_name(name)):
            order = [f"tags.`{layout.ACTIVE_AT}` DESC"]
            ids = [experiment.experiment_id]
            if found := self.client.search_runs(ids, named, max_results=1, order_by=order):
                return found[0]
        names = {run.data.tags[layout.NAME] for run in self.runs(named, limit=200)}
        hint = did_you_mean(name, sorted(names)) if names else ""
        raise AutostackError(
            f"There is no search named {name!r} in {self.location}. {hint}".strip()
        )

    def claim(self, search: "Run") -> Marker | None:
        """Refuse a search that is running; otherwise hold its marker, if it left one here."""
        tags = search.data.tags
        marker = Marker.left_by(self.location, tags[layout.ATTEMPT])
        silence = time.time() - datetime.fromisoformat(tags[layout.ACTIVE_AT]).timestamp()
        if marker and not marker.claim():
            raise AutostackError(f"The search {search.info.run_id} is still running.")
        if not marker and search.info.status == "RUNNING" and silence < SILENT_SECONDS:
            raise AutostackError(
                f"The search {search.info.run_id} is still running elsewhere. If it has died, "
                f"try again in {SILENT_SECONDS} seconds."
            )
        return marker

    def log(
        self,
        run_id: str,
        params: dict[str, Any] | None = None,
        metrics: list[tuple[str, float | None, int]] | None = None,
        tags: dict[str, Any] | None = None,
    ) -> None:
        """One batch. Metrics are (key, value, step); those with no value are left out."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            [Metric(key, v, now, step) for key, v, step in metrics or [] if v is not None],
            [Param(key, str(v)[: layout.MAX_PARAM_LENGTH]) for key, v in (params or {}).items()],
            [RunTag(key, str(v)[: layout.MAX_TAG_LENGTH]) for key, v in (tags or {}).items()],
            synchronous=True,
        )
