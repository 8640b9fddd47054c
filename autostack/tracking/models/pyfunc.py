"""What a model answers through `mlflow.pyfunc`, and so when it is served.

A request takes three params. `output` is "prediction", which gives a 1-D array, or one of
"proba", "interval", "quantiles" and "explanation", which give a frame. `threshold` replaces the
saved one for two classes, and `coverage` is that of the interval. A request that cannot be used
gets the status 400, with the cause in its message. Drift warnings go to the server's log.

The rows may be `dataframe_records`, `dataframe_split`, `instances` or `inputs`, with null for a
missing value. A record that lacks a field is refused, except in a batch of `dataframe_records`,
where MLflow has already made it a null.

Every model's loader finds `PyfuncModel` in this module of the code that the model carries.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns, row_labels
from autostack.table import names

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

    from autostack.model.searched import Model

PARAMS = (  # name, type and default
    ("output", "string", "prediction"),
    ("threshold", "double", None),
    ("coverage", "double", 0.9),
)
CLASSIFIER_OUTPUTS = ("prediction", "proba", "explanation")
REGRESSOR_OUTPUTS = ("prediction", "interval", "quantiles", "explanation")


def signature(model: "Model") -> "ModelSignature":
    """Describe the model's output and params.

    There is no input schema, because MLflow's would refuse categories, and missing values in a
    column of whole numbers. The model checks its input itself.
    """
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    label = model.classes_.tolist()[0] if hasattr(model, "predict_proba") else 0.0
    kind = {bool: "boolean", int: "long", float: "double"}.get(type(label), "string")
    params = ParamSchema([ParamSpec(*param) for param in PARAMS])
    return ModelSignature(outputs=Schema([ColSpec(kind)]), params=params)


class PyfuncModel:
    """The adapter between MLflow's calling convention and the native model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def get_raw_model(self) -> Any:
        """Return the native model."""
        return self.model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Answer a request."""
        defaults = {name: default for name, _, default in PARAMS}
        try:
            table = _as_table(data, self.model.required_columns_)
            return self._answer(table, **{**defaults, **(params or {})})
        except AutostackError as error:
            raise _bad_request()(str(error)) from None

    def _answer(self, data: Any, output: str, threshold: float | None, coverage: float) -> Any:
        model, classifies = self.model, hasattr(self.model, "predict_proba")
        if not classifies and (output == "proba" or threshold is not None):
            raise AutostackError("A regression model has no probabilities and no threshold.")
        known = CLASSIFIER_OUTPUTS if classifies else REGRESSOR_OUTPUTS
        if output not in known:
            choices = ", ".join(map(repr, known))
            raise AutostackError(f"This model's output is one of {choices}, not {output!r}.")

        rows = row_labels(data)
        match output:
            case "proba":
                return pd.DataFrame(model.predict_proba(data), rows, model.classes_.tolist())
            case "interval":
                return pd.DataFrame(model.predict_interval(data, coverage), rows, INTERVAL_COLUMNS)
            case "quantiles":
                return pd.DataFrame(model.predict_quantiles(data), rows, quantile_columns(model))
            case "explanation":
                return model.explain(data)
        return model.predict(data, threshold) if classifies else model.predict(data)


def _as_table(data: Any, required: list[str]) -> Any:
    """Rebuild a table from what MLflow's server makes of `inputs` and `instances`.

    The server wraps each value of a record in an array with no dimensions, and turns a list of
    rows that mixes numbers and text into text. Either would make text of a number or of a null.

    A field that one record lacks is refused, as it is when the record comes alone. With
    `dataframe_records`, MLflow has made such a field a null before the model sees it.
    """
    if getattr(data, "ndim", None) == 0:
        raise AutostackError("Give a table, such as a list of rows, and not a single value.")
    if isinstance(data, np.ndarray) and data.dtype.kind == "U":
        return np.vectorize(_restore_number, otypes=[object])(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = _as_columns(data, required)
    if not isinstance(data, Mapping):
        return data

    columns = {name: _as_cells(values) for name, values in data.items()}
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        raise AutostackError(
            f"The columns differ in length, from {min(lengths)} to {max(lengths)} values. "
            "A missing value is null."
        )
    return pd.DataFrame(columns)


def _as_columns(records: list[Mapping[str, Any]], required: list[str]) -> dict[str, list[Any]]:
    """Turn records into columns. A field that the model needs must be in all of them or none."""
    fields = list(dict.fromkeys(name for record in records for name in record))
    needed = set(names.match(required, list(map(str, fields))).values())
    for name in fields:
        for number, record in enumerate(records, start=1):
            if name not in record and str(name) in needed:
                raise AutostackError(f"Row {number} lacks {name!r}. A missing value is null.")
    return {name: [record.get(name) for record in records] for name in fields}


def _as_cells(values: Any) -> Any:
    """Return one column of a request, which is a single value or a list of them."""
    if isinstance(values, pd.Series):
        return values
    if not isinstance(values, list | tuple) and not np.ndim(values):
        values = [values]
    cells = [cell[()] if isinstance(cell, np.ndarray) else cell for cell in values]
    if any(isinstance(cell, np.ndarray | list) for cell in cells):
        raise AutostackError("Give each column as one value, or as a list of values.")
    return [cell.item() if isinstance(cell, np.str_ | np.bool_) else cell for cell in cells]


def _restore_number(text: str) -> float | str:
    """Undo NumPy's writing of a decimal number, which a decimal-comma model would misread."""
    with suppress(ValueError):
        if "." in text and repr(float(text)) == text:
            return float(text)
    return str(text)


@cache
def _bad_request() -> type[Exception]:
    """Make an error that is MLflow's too, since its server hides the message of any other."""
    from mlflow.exceptions import BAD_REQUEST, MlflowException

    class BadRequest(MlflowException, AutostackError):
        def __init__(self, message: str) -> None:
            super().__init__(message, BAD_REQUEST)

    return BadRequest
