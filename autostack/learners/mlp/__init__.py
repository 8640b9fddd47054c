"""A multilayer perceptron in NumPy: the learner, its network and its optimiser."""

from autostack.learners.mlp.learner import MLP

__all__ = ["MLP"]
