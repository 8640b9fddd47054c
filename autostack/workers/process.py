"""A local worker process: the coordinator's handle on it, and the program that it runs.

The coordinator writes the shared value to a file that all workers map. Through a pipe, it then
sends each worker the place of that value, which the worker answers with an empty message when it
is ready. After that it sends one job at a time, and the worker answers each with its outcome.
"""

import ctypes
import gc
import importlib
import mmap
import os
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

import psutil

from autostack.workers.executor import Frames, JobFailed, failure_from, pack, unpack

Spans = list[tuple[int, int]]  # Where each frame of the shared value starts and ends in its file.

_NUMBER = struct.Struct("Q")
_ALIGNMENT = 64  # Arrays that start on a cache line suit every vector instruction.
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


class FailedStart(Exception):
    """A worker did not get as far as taking jobs. The message says why."""


class WorkerProcess:
    """A fresh Python that runs `main`, and the pipes to it.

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
                f"from autostack.workers.process import main; main({handles}, {list(preload)})"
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
        try:
            self.exchange(pack((_import_path(), spans)))
        except JobFailed as death:
            self._stderr.seek(0)
            lines = self._stderr.read().decode(errors="replace").strip().splitlines()
            if lines and self._process.returncode > 0:  # The last line of its traceback says why.
                raise FailedStart(lines[-1]) from None
            raise FailedStart(str(death)) from None

    def exchange(self, request: Frames) -> Frames:
        """Send a message and wait for the reply. Raise `JobFailed` if the worker dies first."""
        with suppress(OSError):  # A dead worker shows in the reply.
            _send(self._requests, request)
        try:
            return _receive(self._replies)
        except EOFError:
            self.kill()
            code = self._process.wait()
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            raise JobFailed(f"the worker died ({how})") from None
        except MemoryError:
            self.kill()  # The rest of its reply is still in the pipe.
            raise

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

    def close(self) -> None:
        """End the worker, wait for it, and close the pipes."""
        self.kill()
        self._process.wait()
        with suppress(OSError):  # A request may be left half written.
            self._files.close()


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


def write_shared(file: IO[bytes], value: object) -> Spans:
    """Write a value for the workers to map. Its arrays become views of pages that they share."""
    spans = []
    for frame in pack(value):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append((file.tell(), file.tell() + len(frame)))
        file.write(frame)
    file.flush()
    return spans


def _send(pipe: IO[bytes], frames: Frames) -> None:
    """Write a message: the number of its frames, and then each frame after its length."""
    pipe.write(_NUMBER.pack(len(frames)))
    for frame in frames:
        pipe.write(_NUMBER.pack(len(frame)))
        pipe.write(frame)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Frames:
    """Read the next message, or raise EOFError if the other end has gone."""

    def read(size: int) -> bytearray:
        buffer = bytearray(size)
        if pipe.readinto(buffer) != size:  # type: ignore[attr-defined]
            raise EOFError
        return buffer

    def read_number() -> int:
        return _NUMBER.unpack(read(_NUMBER.size))[0]

    return [read(read_number()) for _ in range(read_number())]


# What follows runs in the worker.


def main(handles: list[int], preload: list[str]) -> None:
    """Import the modules in `preload`, and then run jobs until the coordinator has gone.

    `handles` are the inherited files: the requests, the replies, the lifeline and the shared value.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests_fd, replies_fd, lifeline_fd, shared_fd = map(_descriptor_of, handles)
    _die_with_coordinator(lifeline_fd)
    gc.set_threshold(100_000)  # Importing makes millions of objects, and hardly any garbage.
    for module in preload:
        importlib.import_module(module)
    gc.freeze()
    gc.set_threshold(2_000)

    with open(requests_fd, "rb") as requests, open(replies_fd, "wb") as replies:
        sys.path[:], spans = unpack(_receive(requests))
        mapped = memoryview(mmap.mmap(shared_fd, 0, access=mmap.ACCESS_READ))
        shared = unpack([mapped[start:end] for start, end in spans])
        # Standard error is kept only to explain a failed start.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
        _send(replies, [])
        while requests.peek(1):
            _send(replies, _run(_receive(requests), shared))


def _run(request: Frames, shared: Any) -> Frames:
    """Run a packed job, and pack its `(result, failure)`."""
    try:
        function, args = unpack(request)
        return pack((function(shared, *args), None))
    except BaseException as error:
        return pack((None, failure_from(error)))


def _descriptor_of(handle: int) -> int:
    """Return the descriptor of an inherited file, which a learner's subprocesses will not get."""
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.open_osfhandle(handle, 0)
    os.set_inheritable(handle, False)
    return handle


def _die_with_coordinator(lifeline: int) -> None:
    """Arrange to exit when the coordinator's end of a pipe that nobody writes to is closed."""
    if sys.platform == "win32":

        def wait() -> None:
            os.read(lifeline, 1)
            os._exit(1)

        threading.Thread(target=wait, daemon=True).start()
    else:
        import fcntl

        # The kernel sends SIGIO to our process group, and the handler is C's `_exit`: neither a
        # Python handler nor a thread would get to run while a learner's C code holds the GIL.
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGIO, libc._exit)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
