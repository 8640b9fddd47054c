"""Regression losses other than the squared one, for learners that follow gradients."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtri

from autostack.validation.objective import weighted_quantiles


class Loss(ABC):
    """A learner gives `width` raw scores for each row, which start at zero."""

    width = 1

    @abstractmethod
    def link(self, raw: np.ndarray) -> np.ndarray:
        """Raw scores as predictions."""

    @abstractmethod
    def slopes(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each raw score's gradient, and a curvature of about one that makes a step safe.

        `y` and `weight` are columns.

        If the loss has a corner, `rounding` is its width, as a multiple of a typical miss.
        """


class Deviance(Loss):
    """Poisson's or Tweedie's, with a log link, for a target whose mean is one."""

    def __init__(self, power: float, y: np.ndarray) -> None:
        self.power = power
        self.highest = float(np.log(2 * y.max()))  # a mild extrapolation must not explode

    def link(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(raw, -15, self.highest))

    def slopes(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.link(raw)
        factor = weight * mean ** (1 - self.power)
        return factor * (mean - y), factor * np.maximum(mean, (mean + y) / 2)


class Pinball(Loss):
    """The loss of quantiles, the median among them, with its corner rounded.

    Raw scores move all quantiles together, and stretch each tail. So the tails borrow from what
    all rows say of the centre, and any number of quantiles costs no more than three.

    With `log_unit`, the target is a logarithm in that unit, and a miss counts relative to it.
    """

    def __init__(
        self, levels: tuple[float, ...], y: np.ndarray, weight: np.ndarray | None, log_unit: float
    ) -> None:
        self.levels, self.log_unit = np.array(levels, np.float32), log_unit
        if log_unit:
            weight = np.exp(-y * log_unit) * (1 if weight is None else weight)
        self.start = weighted_quantiles(y, levels, weight).astype(np.float32)
        beyond = ndtri(self.levels) - ndtri(self.levels[len(levels) // 2])
        tails = [tail for tail in (np.minimum(beyond, 0), np.maximum(beyond, 0)) if tail.any()]
        moves = [np.ones(len(levels)), *(tail / np.abs(tail).max() for tail in tails)]
        self.moves = np.array(moves, np.float32)
        self.width = len(moves)

    def link(self, raw: np.ndarray) -> np.ndarray:
        return np.dot(raw, self.moves) + self.start

    def slopes(
        self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        miss = self.link(raw) - y
        if self.log_unit:
            weight = weight * np.exp(np.clip(miss * self.log_unit, -5, 5))
        # The corner narrows as the fit improves. Roots keep far misses from widening it.
        central = miss[:: len(miss) // 1_000 + 1, len(self.levels) // 2]
        typical = np.sqrt(np.abs(central - np.median(central))).mean() ** 2
        curvature = 0.5 / np.sqrt(miss**2 + (rounding * typical + 1e-4) ** 2)
        gradient, curvature = weight * (miss * curvature + (0.5 - self.levels)), weight * curvature
        gradient, curvature = np.dot(gradient, self.moves.T), np.dot(curvature, self.moves.T**2)
        scale = curvature.mean()
        # This curvature bounds the true one from far above, so twice its step is still safe.
        return 2 * gradient / scale, curvature / scale
