"""Tell which searches on this machine are unfinished, and which of those are still running.

Each attempt at a search has a marker: a folder with a lock file that its process holds. The system
frees the lock however the process ends, so a marker that can be locked belongs to a dead search.
The folder's name starts with a hash of the search, by which the same command finds it again.
"""

import secrets
import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from autostack.errors import AutostackError
from autostack.nesting.candidate import digest
from autostack.tracking.store import layout
from autostack.tracking.store.location import Location

if TYPE_CHECKING:
    from mlflow.entities import Run

    from autostack.search.records import Setup

# A search on another machine counts as dead after this, which is thirty missed heartbeats.
SILENT_SECONDS = 60


def folder_lock(location: Location, purpose: str) -> FileLock:
    """Return a lock that all of this machine's processes share, for one store and purpose."""
    location.work_folder.mkdir(parents=True, exist_ok=True)
    return FileLock(location.work_folder / f"{purpose}.lock")


class Marker:
    """The hold of a process on one attempt at a search.

    Attributes
    ----------
    folder : Path
        The marker's folder, which is also the attempt's scratch space.
    token : str
        The folder's name. The search's run and the attempt's models are tagged with it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = folder.name
        self._lock = FileLock(folder / "lock", thread_local=False)

    @classmethod
    def new(cls, location: Location, setup: "Setup", resumable: bool) -> "Marker":
        """Create and hold a marker. `abandoned` can find it later only if it is `resumable`."""
        prefix = _identity(location, setup) if resumable else "once"
        marker = cls(location.work_folder / f"{prefix}-{secrets.token_hex(8)}")
        with folder_lock(location, "markers"):
            marker.folder.mkdir()
            marker._lock.acquire()
        return marker

    @classmethod
    def abandoned(cls, location: Location, setup: "Setup") -> "Marker | None":
        """Take the latest marker that the same search left when it died, if there is one."""
        with folder_lock(location, "markers"):
            folders = location.work_folder.glob(f"{_identity(location, setup)}-*")
            for folder in sorted(folders, key=lambda path: -path.stat().st_mtime):
                marker = cls(folder)
                if marker._try_lock():
                    return marker
        return None

    @classmethod
    def claim_for(cls, location: Location, search: "Run") -> "Marker | None":
        """Take the marker that a search left on this machine, if any. Refuse a running search."""
        tags, run_id = search.data.tags, search.info.run_id
        # The tag comes from the store, so it is compared with names and never used as a path.
        for folder in location.work_folder.glob("*-*"):
            if folder.name == tags[layout.ATTEMPT]:
                marker = cls(folder)
                with folder_lock(location, "markers"):
                    if not marker._try_lock():
                        raise AutostackError(f"The search {run_id} is still running.")
                return marker
        silence = time.time() - datetime.fromisoformat(tags[layout.ACTIVE_AT]).timestamp()
        if search.info.status == "RUNNING" and silence < SILENT_SECONDS:
            raise AutostackError(
                f"The search {run_id} is still running elsewhere. If it has died, "
                f"try again in {SILENT_SECONDS} seconds."
            )
        return None

    def _try_lock(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        """Let go of the marker, and leave it for the same command to find."""
        self._lock.release()

    def remove(self) -> None:
        """Delete the marker, so that the same command starts a new search."""
        with FileLock(self.folder.parent / "markers.lock"):
            self._lock.release()
            shutil.rmtree(self.folder, ignore_errors=True)


def _identity(location: Location, setup: "Setup") -> str:
    """Hash all that two attempts must share to be the same search.

    The format is part of it, because another release may read the same table in another way.
    """
    store = location.database.name if location.database else location.public_uri
    search = [setup.name, setup.fingerprints, setup.problem.seed, setup.derived_from]
    return digest([layout.FORMAT, store, *search])
