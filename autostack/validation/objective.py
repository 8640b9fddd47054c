"""What members and meta-learners are trained to minimise."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

LossName = Literal["log_loss", "squared", "absolute", "poisson", "tweedie", "pinball"]


@dataclass(frozen=True)
class Objective:
    """The loss that follows from the metric, which is all that a fit knows about the task.

    A fit minimises `loss` on `transform(y)`, with the weights of `weigh`, and gives `restore` of
    what it predicts. Predictions are matrices with `width` columns.

    A classification is always trained on the log loss, and gives calibrated probabilities. In a
    regression the squared error and the deviances give the mean, the absolute error gives the
    median, `relative` gives less than the median, and `log1p` gives about the geometric mean.
    """

    n_classes: int = 0  # 0 for regression
    loss: LossName = "squared"  # always the log loss where there are classes
    quantiles: tuple[float, ...] = ()  # of the pinball loss, rising
    power: float = 1.5  # of the Tweedie loss, between 1 and 2
    log1p: bool = False  # the loss is taken on log(1 + y)
    relative: bool = False  # a row's loss is divided by |y|
    floor: float = -math.inf  # no prediction is lower

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantiles", tuple(self.quantiles))
        if self.n_classes:
            object.__setattr__(self, "loss", "log_loss")

    @property
    def width(self) -> int:
        """Return the number of columns of a prediction."""
        return self.n_classes or len(self.quantiles) or 1

    @property
    def levels(self) -> tuple[float, ...]:
        """Return the quantiles that the columns estimate, or none if the loss asks for a mean."""
        return (0.5,) if self.loss == "absolute" else self.quantiles

    @property
    def variance_power(self) -> float:
        """Return the power of the mean that a deviance's variance grows with, and else 0."""
        return {"poisson": 1.0, "tweedie": self.power}.get(self.loss, 0.0)

    def refusal(self, y: np.ndarray) -> str | None:
        """Name the values of this target that the loss is not defined for, if it has any."""
        if (self.log1p or self.variance_power) and y.min() < 0:
            return "negative values"
        if self.variance_power and not y.any():
            return "only zeros"
        if self.relative and not y.all():
            return "zeros"
        return None

    def for_target(self, y: np.ndarray) -> "Objective":
        """Return the objective with a floor under its predictions, if `y` is never negative."""
        if self.n_classes or y.min() < 0:
            return self
        if self.variance_power and y.any():
            # A deviance is infinite at zero, so the floor is about a thousandth of the mean.
            return replace(self, floor=10.0 ** (math.floor(math.log10(y.mean())) - 3))
        return replace(self, floor=0.0)

    def transform(self, y: np.ndarray) -> np.ndarray:
        """Put targets or predictions on the scale on which the loss is taken."""
        return np.log1p(np.maximum(y, 0)) if self.log1p else y

    def restore(self, predicted: np.ndarray) -> np.ndarray:
        """Put predictions in the target's units, above the floor, with quantiles in order."""
        if self.n_classes:
            return predicted
        if self.log1p:
            predicted = np.expm1(predicted)
        predicted = np.maximum(predicted, self.floor)
        return np.sort(predicted, axis=1) if self.width > 1 else predicted

    def weigh(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
        """Return the rows' weights in the loss, given the user's own."""
        if not self.relative:
            return weight
        own = np.ones(len(y)) if weight is None else weight
        relative = own / np.maximum(np.abs(y), np.finfo(float).eps)
        return relative * own.sum() / relative.sum()

    def columns(self) -> list["Objective"]:
        """Return each column's own loss, for rows that are transformed and weighed already."""
        floor = self.floor if self.variance_power else -math.inf
        bare = Objective(loss=self.loss, power=self.power, floor=floor)
        return [replace(bare, quantiles=(level,)) for level in self.quantiles] or [bare]

    def losses(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return a regression's loss for each of these transformed values, which must broadcast."""
        if self.loss == "absolute":
            return np.abs(y - predicted)
        if self.loss == "pinball":
            residuals = y - predicted
            return residuals * (np.array(self.quantiles) - (residuals < 0))
        power = self.variance_power
        if not power:
            return (y - predicted) ** 2
        mean = np.maximum(predicted, max(self.floor, 1e-12))
        if power == 1:
            return 2 * (y * np.log(np.where(y > 0, y, 1) / mean) - y + mean)
        saturated = y ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (saturated + mean ** (1 - power) * (mean / (2 - power) - y / (1 - power)))

    def constant(self, y: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """Return the best prediction that ignores the features, in the target's own units."""
        if self.n_classes:
            totals = np.bincount(y, weight, self.n_classes)
            return totals / totals.sum()
        y, weight = self.transform(y), self.weigh(y, weight)
        if self.levels:
            return self.restore(weighted_quantiles(y, self.levels, weight)[None])[0]
        return self.restore(np.array([[np.average(y, weights=weight)]]))[0]

    def point(self, predicted: np.ndarray) -> np.ndarray:
        """Return one value for each row: of several quantiles, the median or the nearest."""
        if self.width == 1:
            return predicted[:, 0]
        return predicted @ [np.interp(0.5, self.quantiles, one) for one in np.eye(self.width)]


def weighted_quantiles(
    values: np.ndarray, levels: tuple[float, ...] | np.ndarray, weight: np.ndarray | None
) -> np.ndarray:
    """Return, for each level, the least value with that much of the weight at or below it."""
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")


def with_unseen_classes(
    probabilities: np.ndarray, seen: np.ndarray, n_classes: int, n_rows: int
) -> np.ndarray:
    """Add a column for each class that a fit's `n_rows` lacked, as if it had half a row."""
    if len(seen) == n_classes:
        return probabilities
    full = np.full((len(probabilities), n_classes), 0.5 / (n_rows + n_classes))
    full[:, seen] = probabilities
    return full / full.sum(axis=1, keepdims=True)
