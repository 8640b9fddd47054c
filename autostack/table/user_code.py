"""A user's function or transformer, pickled together with its code.

An ordinary pickle names a function by its module. The model would then change when that file is
edited, and two versions of a model could not share a process. So whatever is not an installed
library is pickled by value, as the functions of a notebook are.
"""

import dis
import io
import os
import pickle
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any, Self

import cloudpickle

from autostack.formatting import shorten


@dataclass(frozen=True)
class UserCode:
    """An object that stays pickled until it is used, so that reading a search runs none of it."""

    name: str
    pickled: bytes
    modules: tuple[str, ...]  # that it imports, as it is unpickled or as it runs

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        """Pickle an object, with the code that it needs from the user's own modules."""
        file = io.BytesIO()
        pickler = _ByValuePickler(file)
        try:
            pickler.dump(value)
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
        return cls(name, file.getvalue(), tuple(sorted(pickler.imported)))

    @cached_property
    def value(self) -> Any:
        """Return the object."""
        return pickle.loads(self.pickled)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.name, self.pickled, self.modules)

    def __repr__(self) -> str:
        return self.name


def import_named(given: str) -> Any:
    """Import what "MODULE:NAME" names. A folder may come first, as in "jobs/steps.py:add"."""
    folder, name = os.path.split(given.replace(".py:", ":"))
    if not folder:
        return resolve_name(name)
    folder = os.path.abspath(os.path.expanduser(folder))
    sys.path.insert(0, folder)
    try:
        found = _folder_of(name)
        if found is None or found.resolve() != Path(folder).resolve():
            raise ImportError(f"{folder} has no such module, or another of its name is in use")
        return resolve_name(name)
    finally:
        # The code may import its neighbours as it runs. Put last, the folder shadows no library.
        sys.path.remove(folder)
        sys.path.append(folder)


def with_folder(given: str) -> str:
    """Put before "MODULE:NAME" the folder that it was imported from, unless it is installed."""
    name = os.path.basename(given)
    folder = _folder_of(name)
    if folder is None or not is_users_file(str(folder / "__init__.py")):
        return given
    return str(folder / name)


def _folder_of(name: str) -> Path | None:
    """Return the folder in which Python finds the module or the package that a name begins with."""
    try:
        spec = find_spec(re.split(r"[.:]", name)[0])
    except ValueError:  # a module that was not imported from anywhere, such as a notebook's
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return Path(spec.submodule_search_locations[0]).absolute().parent
    if spec.has_location and spec.origin:
        return Path(spec.origin).absolute().parent
    return None


def describe_error(error: Exception) -> str:
    """Put an error of the user's code in one line."""
    return shorten(" ".join(f"{type(error).__name__}: {error}".split()), 200)


def is_users_file(file: str) -> bool:
    """Tell whether a source file is the user's own, and not ours, Python's or a library's."""
    path = Path(file)
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    folders = Path(dis.__file__).parent, Path(__file__).parents[1]
    return path.suffix == ".py" and not is_installed and not any(map(path.is_relative_to, folders))


class _ByValuePickler(cloudpickle.Pickler):
    """A pickler that copies from the user's own modules, and notes the others that it refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imported: set[str] = set()
        self.registered: list[ModuleType] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # an import inside a function
            steps = dis.get_instructions(obj)
            self.imported |= {step.argval for step in steps if step.opname == "IMPORT_NAME"} - {""}
        is_module = isinstance(obj, ModuleType)
        if not is_module and not callable(obj):
            return super().reducer_override(obj)

        module = obj if is_module else sys.modules.get(getattr(obj, "__module__", None) or "")
        if module is None or module.__name__ == "__main__":
            return super().reducer_override(obj)
        name = module.__name__
        is_users = is_users_file(getattr(module, "__file__", None) or "")
        if is_users and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.registered.append(module)
        # A wrapper such as `functools.cache` is pickled by its name, whichever module has it.
        is_by_name = not is_module and hasattr(obj, "cache_info")
        if not is_users or is_by_name:
            self.imported.add(getattr(module.__spec__, "name", name))
        return super().reducer_override(obj)
