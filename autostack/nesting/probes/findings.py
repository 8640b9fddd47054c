"""Would the score differ on new patients, or on later dates? A quick forest finds out.

Only the user knows where new rows will come from, so a finding changes no fold. It gives the
headline a second figure.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from autostack.nesting.probes.forest import Forest, Line, cells_per_row
from autostack.nesting.probes.suspects import Suspect, date_columns, repeating_columns
from autostack.nesting.problem import Problem
from autostack.table.checks.copies import merge_groups
from autostack.validation.folds import UNUSED, assign_folds
from autostack.validation.metrics import Metric

FOLDS = 4
FEWEST_ROWS = 100
SMALLEST_SAMPLE, LARGEST_SAMPLE = 500, 6_000
CELLS_PER_SECOND = 1_000  # in a sample, for each second of the search's first minute
GROUPS_TRIED, DATES_TRIED = 3, 2
ROWS_PER_GROUP = 20  # in a sample, where there are groups enough
CLEARLY = 0.1  # the share by which an error has to grow
LEAST_GAP = 0.01  # for a score between 0 and 1, however small its error


@dataclass(frozen=True)
class Finding:
    """A column on whose new or later values the quick forest did clearly worse.

    The errors are by the search's metric, turned so that lower is better.
    """

    column: str
    kind: Literal["group", "order"]
    usual_error: float  # on rows like those that it trained on
    other_error: float  # on new or later values
    constant_error: float  # of predicting the same for all of those
    linear_gap: float | None = None  # what a linear model lost on later dates

    @property
    def gap(self) -> float:
        return self.other_error - self.usual_error

    def estimate(self, metric: Metric, headline: float, linear_share: float = 0.0) -> float | None:
        """The other figure for a model that scores `headline`; None if it is much the same.

        The model keeps as large a part of its lead over the forest as the forest kept of its
        lead over a constant. On later dates, the `linear_share` of it that can follow a trend
        loses what the linear model lost.
        """
        error = metric.error(headline)
        skill = self.constant_error - self.usual_error
        kept = np.clip((self.constant_error - self.other_error) / skill, 0, 1) if skill > 0 else 0
        lead = max(self.usual_error - error, 0)
        other = self.other_error - kept * lead
        if metric.perfect is not None and lead:
            # Or the lead grows with the error. On generated tables the truth lay between the two.
            other = (other + self.other_error * error / self.usual_error) / 2
        if self.linear_gap is not None:
            other += linear_share * (error + max(self.linear_gap, 0) - other)
        least = max(CLEARLY * abs(error), 0 if metric.worst is None else LEAST_GAP)
        return float(metric.score(other)) if other - error > least else None


def other_estimates(problem: Problem, time_limit: float | None = None) -> list[Finding]:
    """At most one finding of each kind. The limit sizes the work, and no clock is read."""
    rows = np.flatnonzero(problem.plan.fold != UNUSED)
    if (weight := problem.weight(rows)) is not None:
        rows = rows[weight > 0]
    if len(rows) < FEWEST_ROWS:
        return []
    cells = CELLS_PER_SECOND * min(time_limit or 60, 60)
    size = int(np.clip(cells / cells_per_row(problem), SMALLEST_SAMPLE, LARGEST_SAMPLE))
    rng = np.random.default_rng(problem.seed)
    rows = rng.permutation(rows)
    repeating = repeating_columns(problem.data, rows)[:GROUPS_TRIED]
    dates = date_columns(problem.data)[:DATES_TRIED]
    return [
        *_one_of(_on_new_values(problem, column, rows, size, rng) for column in repeating),
        *_one_of(_on_later_dates(problem, column, rows, size) for column in dates),
    ]


def _one_of(findings: Iterable[Finding | None]) -> list[Finding]:
    """The likeliest column that matters about as much as any: the patient, and not their age."""
    clear = [f for f in findings if f and f.gap > CLEARLY * abs(f.usual_error)]
    largest = max((finding.gap for finding in clear), default=0.0)
    return [finding for finding in clear if finding.gap >= largest / 2][:1]


def _on_new_values(
    problem: Problem, column: Suspect, rows: np.ndarray, size: int, rng: np.random.Generator
) -> Finding | None:
    """Each forest is asked about values that it has seen and values that it has not.

    So the two errors cannot differ for want of training rows.
    """
    data = problem.data
    rows = _sample_of_groups(column.values, rows, size)
    value = _codes(column.values[rows])
    # Without an order, rows that the search keeps together stay together here too.
    together = np.arange(len(rows))
    if data.groups is not None and data.order is None:
        together = _codes(data.groups[rows])
    if (group := merge_groups(value, together)) is None:
        return None
    new_in = assign_folds(len(rows), FOLDS, groups=group, seed=problem.seed)
    known_in = (new_in + rng.integers(1, FOLDS, len(rows))[together]) % FOLDS
    asked = np.ones(len(rows), bool) if data.order is None else _latest(data.order[rows])
    if data.order is not None and asked.all():
        return None

    forest = Forest(problem, rows, column.position)
    training = [
        (new_in != fold) & ~(known_in == fold if data.order is None else asked)
        for fold in range(FOLDS)
    ]
    each = np.arange(len(rows))
    predicted = np.stack([forest.predict(known) for known in training])
    usual, other = predicted[known_in, each], predicted[new_in, each]
    if not forest.is_clearly_worse(other, usual, asked, group):
        return None
    # A stack also has members that lean on the column less, and these hold up better.
    wary = np.stack([forest.predict(known, wary=True) for known in training])[new_in, each]
    choices = other, (other + wary) / 2, wary
    other = min(choices, key=lambda choice: forest.squared_errors(choice, asked).sum())
    return Finding(column.name, "group", *forest.errors(usual, asked, other, asked))


def _on_later_dates(
    problem: Problem, column: Suspect, rows: np.ndarray, size: int
) -> Finding | None:
    """The latest rows are predicted from the earlier ones, and from as many of any date."""
    rows = rows[~np.isnan(column.values[rows])][:size]
    if len(rows) < FEWEST_ROWS or (late := _latest(column.values[rows])).mean() > 0.5:
        return None
    groups = None if problem.data.groups is None else problem.data.groups[rows]
    folds = assign_folds(len(rows), FOLDS, groups=groups, seed=problem.seed)

    def predictions(model: Forest) -> tuple[np.ndarray, np.ndarray]:
        usual = np.empty((len(rows), model.width))
        for fold in np.unique(folds):
            usual[folds == fold] = model.predict(training=folds != fold)[folds == fold]
        return usual, model.predict(training=~late)

    forest, everywhere = Forest(problem, rows), np.ones_like(late)
    usual, other = predictions(forest)
    if not forest.is_clearly_worse(other, usual, late, np.arange(len(rows))):
        return None
    errors = forest.errors(usual, everywhere, other, late)
    usual, other = predictions(line := Line(problem, rows))
    usual_error, other_error, _ = line.errors(usual, everywhere, other, late)
    gap = other_error - usual_error
    return Finding(column.name, "order", *errors, gap if np.isfinite(gap) else None)


def _latest(moments: np.ndarray) -> np.ndarray:
    block = assign_folds(len(moments), FOLDS, order=moments)
    return block == block.max()


def _codes(values: np.ndarray) -> np.ndarray:
    """Dense codes, in which each gap is a value of its own."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def _sample_of_groups(values: np.ndarray, shuffled: np.ndarray, size: int) -> np.ndarray:
    """Rows that still share their values, as a plain sample of a large table's would not."""
    present = shuffled[~np.isnan(values[shuffled])]
    if len(present) <= size:
        return present
    value = pd.factorize(values[present])[0]
    rows_so_far = np.cumsum(np.minimum(np.bincount(value), ROWS_PER_GROUP))
    return present[value <= np.searchsorted(rows_so_far, size)][:size]
