"""Stacks written by hand or found by a search, and the combiners that can top them."""

from autostack.stack.combiners import (
    AverageRegressor,
    GreedyClassifier,
    GreedyRegressor,
    NonNegativeClassifier,
    NonNegativeRegressor,
    VoteClassifier,
)
from autostack.stack.dynamic import DynamicClassifier, DynamicRegressor

__all__ = [
    "AverageRegressor",
    "DynamicClassifier",
    "DynamicRegressor",
    "GreedyClassifier",
    "GreedyRegressor",
    "NonNegativeClassifier",
    "NonNegativeRegressor",
    "VoteClassifier",
]
