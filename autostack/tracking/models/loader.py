"""Opens a saved model, natively or as an MLflow pyfunc.

Every model carries a copy of this file as `code/autostack_loader.py`. It stands alone there, so
that predicting imports nothing else of `tracking`.
"""

import json
import pickle
import platform
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

FORMAT = 2
FACTS_FILE = "model.json"
MODEL_FILE = "model.pkl"
PACKAGE_FILE = "autostack.zip"

# Last on the path, so that the model's copy of autostack never hides an installed one.
if (_package := Path(__file__).with_name(PACKAGE_FILE)).exists():
    sys.path.append(str(_package))

from autostack.errors import AutostackError  # noqa: E402


def read_facts(data_folder: Path) -> dict[str, Any]:
    return json.loads((data_folder / FACTS_FILE).read_text(encoding="utf-8"))


def load_model(data_folder: Path) -> Any:
    """Unpickle the model, which runs its code."""
    facts = read_facts(data_folder)
    if facts["format"] > FORMAT:
        raise AutostackError(
            f"This model has format {facts['format']}, and this autostack reads formats up to "
            f"{FORMAT}. Install autostack {facts['autostack']} or later from its repository."
        )
    with (data_folder / MODEL_FILE).open("rb") as file:
        try:
            return pickle.load(file)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            raise AutostackError(
                f"The model cannot be loaded ({reason}). {_cure(facts)}"
            ) from error


def _cure(facts: dict[str, Any]) -> str:
    wanted = [f"{name}=={v}" for name, v in facts["libraries"].items() if _installed(name) != v]
    if wanted:
        return f"It was saved on Python {facts['python']} with: pip install {' '.join(wanted)}"
    if facts["missing"]:
        return f"It needs the module {', '.join(facts['missing'])}, which it does not carry."
    return (
        f"It was saved by autostack {facts['autostack']} on Python {facts['python']}; this is "
        f"Python {platform.python_version()}."
    )


def _installed(library: str) -> str | None:
    try:
        return metadata.version(library).partition("+")[0]
    except metadata.PackageNotFoundError:
        return None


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


def _load_pyfunc(data_folder: str) -> PyfuncModel:
    """The entry point that `mlflow.pyfunc.load_model` calls."""
    return PyfuncModel(load_model(Path(data_folder)))
