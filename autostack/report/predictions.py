"""Charts and tables of how well a model's nested predictions fit the target.

A classification gets ROC curves, a calibration curve and a confusion table. A regression gets
scatter plots of its predictions and residuals, which are of the median in a quantile search. The
curves use the rows' weights, and the confusion table counts rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import roc_curve

from autostack.formatting import shorten
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.report.chart import Axis, Chart
from autostack.validation.metrics import decide

# The page is drawn within the search's time limit, so a large table is sampled: to 100,000 rows,
# or to fewer if there are over four classes.
MAX_CELLS, MIN_ROWS = 400_000, 2_000
CORRELATED_ROWS = 20_000  # which give a correlation to two decimals
MAX_DOTS = 1_500  # more would hide each other, and swell the file
CURVE_POINTS = 200
MAX_CURVES = 6  # the style sheet has this many colours
MAX_HEADINGS = 12  # a wider table would not fit the page
CALIBRATION_BINS, LEAST_BIN_ROWS = 10, 15


@dataclass(frozen=True)
class Sample:
    """The rows that the charts are drawn from, in random order."""

    problem: Problem
    rows: np.ndarray
    total: int  # the number of rows that they were drawn from
    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, problem: Problem, nested: np.ndarray) -> Self:
        """Draw from the rows that have a nested prediction and a weight above zero."""
        scored = np.isfinite(nested[:, 0])
        if problem.data.weight is not None:
            scored &= problem.data.weight > 0
        total = int(scored.sum())
        size = min(total, max(MAX_CELLS // max(nested.shape[1], 4), MIN_ROWS))
        rows = np.random.default_rng(0).choice(np.flatnonzero(scored), size, replace=False)
        weight = problem.weight(rows)
        if weight is None:
            weight = np.ones(size)
        return cls(problem, rows, total, problem.data.y[rows], nested[rows], weight)

    def commonest(self, limit: int) -> np.ndarray:
        """Return the positions of the commonest classes, in class order."""
        present, counts = np.unique(self.y, return_counts=True)
        return np.sort(present[np.argsort(-counts, kind="stable")[:limit]])


def charts(sample: Sample) -> list[Chart]:
    """Draw the two charts that suit the task."""
    task = sample.problem.task
    if task.classes is None:
        return _residuals(sample)
    return [_roc(sample, task.classes, task.positive), _calibration(sample, task.positive)]


def _roc(sample: Sample, classes: np.ndarray, positive: int | None) -> Chart:
    """Draw the ROC curve of the positive class, or of each common class against the rest."""
    chart = Chart("ROC curve", Axis("false positive rate", 0, 1), Axis("true positive rate", 0, 1))
    chart.line([0, 1], [0, 1], "guide")
    drawn = [positive]
    if positive is None:
        drawn = sample.commonest(MAX_CURVES).tolist()
        chart.caption = "Each class against the rest."
        if len(classes) > len(drawn):
            chart.caption = f"The {len(drawn)} commonest classes, each against the rest."
    for colour, label in enumerate(drawn):
        actual, probability = sample.y == label, sample.predicted[:, label]
        if actual.all() or not actual.any():
            continue
        x, y, _ = roc_curve(
            actual, probability, sample_weight=sample.weight, drop_intermediate=False
        )
        evenly_spaced = np.unique(np.searchsorted(x + y, np.linspace(0, 2, CURVE_POINTS)))
        chart.line(x[evenly_spaced], y[evenly_spaced], f"c{colour}")
        chart.legend.append((f"c{colour}", shorten(classes[label], 24)))
    return chart


def _calibration(sample: Sample, positive: int | None) -> Chart:
    """Draw how often the positive class, or else the predicted one, occurs at each probability.

    The bins have equal widths. One with too few rows is merged into the next.
    """
    predicted = sample.predicted
    if positive is None:
        probability, occurred = predicted.max(axis=1), predicted.argmax(axis=1) == sample.y
        axes = Axis("probability of the predicted class", 0, 1), Axis("share correct", 0, 1)
    else:
        probability, occurred = predicted[:, positive], sample.y == positive
        axes = Axis("predicted probability", 0, 1), Axis("share that were positive", 0, 1)
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    for position in range(CALIBRATION_BINS - 1):
        if (bins == position).sum() < LEAST_BIN_ROWS:
            bins[bins == position] += 1
    bins = np.unique(bins, return_inverse=True)[1]
    totals = np.bincount(bins, sample.weight)
    x = np.bincount(bins, sample.weight * probability) / totals
    y = np.bincount(bins, sample.weight * occurred) / totals
    chart = Chart("Calibration", *axes, "On the diagonal, a probability means what it says.")
    chart.line([0, 1], [0, 1], "guide")
    chart.line(x, y, "c0")
    chart.dots(x, y, "c0 large")
    return chart


def _residuals(sample: Sample) -> list[Chart]:
    """Plot the target, and the residual, against the prediction."""
    actual = sample.y[:MAX_DOTS]
    predicted = sample.problem.objective.point(sample.predicted[:MAX_DOTS])
    caption = f"{MAX_DOTS:,} rows, drawn at random." if len(sample.y) > MAX_DOTS else ""

    both = np.concatenate([actual, predicted])
    x, y = Axis.around("predicted", both), Axis.around("actual", both)
    fit = Chart("Actual against predicted", x, y, caption)
    fit.dots(predicted, actual, "c0 faint")
    fit.line([x.low, x.high], [x.low, x.high], "guide")

    x = Axis.around("predicted", predicted)
    y = Axis.around("actual minus predicted", np.append(actual - predicted, 0))
    residuals = Chart("Residuals", x, y, caption)
    residuals.dots(predicted, actual - predicted, "c0 faint")
    residuals.line([x.low, x.high], [0, 0], "guide")
    return [fit, residuals]


@dataclass(frozen=True)
class Heatmap:
    """A square table of numbers, each with a shade from 0 to 1."""

    names: list[str]
    values: Sequence[Sequence[float]]
    shades: list[list[float]]


def confusion(sample: Sample, threshold: float | None) -> Heatmap | None:
    """Count the rows by actual class, down, and by predicted class, across.

    The rarest of many classes are pooled. A regression has no such table.
    """
    task = sample.problem.task
    if task.classes is None:
        return None
    shown, pooled = np.arange(task.n_classes), []
    if task.n_classes > MAX_HEADINGS:
        shown, pooled = sample.commonest(MAX_HEADINGS - 1), ["(all others)"]
    names = [shorten(label, 24) for label in task.classes[shown]] + pooled
    place = np.full(task.n_classes, len(shown))
    place[shown] = np.arange(len(shown))
    decided = decide(sample.predicted, task.positive, threshold)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (place[sample.y], place[decided]), 1)
    shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Heatmap(names, counts.tolist(), shades.tolist())


def residual_correlations(sample: Sample, members: Mapping[str, NestedMember]) -> Heatmap | None:
    """Correlate the out-of-fold residuals of the first members, if there are several.

    With more than two classes, a residual is one minus the probability of the true class.
    """
    names, problem = list(members)[:MAX_HEADINGS], sample.problem
    if len(names) < 2:
        return None
    rows, y = sample.rows[:CORRELATED_ROWS], sample.y[:CORRELATED_ROWS]
    residuals = []
    for name in names:
        predicted = members[name].out_of_fold(problem.plan.fold)[rows]
        if problem.task.kind == "multiclass":
            residuals.append(1 - predicted[np.arange(len(y)), y])
        elif problem.task.kind == "binary":
            residuals.append(y - predicted[:, 1])
        else:
            residuals.append(y - problem.objective.point(predicted))
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.nan_to_num(np.corrcoef(residuals))
    # The members of one stack all correlate highly, so the shades span only the values present.
    shades = (correlations - correlations.min()) / max(1 - correlations.min(), 1e-6)
    return Heatmap(names, correlations.tolist(), shades.tolist())
