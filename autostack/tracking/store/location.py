"""Work out where the store is, without importing MLflow, so that a search need not wait for it.

To share a store, run an MLflow server that passes artifacts through, and give everyone its address.
Serving other machines takes MLflow's ``--host`` and ``--allowed-hosts``, and its authentication.

.. code-block:: sh

    pip install "psycopg[binary]"
    mlflow server --backend-store-uri postgresql://USER:PASSWORD@localhost/mlflow --port 5000
    export MLFLOW_TRACKING_URI=http://localhost:5000

A failed request is tried three more times, unless `MLFLOW_HTTP_REQUEST_MAX_RETRIES` says otherwise.
A password in a URI is never logged or shown. Databricks takes only a fit with no name. Neither it
nor a plugin's service has been tested.

These limits are MLflow's:

- Plain ``mlflow ui`` needs ``--backend-store-uri sqlite:///mlruns/mlflow.db``.
- If ``mlruns`` holds its older file store, autostack uses ``mlruns-autostack``.
- With PostgreSQL and no server, the path of ``mlruns/artifacts`` may have 150 characters at most.
- Its `load_model` cannot read from a path with ``#``, ``?`` or a ``%`` escape, as `load_best` can.
- After a move, it finds no files until ``autostack ui`` or a command that writes has run.
- To write to a database of another MLflow version, back it up and run ``mlflow db upgrade URI``.
"""

import hashlib
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from autostack.errors import AutostackError

DEFAULT_FOLDER = "mlruns"
FALLBACK_FOLDER = "mlruns-autostack"  # for projects whose mlruns/ is MLflow's older file store
DATABASE_FILE = "mlflow.db"

_DATABASE_URI = re.compile(r"(postgresql|mysql|mssql)(\+\w+)?://")
_SERVER_URI = re.compile(r"(?i:https?)://[^/]|databricks(://|$)")
# Text that was more likely meant as an address than as a folder. One letter is a Windows drive.
_ADDRESS = re.compile(
    r"""\s*(
        [^/\\]{2,}:
        | (localhost | databricks-uc | \d+(\.\d+){3})(/|$)
        | [\w.-]+\.(ai|cloud|com|dev|internal|io|local|net|org)(/|$)
    )""",
    re.VERBOSE,
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|[?&](?:password|pwd|token)=[^&\s]*", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    """The place of an MLflow store. Either `database` or `remote` is set.

    A SQLite store in a folder looks like this::

        mlruns/
          mlflow.db                               runs, params, metrics and the model registry
          artifacts/<run id>/artifacts/           the files of a search
          artifacts/models/<model id>/artifacts/  the files of a model
          .autostack/                             locks, and a marker for each unfinished search

    Attributes
    ----------
    folder : Path
        The folder on this machine. It holds the locks of any store, and the artifacts of any
        store but a server.
    database : Path or None
        The SQLite file.
    remote : str or None
        The URI of a tracking server or of a database server, which may hold a password.
    """

    folder: Path
    database: Path | None = None
    remote: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, tracking_uri: str | os.PathLike[str] | None) -> "Location":
        """Interpret a tracking URI, or else `MLFLOW_TRACKING_URI`, or else the default folder.

        ===========================  ====================  ==========================
        Value                        Database              Artifacts
        ===========================  ====================  ==========================
        a folder, or ``file:`` URI   ``mlflow.db`` in it   ``artifacts/`` in it
        ``sqlite:///x.db``, or x.db  that file             ``artifacts/`` beside it
        ``postgresql://...``         that database         ``mlruns/artifacts/``
        ``http://...``, a plugin's   the server's          the server's
        ===========================  ====================  ==========================

        Other text that looks like an address, such as ``localhost:5000``, is refused. Taken for a
        folder, it would hide a search from everyone who looks for it on the server.
        """
        default = DEFAULT_FOLDER
        if _is_file_store(Path(DEFAULT_FOLDER)):
            default = FALLBACK_FOLDER
        given = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or default
        if isinstance(given, str) and _is_remote(given):
            return cls(Path(default).resolve(), remote=given)
        database = _sqlite_file(given).expanduser().resolve()
        return cls(database.parent, database)

    def __str__(self) -> str:
        return self.public_uri if self.remote else str(self.database)

    @property
    def uri(self) -> str:
        """Return the URI to give to MLflow. It may hold a password, so show `public_uri`."""
        if self.remote:
            return self.remote
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def public_uri(self) -> str:
        """Return the URI without its credentials."""
        return self.redact(self.uri)

    @property
    def is_server(self) -> bool:
        """Tell whether the store is a tracking server, with its own UI and place for artifacts."""
        return self.remote is not None and not _DATABASE_URI.match(self.remote)

    @property
    def is_databricks(self) -> bool:
        return self.remote is not None and self.remote.startswith("databricks")

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def artifacts_uri(self) -> str:
        """Return the artifacts' URI with its letters unescaped, as a database has little room."""
        return re.sub(
            r"(%[89A-F]\w)+", lambda escapes: unquote(escapes[0]), self.artifacts.as_uri()
        )

    @property
    def work_folder(self) -> Path:
        """Return the folder for locks, and for files on their way into the store."""
        return self.folder / ".autostack"

    @property
    def project(self) -> str:
        """Return a hash of the working directory, which stays the same if it moves with the store.

        Searches are tagged with it, so that a command without a name means this folder's search.
        """
        here, beside_store = Path.cwd(), self.folder.parent
        if self.database and here.is_relative_to(beside_store):
            place = here.relative_to(beside_store).as_posix()
        else:
            place = f"{socket.gethostname()} {here}"
        return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]

    def experiment_name(self, name: str) -> str:
        """Return the experiment of a search's name. On Databricks it must be a workspace path."""
        return f"/Shared/{name}" if self.is_databricks else name

    def redact(self, text: str) -> str:
        """Remove this store's credentials, and those of any other URI, from a text."""
        # A password may hold a raw slash or space, where the pattern would stop.
        user_info = (self.remote or "").partition("://")[2].rpartition("@")[0]
        if user_info:
            text = text.replace(f"{user_info}@", "")
        return _CREDENTIALS.sub("", text)

    def check_writable(self) -> None:
        """Raise unless a search could be stored in the folder. Nothing is created."""
        if _is_file_store(self.folder):
            raise AutostackError(
                f"{self.folder} is a file store of MLflow's, which a search would break. "
                "Name another folder with --tracking-uri."
            )
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        with self.writing():
            tempfile.TemporaryFile(dir=nearest).close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn a failure to write to the folder into an error that names the cure."""
        try:
            yield
        except OSError as error:
            raise AutostackError(
                f"Cannot write to {self.folder}: {error.strerror}. "
                "Work in another folder, or name another store with --tracking-uri."
            ) from error


def file_path(uri: str) -> Path:
    """Return the path in a ``file:`` URI. One with a host is a Windows share."""
    _, host, path, *_ = urlsplit(uri)
    if host not in ("", "localhost"):
        path = f"//{host}{path}"
    return Path(url2pathname(path))


def _is_remote(uri: str) -> bool:
    """Tell whether MLflow, or an installed plugin such as SageMaker's, reaches a store there."""
    if _SERVER_URI.match(uri) or _DATABASE_URI.match(uri):
        return True
    scheme, colon, _ = uri.partition(":")
    if not colon or scheme in ("file", "sqlite"):
        return False
    from importlib.metadata import entry_points

    return bool(entry_points(group="mlflow.tracking_store", name=scheme))


def _sqlite_file(given: str | os.PathLike[str]) -> Path:
    """Return the database that a local tracking URI or path names."""
    if isinstance(given, str):
        if re.match(r"sqlite(\+pysqlite)?:///(?!:memory:)[^?]", given):
            return Path(unquote(given.partition(":///")[2].partition("?")[0]))
        if given.startswith("file:"):
            is_here = urlsplit(given).netloc in ("", "localhost")
            if is_here or os.name == "nt":
                return file_path(given) / DATABASE_FILE
        if _ADDRESS.match(given):
            shown = _CREDENTIALS.sub("", given.rpartition("@")[2])
            raise AutostackError(
                f"The tracking URI {shown!r} names no store. Give a server as http://HOST:PORT, "
                "a database as sqlite:///FILE or postgresql://..., or a folder as ./FOLDER. "
                "A hosted service, such as SageMaker's, needs its plugin for MLflow installed."
            )
    path = Path(given)
    return path if path.suffix == ".db" else path / DATABASE_FILE


def _is_file_store(folder: Path) -> bool:
    """Tell whether a folder is MLflow's older kind of store, which any other subfolder breaks."""
    has_signs = (folder / ".trash").exists() or any(folder.glob("*/meta.yaml"))
    return has_signs and not (folder / ".autostack").exists()
