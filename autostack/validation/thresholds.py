"""The threshold: the probability from which the positive one of two classes is predicted.

A search tunes it inside the nesting, with `tune_threshold`, and saves it with the model. The model
also keeps a `ThresholdTable`, from which a user can choose another by costs, precision or recall.

- A metric on labels, such as `f1`, gets the threshold with the best score.
- `precision` and `recall` get the best of those that predict each class between half and twice as
  often as it occurs. Without that limit, recall would flag every row, and precision one.
- A metric on probabilities gets 0.5, unless that would predict a class with under 20% of the rows
  less than a quarter as often as it occurs. That class is then predicted as often as it occurs.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.validation.metrics import Metric, decide
from autostack.validation.objective import weighted_quantiles
from autostack.validation.task import Task

STARVED = 0.25  # a class is starved if it is predicted under this fraction as often as it occurs
RARE = 0.2  # a class with a larger fraction of the rows is left to the threshold of 0.5
FEWEST_FLAGGED = 5  # a precision that is reached on fewer rows is chance

# Round thresholds, finer near the ends for rare classes. They are the same for every model, so a
# table gives no row's prediction away.
GRID = np.r_[0:100, 100:9_900:10, 9_900:10_001] / 10_000


def tune_threshold(
    metric: Metric, task: Task, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> float | None:
    """Return the threshold to save, or None where predicting the likeliest class will do.

    A metric on labels gets the threshold with the best score. Under a metric on probabilities, a
    rare class that 0.5 would starve is predicted as often as it occurs.
    """
    if not may_need_threshold(metric, task, y, weight):
        return None
    if metric.on_labels:
        return _best_threshold(metric, task, y, predicted, weight)
    probabilities = np.asarray(predicted[:, task.positive], float)
    prevalence = _prevalence(task, y, weight)
    candidates = np.r_[0.5, weighted_quantiles(probabilities, (1 - prevalence,), weight)]
    at_half, at_quantile = _flagged(probabilities, candidates, weight)
    is_nearer = abs(at_quantile - prevalence) < abs(at_half - prevalence)  # ties can prevent it
    return float(candidates[1]) if is_starved(prevalence, at_half) and is_nearer else None


def may_need_threshold(
    metric: Metric, task: Task, y: np.ndarray, weight: np.ndarray | None
) -> bool:
    """Tell whether any predictions for these rows could call for a threshold."""
    if task.positive is None or (weight is not None and not weight.any()):
        return False
    prevalence = _prevalence(task, y, weight)
    return metric.on_labels or 0 < min(prevalence, 1 - prevalence) < RARE


def is_starved(prevalence: float, flagged: float) -> bool:
    """Tell whether a class is starved, given the fractions that are and are predicted positive."""
    return flagged < STARVED * prevalence or 1 - flagged < STARVED * (1 - prevalence)


def threshold_notice(
    metric: Metric,
    task: Task,
    y: np.ndarray,
    predicted: np.ndarray,
    weight: np.ndarray | None,
    threshold: float | None,
) -> Notice | None:
    """Say what a user would not expect of the labels that these predictions give, if anything."""
    if task.positive is None:
        return None
    prevalence = _prevalence(task, y, weight)
    flagged = _prevalence(task, decide(predicted, task.positive, threshold), weight)
    if is_starved(prevalence, flagged):
        reason = "Nearly every row gets one class"
        if metric.on_labels:
            reason += f", as that is best for {metric.name}"
    elif threshold is not None and not metric.on_labels:
        reason = f"The threshold is {threshold:.3g}, as at 0.5 nearly every row would get one class"
    else:
        return None
    return Notice(
        "threshold",
        f"{reason}: {flagged:.1%} of rows are predicted {task.positive_label!r}, where "
        f"{prevalence:.1%} are. `autostack threshold` sets another.",
    )


def for_other_class(threshold: float) -> float:
    """Return the threshold on the other class's probability that decides alike, even on a tie."""
    return float(np.nextafter(1 - threshold, 1))


def check_fraction(what: str, value: float) -> None:
    """Refuse a threshold, a precision or a recall that is not between 0 and 1."""
    if not 0 <= value <= 1:
        raise AutostackError(f"{what} is a number from 0 to 1, not {value:g}.")


def _best_threshold(
    metric: Metric, task: Task, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> float:
    """Find the threshold whose score is best, once it is smoothed over its neighbours.

    Recall alone would flag every row, and precision one. Under such a metric each class must be
    predicted between half and twice as often as it occurs.
    """
    if not y.std():
        return 0.5
    probabilities = np.asarray(predicted[:, task.positive], float)
    # Quantiles of the positive rows put the grid where the decisions change the score.
    quantiles = np.quantile(probabilities[y == task.positive], np.linspace(0, 1, 40))
    grid = np.unique(np.r_[quantiles, np.linspace(0.05, 0.95, 19)])
    if _is_one_sided(metric, task, y):
        prevalence = _prevalence(task, y, weight)
        least = max(prevalence / 2, 2 * prevalence - 1)
        most = min(2 * prevalence, (1 + prevalence) / 2)
        allowed = weighted_quantiles(probabilities, 1 - np.linspace(least, most, 25), weight)
        grid = np.union1d(grid, allowed)
        flagged = _flagged(probabilities, grid, weight)
        excess = np.abs(flagged - np.clip(flagged, least, most))
        grid = grid[excess == excess.min()]
    errors = np.array([metric.error(metric(task, y, predicted, weight, at)) for at in grid])
    smoothed = np.convolve(np.pad(errors, 2, mode="edge"), [1, 2, 4, 2, 1], mode="valid")
    smoothed = np.nan_to_num(smoothed, nan=np.inf)
    best = grid[smoothed == smoothed.min()]
    return float(best[np.abs(best - 0.5).argmin()])


def _is_one_sided(metric: Metric, task: Task, y: np.ndarray) -> bool:
    """Tell whether the metric is blind to false positives or to false negatives.

    The rows are taken twice, and the second copies are predicted rightly, or all as one class.
    """
    seconds = y, np.zeros_like(y), np.ones_like(y)
    perfect, *mistaken = (metric(task, np.r_[y, y], np.eye(2)[np.r_[y, each]]) for each in seconds)
    return perfect in mistaken


def _prevalence(task: Task, y: np.ndarray, weight: np.ndarray | None) -> float:
    """Return the weighted fraction of these labels that are positive."""
    return float(np.average(y == task.positive, weights=weight))


def _flagged(
    probabilities: np.ndarray, thresholds: np.ndarray, weight: np.ndarray | None
) -> np.ndarray:
    """Return the weighted fraction of the rows that each threshold predicts positive."""
    return np.array([np.average(probabilities >= at, weights=weight) for at in thresholds])


@dataclass(frozen=True)
class Cut:
    """A threshold, and what it did to the search's nested predictions.

    Attributes
    ----------
    threshold : float
        The probability from which the positive class is predicted.
    precision, recall : float
        Of the positive class. The precision is NaN if no row is flagged.
    flagged, false_positives, false_negatives : float
        Weighted fractions of all rows.
    """

    threshold: float
    precision: float
    recall: float
    flagged: float
    false_positives: float
    false_negatives: float

    def cost(self, prices: Mapping[str, float]) -> float:
        """Return the mean cost of a row, given prices such as `{"fn": 10, "fp": 1}`."""
        return prices["fn"] * self.false_negatives + prices["fp"] * self.false_positives


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """The true and false positives at each threshold of `GRID`, as weighted fractions of rows."""

    true_positives: np.ndarray
    false_positives: np.ndarray
    n_rows: int

    @classmethod
    def of(
        cls, is_positive: np.ndarray, probabilities: np.ndarray, weight: np.ndarray | None
    ) -> "ThresholdTable":
        """Tabulate the positive class's probabilities against the truth."""
        weight = np.ones(len(probabilities)) if weight is None else weight
        last_to_flag = np.searchsorted(GRID, probabilities, side="right") - 1

        def flagged(rows: np.ndarray) -> np.ndarray:
            totals = np.bincount(last_to_flag, weight * rows, len(GRID))
            return totals[::-1].cumsum()[::-1] / weight.sum()

        return cls(flagged(is_positive), flagged(~is_positive), len(probabilities))

    def at(self, threshold: float) -> Cut:
        """Describe a threshold, by the nearest one of the grid."""
        check_fraction("A threshold", threshold)
        nearest = np.abs(GRID - threshold).argmin()
        true, false = float(self.true_positives[nearest]), float(self.false_positives[nearest])
        positives = float(self.true_positives[0])
        return Cut(
            float(threshold),
            precision=true / (true + false) if true + false else math.nan,
            recall=true / positives if positives else math.nan,
            flagged=true + false,
            false_positives=false,
            false_negatives=positives - true,
        )

    def cheapest(self, cost: Mapping[str, float]) -> Cut:
        """Find the threshold of least cost. Among equals, take the one nearest to the theory's."""
        if set(cost) != {"fn", "fp"} or not all(0 < price < math.inf for price in cost.values()):
            raise AutostackError(
                "Give a cost above zero for a missed positive and one for a false alarm, as in "
                "fn=10,fp=1."
            )
        false_negatives = self.true_positives[0] - self.true_positives
        costs = cost["fn"] * false_negatives + cost["fp"] * self.false_positives
        best = GRID[np.isclose(costs, costs.min(), rtol=1e-9, atol=0)]
        in_theory = cost["fp"] / (cost["fp"] + cost["fn"])  # for calibrated probabilities
        return self.at(best[np.abs(best - in_theory).argmin()])

    def for_precision(self, wanted: float) -> Cut:
        """Find the threshold with the highest recall among those that reach this precision."""
        check_fraction("A precision", wanted)
        flagged = self.true_positives + self.false_positives
        enough = flagged * self.n_rows >= FEWEST_FLAGGED - 1e-6
        precision = np.where(enough, self.true_positives / np.maximum(flagged, 1e-12), 0)
        reached = enough & (precision >= wanted - 1e-9)
        if not reached.any():
            raise AutostackError(
                f"No threshold reaches a precision of {wanted:g} on the nested predictions. "
                f"The highest is {math.floor(precision.max() * 1000) / 1000:g}."
            )
        return self._highest_with(self.true_positives[reached].max())

    def for_recall(self, wanted: float) -> Cut:
        """Find the threshold that flags the fewest rows among those that reach this recall."""
        check_fraction("A recall", wanted)
        return self._highest_with(wanted * self.true_positives[0])

    def _highest_with(self, true_positives: float) -> Cut:
        """Find the highest threshold with that many true positives.

        Of several that flag the same rows, the middle one is taken, as it has room on both sides.
        """
        true, false = self.true_positives, self.false_positives
        last = np.flatnonzero(true >= true_positives - 1e-12)[-1]
        alike = GRID[(true == true[last]) & (false == false[last])]
        return self.at(alike[len(alike) // 2])
