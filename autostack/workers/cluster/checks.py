"""Reaching a Dask cluster, and checking that its workers can run our fits."""

import asyncio
import importlib
import logging
import platform
import re
import warnings
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.workers.jobs import describe, spawn

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 5
_IMPORT_SECONDS = 120
_MUST_MATCH = {
    "autostack": "autostack",
    "numpy": "numpy",
    "sklearn": "scikit-learn",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
}


def without_credentials(address: str) -> str:
    """Dask makes no use of a user, a password or a query, but would repeat them in its logs."""
    return re.sub(r"^(\w+://)?.*@", r"\1", address, flags=re.DOTALL).partition("?")[0]


def connect(address: str) -> "Client":
    """A client of our own, which does not become the process's default one."""
    try:
        from distributed import Client
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise AutostackError(
            'Running on a cluster needs Dask: pip install "dask[distributed]"'
        ) from None
    address = without_credentials(address)
    try:
        # The versions that matter are reported by `find_problems`, in one line.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise AutostackError(
            f"Cannot reach a Dask scheduler at {address!r} ({describe(error)})."
        ) from None


def disconnect(client: "Client") -> None:
    """Without the long wait, and the traceback, that Dask has for a scheduler that has gone."""
    log, mute = logging.getLogger("distributed.client"), logging.Filter("nothing")
    log.addFilter(mute)
    spawn(client.close).join(2)
    log.removeFilter(mute)


def versions() -> dict[str, str]:
    """Those of this process that a worker's must equal."""
    found = {module: importlib.import_module(module).__version__ for module in _MUST_MATCH}
    return found | {"Python": _minor(platform.python_version())}


def find_problems(
    client: "Client", workers: list[str], imports: Sequence[str]
) -> dict[str, str | None]:
    """For each worker that answers, why it cannot be used, or None. Also warms up its imports."""

    def ask(addresses: list[str], function: Callable[..., Any], *args: object) -> dict:
        if not addresses:
            return {}
        return client.run(
            function, *args, workers=addresses, on_error="ignore", callback_timeout=_IMPORT_SECONDS
        )

    # Python comes first: code pickled by another minor version can crash the worker.
    here = _minor(platform.python_version())
    pythons = {a: _minor(v) for a, v in ask(workers, platform.python_version).items()}
    problems: dict[str, str | None] = {
        address: _mismatch(address, "Python", there, here)
        for address, there in pythons.items()
        if there != here
    }
    alike = [address for address in pythons if address not in problems]
    for address, (found, errors) in ask(alike, _probe(), [*_MUST_MATCH, *imports]).items():
        problems[address] = _first_problem(address, found, errors)
    return problems


def _probe() -> Callable[[list[str]], Coroutine[Any, Any, tuple[dict, dict]]]:
    """A nested function is pickled whole, so it runs on a worker that lacks this package."""

    async def probe(modules: list[str]) -> tuple[dict, dict]:
        found, errors = {}, {}
        for name in modules:
            try:
                module = await asyncio.to_thread(importlib.import_module, name)
                found[name] = str(getattr(module, "__version__", ""))
            except Exception as error:
                errors[name] = " ".join(f"{type(error).__name__}: {error}".split())
        return found, errors

    return probe


def _first_problem(address: str, found: dict[str, str], errors: dict[str, str]) -> str | None:
    for module, error in errors.items():
        return (
            f"The Dask worker at {address} cannot import {module} ({error}). "
            "Give every worker the same environment as this machine."
        )
    here = versions()
    for module, package in _MUST_MATCH.items():
        if found[module] != here[module]:
            return _mismatch(address, package, found[module], here[module])
    return None


def _mismatch(address: str, package: str, there: str, here: str) -> str:
    return (
        f"The Dask worker at {address} has {package} {there}, and this machine has {here}. "
        "Use the same version on both."
    )


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
