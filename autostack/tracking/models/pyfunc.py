"""What a model answers through `mlflow.pyfunc`, and so when it is served."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from autostack.errors import AutostackError

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

    from autostack.model.searched import Model


def signature(model: "Model") -> "ModelSignature":
    """With no input schema: MLflow would refuse categories, and gaps in whole-number columns."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    label = model.classes_.tolist()[0] if hasattr(model, "predict_proba") else 0.0
    kind = {bool: "boolean", int: "long", float: "double"}.get(type(label), "string")
    params = [ParamSpec("output", "string", "prediction"), ParamSpec("threshold", "double", None)]
    return ModelSignature(outputs=Schema([ColSpec(kind)]), params=ParamSchema(params))


class PyfuncModel:
    """Takes whatever the native model takes, and leaves checking it to that model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def get_raw_model(self) -> Any:
        return self.model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        params = params or {}
        output, threshold = params.get("output", "prediction"), params.get("threshold")
        if output not in ("prediction", "proba"):
            raise AutostackError(f"The output is 'prediction' or 'proba', not {output!r}.")
        if isinstance(data, Mapping):  # how MLflow's server hands over `inputs` and `instances`
            data = pd.DataFrame({name: pd.Series(values) for name, values in data.items()})

        if not hasattr(self.model, "predict_proba"):
            if output == "proba" or threshold is not None:
                raise AutostackError("A regression model has no probabilities and no threshold.")
            return self.model.predict(data)
        if output == "prediction":
            return self.model.predict(data, threshold)
        return pd.DataFrame(
            self.model.predict_proba(data),
            index=data.index if isinstance(data, pd.DataFrame) else None,
            columns=self.model.classes_.tolist(),
        )
