"""Imports the copy of autostack that a model carries, under a private name.

A model's answers then depend on its own code alone, and models of any releases share a process.
Every model has a copy of this file beside its loader, so it imports only the standard library.
Stored models and users' pickles depend on it, so its behaviour and its names are frozen.
"""

import builtins
import copyreg
import hashlib
import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, resources
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.resources.abc import Traversable
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any, Self, cast
from zipfile import ZipFile

PUBLIC_NAME = "autostack"


@cache
def installed_sources() -> dict[str, bytes]:
    """Return the source files of the package that `import autostack` gives, by path."""

    def walk(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
        for entry in folder.iterdir():
            if entry.is_dir():
                yield from walk(entry, f"{path}/{entry.name}")
            elif entry.name.endswith(".py"):
                yield f"{path}/{entry.name}", entry.read_bytes()

    return dict(sorted(walk(resources.files(PUBLIC_NAME), PUBLIC_NAME)))


def sources_in(archive: bytes) -> dict[str, bytes]:
    """Return the source files in a model's archive, by path."""
    with ZipFile(io.BytesIO(archive)) as files:
        return {path: files.read(path) for path in sorted(files.namelist())}


def package_for(archive: bytes) -> str:
    """Return the name to import this code by: the public one if each file is installed as it is."""
    is_installed = sources_in(archive).items() <= installed_sources().items()
    return PUBLIC_NAME if is_installed else mount(archive).name


def renamed(module: str, package: str) -> str:
    """Return the name that a module of autostack has in that copy of the package."""
    top, dot, rest = module.partition(".")
    return package + dot + rest if top == PUBLIC_NAME else module


def mount(archive: bytes) -> "CarriedPackage":
    """Make the code importable under its private name. Pickles name this function."""
    package = CarriedPackage(archive)
    for finder in sys.meta_path:
        if getattr(finder, "name", None) == package.name:
            return finder  # type: ignore[return-value]
    sys.meta_path.append(package)
    return package


def rebuild(_package: "CarriedPackage", make: Callable[..., Any], arguments: tuple) -> Any:
    """Create an object of a carried class. Pickles name this function.

    The first argument is unused, but unpickling it has made the carried code importable.
    """
    return make(*arguments)


class CarriedPackage(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """An importer that runs modules from memory, as a downloaded model's folder does not last."""

    def __init__(self, archive: bytes) -> None:
        self._archive = archive
        sources = sources_in(archive)
        digest = hashlib.sha256(b"".join(p.encode() + code for p, code in sources.items()))
        self.name = f"{PUBLIC_NAME}_{digest.hexdigest()[:12]}"
        self._sources = {self.name + p.removeprefix(PUBLIC_NAME): c for p, c in sources.items()}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if self.get_filename(name) in self._sources else None

    def get_filename(self, name: str) -> str:
        path = name.replace(".", "/")
        return f"{path}.py" if f"{path}.py" in self._sources else f"{path}/__init__.py"

    def get_data(self, path: str) -> bytes:
        return self._sources[path]

    def exec_module(self, module: ModuleType) -> None:
        """Run a module with its own `__import__`, and make its classes picklable."""
        names = vars(module)
        names["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)
        for name, value in list(names.items()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                copyreg.pickle(value, self._reduce)
                if name == "AutostackError" or issubclass(value, Warning):
                    self._use_public_class(module, name)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """Carry out an `import` statement in this package, where "autostack" means this package."""
        if not isinstance(fromlist, list):  # a list comes from C code, such as pickle's
            name = renamed(name, self.name)
        return builtins.__import__(name, globals, locals, fromlist, level)

    def _use_public_class(self, module: ModuleType, name: str) -> None:
        """Replace an error or warning class by the installed one, which users catch by name.

        The installed class is found under the same module path. If it has moved, the model keeps
        its own, and users' `except` clauses and warning filters silently stop matching.
        """
        with suppress(ImportError, AttributeError):
            public = import_module(PUBLIC_NAME + module.__name__.removeprefix(self.name))
            setattr(module, name, getattr(public, name))

    def _reduce(self, instance: object) -> tuple:
        """Pickle an instance with its code, once, so that it opens in another process."""
        make, arguments, *state = cast(tuple, instance.__reduce_ex__(4))
        return rebuild, (self, make, arguments), *state

    def __reduce__(self) -> tuple:
        return mount, (self._archive,)

    def __deepcopy__(self, memo: object) -> Self:
        return self
