"""A stored model never changes, so another threshold makes another version."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from autostack.errors import AutostackError
from autostack.tracking import old_models
from autostack.tracking.models import loader, registry
from autostack.tracking.models.logged import describe_version, discard_model
from autostack.tracking.models.stored_model import StoredModel
from autostack.tracking.store import layout
from autostack.tracking.store.client import open_store
from autostack.tracking.store.markers import folder_lock


def store_threshold(
    model: StoredModel, threshold: float, tracking_uri: str | None = None
) -> tuple[int, bool]:
    """Register a copy of a model with this threshold. It is the champion if the model was.

    Returns its version, and whether it is the champion.
    """
    from mlflow.models import Model as Header

    if model.name is None:
        raise AutostackError(
            f"The search {model.run_id} has no name, so it has no versions to add one to. "
            "Give the estimator a name=, or pass the threshold to `predict`."
        )
    name = layout.registered_name(model.name)
    tags = {key: value for key, value in model.tags.items() if key != registry.VERDICT}
    tags[registry.THRESHOLD] = repr(threshold)
    tags.setdefault(layout.COPY_OF, model.model_id)
    if model.search.metric.on_labels:  # then the search's estimate was of another threshold
        tags |= {registry.FIGURE + f"estimate{end}": "nan" for end in ("", "_low", "_high")}

    with (
        open_store(tracking_uri, write=True) as store,
        model.folder() as original,
        TemporaryDirectory() as draft,
    ):
        facts = loader.read_facts(original)
        if old_models.is_before_format_3(facts):
            raise AutostackError(
                f"A model of autostack {facts['autostack']} would lose its threshold when "
                f"exported. Fit it afresh with `autostack promote {model.run_id}`, then set it."
            )
        logged = store.create_logged_model(store.client.get_run(model.run_id), {})
        try:
            copy = Path(draft, "model")
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(original, copy, ignore=skipped, copy_function=shutil.copyfile)
            facts["threshold"] = threshold
            (copy / loader.FACTS_FILE).write_text(layout.to_json(facts, indent=2), "utf-8")
            header = Header.load(copy)
            header.model_id = logged.model_id
            header.save(copy / "MLmodel")
            store.files(logged).log_artifacts(str(copy))
        except BaseException:
            discard_model(store, logged)
            raise
        store.client.finalize_logged_model(logged.model_id, "READY")

        origin = f"Version {model.version}" if model.version else f"The model of {model.run_id}"
        description = f"{origin}, with the threshold {threshold:g}."
        with folder_lock(store.location, "registry"):
            champion = registry.champion_of(store, name)
            succeeds = champion is not None and int(champion.version) == model.version
            version = registry.add_version(store, name, logged, tags, description)
            if succeeds:
                registry.crown(store, version)
        number = int(version.version)
        describe_version(store, logged, name, number, description)
    return number, succeeds
