"""Log a model's evaluations to one run, in which each is a step, so that MLflow plots them."""

import json
import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from autostack import formatting
from autostack.tracking.runs import pages
from autostack.tracking.store import layout
from autostack.tracking.store.markers import folder_lock
from autostack.tracking.store.store import Store, open_store

if TYPE_CHECKING:
    from mlflow.entities import Run
    from sklearn.utils import Bunch

    from autostack.tracking import StoredModel

PREFIX = "evaluation/"
EVALUATED_TARGET = "autostack.evaluated_target"  # a tag of the run, if the model has several


def log_evaluation(
    model: "StoredModel", result: "Bunch", source: str, tracking_uri: str | None = None
) -> None:
    """Add an evaluation to the run "evaluations of version N", which is created if need be.

    The figures become one more step of the model's metrics ``evaluation/score``,
    ``evaluation/roc_auc`` and so on. The whole result is kept as a JSON file, and the run's
    description gains a row with the table's name and the verdict. Each of several targets has its
    own run, and metrics such as ``evaluation/TARGET/score``.

    Parameters
    ----------
    model : StoredModel
        The model that was evaluated.
    result : Bunch
        What its `evaluate` returned.
    source : str
        The name of the table's file.
    tracking_uri : str, optional
        The model's store.
    """
    with open_store(tracking_uri, write=True) as store, folder_lock(store.location, "evaluations"):
        target = result.target if model.search.parts else None
        run = _evaluations_run(store, model, target)
        prefix = PREFIX if target is None else f"{PREFIX}{layout.legal_key(target)}/"
        run_id = run.info.run_id
        step = 1 + len(store.client.get_metric_history(run_id, prefix + "rows"))
        figures = [
            (prefix + name, value, step)
            for name, value in _figures(result).items()
            if value is not None and math.isfinite(value)
        ]
        store.log(run_id, metrics=figures, model_id=model.model_id)
        with TemporaryDirectory() as folder:
            file = Path(folder, f"{step:04}-{layout.legal_key(Path(source).stem)}.json")
            # JSON has no NaN, which is how an undefined score comes.
            plain = json.loads(layout.to_json(result), parse_constant=lambda _: None)
            file.write_text(layout.to_json({"source": source, **plain}, indent=2), "utf-8")
            store.files(run).log_artifact(str(file))

        earlier = run.data.tags.get(layout.DESCRIPTION, "")
        tags = {
            layout.DESCRIPTION: _describe(result, source, step, earlier),
            layout.SEARCH: pages.shown_search(store, model.experiment_id) or model.run_id,
        }
        for_table = [("score", result.score, step), (pages.PLACE, pages.EVALUATIONS_PLACE, 0)]
        store.log(run_id, metrics=for_table, tags=tags)
        store.client.set_terminated(run_id)


def _evaluations_run(store: Store, model: "StoredModel", target: str | None) -> "Run":
    for run in store.catalog.runs([model.experiment_id], {layout.EVALUATES: model.model_id}):
        if run.data.tags.get(EVALUATED_TARGET) == target:
            return run
    which = f"version {model.version}" if model.version else f"run {model.run_id[:8]}"
    tags = {layout.EVALUATES: model.model_id, layout.EVALUATED_SEARCH: model.run_id}
    if target is not None:
        which, tags[EVALUATED_TARGET] = f"{which} for {target}", target
    return store.create_run(model.experiment_id, f"evaluations of {which}", tags)


def _figures(result: "Bunch") -> dict[str, float | None]:
    low, high = result.interval or (None, None)
    return {
        "score": result.score,
        "score_low": low,
        "score_high": high,
        "estimate": result.estimate.score if result.estimate else None,
        "rows": result.rows,
        "drift_findings": len(result.drift),
        **result.metrics,
    }


def _describe(result: "Bunch", source: str, step: int, earlier: str) -> str:
    """Put a row for this evaluation on top of the table in the run's earlier description.

    A tag's length is limited, so the oldest rows are the ones that are cut off.
    """
    title = "The model's scores on new tables, the latest first. Each is also a file of this run."
    columns = "step", "table", "rows", pages.as_text(result.metric), "against the estimate", "drift"
    row = pages.table_row(
        str(step),
        pages.as_text(Path(source).name),
        f"{result.rows:,}",
        formatting.number(result.score),
        result.verdict or "no verdict",
        formatting.count(len(result.drift), "finding"),
    )
    earlier_rows = earlier.partition("---|\n")[2]
    return "\n".join([title, "", pages.table_header(*columns), row, earlier_rows]).rstrip()
