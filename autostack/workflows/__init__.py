"""What the command line and the estimators both do, from a raw table to a logged model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autostack.workflows.refitting import promote, refit
    from autostack.workflows.searching import search
    from autostack.workflows.session import Outcome

# Imported on first use, as predicting needs none of them.
_HOMES = {"Outcome": "session", "promote": "refitting", "refit": "refitting", "search": "searching"}
__all__ = ["Outcome", "promote", "refit", "search"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
