"""How values reach a local worker: through a pipe, or mapped from a file that has no name."""

import mmap
import os
import pickle
import struct
import sys
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import cloudpickle

Frames = Sequence[bytes | bytearray | memoryview]
"""A pickle, followed by the arrays that it refers to, uncopied."""

Layout = list[tuple[int, int]]
"""Where each frame starts and ends in a file."""

_NUMBER = struct.Struct("Q")
_ALIGNMENT = 64


def pack(value: object) -> Frames:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [pickled, *(buffer.raw() for buffer in buffers)]


def unpack(frames: Frames) -> Any:
    return pickle.loads(frames[0], buffers=frames[1:])


def send(pipe: IO[bytes], frames: Frames) -> None:
    pipe.write(_NUMBER.pack(len(frames)))
    for frame in frames:
        pipe.write(_NUMBER.pack(len(frame)))
        pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Frames:
    """The next message. Raises EOFError if the other end has gone."""

    def read(size: int) -> bytearray:
        buffer = bytearray(size)
        if pipe.readinto(buffer) != size:  # type: ignore[attr-defined]
            raise EOFError
        return buffer

    def read_number() -> int:
        return _NUMBER.unpack(read(_NUMBER.size))[0]

    return [read(read_number()) for _ in range(read_number())]


def nameless_file() -> IO[bytes]:
    """A file that goes with the last process that has it open, however that process ends."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return open(os.memfd_create("autostack"), "w+b")
    return tempfile.TemporaryFile()


def store(file: IO[bytes], value: object) -> Layout:
    layout = []
    for frame in pack(value):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        layout.append((file.tell(), file.tell() + len(frame)))
        file.write(frame)
    file.flush()
    return layout


def load(descriptor: int, layout: Layout) -> Any:
    """A stored value. Its arrays are read-only views of pages that all readers share."""
    mapped = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    return unpack([mapped[start:end] for start, end in layout])
