"""A model as a standard MLflow folder that carries its own code.

=============================  ===============================================================
`MLmodel`                      The signature, and the columns that the model needs.
`requirements.txt` and others  The exact versions of the libraries that this model uses.
`serving_input_example.json`   A request to send as it is. Its one row is made up.
`data/model.pkl`               The pickled model.
`data/model.json`              Its format, checksums, and a threshold that the user has set.
`code/`                        A loader, the user's own modules, and the parts of autostack
                               that the model runs.
=============================  ===============================================================

A model runs with the code that it was saved with, so no upgrade changes its predictions. Unless
that code is the installed one, it is imported under a private name. The model still raises the
installed errors and warnings, and it clones and pickles, but `isinstance` with an installed class
is false. Every search loads its model back through MLflow, and compares the predictions, before it
registers it. In MLflow, ``models:/NAME@champion`` is the model that `load_best` gives.
"""

import hashlib
import platform
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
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
    from autostack.tracking.models.dependencies import Dependencies

_DESCRIPTION_BYTES = 2_500  # about what MLmodel, model.json and the lists of requirements take


def save_model(model: "Model", logged: "LoggedModel", folder: Path, row_keepers: list[str]) -> None:
    """Write a model into an empty folder. `row_keepers` are its parts that hold training rows."""
    import mlflow.pyfunc

    from autostack.tracking.models import dependencies, pyfunc

    with TemporaryDirectory(dir=folder.parent) as scratch:
        model_file, code = Path(scratch, Path(loader.MODEL_FILE).name), Path(scratch, "code")
        with model_file.open("wb") as file:
            needs = dependencies.dump(model, file)
        loader_module = _gather_code(code, needs)
        header = mlflow.models.Model(run_id=logged.source_run_id, model_id=logged.model_id)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=loader_module,
            data_path=model_file,
            code_paths=[str(path) for path in code.iterdir()],
            pip_requirements=needs.requirements(),
            signature=pyfunc.signature(model),
            input_example=([model.example_record()], {"output": "all", "explain": 3}),
            mlflow_model=header,
            metadata={
                "autostack_format": loader.FORMAT,
                "required_columns": [str(name) for name in model.required_columns_],
            },
        )
    # On Windows, MLflow records this path with a backslash, which no other system reads.
    header.flavors[mlflow.pyfunc.FLAVOR_NAME][mlflow.pyfunc.DATA] = loader.MODEL_FILE
    header.save(folder / "MLmodel")

    files = [folder / loader.MODEL_FILE, folder / loader.PACKAGE_FILE, *folder.rglob("*.py")]
    facts = {
        "format": loader.FORMAT,
        "autostack": autostack.__version__,
        "python": platform.python_version(),
        "libraries": needs.libraries,
        "missing": needs.missing,
        "row_keepers": row_keepers,
        "weights": [asdict(weights) for weights in needs.weights],
        "sha256": {file.relative_to(folder).as_posix(): loader.checksum(file) for file in files},
    }
    (folder / loader.FACTS_FILE).write_text(to_json(facts, indent=2), encoding="utf-8")


def _gather_code(code: Path, needs: "Dependencies") -> str:
    """Put the loader, autostack and the user's modules in a folder. Return the loader's name."""
    parts = {"__init__.py": loader, "carried.py": carried}
    sources = {name: Path(str(module.__file__)).read_bytes() for name, module in parts.items()}
    # A process imports a name once, so loaders that differ must not share one.
    loader_module = "autostack_loader_" + hashlib.sha256(b"".join(sources.values())).hexdigest()[:8]
    (code / loader_module).mkdir(parents=True)
    for name, source in sources.items():
        (code / loader_module / name).write_bytes(source)

    # The package is one archive, because a remote store takes a request for each file.
    with ZipFile(code / Path(loader.PACKAGE_FILE).name, "w") as archive:
        for name, source in needs.autostack.items():
            archive.writestr(ZipInfo(name), source, ZIP_DEFLATED)
    for own in needs.own_code:
        for file in own.rglob("*.py") if own.is_dir() else [own]:
            copy = code / file.relative_to(own.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return loader_module


def export_folder(folder: Path, directory: str | PathLike[str]) -> None:
    """Copy a model's folder to a new or empty one, which gets all of the files or none.

    The files are gathered in a draft with a fixed name, so that the next try removes one that a
    kill has left. Their permissions are not copied, because the store may be read-only.
    """
    target = Path(directory).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise AutostackError(f"{directory} already exists and is not empty. Name a new folder.")
    draft = target.with_name(f".export-{target.name}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for file in folder.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                copy = draft / file.relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        if target.exists():  # it is kept, because it may be someone's working directory
            for entry in draft.iterdir():
                entry.rename(target / entry.name)
        else:
            draft.rename(target)
    except OSError as error:
        raise AutostackError(f"Cannot write {directory}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def stored_bytes(model: "Model") -> int:
    """Work out the size that a model's folder will have, without MLflow."""
    from autostack.tracking.models import dependencies

    with TemporaryDirectory() as scratch:
        with Path(scratch, "model").open("wb") as file:
            needs = dependencies.dump(model, file)
        _gather_code(Path(scratch), needs)
        examples = 2 * len(to_json([model.example_record()], indent=2))  # MLflow writes two
        return folder_bytes(Path(scratch)) + _DESCRIPTION_BYTES + examples


def folder_bytes(folder: Path) -> int:
    """Add up the sizes of all files under a folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def checked_facts(folder: Path) -> dict[str, Any]:
    """Read a model's `model.json`. Raise `DamagedModel` unless its files are as saved."""
    facts = loader.read_facts(folder)
    if old_models.is_before_format_3(facts):
        old_models.check_whole(folder)
    return facts


@contextmanager
def _imports_restored() -> Iterator[None]:
    """Keep a model's imports from leaving its folder on the path, or bytecode in that folder."""
    path, entries, setting = sys.path, list(sys.path), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        path[:] = entries
        sys.path, sys.dont_write_bytecode = path, setting  # MLflow binds a new list


def load_native(folder: Path) -> "Model":
    """Load the estimator in a model's folder, without importing MLflow."""
    facts = checked_facts(folder)
    with _imports_restored():
        sys.path.append(str(folder / "code"))  # for the user's modules that are not installed
        return loader.load_model(folder, facts)[0]


def check_round_trip(folder: Path, model: "Model", sample: Any) -> None:
    """Raise unless the stored model, loaded through MLflow, predicts as the fitted one does."""
    try:
        # A few rows may well look like drift.
        with _imports_restored(), warnings.catch_warnings(action="ignore"):
            same = _reloads_alike(folder, model, sample)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise AutostackError(f"The saved model does not work when reloaded: {reason}") from error
    if not same:
        raise AutostackError(
            "The saved model predicts differently when reloaded, so it was not registered. "
            "One of its learners is random when it predicts, or loses state when pickled."
        )


def _reloads_alike(folder: Path, model: "Model", sample: Any) -> bool:
    import mlflow.pyfunc

    from autostack.model.multi_target import models_by_target

    # The sample may have rows that a request may not, such as an empty one.
    reloaded = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True).get_raw_model()
    pairs = zip(models_by_target(reloaded).values(), models_by_target(model).values(), strict=True)
    return all(_predict_alike(*pair, sample) for pair in pairs)


def _predict_alike(reloaded: "Model", model: "Model", sample: Any) -> bool:
    import numpy as np

    if not hasattr(model, "predict_proba"):
        return np.allclose(reloaded.predict(sample), model.predict(sample))
    probabilities = reloaded.predict_proba(sample)
    same_labels = np.array_equal(reloaded.predict(sample), model.decide(probabilities))
    return same_labels and np.allclose(probabilities, model.predict_proba(sample))
