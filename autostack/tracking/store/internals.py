"""Do what MLflow's public API cannot: query its tables, use its private names, and quiet it.

This module is the reason why MLflow is pinned to one minor release. Run the tests in
tests/tracking/store before moving that pin.
"""

import os
import sqlite3
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.tracking.store import layout
from autostack.tracking.store.location import Location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

# The tables and columns in which MLflow records absolute paths.
_LOCATION_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_TAGGED = "SELECT experiment_id FROM experiment_tags WHERE key = ?"
_LOCK_WAIT_SECONDS = 20  # as long as MLflow's own connections wait for a writer

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a model would get the working directory's uv.lock
}
# MLflow's own defaults retry a dead server for four minutes. The user's values win over these.
_BRIEF_RETRIES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "PGCONNECT_TIMEOUT": "10",
}

_lock = threading.Lock()
_holders = 0
_undo = ExitStack()


def _connected(database: Path) -> closing[sqlite3.Connection]:
    """Connect to a database that exists. One that is write-protected is opened for reading."""
    database.stat()  # raises where SQLite would create the file
    # By path, since SQLite refuses the URI of a Windows share.
    return closing(sqlite3.connect(database, _LOCK_WAIT_SECONDS))


class SqliteCatalog:
    """The look-ups of `ClientCatalog`, read straight from a SQLite file.

    Importing MLflow takes over a second, which `predict` and `load_best` are thereby spared. The
    records have only those attributes of MLflow's entities that we use.
    """

    def __init__(self, database: Path) -> None:
        self._database = database

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with _connected(self._database) as connection:
            return connection.execute(query, values).fetchall()

    def experiments(self) -> list[Any]:
        rows = self._rows(
            "SELECT experiment_id, name FROM experiments "
            f"WHERE lifecycle_stage = 'active' AND experiment_id IN ({_TAGGED})",
            layout.FORMAT_TAG,
        )
        return [SimpleNamespace(experiment_id=str(id_), name=name) for id_, name in rows]

    def runs(
        self, experiment_ids: Sequence[str], tags: Mapping[str, str | None], prefix: str = ""
    ) -> Iterator[Any]:
        query = (
            "SELECT r.run_uuid, experiment_id, status, artifact_uri FROM runs r "
            "LEFT JOIN tags t ON t.run_uuid = r.run_uuid AND t.key = ? "
            "WHERE lifecycle_stage = 'active' AND r.run_uuid GLOB ? "
        )
        values = [layout.ACTIVE_AT, f"{prefix}*"]
        for key, value in tags.items():
            query += "AND r.run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value GLOB ?) "
            values += [key, value or "*"]
        rows = self._rows(query + "ORDER BY t.value DESC", *values)
        pairs = "SELECT key, value FROM {} WHERE run_uuid = ?"
        with _connected(self._database) as connection:
            for id_, experiment, status, uri in rows:
                if str(experiment) in experiment_ids:
                    info = SimpleNamespace(
                        run_id=id_, experiment_id=str(experiment), status=status, artifact_uri=uri
                    )
                    data = SimpleNamespace(
                        tags=dict(connection.execute(pairs.format("tags"), [id_])),
                        params=dict(connection.execute(pairs.format("params"), [id_])),
                    )
                    yield SimpleNamespace(info=info, data=data)

    def champion(self, name: str) -> int | None:
        query = "SELECT version FROM registered_model_aliases WHERE name = ? AND alias = ?"
        rows = self._rows(query, name, layout.CHAMPION)
        return rows[0][0] if rows else None

    def version(self, name: str, number: int) -> Any:
        where = "WHERE name = ? AND version = ?"
        query = f"SELECT run_id FROM model_versions {where} AND current_stage != 'Deleted_Internal'"
        for (run_id,) in self._rows(query, name, number):
            tags = self._rows(f"SELECT key, value FROM model_version_tags {where}", name, number)
            return SimpleNamespace(run_id=run_id, tags=dict(tags))
        return None

    def model(self, model_id: str) -> Any:
        live = "model_id = ? AND lifecycle_stage = 'active'"
        rows = self._rows(f"SELECT artifact_location FROM logged_models WHERE {live}", model_id)
        return SimpleNamespace(artifact_location=rows[0][0]) if rows else None


def check_schema(location: Location, may_create: bool) -> None:
    """Raise where MLflow's client would migrate the database unasked, or retry it for minutes."""
    from mlflow.store.db.utils import _all_tables_exist, _is_empty_database
    from sqlalchemy import NullPool, create_engine

    try:
        engine = create_engine(location.uri, poolclass=NullPool)
    except ImportError as error:
        raise AutostackError(
            f"The store at {location} needs the database driver {error.name}. Install it, or "
            "name one that you have, as in postgresql+psycopg2://."
        ) from None
    if _is_empty_database(engine):
        if not may_create:
            raise AutostackError(f"There is no search in {location}.")
    elif not _all_tables_exist(engine):
        raise AutostackError(
            f"The database at {location} is not one of this version of MLflow, and was left as it "
            "is. Name another store with --tracking-uri, or back this one up and run "
            f"`mlflow db upgrade {location.public_uri}`."
        )


def create(database: Path, draft: Path) -> None:
    """Create an empty database of MLflow's.

    The tables are made in memory and the file is renamed into place, because a file whose
    migrations were interrupted would never open again.
    """
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(":memory:")) as memory:
        _initialize_tables(create_engine("sqlite://", creator=lambda: memory))
        with closing(sqlite3.connect(draft)) as file:
            memory.backup(file)
    draft.replace(database)


def drop_connections(uri: str) -> None:
    """Close MLflow's pooled connections, which may be to a file that was since deleted or moved."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    for engines in (Tracking._engine_map, Registry._engine_map):
        if uri in engines:
            engines[uri].dispose()


def fixed_roots(database: Path) -> set[str]:
    """Return the artifact folders of others' experiments, which do not move with the store."""
    query = f"SELECT artifact_location FROM experiments WHERE experiment_id NOT IN ({_TAGGED})"
    with _connected(database) as connection:
        return {root for (root,) in connection.execute(query, [layout.MOVES_WITH_STORE])}


def relocate(database: Path, root: str) -> None:
    """Point a copied or moved store at its own artifacts. A store in place is not written to."""
    with _connected(database) as connection, connection:
        found = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            f"WHERE experiment_id IN ({_TAGGED}) AND artifact_location != ?",
            (layout.MOVES_WITH_STORE, root),
        )
        for (old,) in found.fetchall():
            for table, column in _LOCATION_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, :n + 1) "
                    f"WHERE substr({column} || '/', 1, :n + 1) = :old || '/'",
                    {"new": root, "old": old, "n": len(old)},
                )


def purge(client: "MlflowClient", run_ids: Iterable[str], model_ids: Iterable[str]) -> None:
    """Remove the rows of runs and models for good.

    `mlflow gc` would also delete files at the paths on record, which for a copied store are those
    of the original.
    """
    store = client._tracking_client.store
    for model_id in model_ids:
        store._hard_delete_logged_model(model_id)
    for run_id in run_ids:
        store._hard_delete_run(run_id)


def shrink(database: Path) -> None:
    """Give the pages of deleted rows back to the disk, unless others' runs share the database.

    If another process holds the database, the pages stay, and later searches use them.
    """
    foreign_runs = f"SELECT 1 FROM runs WHERE experiment_id NOT IN ({_TAGGED}) LIMIT 1"
    with _connected(database) as connection, suppress(sqlite3.OperationalError):
        if not connection.execute(foreign_runs, [layout.FORMAT_TAG]).fetchall():
            connection.execute("VACUUM")


def repository(uri: str, location: Location) -> "ArtifactRepository":
    """Open a folder of artifacts. The client would use the one that it cached for the run's id."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(uri, tracking_uri=location.uri)


def logs_suppressed() -> AbstractContextManager[None]:
    """Silence MLflow's loggers, in the calling thread only."""
    from mlflow.utils.logging_utils import suppress_logs_in_thread

    return suppress_logs_in_thread()


@contextmanager
def isolated() -> Iterator[None]:
    """Turn MLflow's telemetry, printing and autologging off, and shorten its retries.

    Uses may overlap, in any threads. The caller's environment and autologging are restored when
    the last one ends. The caller's active run and tracking URI are never touched.
    """
    global _holders
    with _lock:
        if not _holders:
            for name, value in (_BRIEF_RETRIES | _ENVIRONMENT).items():
                if name not in os.environ:
                    _undo.callback(os.environ.pop, name, None)
                    os.environ[name] = value
                elif name in _ENVIRONMENT:
                    _undo.callback(os.environ.update, {name: os.environ[name]})
                    os.environ[name] = value
            # Autologging can be on only if the caller has imported MLflow already.
            autologging = sys.modules.get("mlflow.utils.autologging_utils")
            if autologging:
                _undo.enter_context(autologging.disable_autologging())
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _undo.close()
