"""An open MLflow store: its runs and their files. No global of MLflow's is set."""

import itertools
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from autostack.errors import AutostackError, did_you_mean
from autostack.tracking.store import internals, layout
from autostack.tracking.store.catalog import Catalog, ClientCatalog
from autostack.tracking.store.isolation import isolated
from autostack.tracking.store.location import Location, file_path
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import LoggedModel, Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

    Owner = Run | LoggedModel  # of files

T = TypeVar("T")

RETRY_PAUSES = (0.5, 2.0, 4.0)  # seconds
_OWN_FILES = re.compile(
    r"(?P<root>file:.*/artifacts)/(?P<rest>(models/m-)?[0-9a-f]{32}/artifacts.*)"
)


class StoreError(AutostackError):
    """The store failed, and not the search."""


@contextmanager
def using(location: Location, write: bool = False) -> Iterator[None]:
    """Keep MLflow quiet, and turn its failures into one line that holds no credentials."""
    with isolated(), ExitStack() as quiet:
        try:
            if write or location.remote:  # a local store is read without MLflow
                quiet.enter_context(internals.logs_suppressed())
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
def open_store(tracking_uri: str | None, write: bool = False) -> Iterator["Store"]:
    """A store that exists already. Without `write`, opening it changes nothing in it."""
    location = Location.of(tracking_uri)
    if location.database and not location.database.exists():
        raise AutostackError(
            f"There is no search in {location.folder}. Run `autostack search` first, "
            "or name the store with --tracking-uri."
        )
    if write and location.database:
        location.check_writable()
    with using(location, write):
        yield Store(location, write)


def timestamp() -> str:
    """Now, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Store:
    """Make and use it inside `using(location)`. Users' text never goes into a filter string."""

    def __init__(self, location: Location, write: bool = False) -> None:
        self.location, self._write = location, write
        database = location.database
        if write and database and not database.exists():
            with folder_lock(location, "database"):
                if not database.exists():
                    internals.create(database, location.work_folder / "new.db")
        if write or not database:
            self.client  # noqa: B018, which checks the database
        if write and database:
            internals.relocate(database, location.artifacts_uri)
        self.catalog: Catalog = (
            internals.SqliteCatalog(database) if database else ClientCatalog(self.client)
        )

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        if not self.location.is_server:
            internals.check_schema(self.location, may_create=self._write)
            internals.drop_connections(self.location.uri)
        return MlflowClient(self.location.uri, registry_uri=self.location.uri)

    # Finding runs

    def runs(self, tags: dict[str, str | None], prefix: str = "") -> Iterator["Run"]:
        """From all of our experiments; see `Catalog.runs`."""
        ids = [experiment.experiment_id for experiment in self.catalog.experiments()]
        return self.catalog.runs(ids, tags, prefix)

    def children(self, search: "Run") -> Iterator["Run"]:
        return self.catalog.runs([search.info.experiment_id], {layout.PARENT: search.info.run_id})

    def find_run(self, run_id: str) -> tuple["Run", "Run"]:
        """The search, and the search or trial itself, whose id starts like this."""
        prefix = run_id.strip().lower()
        is_id = re.fullmatch("[0-9a-f]{1,32}", prefix)
        found = list(itertools.islice(self.runs({}, prefix), 2)) if is_id else []
        if not found:
            raise AutostackError(f"There is no run {run_id!r} in {self.location}.")
        if len(found) > 1:
            raise AutostackError(f"Several runs start with {run_id!r}. Give more of the id.")
        run = search = found[0]
        if layout.RECORD in run.data.tags:
            search, _ = self.find_run(run.data.tags[layout.PARENT])
        if layout.FORMAT_TAG not in search.data.tags:
            raise AutostackError(f"The run {run.info.run_id} is no search or trial of autostack.")
        layout.check_format(search.data.tags[layout.FORMAT_TAG])
        return search, run

    def version_of(self, search: "Run") -> int | None:
        """The version that the search's model became, if it is on record and still exists."""
        tags = search.data.tags
        if layout.VERSION not in tags:
            return None
        name, number = layout.registered_name(tags[layout.NAME]), int(tags[layout.VERSION])
        return number if self.catalog.version(name, number) else None

    def searches_named(self, name: str) -> Iterator["Run"]:
        """The latest first."""
        name = layout.registered_name(name)
        title = self.location.experiment_name(name)
        ids = [e.experiment_id for e in self.catalog.experiments() if e.name.startswith(title)]
        found = self.catalog.runs(ids, {layout.NAME: None})
        return (run for run in found if layout.registered_name(run.data.tags[layout.NAME]) == name)

    def last_search(self, name: str) -> "Run":
        if found := next(self.searches_named(name), None):
            return found
        names = sorted(set(self._names({})))
        hint = did_you_mean(name, names) if names else ""
        raise AutostackError(
            f"There is no search named {name!r} in {self.location}. {hint}".strip()
        )

    def last_name(self) -> str:
        """The name that was searched last from this folder, or else the store's obvious one."""
        if name := next(self._names({layout.PROJECT: self.location.project}), None):
            return name
        names = self._names({})
        if (name := next(names, None)) is None:
            raise AutostackError(
                f"There is no named search in {self.location}. Give a run id, or a name when "
                "you search."
            )
        if self.location.remote and (other := next((n for n in names if n != name), None)):
            raise AutostackError(
                f"No search in {self.location} was started from this folder, and it has several, "
                f"such as {name!r} and {other!r}. Choose one with --name, or name= in Python."
            )
        return name

    def _names(self, tags: dict[str, str | None]) -> Iterator[str]:
        found = self.runs({layout.NAME: None} | tags)
        return (run.data.tags[layout.NAME] for run in found if run.info.status != "FAILED")

    # Files

    def present_uri(self, uri: str) -> str:
        """Where a run's or model's files are now, if the store was moved or copied with them.

        The path on record is the one at which the last writer saw the store.
        """
        database, own = self.location.database, _OWN_FILES.fullmatch(uri)
        if not database or not own or own["root"] in internals.fixed_roots(database):
            return uri
        return f"{self.location.artifacts_uri}/{own['rest']}"

    def _uri(self, owner: Any) -> str:
        is_run = hasattr(owner, "info")
        return self.present_uri(owner.info.artifact_uri if is_run else owner.artifact_location)

    def files(self, owner: "Owner") -> "ArtifactRepository":
        return internals.repository(self._uri(owner), self.location)

    def file_names(self, owner: "Owner", folder: str = "") -> list[str]:
        if (uri := self._uri(owner)).startswith("file:"):
            return sorted(path.name for path in (file_path(uri) / folder).glob("[!.]*"))
        return [Path(entry.path).name for entry in self.files(owner).list_artifacts(folder or None)]

    @contextmanager
    def fetch(self, owner: "Owner", path: str = "") -> Iterator[Path]:
        """An artifact on this machine: itself if it is here, and otherwise a passing copy."""
        if (uri := self._uri(owner)).startswith("file:"):
            yield file_path(uri) / path
        else:
            with TemporaryDirectory() as folder:
                yield Path(self.files(owner).download_artifacts(path, folder))

    def delete_files(self, owner: "Owner") -> None:
        if not (uri := self._uri(owner)).startswith("file:"):
            if self.file_names(owner):
                self.files(owner).delete_artifacts()
        # MLflow would unquote the path twice, and so look in another folder if it has a % in it.
        elif (folder := file_path(uri)).exists():
            shutil.rmtree(folder)
            with suppress(OSError):
                folder.parent.rmdir()

    # Writing

    def once(self, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """Repeat a request that a server failed to answer, unless `find` shows that it worked.

        MLflow repeats only the requests that cannot double anything.
        """
        from mlflow.exceptions import MlflowException

        for pause in RETRY_PAUSES if self.location.is_server else ():
            try:
                return create()
            except MlflowException as error:
                if error.get_http_status_code() < 500:
                    raise
            time.sleep(pause)
            if made := find():
                return made
        return create()

    def create_run(self, experiment_id: str, name: str, tags: dict[str, str]) -> "Run":
        request = {layout.REQUEST: secrets.token_hex(8)} if self.location.is_server else {}
        return self.once(
            lambda: self.client.create_run(experiment_id, tags=tags | request, run_name=name[:250]),
            lambda: next(self.catalog.runs([experiment_id], request), None),
        )

    def create_logged_model(self, run: "Run", tags: dict[str, str]) -> "LoggedModel":
        client, experiment, request = self.client, run.info.experiment_id, secrets.token_hex(8)
        tags, same = tags | {layout.REQUEST: request}, f"tags.`{layout.REQUEST}` = '{request}'"
        return self.once(
            lambda: client.create_logged_model(experiment, "model", run.info.run_id, tags),
            lambda: next(iter(client.search_logged_models([experiment], same)), None),
        )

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
