"""MLflow's UI on a store, served from this very process so that none is left behind."""

import logging
import socket
import warnings
from collections.abc import Callable
from itertools import chain

from autostack.errors import AutostackError
from autostack.tracking.runs import view
from autostack.tracking.store import internals, layout
from autostack.tracking.store.client import Store, open_store
from autostack.tracking.store.isolation import environment, isolated

HOST = "127.0.0.1"


def serve_ui(
    tracking_uri: str | None = None, port: int = 5000, on_ready: Callable[[str], None] = print
) -> None:
    """Serve until interrupted, and give `on_ready` the link. A server just gets its link."""
    with open_store(tracking_uri) as store:
        location, page = store.location, _landing_page(store)
        if not location.is_server:
            internals.check_schema(location, may_create=False)
    if location.is_server:
        on_ready(f"{location.public_uri.rstrip('/')}/{page}")
        return

    with (
        _listen(port) as listener,
        isolated(),
        environment(internals.server_environment(location)),
        internals.files_redirected(store.present_uri),  # a moved store is shown, not rewritten
    ):
        import uvicorn

        config = uvicorn.Config(internals.SERVER_APP, log_level="critical")
        with warnings.catch_warnings(action="ignore"):  # about MLflow's own dependencies
            config.load()
        logging.getLogger("mlflow.server.handlers").addFilter(_is_news)
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}/{page}")
        uvicorn.Server(config).run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """For each preview, the page first asks for a kind of link that local files never have."""
    return "Presigned download is not supported" not in record.getMessage()


def _listen(port: int) -> socket.socket:
    """On that port, or on any free one if it is taken."""
    if not 0 <= port <= 65535:
        raise AutostackError(f"A port is a number up to 65535, not {port}.")
    try:
        return socket.create_server((HOST, port))
    except OSError:
        return socket.create_server((HOST, 0))


def _landing_page(store: Store) -> str:
    """This folder's last search. Without `workflowType`, the UI opens on its GenAI pages."""
    query = "workflowType=machine_learning"
    here = store.runs({layout.PROJECT: store.location.project})
    for search in chain(here, store.runs({layout.FORMAT_TAG: None})):
        experiment = store.client.get_experiment(search.info.experiment_id)
        if search.info.run_id in experiment.tags.get(view.TAG, ""):
            query += f"&viewStateShareKey={view.KEY}"
        return f"#/experiments/{experiment.experiment_id}/runs?{query}"
    return f"#/experiments?{query}"
