"""Prediction intervals: conformal, from nested residuals, and wider where a row is harder.

A small booster learns the size of a row's miss. Misses divided by that size, on rows that the
booster did not train on, then say how many sizes an interval must reach.
"""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective, weighted_quantiles
from autostack.validation.rows import Rows
from autostack.validation.splits import halves, sample

MAX_ROWS, MAX_COLUMNS = 20_000, 24
ROWS_TO_LEARN = 60  # with fewer, every row is taken to be as hard
ROWS_PER_BAND = 300  # each band of the predictions is calibrated apart, up to five
USUAL_LEVEL = 0.9  # at which the intervals' lean is chosen
LEANS = 2.0 ** np.arange(-4, 4.5, 0.5)  # how many times as far they may reach up as down
LEAN_GAIN = 0.98  # they stay symmetric unless they become this much narrower
REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95)
LEVELS = np.r_[np.linspace(0, 0.98, 99), 1 - np.geomspace(0.015, 1e-4, 20), 1]
BOOSTER = {
    "objective": "gamma",
    "num_iterations": 30,
    "learning_rate": 0.12,
    "num_leaves": 6,
    "min_data_in_leaf": 15,
    "lambda_l2": 20,
    "extra_trees": True,
    "max_bin": 31,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Coverage:
    """How the intervals of one level did on the nested predictions."""

    level: float
    covered: float
    width: float  # the mean
    by_fifth: list[float]  # `covered`, from the lowest fifth of the predictions to the highest


@dataclass(frozen=True, eq=False)
class _Difficulty:
    """The usual size of a row's miss, up to a constant factor."""

    columns: np.ndarray
    boosters: list[Any]

    def __call__(self, values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        if not self.boosters or not len(predicted):
            return np.ones(len(predicted))
        features = np.column_stack([predicted, values[:, self.columns]])
        logs = [one.predict(features, raw_score=True, num_threads=1) for one in self.boosters]
        return np.exp(np.mean(logs, axis=0))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What a regression model keeps to give intervals. It holds summaries, and no rows."""

    objective: Objective
    difficulty: _Difficulty
    lean: float
    centres: np.ndarray  # of the bands of the predictions
    reaches: np.ndarray  # (bands, LEVELS): how many sizes of a miss hold that share of the rows
    independent_rows: float  # how many the calibration rows are worth
    coverage: list[Coverage] = field(default_factory=list)
    below: list[float] = field(default_factory=list)  # per quantile, the share of rows under it

    def interval(self, X: Matrix, predicted: np.ndarray, level: float = USUAL_LEVEL) -> np.ndarray:
        """The lower and upper end for each row, around its point prediction."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise AutostackError(
                f"An interval's coverage is between 0 and 1, such as 0.9, not {level!r}."
            )
        return self._ends(predicted, self.difficulty(X.values, predicted), level)

    def _ends(self, predicted: np.ndarray, size: np.ndarray, level: float) -> np.ndarray:
        asked = level * (1 + 1 / self.independent_rows)  # the conformal allowance for a new row
        by_band = [np.interp(asked, LEVELS, reaches) for reaches in self.reaches]
        reach = size * np.interp(predicted, self.centres, by_band)
        lower = np.minimum(np.maximum(predicted - reach, min(self.objective.floor, 0)), predicted)
        return np.column_stack([lower, predicted + self.lean * reach])


def fit_uncertainty(rows: Rows, predicted: np.ndarray, objective: Objective) -> Uncertainty:
    """From a stack's predictions, of shape (rows, width), for rows that it did not train on."""
    kept = _usable(rows, predicted)
    rows, predicted = rows.take(kept), predicted[kept]
    weight = np.ones(len(kept)) if rows.sample_weight is None else rows.sample_weight
    shares_below = np.average(rows.y[:, None] <= predicted, axis=0, weights=weight)
    point = objective.point(predicted)

    difficulty, held, size = _learn_difficulty(rows, point)
    rows, point, weight = rows.take(held), point[held], weight[held]
    misses = (rows.y - point) / size
    lean = _best_lean(misses, point, size, weight, objective.floor)
    scores = np.maximum(-misses, misses / lean)
    bands = _bands(point, weight, int(np.clip(len(point) // ROWS_PER_BAND, 1, 5)))
    found = Uncertainty(
        objective,
        difficulty,
        lean,
        centres=np.array([np.median(point[band]) for band in bands]),
        reaches=np.array([weighted_quantiles(scores[b], LEVELS, weight[b]) for b in bands]),
        independent_rows=_independent_rows(scores, weight, rows.groups) / len(bands),
    )
    coverage = [
        _coverage(level, found._ends(point, size, level), rows.y, point, weight)
        for level in REPORTED_LEVELS
    ]
    return replace(
        found, coverage=coverage, below=shares_below[: len(objective.quantiles)].tolist()
    )


def stack_uncertainty(
    stack: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
) -> Uncertainty:
    """The same for a searched stack's recipe, which has just been fitted with these arguments."""
    held, predicted = stack.held_out_output(X)
    encoded, y = stack.encoder_.transform(X), np.ravel(y).astype(float)
    rows = Rows.checked(encoded, y, sample_weight, groups, order).take(held)
    return fit_uncertainty(rows, predicted, stack.meta_model_.layout.objective)


def _usable(rows: Rows, predicted: np.ndarray) -> np.ndarray:
    """The rows with a prediction and some weight; of too many, the latest or a sample."""
    usable = np.isfinite(predicted).all(axis=1)
    kept = np.flatnonzero(
        usable if rows.sample_weight is None else usable & (rows.sample_weight > 0)
    )
    if len(kept) <= MAX_ROWS:
        return kept
    if rows.order is not None:
        latest = kept[np.argsort(rows.order[kept], kind="stable")]
        kept = np.sort(latest[-max(MAX_ROWS, len(kept) // 2) :])
    return kept[sample(np.zeros(len(kept)), MAX_ROWS, seed=0)]


def _learn_difficulty(rows: Rows, point: np.ndarray) -> tuple[_Difficulty, np.ndarray, np.ndarray]:
    """Also the positions of the rows that can calibrate it, and their sizes as if they were new."""
    import lightgbm

    sizes, splits = np.abs(rows.y - point), halves(rows)
    if len(point) < ROWS_TO_LEARN or not splits or not sizes.any():
        return _Difficulty(np.arange(0), []), np.arange(len(point)), np.ones(len(point))
    # One wild miss should not make its neighbours hard, nor an exact hit make them certain.
    sizes = np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.99))
    sizes = sizes / sizes.mean() + 0.02
    columns = _telling_columns(rows.X.values, sizes)
    features, boosters = np.column_stack([point, rows.X.values[:, columns]]), []
    for train, _ in splits:
        weight = None if rows.sample_weight is None else rows.sample_weight[train]
        weight = None if weight is None else weight / weight.mean()
        boosters.append(
            lightgbm.train(BOOSTER, lightgbm.Dataset(features[train], sizes[train], weight=weight))
        )
    unseen = [
        _Difficulty(columns, [booster])(rows.X.values[test], point[test])
        for booster, (_, test) in zip(boosters, splits, strict=True)
    ]
    held = np.concatenate([test for _, test in splits])
    return _Difficulty(columns, boosters), held, np.concatenate(unseen)


def _telling_columns(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of too many columns, those on whose low and high values the misses differ most."""
    if values.shape[1] <= MAX_COLUMNS:
        return np.arange(values.shape[1])
    some = slice(None, None, 1 + values.size // 1_000_000)
    values, centred = np.nan_to_num(values[some], nan=-np.inf), sizes[some] - sizes[some].mean()
    evidence = np.zeros(values.shape[1])
    for cut in np.quantile(values[:500], [0.2, 0.5, 0.8], axis=0, method="lower"):
        above = values > cut
        count = above.sum(axis=0)
        evidence += (centred @ above) ** 2 / (count * (1 - count / len(values)) + 10)
    return np.sort(np.argsort(-evidence)[:MAX_COLUMNS])


def _best_lean(
    misses: np.ndarray, point: np.ndarray, size: np.ndarray, weight: np.ndarray, floor: float
) -> float:
    def width(lean: float) -> float:
        reach = size * weighted_quantiles(
            np.maximum(-misses, misses / lean), (USUAL_LEVEL,), weight
        )
        return weight @ (lean * reach + np.minimum(reach, point - floor))

    if len(misses) < ROWS_TO_LEARN:
        return 1.0
    best = float(min(LEANS, key=width))
    return best if width(best) < LEAN_GAIN * width(1.0) else 1.0


def _bands(point: np.ndarray, weight: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of the rows in each of up to that many equal bands of the predictions."""
    band = np.searchsorted(weighted_quantiles(point, np.arange(1, count) / count, weight), point)
    return [np.flatnonzero(band == number) for number in np.unique(band)]


def _independent_rows(scores: np.ndarray, weight: np.ndarray, groups: np.ndarray | None) -> float:
    """Uneven weights, and groups that are missed together, make the rows count for fewer."""
    shares = weight / weight.sum()
    count = 1 / (shares @ shares)
    inside = scores <= weighted_quantiles(scores, (0.5,), weight)
    if groups is None or inside.all():
        return count
    rate = shares @ inside
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], shares * (inside - rate))
    return min(count, rate * (1 - rate) / max(by_group @ by_group, 1e-12))


def _coverage(
    level: float, ends: np.ndarray, y: np.ndarray, point: np.ndarray, weight: np.ndarray
) -> Coverage:
    inside = (ends[:, 0] <= y) & (y <= ends[:, 1])
    fifths = np.array_split(np.argsort(point, kind="stable"), min(5, len(point)))
    return Coverage(
        level,
        float(np.average(inside, weights=weight)),
        float(np.average(ends[:, 1] - ends[:, 0], weights=weight)),
        [float(np.average(inside[fifth], weights=weight[fifth])) for fifth in fifths],
    )
