"""Change MLflow's global settings while we use it, and put them back afterwards."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from autostack.tracking.store import internals

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a model would get the working directory's uv.lock
}
# MLflow's own defaults retry a dead server for four minutes. The user's values win over these.
_BRIEF_RETRIES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "PGCONNECT_TIMEOUT": "10",
}

_lock = threading.Lock()
_holders = 0
_undo = ExitStack()


@contextmanager
def isolated() -> Iterator[None]:
    """Turn MLflow's telemetry, printing and autologging off, and shorten its retries.

    Uses may overlap, in any threads. The caller's environment and autologging are restored when
    the last one ends. The caller's active run and tracking URI are never touched.
    """
    global _holders
    with _lock:
        if not _holders:
            for name, value in _ENVIRONMENT.items():
                _set_until_undone(name, value)
            for name, value in _BRIEF_RETRIES.items():
                _set_until_undone(name, os.environ.get(name, value))
            _undo.enter_context(internals.autologging_paused())
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _undo.close()


def _set_until_undone(name: str, value: str) -> None:
    if name in os.environ:
        _undo.callback(os.environ.update, {name: os.environ[name]})
    else:
        _undo.callback(os.environ.pop, name, None)
    os.environ[name] = value
