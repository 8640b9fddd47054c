"""A model's evaluations: one run, in which each is a step, so that MLflow plots them."""

import json
import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack.tracking.models.stored_model import StoredModel
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, open_store
from autostack.tracking.store.markers import folder_lock

if TYPE_CHECKING:
    from mlflow.entities import Run
    from sklearn.utils import Bunch

EVALUATES = "autostack.evaluates"  # the model's id
PREFIX = "evaluation/"


def log_evaluation(
    model: StoredModel, result: "Bunch", source: str, tracking_uri: str | None = None
) -> None:
    """Add what `model.evaluate` returned for the table named `source`."""
    from mlflow.entities import Metric

    with open_store(tracking_uri, write=True) as store, folder_lock(store.location, "evaluations"):
        run = _run_of(store, model)
        run_id, now = run.info.run_id, int(time.time() * 1000)
        step = 1 + len(store.client.get_metric_history(run_id, PREFIX + "rows"))
        figures = [
            Metric(PREFIX + name, value, now, step, model_id=model.model_id)
            for name, value in _figures(result).items()
            if math.isfinite(value)
        ]
        store.client.log_batch(run_id, figures, synchronous=True)
        with TemporaryDirectory() as folder:
            file = Path(folder, f"{step:04}-{layout.legal_key(Path(source).stem)}.json")
            # JSON has no NaN, which is how an undefined score comes.
            plain = json.loads(layout.to_json(result), parse_constant=lambda _: None)
            file.write_text(layout.to_json({"source": source, **plain}, indent=2), "utf-8")
            store.files(run).log_artifact(str(file))
        store.client.set_terminated(run_id)


def _run_of(store: Store, model: StoredModel) -> "Run":
    if found := next(store.catalog.runs([model.experiment_id], {EVALUATES: model.model_id}), None):
        return found
    which = f"version {model.version}" if model.version else f"run {model.run_id[:8]}"
    tags = {EVALUATES: model.model_id, layout.EVALUATED_SEARCH: model.run_id}
    return store.create_run(model.experiment_id, f"evaluations of {which}", tags)


def _figures(result: "Bunch") -> dict[str, Any]:
    low, high = result.interval or (math.nan, math.nan)
    return {
        "score": result.score,
        "score_low": low,
        "score_high": high,
        "estimate": result.estimate.score if result.estimate else math.nan,
        "rows": result.rows,
        "drift_findings": len(result.drift),
        **result.metrics,
    }
