"""A name's versions in MLflow's registry, and the alias that marks the champion."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from autostack.tracking.store import layout
from autostack.tracking.store.catalog import every, unless_missing
from autostack.tracking.store.client import Store

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run
    from mlflow.entities.model_registry import ModelVersion

# Tags of a version. Its figures are its own, as resuming a search overwrites the run's.
FIGURE = "autostack."  # followed by a name in FIGURES
FIGURES = ("estimate", "estimate_low", "estimate_high", "latency_ms", "model_bytes")
THRESHOLD = "autostack.threshold"
VERDICT = "autostack.verdict"
IS_CHAMPION = "autostack.champion"  # on a search's run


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


def read_version(store: Store, version: "ModelVersion") -> Version:
    run = version.run_id and unless_missing(store.client.get_run, version.run_id)
    params, metrics = (run.data.params, run.data.metrics) if run else ({}, {})
    estimate, low, high, latency_ms, model_bytes = (
        float(version.tags.get(FIGURE + name, metrics.get(name, math.nan))) for name in FIGURES
    )
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    return Version(
        name=version.name,
        version=int(version.version),
        champion=layout.CHAMPION in version.aliases,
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


def versions_named(store: Store, name: str) -> list["ModelVersion"]:
    """One by one, as search results lack their aliases and a filter cannot hold every name."""
    registered = unless_missing(store.client.get_registered_model, name)
    latest = registered.latest_versions if registered else []
    last = max((int(one.version) for one in latest), default=0)
    found = (unless_missing(store.client.get_model_version, name, str(n + 1)) for n in range(last))
    return list(filter(None, found))


def add_version(
    store: Store, name: str, logged: "LoggedModel", tags: dict[str, Any], description: str
) -> "ModelVersion":
    client = store.client
    find_model = partial(unless_missing, client.get_registered_model, name)
    if not find_model():
        store.once(lambda: client.create_registered_model(name), find_model)
    version = store.once(
        lambda: client.create_model_version(
            name,
            logged.artifact_location,
            logged.source_run_id,
            tags | {layout.MODEL_ID: logged.model_id},
            description=description[: layout.MAX_DESCRIPTION_LENGTH],
            model_id=logged.model_id,
        ),
        lambda: next(
            every(client.search_model_versions, f"tags.`{layout.MODEL_ID}` = '{logged.model_id}'"),
            None,
        ),
    )
    # Without this, the model's page says that it is not registered.
    link = json.dumps([{"name": name, "version": version.version}])
    client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": link})
    return version


def pin_figures(store: Store, search: "Run") -> None:
    """An earlier release's version has only the run's figures, which a resume will overwrite."""
    metrics = store.client.get_run(search.info.run_id).data.metrics
    for version in versions_of(store, search):
        for name, value in metrics.items():
            if name in FIGURES and FIGURE + name not in version.tags:
                store.client.set_model_version_tag(
                    version.name, version.version, FIGURE + name, value
                )


def crown(store: Store, version: "ModelVersion") -> None:
    """Move the alias, and the mark on the search's run."""
    former = champion_of(store, version.name)
    store.client.set_registered_model_alias(version.name, layout.CHAMPION, version.version)
    for holder, mark in ((former, "false"), (version, "true")):
        run = holder and holder.run_id and unless_missing(store.client.get_run, holder.run_id)
        if run and run.info.lifecycle_stage == "active":
            store.client.set_tag(run.info.run_id, IS_CHAMPION, mark)


def champion_of(store: Store, name: str) -> "ModelVersion | None":
    registered = unless_missing(store.client.get_registered_model, name)
    if registered is None or layout.CHAMPION not in registered.aliases:
        return None
    return store.client.get_model_version(name, registered.aliases[layout.CHAMPION])


def versions_of(store: Store, search: "Run") -> list["ModelVersion"]:
    found = every(store.client.search_model_versions, f"run_id = '{search.info.run_id}'")
    # Search results lack their aliases.
    return [store.client.get_model_version(version.name, version.version) for version in found]
