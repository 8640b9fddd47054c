"""Find, read and write the runs and files of an MLflow store.

A store can be copied, moved or mounted read-only. Reading changes nothing in it. MLflow records
absolute paths, and opening the store for writing brings them up to date.

A database of another MLflow version is never migrated, and an experiment that someone else uses
is never written to. None of MLflow's globals, such as its tracking URI, is set.
"""

import itertools
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from autostack.errors import AutostackError, did_you_mean
from autostack.tracking.store import internals, layout
from autostack.tracking.store.catalog import ClientCatalog, unless_missing
from autostack.tracking.store.location import Location, file_path
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, LoggedModel, Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

    Owner = Run | LoggedModel  # of files

T = TypeVar("T")

RETRY_PAUSES = (0.5, 2.0, 4.0)  # seconds; about as patient as MLflow is with our settings
MAX_ROOT_LENGTH = 157  # PostgreSQL has 200 characters for this, a run's id and "artifacts"
# The URI of a file of one of our runs or models, split where a move of the store changes it.
_OWN_FILES = re.compile(
    r"(?P<root>file:.*/artifacts)/(?P<rest>(models/m-)?[0-9a-f]{32}/artifacts.*)"
)

# Alembic, which makes MLflow's tables, keeps its connection in a global, whatever the database.
_migrating = threading.Lock()


class StoreError(AutostackError):
    """A failure of the store, after which the search is sound and can be resumed."""


@contextmanager
def using(location: Location, write: bool = False) -> Iterator[None]:
    """Keep MLflow quiet, and turn its failures into one line that holds no credentials."""
    with internals.isolated(), ExitStack() as quiet:
        try:
            if write or location.remote:  # a local store is read without MLflow
                quiet.enter_context(internals.logs_suppressed())
            yield
        except AutostackError:
            raise
        except Exception as error:
            failure = f"Cannot use the MLflow store at {location}: {_reason(location, error)}."
            # The traceback of a remote store's error may show its password.
            raise StoreError(failure) from (None if location.remote else error)


def _reason(location: Location, error: BaseException) -> str:
    """Name an error's innermost cause, such as "Connection refused", and not the retries on it."""
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    if cause is not None:
        return _reason(location, cause)
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return location.redact(reason).strip().splitlines()[0][:400].rstrip(".")


@contextmanager
def open_store(tracking_uri: str | None, write: bool = False) -> Iterator["Store"]:
    """Open a store that exists already. Without `write`, opening it changes nothing in it."""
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
    """Return the present time, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _without_parts(searches: Iterable["Run"]) -> Iterator["Run"]:
    return (search for search in searches if layout.PART not in search.data.tags)


class Store:
    """An open MLflow store. Create and use it inside `using(location)`.

    Parameters
    ----------
    location : Location
        Where the store is.
    write : bool, default=False
        Whether to create the database if there is none, and to relocate one that has moved.

    Attributes
    ----------
    catalog : SqliteCatalog or ClientCatalog
        Look-ups that, in a local store, do not import MLflow as `client` does.
    """

    def __init__(self, location: Location, write: bool = False) -> None:
        self.location, self._write = location, write
        database = location.database
        if write and not location.is_server:
            with _migrating, folder_lock(location, "database"):  # or two searches both create it
                if database and not database.exists():
                    internals.create(database, location.work_folder / "new.db")
                self.client  # noqa: B018, which checks the database or creates its tables
                if database:
                    internals.relocate(database, location.artifacts_uri)
        self.catalog = internals.SqliteCatalog(database) if database else ClientCatalog(self.client)

    @cached_property
    def client(self) -> "MlflowClient":
        """Return MLflow's client, once it is certain that it will not migrate the database."""
        from mlflow import MlflowClient

        if not self.location.is_server:
            internals.check_schema(self.location, may_create=self._write)
            internals.drop_connections(self.location.uri)
        return MlflowClient(self.location.uri, registry_uri=self.location.uri)

    # Finding runs

    def runs(self, tags: dict[str, str | None], prefix: str = "") -> Iterator["Run"]:
        """Yield runs from all of our experiments, as `ClientCatalog.runs` does."""
        ids = [experiment.experiment_id for experiment in self.catalog.experiments()]
        return self.catalog.runs(ids, tags, prefix)

    def children(self, search: "Run") -> Iterator["Run"]:
        """Yield the child runs of a search, which are its trials."""
        return self.catalog.runs([search.info.experiment_id], {layout.PARENT: search.info.run_id})

    def parts(self, search: "Run") -> list["Run"]:
        """List the search of each target of a search for several, in order. Any other has none."""
        if layout.TARGETS not in search.data.tags:
            return []
        runs = [run for run in self.children(search) if run.data.params]
        return sorted(runs, key=lambda run: int(run.data.tags[layout.PART]))

    def whole_of(self, search: "Run") -> "Run":
        """Return the search for several targets that this one is a part of, or else itself."""
        tags = search.data.tags
        return self.find_run(tags[layout.PARENT])[0] if layout.PART in tags else search

    def find_run(self, run_id: str) -> tuple["Run", "Run"]:
        """Find a search or a trial by the start of its id. Return its search and itself."""
        prefix = run_id.strip().lower()
        found = []
        if re.fullmatch("[0-9a-f]{1,32}", prefix):  # no other text may reach the filter
            found = list(itertools.islice(self.runs({}, prefix), 2))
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
        """Return the version that a search's model became, unless it has been deleted."""
        tags = search.data.tags
        if layout.VERSION not in tags:
            return None
        name, number = layout.registered_name(tags[layout.NAME]), int(tags[layout.VERSION])
        return number if self.catalog.version(name, number) else None

    def searches_named(self, name: str) -> Iterator["Run"]:
        """Yield the searches of a name, the last active first."""
        name = layout.registered_name(name)
        title = self.location.experiment_name(name)
        ids = [e.experiment_id for e in self.catalog.experiments() if e.name.startswith(title)]
        found = _without_parts(self.catalog.runs(ids, {layout.NAME: None}))
        return (run for run in found if layout.registered_name(run.data.tags[layout.NAME]) == name)

    def last_search(self, name: str) -> "Run":
        """Return the last active search of a name, or refuse the name and suggest another."""
        for search in self.searches_named(name):
            return search
        names = sorted(set(self._names({})))
        hint = did_you_mean(name, names) if names else ""
        raise AutostackError(
            f"There is no search named {name!r} in {self.location}. {hint}".strip()
        )

    def last_name(self) -> str:
        """Return the name that a command means when it is given none.

        That is the name last searched from this folder, or else the last one in a local store.
        The last name in a remote store may be a colleague's, so it must be the only one there.
        """
        for name in self._names({layout.PROJECT: self.location.project}):
            return name
        names = list(dict.fromkeys(self._names({})))
        if not names:
            raise AutostackError(
                f"There is no named search in {self.location}. Give a run id, or a name when "
                "you search."
            )
        if self.location.remote and len(names) > 1:
            raise AutostackError(
                f"No search in {self.location} was started from this folder, and it has several, "
                f"such as {names[0]!r} and {names[1]!r}. Choose one with --name or name=."
            )
        return names[0]

    def _names(self, tags: dict[str, str | None]) -> Iterator[str]:
        """Yield the name of each search that has these tags and has not failed."""
        found = _without_parts(self.runs({layout.NAME: None} | tags))
        return (run.data.tags[layout.NAME] for run in found if run.info.status != "FAILED")

    # Files

    def _uri(self, owner: Any) -> str:
        """Return where the files of a run or a model are now.

        The URI on record is where the last writer saw them, before any move of the store.
        """
        uri = owner.info.artifact_uri if hasattr(owner, "info") else owner.artifact_location
        database, own = self.location.database, _OWN_FILES.fullmatch(uri)
        if not database or not own or own["root"] in internals.fixed_roots(database):
            return uri
        return f"{self.location.artifacts_uri}/{own['rest']}"

    def files(self, owner: "Owner") -> "ArtifactRepository":
        """Return MLflow's handle on the files of a run or a model."""
        return internals.repository(self._uri(owner), self.location)

    def file_names(self, owner: "Owner", folder: str = "") -> list[str]:
        """List one folder of a run or a model, without the hidden files of unfinished uploads."""
        uri = self._uri(owner)
        if uri.startswith("file:"):
            return sorted(path.name for path in (file_path(uri) / folder).glob("[!.]*"))
        return [Path(entry.path).name for entry in self.files(owner).list_artifacts(folder or None)]

    @contextmanager
    def fetch(self, owner: "Owner", path: str = "") -> Iterator[Path]:
        """Yield the path of an artifact if it is on this machine, or else of a temporary copy."""
        uri = self._uri(owner)
        if uri.startswith("file:"):
            yield file_path(uri) / path
        else:
            with TemporaryDirectory() as folder:
                yield Path(self.files(owner).download_artifacts(path, folder))

    def delete_files(self, owner: "Owner") -> None:
        """Delete all files of a run or a model."""
        uri = self._uri(owner)
        if not uri.startswith("file:"):
            if self.file_names(owner):
                self.files(owner).delete_artifacts()
        elif file_path(uri).exists():
            # MLflow would unquote the path twice, and so miss a folder with a % in its name.
            shutil.rmtree(file_path(uri))
            with suppress(OSError):
                file_path(uri).parent.rmdir()

    # Writing

    def once(self, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """Repeat a request that a server failed to answer, unless `find` shows that it worked.

        MLflow itself repeats only the requests that cannot create anything twice.
        """
        from mlflow.exceptions import MlflowException

        for pause in RETRY_PAUSES if self.location.is_server else ():
            try:
                return create()
            except MlflowException as error:
                if error.get_http_status_code() < 500:
                    raise
            time.sleep(pause)
            made = find()
            if made:
                return made
        return create()

    def ensure(self, create: Callable[[], Any], find: Callable[[], Any]) -> None:
        """Create something under a unique key, which another search may create at the same time.

        The loser of that race gets a key violation, which does not matter if `find` then succeeds.
        """
        from mlflow.exceptions import MlflowException

        try:
            self.once(create, find)
        except MlflowException:
            if not find():
                raise

    def create_run(self, experiment_id: str, name: str, tags: dict[str, str]) -> "Run":
        """Start a run, exactly once."""
        name = name[: layout.MAX_RUN_NAME_LENGTH]
        request = {layout.REQUEST: secrets.token_hex(8)} if self.location.is_server else {}
        return self.once(
            lambda: self.client.create_run(experiment_id, tags=tags | request, run_name=name),
            lambda: next(self.catalog.runs([experiment_id], request), None),
        )

    def log(
        self,
        run_id: str,
        params: dict[str, Any] | None = None,
        metrics: Iterable[tuple[str, float | None, int]] = (),
        tags: dict[str, Any] | None = None,
        model_id: str | None = None,
    ) -> None:
        """Log one batch, whose metrics may also be those of a logged model.

        A metric is (key, value, step), and is left out if its value is None.
        """
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        known = [(key, value, step) for key, value, step in metrics if value is not None]
        self.client.log_batch(
            run_id,
            [Metric(key, value, now, step, model_id=model_id) for key, value, step in known],
            [Param(key, str(v)[: layout.MAX_PARAM_LENGTH]) for key, v in (params or {}).items()],
            [RunTag(key, str(v)[: layout.MAX_TAG_LENGTH]) for key, v in (tags or {}).items()],
            synchronous=True,
        )

    def tag_experiment(self, experiment_id: str, key: str, value: str) -> None:
        """Set a tag of an experiment. Of two searches that add it at once, either may win."""
        self.ensure(
            lambda: self.client.set_experiment_tag(experiment_id, key, value),
            lambda: key in self.client.get_experiment(experiment_id).tags,
        )

    # Preparing for a search

    def experiment_for(self, name: str) -> str:
        """Return the id of a name's experiment, which is created if need be.

        If the experiment of that name is deleted, keeps its files in another project's folder, or
        has runs and was never used by autostack, then "name (2)" is tried, and so on.
        """
        title = first_title = self.location.experiment_name(name)
        for number in itertools.count(2):
            if self.client.get_experiment_by_name(title) is None:
                self._create_experiment(title)
            experiment: Any = self.client.get_experiment_by_name(title)
            if self._may_use(experiment):
                break
            title = f"{first_title} ({number})"
        if layout.FORMAT_TAG not in experiment.tags:
            self.tag_experiment(experiment.experiment_id, layout.FORMAT_TAG, str(layout.FORMAT))
        return experiment.experiment_id

    def _may_use(self, experiment: "Experiment") -> bool:
        """Tell whether an experiment is ours, or is empty and so may have been made for us."""
        root = experiment.artifact_location
        in_a_folder = not self.location.is_server and (
            root.startswith("file:") or "://" not in root
        )
        if in_a_folder and file_path(root) != self.location.artifacts:
            return False
        if experiment.lifecycle_stage != "active":
            return False
        # The tag is read after the runs, as another search may be adopting the experiment now.
        has_runs = self.client.search_runs([experiment.experiment_id], max_results=1)
        tags = self.client.get_experiment(experiment.experiment_id).tags
        return layout.FORMAT_TAG in tags or not has_runs

    def _create_experiment(self, title: str) -> None:
        location = self.location
        tags = {
            layout.FORMAT_TAG: str(layout.FORMAT),
            "mlflow.experimentKind": "custom_model_development",
        }
        root = None if location.is_server else location.artifacts_uri
        if location.database:
            tags[layout.MOVES_WITH_STORE] = "true"
        elif root and len(root) > MAX_ROOT_LENGTH:
            raise AutostackError(
                f"The path {location.artifacts} is too long for the database at {location}. "
                "Work in a folder with a shorter one."
            )
        self.ensure(
            lambda: self.client.create_experiment(title, root, tags),
            lambda: self.client.get_experiment_by_name(title),
        )

    def check_takes_model(self, experiment_id: str, name: str | None) -> None:
        """Refuse a server that would take every trial of a search, and then not its model.

        A model needs the logged models of MLflow 3. If the search has a name, it also needs a
        registry with aliases, in which this user may write to that name. Hosted services and
        gateways report versions that say little, so each ability is tried with a request.
        """
        if not self.location.is_server:
            return
        client = self.client
        with self._needing("logged models, which came with MLflow 3"):
            client.search_logged_models([experiment_id], max_results=1)
        if name is None:
            return
        name = layout.registered_name(name)
        with self._needing(f"the right to register a model as {name!r}"):
            find: Any = partial(unless_missing, client.get_registered_model, name)
            self.ensure(partial(client.create_registered_model, name), find)
            client.update_registered_model(name, find().description)  # changes nothing
        no_champion_yet = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
        with self._needing("a model registry with aliases", harmless=no_champion_yet):
            client.get_model_version_by_alias(name, layout.CHAMPION)

    @contextmanager
    def _needing(self, ability: str, harmless: tuple[str, ...] = ()) -> Iterator[None]:
        """Report a refusal by the server as its lack of an ability, unless its code is harmless."""
        from mlflow.exceptions import MlflowException

        try:
            yield
        except MlflowException as error:
            if error.error_code in ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE"):
                raise  # which says nothing of its abilities
            if error.error_code not in harmless:
                raise AutostackError(
                    f"The server at {self.location} could not take the model: a search needs "
                    f"{ability}, and the server answered {error.error_code}. Ask its owner, or "
                    "name another store with --tracking-uri."
                ) from None
