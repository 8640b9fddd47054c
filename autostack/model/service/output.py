"""The table of answers that `autostack predict` writes, and that a served model returns.

The model may be of any release, so this module calls on it only what "What stored models need" in
docs/architecture.md lists.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.model.multi_target import MultiTargetModel
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns
from autostack.model.service import explanation
from autostack.table.matrix import Matrix

Columns = dict[str, Any]


@dataclass(frozen=True)
class Wanted:
    """What to give for each row."""

    column: str = "prediction"
    proba: bool = False
    threshold: float | None = None
    interval: float | None = None  # its coverage
    reasons: int = 0
    direction: str = "both"


def answer(model: Any, table: Any, cells: pd.DataFrame, wanted: Wanted, watch: Any) -> pd.DataFrame:
    """Predict a table, and add its rows to a tally of drift, if one is given.

    `cells` has the table's columns under the model's names for them, for the reasons to quote.
    """
    if hasattr(model, "models_"):
        return _answer_each(model, table, cells, wanted, watch)
    X, classifies = model.encode(table), hasattr(model, "predict_proba")
    predicted = model.predict_proba(X) if classifies else model.predict(X)[:, None]
    if watch is not None:
        watch.add(X, predicted)
    if classifies:
        prediction = model.decide(predicted, wanted.threshold)
        columns = _probabilities(model, predicted) if wanted.proba else {}
    else:
        prediction = predicted[:, 0]
        columns = _ranges(model, X, prediction, wanted.interval)
    if wanted.reasons:
        explanation.check_reasons(wanted.reasons, wanted.direction)
        contributions = model.explain(X)
        columns |= explanation.reasons(contributions, cells, wanted.reasons, wanted.direction)
    if wanted.column in columns or not wanted.column.strip():
        raise AutostackError(f"The predictions cannot be named {wanted.column!r} here.")
    return pd.DataFrame({wanted.column: prediction, **columns}, cells.index)


def _answer_each(
    model: MultiTargetModel, table: Any, cells: pd.DataFrame, wanted: Wanted, watch: Any
) -> pd.DataFrame:
    """Give a column for each target, and then each target's other columns, as in rent_lower."""
    if wanted.column != Wanted.column:
        raise AutostackError("Each column is named after its target here, so leave out --column.")
    predictions, details, thresholds = [], [], model.thresholds_for(wanted.threshold)
    for target, X in model.encode(table).items():
        part, asked = model[target], replace(wanted, threshold=thresholds[target])
        own = answer(part, X, cells[part.required_columns_], asked, watch and watch[target])
        predictions.append(own.pop(wanted.column).rename(target))
        details.append(own.add_prefix(f"{target}_"))
    answers = pd.concat([*predictions, *details], axis=1)
    for name in answers.columns[answers.columns.duplicated()]:
        raise AutostackError(f"Two columns would be named {name!r}. Ask for the predictions alone.")
    return answers


def _probabilities(model: Any, predicted: np.ndarray) -> Columns:
    return {f"proba_{label}": p for label, p in zip(model.classes_, predicted.T, strict=True)}


def _ranges(model: Any, X: Matrix, prediction: np.ndarray, coverage: float | None) -> Columns:
    """Return a regression's interval if one is wanted, and its quantiles if it has any."""
    columns: Columns = {}
    if coverage is not None:
        ends = model.uncertainty_.interval(model.stack_.encoder_.transform(X), prediction, coverage)
        columns |= zip(INTERVAL_COLUMNS, ends.T, strict=True)
    if model.quantiles_:
        columns |= zip(quantile_columns(model), model.predict_quantiles(X).T, strict=True)
    return columns
