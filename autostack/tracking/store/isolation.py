"""MLflow's settings are global. These hold while we use it, and are then put back."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from autostack.tracking.store import internals

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a model would get the working directory's uv.lock
}
# Unless the user chose otherwise: MLflow's own defaults retry a dead server for four minutes.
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
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def isolated() -> Iterator[None]:
    """Turn MLflow's telemetry, printing and autologging off. Uses may overlap, in any thread."""
    global _holders
    with _lock:
        if not _holders:
            unset = {name: v for name, v in _BRIEF_RETRIES.items() if name not in os.environ}
            _undo.enter_context(environment(_ENVIRONMENT | unset))
            _undo.enter_context(internals.autologging_paused())
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _undo.close()
