"""A model as a standard MLflow folder that carries its own code."""

import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import yaml

import autostack
from autostack.errors import AutostackError, Notice
from autostack.tracking.models import dependencies, loader, pyfunc
from autostack.tracking.store.layout import to_json

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel

    from autostack.model.searched import Model

LOADER_MODULE = "autostack_loader"
DATA_FOLDER = "data"


def save_model(model: "Model", logged: "LoggedModel", folder: Path) -> None:
    """Not `mlflow.pyfunc.save_model`, which spends half a second listing what is installed."""
    import mlflow.pyfunc

    data = folder / DATA_FOLDER
    data.mkdir()
    with (data / loader.MODEL_FILE).open("wb") as file:
        needs = dependencies.dump(model, file)
    facts = {
        "format": loader.FORMAT,
        "autostack": autostack.__version__,
        "python": platform.python_version(),
        "libraries": needs.libraries,
        "missing": needs.missing,
    }
    (data / loader.FACTS_FILE).write_text(to_json(facts, indent=2), encoding="utf-8")
    _copy_code(folder / "code", needs.own_code)
    _write_environment(folder, needs.requirements())

    header = mlflow.models.Model(
        run_id=logged.source_run_id,
        model_id=logged.model_id,
        signature=pyfunc.signature(model),
        model_size_bytes=folder_bytes(folder),
        metadata={
            "autostack_format": loader.FORMAT,
            "required_columns": [str(name) for name in model.required_columns_],
        },
    )
    mlflow.pyfunc.add_to_model(
        header, LOADER_MODULE, DATA_FOLDER, "code", "conda.yaml", "python_env.yaml"
    )
    header.save(folder / "MLmodel")


def _write_environment(folder: Path, requirements: list[str]) -> None:
    """The same libraries for each of the three ways in which MLflow builds an environment."""
    python = platform.python_version()
    virtualenv = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv))
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _copy_code(code: Path, own_code: list[Path]) -> None:
    """autostack goes as one archive, because a remote store takes a request for each file."""
    code.mkdir()
    shutil.copyfile(loader.__file__, code / f"{LOADER_MODULE}.py")
    package = Path(autostack.__file__).parent
    with ZipFile(code / loader.PACKAGE_FILE, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(package.rglob("*.py")):
            archive.write(file, file.relative_to(package.parent))
    for source in own_code:
        for file in source.rglob("*.py") if source.is_dir() else [source]:
            copy = code / file.relative_to(source.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


@contextmanager
def _path_restored() -> Iterator[None]:
    path, entries = sys.path, list(sys.path)
    try:
        yield
    finally:
        path[:] = entries
        sys.path = path  # MLflow binds a new list


def load_native(folder: Path) -> "Model":
    """Load with the installed autostack. The folder's code only supplies what is not installed."""
    with _path_restored():
        sys.path.append(str(folder / "code"))
        return loader.load_model(folder / DATA_FOLDER)


def check_round_trip(folder: Path, model: "Model", sample: Any) -> None:
    """Raise unless the stored model, loaded through MLflow, predicts as the fitted one does."""
    import mlflow.pyfunc

    try:
        with _path_restored():
            reloaded = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
        if hasattr(model, "predict_proba"):
            chances = reloaded.predict(sample, params={"output": "proba"})
            same = np.allclose(chances, model.predict_proba(sample))
            same &= np.array_equal(reloaded.predict(sample), model.decide(chances.to_numpy()))
        else:
            same = np.allclose(reloaded.predict(sample), model.predict(sample))
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise AutostackError(f"The saved model does not work when reloaded: {reason}") from error
    if not same:
        raise AutostackError(
            "The saved model predicts differently when reloaded, so it was not registered. "
            "One of its learners is random when it predicts, or loses state when pickled."
        )


def missing_code(folder: Path) -> list[Notice]:
    return [
        Notice(
            "missing_code",
            f"The model needs the module {name}, which is neither plain Python source nor from a "
            "package index. Install it wherever the model is loaded.",
        )
        for name in loader.read_facts(folder / DATA_FOLDER)["missing"]
    ]
