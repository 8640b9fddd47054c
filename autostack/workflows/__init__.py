"""What the command line and the estimators both do, from a raw table to a logged model."""

from autostack.workflows.refitting import promote, refit
from autostack.workflows.searching import search
from autostack.workflows.session import Outcome

__all__ = ["Outcome", "promote", "refit", "search"]
