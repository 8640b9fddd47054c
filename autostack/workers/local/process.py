"""One local worker process, as the coordinator sees it."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

import psutil

from autostack.workers import transport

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
    """The process has ended. `had_job` is false if that was before the job reached it."""

    def __init__(self, had_job: bool) -> None:
        self.had_job = had_job


class WorkerProcess:
    """A fresh Python that runs `serve.main`. Only `kill` and the measures suit other threads."""

    def __init__(self, preload: Sequence[str], shared_file: IO[bytes]) -> None:
        with ExitStack() as theirs, ExitStack() as ours:
            their_requests, self._requests = _pipe(theirs, ours)
            self._replies, their_replies = _pipe(ours, theirs)
            their_lifeline, _ = _pipe(theirs, ours)
            self._stderr = ours.enter_context(transport.nameless_file())
            handles, options = _inherit(their_requests, their_replies, their_lifeline, shared_file)
            program = (
                "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
                f"from autostack.workers.local.serve import main; main({handles}, {list(preload)})"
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
        return not self._killed and self._process.poll() is None

    def load_shared(self, layout: transport.Layout) -> None:
        """Return when the worker has its imports and the shared value."""
        self._shared_size = layout[-1][1]
        self._send(transport.pack((_import_path(), layout)))
        self._receive(had_job=False)

    def run(self, request: transport.Frames) -> transport.Frames:
        self._send(request)
        self._receive(had_job=False)
        return self._receive(had_job=True)

    def private_memory(self) -> int:
        """Resident bytes, leaving out those shared with other workers."""
        try:
            usage = self._usage.memory_info()
        except psutil.Error:
            return 0
        return usage.rss - getattr(usage, "shared", self._shared_size)  # only Linux counts them

    def kill(self) -> None:
        """End the worker and whatever it started, without waiting."""
        if self._killed:
            return
        self._killed = True
        if sys.platform == "win32":
            self._process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):  # it has ended already
                os.killpg(self._process.pid, signal.SIGKILL)

    def cause_of_death(self) -> str:
        self.kill()
        code = self._process.wait()
        return f"the worker died ({f'signal {-code}' if code < 0 else f'exit code {code}'})"

    def cause_of_failed_start(self) -> str:
        cause = self.cause_of_death()
        self._stderr.seek(0)
        lines = self._stderr.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines and self._process.returncode > 0 else cause

    def close(self) -> None:
        self.kill()
        self._process.wait()
        with suppress(OSError):  # a request may be left half written
            self._files.close()

    def _send(self, frames: transport.Frames) -> None:
        with suppress(OSError):  # the replies tell how far a dead worker got
            transport.send(self._requests, frames)

    def _receive(self, had_job: bool) -> transport.Frames:
        try:
            return transport.receive(self._replies)
        except EOFError:
            raise WorkerLost(had_job) from None


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Both ends of a new pipe, each closed by its owner."""
    read_end, write_end = os.pipe()
    return reader.enter_context(open(read_end, "rb")), writer.enter_context(open(write_end, "wb"))


def _inherit(*files: IO[bytes]) -> tuple[list[int], dict[str, Any]]:
    """The files' handles, and `Popen` options that pass them to a process out of Ctrl-C's reach."""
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
