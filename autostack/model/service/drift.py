"""Drift: whether new rows are still like the training ones.

Every check compares two proportions, such as that of missing values now and in training. It
reports a change only if that is both large and far beyond chance, by a G-test, so it is quiet at
any batch size. Proportions come from counts, which add up over the chunks of a file.

Stored models find `DriftWarning` by this module's path, so it may not move.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from autostack import formatting
from autostack.errors import Notice
from autostack.model.service.sources import Sources
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.task import Task

FEWEST_ROWS = 3  # fewer are no evidence, so a single request pays nothing
CRITICAL_G = 30.0  # the G statistic that chance reaches less than once in a million times
COLUMN_ODDS, COLUMN_CHANGE = 3.0, 0.05  # how far a proportion must move, as odds and outright
MEAN_SCORE_ODDS, SCORE_CHANGE = 1.5, 0.01  # less, as a mean prediction varies little
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of a column, by which a shift shows
SHOWN_FINDINGS = 5  # more would bury the warning's message
EMPTY, OUTSIDE, ZERO, BELOW = range(4)  # the events counted in a column; BELOW for each quantile
MEAN, HIGH = range(2)  # the events counted in the predictions


class DriftWarning(UserWarning):
    """The rows differ from those that the model was trained on.

    For a column, a proportion must move by five points and its odds threefold, and chance must
    give that less than once in a million times. So an emptied column shows in a few rows, a
    subtler change takes hundreds, and a table of one or two rows is never checked.

    Attributes
    ----------
    findings : list of Notice
        The changes, each with a `message`, a `column` and one of these as its `kind`.

        empty
            Many more of a column's cells are missing, or hold categories that training lacked.
        range
            Many of a column's numbers lie outside the training range. Dates, the column that
            orders the rows, and embeddings are exempt.
        scale
            The numbers have shifted or changed scale, or the proportion of zeros has changed. The
            same columns are exempt.
        scores
            The mean prediction, or the proportion of high ones, is far from that of the nested
            predictions, and is not just nearer to the training labels. A regression in time order
            is exempt, as it may follow a trend.
        class
            In `evaluate`, the target has a class that training lacked.
        total
            In `evaluate`, a row is the sum of other rows.

    Examples
    --------
    >>> import warnings
    >>> from sklearn.datasets import load_diabetes
    >>> from autostack import AutoStackRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
    >>> model = AutoStackRegressor(**options).fit(X, y).model_
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     predicted = model.predict(X.assign(age=float("nan")))
    >>> caught[-1].message.findings[0].message
    "Column 'age' is empty in 100% of the rows, against 0% in training."
    """

    def __init__(self, findings: list[Notice]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        shown = [finding.message for finding in self.findings[:SHOWN_FINDINGS]]
        more = len(self.findings) - len(shown)
        if more:
            shown.append(f"There are {more:,} more such changes.")
        return " ".join(["These rows differ from the training ones.", *shown])


@dataclass(frozen=True, eq=False)
class Proportions:
    """How often each of some events happened, and in how many cases it could have."""

    hits: np.ndarray
    cases: np.ndarray

    def __add__(self, other: Self) -> "Proportions":
        return Proportions(self.hits + other.hits, self.cases + other.cases)

    def scaled(self, factor: float) -> "Proportions":
        """Keep the proportions, and multiply the number of cases that they rest on."""
        return Proportions(self.hits * factor, self.cases * factor)

    @property
    def value(self) -> np.ndarray:
        """Return the proportions, which are zero where there was no case."""
        return self.hits / np.maximum(self.cases, 1e-9)

    def change_from(self, usual: Self, odds: float | np.ndarray, least: float) -> np.ndarray:
        """Return the change from `usual` where it is large and significant, and elsewhere zero."""
        now, then = self.value, usual.value
        rise, fall = now * (1 - then), then * (1 - now)
        odds_moved = np.maximum(rise, fall) >= odds * np.minimum(rise, fall)
        g = 2 * (self.log_likelihood + usual.log_likelihood - (self + usual).log_likelihood)
        is_large = odds_moved & (np.abs(now - then) >= least)
        return np.where(is_large & (g >= CRITICAL_G), now - then, 0)

    @property
    def log_likelihood(self) -> np.ndarray:
        """Return the binomial log-likelihood of the counts, at their own proportions."""
        p = np.clip(self.value, 0, 1)
        return self.cases * (xlogy(p, p) + xlogy(1 - p, 1 - p))


class ColumnProfile:
    """Each training column's range, quantiles, and proportions of missing values and zeros."""

    def __init__(self, X: Matrix, sample: Matrix, sources: Sources, independent: float) -> None:
        """Profile X by a `sample` of it, whose evidence is at most that of `independent` rows."""
        self.sources = sources
        valued, first = sources.first_columns()
        # Dates and the order leave their range as time passes, which is no news.
        exempt = np.isin(sources.kinds, ["date", "order", "text"])
        measured = (X.levels[first] == 0) & ~exempt[valued]
        # The sources that are plain numbers, and their columns in the matrix.
        self.measured, self.columns = valued[measured], first[measured]
        self.low = np.fmin.reduce(X.values)[self.columns]
        self.high = np.fmax.reduce(X.values)[self.columns]
        self.edges = np.array([_quantiles(sample.values[:, at]) for at in self.columns])
        usual = self.count(sample)
        # New rows have unseen levels about as often as training rows have one to themselves.
        for source, column in zip(valued, first, strict=True):
            if X.levels[column]:
                codes = sample.values[:, column]
                sizes = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
                usual.hits[EMPTY, source] += np.count_nonzero(sizes == 1)
        self.usual = usual.scaled(min(1, independent / len(sample)))

    def range_of(self, name: str) -> np.ndarray:
        """Return the least and greatest value of a source, or nothing if it is no plain number."""
        is_source = self.measured == self.sources.names.index(name)
        return np.concatenate([self.low[is_source], self.high[is_source]])

    def count(self, X: Matrix) -> Proportions:
        """Count the events in X, with a row for each event and a column for each source."""
        hits, cases = np.zeros((2, BELOW + len(QUANTILES), len(self.sources)))
        if X.words is not None:
            rows, sources = X.words.tocoo().row, self.sources.of_words(X.words)
            for source in self.sources.with_words:
                words_per_row = np.bincount(rows[sources == source])
                hits[EMPTY, source] = len(X) - np.count_nonzero(words_per_row)
        valued, first = self.sources.first_columns()
        missing = np.isnan(X.values).sum(axis=0)
        hits[EMPTY, valued], cases[EMPTY] = missing[first], len(X)

        values, present = X.values[:, self.columns], len(X) - missing[self.columns]
        zeros = (values == 0).sum(axis=0)
        hits[OUTSIDE, self.measured] = ((values < self.low) | (values > self.high)).sum(axis=0)
        hits[ZERO, self.measured] = zeros
        cases[OUTSIDE:BELOW, self.measured] = present
        # Zeros stay where they are when the scale changes, so they would only hide it.
        for event, edge in enumerate(self.edges.T, start=BELOW):
            hits[event, self.measured] = (values < edge).sum(axis=0) - zeros * (edge > 0)
        cases[BELOW:, self.measured] = present - zeros
        return Proportions(hits, cases)

    def findings(self, counted: Proportions) -> list[Notice]:
        """Report each changed column by its first changed event, or by its largest shift."""
        change = counted.change_from(self.usual, COLUMN_ODDS, COLUMN_CHANGE)
        change[EMPTY] = np.maximum(change[EMPTY], 0)  # fewer missing values do no harm
        found, now, then = [], counted.value, self.usual.value
        for source in np.flatnonzero(change.any(axis=0)).tolist():
            event = int(np.flatnonzero(change[:, source])[0])
            if event >= BELOW:
                event = int(np.abs(change[:, source]).argmax())
            found.append(self._finding(source, event, now[event, source], then[event, source]))
        return found

    def _finding(self, source: int, event: int, now: float, then: float) -> Notice:
        """Put one column's change into words."""
        name, at = self.sources.names[source], np.searchsorted(self.measured, source)
        against = f"against {then:.0%} in training"
        if event == EMPTY:
            what = "empty or unknown" if self.sources.kinds[source] == "category" else "empty"
            kind, message = "empty", f"is {what} in {now:.0%} of the rows, {against}"
        elif event == OUTSIDE:
            span = f"its training range, {self.low[at]:.6g} to {self.high[at]:.6g}"
            kind, message = "range", f"has left {span}, in {now:.0%} of its cells"
        elif event == ZERO:
            kind, message = "scale", f"is 0 in {now:.0%} of its cells, {against}"
        else:
            below = f"{now:.0%} of its values are below {self.edges[at, event - BELOW]:.4g}"
            kind, message = "scale", f"has shifted or changed scale: {below}, {against}"
        return Notice(kind, f"Column {name!r} {message}.", name)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Return the `QUANTILES` of the values that are neither missing nor zero."""
    values = values[~np.isnan(values) & (values != 0)]
    return np.quantile(values, QUANTILES) if len(values) else np.zeros(len(QUANTILES))


class ScoreProfile:
    """The mean of the nested predictions, and how often they were high.

    The final model is a little more confident than the nested ones, so a finer comparison would
    raise false alarms. On its own training rows it can be as confident as the labels, so a change
    must lead away from those too.
    """

    def __init__(
        self,
        task: Task,
        objective: Objective,
        y: np.ndarray,
        nested: np.ndarray,
        independent: float,
    ) -> None:
        self.task, self.objective = task, objective
        self.outputs = range(task.n_classes or 1) if task.positive is None else [task.positive]
        self.low, self.high = 0.0, 1.0  # scores are clipped, so that no one row counts much
        if not task.n_classes:
            ends = np.quantile(y, [0.05, 0.95])
            self.low, self.high = ends if np.ptp(ends) else (y.min(), y.min() + (np.ptp(y) or 1))
        scores = self._scaled(nested)
        self.cutoffs = scores.mean(axis=0) + np.maximum(scores.std(axis=0), 0.1)
        self.usual = self.count(nested).scaled(min(1, independent / len(nested)))
        labels = y[:, None] == np.arange(task.n_classes) if task.n_classes else y[:, None]
        self.of_labels = self.count(labels).scaled(min(1, independent / len(y)))

    def count(self, predicted: np.ndarray) -> Proportions:
        """Count the events, with a row for each event and a column for each watched output."""
        scores = self._scaled(predicted)
        hits = np.array([scores.sum(axis=0), (scores > self.cutoffs).sum(axis=0)])
        return Proportions(hits, np.full(hits.shape, float(len(scores))))

    def findings(self, counted: Proportions) -> list[Notice]:
        """Report the largest change, if there is one."""
        odds = np.array([[MEAN_SCORE_ODDS], [COLUMN_ODDS]])
        change = counted.change_from(self.usual, odds, SCORE_CHANGE)
        change = np.abs(change) * (change * counted.change_from(self.of_labels, 1.0, 0.0) > 0)
        if not change.any():
            return []
        event = MEAN if change[MEAN].any() else HIGH
        at = change[event].argmax()
        now, then = counted.value[event, at], self.usual.value[event, at]
        score = "prediction"
        if self.task.classes is not None:
            score = f"probability of {self.task.classes.tolist()[self.outputs[at]]!r}"
        if event == MEAN:
            how = f"the typical {score} is {self._plain(now)}, against {self._plain(then)}"
        else:
            cutoff = self._plain(self.cutoffs[at])
            how = f"the {score} is above {cutoff} in {now:.1%} of the rows, against {then:.1%}"
        return [Notice("scores", f"The scores have shifted: {how} in training.")]

    def _scaled(self, predicted: np.ndarray) -> np.ndarray:
        """Put the watched outputs between 0 and 1, so that their mean is a proportion."""
        if not self.task.n_classes and predicted.shape[1] > 1:
            predicted = self.objective.point(predicted)[:, None]
        return np.clip((predicted[:, self.outputs] - self.low) / (self.high - self.low), 0, 1)

    def _plain(self, scaled: float) -> str:
        """Write a scaled value in the target's own units."""
        return formatting.number(self.low + scaled * (self.high - self.low), digits=3)


def warn(findings: list[Notice]) -> None:
    """Warn of any findings, at the line that called the model's method."""
    if findings:
        warnings.warn(DriftWarning(findings), stacklevel=4)


class DriftWatch:
    """Takes rows and their predictions, in any number of batches, and says what has changed."""

    def __init__(self, columns: ColumnProfile | None, scores: ScoreProfile | None) -> None:
        self._profiles: tuple[Any, Any] = columns, scores
        self._counted: dict[Any, Proportions] = {}  # by profile

    def add(self, X: Matrix, predicted: np.ndarray) -> None:
        """Count one batch of encoded rows, and the model's predictions for them."""
        for profile, batch in zip(self._profiles, (X, predicted), strict=True):
            if profile is not None:
                counted = profile.count(batch)
                if profile in self._counted:
                    counted += self._counted[profile]
                self._counted[profile] = counted

    def findings(self) -> list[Notice]:
        """Report the changes in all batches so far: those of columns, then of the predictions."""
        return [one for profile, sums in self._counted.items() for one in profile.findings(sums)]
