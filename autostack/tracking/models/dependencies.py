"""What a pickled model needs where it is going: libraries to pin, and modules to take along."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from pickle import PicklingError
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from autostack.errors import AutostackError
from autostack.learners.pretrained import Pretrained
from autostack.learners.weights import PACKAGES, Weights
from autostack.table.columns.text import EMBEDDING_PACKAGES, Text
from autostack.table.user_code import UserCode
from autostack.tracking.models import carried

# What autostack's own code may import to predict, whichever learners the model has.
_ALWAYS = {
    "cloudpickle": "cloudpickle",
    "joblib": "joblib",
    "mlflow": "mlflow",
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "threadpoolctl": "threadpoolctl",
}
# Searching all installed distributions for a module is slow, so the usual ones are listed.
_USUAL = ("catboost", "lightgbm")
# The parts of autostack that a model runs to predict, explain, evaluate and be served. They import
# no other part. Where autostack is not installed, a model's archive stands in for it, so the parts
# that other models and users' pickles look for by name are among them.
_RUNTIME_PACKAGES = ("features", "learners", "model", "stack", "table", "validation")
_RUNTIME_MODULES = (
    "autostack",
    "autostack.clock",
    "autostack.errors",
    "autostack.formatting",
    "autostack.lazy",
    "autostack.tracking",
    "autostack.tracking.loader_stand_in",
    "autostack.tracking.old_models",
    "autostack.tracking.models",
    "autostack.tracking.models.carried",
    "autostack.tracking.models.loader",
    "autostack.tracking.models.pyfunc",
)


@dataclass
class Dependencies:
    """What it takes to load one model.

    A package from an index is pinned. A user's module, or a package installed from a path, is
    copied as source with the user's modules that it imports. A class defined in a script or a
    notebook travels inside the pickle. Anything else, such as a compiled module, is missing. Data
    files, and modules that are imported only inside a function, are not found.

    Of autostack, only the parts that a fitted model runs are taken, unless the user's code refers
    to another part.
    """

    libraries: dict[str, str] = field(default_factory=dict)  # versions, by distribution
    own_code: list[Path] = field(default_factory=list)  # the user's modules and packages
    missing: list[str] = field(default_factory=list)  # modules that can be neither
    weights: list[Weights] = field(default_factory=list)  # pretrained ones, which stay outside
    autostack: dict[str, bytes] = field(default_factory=dict)  # source files, by path

    def requirements(self) -> list[str]:
        """Return the lines of the model's `requirements.txt`."""
        lines = []
        for name, version in sorted(self.libraries.items()):
            if name == "xgboost-cpu":  # which has no macOS wheel
                lines.append(f"{name}=={version}; sys_platform != 'darwin'")
                lines.append(f"xgboost=={version}; sys_platform == 'darwin'")
            else:
                lines.append(f"{name}=={version}")
        return lines


class _NotingPickler(cloudpickle.Pickler):
    """A pickler that notes the module of every class and function that it meets."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.weights: set[Weights] = set()

    def reducer_override(self, obj: Any) -> Any:
        self.modules |= _modules_of([obj])
        if isinstance(obj, UserCode):
            self.modules.update(obj.modules)
        elif type(obj).__module__.startswith("autostack."):
            # Our object may pickle a library's as bytes, and need that library all the same.
            self.modules |= _modules_of(map(type, getattr(obj, "__dict__", {}).values()))
        if isinstance(obj, Text) and obj.model:
            self.modules |= set(EMBEDDING_PACKAGES)
        if isinstance(obj, Pretrained):
            self.modules.update(PACKAGES)
            self.weights.add(obj.weights(bool(obj.n_classes), obj.params))
        return super().reducer_override(obj)


def dump(model: object, file: IO[bytes]) -> Dependencies:
    """Pickle a model, and return what it takes to load it."""
    pickler = _NotingPickler(file)
    try:
        pickler.dump(model)
    except (PicklingError, TypeError) as error:
        raise AutostackError(f"The model cannot be saved: {error}") from error

    needs = Dependencies(weights=sorted(pickler.weights, key=str))
    modules = [*pickler.modules, *_ALWAYS]
    seen = {"autostack", *sys.stdlib_module_names}
    for module in modules:  # which grow by those that the user's own import
        package = module.partition(".")[0]
        if package in seen:
            continue
        seen.add(package)
        names, source = _distributions(package), _source(package)
        if names:
            needs.libraries |= {name: metadata.version(name).partition("+")[0] for name in names}
        elif source:
            needs.own_code.append(source)
            modules += _imported_by(package)
        elif package in sys.modules:
            needs.missing.append(package)

    needs_all = any(name.startswith("autostack.") and not _is_runtime(name) for name in modules)
    for path, code in carried.installed_sources().items():
        module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if needs_all or _is_runtime(module):
            needs.autostack[path] = code
    return needs


def _is_runtime(module: str) -> bool:
    """Tell whether a fitted model may import this module of autostack."""
    return module in _RUNTIME_MODULES or module.split(".")[1] in _RUNTIME_PACKAGES


def _modules_of(objects: Iterable[Any]) -> set[str]:
    """Return the names of the modules among these, and of those that define the rest."""
    modules = set()
    for obj in objects:
        if not isinstance(obj, type | FunctionType | ModuleType):
            continue
        name = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
        if name and name != "__main__":
            # A compiled module may go by a short name: sklearn._loss._loss calls itself "_loss".
            spec = getattr(sys.modules.get(name), "__spec__", None)
            modules.add(spec.name if spec else name)
    return modules


def _imported_by(package: str) -> set[str]:
    """Return the modules from which a package's loaded modules have imported something."""
    parts = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    return _modules_of(value for module in parts for value in vars(module).values())


@cache
def installed_packages() -> Mapping[str, list[str]]:
    """Map each installed package to its distributions, which is slow the first time."""
    return metadata.packages_distributions()


def _distributions(package: str) -> list[str]:
    """Return the distributions of a package that can be installed from an index.

    One that was installed from a path is left out, as its name may be a stranger's on the index.
    """
    if package in _ALWAYS or package in _USUAL:
        return [_ALWAYS.get(package, package)]
    if package == "xgboost":
        return ["xgboost-cpu" if any(metadata.distributions(name="xgboost-cpu")) else "xgboost"]
    names = installed_packages().get(package, [])
    return [name for name in names if _from_an_index(metadata.distribution(name))]


def _from_an_index(distribution: metadata.Distribution) -> bool:
    installer, origin = map(distribution.read_text, ("INSTALLER", "direct_url.json"))
    # conda records the folder that a package was built in as its origin.
    return installer is not None and (origin is None or installer.strip() == "conda")


def _source(package: str) -> Path | None:
    """Return the file or folder of a module that is plain Python, and None for any other."""
    module = sys.modules.get(package)
    folders = list(getattr(module, "__path__", []))
    if folders:
        folder = Path(folders[0])
        return folder if folder.is_dir() and folder.name == package else None
    file = Path(getattr(module, "__file__", None) or "")
    return file if file.name == f"{package}.py" and file.is_file() else None
