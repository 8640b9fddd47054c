"""What MLflow's public API cannot do: all our SQL on its tables, and all its private names.

tests/tracking/store/test_internals.py holds this file to the MLflow that pyproject.toml pins.
"""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.tracking.store import layout
from autostack.tracking.store.location import Location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_LOCAL = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}
_LOCATION_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
SERVER_APP = "mlflow.server.fastapi_app:app"
_TAGGED = "SELECT experiment_id FROM experiment_tags WHERE key = ?"


@contextmanager
def _connected(database: Path, timeout: float = 20) -> Iterator[sqlite3.Connection]:
    """Never creates the file. One that is write-protected is opened for reading."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", timeout, uri=True)) as connection:
        yield connection


class SqliteCatalog:
    """A `Catalog` that reads the file itself, as importing MLflow takes over a second.

    Its records have those attributes of MLflow's entities that we use.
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
        tagged = " AND r.run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value GLOB ?)"
        rows = self._rows(
            "SELECT r.run_uuid, experiment_id, status, artifact_uri FROM runs r "
            "LEFT JOIN tags t ON t.run_uuid = r.run_uuid AND t.key = ? "
            f"WHERE lifecycle_stage = 'active' AND r.run_uuid GLOB ?{tagged * len(tags)} "
            "ORDER BY t.value DESC",
            layout.ACTIVE_AT,
            f"{prefix}*",
            *(part for key, value in tags.items() for part in (key, value or "*")),
        )
        query = "SELECT key, value FROM {} WHERE run_uuid = ?"
        with _connected(self._database) as connection:
            for id_, experiment, status, uri in rows:
                if str(experiment) in experiment_ids:
                    own = {
                        table: dict(connection.execute(query.format(table), [id_]))
                        for table in ("tags", "params")
                    }
                    info = SimpleNamespace(
                        run_id=id_, experiment_id=str(experiment), status=status, artifact_uri=uri
                    )
                    yield SimpleNamespace(info=info, data=SimpleNamespace(**own))

    def champion(self, name: str) -> int | None:
        query = "SELECT version FROM registered_model_aliases WHERE name = ? AND alias = ?"
        return next((number for (number,) in self._rows(query, name, layout.CHAMPION)), None)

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
    """Migrate in memory, then rename into place: a half-migrated file would never open again."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(":memory:")) as memory:
        _initialize_tables(create_engine("sqlite://", creator=lambda: memory))
        with closing(sqlite3.connect(draft)) as file:
            memory.backup(file)
    draft.replace(database)


def drop_connections(uri: str) -> None:
    """MLflow pools connections for good, even to a file that has since been deleted or moved."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    for engines in (Tracking._engine_map, Registry._engine_map):
        if uri in engines:
            engines[uri].dispose()


def _is_ours(database: Path) -> bool:
    """Whether all of its runs are in our experiments."""
    query = f"SELECT 1 FROM runs WHERE experiment_id NOT IN ({_TAGGED})"
    with _connected(database) as connection:
        return not connection.execute(query, [layout.FORMAT_TAG]).fetchone()


@contextmanager
def quick_commits(client: "MlflowClient", database: Path, uri: str) -> Iterator[None]:
    """Use a write-ahead log meanwhile: a trial takes four commits, and each waits for the disk.

    Not on a network drive, where that log can corrupt the database, and not at rest, as it
    cannot be read from a read-only folder.
    """
    from sqlalchemy import event

    if not (_on_local_disk(database) and _is_ours(database)):
        yield
        return
    engine = client._tracking_client.store.engine
    drop_connections(uri)
    _try_journal(database, "WAL")
    if not event.contains(engine, "connect", _sync_at_checkpoints):
        event.listen(engine, "connect", _sync_at_checkpoints)
    try:
        yield
    finally:
        drop_connections(uri)
        _try_journal(database, "DELETE")


def _on_local_disk(path: Path) -> bool:
    import psutil

    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and nearest.fstype.lower() in _LOCAL and "remote" not in nearest.opts)


def _try_journal(database: Path, mode: str) -> None:
    """The mode stays as it is while another process is using the database."""
    with suppress(sqlite3.OperationalError), _connected(database, timeout=0.1) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")


def _sync_at_checkpoints(connection: sqlite3.Connection, _record: object) -> None:
    if connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
        connection.execute("PRAGMA synchronous = NORMAL")


def fixed_roots(database: Path) -> set[str]:
    """The artifact folders of the experiments that we did not make, which do not move."""
    query = f"SELECT artifact_location FROM experiments WHERE experiment_id NOT IN ({_TAGGED})"
    with _connected(database) as connection:
        return {root for (root,) in connection.execute(query, [layout.MOVES_WITH_STORE])}


def relocate(database: Path, root: str) -> None:
    """Point a copied or moved store at its own artifacts; MLflow records absolute paths."""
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
    """Remove rows for good. `mlflow gc` would also delete files, at the paths on record."""
    store = client._tracking_client.store
    for model_id in model_ids:
        store._hard_delete_logged_model(model_id)
    for run_id in run_ids:
        store._hard_delete_run(run_id)


def shrink(database: Path) -> None:
    """Give freed pages back to the disk. If that cannot be done now, later searches use them."""
    if _is_ours(database):
        with _connected(database) as connection, suppress(sqlite3.OperationalError):
            connection.execute("VACUUM")


def repository(uri: str, location: Location) -> "ArtifactRepository":
    """Not through the client, which remembers a run's folder even for a copy of the store."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(uri, tracking_uri=location.uri)


@contextmanager
def files_redirected(redirect: Callable[[str], str]) -> Iterator[None]:
    """Meanwhile, MLflow looks for a `file:` artifact where `redirect` says."""
    from mlflow.store.artifact.artifact_repository_registry import _artifact_repository_registry

    registry = _artifact_repository_registry
    local = registry.get_registered_artifact_repositories()["file"]
    registry.register("file", lambda uri, **options: local(redirect(uri), **options))
    try:
        yield
    finally:
        registry.register("file", local)


def logs_suppressed() -> AbstractContextManager[None]:
    """In this thread only."""
    from mlflow.utils.logging_utils import suppress_logs_in_thread

    return suppress_logs_in_thread()


def autologging_paused() -> AbstractContextManager[None]:
    """It can be on only if the caller has imported MLflow already."""
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    return autologging.disable_autologging() if autologging else nullcontext()


def server_environment(location: Location) -> dict[str, str]:
    """What `mlflow server` passes to the worker processes that it starts."""
    return {
        "_MLFLOW_SERVER_FILE_STORE": location.uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": location.uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": location.artifacts_uri,
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
