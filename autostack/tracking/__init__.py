"""Recording searches and models in MLflow, and reading them back. No other package imports it."""

# ruff: noqa: F401
from typing import TYPE_CHECKING

from autostack.lazy import lazy_getattr

if TYPE_CHECKING:
    from autostack.tracking.deletion import Deletion, delete_search, describe_deletion
    from autostack.tracking.retrieval import (
        StoredModel,
        export_model,
        find_model,
        load_best,
        load_meta_features,
        load_search,
    )
    from autostack.tracking.runs.search_run import Logged
    from autostack.tracking.runs.stored_search import StoredSearch
    from autostack.tracking.runs.tracker import Tracker
    from autostack.tracking.store.internals import isolated
    from autostack.tracking.ui import serve_ui

# Imported on first use: reading a store needs little of this, and a served model less.
_HOMES = {
    "Deletion": "deletion",
    "delete_search": "deletion",
    "describe_deletion": "deletion",
    "StoredModel": "retrieval",
    "export_model": "retrieval",
    "find_model": "retrieval",
    "load_best": "retrieval",
    "load_meta_features": "retrieval",
    "load_search": "retrieval",
    "Logged": "runs.search_run",
    "StoredSearch": "runs.stored_search",
    "Tracker": "runs.tracker",
    "isolated": "store.internals",
    "serve_ui": "ui",
}
__all__ = list(_HOMES)
__getattr__ = lazy_getattr(__name__, _HOMES)
