"""Prediction intervals: conformal, from nested residuals, and wider where a row is harder.

A small booster learns each row's scale, which is the usual size of its residual. The conformity
score of a row is its residual divided by a scale from a booster that did not train on it. A
quantile of those scores then says how many scales an interval must reach. Up to five bands of the
predictions are calibrated apart, and an interval may reach further up than down, or the reverse.
"""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.table.matrix import Matrix
from autostack.validation.folds import halves, sample
from autostack.validation.objective import Objective, weighted_quantiles
from autostack.validation.rows import Rows

MAX_ROWS, MAX_COLUMNS = 20_000, 24  # which keep this step short, as it comes after the search
ROWS_TO_LEARN = 60  # with fewer, every row gets the same scale, and intervals are symmetric
ROWS_PER_BAND, MAX_BANDS = 300, 5  # a band then has 30 rows outside its 90% interval
USUAL_LEVEL = 0.9  # at which the skew is chosen
SKEWS = 2.0 ** np.arange(-4, 4.5, 0.5)  # how many times as far an interval may reach up as down
SKEW_GAIN = 0.98  # intervals stay symmetric unless they become this much narrower
REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95)
# The levels whose quantiles are kept, in place of the scores themselves.
LEVELS = np.r_[np.linspace(0, 0.98, 99), 1 - np.geomspace(0.015, 1e-4, 20), 1]
# Small and penalised, as the size of a residual is mostly noise. The least gain stops the trees
# where the noise is even, which lets their steps be long enough to fit a clear difference in full.
BOOSTER = {
    "objective": "gamma",
    "num_iterations": 30,
    "learning_rate": 0.25,
    "num_leaves": 4,
    "min_data_in_leaf": 15,
    "min_gain_to_split": 3,
    "lambda_l2": 10,
    "min_data_per_group": 30,  # so that a few hundred rows can split a category
    "max_bin": 31,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Coverage:
    """How the intervals of one level did on the nested predictions."""

    level: float
    covered: float  # the weighted fraction of the targets that they held
    width: float  # the mean
    by_fifth: list[float]  # `covered`, from the lowest fifth of the predictions to the highest


@dataclass(frozen=True, eq=False)
class _ScaleModel:
    """Predicts the usual size of a row's residual, up to a constant factor."""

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
    scale_model: _ScaleModel
    skew: float
    centres: np.ndarray  # of the bands of the predictions
    reaches: np.ndarray  # (bands, LEVELS): how many scales hold that fraction of the rows
    independent_rows: float  # how many the calibration rows are worth
    coverage: list[Coverage] = field(default_factory=list)
    below: list[float] = field(default_factory=list)  # by quantile, the fraction of rows under it

    def interval(self, X: Matrix, predicted: np.ndarray, level: float = USUAL_LEVEL) -> np.ndarray:
        """Return the lower and the upper end for each row, around its point prediction."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise AutostackError(
                f"An interval's coverage is between 0 and 1, such as 0.9, not {level!r}."
            )
        return self._ends(predicted, self.scale_model(X.values, predicted), level)

    def _ends(self, predicted: np.ndarray, scale: np.ndarray, level: float) -> np.ndarray:
        """Return the ends for known scales. The reach is interpolated between the bands."""
        asked = level * (1 + 1 / self.independent_rows)  # the conformal allowance for a new row
        by_band = [np.interp(asked, LEVELS, reaches) for reaches in self.reaches]
        reach = scale * np.interp(predicted, self.centres, by_band)
        lower = np.minimum(np.maximum(predicted - reach, min(self.objective.floor, 0)), predicted)
        return np.column_stack([lower, predicted + self.skew * reach])


def fit_uncertainty(rows: Rows, predicted: np.ndarray, objective: Objective) -> Uncertainty:
    """Calibrate intervals on a stack's predictions for rows that it did not train on."""
    kept = _calibration_rows(rows, predicted)
    rows, predicted = rows.take(kept), predicted[kept]
    below = np.average(rows.y[:, None] <= predicted, axis=0, weights=rows.weights)
    point = objective.point(predicted)

    scale_model, held, scale = _fit_scale_model(rows, point)
    rows, point = rows.take(held), point[held]
    residuals, weight = (rows.y - point) / scale, rows.weights
    skew = _best_skew(residuals, point, scale, weight, objective.floor)
    scores = np.maximum(-residuals, residuals / skew)
    bands = _bands(point, weight, int(np.clip(len(point) // ROWS_PER_BAND, 1, MAX_BANDS)))
    fitted = Uncertainty(
        objective,
        scale_model,
        skew,
        centres=np.array([np.median(point[band]) for band in bands]),
        reaches=np.array([weighted_quantiles(scores[b], LEVELS, weight[b]) for b in bands]),
        independent_rows=_independent_rows(scores, weight, rows.groups) / len(bands),
    )
    coverage = [
        _coverage(level, fitted._ends(point, scale, level), rows.y, point, weight)
        for level in REPORTED_LEVELS
    ]
    return replace(fitted, coverage=coverage, below=below[: len(objective.quantiles)].tolist())


def stack_uncertainty(
    stack: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
) -> Uncertainty:
    """Calibrate intervals for a stack that has just been fitted with these arguments."""
    held, predicted = stack.held_out_output(X)
    encoded, y = stack.encoder_.transform(X), np.ravel(y).astype(float)
    rows = Rows.checked(encoded, y, sample_weight, groups, order).take(held)
    return fit_uncertainty(rows, predicted, stack.meta_model_.layout.objective)


def _calibration_rows(rows: Rows, predicted: np.ndarray) -> np.ndarray:
    """Choose the rows with a prediction and some weight. Of too many, sample the latest."""
    kept = np.flatnonzero(np.isfinite(predicted).all(axis=1) & (rows.weights > 0))
    if len(kept) <= MAX_ROWS:
        return kept
    if rows.order is not None:
        latest = kept[np.argsort(rows.order[kept], kind="stable")]
        kept = np.sort(latest[-max(MAX_ROWS, len(kept) // 2) :])
    return kept[sample(np.zeros(len(kept)), MAX_ROWS, seed=0)]


def _fit_scale_model(rows: Rows, point: np.ndarray) -> tuple[_ScaleModel, np.ndarray, np.ndarray]:
    """Fit a booster for the size of the residuals on each half of the rows.

    Return the model, the positions of the rows that some booster did not train on, and the scales
    that it gives them. In time order those are the later half.
    """
    import lightgbm

    sizes, splits = np.abs(rows.y - point), halves(rows)
    if len(point) < ROWS_TO_LEARN or not splits or not sizes.any():
        return _ScaleModel(np.arange(0), []), np.arange(len(point)), np.ones(len(point))
    # One outlier should not make its neighbours hard, nor a zero residual make them certain.
    sizes = np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.99))
    sizes = sizes / sizes.mean() + 0.02
    columns = _informative_columns(rows.X, sizes)
    features = np.column_stack([point, rows.X.values[:, columns]])
    categories = (1 + np.flatnonzero(rows.X.levels[columns])).tolist()
    # Rarer levels are not told apart, as some among many would seem hard by chance.
    parameters = {**BOOSTER, "cat_smooth": max(5, len(point) / 200)}
    boosters, scales = [], []
    for train, test in splits:
        weight = rows.weights[train] / rows.weights[train].mean()
        dataset = lightgbm.Dataset(
            features[train], sizes[train], weight=weight, categorical_feature=categories
        )
        boosters.append(lightgbm.train(parameters, dataset))
        scales.append(_ScaleModel(columns, boosters[-1:])(rows.X.values[test], point[test]))
    held = np.concatenate([test for _, test in splits])
    return _ScaleModel(columns, boosters), held, np.concatenate(scales)


def _informative_columns(X: Matrix, sizes: np.ndarray) -> np.ndarray:
    """Choose the columns between whose values or levels the residuals' sizes differ most."""
    values = X.values
    if values.shape[1] <= MAX_COLUMNS:
        return np.arange(values.shape[1])
    some = slice(None, None, 1 + values.size // 1_000_000)
    values, centred = np.nan_to_num(values[some], nan=-np.inf), sizes[some] - sizes[some].mean()
    evidence = np.zeros(values.shape[1])
    for cut in np.quantile(values[:500], [0.2, 0.5, 0.8], axis=0, method="lower"):
        above = values > cut
        count = above.sum(axis=0)
        evidence += (centred @ above) ** 2 / (count * (1 - count / len(values)) + 10)
    for column in np.flatnonzero(X.levels):  # codes have no order, so each level counts apart
        _, level, count = np.unique(values[:, column], return_inverse=True, return_counts=True)
        beyond_chance = np.bincount(level, centred) ** 2 - count * centred.var()
        evidence[column] += np.sum(beyond_chance / (count + 10))
    return np.sort(np.argsort(-evidence)[:MAX_COLUMNS])


def _best_skew(
    residuals: np.ndarray, point: np.ndarray, scale: np.ndarray, weight: np.ndarray, floor: float
) -> float:
    """Choose the skew that makes the intervals narrowest, given the scaled residuals."""

    def width(skew: float) -> float:
        scores = np.maximum(-residuals, residuals / skew)
        reach = scale * weighted_quantiles(scores, (USUAL_LEVEL,), weight)
        return weight @ (skew * reach + np.minimum(reach, point - floor))

    if len(residuals) < ROWS_TO_LEARN:
        return 1.0
    best = float(min(SKEWS, key=width))
    return best if width(best) < SKEW_GAIN * width(1.0) else 1.0


def _bands(point: np.ndarray, weight: np.ndarray, count: int) -> list[np.ndarray]:
    """Divide the rows into at most `count` bands of the predictions, of equal weight."""
    band = np.searchsorted(weighted_quantiles(point, np.arange(1, count) / count, weight), point)
    return [np.flatnonzero(band == number) for number in np.unique(band)]


def _independent_rows(scores: np.ndarray, weight: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the effective number of calibration rows.

    Uneven weights lower it, by Kish's formula. So do groups whose rows fall outside an interval
    together, by the cluster-robust variance of the coverage.
    """
    fractions = weight / weight.sum()
    count = 1 / (fractions @ fractions)
    inside = scores <= weighted_quantiles(scores, (0.5,), weight)
    if groups is None or inside.all():
        return count
    rate = fractions @ inside
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], fractions * (inside - rate))
    return min(count, rate * (1 - rate) / max(by_group @ by_group, 1e-12))


def _coverage(
    level: float, ends: np.ndarray, y: np.ndarray, point: np.ndarray, weight: np.ndarray
) -> Coverage:
    """Measure how often these intervals hold the target, and how wide they are."""
    inside = (ends[:, 0] <= y) & (y <= ends[:, 1])
    fifths = np.array_split(np.argsort(point, kind="stable"), min(5, len(point)))
    return Coverage(
        level,
        float(np.average(inside, weights=weight)),
        float(np.average(ends[:, 1] - ends[:, 0], weights=weight)),
        [float(np.average(inside[fifth], weights=weight[fifth])) for fifth in fifths],
    )
