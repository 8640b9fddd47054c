"""Freeing the space that a search takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.formatting import count, size
from autostack.tracking.models.logged import discard_model, models_of
from autostack.tracking.models.registry import versions_of
from autostack.tracking.retrieval import StoredModel
from autostack.tracking.runs import pages
from autostack.tracking.store import internals, layout
from autostack.tracking.store.catalog import every
from autostack.tracking.store.markers import Marker
from autostack.tracking.store.store import Store, open_store

if TYPE_CHECKING:
    from mlflow.entities import Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository


@dataclass(frozen=True)
class Deletion:
    """What deleting a search would remove."""

    run_id: str
    name: str | None
    trials: int
    bytes: int  # of its artifacts and models

    def __str__(self) -> str:
        named = "" if self.name is None else f" ({self.name})"
        contents = f"{count(self.trials, 'trial')} and {size(self.bytes)} of files"
        return f"The search {self.run_id}{named} has {contents}."


def describe_deletion(run_id: str, tracking_uri: str | None = None) -> Deletion:
    """Measure what `delete_search` would remove, and refuse whatever it would refuse."""
    with open_store(tracking_uri) as store, _deletable(store, run_id) as (search, _):
        parts = store.parts(search)
        owners: list[Any] = [search, *parts, *models_of(store, search)]
        n_bytes = sum(_bytes(store.files(owner)) for owner in owners)
        trials = sum(1 for one in parts or [search] for _ in store.children(one))
        return Deletion(search.info.run_id, search.data.tags.get(layout.NAME), trials, n_bytes)


def delete_search(run_id: str, tracking_uri: str | None = None) -> None:
    """Remove a search with its trials, evaluations, files, models and versions.

    A search is refused while it is running, while one of its versions has an alias or a stage,
    and while another registered model uses its files. A deletion that was cut short can be run
    again. On a server the runs are only marked as deleted, until its owner runs `mlflow gc`.
    """
    with (
        open_store(tracking_uri, write=True) as store,
        _deletable(store, run_id) as (search, marker),
    ):
        models = models_of(store, search)
        versions, _ = versions_of(store, search)
        for version in versions:
            store.client.delete_model_version(version.name, version.version)
        for model in models:
            discard_model(store, model)

        parents = [*store.parts(search), search]
        children = [run for parent in parents for run in _tagged(store, parent, layout.PARENT)]
        runs = [*children, *_tagged(store, search, layout.EVALUATED_SEARCH), search]
        for run in runs:
            store.delete_files(run)
        if store.location.is_server:
            for run in runs:
                store.client.delete_run(run.info.run_id)
        else:
            run_ids = [run.info.run_id for run in runs]
            internals.purge(store.client, run_ids, [model.model_id for model in models])
        _show_another_search(store, search)
        if store.location.database:
            internals.shrink(store.location.database)
        if marker:
            marker.remove()


@contextmanager
def _deletable(store: Store, run_id: str) -> Iterator[tuple["Run", Marker | None]]:
    """Give the search if it may be deleted, and hold it so that no one resumes it meanwhile."""
    search, run = store.find_run(run_id)
    piece = "target" if run is search else "trial"
    search = store.whole_of(search)
    if run is not search:
        raise AutostackError(
            f"The run {run.info.run_id} is one {piece}. Only a whole search can be deleted: "
            f"this one's is {search.info.run_id}."
        )
    own, others = versions_of(store, search)
    if others:
        raise AutostackError(
            f"Version {others[0].version} of the registered model {others[0].name!r} uses the "
            f"files of the search {search.info.run_id}, so it is kept. Delete that version in "
            "MLflow first."
        )
    for version in own:
        roles = list(version.aliases)
        if version.current_stage in ("Staging", "Production"):
            roles.append(f"{version.current_stage} version")
        is_ours = layout.MODEL_ID in version.tags  # and not one that was registered by hand
        if roles and not (is_ours and StoredModel(store, search, version.tags).is_damaged()):
            raise AutostackError(
                f"The search {search.info.run_id} made the {roles[0]} of {version.name!r}, so it "
                "is kept. Give another version that place first, as with "
                "`autostack champion --version N`."
            )
    marker = Marker.claim_for(store.location, search)
    try:
        yield search, marker
    finally:
        if marker:
            marker.release()


def _show_another_search(store: Store, deleted: "Run") -> None:
    """Point the UI's prepared table at the latest search, if it was the deleted one's."""
    experiment_id = deleted.info.experiment_id
    latest = next(store.catalog.runs([experiment_id], {layout.FORMAT_TAG: None}), None)
    if latest and pages.shown_search(store, experiment_id) == deleted.info.run_id:
        pages.show_search(store, latest)


def _tagged(store: Store, search: "Run", tag: str) -> Iterator["Run"]:
    """List the runs that name the search in a tag, even those that were deleted in the UI."""
    from mlflow.entities import ViewType

    condition = f"tags.`{tag}` = '{search.info.run_id}'"
    return every(store.client.search_runs, [search.info.experiment_id], condition, ViewType.ALL)


def _bytes(repository: "ArtifactRepository", path: str | None = None) -> int:
    return sum(
        _bytes(repository, entry.path) if entry.is_dir else entry.file_size or 0
        for entry in repository.list_artifacts(path)
    )
