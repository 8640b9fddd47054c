"""Stacks written by hand or found by a search, and the combiners that can top them."""

from autostack.stack.combiners.dynamic import DynamicClassifier, DynamicRegressor
from autostack.stack.combiners.fixed import AverageRegressor, VoteClassifier
from autostack.stack.combiners.greedy import GreedyClassifier, GreedyRegressor
from autostack.stack.combiners.nonnegative import NonNegativeClassifier, NonNegativeRegressor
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
