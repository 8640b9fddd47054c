"""The table that `autostack ui` opens on: the last search and its trials, the winner first.

Left alone, MLflow's UI folds the trials away and shows no metric or param.
"""

from autostack.tracking.store import layout

# The metric that the table is sorted by: the search, then its winner, then the others by score.
PLACE = "place"
KEY = "last-search"
TAG = f"mlflow.sharedViewState.{KEY}"  # of the experiment; the UI's Share button writes the like

_RUN_NAME = "tags.`mlflow.runName`"
_COLUMNS = [
    "metrics.`score`",
    "tags.`autostack.champion`",
    "attributes.`Models`",
    "metrics.`latency_ms`",
    "params.`meta_learner`",
    "params.`n_members`",
    "params.`use_probas`",
    "params.`passthrough`",
]


def view_state(run_id: str) -> str:
    state = {
        # Under a filter, the UI lists child runs without folding them.
        "searchFilter": f"tags.`{layout.SEARCH}` = '{run_id}'",
        "orderByKey": f"metrics.`{PLACE}`",
        "orderByAsc": True,
        "selectedColumns": _COLUMNS,
        "columnOrder": [_RUN_NAME, *_COLUMNS],
    }
    return layout.to_json(state)
