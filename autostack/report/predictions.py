"""How well the model's nested predictions fit: ROC, calibration, confusion and residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from autostack.report.chart import Axis, Chart
from autostack.report.wording import shorten
from autostack.search.records import Result
from autostack.validation.metrics import decide

MAX_CELLS = 400_000  # of predictions that are drawn from; more would cost the search its time
MIN_ROWS = 2_000
MAX_DOTS = 1_500
MAX_CURVES = 6
MAX_CLASSES = 12


@dataclass(frozen=True)
class Sample:
    """The scored rows, or a random share of very many, in random order."""

    rows: np.ndarray
    total: int
    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray


def sample(result: Result) -> Sample:
    problem = result.setup.problem
    scored = np.isfinite(result.predictions[:, 0])
    if problem.data.weight is not None:
        scored &= problem.data.weight > 0
    total = int(scored.sum())
    size = min(total, max(MAX_CELLS // max(result.predictions.shape[1], 4), MIN_ROWS))
    rows = np.random.default_rng(0).choice(np.flatnonzero(scored), size, replace=False)
    weight = problem.weight(rows)
    weight = np.ones(size) if weight is None else weight
    return Sample(rows, total, problem.data.y[rows], result.predictions[rows], weight)


def charts(result: Result, seen: Sample) -> list[Chart]:
    task = result.setup.problem.task
    if task.classes is None:
        return _residuals(seen, result.setup.problem.objective.point(seen.predicted[:MAX_DOTS]))
    return [_roc(seen, task.classes, task.positive), _calibration(seen, task.positive)]


def _commonest(seen: Sample, limit: int) -> np.ndarray:
    """The positions of the commonest classes, in class order."""
    present, counts = np.unique(seen.y, return_counts=True)
    return np.sort(present[np.argsort(-counts, kind="stable")[:limit]])


def _roc(seen: Sample, classes: np.ndarray, positive: int | None) -> Chart:
    chart = Chart("ROC curve", Axis("false positive rate", 0, 1), Axis("true positive rate", 0, 1))
    chart.line([0, 1], [0, 1], "guide")
    drawn = _commonest(seen, MAX_CURVES).tolist() if positive is None else [positive]
    chart.caption = "Each class against the rest." if positive is None else ""
    if positive is None and len(classes) > len(drawn):
        chart.caption = f"The {len(drawn)} commonest classes, each against the rest."
    for colour, label in enumerate(drawn):
        hit = seen.y == label
        if hit.all() or not hit.any():
            continue
        chance = seen.predicted[:, label]
        x, y, _ = roc_curve(hit, chance, sample_weight=seen.weight, drop_intermediate=False)
        kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, 200)))
        chart.line(x[kept], y[kept], f"c{colour}")
        chart.legend.append((f"c{colour}", shorten(classes[label], 24)))
    return chart


def _calibration(seen: Sample, positive: int | None) -> Chart:
    if positive is None:
        chance, hit = seen.predicted.max(axis=1), seen.predicted.argmax(axis=1) == seen.y
        axes = Axis("probability of the predicted class", 0, 1), Axis("share correct", 0, 1)
    else:
        chance, hit = seen.predicted[:, positive], seen.y == positive
        axes = Axis("predicted probability", 0, 1), Axis("share that were positive", 0, 1)
    # Bins of equal width, merged with the next until they hold enough rows to mean something.
    bins = np.minimum(chance * 10, 9).astype(int)
    for position in range(9):
        if (bins == position).sum() < 15:
            bins[bins == position] += 1
    totals = np.bincount(bins, seen.weight)
    x, y = (
        np.bincount(bins, seen.weight * v)[totals > 0] / totals[totals > 0] for v in (chance, hit)
    )
    chart = Chart("Calibration", *axes, "On the diagonal, a probability means what it says.")
    chart.line([0, 1], [0, 1], "guide")
    chart.line(x, y, "c0")
    chart.dots(x, y, "c0 large")
    return chart


def _residuals(seen: Sample, predicted: np.ndarray) -> list[Chart]:
    actual = seen.y[:MAX_DOTS]
    caption = f"{MAX_DOTS:,} rows, drawn at random." if len(seen.y) > MAX_DOTS else ""
    both = np.concatenate([actual, predicted])
    fit = Chart(
        "Actual against predicted",
        Axis.around("predicted", both),
        Axis.around("actual", both),
        caption,
    )
    fit.dots(predicted, actual, "c0 faint")
    fit.line([fit.x.low, fit.x.high], [fit.x.low, fit.x.high], "guide")
    misses = Axis.around("actual minus predicted", np.append(actual - predicted, 0))
    residuals = Chart("Residuals", Axis.around("predicted", predicted), misses, caption)
    residuals.dots(predicted, actual - predicted, "c0 faint")
    residuals.line([residuals.x.low, residuals.x.high], [0, 0], "guide")
    return [fit, residuals]


@dataclass(frozen=True)
class Grid:
    """A square table of numbers, each with a shade from 0 to 1."""

    names: list[str]
    values: Sequence[Sequence[float]]
    shades: list[list[float]]


def confusion(result: Result, seen: Sample) -> Grid | None:
    """Actual classes down, predicted ones across. The rarest of many are pooled."""
    task = result.setup.problem.task
    if task.classes is None:
        return None
    pooled = task.n_classes > MAX_CLASSES
    shown = _commonest(seen, MAX_CLASSES - 1) if pooled else np.arange(task.n_classes)
    names = [shorten(label, 24) for label in task.classes[shown]] + ["(all others)"] * pooled
    place = np.full(task.n_classes, len(shown))
    place[shown] = np.arange(len(shown))
    decided = decide(seen.predicted, task.positive, result.model.threshold)
    cells = np.bincount(place[seen.y] * len(names) + place[decided], minlength=len(names) ** 2)
    counts = cells.reshape(len(names), -1)
    shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Grid(names, counts.tolist(), shades.tolist())


def error_likeness(result: Result, seen: Sample, names: list[str]) -> Grid | None:
    """The correlation of each two members' out-of-fold errors."""
    names = names[:MAX_CLASSES]
    if len(names) < 2:
        return None
    problem, some = result.setup.problem, slice(20_000)
    rows, y = seen.rows[some], seen.y[some]
    errors = []
    for name in names:
        predicted = result.members[name].out_of_fold(problem.plan.fold)[rows]
        if problem.task.kind == "multiclass":
            errors.append(1 - predicted[np.arange(len(y)), y])
        elif problem.task.kind == "binary":
            errors.append(y - predicted[:, 1])
        else:
            errors.append(y - problem.objective.point(predicted))
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.nan_to_num(np.corrcoef(errors))
    # Members of one stack are all alike, so the shades span only what is there.
    shades = (likeness - likeness.min()) / max(1 - likeness.min(), 1e-6)
    return Grid(names, likeness.tolist(), shades.tolist())
