"""Score a finished model on labelled rows, and compare the score with its search's estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from autostack import formatting
from autostack.errors import AutostackError, Notice
from autostack.table import names, roles
from autostack.table.checks.totals import describe_total
from autostack.table.columns import Number, Time
from autostack.table.columns.cells import Cells, Table
from autostack.table.columns.kinds import holds_numbers
from autostack.table.encoder import TableEncoder
from autostack.table.target import encode_target
from autostack.validation.intervals import (
    FEWEST_BLOCKS,
    Interval,
    Jackknife,
    paired_gain,
    score_in_folds,
)
from autostack.validation.metrics import METRICS, Metric, decide
from autostack.validation.rows import Rows, count_rows
from autostack.validation.task import Task

MAX_SEGMENTS = 200  # more could not be read, and suggest an ID
MAX_NUMBERS = 20  # different ones that each get a segment; more are cut into bands
BANDS = 5
RATES = ("flagged", "false_positive_rate", "false_negative_rate", "predicted", "observed")
USUAL_METRICS = {
    "binary": (
        "roc_auc",
        "average_precision",
        "log_loss",
        "brier",
        "accuracy",
        "balanced_accuracy",
        "precision",
        "recall",
        "f1",
    ),
    "multiclass": ("log_loss", "roc_auc", "accuracy", "balanced_accuracy", "f1_macro"),
    "regression": ("rmse", "mae", "r2"),
}

ScoreAndInterval = tuple[float, Interval]


@dataclass(frozen=True, eq=False)
class Origin:
    """What a model remembers of the search that made it. None of it is about any one row."""

    target: str
    target_format: Number | Time
    task: Task
    metric: Metric
    threshold: float | None  # at which the estimate was made
    estimate: ScoreAndInterval | None
    fold_rows: int  # the mean size of the folds that the estimate is a mean over
    group: str | None = None  # the column, which the encoder does not mark if it is a feature too

    def estimate_at(self, threshold: float | None) -> ScoreAndInterval | None:
        """Return the estimate, unless it scores the decisions of another threshold."""
        if self.metric.on_labels and threshold != self.threshold:
            return None
        return self.estimate


@dataclass(frozen=True, eq=False)
class Answers:
    """One model's predictions, a column for each class, and the threshold that it decides by."""

    predicted: np.ndarray  # NaN in a row that it has no prediction for
    threshold: float | None

    @property
    def given(self) -> np.ndarray:
        """Return the mask of the rows that have a prediction."""
        return ~np.isnan(self.predicted[:, 0])


class LabelledTable:
    """A table to score models on, whose labels are read as the search read its own.

    Rows weigh and group as in the search, if the table has the columns that it used for that.
    `rows.X` holds the positions of the labelled rows in the table.
    """

    def __init__(
        self, origin: Origin, encoder: TableEncoder, X: Any, y: Any, sample_weight: Any
    ) -> None:
        self.origin, self.X = origin, X
        self._columns = {str(name): name for name in getattr(X, "columns", ())}
        self._coded = [c.name for c in encoder.columns_ if c.kind in ("category", "group", "fold")]
        target = self._values(origin.target if y is None else y, "y")
        labels, labelled = encode_target(target, origin.task, origin.target_format, allow_new=True)
        if not len(labels):
            raise AutostackError(f"No row has a value of {origin.target!r} to score against.")

        def column_for(role: str, known: str | None = None) -> str | None:
            used = [known] if known else [c.name for c in encoder.columns_ if c.kind == role]
            return next(iter(names.match(used, list(self._columns)).values()), None)

        weight = column_for("weight") if sample_weight is None else sample_weight
        if weight is not None:
            weight = roles.read_weights(self._cells(weight, "weight"), labelled, None)
        group, groups = column_for("group", origin.group), None
        if group is not None:
            groups = roles.read_groups(self._cells(group, "group"), labelled)
        self.rows = Rows(np.flatnonzero(labelled), labels, weight, groups)
        self._total = describe_total(
            [roles.as_cells(target, "y"), *Table(X).surveyed_columns().values()], labelled
        )

    def evaluate(self, answers: Answers, by: Any, rival: Answers | None) -> Bunch:
        """Make the result of `SearchedModel.evaluate`, with every key except `drift`."""
        origin = self.origin
        result = Bunch(metric=origin.metric.name, **self._summary(self.rows, answers, rival))
        result.unlabelled_rows = count_rows(self.X) - len(self.rows.y)
        result.estimate = result.verdict = None
        estimate = origin.estimate_at(answers.threshold)
        if estimate is not None:
            result.estimate = Bunch(score=estimate[0], interval=tuple(estimate[1]))
            if origin.metric.perfect is None:
                result.estimate.rows = origin.fold_rows
            result.verdict = self._verdict(result, answers, estimate)
        usual = USUAL_METRICS[origin.task.kind]
        result.metrics = {name: self._score(METRICS[name], self.rows, answers) for name in usual}
        result.segments = []
        if by is not None:
            for label, rows in self._segments(by):
                result.segments.append(Bunch(segment=label, **self._summary(rows, answers, rival)))
        return result

    def totals(self) -> list[Notice]:
        """Name a row that is the sum of other rows. It has a label, so it is scored too."""
        if self._total is None:
            return []
        return [Notice("total", f"{self._total} It was scored like any row, so delete it.")]

    def new_classes(self) -> list[Notice]:
        """Say how many rows have a class that training lacked, and how they are scored."""
        n_classes, metric = self.origin.task.n_classes, self.origin.metric
        count = int(np.sum(self.rows.y >= n_classes))
        if not n_classes or not count:
            return []
        fate = "counts as wrong" if _counts_new_classes(metric) else "cannot score, and leaves out"
        message = (
            f"The target has a class that training lacked in {formatting.count(count, 'row')}, "
            f"which {metric.name} {fate}."
        )
        return [Notice("class", message, self.origin.target)]

    def _scorable(self, metric: Metric, rows: Rows) -> Rows:
        """Leave out the rows of classes that training lacked, if the metric cannot count them."""
        n_classes = self.origin.task.n_classes
        if not n_classes or _counts_new_classes(metric):
            return rows
        return rows.take(np.flatnonzero(rows.y < n_classes))

    def _score(self, metric: Metric, rows: Rows, answers: Answers) -> float:
        rows = self._scorable(metric, rows)
        predicted = answers.predicted[rows.X]
        return metric(self.origin.task, rows.y, predicted, rows.sample_weight, answers.threshold)

    def _summary(self, rows: Rows, answers: Answers, rival: Answers | None) -> Bunch:
        """Score these rows by the search's metric, with an interval and the gain over a rival."""
        metric = self.origin.metric
        rows = self._scorable(metric, rows)
        score = self._score(metric, rows, answers)
        summary = Bunch(rows=len(rows.y), score=score, interval=None, difference=None)
        summary.update(self._rates(rows, answers))
        if len(rows.y) < FEWEST_BLOCKS or np.isnan(score):
            return summary
        jackknife = Jackknife(metric, self.origin.task, rows)
        errors = jackknife.errors(answers.predicted[rows.X], [answers.threshold])
        summary.interval = jackknife.interval(errors)
        if rival is not None:
            theirs = jackknife.errors(rival.predicted[rows.X], [rival.threshold])
            gain, interval = paired_gain(errors, theirs)
            summary.difference = Bunch(gain=gain, interval=interval)
        return summary

    def _rates(self, rows: Rows, answers: Answers) -> dict[str, Any]:
        """Compare what was predicted and decided for these rows with what was observed."""
        task, predicted = self.origin.task, answers.predicted[rows.X]

        def mean(values: np.ndarray, among: Any = True) -> float:
            weight = rows.weights * among
            return float(values @ weight / weight.sum()) if weight.any() else np.nan

        if task.classes is None:
            point = self.origin.metric.objective.point(predicted)
            return {"predicted": mean(point), "observed": mean(rows.y)}
        decided = decide(predicted, task.positive, answers.threshold)

        def of_class(position: int) -> dict[str, float]:
            flagged, actual = decided == position, rows.y == position
            return {
                "flagged": mean(flagged),
                "false_positive_rate": mean(flagged, among=~actual),
                "false_negative_rate": mean(~flagged, among=actual),
                "predicted": mean(predicted[:, position]),
                "observed": mean(actual),
            }

        if task.positive is not None:
            return of_class(task.positive)
        by_class = {label: of_class(at) for at, label in enumerate(task.classes.tolist())}
        return {rate: {label: own[rate] for label, own in by_class.items()} for rate in RATES}

    def _verdict(self, overall: Bunch, answers: Answers, estimate: ScoreAndInterval) -> str | None:
        """Compare the score with the estimate. They differ if both intervals cannot explain it."""
        origin, metric = self.origin, self.origin.metric
        score, interval = overall.score, overall.interval
        if interval is None:
            return None
        if metric.perfect is None:  # a user's metric may depend on the number of rows
            rows = self._scorable(metric, self.rows)
            predicted = answers.predicted[rows.X]
            score, interval = score_in_folds(
                metric, origin.task, rows, predicted, answers.threshold, origin.fold_rows
            )
        now, then = metric.error(score), metric.error(estimate[0])
        now_low, now_high = sorted(map(metric.error, interval))
        then_low, then_high = sorted(map(metric.error, estimate[1]))
        if now - then > np.hypot(now - now_low, then_high - then):
            return "worse"
        if then - now > np.hypot(now_high - now, then - then_low):
            return "better"
        return "as expected"

    def _segments(self, by: Any) -> list[tuple[str, Rows]]:
        """Divide the labelled rows into any bands of `by`, and its other values, largest first."""
        cells = self._cells(by, "by")
        bands = []
        are_codes = cells.categorical or names.match([cells.name], self._coded)
        if holds_numbers(cells) and not are_codes:
            bands = _bands(cells, self.rows.X)
        texts, text_of_row = cells.distinct
        labels, codes = np.unique(texts, return_inverse=True)
        segment = codes[text_of_row[self.rows.X]]
        for _, positions in bands:
            segment[positions] = -1
        sizes = np.bincount(segment[segment >= 0])
        count = np.count_nonzero(sizes)
        if count > MAX_SEGMENTS:
            raise AutostackError(
                f"{cells.name!r} has {count:,} different values, and the limit is {MAX_SEGMENTS} "
                "segments. Use a column with fewer."
            )
        largest = np.argsort(-sizes, kind="stable")[:count]
        others = [(str(labels[at]), np.flatnonzero(segment == at)) for at in largest]
        return [(label, self.rows.take(positions)) for label, positions in [*bands, *others]]

    def _cells(self, given: Any, role: str) -> Cells:
        return roles.as_cells(self._values(given, role), role)

    def _values(self, given: Any, role: str) -> Any:
        """Return the table's column of this name, or the given values once they are checked."""
        if isinstance(given, str):
            (name,) = names.find([given], list(self._columns))
            return self.X[self._columns[name]]
        n_rows, count = count_rows(self.X), count_rows(given)
        if count != n_rows:
            raise AutostackError(f"X has {n_rows:,} rows, but {role} has {count:,}.")
        roles.check_aligned(self.X, given, role)
        return given


def _bands(cells: Cells, rows: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Cut these rows into bands of about equal size, if their cells have many different numbers.

    Each band is a name, and positions among `rows`. A cell with no plain number is in none.
    """
    column = Number.of(cells)
    values, irregular = column.read(cells)
    plain = np.flatnonzero(np.isfinite(values[rows]) & ~irregular[rows])
    numbers, number_of_row, counts = np.unique(
        values[rows[plain]], return_inverse=True, return_counts=True
    )
    if len(numbers) <= MAX_NUMBERS:
        return []
    # Equal numbers go by their middle rank, so that a very common one gets a band to itself.
    band_of_number = (counts.cumsum() - counts / 2) * BANDS // len(plain)
    bands = []
    for band in np.unique(band_of_number):
        inside = band_of_number == band
        positions = plain[inside[number_of_row]]
        name = column.describe(numbers[inside].min(), numbers[inside].max())
        if inside.sum() == 1:
            texts, text_of_row = cells.distinct
            name = texts[text_of_row[rows[positions[0]]]]
        bands.append((name, positions))
    return bands


def _counts_new_classes(metric: Metric) -> bool:
    """Tell whether a metric can count a row of an unknown class as a mistake.

    A built-in metric on labels can. The model gives no probability for such a class, and a user's
    function may refuse a label that it was not written for.
    """
    return metric.on_labels and metric.perfect is not None
