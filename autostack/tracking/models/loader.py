"""Opens a saved model, natively or as an MLflow pyfunc.

Every model carries a copy of this file as `code/autostack_loader.py`. It stands alone there, so
that predicting imports nothing else of `tracking`.
"""

import json
import pickle
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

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


def _load_pyfunc(data_folder: str) -> Any:
    """The entry point that `mlflow.pyfunc.load_model` calls."""
    from autostack.tracking.models.pyfunc import PyfuncModel

    return PyfuncModel(load_model(Path(data_folder)))
