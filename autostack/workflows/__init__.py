"""What the command line and the estimators both do, from a raw table to a logged model."""

from autostack.workflows.training import Outcome, promote, refit, search

__all__ = ["Outcome", "promote", "refit", "search"]
