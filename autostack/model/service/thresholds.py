"""Choosing the probability from which the positive class is predicted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autostack.errors import AutostackError

FEWEST_FLAGGED = 5  # rows; a precision reached on fewer is luck

# Round numbers, finer near the ends for rare classes. They are the same for every model, so the
# table gives no row's prediction away.
_TEN_THOUSANDTHS = np.r_[0:100, 100:9_900:10, 9_900:10_001]
CUTS = _TEN_THOUSANDTHS / 10_000


@dataclass(frozen=True)
class Cut:
    """A threshold, and what it did to the search's nested predictions."""

    threshold: float
    precision: float  # NaN if nothing is flagged
    recall: float
    flagged: float  # this and the next two are shares of all rows
    false_positives: float
    false_negatives: float

    def cost(self, prices: Mapping[str, float]) -> float:
        """Per row."""
        return prices["fn"] * self.false_negatives + prices["fp"] * self.false_positives


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """For each of CUTS, the weighted shares of all rows that it flags rightly and wrongly."""

    right: np.ndarray
    wrong: np.ndarray
    rows: int

    @classmethod
    def of(
        cls, is_positive: np.ndarray, chances: np.ndarray, weight: np.ndarray | None
    ) -> "ThresholdTable":
        weight = np.ones(len(chances)) if weight is None else weight
        highest = np.searchsorted(CUTS, chances, side="right") - 1

        def flagged(rows: np.ndarray) -> np.ndarray:
            return (
                np.bincount(highest, weight * rows, len(CUTS))[::-1].cumsum()[::-1] / weight.sum()
            )

        return cls(flagged(is_positive), flagged(~is_positive), len(chances))

    def at(self, threshold: float) -> Cut:
        check_share("A threshold", threshold)
        nearest = np.abs(CUTS - threshold).argmin()
        right, wrong = float(self.right[nearest]), float(self.wrong[nearest])
        positives = float(self.right[0])
        return Cut(
            float(threshold),
            precision=right / (right + wrong) if right + wrong else math.nan,
            recall=right / positives if positives else math.nan,
            flagged=right + wrong,
            false_positives=wrong,
            false_negatives=positives - right,
        )

    def cheapest(self, cost: Mapping[str, float]) -> Cut:
        if set(cost) != {"fn", "fp"} or not all(0 < price < math.inf for price in cost.values()):
            raise AutostackError(
                "Give a cost above zero for a missed positive and one for a false alarm, as in "
                "fn=10,fp=1."
            )
        costs = cost["fn"] * (self.right[0] - self.right) + cost["fp"] * self.wrong
        best = CUTS[np.isclose(costs, costs.min(), rtol=1e-9, atol=0)]
        in_theory = cost["fp"] / (cost["fp"] + cost["fn"])  # for calibrated probabilities
        return self.at(best[np.abs(best - in_theory).argmin()])

    def for_precision(self, wanted: float) -> Cut:
        """The cut that finds the most among those that are so precise."""
        check_share("A precision", wanted)
        flagged = self.right + self.wrong
        enough = flagged * self.rows >= FEWEST_FLAGGED - 1e-6
        precision = np.where(enough, self.right / np.maximum(flagged, 1e-12), 0)
        if not (reached := enough & (precision >= wanted - 1e-9)).any():
            raise AutostackError(
                f"No threshold reaches a precision of {wanted:g} on the nested predictions. "
                f"The highest is {math.floor(precision.max() * 1000) / 1000:g}."
            )
        return self._most_precise(self.right[reached].max())

    def for_recall(self, wanted: float) -> Cut:
        """The cut that flags the fewest among those that find so much."""
        check_share("A recall", wanted)
        return self._most_precise(wanted * self.right[0])

    def _most_precise(self, right: float) -> Cut:
        """Of the cuts that flag the same rows, the middle one: it has room on both sides."""
        last = np.flatnonzero(self.right >= right - 1e-12)[-1]
        alike = CUTS[(self.right == self.right[last]) & (self.wrong == self.wrong[last])]
        return self.at(alike[len(alike) // 2])


def for_other_class(threshold: float) -> float:
    """The threshold on the other class's probability that decides alike, even on a tie."""
    return float(np.nextafter(1 - threshold, 1))


def check_share(what: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise AutostackError(f"{what} is a number from 0 to 1, not {value:g}.")
