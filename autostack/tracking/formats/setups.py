"""The files that a search writes before its first trial."""

import platform
from base64 import b64encode
from importlib import metadata
from pathlib import Path

import cloudpickle
import pandas as pd

import autostack
from autostack.search.records import Setup
from autostack.space.schema import Space
from autostack.tracking.formats.plain import to_data, write_arrays, write_json
from autostack.tracking.formats.problems import problem_to_data, without_table
from autostack.tracking.formats.results import write_parquet
from autostack.tracking.store import layout

_LIBRARIES = "catboost lightgbm mlflow numpy optuna pandas scikit-learn scipy xgboost xgboost-cpu"


def write_setup(setup: Setup, folder: Path) -> None:
    """A search with no name stores nothing of its table."""
    problem = without_table(setup.problem) if setup.name is None else setup.problem
    facts = {
        "format": layout.FORMAT,
        "versions": _versions(),
        "setup": to_data(setup, without={"problem"}),
        "task": problem.task.kind,
        "metric": problem.metric.to_dict(),
        "estimators": {
            name: b64encode(name.pickled).decode()
            for name in Space.model_validate(setup.space).estimators
        },
    }
    write_json(facts, folder / layout.SETUP_FILE)
    write_arrays(problem_to_data(problem), folder / layout.PROBLEM_FILE)
    if problem.metric.scorer is not None:
        (folder / layout.SCORER_FILE).write_bytes(cloudpickle.dumps(problem.metric.scorer))

    # For people. We do not read these back.
    data = problem.data
    folds = {"row_id": data.row_ids, "fold": problem.plan.fold, "held_out": problem.held_out}
    write_parquet(pd.DataFrame(folds), folder / "folds.parquet")
    if setup.name is not None:
        write_json(to_data(data.encoder.columns_), folder / "columns.json")
        write_json(to_data(data.notices), folder / "notices.json")


def _versions() -> dict[str, str]:
    installed = {
        name: found.version
        for name in _LIBRARIES.split()
        for found in metadata.distributions(name=name)
    }
    return {"autostack": autostack.__version__, "python": platform.python_version(), **installed}
