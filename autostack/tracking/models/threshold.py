"""The decision threshold that a user sets on a stored model.

A stored model never changes, so setting a threshold registers a copy as a new version. The value
is kept in the copy's `model.json`, from which the loader applies it, and in a tag of the version,
from which later models of the name inherit it.
"""

import math
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.search.records import Setup
from autostack.table import names
from autostack.tracking import old_models
from autostack.tracking.models import loader, registry
from autostack.tracking.models.comparison import have_same_target
from autostack.tracking.models.logged import describe_version, new_model
from autostack.tracking.models.registry import THRESHOLD
from autostack.tracking.retrieval import StoredModel
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store import layout
from autostack.tracking.store.location import Location
from autostack.tracking.store.markers import folder_lock
from autostack.tracking.store.store import Store, StoreError, open_store

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel
    from mlflow.entities.model_registry import ModelVersion


def store_threshold(
    model: StoredModel, threshold: float, tracking_uri: str | None = None, target: str | None = None
) -> tuple[int, bool]:
    """Register a copy of a model with this threshold. It is the champion if the model was.

    A model of several targets gets it for `target`. Return the copy's version, and
    whether it is the champion.
    """
    if model.name is None:
        raise AutostackError(
            f"The search {model.run_id} has no name, so it has no versions to add one to. "
            "Pass a name to `fit`, or the threshold to `predict`."
        )
    name = layout.registered_name(model.name)
    tags = {key: value for key, value in model.tags.items() if key != registry.VERDICT}
    tags.setdefault(layout.COPY_OF, model.model_id)
    # If the metric scores decisions, the search's estimate was of another threshold.
    loses_estimate = model.search.parts.get(str(target), model.search).metric.on_labels
    saved: Any = threshold
    if model.search.parts:
        position = model.targets.index(str(target))
        figures = registry.figures_by_target(tags)[position] | {"threshold": threshold}
        if loses_estimate:
            figures |= {"estimate": math.nan, "interval": (math.nan, math.nan)}
        tags[f"{registry.OF_TARGET}{position}"] = layout.to_json(figures)
        saved = registry.thresholds_of(tags)
    else:
        tags[THRESHOLD] = repr(threshold)
        if loses_estimate:
            for figure in ("estimate", "estimate_low", "estimate_high"):
                tags[registry.FIGURE_TAGS[figure]] = "nan"
    origin = f"Version {model.version}" if model.version else f"The model of {model.run_id}"
    description = f"{origin}, with the threshold {threshold:g}{_for(target)}."

    with open_store(tracking_uri, write=True) as store:
        logged = _log_copy(store, model, saved)
        with folder_lock(store.location, "registry"):
            succeeds = model.version is not None and store.catalog.champion(name) == model.version
            version = registry.add_version(store, name, logged, tags, description)
            if succeeds:
                registry.crown(store, version, f"{description} It became the champion.")
            else:
                registry.record_event(store, version, description)
        describe_version(store, logged, name, int(version.version), description)
    return int(version.version), succeeds


def _for(target: str | None) -> str:
    return "" if target is None else f" for {target!r}"


def _log_copy(store: Store, model: StoredModel, threshold: Any) -> "LoggedModel":
    """Store the model's files again, with the threshold, or one by target, in `model.json`."""
    from mlflow.models import Model

    with model.folder() as original, TemporaryDirectory() as scratch:
        facts = loader.read_facts(original)
        if old_models.is_before_format_3(facts):
            raise AutostackError(
                f"A model of autostack {facts['autostack']} would lose its threshold when "
                f"exported. Fit it afresh with `autostack promote {model.run_id}`, then set it."
            )
        copy, skipped = Path(scratch, "model"), shutil.ignore_patterns("__pycache__")
        shutil.copytree(original, copy, ignore=skipped, copy_function=shutil.copyfile)
        facts["threshold"] = threshold
        (copy / loader.FACTS_FILE).write_text(layout.to_json(facts, indent=2), "utf-8")
        with new_model(store, store.client.get_run(model.run_id), {}) as logged:
            header = Model.load(copy)
            header.model_id = logged.model_id
            header.save(copy / "MLmodel")
            store.files(logged).log_artifacts(str(copy))
    return logged


def inherited_threshold(
    setup: Setup, origin: StoredSearch | None, tracking_uri: str | None
) -> float | None:
    """Find the user's threshold that a new model of this name should have.

    It is the champion's, or else that of `origin`, the search that is refitted or promoted. A
    version that the user named by its number comes first. A threshold applies only to the same
    target and positive class. A failure of the store is raised, so that it cannot cost a threshold.
    """
    data, database = setup.problem.data, Location.of(tracking_uri).database
    if setup.name is None or data.task.positive is None or (database and not database.exists()):
        return None
    name = layout.registered_name(setup.name)
    with open_store(tracking_uri) as store:
        numbers = [store.catalog.champion(name)]
        if origin is not None:
            numbers.insert(0 if origin.by_version else 1, origin.version)
        for number in filter(None, numbers):
            version = store.catalog.version(name, number)
            thresholds = registry.thresholds_of(version.tags) if version else {}
            target = names.match([data.target], list(filter(None, thresholds))).get(data.target)
            if target not in thresholds:
                continue
            try:
                search = StoredModel.of_version(store, name, number).search
                earlier = (search.part(target) if target else search).setup.problem.data
            except StoreError:
                raise
            except AutostackError:  # its search is damaged, and the verdict will name the loss
                continue
            has_same_positive = str(earlier.task.positive_label) == str(data.task.positive_label)
            if has_same_positive and have_same_target(earlier, data):
                return thresholds[target]
    return None


def describe_lost_threshold(old: "ModelVersion", new: "ModelVersion") -> str:
    """Say that the alias has left a user's threshold behind. Return "" if it has not."""
    kept = registry.thresholds_of(new.tags)
    for target, threshold in registry.thresholds_of(old.tags).items():
        if kept.get(target) != threshold:
            command = ["autostack", "threshold", "--name", new.name, "--set", repr(threshold)]
            command += [] if target is None else ["--target", target]
            return (
                f"The threshold of {threshold} that you set{_for(target)} on version "
                f"{old.version} no longer applies. To set it again: {shlex.join(command)}"
            )
    return ""
