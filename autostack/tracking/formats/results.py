"""The files that a search writes at its end."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from autostack.nesting.meta_features import meta_feature_frame
from autostack.search.leaderboard import leaderboard
from autostack.search.records import Result
from autostack.table.files.output import without_formulas
from autostack.tracking.formats.plain import to_data, write_json
from autostack.tracking.store import layout

HEAD_ROWS = 100
_NOT_IN_SUMMARY = {
    "setup",
    "trials",
    "model",
    "members",
    "predictions",
    "sample",
    "notices",
    "study",
}


def write_result(result: Result, report_html: str, folder: Path) -> None:
    winner, problem = result.winner, result.setup.problem
    summary = {"format": layout.FORMAT, "metric": problem.metric.name}
    write_json(summary | to_data(result, without=_NOT_IN_SUMMARY), folder / layout.RESULT_FILE)
    write_json(to_data(result.notices), folder / "notices.json")
    board = leaderboard(result.trials, problem.metric, winner.number)
    _write_csv(board, folder / "leaderboard.csv")
    (folder / layout.REPORT_FILE).write_text(report_html, encoding="utf-8")
    np.save(folder / layout.PREDICTIONS_FILE, result.predictions)
    if result.setup.name is not None:  # these hold row labels, and may hold columns
        members = [result.members[member.name] for member in winner.candidate.members]
        features = meta_feature_frame(problem, winner.candidate, members)
        write_parquet(features, folder / "meta_features.parquet")
        _write_csv(features.head(HEAD_ROWS), folder / "meta_features_head.csv")


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    if frame["row_id"].dtype == object:  # a Parquet column cannot mix numbers and text
        frame = frame.astype({"row_id": str})
    with path.open("wb") as file:
        frame.to_parquet(file, index=False)


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    def guarded(cells: pd.Series | pd.Index) -> list[str | None]:
        return without_formulas(pa.array(cells.astype("str"), pa.large_string()))[0].to_pylist()

    texts = {name: guarded(frame[name]) for name in frame.select_dtypes(["object", "str"])}
    frame.assign(**texts).to_csv(path, index=False, header=guarded(frame.columns))
