"""The target as a learner sees it, and the way back from its predictions."""

import numpy as np


class ClassTarget:
    """Maps the classes that a fit saw to the task's list; the others get a small chance."""

    def __init__(self, y: np.ndarray, n_classes: int) -> None:
        self.seen = np.unique(y)
        self.n_classes = n_classes
        self.floor = 0.5 / (len(y) + n_classes)
        self.is_constant = len(self.seen) == 1

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, chances: np.ndarray) -> np.ndarray:
        full = np.full((len(chances), self.n_classes), self.floor)
        full[:, self.seen] = 1 if self.is_constant else chances
        return full / full.sum(axis=1, keepdims=True)


class NumberTarget:
    """Standardises the target, on a log scale if that is asked for and possible."""

    seen = ()

    def __init__(self, y: np.ndarray, log: bool) -> None:
        self.is_constant = not np.ptp(y)
        self.offset = None
        if log and y.min() >= 0 and not self.is_constant:
            self.offset = 0.0 if y.min() > 0 else y.mean() / 10
        y = self._shape(y)
        self.mean, self.spread = y.mean(), y.std() or 1.0
        self.highest = y.max() + self.spread / 4

    def _shape(self, y: np.ndarray) -> np.ndarray:
        return y if self.offset is None else np.log(y + self.offset)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return (self._shape(y) - self.mean) / self.spread

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        y = predicted.astype(float) * self.spread + self.mean
        # The cap keeps a mild extrapolation from exploding on its way back.
        return y if self.offset is None else np.exp(np.minimum(y, self.highest)) - self.offset
