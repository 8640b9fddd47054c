"""The target as a learner sees it, and the way back from its predictions."""

import numpy as np

from autostack.features.recipe import log_offset
from autostack.learners.base import Deviance, Pinball, RegressionLoss
from autostack.validation.objective import Objective, weighted_quantiles, with_unseen_classes
from autostack.validation.rows import Rows


class ClassTarget:
    """Maps the classes that a fit saw to the task's list; the others get a small chance."""

    loss = None  # every learner brings its own log loss

    def __init__(self, rows: Rows, objective: Objective) -> None:
        self.seen, self.n_rows, self.objective = np.unique(rows.y), len(rows.y), objective
        self.n_classes = len(self.seen)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def weigh(self, rows: Rows) -> np.ndarray | None:
        return rows.sample_weight

    def decode(self, chances: np.ndarray) -> np.ndarray:
        full = with_unseen_classes(chances, self.seen, self.objective.n_classes, self.n_rows)
        return full.astype(float) / full.sum(axis=1, keepdims=True, dtype=float)

    def constant(self) -> np.ndarray:
        """The prediction when all rows have one label."""
        return self.decode(np.ones((1, 1)))


class NumberTarget:
    """Standardises the target, on a log scale if that is asked for and possible.

    A learner that `takes_loss` is given the objective's. Any other estimates a mean, which
    `shift_to` can move to where the objective wants it.
    """

    n_classes = 0

    def __init__(self, rows: Rows, objective: Objective, log: bool, takes_loss: bool) -> None:
        self.objective, self.offset = objective, None
        y = objective.transform(rows.y)
        if log and y.min() >= 0 and np.ptp(y) and not objective.variance_power:
            self.offset = log_offset(y)
        # On a log scale, a relative miss is a plain difference, and needs no weights.
        self.log_relative = objective.relative and self.offset == 0
        y = self._reshape(rows.y)
        self.centre, self.spread = y.mean(), y.std() or 1.0
        self.highest = y.max() + self.spread / 4
        self.shifts = np.zeros(objective.width)

        self.loss: RegressionLoss | None = None
        if takes_loss and objective.variance_power and y.any():
            self.centre, self.spread = 0.0, np.average(y, weights=rows.sample_weight)
            self.loss = Deviance(objective.variance_power, self.encode(rows.y))
        elif takes_loss and objective.levels:
            log_unit = float(self.spread) if self.log_relative else 0.0
            self.loss = Pinball(objective.levels, self.encode(rows.y), self.weigh(rows), log_unit)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return (self._reshape(y) - self.centre) / self.spread

    def weigh(self, rows: Rows) -> np.ndarray | None:
        if self.log_relative:
            return rows.sample_weight
        return self.objective.weigh(rows.y, rows.sample_weight)

    def shift_to(self, misses: np.ndarray, weight: np.ndarray) -> None:
        """Learn where the objective's levels lie around a mean, from new rows' coded misses."""
        if self.log_relative:
            weight = weight * np.exp(-np.clip(misses * self.spread, -5, 5))
        self.shifts = weighted_quantiles(misses, self.objective.levels, weight)

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        y = (predicted.astype(float) + self.shifts) * self.spread + self.centre
        if self.offset is not None:
            # The cap keeps a mild extrapolation from exploding on its way back.
            y = np.exp(np.minimum(y, self.highest)) - self.offset
        return self.objective.restore(y)

    def constant(self) -> np.ndarray:
        """The prediction when all rows have one value."""
        raw = np.zeros((1, 1 if self.loss is None else self.loss.width))
        return self.decode(raw if self.loss is None else self.loss.link(raw))

    def _reshape(self, y: np.ndarray) -> np.ndarray:
        y = self.objective.transform(y)
        return y if self.offset is None else np.log(y + self.offset)
