"""The artifacts of a search's run, written and read."""

import json
import pickle
import platform
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import cloudpickle
import pandas as pd

import autostack
from autostack.errors import AutostackError, Notice
from autostack.nesting.meta_features import meta_feature_frame
from autostack.search.leaderboard import leaderboard
from autostack.search.records import Result, Setup
from autostack.tracking.store import layout
from autostack.tracking.store.layout import to_json

HEAD_ROWS = 100
_LIBRARIES = "catboost lightgbm mlflow numpy optuna pandas scikit-learn scipy xgboost xgboost-cpu"


def write_setup(setup: Setup, folder: Path) -> None:
    problem, data = setup.problem, setup.problem.data
    facts = {key: value for key, value in vars(setup).items() if key != "problem"}
    _write_json(
        {"format": layout.FORMAT, "versions": _versions(), "setup": facts},
        folder / layout.SETUP_FILE,
    )
    with (folder / layout.PROBLEM_FILE).open("wb") as file:
        cloudpickle.dump(problem, file)
    folds = {"row_id": data.row_ids, "fold": problem.plan.fold, "held_out": problem.held_out}
    _write_parquet(pd.DataFrame(folds), folder / "folds.parquet")
    _write_json([asdict(column) for column in data.encoder.columns_], folder / "columns.json")
    _write_notices(list(data.notices), folder)


def read_setup(setup_file: Path, problem_file: Path) -> Setup:
    facts = json.loads(setup_file.read_text(encoding="utf-8"))
    with problem_file.open("rb") as file:
        try:
            return Setup(**facts["setup"], problem=pickle.load(file))
        except Exception as error:
            versions = ", ".join(f"{name} {v}" for name, v in facts["versions"].items())
            raise AutostackError(
                f"The search's table cannot be loaded ({error!r}). It was stored with {versions}."
            ) from error


def write_result(result: Result, report_html: str, folder: Path) -> None:
    winner, problem = result.winner, result.setup.problem
    summary = {
        "format": layout.FORMAT,
        "metric": problem.metric.name,
        "winner": asdict(winner),
        "estimate": asdict(result.estimate),
        "test": result.test and asdict(result.test),
        "best_single": result.best_single,
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "stopped_by": result.stopped_by,
    }
    _write_json(summary, folder / "result.json")
    _write_notices(result.notices, folder)
    _write_csv(
        leaderboard(result.trials, problem.metric, winner.number), folder / "leaderboard.csv"
    )
    (folder / layout.REPORT_FILE).write_text(report_html, encoding="utf-8")

    members = [result.members[member.name] for member in winner.candidate.members]
    features = meta_feature_frame(problem, winner.candidate, members)
    _write_parquet(features, folder / "meta_features.parquet")
    _write_csv(features.head(HEAD_ROWS), folder / "meta_features_head.csv")


def _write_notices(notices: list[Notice], folder: Path) -> None:
    _write_json([asdict(notice) for notice in notices], folder / "notices.json")


def _write_json(value: object, path: Path) -> None:
    path.write_text(to_json(value, indent=2), encoding="utf-8")


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    if frame["row_id"].dtype == object:  # a Parquet column cannot mix numbers and text
        frame = frame.astype({"row_id": str})
    with path.open("wb") as file:
        frame.to_parquet(file, index=False)


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    texts = {name: frame[name].map(guarded) for name in frame.select_dtypes(["object", "str"])}
    frame.assign(**texts).rename(columns=guarded).to_csv(path, index=False)


def _versions() -> dict[str, str]:
    installed = {
        name: found.version
        for name in _LIBRARIES.split()
        for found in metadata.distributions(name=name)
    }
    return {"autostack": autostack.__version__, "python": platform.python_version(), **installed}
