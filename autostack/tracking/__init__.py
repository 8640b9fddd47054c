"""Everything that touches MLflow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autostack.tracking.deletion import Deletion, delete_search, describe_deletion
    from autostack.tracking.models.stored_model import StoredModel
    from autostack.tracking.retrieval import (
        export_model,
        find_model,
        load_best,
        load_meta_features,
        load_search,
    )
    from autostack.tracking.runs.search_run import Logged
    from autostack.tracking.runs.stored_search import StoredSearch
    from autostack.tracking.runs.tracker import Tracker
    from autostack.tracking.store.isolation import isolated
    from autostack.tracking.ui import serve_ui

# Imported on first use: reading a store needs little of this, and a served model less.
_HOMES = {
    "deletion": ["Deletion", "delete_search", "describe_deletion"],
    "models.stored_model": ["StoredModel"],
    "retrieval": ["export_model", "find_model", "load_best", "load_meta_features", "load_search"],
    "runs.search_run": ["Logged"],
    "runs.stored_search": ["StoredSearch"],
    "runs.tracker": ["Tracker"],
    "store.isolation": ["isolated"],
    "ui": ["serve_ui"],
}
__all__ = [
    "Deletion",
    "Logged",
    "StoredModel",
    "StoredSearch",
    "Tracker",
    "delete_search",
    "describe_deletion",
    "export_model",
    "find_model",
    "isolated",
    "load_best",
    "load_meta_features",
    "load_search",
    "serve_ui",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
