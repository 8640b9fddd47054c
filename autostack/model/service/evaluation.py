"""A finished model's score on labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch, _safe_indexing

from autostack.errors import AutostackError
from autostack.model.service.origin import Origin
from autostack.table import names, roles
from autostack.table.checks.summaries import summary_rows
from autostack.table.columns.cells import Cells
from autostack.table.encoder import TableEncoder
from autostack.table.target import encode_target
from autostack.validation.intervals import FEWEST_BLOCKS, Jackknife, paired_gain
from autostack.validation.metrics import METRICS
from autostack.validation.rows import Rows, count_rows

MAX_SEGMENTS = 200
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


@dataclass(frozen=True, eq=False)
class Answers:
    """One model's predictions, a column for each class, and how it decides on them."""

    predicted: np.ndarray  # NaN in a row that it has none for
    threshold: float | None

    @property
    def given(self) -> np.ndarray:
        return ~np.isnan(self.predicted[:, 0])


class Exam:
    """The labels of a table, read as the search read its own.

    Rows weigh and group as in the search, if the table has the columns that it used for that.
    `X` is the table without its totals.
    """

    def __init__(
        self, origin: Origin, encoder: TableEncoder, X: Any, y: Any, sample_weight: Any
    ) -> None:
        self.origin, self._whole, self._totals = origin, X, summary_rows(X)
        self.X = self._without_totals(X)
        self._columns = {str(name): name for name in getattr(X, "columns", ())}
        target = self._values(origin.target if y is None else y, "y")
        labels, self.kept = encode_target(target, origin.task, origin.target_format)
        if not len(labels):
            raise AutostackError(f"No row has a value of {origin.target!r} to score against.")

        def column_for(role: str, known: str | None = None) -> str | None:
            used = [known] if known else [c.name for c in encoder.columns_ if c.kind == role]
            return next(iter(names.match(used, list(self._columns)).values()), None)

        weight = column_for("weight") if sample_weight is None else sample_weight
        if weight is not None:
            weight = roles.read_weights(self._cells(weight, "weight"), self.kept, None)
        groups = None
        if group := column_for("group", origin.group):
            groups = roles.read_groups(self._cells(group, "group"), self.kept)
        self.rows = Rows(np.flatnonzero(self.kept), labels, weight, groups)

    def result(self, answers: Answers, by: Any, rival: Answers | None) -> Bunch:
        origin, task = self.origin, self.origin.task
        overall = self._score(self.rows, answers, rival)
        predicted, weight = answers.predicted[self.kept], self.rows.sample_weight
        others = {
            name: METRICS[name](task, self.rows.y, predicted, weight, answers.threshold)
            for name in USUAL_METRICS[task.kind]
            if name in METRICS
        }
        estimate = None
        if promised := origin.estimate_at(answers.threshold):
            estimate = Bunch(score=promised[0], interval=tuple(promised[1]))
        return Bunch(
            metric=origin.metric.name,
            **overall,
            unlabelled_rows=len(self._totals) - len(self.rows.y),
            estimate=estimate,
            verdict=self._verdict(overall, estimate),
            metrics=others,
            segments=[
                Bunch(segment=label, **self._score(self.rows.take(members), answers, rival))
                for label, members in ({} if by is None else self._segments(by)).items()
            ],
        )

    def _score(self, rows: Rows, answers: Answers, rival: Answers | None) -> Bunch:
        """`rows.X` holds positions in the table."""
        metric, found = self.origin.metric, Bunch(rows=len(rows.y))
        predicted = answers.predicted[rows.X]
        found.score = metric(
            self.origin.task, rows.y, predicted, rows.sample_weight, answers.threshold
        )
        found.interval = found.difference = None
        if len(rows.y) < FEWEST_BLOCKS or np.isnan(found.score):
            return found
        jackknife = Jackknife(metric, self.origin.task, rows)
        errors = jackknife.errors(predicted, [answers.threshold])
        found.interval = jackknife.interval(errors)
        if rival is not None:
            theirs = jackknife.errors(rival.predicted[rows.X], [rival.threshold])
            gain, interval = paired_gain(errors, theirs)
            found.difference = Bunch(gain=gain, interval=interval)
        return found

    def _verdict(self, overall: Bunch, estimate: Bunch | None) -> str | None:
        """Against the estimate: it differs only if their two uncertainties cannot explain it."""
        if estimate is None or overall.interval is None:
            return None
        error = self.origin.metric.error
        now, then = error(overall.score), error(estimate.score)
        now_low, now_high = sorted(map(error, overall.interval))
        then_low, then_high = sorted(map(error, estimate.interval))
        if now - then > np.hypot(now - now_low, then_high - then):
            return "worse"
        return "better" if then - now > np.hypot(now_high - now, then - then_low) else "as expected"

    def _segments(self, by: Any) -> dict[str, np.ndarray]:
        """Positions among the labelled rows by segment, the largest first."""
        cells = self._cells(by, "by")
        texts, rows = cells.distinct
        labels, codes = np.unique(texts, return_inverse=True)
        segment = codes[rows[self.kept]]
        sizes = np.bincount(segment)
        if (count := np.count_nonzero(sizes)) > MAX_SEGMENTS:
            raise AutostackError(
                f"{cells.name!r} has {count:,} different values, and the limit is {MAX_SEGMENTS} "
                "segments. Use a column with fewer, such as bands of this one."
            )
        largest = np.argsort(-sizes, kind="stable")[:count]
        return {str(labels[code]): np.flatnonzero(segment == code) for code in largest}

    def _cells(self, given: Any, role: str) -> Cells:
        return roles.as_cells(self._values(given, role), role)

    def _values(self, given: Any, role: str) -> Any:
        """A column of the table by name, or values of their own."""
        if isinstance(given, str):
            (name,) = names.find([given], list(self._columns))
            return self.X[self._columns[name]]
        if (count := count_rows(given)) != len(self._totals):
            raise AutostackError(f"X has {len(self._totals):,} rows, but {role} has {count:,}.")
        roles.check_aligned(self._whole, given, role)
        return self._without_totals(given)

    def _without_totals(self, values: Any) -> Any:
        if not self._totals.any():
            return values
        return _safe_indexing(values, np.flatnonzero(~self._totals))
