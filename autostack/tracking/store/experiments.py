"""The experiment that a name's searches go to."""

import itertools
from typing import TYPE_CHECKING, cast

from autostack.errors import AutostackError
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store
from autostack.tracking.store.location import file_path
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow.entities import Experiment

MAX_ROOT_LENGTH = 157  # PostgreSQL has 200 characters for this, a run's id and "artifacts"


def experiment_for(store: Store, name: str) -> str:
    """The id of that name's experiment, or of "name (2)" if that one is not ours to use."""
    first = title = store.location.experiment_name(name)
    with folder_lock(store.location, "registry"):
        for number in itertools.count(2):
            found = store.client.get_experiment_by_name(title) or _create_experiment(store, title)
            if _is_usable(store, found):
                break
            title = f"{first} ({number})"
    if layout.FORMAT_TAG not in found.tags:
        store.client.set_experiment_tag(found.experiment_id, layout.FORMAT_TAG, layout.FORMAT)
    return found.experiment_id


def _is_usable(store: Store, experiment: "Experiment") -> bool:
    """One of ours, or an empty one, which the user may have made for us."""
    if experiment.lifecycle_stage != "active" or _is_another_folders(store, experiment):
        return False
    if layout.FORMAT_TAG in experiment.tags:
        return True
    return not store.client.search_runs([experiment.experiment_id], max_results=1)


def _is_another_folders(store: Store, experiment: "Experiment") -> bool:
    """As when two projects share a database."""
    root = experiment.artifact_location
    is_folder = root.startswith("file:") or "://" not in root
    if store.location.is_server or not is_folder:
        return False
    return file_path(root) != store.location.artifacts


def _create_experiment(store: Store, title: str) -> "Experiment":
    from mlflow.exceptions import MlflowException

    client, location = store.client, store.location
    tags = {
        layout.FORMAT_TAG: str(layout.FORMAT),
        "mlflow.experimentKind": "custom_model_development",
    }
    root = None if location.is_server else location.artifacts_uri
    if location.database:
        tags[layout.MOVES_WITH_STORE] = "true"
    elif root and len(root) > MAX_ROOT_LENGTH:
        raise AutostackError(
            f"The path {location.artifacts} is too long for the database at {location}. "
            "Work in a folder with a shorter one."
        )
    try:
        store.once(
            lambda: client.create_experiment(title, root, tags),
            lambda: client.get_experiment_by_name(title),
        )
    except MlflowException:
        if not client.get_experiment_by_name(title):  # unless another machine just made it
            raise
    return cast("Experiment", client.get_experiment_by_name(title))
