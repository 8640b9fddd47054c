"""Stacks that are written by hand or found by a search, and combiners to use as meta-learners."""

from autostack.stack.combiners import (
    AverageRegressor,
    DynamicClassifier,
    DynamicRegressor,
    GreedyClassifier,
    GreedyRegressor,
    NonNegativeClassifier,
    NonNegativeRegressor,
    VoteClassifier,
)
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
