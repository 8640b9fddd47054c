"""What MLflow's client cannot do for a SQLite store: create it safely, move it and shrink it.

All our uses of MLflow's internals for the database are in this file.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from autostack.tracking.store import layout
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow import MlflowClient

_LOCAL = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}
_LOCATION_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def create(location: Location, database: Path) -> None:
    """Migrate in memory, then rename into place: a half-migrated file would never open again."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    with folder_lock(location, "database"):
        if database.exists():
            return
        draft = location.work_folder / "new.db"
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


@contextmanager
def quick_commits(client: "MlflowClient", database: Path, uri: str) -> Iterator[None]:
    """Use a write-ahead log meanwhile: a trial takes four commits, and each waits for the disk.

    Not on a network drive, where that log can corrupt the database, and not at rest, as it
    cannot be read from a read-only folder.
    """
    from sqlalchemy import event

    if not _on_local_disk(database):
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
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and nearest.fstype.lower() in _LOCAL and "remote" not in nearest.opts)


def _try_journal(database: Path, mode: str) -> None:
    """The mode stays as it is while another process is using the database."""
    with suppress(sqlite3.OperationalError):
        connection = sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=0.1)
        with closing(connection):
            connection.execute(f"PRAGMA journal_mode = {mode}")


def _sync_at_checkpoints(connection: sqlite3.Connection, _record: object) -> None:
    if connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
        connection.execute("PRAGMA synchronous = NORMAL")


def relocate(database: Path, root: str) -> list[str]:
    """Point a copied or moved store at its own artifacts; MLflow records absolute paths.

    Returns the old roots that are still recorded, as they are in a read-only copy.
    """
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        found = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
            "USING (experiment_id) WHERE key = ? AND artifact_location != ?",
            (layout.MOVES_WITH_STORE, root),
        )
        old_roots = [old for (old,) in found]
        try:
            with connection:
                for old in old_roots:
                    for table, column in _LOCATION_COLUMNS:
                        connection.execute(
                            f"UPDATE {table} SET {column} = :new || substr({column}, :n + 1) "
                            f"WHERE substr({column} || '/', 1, :n + 1) = :old || '/'",
                            {"new": root, "old": old, "n": len(old)},
                        )
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
            return old_roots
    return []


def purge(client: "MlflowClient", run_ids: Iterable[str], model_ids: Iterable[str]) -> None:
    """Remove rows for good, as `mlflow gc` does; the client only marks them as deleted."""
    store = client._tracking_client.store
    for model_id in model_ids:
        store._hard_delete_logged_model(model_id)
    for run_id in run_ids:
        store._hard_delete_run(run_id)


def shrink(database: Path) -> None:
    """Give freed pages back to the disk. If that cannot be done now, later searches use them."""
    with closing(sqlite3.connect(database)) as connection, suppress(sqlite3.OperationalError):
        connection.execute("VACUUM")
