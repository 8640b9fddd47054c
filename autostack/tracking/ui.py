"""Show a store in MLflow's UI, opened on the last search."""

import os
import signal
import socket
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile
from threading import current_thread, main_thread

import psutil

from autostack.errors import AutostackError
from autostack.tracking.runs import pages
from autostack.tracking.store import internals, layout
from autostack.tracking.store.location import Location
from autostack.tracking.store.store import Store, open_store

HOST = "127.0.0.1"


def serve_ui(
    tracking_uri: str | None = None, port: int = 5000, on_ready: Callable[[str], None] = print
) -> None:
    """Run ``mlflow ui`` on a store until interrupted, with MLflow's telemetry off.

    MLflow finds files by their absolute paths, so a store that has moved is first told its new
    place. If it is read-only, its runs are shown without their files.

    Parameters
    ----------
    tracking_uri : str, optional
        The store. A tracking server has a UI already, so only the link to it is given.
    port : int, default=5000
        The port on localhost. If it is taken, any free one is used.
    on_ready : callable, default=print
        Called with the link to the last search, once the UI answers.
    """
    with open_store(tracking_uri) as store:
        location, page = store.location, _landing_page(store)
        if not location.is_server:
            internals.check_schema(location, may_create=False)
        if location.database:
            with suppress(sqlite3.OperationalError):
                internals.relocate(location.database, location.artifacts_uri)
    if location.is_server:
        on_ready(f"{location.public_uri.rstrip('/')}/{page}")
    else:
        port = _free_port(port)
        _run_server(location, port, lambda: on_ready(f"http://{HOST}:{port}/{page}"))


def _run_server(location: Location, port: int, on_ready: Callable[[], None]) -> None:
    """Run MLflow's server in a child process, which ends when this call does."""
    command = [sys.executable, "-P", "-m", "mlflow", "ui", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--registry-store-uri", ""]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # on the command line, others could read it
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": location.artifacts_uri,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with TemporaryFile("w+", errors="replace") as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        is_main = current_thread() is main_thread()
        if is_main:  # so that `kill` ends the server too
            handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.1)
            if server.poll() is None:
                on_ready()
            if server.wait():
                log.seek(0)
                reason = location.redact(log.read()).strip().rpartition("\n")[2]
                raise AutostackError(f"MLflow's UI stopped: {reason}")
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [*server.children(recursive=True), server]:
                    process.kill()
            if is_main:
                signal.signal(signal.SIGTERM, handler)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_port(wanted: int) -> int:
    """Return the wanted port if it is free, or else any free one."""
    if not 0 <= wanted <= 65535:
        raise AutostackError(f"A port is a number up to 65535, not {wanted}.")
    try:
        listener = socket.create_server((HOST, wanted))
    except OSError:
        listener = socket.create_server((HOST, 0))
    with listener:
        return listener.getsockname()[1]


def _landing_page(store: Store) -> str:
    """Return the page of this folder's last search, or else of the store's."""
    query = "workflowType=machine_learning"  # or the UI opens on its GenAI pages
    from_here = store.runs({layout.PROJECT: store.location.project})
    for search in chain(from_here, store.runs({layout.FORMAT_TAG: None})):
        experiment_id = search.info.experiment_id
        if pages.shown_search(store, experiment_id) == search.info.run_id:
            query += f"&viewStateShareKey={pages.VIEW_KEY}"
        return f"#/experiments/{experiment_id}/runs?{query}"
    return f"#/experiments?{query}"
