"""The value that every job gets, as scattered data that is uploaded again when need be."""

import random
import sys
from functools import partial
from typing import TYPE_CHECKING

from autostack.errors import AutostackError
from autostack.workers.cluster.roster import ANSWER_SECONDS, Roster
from autostack.workers.cluster.task import Parcel
from autostack.workers.jobs import describe

if TYPE_CHECKING:
    from distributed import Client, Future

SLOWEST_UPLOAD = 2**20  # bytes a second


class SharedTable:
    """It goes to one worker, from which the others fetch it."""

    def __init__(self, client: "Client", roster: Roster, shared: object) -> None:
        self._client, self._roster = client, roster
        try:
            self._parcel = Parcel(shared)
        except Exception as error:
            raise AutostackError(f"The data cannot be sent to workers: {describe(error)}") from None
        self._silent: set[str] = set()
        self.future: Future | None = None

    def renew(self) -> bool:
        """Upload it unless the workers can get it, and say whether `future` has changed."""
        # Workers would wait for ever for a copy that they ask of a silent one.
        fell_silent, self._silent = self._roster.silent - self._silent, self._roster.silent
        if self.future is not None and self.future.status == "finished" and not fell_silent:
            return False
        self.future = self._upload() if self._roster.usable else None
        return True

    def _upload(self) -> "Future | None":
        there = [random.SystemRandom().choice(self._roster.usable)]  # leaves the user's seed alone
        scatter = partial(self._client.scatter, self._parcel, there, hash=False, asynchronous=True)
        seconds = ANSWER_SECONDS + sys.getsizeof(self._parcel) / SLOWEST_UPLOAD
        try:
            return self._client.sync(scatter, callback_timeout=seconds)
        except (OSError, KeyError):  # the worker has gone meanwhile
            return None
