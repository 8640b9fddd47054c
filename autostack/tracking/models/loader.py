"""Opens a saved model with the code that it carries, natively or as an MLflow pyfunc.

Every model has a copy of this file and of `carried.py`, as a package in its folder `code`. So it
can count on nothing of the installed autostack but `AutostackError`. Stored models depend on
both files, so their behaviour is frozen: see "What stored models need" in docs/architecture.md.
"""

import hashlib
import json
import pickle
import platform
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import IO, Any

from . import carried

FORMAT = 4
FACTS_FILE = "data/model.json"
MODEL_FILE = "data/model.pkl"
PACKAGE_FILE = "code/autostack.zip"

# The archive serves where autostack is not installed. It goes last, to hide no installed one.
if (_package := Path(__file__).parents[2] / PACKAGE_FILE).exists():
    sys.path.append(str(_package))

from autostack.errors import AutostackError  # noqa: E402


class DamagedModel(AutostackError):
    """One of a model's files is missing, or differs from its checksum."""

    def __init__(self, file: str) -> None:
        super().__init__(
            f"The model is damaged: its {file} is missing or not as it was saved. Restore it from "
            "a backup, or choose another of `autostack versions` with "
            "`autostack champion --version N`."
        )


def checksum(file: Path) -> str:
    """Return a file's SHA-256 digest."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def read_facts(folder: Path) -> dict[str, Any]:
    """Read a model's `model.json`. Raise unless its format is known and its files are as saved."""
    try:
        facts = json.loads((folder / FACTS_FILE).read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        raise DamagedModel(FACTS_FILE) from None
    if facts["format"] > FORMAT:
        raise AutostackError(
            f"This model has format {facts['format']}, and this autostack reads formats up to "
            f"{FORMAT}. Install autostack {facts['autostack']} or later from its repository."
        )
    for name, saved in facts.get("sha256", {}).items():
        if not (folder / name).exists() or checksum(folder / name) != saved:
            raise DamagedModel(name)
    return facts


class _Unpickler(pickle.Unpickler):
    """An unpickler that finds autostack's classes in the package of this name."""

    def __init__(self, file: IO[bytes], package: str) -> None:
        super().__init__(file)
        self._package = package

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(carried.renamed(module, self._package), name)


def load_model(folder: Path, facts: dict[str, Any]) -> tuple[Any, str]:
    """Unpickle the model, which runs its code. Return it, and the name of that code's package."""
    package = carried.package_for((folder / PACKAGE_FILE).read_bytes())
    with (folder / MODEL_FILE).open("rb") as file:
        try:
            model = _Unpickler(file, package).load()
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            raise AutostackError(
                f"The model cannot be loaded ({reason}). {_cure(facts)}"
            ) from error
    if "threshold" in facts:  # the user's, set since the model was fitted
        model.threshold = facts["threshold"]
    return model, package


def _cure(facts: dict[str, Any]) -> str:
    """Say how this environment differs from the one in which the model was saved."""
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


def _load_pyfunc(model_file: str) -> Any:
    """Load the model for `mlflow.pyfunc.load_model`, which calls this function by name."""
    folder = Path(model_file[: -len(MODEL_FILE)])  # whichever separator MLflow has recorded
    model, package = load_model(folder, read_facts(folder))
    return import_module(f"{package}.tracking.models.pyfunc").PyfuncModel(model)
