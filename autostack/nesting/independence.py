"""Measurements of what it means for a score that the rows are not independent.

Shuffled folds describe new rows that are like the table's own. If new rows will come from new
patients or from later dates, the score can be much worse. Only the user knows where they will
come from, so nothing here changes a fold. Instead `other_estimates` scores a quick model both
ways, and reports the two scores where they clearly differ.

A table that is a time series raises the opposite question, whether a model without lagged values
is of any use on it. `compare_with_naive_forecasts` answers that.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from autostack.errors import Notice
from autostack.features.recipe import Shape
from autostack.features.trend import find_time_column
from autostack.formatting import number
from autostack.model.fit import Fit, guess_seconds
from autostack.nesting.problem import Problem
from autostack.table.checks.independence import merge_groups, names_a_unit
from autostack.table.dataset import Dataset
from autostack.validation.folds import UNUSED, assign_folds, parted
from autostack.validation.metrics import METRICS

# The learner, hyperparameters and recipe switches of the quick model's two members. The forest
# remembers single rows, as a stack can, and the linear model follows a trend.
QUICK_MEMBERS: tuple[tuple[str, dict[str, Any], dict[str, Any]], ...] = (
    ("extra_trees", {"n_estimators": 16, "max_features": 0.5}, {"target_encode": True}),
    ("linear", {"C": 1.0}, {}),
)
QUICK_SWITCHES = {"codes": True, "top_columns": 30, "topics": 0, "word_scores": False}
FOLDS = 4
GROUP_COLUMNS_TRIED, DATE_COLUMNS_TRIED = 3, 2

MIN_ROWS = 100  # with fewer, two scores hardly ever differ clearly
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 500, 6_000
TIME_SHARE = 0.005  # of the search's first minute, for one fit of the quick model
ROWS_PER_GROUP = 20  # in a sample, so that it holds many groups, and each more than once
# Columns are ranked on a sample of about this many cells, within these numbers of rows.
RANKING_CELLS, MIN_RANKING_ROWS, MAX_RANKING_ROWS = 400_000, 2_000, 20_000
# A column with fewer values is an ordinary category, and new rows will have the same ones. A name
# such as "patient" lowers the limit.
MIN_GROUPS, MIN_NAMED_GROUPS = 30, 8

CLEAR_RISE = 0.2  # of the squared error, or a tenth of RMSE; less is not worth a second figure
CLEAR_BOUNDED_RISE = 0.01  # and of a score between 0 and 1, as an AUC of 0.998 for 0.999 is no news
STANDARD_ERRORS = 3  # up to five columns are tried, and a false alarm should be rare

# The usual lengths of a season, in steps: quarters, working days, days, months, hours, weeks,
# and the hours of a week and the days of a year, with and without keeping the weekday.
SEASONS = (4, 5, 7, 12, 24, 52, 168, 364, 365)
SERIES_SHARE = 0.95  # of the rows must be alone at their moment in their series
SERIES_COLUMNS_TRIED = 10

_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|timestamp|period)$|^(year|month|week|day|time)$")
_BIRTH_NAME = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")


@dataclass(frozen=True)
class OtherEstimate:
    """A quick model's score on new groups or on later dates, where that is clearly worse.

    Both scores are measured, by the search's metric and on the same rows, but for a small forest
    and a linear model and not for the delivered stack. They show how much the choice of folds
    matters. A search with `--group` or `--order-by` gives the figure to quote.

    Attributes
    ----------
    column : str
        The column whose values repeat, or the date.
    kind : {"group", "order"}
        Whether whole values of the column were held out, or its latest quarter.
    estimate : float
        The quick model's score on the held-out values or dates.
    usual : float
        Its score when it has trained on other rows with those values or dates.
    """

    column: str
    kind: Literal["group", "order"]
    estimate: float
    usual: float

    def describe(self, problem: Problem) -> str:
        """Say what was measured, and with which option a search aims at such rows."""
        if self.kind == "order":
            rows, option = "later dates", shlex.join(["--order-by", self.column])
        else:
            rows, option = f"new values of {self.column}", shlex.join(["--group", self.column])
        if problem.plan.ordered:
            option += " and no --order-by"
        return (
            f"A quick model does worse on {rows}: {problem.metric.name} {number(self.estimate, 3)} "
            f"against {number(self.usual, 3)}. If new rows will be such, search with {option}."
        )


@dataclass(frozen=True, eq=False)
class _Column:
    """A column of the table as numbers or codes, with NaN for a missing value."""

    name: str
    values: np.ndarray
    is_category: bool = False
    is_feature: bool = True


def other_estimates(problem: Problem, time_limit: float | None = None) -> list[OtherEstimate]:
    """Measure a quick model on new groups and on later dates, and return what clearly differs.

    The result has at most one group column and one date. The time limit only sizes the sample:
    no clock is read, so the result is reproducible.
    """
    data = problem.data
    usable = problem.plan.fold != UNUSED
    if data.weight is not None:
        usable &= data.weight > 0
    if usable.sum() < MIN_ROWS:
        return []
    shuffled = np.random.default_rng(problem.seed).permutation(np.flatnonzero(usable))
    size = _sample_size(problem, time_limit)

    groups = _group_columns(data, shuffled)[:GROUP_COLUMNS_TRIED]
    dates = _date_columns(data)[:DATE_COLUMNS_TRIED]
    on_groups = [_measure_new_groups(problem, column, shuffled, size) for column in groups]
    on_dates = [_measure_later_dates(problem, column, shuffled, size) for column in dates]
    return _most_plausible(on_groups) + _most_plausible(on_dates)


def _sample_size(problem: Problem, time_limit: float | None) -> int:
    """Choose the number of rows on which the quick model is cheap enough."""
    allowed = TIME_SHARE * min(time_limit or 60, 60)
    shape = Shape.of(problem.data.X, MAX_SAMPLE_ROWS, problem.objective)
    seconds = sum(
        guess_seconds(learner, params, QUICK_SWITCHES | switches, shape)
        for learner, params, switches in QUICK_MEMBERS
    )
    return int(np.clip(MAX_SAMPLE_ROWS * allowed / seconds, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))


def _most_plausible(measured: list[OtherEstimate | None]) -> list[OtherEstimate]:
    """Pick the first column that matters about as much as any: the patient, and not their ward."""
    rises = {other: abs(other.estimate - other.usual) for other in measured if other is not None}
    return [other for other, rise in rises.items() if rise >= max(rises.values()) / 2][:1]


def _measure_new_groups(
    problem: Problem, column: _Column, shuffled: np.ndarray, size: int
) -> OtherEstimate | None:
    """Score each row by one fit that knows its group, and by one that does not.

    Every fit leaves out a quarter of the groups, and a quarter of the rows of the other groups.
    The same fits thus give both scores, which cannot differ for want of training rows.
    """
    rows = _sample_of_groups(column.values, shuffled, size)
    together = _kept_together(problem.data, rows)
    groups = merge_groups(pd.factorize(column.values[rows])[0], together)
    if groups is None:
        return None
    new_in = assign_folds(len(rows), FOLDS, groups=groups, seed=problem.seed)
    offsets = np.random.default_rng(problem.seed).integers(1, FOLDS, len(rows))
    known_in = (new_in + offsets[together]) % FOLDS

    training = [(new_in != fold) & (known_in != fold) for fold in range(FOLDS)]
    predicted = np.stack([_predict(problem, rows[mask], rows) for mask in training])
    each = np.arange(len(rows))
    usual, other = predicted[known_in, each], predicted[new_in, each]
    return _compare(problem, rows, usual, other, groups, column.name, "group")


def _measure_later_dates(
    problem: Problem, column: _Column, shuffled: np.ndarray, size: int
) -> OtherEstimate | None:
    """Score the latest quarter of the rows from the earlier ones, and from as many of any date."""
    rows = shuffled[~np.isnan(column.values[shuffled])][:size]
    if len(rows) < MIN_ROWS:
        return None
    period = assign_folds(len(rows), FOLDS, order=column.values[rows])
    late = period == period.max()
    if late.mean() > 0.5:  # most rows have the last date
        return None
    together = _kept_together(problem.data, rows)
    fold = assign_folds(len(rows), FOLDS, groups=together, seed=problem.seed)

    scored = rows[late]
    predicted = np.stack([_predict(problem, rows[fold != one], scored) for one in np.unique(fold)])
    usual = predicted[fold[late], np.arange(len(scored))]
    other = _predict(problem, rows[~late], scored)
    return _compare(problem, scored, usual, other, together[late], column.name, "order")


def _kept_together(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Give one code to the rows that the search's own folds never part."""
    if data.groups is None or data.order is not None:
        return np.arange(len(rows))
    return pd.factorize(data.groups[rows])[0]


def _sample_of_groups(values: np.ndarray, shuffled: np.ndarray, size: int) -> np.ndarray:
    """Sample rows that still share their values, as a plain sample of a large table would not."""
    present = shuffled[~np.isnan(values[shuffled])]
    group = pd.factorize(values[present])[0]
    rows_so_far = np.cumsum(np.minimum(np.bincount(group), ROWS_PER_GROUP))
    return present[group <= np.searchsorted(rows_so_far, size)][:size]


def _predict(problem: Problem, training: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Fit the quick members, and return their predictions by row, member and output."""
    rows = problem.rows(training)
    if problem.plan.ordered:  # the measurements shuffle the rows, also those of a panel's groups
        rows = replace(rows, groups=None, order=None)
    X = problem.data.X[scored]
    fits = [
        Fit(learner, params, QUICK_SWITCHES | switches, problem.objective, problem.seed, rows)
        for learner, params, switches in QUICK_MEMBERS
    ]
    return np.stack([fit.predict(X) for fit in fits], axis=1)


def _compare(
    problem: Problem,
    rows: np.ndarray,
    usual: np.ndarray,
    other: np.ndarray,
    units: np.ndarray,
    column: str,
    kind: Literal["group", "order"],
) -> OtherEstimate | None:
    """Score the quick model both ways, and return the scores if the other one is clearly worse.

    The members are weighted to suit the usual folds, as a search would weight them. Whether the
    difference is chance is judged by squared errors, which are steadier than most metrics, and
    the rows of one of the `units` count as one observation.
    """
    blends = [np.array([share, 1 - share]) for share in np.linspace(0, 1, 5)]
    blend = min(blends, key=lambda blend: _squared_errors(problem, rows, blend @ usual).sum())
    usual, other = blend @ usual, blend @ other

    usual_errors = _squared_errors(problem, rows, usual)
    rises = _squared_errors(problem, rows, other) - usual_errors
    standard_error = np.linalg.norm(np.bincount(units, rises - rises.mean()))
    if rises.sum() <= max(STANDARD_ERRORS * standard_error, CLEAR_RISE * usual_errors.sum()):
        return None

    metric, threshold = problem.metric, problem.threshold(rows, usual)
    usual_score = problem.score(rows, usual, threshold)
    other_score = problem.score(rows, other, threshold)
    least_rise = 0 if metric.worst is None else CLEAR_BOUNDED_RISE
    if metric.error(other_score) - metric.error(usual_score) > least_rise:
        return OtherEstimate(column, kind, other_score, usual_score)
    return None


def _squared_errors(problem: Problem, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each row's weighted squared error, of its probabilities or its central prediction."""
    objective, y = problem.objective, problem.data.y[rows]
    if objective.n_classes:
        errors = ((predicted - np.eye(objective.n_classes)[y]) ** 2).sum(axis=1)
    else:
        errors = (objective.transform(objective.point(predicted)) - objective.transform(y)) ** 2
    weight = objective.weigh(y, problem.weight(rows))
    return errors if weight is None else errors * weight


def _features(data: Dataset, suffix: str = "") -> list[_Column]:
    """List the features that are a column of the table as it stands, or a named part of one."""
    X = data.X
    return [
        _Column(source, X.values[:, position], is_category=X.levels[position] > 0)
        for position, source in enumerate(data.encoder.sources_)
        if X.names[position] == source + suffix
    ]


def _date_columns(data: Dataset) -> list[_Column]:
    """List the dates, and then the numbers that are named like one, unless the rows are ordered."""
    if data.order is not None:
        return []
    numbers = [column for column in _features(data) if not column.is_category]
    dates = _features(data, " (date)") + [one for one in numbers if _DATE_NAME.search(one.name)]
    return [column for column in dates if not _BIRTH_NAME.search(column.name)]


def _group_columns(data: Dataset, shuffled: np.ndarray) -> list[_Column]:
    """List the columns of many values that each recur, the likeliest to matter first.

    A column that is no feature counts too, since other columns can give its patient away.
    """
    roles = {summary.name: summary.kind for summary in data.encoder.columns_}
    columns = [column for column in _features(data) if roles[column.name] != "order"]
    for name, codes in data.repeating.items():
        columns.append(_Column(name, np.where(codes < 0, np.nan, codes), is_feature=False))
    size = np.clip(RANKING_CELLS // max(len(columns), 1), MIN_RANKING_ROWS, MAX_RANKING_ROWS)
    rows = shuffled[:size]

    priority = {}
    for column in columns:
        values = column.values[rows]
        present = ~np.isnan(values)
        if present.mean() < 0.5 or (values[present] % 1).any():
            continue
        if data.fold is not None and not parted(values[present], data.fold[rows][present]):
            continue  # the user's own folds hold out whole values already
        named = not column.is_feature or roles[column.name] == "group" or names_a_unit(column.name)
        _, codes, counts = np.unique(values[present], return_inverse=True, return_counts=True)
        same_value = counts @ (counts - 1) / (len(codes) * (len(codes) - 1))  # for two rows
        if not 0.5 / len(shuffled) < same_value < 1 / (MIN_NAMED_GROUPS if named else MIN_GROUPS):
            continue
        similarity = _similarity_within(codes, data.y[rows][present], bool(data.task.n_classes))
        if named or column.is_category or similarity > 0:
            priority[column] = named + similarity
    return sorted(priority, key=lambda column: -priority[column])


def _similarity_within(codes: np.ndarray, y: np.ndarray, are_classes: bool) -> float:
    """Measure how much closer the targets are within a value than between neighbouring values.

    What chance explains is taken off, so the result is negative for a quantity such as age.
    """
    by_code = np.argsort(codes, kind="stable")
    codes, y = codes[by_code], y[by_code]
    if not are_classes:
        y = pd.Series(y).rank().to_numpy()
    counts = np.bincount(codes)
    starts = np.cumsum(counts) - counts
    row = np.flatnonzero(codes[1:] == codes[:-1])  # each is followed by a row of its own value
    next_code = np.where(codes[row] == codes[-1], codes[row] - 1, codes[row] + 1)
    neighbour = starts[next_code] + row % counts[next_code]

    def distance(others: np.ndarray) -> float:
        if are_classes:
            return np.mean(y[row] != y[others])
        return np.mean((y[row] - y[others]) ** 2)

    by_chance = STANDARD_ERRORS / np.sqrt(len(row))
    return 1 - distance(row + 1) / max(distance(neighbour), 1e-12) - by_chance


def compare_with_naive_forecasts(problem: Problem, predictions: np.ndarray) -> list[Notice]:
    """Warn if repeating a series' last value, or its last season, beats the nested predictions.

    The table is a time series if it is ordered and has one row for each moment, or one for each
    moment and series. A naive forecast for a fold knows what the model knew, which is the rows
    before that fold, and both are scored on the same rows. Classes are compared by accuracy, as a
    repeated label has no probability, and quantiles by the absolute error of the median.
    """
    series = _find_series(problem.data)
    if series is None:
        return []
    metric, y = problem.metric, problem.data.y
    if problem.task.n_classes:
        metric = METRICS["accuracy"]
    elif problem.objective.quantiles:
        metric, predictions = METRICS["mae"], problem.objective.point(predictions)[:, None]

    wins = {}  # the naive forecast's score and the model's, by the length of the season
    for season, rows, earlier in _naive_forecasts(problem, series):
        if problem.task.n_classes:
            forecast = np.eye(problem.task.n_classes)[y[earlier]]
        else:
            forecast = np.maximum(y[earlier, None], problem.objective.floor)
        naive = problem.score(rows, forecast, metric=metric)
        model = problem.score(rows, predictions[rows], metric=metric)
        by_chance = abs(metric.error(model)) / np.sqrt(len(rows))  # about one standard error
        if metric.error(naive) < metric.error(model) - by_chance:
            wins[season] = naive, model
    if not wins:
        return []
    # A multiple of the true season does about as well, and may be ahead by chance.
    leads = {season: abs(naive - model) for season, (naive, model) in wins.items()}
    season = min(season for season in wins if leads[season] >= 0.8 * max(leads.values()))
    naive, model = wins[season]
    repeated = "the last known value" if season == 1 else f"the last season of {season} steps"
    message = (
        f"Repeating {repeated} beats the model on the same rows: {metric.name} {number(naive, 3)} "
        f"against {number(model, 3)}. autostack makes no lagged features: add earlier values of "
        "the target as columns, or use a forecasting tool."
    )
    return [Notice("naive_forecast", message)]


def _find_series(data: Dataset) -> np.ndarray | None:
    """Give each row the code of its time series, or return None if the table holds none.

    The series are the whole table, or the groups, or the values of a column, or the combinations
    of the groups and the categories, such as a shop and a product.
    """
    if data.order is None:
        return None
    columns = [column for column in _features(data) if not (column.values[:100] % 1 > 0).any()]
    columns = sorted(columns, key=lambda column: not column.is_category)[:SERIES_COLUMNS_TRIED]
    groups = np.zeros(len(data.y)) if data.groups is None else data.groups
    candidates = [[groups], *([groups, column.values] for column in columns)]
    candidates.append([groups, *(column.values for column in columns if column.is_category)])

    n_moments = data.order.max() + 1
    for keys in candidates:
        series = pd.Series(groups).groupby(keys, dropna=False).ngroup().to_numpy()
        n_cells = len(pd.unique(series * n_moments + data.order))
        # Any column of many values sets rows apart, but its series would be nearly empty.
        is_filled = len(keys) == 1 or 2 * n_cells >= (series.max() + 1) * n_moments
        if n_cells >= SERIES_SHARE * len(series) and is_filled:
            return series
    return None


def _naive_forecasts(
    problem: Problem, series: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each season's length, the scored rows that it forecasts, and the rows that it repeats.

    The last value is a season of one step. A season that cannot forecast half of the scored rows,
    for lack of a past, is skipped.
    """
    plan, steps = problem.plan, _steps(problem.data)
    in_order = np.argsort(steps, kind="stable")
    in_order = in_order[plan.fold[in_order] != UNUSED]
    fold = plan.fold[in_order]
    for season in (1, *SEASONS):
        phase = (series * season + steps % season)[in_order]
        rows, earlier = [], []
        for outer in plan.outer_folds:
            known = np.isin(in_order, plan.training_rows((outer,)))
            latest = pd.Series(in_order[known], index=phase[known])
            latest = latest[~latest.index.duplicated(keep="last")]
            found = latest.index.get_indexer(phase[fold == outer])
            rows.append(in_order[fold == outer][found >= 0])
            earlier.append(latest.to_numpy()[found[found >= 0]])
        if 2 * sum(map(len, rows)) >= np.isin(fold, plan.outer_folds).sum():
            yield season, np.concatenate(rows), np.concatenate(earlier)


def _steps(data: Dataset) -> np.ndarray:
    """Count each row's time in the table's usual step, so that a skipped day keeps the weekdays."""
    assert data.order is not None
    column = find_time_column(data.X, data.order)
    if column is None:
        return data.order
    first_rows = np.unique(data.order, return_index=True)[1]
    intervals = np.nan_to_num(np.diff(data.X.values[first_rows, column]))
    steps = np.round(intervals / np.median(intervals[intervals > 0])).astype(np.int64)
    return np.append(0, np.cumsum(np.maximum(steps, 1)))[data.order]
