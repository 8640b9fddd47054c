"""Living under `ulimit -v`, which counts the memory that libraries reserve but never use."""

import ctypes
import os
import sys

import psutil

from autostack.errors import AutostackError
from autostack.workers.local.resources import format_bytes

LEAST_LIMIT = 1400 * 2**20  # the libraries alone take 1 GB
_M_ARENA_MAX = -8
_FRUGAL = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # its own reserves a gigabyte
    "MALLOC_ARENA_MAX": "1",  # each thread's reserves 64 MB
    "OPENBLAS_NUM_THREADS": "1",
}


def fit_into_limit() -> None:
    """Under a limit, make this process and its children reserve little; refuse one too small."""
    if (limit := _limit()) is None:
        return
    if limit < LEAST_LIMIT:
        raise AutostackError(
            f"This process may address only {format_bytes(limit)} of memory (ulimit -v), and a "
            f"search needs at least {format_bytes(LEAST_LIMIT)}. Raise that limit; to cap what "
            "the fits use, give --memory."
        )
    os.environ.update(_FRUGAL | os.environ)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # only glibc has arenas
        mallopt(_M_ARENA_MAX, 1)
    reserve_blas_buffers()


def reserve_blas_buffers() -> None:
    """OpenBLAS allocates on first use. Should that fail, it exits or tries again for ever."""
    if _limit() is not None:
        import numpy as np
        import scipy.linalg

        np.linalg.solve(np.eye(2), np.eye(2))
        scipy.linalg.solve_triangular(np.eye(2), np.eye(2))


def _limit() -> int | None:
    if sys.platform != "linux":
        return None
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return None if limit == psutil.RLIM_INFINITY else limit
