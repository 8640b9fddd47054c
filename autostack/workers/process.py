"""One local worker process, as the coordinator sees it."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

import psutil

from autostack.workers.executor import Frames, pack
from autostack.workers.serve import Spans, receive, send

_THREAD_LIMITS = (
    "BLIS_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# A fit that asks for more threads must not spin while another program has their cores.
_ENVIRONMENT = dict.fromkeys(_THREAD_LIMITS, "1") | {"OMP_WAIT_POLICY": "PASSIVE"}


class WorkerLost(Exception):
    """A worker has ended. `had_job` is false if that was before the job reached it."""

    def __init__(self, had_job: bool) -> None:
        self.had_job = had_job


class WorkerProcess:
    """A fresh Python that runs `serve.main`, and the pipes to it.

    One thread owns it. Other threads may use only `alive`, `private_memory` and `kill`.
    """

    def __init__(self, preload: Sequence[str], shared_file: IO[bytes]) -> None:
        with ExitStack() as theirs, ExitStack() as ours:
            their_requests, self._requests = _pipe(theirs, ours)
            self._replies, their_replies = _pipe(ours, theirs)
            their_lifeline, _ = _pipe(theirs, ours)
            self._stderr = ours.enter_context(nameless_file())
            handles, options = _inherit(their_requests, their_replies, their_lifeline, shared_file)
            program = (
                "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
                f"from autostack.workers.serve import main; main({handles}, {list(preload)})"
            )
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, *_import_path()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                env=os.environ | _ENVIRONMENT,
                **options,
            )
            self._files = ours.pop_all()
        self._usage = psutil.Process(self._process.pid)
        self._killed = False
        self._shared_size = 0

    @property
    def alive(self) -> bool:
        """Tell whether the process is running, and has not been killed."""
        return not self._killed and self._process.poll() is None

    def load_shared(self, spans: Spans) -> None:
        """Tell the worker where the shared value lies, and wait until it is ready for jobs."""
        _, self._shared_size = spans[-1]
        self._send(pack((_import_path(), spans)))
        self._receive(had_job=False)

    def run(self, request: Frames) -> Frames:
        """Send a packed job, and wait for its receipt and then for its packed outcome."""
        self._send(request)
        self._receive(had_job=False)
        return self._receive(had_job=True)

    def private_memory(self) -> int:
        """Measure the worker's resident bytes, leaving out those shared with other workers."""
        try:
            usage = self._usage.memory_info()
        except psutil.Error:
            return 0
        return usage.rss - getattr(usage, "shared", self._shared_size)  # Only Linux counts them.

    def kill(self) -> None:
        """End the worker and whatever it started, without waiting."""
        if self._killed:
            return
        self._killed = True
        if sys.platform == "win32":
            self._process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):  # It has ended already.
                os.killpg(self._process.pid, signal.SIGKILL)

    def cause_of_death(self) -> str:
        """Wait for a lost worker to end, and say how it did."""
        self.kill()
        code = self._process.wait()
        if code < 0:
            return f"the worker died (signal {-code})"
        return f"the worker died (exit code {code})"

    def cause_of_failed_start(self) -> str:
        """Return the last line that a lost worker wrote before it exited, or else how it died."""
        cause = self.cause_of_death()
        self._stderr.seek(0)
        lines = self._stderr.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines and self._process.returncode > 0 else cause

    def close(self) -> None:
        """End the worker, wait for it, and close the pipes."""
        self.kill()
        self._process.wait()
        with suppress(OSError):  # A request may be left half written.
            self._files.close()

    def _send(self, frames: Frames) -> None:
        with suppress(OSError):  # The replies tell how far a dead worker got.
            send(self._requests, frames)

    def _receive(self, had_job: bool) -> Frames:
        try:
            return receive(self._replies)
        except EOFError:
            raise WorkerLost(had_job) from None


def nameless_file() -> IO[bytes]:
    """Open a file that goes with the last process that has it open, however that process ends."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return open(os.memfd_create("autostack"), "w+b")
    return tempfile.TemporaryFile()


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Open both ends of a new pipe, each to be closed by its owner."""
    read_end, write_end = os.pipe()
    return reader.enter_context(open(read_end, "rb")), writer.enter_context(open(write_end, "wb"))


def _inherit(*files: IO[bytes]) -> tuple[list[int], dict[str, Any]]:
    """Return the files' handles, and the `Popen` options that pass them to a child.

    The child gets a process group of its own, which Ctrl-C does not reach.
    """
    handles = [file.fileno() for file in files]
    if sys.platform == "win32":
        import msvcrt

        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in handles]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return handles, {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
        }
    return handles, {"pass_fds": handles, "process_group": 0}
