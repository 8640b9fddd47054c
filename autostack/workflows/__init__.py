"""What the command line and the estimators both do, from a raw table to a logged model."""

from typing import TYPE_CHECKING

from autostack.lazy import lazy_getattr

if TYPE_CHECKING:
    from autostack.workflows.refitting import promote, refit
    from autostack.workflows.searching import search
    from autostack.workflows.session import Outcome

# Imported on first use, as predicting needs none of them.
_HOMES = {"Outcome": "session", "promote": "refitting", "refit": "refitting", "search": "searching"}
__all__ = ["Outcome", "promote", "refit", "search"]
__getattr__ = lazy_getattr(__name__, _HOMES)
