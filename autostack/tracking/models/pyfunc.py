"""What a model answers through `mlflow.pyfunc`, and so when it is served."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from autostack.errors import AutostackError
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns
from autostack.model.service.base import row_labels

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
    """With no input schema: MLflow would refuse categories, and gaps in whole-number columns."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    label = model.classes_.tolist()[0] if hasattr(model, "predict_proba") else 0.0
    kind = {bool: "boolean", int: "long", float: "double"}.get(type(label), "string")
    params = ParamSchema([ParamSpec(*param) for param in PARAMS])
    return ModelSignature(outputs=Schema([ColSpec(kind)]), params=params)


class PyfuncModel:
    """Takes whatever the native model takes, and leaves checking it to that model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def get_raw_model(self) -> Any:
        return self.model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        defaults = {name: default for name, _, default in PARAMS}
        try:
            return self._answer(_as_table(data), **{**defaults, **(params or {})})
        except AutostackError as error:
            raise _bad_request()(str(error)) from None

    def _answer(self, data: Any, output: str, threshold: float | None, coverage: float) -> Any:
        model, classifies = self.model, hasattr(self.model, "predict_proba")
        if not classifies and (output == "proba" or threshold is not None):
            raise AutostackError("A regression model has no probabilities and no threshold.")
        if output not in (known := CLASSIFIER_OUTPUTS if classifies else REGRESSOR_OUTPUTS):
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


def _as_table(data: Any) -> Any:
    """MLflow's server hands over `inputs` and `instances` as a mapping of columns."""
    if getattr(data, "ndim", None) == 0:
        raise AutostackError("Give a table, such as a list of rows, and not a single value.")
    if not isinstance(data, Mapping):
        return data
    try:
        columns = {name: pd.Series(values) for name, values in data.items()}
    except ValueError:
        raise AutostackError("Give each column as one value, or as a list of values.") from None
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise AutostackError(
            f"The columns differ in length, from {min(lengths)} to {max(lengths)} values. "
            "A missing value is null."
        )
    return pd.DataFrame(columns)


@cache
def _bad_request() -> type[Exception]:
    """MLflow's server repeats the message of its own kind of error, and hides any other."""
    from mlflow.exceptions import BAD_REQUEST, MlflowException

    class BadRequest(MlflowException, AutostackError):
        def __init__(self, message: str) -> None:
            super().__init__(message, BAD_REQUEST)

    return BadRequest
