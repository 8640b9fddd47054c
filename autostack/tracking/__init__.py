"""Everything that touches MLflow. MLflow itself is imported only when a store is opened."""

from autostack.tracking.deletion import Deletion, delete_search, describe_deletion
from autostack.tracking.retrieval import (
    StoredSearch,
    export_model,
    load_best,
    load_meta_features,
    load_search,
)
from autostack.tracking.runs.search_run import Logged
from autostack.tracking.runs.tracker import Tracker
from autostack.tracking.store.isolation import isolated
from autostack.tracking.ui import serve_ui

__all__ = [
    "Deletion",
    "Logged",
    "StoredSearch",
    "Tracker",
    "delete_search",
    "describe_deletion",
    "export_model",
    "isolated",
    "load_best",
    "load_meta_features",
    "load_search",
    "serve_ui",
]
