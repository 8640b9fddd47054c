"""The program that a local worker runs.

The coordinator sends the place of the shared value, then one job at a time. The worker answers the
first with an empty message when it is ready, and each job with an empty message as it arrives and
then with its outcome.
"""

import ctypes
import gc
import importlib
import os
import signal
import sys
import threading
import warnings
from typing import Any

from autostack.workers import transport
from autostack.workers.jobs import failure_from
from autostack.workers.local.address_space import reserve_blas_buffers


def main(handles: list[int], preload: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests_fd, replies_fd, lifeline_fd, shared_fd = map(_adopt, handles)
    _die_with_coordinator(lifeline_fd)
    gc.set_threshold(100_000)  # importing makes millions of objects, and hardly any garbage
    for module in preload:
        importlib.import_module(module)
    reserve_blas_buffers()
    gc.freeze()
    gc.set_threshold(2_000)

    with open(requests_fd, "rb") as requests, open(replies_fd, "wb") as replies:
        sys.path[:], layout = transport.unpack(transport.receive(requests))
        shared = transport.load(shared_fd, layout)
        # Standard error is kept only to explain a failed start.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
        transport.send(replies, [])
        while requests.peek(1):
            transport.send(replies, [])
            transport.send(replies, _run(transport.receive(requests), shared))


def _run(request: transport.Frames, shared: Any) -> transport.Frames:
    try:
        function, args = transport.unpack(request)
        return transport.pack((function(shared, *args), None))
    except BaseException as error:
        return transport.pack((None, failure_from(error)))


def _adopt(handle: int) -> int:
    """The descriptor of an inherited file, which a learner's own subprocesses will not get."""
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.open_osfhandle(handle, 0)
    os.set_inheritable(handle, False)
    return handle


def _die_with_coordinator(lifeline: int) -> None:
    """End when the other end of a pipe that nobody writes to is closed."""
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
