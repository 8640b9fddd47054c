"""Which workers a cluster has, and which of them can be counted on."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.workers.cluster import checks

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 30
FIRST_WORKER_SECONDS = 15
NO_WORKER_SECONDS = 300
SILENT_SECONDS = 10


class Roster:
    """One thread refreshes it, and any may read it."""

    def __init__(self, client: "Client", imports: Sequence[str]) -> None:
        self._client, self._imports = client, imports
        self.address = checks.without_credentials(client.scheduler.address)
        self.threads = 0
        self.usable: list[str] = []
        self.stalled: list[str] = []  # paused for want of memory, silent, or unfit for our jobs
        self.silent: set[str] = set()
        self._problems: dict[str, str | None] = {}  # of the workers that were checked
        self._heard: dict[str, tuple[float, float]] = {}  # by the scheduler's clock, and by ours
        self._had_worker_at = time.monotonic()
        self._demand: Any = None

    def check_at_start(self) -> None:
        """Raise unless there are workers, and all can run our jobs."""
        # A cluster that this process manages may take minutes to start its first worker.
        patience = NO_WORKER_SECONDS if self._client.cluster else FIRST_WORKER_SECONDS
        deadline = time.monotonic() + patience
        try:
            self.refresh()
            while not self._heard and time.monotonic() < deadline:
                time.sleep(0.1)
                self.refresh()
            problems = self._check_newcomers()
        except OSError:
            raise AutostackError(f"The Dask cluster at {self.address} does not answer.") from None
        if not self._heard:
            raise AutostackError(
                f"The Dask cluster at {self.address} has no workers. "
                f"Start one with: dask worker {self.address}"
            )
        if problems:
            raise AutostackError(problems[0])

    def leave_out_unfit(self) -> None:
        for problem in self._check_newcomers():
            logger.warning("%s The search goes on without that worker.", problem)
        self.refresh()

    def refresh(self) -> None:
        # `Client.scheduler_info` would hide a scheduler that has gone.
        listed = self._ask("identity", n_workers=-1)["workers"]
        now, heard = time.monotonic(), {}
        for address, worker in listed.items():
            beat, at = self._heard.get(address, (None, now))
            heard[address] = worker["last_seen"], at if beat == worker["last_seen"] else now
        self._heard = heard
        self.silent = {address for address, (_, at) in heard.items() if now - at > SILENT_SECONDS}
        paused = {address for address, worker in listed.items() if worker["status"] == "paused"}
        unfit = {address for address in listed if self._problems.get(address)}
        self.stalled = sorted(paused | unfit | self.silent)
        self.usable = sorted(listed.keys() - self.stalled)
        self.threads = sum(listed[address]["nthreads"] for address in self.usable)
        if self.usable:
            self._had_worker_at, self._demand = now, None
        elif self._demand is None:  # an adaptive cluster starts workers only for tasks
            self._demand = self._client.submit(int, pure=False)

    def check_for_workers(self) -> None:
        if time.monotonic() - self._had_worker_at > NO_WORKER_SECONDS:
            raise AutostackError(
                f"The Dask cluster at {self.address} has had no usable worker "
                f"for {NO_WORKER_SECONDS} s."
            )

    def held_keys(self) -> set[str]:
        """The tasks that the scheduler has given to stalled workers."""
        if not self.stalled:
            return set()
        held = self._ask("processing")
        return {key for address in self.stalled for key in held.get(address, ())}

    def close(self) -> None:
        self._demand = None

    def _ask(self, question: str, **arguments: Any) -> Any:
        call = getattr(self._client.scheduler, question)
        return self._client.sync(call, callback_timeout=ANSWER_SECONDS, **arguments)

    def _check_newcomers(self) -> list[str]:
        new = [a for a in self._heard if a not in self._problems and a not in self.silent]
        found = checks.find_problems(self._client, new, self._imports)
        self._problems |= found
        return [problem for problem in found.values() if problem]
