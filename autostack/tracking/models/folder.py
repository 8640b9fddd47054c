"""A model as a standard MLflow folder that carries its own code."""

import hashlib
import platform
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import autostack
from autostack.errors import AutostackError
from autostack.tracking import old_models
from autostack.tracking.models import carried, loader
from autostack.tracking.store.layout import to_json

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel

    from autostack.model.searched import Model


def save_model(model: "Model", logged: "LoggedModel", folder: Path, row_keepers: list[str]) -> None:
    """Into a folder that is empty."""
    import mlflow.pyfunc

    from autostack.tracking.models import dependencies, pyfunc

    with TemporaryDirectory(dir=folder.parent) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # which would be a user's row
        model_file, code = Path(scratch, Path(loader.MODEL_FILE).name), Path(scratch, "code")
        with model_file.open("wb") as file:
            needs = dependencies.dump(model, file)
        loader_module = _gather_code(code, needs.own_code)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=loader_module,
            data_path=model_file,
            code_paths=[str(path) for path in code.iterdir()],
            pip_requirements=needs.requirements(),
            signature=pyfunc.signature(model),
            mlflow_model=mlflow.models.Model(run_id=logged.source_run_id, model_id=logged.model_id),
            metadata={
                "autostack_format": loader.FORMAT,
                "required_columns": [str(name) for name in model.required_columns_],
            },
        )
    files = [folder / loader.MODEL_FILE, folder / loader.PACKAGE_FILE, *folder.rglob("*.py")]
    facts = {
        "format": loader.FORMAT,
        "autostack": autostack.__version__,
        "python": platform.python_version(),
        "libraries": needs.libraries,
        "missing": needs.missing,
        "row_keepers": row_keepers,
        "sha256": {file.relative_to(folder).as_posix(): loader.checksum(file) for file in files},
    }
    (folder / loader.FACTS_FILE).write_text(to_json(facts, indent=2), encoding="utf-8")


def rehearse_saving(folder: Path) -> None:
    """MLflow's first save lists all that is installed, in half a second that can be spent early."""
    import mlflow.pyfunc

    with TemporaryDirectory(dir=folder) as scratch:
        mlflow.pyfunc.save_model(scratch, loader_module="none", pip_requirements=["numpy"])


def _gather_code(code: Path, own_code: list[Path]) -> str:
    """Put the loader, autostack and the user's modules in a folder. Returns the loader's name."""
    parts = {"__init__.py": loader, "carried.py": carried}
    sources = {name: Path(str(module.__file__)).read_bytes() for name, module in parts.items()}
    # A process imports a name once, so loaders that differ must not share one.
    loader_module = "autostack_loader_" + hashlib.sha256(b"".join(sources.values())).hexdigest()[:8]
    (code / loader_module).mkdir(parents=True)
    for name, source in sources.items():
        (code / loader_module / name).write_bytes(source)

    # As one archive, because a remote store takes a request for each file.
    with ZipFile(code / Path(loader.PACKAGE_FILE).name, "w") as archive:
        for name, source in carried.installed_sources().items():
            archive.writestr(ZipInfo(name), source, ZIP_DEFLATED)
    for own in own_code:
        for file in own.rglob("*.py") if own.is_dir() else [own]:
            copy = code / file.relative_to(own.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return loader_module


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def checked_facts(folder: Path) -> dict[str, Any]:
    """What is known of a model without loading it. Raises `DamagedModel` if it is."""
    facts = loader.read_facts(folder)
    if old_models.is_before_format_3(facts):
        old_models.check_whole(folder)
    return facts


@contextmanager
def _imports_restored() -> Iterator[None]:
    """Leave no folder on the path, and no bytecode in the folder."""
    path, entries, setting = sys.path, list(sys.path), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        path[:] = entries
        sys.path, sys.dont_write_bytecode = path, setting  # MLflow binds a new list


def load_native(folder: Path) -> "Model":
    facts = checked_facts(folder)
    with _imports_restored():
        sys.path.append(str(folder / "code"))  # for the user's modules that are not installed
        return loader.load_model(folder, facts)[0]


def check_round_trip(folder: Path, model: "Model", sample: Any) -> None:
    """Raise unless the stored model, loaded through MLflow, predicts as the fitted one does."""
    try:
        # A few rows may well look like drift.
        with _imports_restored(), warnings.catch_warnings(action="ignore"):
            same = _predicts_alike(folder, model, sample)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise AutostackError(f"The saved model does not work when reloaded: {reason}") from error
    if not same:
        raise AutostackError(
            "The saved model predicts differently when reloaded, so it was not registered. "
            "One of its learners is random when it predicts, or loses state when pickled."
        )


def _predicts_alike(folder: Path, model: "Model", sample: Any) -> bool:
    import mlflow.pyfunc
    import numpy as np

    reloaded = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    if not hasattr(model, "predict_proba"):
        return np.allclose(reloaded.predict(sample), model.predict(sample))
    chances = reloaded.predict(sample, params={"output": "proba"})
    same_labels = np.array_equal(reloaded.predict(sample), model.decide(chances.to_numpy()))
    return same_labels and np.allclose(chances, model.predict_proba(sample))
