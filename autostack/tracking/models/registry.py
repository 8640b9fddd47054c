"""A name's versions in MLflow's model registry, and the alias that marks the champion."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.tracking.retrieval import is_named
from autostack.tracking.store import layout
from autostack.tracking.store.catalog import every, unless_missing
from autostack.tracking.store.store import Store, open_store

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run
    from mlflow.entities.model_registry import ModelVersion

# A version keeps its figures in tags of its own, because resuming a search overwrites the run's.
FIGURE_TAGS = {
    metric: f"autostack.{metric}"
    for metric in ("estimate", "estimate_low", "estimate_high", "latency_ms", "model_bytes")
}
THRESHOLD = "autostack.threshold"  # of a version, if the user set one
VERDICT = "autostack.verdict"  # of a version: its history with the alias
OF_TARGET = "autostack.target."  # followed by a position: the figures of one of several targets
IS_CHAMPION = "autostack.champion"  # of a search's run


@dataclass(frozen=True)
class Version:
    """What is on record of one version. A figure that is not on record is NaN."""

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
    verdict: str | None  # each time that it won, lost or was given the alias, the latest first
    # For each of several targets, its own values of some of the fields above.
    targets: list[dict[str, Any]] = field(default_factory=list)


def list_versions(name: str | None = None, tracking_uri: str | None = None) -> list[Version]:
    """List a name's versions, the oldest first. The default is the name searched last."""
    with open_store(tracking_uri) as store:
        name = name or store.last_name()
        store.last_search(name)  # which refuses an unknown name, and suggests another
        name = layout.registered_name(name)
        registered = unless_missing(store.client.get_registered_model, name)
        if registered is None or not registered.latest_versions:
            raise AutostackError(f"{name!r} has no version, as none of its searches has finished.")
        # They are fetched one by one, because the results of a search lack their aliases.
        last = max(int(version.version) for version in registered.latest_versions)
        numbers = map(str, range(1, last + 1))
        found = (unless_missing(store.client.get_model_version, name, n) for n in numbers)
        return [read_version(store, version) for version in found if version]


def read_version(store: Store, version: "ModelVersion") -> Version:
    """Gather a version's record from its tags and from the run that made it."""
    run = _run_of(store, version)
    params, metrics = (run.data.params, run.data.metrics) if run else ({}, {})
    estimate, low, high, latency_ms, model_bytes = (
        float(version.tags.get(tag, metrics.get(metric, math.nan)))
        for metric, tag in FIGURE_TAGS.items()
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
        targets=figures_by_target(version.tags),
    )


def figures_by_target(tags: dict[str, str]) -> list[dict[str, Any]]:
    """Read the figures of each target from a version's tags. A version of one target has none."""
    count = sum(key.startswith(OF_TARGET) for key in tags)
    return [json.loads(tags[f"{OF_TARGET}{position}"]) for position in range(count)]


def thresholds_of(tags: dict[str, str]) -> dict[str | None, float]:
    """Return the user's thresholds of a version by target, or under None if it has only one."""
    if THRESHOLD in tags:
        return {None: float(tags[THRESHOLD])}
    figures = figures_by_target(tags)
    return {one["target"]: one["threshold"] for one in figures if one["threshold"] is not None}


def _run_of(store: Store, version: "ModelVersion") -> "Run | None":
    return unless_missing(store.client.get_run, version.run_id) if version.run_id else None


def champion_of(store: Store, name: str) -> "ModelVersion | None":
    """Return the version that has the alias, if one does."""
    number = store.catalog.champion(name)
    return None if number is None else store.client.get_model_version(name, str(number))


def versions_of(store: Store, search: "Run") -> tuple[list["ModelVersion"], list["ModelVersion"]]:
    """Return the versions of a search's models: those of its own name, and all others.

    Someone may have registered or copied one of the models under another name, and that version
    names the same run.
    """
    name = search.data.tags.get(layout.NAME)
    own, others = [], []
    for found in every(store.client.search_model_versions, f"run_id = '{search.info.run_id}'"):
        if name is not None and found.name == layout.registered_name(name):
            own.append(store.client.get_model_version(found.name, found.version))  # with aliases
        else:
            others.append(found)
    return own, others


def check_name_is_free(store: Store, name: str) -> None:
    """Refuse a name whose registered model is another name's, or was not made by autostack."""
    registered_name = layout.registered_name(name)
    searches = list(store.searches_named(name))
    if searches and not any(is_named(search, name) for search in searches):
        raise AutostackError(
            f"The names {name!r} and {searches[0].data.tags[layout.NAME]!r} would share the "
            f"registered model {registered_name!r}. Give the search another name."
        )
    registered = unless_missing(store.client.get_registered_model, registered_name)
    versions = registered.latest_versions if registered else []
    if versions and not searches and not any(layout.ATTEMPT in each.tags for each in versions):
        raise AutostackError(
            f"{store.location} has a model named {name!r} that autostack did not make. "
            "Give the search another name."
        )


def add_version(
    store: Store, name: str, logged: "LoggedModel", tags: dict[str, Any], description: str
) -> "ModelVersion":
    """Register a logged model as the next version of a name."""
    client = store.client
    find_model = partial(unless_missing, client.get_registered_model, name)
    if not find_model():
        store.ensure(lambda: client.create_registered_model(name), find_model)
    same_model = f"tags.`{layout.MODEL_ID}` = '{logged.model_id}'"
    version = store.once(
        lambda: client.create_model_version(
            name,
            logged.artifact_location,
            logged.source_run_id,
            tags | {layout.MODEL_ID: logged.model_id},
            description=description[: layout.MAX_DESCRIPTION_LENGTH],
            model_id=logged.model_id,
        ),
        lambda: next(every(client.search_model_versions, same_model), None),
    )
    # Without this tag, the model's page says that it is not registered.
    link = json.dumps([{"name": name, "version": version.version}])
    client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": link})
    return version


def pin_figures(store: Store, search: "Run") -> None:
    """Copy a run's figures to the versions that lack their own, before a resume replaces them."""
    metrics = store.client.get_run(search.info.run_id).data.metrics
    own, _ = versions_of(store, search)
    for version in own:
        for metric, tag in FIGURE_TAGS.items():
            if metric in metrics and tag not in version.tags:
                value = metrics[metric]
                store.client.set_model_version_tag(version.name, version.version, tag, value)


def crown(store: Store, version: "ModelVersion", event: str) -> None:
    """Move the alias to a version, and record the move on both versions and on their runs."""
    former = champion_of(store, version.name)
    store.client.set_registered_model_alias(version.name, layout.CHAMPION, version.version)
    record_event(store, version, event)
    if former is not None:
        record_event(store, former, f"Replaced by version {version.version} on {now()}.")
    for holder, mark in ((former, "false"), (version, "true")):
        run = _run_of(store, holder) if holder else None
        if run and run.info.lifecycle_stage == "active":
            store.client.set_tag(run.info.run_id, IS_CHAMPION, mark)


def record_event(store: Store, version: "ModelVersion", event: str) -> None:
    """Put a sentence at the head of a version's history, in the past tense to keep it true."""
    history = f"{event} {version.tags.get(VERDICT, '')}".strip()
    history = history.replace(" is the champion", " became the champion")
    history = history.replace(" stays the champion", " stayed the champion")
    store.client.set_model_version_tag(
        version.name, version.version, VERDICT, history[: layout.MAX_DESCRIPTION_LENGTH]
    )


def now() -> str:
    """Return the date and time for a version's history."""
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
