"""Whether new rows are still like the training ones.

Every check compares two shares, such as the share of empty cells now and in training. It speaks
only if the change is both large and far beyond chance, so it is quiet at any batch size. Shares
come from counts, which add up over the chunks of a file.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from autostack.errors import Notice
from autostack.model.service.sources import Sources
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.task import Task

FEWEST_ROWS = 3  # fewer are no evidence, so a single request pays nothing
EVIDENCE = 30.0  # the G statistic that chance reaches less than once in a million times
COLUMN_ODDS, COLUMN_CHANGE = 3.0, 0.05  # how far a share must move: as odds, and as a difference
MEAN_SCORE_ODDS, SCORE_CHANGE = 1.5, 0.01
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
EMPTY, OUTSIDE, ZERO, BELOW = range(4)  # what is counted in a column; BELOW for each quantile
MEAN, HIGH = range(2)  # and in a score


class DriftWarning(UserWarning):
    """The rows differ from those that the model was trained on. `findings` says how."""

    def __init__(self, findings: list[Notice]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        shown = [finding.message for finding in self.findings[:5]]
        if more := len(self.findings) - len(shown):
            shown.append(f"There are {more:,} more such changes.")
        return " ".join(["These rows differ from the training ones.", *shown])


@dataclass(frozen=True, eq=False)
class Shares:
    """How often each of some events happened, and in how many cases it could have."""

    hits: np.ndarray
    cases: np.ndarray

    def __add__(self, other: Self) -> "Shares":
        return Shares(self.hits + other.hits, self.cases + other.cases)

    def scaled(self, factor: float) -> "Shares":
        return Shares(self.hits * factor, self.cases * factor)

    @property
    def value(self) -> np.ndarray:
        return self.hits / np.maximum(self.cases, 1e-9)

    def change_from(self, usual: Self, odds: float | np.ndarray, least: float) -> np.ndarray:
        """The difference of the shares where it is large and no accident, and elsewhere zero."""
        now, then = self.value, usual.value
        rise, fall = now * (1 - then), then * (1 - now)
        large = (np.maximum(rise, fall) >= odds * np.minimum(rise, fall)) & (
            np.abs(now - then) >= least
        )
        evidence = 2 * (self._likelihood() + usual._likelihood() - (self + usual)._likelihood())
        return np.where(large & (evidence >= EVIDENCE), now - then, 0.0)

    def _likelihood(self) -> np.ndarray:
        share = np.clip(self.value, 0, 1)
        return self.cases * (xlogy(share, share) + xlogy(1 - share, 1 - share))


class ColumnProfile:
    """Each training column's range, a few quantiles, and its shares of gaps and zeros."""

    def __init__(self, X: Matrix, sample: Matrix, sources: Sources, independent: float) -> None:
        """`sample` is some rows of X, which are worth that many `independent` ones."""
        self.sources = sources
        valued, main = sources.main_values()
        # Dates leave their range as time passes, which is no news.
        measured = (X.levels[main] == 0) & ~np.isin(sources.kinds, ["date", "text"])[valued]
        self.measured, self.measures = valued[measured], main[measured]
        self.low = np.fmin.reduce(X.values)[self.measures]
        self.high = np.fmax.reduce(X.values)[self.measures]
        self.edges = np.array([_quantiles(sample.values[:, at]) for at in self.measures])
        usual = self.count(sample)
        # New rows have unseen levels about as often as training rows have one to themselves.
        for source, column in zip(valued, main, strict=True):
            if X.levels[column]:
                codes = sample.values[:, column]
                sizes = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
                usual.hits[EMPTY, source] += np.count_nonzero(sizes == 1)
        self.usual = usual.scaled(min(1, independent / len(sample)))

    def count(self, X: Matrix) -> Shares:
        """Events by sources."""
        hits, cases = np.zeros((2, BELOW + len(QUANTILES), len(self.sources)))
        for block, source in enumerate(self.sources.with_words):
            assert X.words is not None
            width = self.sources.block_width(X)
            lengths = X.words[:, block * width : (block + 1) * width].getnnz(axis=1)
            hits[EMPTY, source] = np.count_nonzero(lengths == 0)
        valued, main = self.sources.main_values()
        gaps = np.isnan(X.values).sum(axis=0)
        hits[EMPTY, valued], cases[EMPTY] = gaps[main], len(X)

        values, present = X.values[:, self.measures], len(X) - gaps[self.measures]
        zeros = (values == 0).sum(axis=0)
        hits[OUTSIDE, self.measured] = ((values < self.low) | (values > self.high)).sum(axis=0)
        hits[ZERO, self.measured] = zeros
        cases[OUTSIDE:BELOW, self.measured] = present
        # Zeros stay where they are when the scale changes, so they would only hide it.
        for event, edge in enumerate(self.edges.T, start=BELOW):
            hits[event, self.measured] = (values < edge).sum(axis=0) - zeros * (edge > 0)
        cases[BELOW:, self.measured] = present - zeros
        return Shares(hits, cases)

    def findings(self, counted: Shares) -> list[Notice]:
        """The plainest change of each column that has one."""
        change = counted.change_from(self.usual, COLUMN_ODDS, COLUMN_CHANGE)
        change[EMPTY] = np.maximum(change[EMPTY], 0)
        found, now, then = [], counted.value, self.usual.value
        for source in np.flatnonzero(change.any(axis=0)).tolist():
            event = int(np.flatnonzero(change[:, source])[0])
            if event >= BELOW:
                event = int(np.abs(change[:, source]).argmax())
            found.append(self._finding(source, event, now[event, source], then[event, source]))
        return found

    def _finding(self, source: int, event: int, now: float, then: float) -> Notice:
        name, at = self.sources.names[source], np.searchsorted(self.measured, source)
        against = f"against {then:.0%} in training"
        if event == EMPTY:
            what = "empty or unknown" if self.sources.kinds[source] == "category" else "empty"
            kind, message = "empty", f"is {what} in {now:.0%} of the rows, {against}"
        elif event == OUTSIDE:
            span = f"{self.low[at]:.6g} to {self.high[at]:.6g}"
            kind, message = (
                "range",
                f"has left its training range, {span}, in {now:.0%} of its cells",
            )
        elif event == ZERO:
            kind, message = "scale", f"is 0 in {now:.0%} of its cells, {against}"
        else:
            below = f"{now:.0%} of its values are below {self.edges[at, event - BELOW]:.4g}"
            kind, message = "scale", f"has shifted or changed scale: {below}, {against}"
        return Notice(kind, f"Column {name!r} {message}.", name)


def _quantiles(values: np.ndarray) -> np.ndarray:
    values = values[~np.isnan(values) & (values != 0)]
    return np.quantile(values, QUANTILES) if len(values) else np.zeros(len(QUANTILES))


class ScoreProfile:
    """The mean of the nested predictions, and how often they were high.

    The final model is a little surer than the nested ones, so finer marks would cry wolf. On its
    own training rows it can be as sure as the labels, so a change must lead away from those too.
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
        self.marks = scores.mean(axis=0) + np.maximum(scores.std(axis=0), 0.1)
        self.usual = self.count(nested).scaled(min(1, independent / len(nested)))
        labels = y[:, None] == np.arange(task.n_classes) if task.n_classes else y[:, None]
        self.of_labels = self.count(labels).scaled(min(1, independent / len(y)))

    def count(self, predicted: np.ndarray) -> Shares:
        """Events by outputs."""
        scores = self._scaled(predicted)
        hits = np.array([scores.sum(axis=0), (scores > self.marks).sum(axis=0)])
        return Shares(hits, np.full(hits.shape, float(len(scores))))

    def findings(self, counted: Shares) -> list[Notice]:
        """The largest change, if there is one."""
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
            mark = self._plain(self.marks[at])
            how = f"the {score} is above {mark} in {now:.1%} of the rows, against {then:.1%}"
        return [Notice("scores", f"The scores have shifted: {how} in training.")]

    def _scaled(self, predicted: np.ndarray) -> np.ndarray:
        if not self.task.n_classes and predicted.shape[1] > 1:
            predicted = self.objective.point(predicted)[:, None]
        return np.clip((predicted[:, self.outputs] - self.low) / (self.high - self.low), 0, 1)

    def _plain(self, scaled: float) -> str:
        value = self.low + scaled * (self.high - self.low)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


class DriftWatch:
    """Takes rows and their predictions, in any number of batches, and says what has changed."""

    def __init__(self, columns: ColumnProfile | None, scores: ScoreProfile | None) -> None:
        self._profiles = columns, scores
        self._counted: dict[ColumnProfile | ScoreProfile, Shares] = {}

    def add(self, X: Matrix, predicted: np.ndarray) -> None:
        columns, scores = self._profiles
        if columns is not None:
            self._keep(columns, columns.count(X))
        if scores is not None:
            self._keep(scores, scores.count(predicted))

    def findings(self) -> list[Notice]:
        return [one for profile, sums in self._counted.items() for one in profile.findings(sums)]

    def _keep(self, profile: ColumnProfile | ScoreProfile, counted: Shares) -> None:
        earlier = self._counted.get(profile)
        self._counted[profile] = counted if earlier is None else earlier + counted
