"""Which searches on this machine are unfinished, and which of those are alive.

Each has a folder with a lock file that its process holds. The system frees the lock however the
process ends, so a marker that can be locked belongs to a dead search.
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

SILENT_SECONDS = 60  # after which a search on another machine counts as dead


def folder_lock(location: Location, purpose: str) -> FileLock:
    """A lock that all of this machine's processes share for one store."""
    location.work_folder.mkdir(parents=True, exist_ok=True)
    return FileLock(location.work_folder / f"{purpose}.lock")


class Marker:
    """A claim on one attempt at a search. Its folder is also the attempt's scratch space."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = folder.name
        self._lock = FileLock(folder / "lock", thread_local=False)

    @classmethod
    def new(cls, location: Location, setup: "Setup", resumable: bool) -> "Marker":
        kind = _identity(location, setup) if resumable else "once"
        marker = cls(location.work_folder / f"{kind}-{secrets.token_hex(8)}")
        with folder_lock(location, "markers"):
            marker.folder.mkdir()
            marker._lock.acquire()
        return marker

    @classmethod
    def abandoned(cls, location: Location, setup: "Setup") -> "Marker | None":
        """Claim the latest marker that the same search left when it died."""
        with folder_lock(location, "markers"):
            folders = location.work_folder.glob(f"{_identity(location, setup)}-*")
            markers = map(cls, sorted(folders, key=lambda path: -path.stat().st_mtime))
            return next((marker for marker in markers if marker._try_lock()), None)

    @classmethod
    def claim_for(cls, location: Location, search: "Run") -> "Marker | None":
        """Refuse a search that is running; otherwise hold its marker, if it left one here."""
        tags, run_id = search.data.tags, search.info.run_id
        for folder in location.work_folder.glob("*-*"):
            if folder.name == tags[layout.ATTEMPT]:
                with folder_lock(location, "markers"):
                    if not (marker := cls(folder))._try_lock():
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
        """Leave the marker for the same command to find."""
        self._lock.release()

    def remove(self) -> None:
        with FileLock(self.folder.parent / "markers.lock"):
            self._lock.release()
            shutil.rmtree(self.folder, ignore_errors=True)


def _identity(location: Location, setup: "Setup") -> str:
    store = location.database.name if location.database else location.public_uri
    return digest([store, setup.name, setup.fingerprints, setup.problem.seed, setup.derived_from])
