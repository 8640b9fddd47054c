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
from autostack.stack.estimators import StackClassifier, StackRegressor

__all__ = [
    "AverageRegressor",
    "DynamicClassifier",
    "DynamicRegressor",
    "GreedyClassifier",
    "GreedyRegressor",
    "NonNegativeClassifier",
    "NonNegativeRegressor",
    "StackClassifier",
    "StackRegressor",
    "VoteClassifier",
]
