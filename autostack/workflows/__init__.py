"""What the command line and the estimators both do, from a raw table to a logged model."""

from typing import TYPE_CHECKING

from autostack.lazy import lazy_getattr

if TYPE_CHECKING:
    from autostack.workflows.session import Outcome
    from autostack.workflows.training import promote, refit, search

# These are imported on first use, because predicting needs none of them.
_HOMES = {"Outcome": "session"} | dict.fromkeys(("promote", "refit", "search"), "training")
__all__ = ["Outcome", "promote", "refit", "search"]
__getattr__ = lazy_getattr(__name__, _HOMES)
