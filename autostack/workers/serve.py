"""The program that a local worker runs, and the protocol that it speaks.

The coordinator writes the shared value to a file that all workers map. Through a pipe, it then
sends each worker the place of that value, and after that one job at a time. The worker answers the
first message with an empty one when it is ready. It answers each job with an empty message as it
arrives, and then with its outcome. That receipt tells a job that killed its worker from one that
was sent to a worker already dead.
"""

import ctypes
import gc
import importlib
import mmap
import os
import signal
import struct
import sys
import threading
import warnings
from typing import IO, Any

from autostack.workers.executor import Frames, failure_from, pack, unpack

Spans = list[tuple[int, int]]  # Where each frame of the shared value starts and ends in its file.

_NUMBER = struct.Struct("Q")
_ALIGNMENT = 64  # Arrays that start on a cache line suit every vector instruction.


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
        sys.path[:], spans = unpack(receive(requests))
        mapped = memoryview(mmap.mmap(shared_fd, 0, access=mmap.ACCESS_READ))
        shared = unpack([mapped[start:end] for start, end in spans])
        # Standard error is kept only to explain a failed start.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
        send(replies, [])
        while requests.peek(1):
            send(replies, [])
            send(replies, _run(receive(requests), shared))


def write_shared(file: IO[bytes], value: object) -> Spans:
    """Write a value for the workers to map. Its arrays become views of pages that they share."""
    spans = []
    for frame in pack(value):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append((file.tell(), file.tell() + len(frame)))
        file.write(frame)
    file.flush()
    return spans


def send(pipe: IO[bytes], frames: Frames) -> None:
    """Write a message: the number of its frames, and then each frame after its length."""
    pipe.write(_NUMBER.pack(len(frames)))
    for frame in frames:
        pipe.write(_NUMBER.pack(len(frame)))
        pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Frames:
    """Read the next message, or raise EOFError if the other end has gone."""

    def read(size: int) -> bytearray:
        buffer = bytearray(size)
        if pipe.readinto(buffer) != size:  # type: ignore[attr-defined]
            raise EOFError
        return buffer

    def read_number() -> int:
        return _NUMBER.unpack(read(_NUMBER.size))[0]

    return [read(read_number()) for _ in range(read_number())]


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
