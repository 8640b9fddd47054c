"""Where the store is. Worked out without MLflow, so that a search need not wait for it."""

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
SPARE_FOLDER = "mlruns-autostack"  # where the default one is MLflow's file store
DATABASE_FILE = "mlflow.db"
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|[?&](?:password|pwd|token)=[^&\s]*", re.IGNORECASE)


def file_path(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))


def _is_file_store(folder: Path) -> bool:
    """Whether MLflow keeps its older kind of store here, which any other subfolder breaks."""
    has_signs = (folder / ".trash").exists() or any(folder.glob("*/meta.yaml"))
    return has_signs and not (folder / ".autostack").exists()


@dataclass(frozen=True)
class Location:
    """A SQLite file in `folder`, or a remote store with `folder` for this machine's locks."""

    folder: Path
    database: Path | None = None
    remote: str | None = field(default=None, repr=False)  # may hold a password

    @classmethod
    def of(cls, tracking_uri: str | os.PathLike[str] | None) -> "Location":
        default = SPARE_FOLDER if _is_file_store(Path(DEFAULT_FOLDER)) else DEFAULT_FOLDER
        given = os.fspath(tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or default)
        if given.startswith("sqlite:///"):
            database = Path(unquote(given.removeprefix("sqlite:///").partition("?")[0]))
        elif given.startswith("file:"):
            database = file_path(given) / DATABASE_FILE
        elif "://" in given or given == "databricks":
            return cls(Path(default).resolve(), remote=given)
        else:
            database = Path(given) if given.endswith(".db") else Path(given, DATABASE_FILE)
        database = database.expanduser().resolve()
        return cls(database.parent, database)

    @property
    def uri(self) -> str:
        """What MLflow is given. Never show it: use `public_uri`."""
        if self.remote:
            return self.remote
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def public_uri(self) -> str:
        return self.redact(self.uri)

    @property
    def is_server(self) -> bool:
        """Whether the store is an MLflow server, which has its own UI and place for artifacts."""
        return (self.remote or "").startswith(("http://", "https://", "databricks"))

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def artifacts_uri(self) -> str:
        """With letters unescaped, as a database has little room for it."""
        return re.sub(r"(%[89A-F]\w)+", lambda run: unquote(run[0]), self.artifacts.as_uri())

    @property
    def project(self) -> str:
        """Stands for the working directory. It stays the same if that moves with the store."""
        here, near = Path.cwd(), self.folder.parent
        if self.database and here.is_relative_to(near):
            place = here.relative_to(near).as_posix()
        else:
            place = f"{socket.gethostname()} {here}"
        return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]

    def experiment_name(self, name: str) -> str:
        """On Databricks, an experiment's name is a path in the workspace."""
        return f"/Shared/{name}" if (self.remote or "").startswith("databricks") else name

    @property
    def work_folder(self) -> Path:
        """Locks, and files on their way into the store."""
        return self.folder / ".autostack"

    def __str__(self) -> str:
        return self.public_uri if self.remote else str(self.database)

    def redact(self, text: str) -> str:
        # A password may hold a raw slash or space, where the pattern would stop.
        user_info = (self.remote or "").partition("://")[2].rpartition("@")[0]
        return _CREDENTIALS.sub("", text.replace(f"{user_info}@", "") if user_info else text)

    def check_writable(self) -> None:
        """Raise if a search could not be stored here. Creates nothing."""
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
        try:
            yield
        except OSError as error:
            raise AutostackError(
                f"Cannot write to {self.folder}: {error.strerror}. "
                "Work in another folder, or name another store with --tracking-uri."
            ) from error
