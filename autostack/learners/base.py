"""What the engine asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from autostack.features.labels import CodedRows
from autostack.features.recipe import Encoding
from autostack.features.shape import Shape
from autostack.learners.losses import Loss
from autostack.validation.objective import Objective


class Learner(ABC):
    """One model on encoded float32 features. Everything else is done for it.

    Its labels are class positions with none missing, or a standardised target.
    """

    encoding: ClassVar[Encoding] = "dense"
    family: ClassVar[str]  # learners of one family tend to suit the same tables
    tasks: ClassVar[tuple[str, ...]] = ("classification", "regression")
    requires: ClassVar[str | None] = None  # a package outside the default install
    # How many fits, with different seeds, are worth averaging in the final model.
    useful_seeds: ClassVar[int] = 1
    # Scored as a mean of several fits, this learner is no longer that after one refit on all
    # rows, so it is served as a bag.
    bagged: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = False  # whether a fitted one holds its training rows
    takes_loss: ClassVar[bool] = False  # whether it can train on any `Loss`
    takes_sparse: ClassVar[bool] = False  # whether X may be a CSR matrix

    def __init__(
        self, params: dict[str, Any], seed: int, threads: int = 1, loss: Loss | None = None
    ) -> None:
        self.params = params
        self.seed = seed
        self.threads = threads
        self.loss = loss  # None for the log loss or the squared one

    @classmethod
    @abstractmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        """The hyperparameters that a search space may set."""

    @classmethod
    @abstractmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        """A rough guess of the seconds that one fit takes on one core."""

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Hyperparameters that suit the table's size, and those that a slot has `chosen`."""
        return {}

    @classmethod
    def takes_weights(cls, classification: bool) -> bool:
        return True

    @classmethod
    def suits(cls, objective: Objective) -> bool:
        if objective.n_classes:
            return "classification" in cls.tasks
        # Relative misses are a matter of weights, unless the target has a logarithm.
        weighed = objective.relative and objective.floor < 0
        return "regression" in cls.tasks and (not weighed or cls.takes_weights(False))

    @abstractmethod
    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        """`levels` has the level counts of the category codes that end a native X."""

    @abstractmethod
    def predict(self, X: np.ndarray) -> np.ndarray:
        """A column of probabilities per class, or one of means, or what its loss asks for."""


class StagedLearner(Learner):
    """Trains in rounds, and leaves it to the engine to say when to stop.

    `fit` only prepares; `advance` trains; `finish` lets the training data go.
    """

    takes_loss = True
    n_classes: int
    first_rounds: ClassVar[int]
    max_rounds: ClassVar[int]

    @abstractmethod
    def advance(self) -> None:
        """Train one more round."""

    @abstractmethod
    def mark(self) -> None:
        """Note the current round, cheaply."""

    @abstractmethod
    def finish(self) -> None:
        """Return to the last mark, and keep only what predicts."""

    def follow(self, X: np.ndarray) -> Callable[[], np.ndarray]:
        """A function for the current predictions on X; boosters make it incremental."""
        return lambda: self.predict(X)

    @property
    def _n_scores(self) -> int:
        """How many raw scores a row gets."""
        if self.loss is not None:
            return self.loss.width
        return self.n_classes if self.n_classes > 2 else 1

    def _link(self, raw: np.ndarray) -> np.ndarray:
        if self.loss is None:
            return link(raw, self.n_classes)
        return self.loss.link(raw.reshape(len(raw), -1))


def link(raw: np.ndarray, n_classes: int) -> np.ndarray:
    """Raw scores as predictions. A single column of scores speaks for the second class."""
    raw = raw[:, None] if raw.ndim == 1 else raw
    if not n_classes:
        return raw
    return softmax(np.hstack([np.zeros_like(raw), raw]) if raw.shape[1] == 1 else raw, axis=1)
