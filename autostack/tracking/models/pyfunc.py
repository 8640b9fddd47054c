"""What a model answers through `mlflow.pyfunc`, and so when it is served.

The rows may be `dataframe_records`, `dataframe_split`, `instances` or `inputs`, with null for a
missing value. A request may have these `params`:

=============  ==============================================================================
`output`       "prediction" gives a 1-D array. "proba", "interval", "quantiles" and
               "explanation" give a frame. "all" gives the columns of ``autostack predict``:
               the prediction, with its probabilities or its interval and quantiles.
`explain`      Adds this many reasons to "all", which it implies.
`direction`    Keeps the reasons that moved the score "up" or "down". The default is "both".
`threshold`    Replaces the saved one, for two classes.
`coverage`     That of the interval. The default is 0.9.
=============  ==============================================================================

A model of several targets always gives a frame, with the column names of ``autostack predict``.

A request that cannot be used gets the status 400, with the cause in its message. The message names
the row, counting from 1, if that lacks a field, has no value in any field, has true or false for a
number, or has a cell that cannot be read. Drift warnings go to the server's log.

MLflow's parser turns an absent field into null, and true among numbers into 1. So under ``mlflow
models serve`` and in its container, the model reads the JSON rows itself. Any other host hands it
rows that are already converted, and it checks what they still show.

Every model's loader finds `PyfuncModel` in this module of the code that the model carries.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from autostack.errors import AutostackError
from autostack.model.multi_target import models_by_target
from autostack.model.searched import INTERVAL_COLUMNS, quantile_columns
from autostack.model.service import drift, requests
from autostack.model.service.output import Wanted, answer

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

    from autostack.model.searched import Model

PARAMS = (  # name, type and default
    ("output", "string", "prediction"),
    ("threshold", "double", None),
    ("coverage", "double", 0.9),
    ("explain", "long", 0),
    ("direction", "string", "both"),
)
_SERVED_MODEL = "__pyfunc_model_path__"  # the variable that tells MLflow's server what to load
CLASSIFIER_OUTPUTS = ("prediction", "proba", "explanation", "all")
REGRESSOR_OUTPUTS = ("prediction", "interval", "quantiles", "explanation", "all")


def signature(model: "Model") -> "ModelSignature":
    """Describe the model's output and params.

    There is no input schema, because MLflow's would refuse categories, and missing values in a
    column of whole numbers. The model checks its input itself.
    """
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    columns: list[Any] = []
    for target, part in models_by_target(model).items():
        label = part.classes_.tolist()[0] if hasattr(part, "predict_proba") else 0.0
        kind = {bool: "boolean", int: "long", float: "double"}.get(type(label), "string")
        columns.append(ColSpec(kind, target))
    params = ParamSchema([ParamSpec(*param) for param in PARAMS])
    return ModelSignature(outputs=Schema(columns), params=params)


class PyfuncModel:
    """The adapter between MLflow's calling convention and the native model."""

    def __init__(self, model: Any) -> None:
        self.model = model
        if _is_what_mlflow_serves():
            server: Any = sys.modules["mlflow.pyfunc.scoring_server"]
            server.infer_and_parse_data = partial(self._parse, server.infer_and_parse_data)
            server.invocations = partial(_decoding_once, server.invocations)

    def get_raw_model(self) -> Any:
        """Return the native model."""
        return self.model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Answer a request."""
        defaults = {name: default for name, _, default in PARAMS}
        with _as_bad_request():
            table = requests.as_table(data, self.model.required_columns_)
            cells = requests.required_cells(self.model.reader_, table)
            requests.check_rows(self.model.reader_, cells)
            try:
                return self._answer(table, cells, **{**defaults, **(params or {})})
            except AutostackError:
                requests.check_readable(self.model.encode, cells)  # which names a row at fault
                raise

    def _parse(self, mlflows_parser: Any, body: dict[str, Any], schema: Any = None) -> Any:
        """Make a table of a request's JSON, in place of MLflow's `infer_and_parse_data`."""
        with _as_bad_request():
            match list(body.items()):
                case [("dataframe_split", {"columns": list(names), "data": list(rows)})]:
                    requests.check_lengths(rows, len(names))  # or pandas would pad a short row
                case [("dataframe_records" | "instances" | "inputs", rows)]:
                    return requests.as_table(rows, self.model.required_columns_)
        return mlflows_parser(body, schema)

    def _answer(
        self,
        table: Any,
        cells: pd.DataFrame,
        output: str,
        threshold: float | None,
        coverage: float,
        explain: int,
        direction: str,
    ) -> Any:
        model = self.model
        classify = [hasattr(part, "predict_proba") for part in models_by_target(model).values()]
        classifies = any(classify)
        if not classifies and (output == "proba" or threshold is not None):
            raise AutostackError("A regression model has no probabilities and no threshold.")
        known = {
            name: None
            for is_classifier in classify
            for name in (CLASSIFIER_OUTPUTS if is_classifier else REGRESSOR_OUTPUTS)
        }
        if output not in known:
            choices = ", ".join(map(repr, known))
            raise AutostackError(f"This model's output is one of {choices}, not {output!r}.")
        if direction != "both" and not explain:
            raise AutostackError('A direction is that of the reasons. Ask for them: "explain": 3.')

        rows = cells.index
        match "all" if explain else output:
            case "all":
                wanted = Wanted("prediction", True, threshold, coverage, explain, direction)
                return self._everything(table, cells, wanted)
            case _ if hasattr(model, "models_"):
                return self._of_each_target(table, cells, output, threshold, coverage)
            case "proba":
                return pd.DataFrame(model.predict_proba(table), rows, model.classes_.tolist())
            case "interval":
                return pd.DataFrame(model.predict_interval(table, coverage), rows, INTERVAL_COLUMNS)
            case "quantiles":
                return pd.DataFrame(model.predict_quantiles(table), rows, quantile_columns(model))
            case "explanation":
                return model.explain(table)
        return model.predict(table, threshold) if classifies else model.predict(table)

    def _of_each_target(
        self, table: Any, cells: pd.DataFrame, output: str, threshold: float | None, coverage: float
    ) -> pd.DataFrame:
        """Give one kind of output, for those of several targets that have it."""
        if output == "prediction":
            return self.model.predict_frame(table, threshold)
        if output == "explanation":
            explained = self.model.explain(table).items()
            return pd.concat([own.add_prefix(f"{name}_") for name, own in explained], axis=1)
        wanted = Wanted(
            proba=output == "proba", interval=coverage if output == "interval" else None
        )
        details = self._everything(table, cells, wanted).drop(columns=list(self.model))
        if details.columns.empty:
            raise AutostackError("This model has no quantiles. It does give intervals.")
        return details

    def _everything(self, table: Any, cells: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
        """Give the columns of `autostack predict`, with null for a reason that a row lacks."""
        watch = self.model.watch() if len(cells) >= drift.FEWEST_ROWS else None
        answers = answer(self.model, table, cells, wanted, watch)
        if watch is not None:
            drift.warn(watch.findings())
        if wanted.direction != "both":  # MLflow would write NaN, which is not JSON
            for name in answers.columns[answers.isna().any()]:
                answers[name] = answers[name].astype(object).where(answers[name].notna(), None)
        return answers


def _is_what_mlflow_serves() -> bool:
    """Tell whether this process is MLflow's server for our model, and not for one that wraps it."""
    if "mlflow.pyfunc.scoring_server.app" not in sys.modules:
        return False
    from mlflow import artifacts, models

    folder = artifacts.download_artifacts(os.environ[_SERVED_MODEL])  # which is local
    served = models.Model.load(folder)
    return "autostack_format" in (served.metadata or {})


def _decoding_once(invocations: Any, body: bytes, content_type: str, *others: Any) -> Any:
    """Hand MLflow a request's JSON as a dict, because it decodes bytes twice."""
    decoded = None
    if content_type == "application/json":
        with suppress(ValueError):  # MLflow then says what is wrong
            decoded = json.loads(body)
    return invocations(decoded if isinstance(decoded, dict) else body, content_type, *others)


@contextmanager
def _as_bad_request() -> Iterator[None]:
    """Turn a refusal into the status 400."""
    try:
        yield
    except AutostackError as error:
        raise _bad_request()(str(error)) from None


@cache
def _bad_request() -> type[Exception]:
    """Make an error that is MLflow's too, since its server hides the message of any other."""
    from mlflow.exceptions import BAD_REQUEST, MlflowException

    class BadRequest(MlflowException, AutostackError):
        def __init__(self, message: str) -> None:
            super().__init__(message, BAD_REQUEST)

    return BadRequest
