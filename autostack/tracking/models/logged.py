"""A search's model as one of MLflow's logged models, which holds the files of a version."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack.model.meta_learners import get_meta_learner
from autostack.tracking.models.folder import check_round_trip, folder_bytes, save_model
from autostack.tracking.models.registry import versions_of
from autostack.tracking.store import layout
from autostack.tracking.store.catalog import every
from autostack.tracking.store.markers import Marker
from autostack.tracking.store.store import Store

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run

    from autostack.search.records import Result


def row_keepers(result: "Result") -> list[str]:
    """Name the parts of a model that hold training rows."""
    members = result.model.stack_.named_members_
    names = [name for name, member in members.items() if member.keeps_rows]
    if get_meta_learner(result.served.meta_learner).keeps_rows:
        names.append("the meta-learner")
    step = result.model.stack_.encoder_.step_
    if step is not None and step.learns:
        names.append("the preprocessor")
    if result.model.repeats_ is not None:
        names.append("the labels of repeated rows")
    return names


@contextmanager
def new_model(store: Store, run: "Run", tags: dict[str, str]) -> Iterator["LoggedModel"]:
    """Start a logged model of a run. It is ready once the block ends, or is gone if that fails."""
    client, experiment, request = store.client, run.info.experiment_id, secrets.token_hex(8)
    tags, same = tags | {layout.REQUEST: request}, f"tags.`{layout.REQUEST}` = '{request}'"
    logged = store.once(
        lambda: client.create_logged_model(experiment, "model", run.info.run_id, tags),
        lambda: next(iter(client.search_logged_models([experiment], same)), None),
    )
    try:
        yield logged
    except (Exception, KeyboardInterrupt):
        discard_model(store, logged)  # on a full disk, this is what frees the space
        raise
    client.finalize_logged_model(logged.model_id, "READY")


def log_model(
    store: Store, search: "Run", attempt: Marker, model: Any, results: Sequence["Result"]
) -> tuple["LoggedModel", int]:
    """Store a search's model, and check that it loads back. Return it and its size in bytes."""
    from mlflow.entities import LoggedModelOutput

    client, run_id = store.client, search.info.run_id
    keepers = list(dict.fromkeys(name for result in results for name in row_keepers(result)))
    with new_model(store, search, {layout.ATTEMPT: attempt.token}) as logged:
        with TemporaryDirectory(dir=attempt.folder) as folder:
            save_model(model, logged, Path(folder), keepers)
            store.files(logged).log_artifacts(folder)
            size = folder_bytes(Path(folder))
        # Even a local folder is copied, because MLflow cannot load from a path with a # in it.
        with TemporaryDirectory() as copy:
            stored = store.files(logged).download_artifacts("", copy)
            check_round_trip(Path(stored), model, results[0].sample)
    store.once(
        lambda: client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)]),
        lambda: _is_output(logged, client.get_run(run_id)),
    )
    return logged, size


def _is_output(logged: "LoggedModel", run: "Run") -> bool:
    outputs = run.outputs.model_outputs if run.outputs else []
    return any(output.model_id == logged.model_id for output in outputs)


def describe_version(
    store: Store, logged: "LoggedModel", name: str, version: int, summary: str
) -> str:
    """Put the summary, and code that loads the model, on its two pages. Return their text."""
    store_uri, model_uri = store.location.public_uri, f"models:/{name}/{version}"
    # The code is an indented block, in which no part of the name is read as markup.
    loading = (
        "\n\nTo load it, in either way (with no `version`, you get the champion):\n\n"
        "    import autostack\n"
        f"    model = autostack.load_best({name!r}, version={version}, tracking_uri={store_uri!r})"
        "\n\n    import mlflow\n"
        f"    mlflow.set_tracking_uri({store_uri!r})\n"
        f"    model = mlflow.pyfunc.load_model({model_uri!r})"
    )
    page = summary[: layout.MAX_DESCRIPTION_LENGTH - len(loading)] + loading
    store.client.update_model_version(name, str(version), page)
    store.client.set_logged_model_tags(logged.model_id, {layout.DESCRIPTION: page})
    return page


def models_of(store: Store, search: "Run") -> list["LoggedModel"]:
    """List the models that a search has logged, with the copies that have a threshold."""
    condition = f"source_run_id = '{search.info.run_id}'"
    return list(every(store.client.search_logged_models, [search.info.experiment_id], condition))


def discard_model(store: Store, logged: "LoggedModel") -> None:
    """Remove a logged model and its files."""
    store.delete_files(logged)
    store.client.delete_logged_model(logged.model_id)


def discard_drafts(store: Store, search: "Run", final: "LoggedModel") -> None:
    """Remove the models and versions that the same attempt left when it was killed."""
    own, others = versions_of(store, search)
    kept = {final.model_id, *(version.tags.get(layout.MODEL_ID) for version in others)}

    def is_draft(tags: dict[str, str], model_id: str | None) -> bool:
        return tags.get(layout.ATTEMPT) == final.tags[layout.ATTEMPT] and model_id not in kept

    for version in own:
        if is_draft(version.tags, version.tags.get(layout.MODEL_ID)):
            store.client.delete_model_version(version.name, version.version)
    for logged in models_of(store, search):
        if is_draft(logged.tags, logged.model_id):
            discard_model(store, logged)
