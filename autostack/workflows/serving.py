"""Predicting and evaluating a file with a stored model.

The model may be of any release, and runs its own code. So this module calls on it only what
"What stored models need" in docs/architecture.md lists.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from autostack.errors import AutostackError, Notice
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns
from autostack.table import writing
from autostack.table.matrix import Matrix
from autostack.table.reading import read_table
from autostack.tracking import StoredModel

EXPLAINED_AT_ONCE = 100  # explaining is slow, so progress is reported after this many rows

Columns = dict[str, np.ndarray]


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
    **options: Any,
) -> tuple[int, list[Notice]]:
    """Write a model's answers for a file. Return the number of rows, and their drift as a whole.

    The `options` are those of `autostack.table.writing.predict_file`.
    """
    plain = not wanted.reasons and wanted.interval is None
    model = stored.load_in_service(only_predicts=plain)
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
        if classifies:
            prediction = model.decide(predicted, wanted.threshold)
            columns = _probabilities(model, predicted) if wanted.proba else {}
        else:
            prediction = predicted[:, 0]
            columns = _ranges(model, X, prediction, wanted.interval)
        if wanted.reasons:
            columns |= _reasons(model.explain(X), wanted.reasons)
        if wanted.column in columns or not wanted.column.strip():
            raise AutostackError(f"The predictions cannot be named {wanted.column!r} here.")
        return pd.DataFrame({wanted.column: prediction, **columns})

    if wanted.reasons:
        options["batch_rows"] = EXPLAINED_AT_ONCE
    rows = writing.predict_file(answer, source, out, columns=model.required_columns_, **options)
    return rows, watch.findings()


def _probabilities(model: Any, predicted: np.ndarray) -> Columns:
    return {f"proba_{label}": p for label, p in zip(model.classes_, predicted.T, strict=True)}


def _ranges(model: Any, X: Matrix, prediction: np.ndarray, coverage: float | None) -> Columns:
    """Return a regression's interval if one is wanted, and its quantiles if it has any."""
    columns: Columns = {}
    if coverage is not None:
        ends = model.uncertainty_.interval(X, prediction, coverage)
        columns |= zip(INTERVAL_COLUMNS, ends.T, strict=True)
    if model.quantiles_:
        columns |= zip(quantile_columns(model), model.predict_quantiles(X).T, strict=True)
    return columns


def _reasons(contributions: pd.DataFrame, count: int) -> Columns:
    """Name the columns that move each row's prediction most, up or down, and say by how much."""
    values, names = contributions.to_numpy(), contributions.columns.to_numpy()
    largest = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    columns = {}
    for rank, chosen in enumerate(largest.T, start=1):
        columns[f"reason_{rank}"] = names[chosen]
        columns[f"contribution_{rank}"] = values[np.arange(len(values)), chosen]
    return columns


def evaluate(
    stored: Sequence[StoredModel],
    path: str | PathLike[str],
    *,
    by: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    tracking_uri: str | None = None,
) -> list[Bunch]:
    """Score models on a labelled file, and log each result with its model.

    The results of the models after the first hold their paired difference from it.
    """
    from autostack.tracking.runs.evaluations import log_evaluation  # which predicting does not need

    targets = {one.target for one in stored}
    if len(targets) > 1:
        listed = " and ".join(map(repr, sorted(targets)))
        raise AutostackError(f"These versions predict {listed}, so they cannot be compared.")
    models = [one.load_in_service() for one in stored]
    first = models[0]
    table = read_table(path, columns=first.required_columns_, sheet=sheet, encoding=encoding)
    results = []
    for one, model in zip(stored, models, strict=True):
        result = model.evaluate(table, by=by, versus=None if model is first else first)
        which = {"name": one.name, "version": one.version, "run_id": one.run_id}
        results.append(Bunch(**which, target=one.target, **result))
    for one, result in zip(stored, results, strict=True):
        try:
            log_evaluation(one, result, Path(path).name, tracking_uri)
        except AutostackError as error:  # someone who may only read the store still gets a score
            warnings.warn(f"The evaluation was not logged. {error}", stacklevel=2)
    return results
