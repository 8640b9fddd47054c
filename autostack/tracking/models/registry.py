"""A name's versions in MLflow's registry, and the alias that marks the champion."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack.nesting.candidate import digest
from autostack.search.records import Result
from autostack.tracking.models.folder import check_round_trip, folder_bytes, save_model
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, every, unless_missing
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run
    from mlflow.entities.model_registry import ModelVersion

# Tags of a version. Its figures are its own, as resuming a search overwrites the run's.
FIGURE = "autostack."  # followed by a name in FIGURES
FIGURES = ("estimate", "estimate_low", "estimate_high", "latency_ms", "model_bytes")
THRESHOLD = "autostack.threshold"
VERDICT = "autostack.verdict"
IS_CHAMPION = "autostack.champion"  # on a search's run
MAX_DESCRIPTION_LENGTH = 5_000


@dataclass(frozen=True)
class Version:
    """What is on record of one version. A figure that is not is NaN."""

    name: str
    version: int
    champion: bool
    run_id: str
    created: str
    target: str | None
    rows: int | None
    metric: str | None
    estimate: float
    interval: tuple[float, float]
    latency_ms: float
    model_bytes: float
    threshold: float | None  # if the user set it
    verdict: str | None  # of its contest with the champion of the day


def read_version(store: Store, version: "ModelVersion", champion: bool) -> Version:
    run = version.run_id and unless_missing(store.client.get_run, version.run_id)
    params, metrics = (run.data.params, run.data.metrics) if run else ({}, {})
    estimate, low, high, latency_ms, model_bytes = (
        float(version.tags.get(FIGURE + name, metrics.get(name, math.nan))) for name in FIGURES
    )
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    return Version(
        name=version.name,
        version=int(version.version),
        champion=champion,
        run_id=version.run_id or "",
        created=created.isoformat(timespec="seconds"),
        target=params.get("target"),
        rows=int(params["rows"]) if "rows" in params else None,
        metric=params.get("metric"),
        estimate=estimate,
        interval=(low, high),
        latency_ms=latency_ms,
        model_bytes=model_bytes,
        threshold=float(version.tags[THRESHOLD]) if THRESHOLD in version.tags else None,
        verdict=version.tags.get(VERDICT),
    )


def add_version(
    store: Store, name: str, logged: "LoggedModel", tags: dict[str, Any], description: str
) -> "ModelVersion":
    client = store.client
    if not unless_missing(client.get_registered_model, name):
        client.create_registered_model(name)
    version = client.create_model_version(
        name,
        logged.artifact_location,
        logged.source_run_id,
        tags | {layout.MODEL_ID: logged.model_id},
        description=description[:MAX_DESCRIPTION_LENGTH],
        model_id=logged.model_id,
    )
    # Without this, the model's page says that it is not registered.
    link = json.dumps([{"name": name, "version": version.version}])
    client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": link})
    return version


def crown(store: Store, version: "ModelVersion") -> None:
    """Move the alias, and the mark on the search's run."""
    former = champion_of(store, version.name)
    store.client.set_registered_model_alias(version.name, layout.CHAMPION, version.version)
    for holder, mark in ((former, "false"), (version, "true")):
        run = holder and holder.run_id and unless_missing(store.client.get_run, holder.run_id)
        if run and run.info.lifecycle_stage == "active":
            store.client.set_tag(run.info.run_id, IS_CHAMPION, mark)


def log_model(
    store: Store, search: "Run", attempt: str, result: Result, folder: Path
) -> tuple["LoggedModel", int]:
    """Store the model by way of an empty folder, and check it. Returns it and its size."""
    from mlflow.entities import LoggedModelOutput

    client, run = store.client, search.info
    tags = {layout.ATTEMPT: attempt}
    logged = client.create_logged_model(run.experiment_id, "model", run.run_id, tags)
    try:
        save_model(result.model, logged, folder)
        store.artifacts(logged.artifact_location).log_artifacts(str(folder))
        # A copy even of a local folder, as MLflow cannot load from a path with a # in it.
        with TemporaryDirectory() as copy:
            stored = store.artifacts(logged.artifact_location).download_artifacts("", copy)
            check_round_trip(Path(stored), result.model, result.sample)
    except Exception:
        discard_model(store, logged)  # on a full disk, this is what frees it
        raise
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.run_id, [LoggedModelOutput(logged.model_id, 0)])
    return logged, folder_bytes(folder)


def register(
    store: Store, name: str, logged: "LoggedModel", result: Result, description: str
) -> tuple[int, bool, str]:
    """Add a version. Returns its number, whether it is the champion now, and why."""
    client, fingerprints = store.client, result.setup.fingerprints
    tags = {
        layout.ATTEMPT: logged.tags[layout.ATTEMPT],
        layout.MODEL_ID: logged.model_id,
        layout.SCORE: result.winner.score,
        layout.SCORED_ON: digest([fingerprints[key] for key in ("data", "folds", "metric")]),
    }
    with folder_lock(store.location, "registry"):
        if not unless_missing(client.get_registered_model, name):
            client.create_registered_model(name)
        version = client.create_model_version(
            name,
            logged.artifact_location,
            logged.source_run_id,
            tags,
            description=description,
            model_id=logged.model_id,
        )
        wins, why = _contest(version, champion_of(store, name), result)
        if wins:
            client.set_registered_model_alias(name, layout.CHAMPION, version.version)
    return int(version.version), wins, why


def _contest(new: "ModelVersion", old: "ModelVersion | None", result: Result) -> tuple[bool, str]:
    crowned = f"Version {new.version} is the champion"
    if old is None:
        return True, f"{crowned}."
    if old.run_id == new.run_id:
        return True, f"{crowned}: it continues the search that made the last one."
    if result.setup.derived_from:
        return True, f"{crowned}, in place of version {old.version}."
    if old.tags.get(layout.SCORED_ON) != new.tags[layout.SCORED_ON]:
        return True, f"{crowned}: version {old.version} was scored on other data, folds or metric."

    metric = result.setup.problem.metric
    ours, theirs = float(new.tags[layout.SCORE]), float(old.tags[layout.SCORE])
    scores = f"{metric.name} {ours:.5g} against {theirs:.5g} on the same folds"
    if metric.error(ours) < metric.error(theirs):
        return True, f"{crowned}: it beats version {old.version}, with {scores}."
    return False, (
        f"Version {old.version} stays the champion: version {new.version} is no better, "
        f"with {scores}."
    )


def champion_of(store: Store, name: str) -> "ModelVersion | None":
    registered = unless_missing(store.client.get_registered_model, name)
    if registered is None or layout.CHAMPION not in registered.aliases:
        return None
    return store.client.get_model_version(name, registered.aliases[layout.CHAMPION])


def models_of(store: Store, search: "Run") -> list["LoggedModel"]:
    condition = f"source_run_id = '{search.info.run_id}'"
    return list(every(store.client.search_logged_models, [search.info.experiment_id], condition))


def versions_of(store: Store, search: "Run") -> list["ModelVersion"]:
    found = every(store.client.search_model_versions, f"run_id = '{search.info.run_id}'")
    # Search results lack their aliases.
    return [store.client.get_model_version(version.name, version.version) for version in found]


def discard_model(store: Store, logged: "LoggedModel") -> None:
    store.delete_artifacts(logged.artifact_location)
    store.client.delete_logged_model(logged.model_id)


def discard_drafts(store: Store, search: "Run", final: "LoggedModel") -> None:
    """Remove the models and versions that the same attempt left when it was killed."""

    def is_draft(tags: dict[str, str], model_id: str | None) -> bool:
        return tags.get(layout.ATTEMPT) == final.tags[layout.ATTEMPT] and model_id != final.model_id

    for version in versions_of(store, search):
        if is_draft(version.tags, version.tags.get(layout.MODEL_ID)):
            store.client.delete_model_version(version.name, version.version)
    for logged in models_of(store, search):
        if is_draft(logged.tags, logged.model_id):
            discard_model(store, logged)
