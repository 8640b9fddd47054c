"""What the command line and the estimators both do, from a raw table to a logged model."""

from typing import TYPE_CHECKING

from autostack.lazy import lazy_getattr

if TYPE_CHECKING:
    from autostack.workflows.multi_target import promote, refit, search
    from autostack.workflows.session import Outcome

# These are imported on first use, because predicting needs none of them.
_HOMES = {"Outcome": "session"} | dict.fromkeys(("promote", "refit", "search"), "multi_target")
__all__ = ["Outcome", "promote", "refit", "search"]
__getattr__ = lazy_getattr(__name__, _HOMES)
