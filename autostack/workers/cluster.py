"""Jobs as tasks on a Dask cluster.

Dask's scheduler queues the tasks by priority, places them, copies the table between workers, and
runs a task again when its worker dies. This module adds only what Dask lacks: a timeout, and a way
to abandon a task that has started. All that it keeps on the cluster is futures, which the scheduler
drops even if this process is killed.

Install the extra `dask` from a clone on every machine, and start one worker for each core.
``--jobs`` and ``--memory`` do not apply; use ``dask worker --memory-limit``.

.. code-block:: sh

    dask scheduler --host 10.0.0.1
    dask worker tcp://10.0.0.1:8786 --nworkers 8 --nthreads 1
    autostack search churn.csv --target churn --cluster tcp://10.0.0.1:8786

For ``--foundation``, give each GPU one worker of its own, which declares it as a resource. The
pretrained member's fits then run only there.

.. code-block:: sh

    CUDA_VISIBLE_DEVICES=0 dask worker tcp://10.0.0.1:8786 --nthreads 1 --resources GPU=1
"""

import logging
import re
import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.workers.executor import (
    Job,
    JobFailed,
    T,
    describe,
    failure_from,
    give_up,
    pack,
    spawn,
    timed_out,
    unpack,
)

if TYPE_CHECKING:
    import distributed

CONNECT_SECONDS = 5  # A wrong address should be reported at once.
FIRST_WORKER_SECONDS = 15
MANAGED_WORKER_SECONDS = 300  # A cluster object may first have to start a machine.
GPU = "GPU"  # The name of the resource that a worker with one declares.
# Fitted models travel back as pickles, which these must be able to load.
PACKAGES = ("autostack", "numpy", "scikit-learn", "catboost", "lightgbm", "xgboost", "xgboost-cpu")


class DaskExecutor:
    """An executor on the workers of an existing Dask cluster.

    Each worker thread runs one fit, and each worker process holds a copy of the table. Every
    machine, the scheduler's too, needs the same environment, but no shared file system. A learner's
    class from a script or a notebook is sent with its code; one from a module needs that module on
    every worker. Several searches can use one cluster at once.

    Parameters
    ----------
    cluster : str or distributed.Client
        The scheduler's address, or an open client, as TLS and managed clusters need. A client
        stays open. A user name, password or query in an address is dropped, and never shown.

    Raises
    ------
    AutostackError
        If Dask is not installed, the scheduler does not answer within 5 s, or no worker joins
        within another 15 s (5 minutes, for a client made from a cluster object). Also if a worker
        has another minor version of Python, or another version of autostack, NumPy, scikit-learn,
        LightGBM or XGBoost.

    Notes
    -----
    Whoever can reach a scheduler can run code on its workers and read the table. Keep it on a
    private network, or use TLS.

    Prefer one thread for each worker: threads share the GIL, and a crash takes all of a worker's
    fits. Dask's nanny limits BLAS and OpenMP to one thread, unless the worker's environment says
    otherwise. Without a nanny, set `OMP_NUM_THREADS` and `OPENBLAS_NUM_THREADS` to 1.

    A fit whose worker dies runs elsewhere, until Dask's `allowed-failures` is spent. A silent
    worker keeps its fits until Dask's `worker-ttl` (5 minutes), and a paused one may keep them
    until it resumes. The search ends with an error, and can be resumed, if the scheduler or the
    last copy of the table is lost, or if a worker with other versions joins.

    A fit that runs out of time, or is aborted, frees its slot but cannot be killed: it uses a core
    and its memory until it ends. Dask hands workers some tasks early, and an urgent job that waits
    on the scheduler cannot overtake those.
    """

    def __init__(self, cluster: "str | distributed.Client") -> None:
        self._owns_client = isinstance(cluster, str)
        self._client = _connect(cluster) if isinstance(cluster, str) else cluster
        if getattr(self._client, "status", None) != "running" or self._client.asynchronous:
            raise AutostackError("A cluster is an address, or an open, synchronous Dask client.")
        self._address = _without_credentials(self._client.scheduler.address)
        self._topic = _new_key()  # The workers report here that a task has started.
        self._table: distributed.Future | None = None
        self._jobs: dict[str, Job] = {}  # Those that are not over, by their task's key.
        self._started_on: dict[str, str] = {}
        self._closed = threading.Event()
        self._client.subscribe_topic(self._topic, lambda event: self._note_start(*event[1]))
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise
        spawn(self._follow_capacity)

    def share(self, shared: object) -> None:
        try:
            self._table = self._client.scatter(_Packed(shared), broadcast=True, hash=False)
        except Exception as error:
            raise AutostackError(f"The data cannot be sent to workers: {describe(error)}") from None

    def submit(
        self,
        job: Callable[..., T],
        *args: Any,
        urgent: bool = False,
        timeout: float | None = None,
        gpu: bool = False,
    ) -> Future[T]:
        new = Job(job, args, timeout)
        if self._closed.is_set():
            new.cancel()
        elif self._client.status != "running":
            new.settle(error=self._lost())
        else:
            try:
                self._send(new, urgent, gpu)
            except Exception as error:  # The job does not pickle.
                new.settle(error=failure_from(error))
        return new

    def abort(self, future: Future[Any]) -> None:
        give_up(future)

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        running = list(self._started_on.items())
        for job in list(self._jobs.values()):
            give_up(job)
        self._table = None
        # For a scheduler that has gone, Dask would wait long and then log a traceback.
        log, mute = logging.getLogger("distributed.client"), logging.Filter("nothing")
        log.addFilter(mute)
        spawn(self._disconnect, running).join(2)
        log.removeFilter(mute)

    def _check_workers(self) -> None:
        """Wait for a first worker, and raise unless all workers have this machine's versions."""
        # An adaptive cluster starts workers only while it has tasks.
        demand = self._client.submit(int, pure=False)
        patience = MANAGED_WORKER_SECONDS if self._client.cluster else FIRST_WORKER_SECONDS
        try:
            self._client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise AutostackError(
                f"The Dask cluster at {self._address} has no workers. "
                f"Start one with: dask worker {self._address}"
            ) from None
        finally:
            demand.release()
        found: Any = self._client.get_versions(packages=PACKAGES)
        self._versions = _versions_to_match(found["client"])
        for address, versions in found["workers"].items():
            _check_versions(address, versions, self._versions)
        self._count_threads()

    def _count_threads(self) -> None:
        """Count the `gpus`, and as `capacity` the worker threads, or 1 while there are none."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        running = [each for each in workers if each["status"] == "running"]
        self.capacity = max(1, sum(each["nthreads"] for each in running))
        self.gpus = sum(int(each["resources"].get(GPU, 0)) for each in running)

    def _follow_capacity(self) -> None:
        """Count the threads each second, so that `capacity` never waits for the scheduler."""
        while not self._closed.wait(1):
            with suppress(Exception):  # The jobs report a scheduler that has gone.
                self._count_threads()

    def _send(self, job: Job, urgent: bool, gpu: bool) -> None:
        """Submit a job's task, and tie the end of each to the other."""
        key, call = _new_key(), _Packed(job.call)
        arguments = self._table, call, job.timeout, self._versions, self._topic, key
        resources = {GPU: 1} if gpu else None
        self._jobs[key] = job
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Users cannot act on it.
            task = self._client.submit(
                _run_job,
                *arguments,
                key=key,
                priority=int(urgent),
                fifo_timeout=0,
                resources=resources,
            )
        # Dask has one thread for all callbacks, which a large result must not hold up.
        task.add_done_callback(lambda task: spawn(self._receive, task))
        job.add_done_callback(lambda _: self._release(task))

    def _note_start(self, key: str, worker: str) -> None:
        """Mark a job as running, or abandon its task if it was given up in the meantime."""
        self._started_on[key] = worker
        job = self._jobs.get(key)
        if job is None or not job.claim():
            self._free_slot(key)

    def _receive(self, task: "distributed.Future") -> None:
        """Settle the job of a task that has ended."""
        from distributed import KilledWorker

        key = str(task.key)
        self._started_on.pop(key, None)
        job = self._jobs.get(key)
        if job is None:
            return
        try:
            job.settle(*task.result().copy())
        except KilledWorker:
            job.settle(error=JobFailed("the worker died, each time that the job was tried"))
        except (CancelledError, OSError):
            job.settle(error=self._lost())
        except AutostackError as error:  # A worker with other versions has joined.
            job.settle(error=error)
        except Exception as error:
            job.settle(error=failure_from(error))

    def _release(self, task: "distributed.Future") -> None:
        """Let the scheduler forget the task of a job that is over."""
        del self._jobs[str(task.key)]
        self._free_slot(str(task.key))
        task.release()

    def _free_slot(self, key: str) -> None:
        worker = self._started_on.pop(key, None)
        if worker is not None and not self._closed.is_set():
            spawn(self._abandon, key, worker)

    def _abandon(self, key: str, worker: str) -> None:
        with suppress(Exception):  # A worker or a scheduler that has gone holds no slot.
            self._client.run(_stop_waiting, key, workers=[worker])

    def _disconnect(self, running: list[tuple[str, str]]) -> None:
        """Abandon the running tasks, and close the client if it is ours."""
        for thread in [spawn(self._abandon, key, worker) for key, worker in running]:
            thread.join(1)
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)
        if self._owns_client:
            self._client.close()

    def _lost(self) -> AutostackError:
        if self._client.status != "running":
            return AutostackError(f"Lost the connection to the Dask scheduler at {self._address}.")
        return AutostackError(
            f"The Dask cluster at {self._address} lost its last copy of the table."
        )


def _connect(address: str) -> "distributed.Client":
    """Open a client of our own, which does not become the process's default one."""
    try:
        from distributed import Client
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise AutostackError(
            'Running on a cluster needs Dask: pip install "dask[distributed]"'
        ) from None
    address = _without_credentials(address)
    try:
        # `_check_versions` reports the versions that matter, in one line.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise AutostackError(
            f"Cannot reach a Dask scheduler at {address!r} ({describe(error)})."
        ) from None


def _without_credentials(address: str) -> str:
    """Drop an address's user, password and query, which Dask would ignore but log."""
    return re.sub(r"^(\w+://)?.*@", r"\1", address, flags=re.DOTALL).partition("?")[0]


def _new_key() -> str:
    return f"autostack-{uuid.uuid4().hex}"


def _versions_to_match(report: dict[str, Any]) -> dict[str, str | None]:
    """Pick, from Dask's report on one process, the versions that must be the same everywhere."""
    installed = report["packages"]
    versions: dict[str, str | None] = {"Python": ".".join(installed["python"].split(".")[:2])}
    versions |= {package: installed[package] for package in PACKAGES}
    versions["xgboost"] = versions.pop("xgboost-cpu") or versions["xgboost"]
    return versions


def _check_versions(worker: str, report: dict[str, Any], wanted: dict[str, str | None]) -> None:
    """Raise if Dask's report on a worker differs from the coordinator's versions."""
    for package, version in _versions_to_match(report).items():
        if version != wanted[package]:
            found = f"{package} {version}" if version else f"no {package}"
            raise AutostackError(
                f"The Dask worker at {worker} has {found}, and this machine has "
                f"{wanted[package] or 'none installed'}. Use the same version on both."
            )


class _Packed:
    """A pickled value that Dask carries and stores without looking inside."""

    def __init__(self, value: object) -> None:
        self._frames = [bytes(frame) for frame in pack(value)]

    @cached_property
    def shared(self) -> Any:
        """Return the value, loaded once in each process, with read-only arrays."""
        return unpack(self._frames)

    def copy(self) -> Any:
        """Load a copy of the value, whose arrays can be written to."""
        return unpack([bytearray(frame) for frame in self._frames])

    def __getstate__(self) -> dict[str, object]:
        return {"_frames": self._frames}

    def __sizeof__(self) -> int:
        return sum(map(len, self._frames))


# What follows runs on the workers. Each running task waits for its event here, under its key.
_wake_ups: dict[str, threading.Event] = {}


def _run_job(
    table: _Packed,
    call: _Packed,
    timeout: float | None,
    versions: dict[str, str | None],
    topic: str,
    key: str,
) -> _Packed:
    """Run a job as a Dask task, and return its `(result, failure)`.

    A thread cannot be killed, so the job gets one of its own. The task frees its slot by returning
    without that thread, when the time is up or the coordinator calls `_stop_waiting`.
    """
    from distributed import get_worker
    from distributed.versions import get_versions

    worker = get_worker()
    _check_versions(worker.address, get_versions(PACKAGES), versions)  # It may have joined late.
    shared, (function, args) = table.shared, call.copy()
    outcome: list[_Packed] = []
    wake_up = _wake_ups[key] = threading.Event()

    def run() -> None:
        try:
            outcome.append(_Packed((function(shared, *args), None)))
        except BaseException as error:
            outcome.append(_Packed((None, failure_from(error))))
        wake_up.set()

    worker.log_event(topic, (key, worker.address))
    spawn(run)
    wake_up.wait(timeout)
    del _wake_ups[key]
    # Nobody reads the outcome of a task that was abandoned.
    return outcome[0] if outcome else _Packed((None, timed_out(timeout or 0)))


def _stop_waiting(key: str) -> None:
    """Make the task with this key return, if it is still running on this worker."""
    with suppress(KeyError):
        _wake_ups[key].set()
