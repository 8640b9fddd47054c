"""A model's answers for a file: which columns they make, and whether the rows have drifted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError, Notice
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns
from autostack.table import predicting
from autostack.table.matrix import Matrix
from autostack.tracking import StoredModel
from autostack.tracking.migrations.service import load_in_service

EXPLAINED_AT_ONCE = 100  # rows; so that progress shows


@dataclass(frozen=True)
class Wanted:
    """What to write for each row."""

    column: str = "prediction"
    proba: bool = False
    threshold: float | None = None
    interval: float | None = None  # its coverage
    reasons: int = 0


def predict_file(
    stored: StoredModel,
    source: str | PathLike[str],
    out: str | PathLike[str],
    wanted: Wanted,
    *,
    id_columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> tuple[int, list[Notice]]:
    """Returns the number of rows, and the drift in all of them together."""
    plain = not wanted.reasons and wanted.interval is None
    model: Any = load_in_service(stored, only_predicts=plain)
    classifies, watch = hasattr(model, "predict_proba"), model.watch()
    if classifies and wanted.interval is not None:
        raise AutostackError("This model predicts classes, so it has --proba, and no --interval.")
    if not classifies and (wanted.proba or wanted.threshold is not None):
        raise AutostackError(
            "This model predicts numbers, so --proba and --threshold do not apply."
        )

    def answer(frame: pd.DataFrame) -> pd.DataFrame:
        X = model.encode(frame)
        predicted = model.predict_proba(X) if classifies else model.predict(X)[:, None]
        watch.add(X, predicted)
        prediction, columns = (_classes if classifies else _numbers)(model, X, predicted, wanted)
        if wanted.reasons:
            columns |= _reasons(model.explain(X), wanted.reasons)
        if wanted.column in columns or not wanted.column.strip():
            raise AutostackError(f"The predictions cannot be named {wanted.column!r} here.")
        return pd.DataFrame({wanted.column: prediction, **columns})

    rows = predicting.predict_file(
        answer,
        source,
        out,
        columns=model.required_columns_,
        id_columns=id_columns,
        sheet=sheet,
        encoding=encoding,
        batch_rows=EXPLAINED_AT_ONCE if wanted.reasons else predicting.BATCH_ROWS,
        progress=progress,
    )
    return rows, watch.findings()


Columns = dict[str, np.ndarray]


def _classes(
    model: Any, X: Matrix, chances: np.ndarray, wanted: Wanted
) -> tuple[np.ndarray, Columns]:
    names = [f"proba_{label}" for label in model.classes_]
    columns = dict(zip(names, chances.T, strict=True)) if wanted.proba else {}
    return model.decide(chances, wanted.threshold), columns


def _numbers(
    model: Any, X: Matrix, predicted: np.ndarray, wanted: Wanted
) -> tuple[np.ndarray, Columns]:
    columns: Columns = {}
    if wanted.interval is not None:
        ends = model.uncertainty_.interval(X, predicted[:, 0], wanted.interval)
        columns |= zip(INTERVAL_COLUMNS, ends.T, strict=True)
    if model.quantiles_:
        columns |= zip(quantile_columns(model), model.predict_quantiles(X).T, strict=True)
    return predicted[:, 0], columns


def _reasons(contributions: pd.DataFrame, count: int) -> Columns:
    """The columns that move each row's prediction most, up or down, and by how much."""
    values, names = contributions.to_numpy(), contributions.columns.to_numpy()
    largest = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    columns = {}
    for rank, chosen in enumerate(largest.T, start=1):
        columns[f"reason_{rank}"] = names[chosen]
        columns[f"contribution_{rank}"] = values[np.arange(len(values)), chosen]
    return columns
