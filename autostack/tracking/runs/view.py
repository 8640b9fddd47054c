"""The table that `autostack ui` opens on: the last search and its trials, best first.

Left alone, MLflow's UI folds the trials away and shows no metric or param.
"""

from autostack.tracking.store import layout

KEY = "last-search"
TAG = f"mlflow.sharedViewState.{KEY}"  # of the experiment; the UI's Share button writes the like

_RUN_NAME = "tags.`mlflow.runName`"
_COLUMNS = [
    "metrics.`score`",
    "attributes.`Models`",
    "metrics.`latency_ms`",
    "params.`meta_learner`",
    "params.`n_members`",
    "params.`use_probas`",
    "params.`passthrough`",
]


def view_state(run_id: str, greater_is_better: bool) -> str:
    state = {
        # Under a filter, the UI lists child runs without folding them.
        "searchFilter": f"tags.`{layout.SEARCH}` = '{run_id}'",
        "orderByKey": "metrics.`score`",
        "orderByAsc": not greater_is_better,
        "selectedColumns": _COLUMNS,
        "columnOrder": [_RUN_NAME, *_COLUMNS],
    }
    return layout.to_json(state)
