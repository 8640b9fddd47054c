"""A linear trend in time, which lets any learner predict past the last date that it saw.

The trend is followed for up to three times the span of the training rows, and then stays level.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from autostack.features.interactions import most_useful
from autostack.features.numbers import Filler, Scaler
from autostack.features.recipe import log_offset
from autostack.features.rows import CodedRows
from autostack.table.matrix import Matrix
from autostack.validation.folds import assign_folds
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

MIN_MOMENTS = 6  # fewer cannot tell a trend from chance
TESTED_MOMENTS = 1_000  # enough to see whether a column rises with the order
SAMPLE_ROWS = 20_000
MAX_COLUMNS = 30  # whose effects are kept apart from the trend's
MAX_EFFECTS = 12  # a number with no more values, such as a month, gets an effect for each
TIME_SCALE = 20  # a training span in a logistic regression, whose other columns span about 1 to 5
PERIODS = 16  # enough steps to show how far the level wanders, and few enough to average out noise
CHANCE_RISE = 2.0  # in standard errors; few random walks rise or fall further
MAX_RATE_RATIO = 1.5  # of a growth rate to that of the last third, which is noisier
MAX_HORIZON = 3  # the trend stops after this many training spans, or growth would explode


def find_time_column(X: Matrix, order: np.ndarray) -> int | None:
    """Find the numeric column that tells a row's time: the one that rises most often with `order`.

    A column that ever falls does not count. The column is found by its values, so it makes no
    difference whether the order was given by name or as an array.
    """
    first_rows = np.unique(order, return_index=True)[1]
    changes = np.diff(X.values[first_rows[:: len(first_rows) // TESTED_MOMENTS + 1]], axis=0)
    rises = (changes > 0).sum(axis=0)
    rises[(X.levels > 0) | (changes < 0).any(axis=0)] = 0
    # A counter that rises at every moment is better than a year, and a flag is no time at all.
    if rises.max(initial=0) < min(MIN_MOMENTS - 1, max(len(changes), 1)):
        return None
    return int(rises.argmax())


class Trend:
    """The drift of the target over time, apart from what the other columns explain.

    Trees stay level past their last date, and networks and kernels do anything. So every learner
    is shown a later date as the last date of its training rows, and the trend supplies the rest:

    - In a regression the trend is taken out of the target before the fit, and put back into the
      predictions. It is additive or multiplicative, whichever fits the training rows better.
    - In a classification the learner sees the labels as they are, and past the last date the
      trend moves each class's log-odds.

    A random walk also has a slope, which says nothing of its future. The slope is therefore shrunk
    by how much the level wanders about the line, to zero if wandering explains the whole rise.
    Nor may it exceed the slope of the later half of the rows, so that growth that has ended is
    not carried on.

    If no column tells the time, as may be when the order is an array, the order's ranks do in
    training, and new rows are predicted at the level of the last moment.
    """

    def __init__(self, rows: Rows, objective: Objective, seed: int) -> None:
        assert rows.order is not None
        self.objective = objective
        self.column = find_time_column(rows.X, rows.order)
        time = self._training_time(rows)
        self.first, self.last = np.nanmin(time), np.nanmax(time)
        self.slopes = np.zeros(objective.n_classes or 1)  # per training span
        self.is_multiplicative = False
        if len(np.unique(time[~np.isnan(time)])) >= MIN_MOMENTS:
            coded = CodedRows(**vars(rows), n_classes=objective.n_classes, seed=seed)
            self._fit_slopes(replace(coded, order=self._position(time)).sample(SAMPLE_ROWS))
        if self.column is not None and rows.X.directions:
            rise = self.slopes[1] - self.slopes[0] if objective.n_classes else self.slopes[0]
            if rise * rows.X.directions[self.column] < 0:  # the user has ruled such a trend out
                self.slopes[:] = 0

    def remove(self, rows: Rows) -> Rows:
        """Take the trend out of the target of the training rows, if that is a number."""
        if self.objective.n_classes:
            return rows
        deficit = self._deficit(self._position(self._training_time(rows)))
        if self.is_multiplicative:
            return replace(rows, y=rows.y * np.exp(deficit))
        return replace(rows, y=rows.y + deficit)

    def hold(self, X: Matrix) -> Matrix:
        """Return the table as the learner should see it, with no time past the last one."""
        if self.column is None or not (X.values[:, self.column] > self.last).any():
            return X
        key = Trend, self.column, self.last
        if key not in X.cache:  # members that share the table can then share its encodings
            values = X.values.copy()
            values[:, self.column] = np.minimum(values[:, self.column], self.last)
            X.cache[key] = replace(X, values=values)
        return X.cache[key]

    def restore(self, predicted: np.ndarray, X: Matrix) -> np.ndarray:
        """Put the trend into a learner's predictions for the rows of X."""
        if not self.slopes.any():
            return predicted
        time = np.full(len(X), self.last) if self.column is None else X.values[:, self.column]
        position = self._position(time)[:, None]
        if self.objective.n_classes:
            moved = predicted * softmax(np.maximum(position - 1, 0) * self.slopes, axis=1) + 1e-12
            return moved / moved.sum(axis=1, keepdims=True)
        if self.is_multiplicative:
            predicted = predicted * np.exp(-self._deficit(position))
        else:
            predicted = predicted - self._deficit(position)
        return np.maximum(predicted, self.objective.floor)

    def _training_time(self, rows: Rows) -> np.ndarray:
        if self.column is None:
            return np.unique(np.asarray(rows.order), return_inverse=True)[1].astype(float)
        return rows.X.values[:, self.column]

    def _position(self, time: np.ndarray) -> np.ndarray:
        """Scale times so that training runs from 0 to 1. A missing time counts as the last."""
        position = (time - self.first) / (self.last - self.first or 1.0)
        return np.clip(np.nan_to_num(position, nan=1.0), -MAX_HORIZON, 1 + MAX_HORIZON)

    def _deficit(self, position: np.ndarray) -> np.ndarray:
        """Return how far the trend is below its highest point in training.

        Raising the target to that point keeps a positive target positive.
        """
        return max(self.slopes[0], 0) - self.slopes[0] * position

    def _fit_slopes(self, rows: CodedRows) -> None:
        """Fit the slopes on a sample whose `order` holds the rows' positions in time."""
        effects = _effects(rows, self.column)
        if rows.n_classes:
            if np.ptp(rows.y):
                self.slopes[np.unique(rows.y)] = _shrink(rows, *_regress_classes(rows, effects))
            return

        slopes, residuals = _regress(rows, effects, rows.y[:, None])
        self.slopes = _shrink(rows, slopes, residuals)
        # Zeros have no logarithm, so they allow growth by a factor only where the loss implies it.
        on_log_scale = self.objective.log1p or self.objective.variance_power
        if rows.y.min() <= 0 and not (on_log_scale and rows.y.any()):
            return
        shifted = rows.y[:, None] + log_offset(rows.y)
        log_slopes, log_residuals = _regress(rows, effects, np.log(shifted))
        misfit = shifted * -np.expm1(-log_residuals)
        if on_log_scale or np.mean(misfit**2) < np.mean(residuals**2):
            # A rate that is too high explodes, so the latest rows alone must also bear it out.
            recent = np.asarray(rows.order) >= np.quantile(np.asarray(rows.order), 2 / 3)
            recent_slopes, _ = _regress(rows.take(recent), effects[recent], np.log(shifted[recent]))
            highest = MAX_RATE_RATIO * np.maximum(recent_slopes, 0)
            self.slopes = np.minimum(_shrink(rows, log_slopes, log_residuals), highest)
            self.is_multiplicative = True


def _effects(rows: CodedRows, time_column: int | None) -> sparse.csr_matrix:
    """Encode the columns other than time for a linear model, and the groups too."""
    X = rows.X
    columns = np.setdiff1d(np.arange(X.shape[1]), X.embedded)
    columns = columns[columns != time_column]
    if len(columns) > MAX_COLUMNS:
        table = replace(rows, X=X.values[:, columns], order=None)
        columns = columns[most_useful(table, X.levels[columns], MAX_COLUMNS)]

    blocks = [_indicators(np.zeros(len(X)) if rows.groups is None else rows.groups)]
    for column in columns:
        values = X.values[:, column]
        if X.levels[column] or len(np.unique(values)) <= MAX_EFFECTS:
            blocks.append(_indicators(values))
        else:
            filled = Filler(values[:, None]).transform(values[:, None])[0]
            blocks.append(sparse.csr_matrix(Scaler(filled, "standard").transform(filled)))
    return sparse.hstack(blocks, format="csr", dtype=float)


def _indicators(values: np.ndarray) -> sparse.csr_matrix:
    codes = np.unique(values, return_inverse=True)[1]
    return sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _regress(
    rows: CodedRows, effects: sparse.csr_matrix, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each target on time and the effects, and return its slope and its residuals.

    The effects have a ridge penalty and time has none, so a column that merely rises with time,
    such as the year, takes nothing from the slope. By the Frisch-Waugh theorem, that slope follows
    from what the effects leave unexplained of the time and of the target.
    """
    from sklearn.linear_model import Ridge

    both = np.column_stack([np.asarray(rows.order), targets])
    ridge = Ridge(solver="sparse_cg", max_iter=100).fit(effects, both, rows.weights)
    time_left, targets_left = np.hsplit(both - ridge.predict(effects), [1])
    weighted_time = rows.weights * both[:, 0]
    slopes = weighted_time @ targets_left / (weighted_time @ time_left + 1e-12)
    return slopes, targets_left - time_left * slopes


def _regress_classes(rows: CodedRows, effects: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression, and return each present class's slope and residuals in logits."""
    from sklearn.linear_model import LogisticRegression

    # On a wider scale than the effects, time has a far lighter penalty.
    time = TIME_SCALE * (np.asarray(rows.order)[:, None] - 0.5)
    features = sparse.hstack([time, effects], format="csr")
    model = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-3)
    probabilities = model.fit(features, rows.y, rows.weights).predict_proba(features)
    variance = np.mean(probabilities * (1 - probabilities), axis=0)
    residuals = ((rows.y[:, None] == model.classes_) - probabilities) / (variance + 1e-9)
    slopes = TIME_SCALE * model.coef_[:, 0]
    if len(slopes) == 1:  # of two classes, scikit-learn gives only the second's
        slopes = np.append(0, slopes)
    return slopes, residuals


def _shrink(rows: CodedRows, slopes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Keep the part of each slope that is unlikely to be chance, and that has lasted.

    The squared steps between the mean residuals of consecutive periods add up to the variance of
    a random walk's whole rise, once the share that is due to independent noise is taken off.
    """
    time, weight = np.asarray(rows.order), rows.weights / rows.weights.mean()
    period = assign_folds(len(time), PERIODS, order=time)
    sizes = np.bincount(period, weight)
    levels = np.column_stack([np.bincount(period, weight * own) / sizes for own in residuals.T])
    noise = np.average((residuals - levels[period]) ** 2, axis=0, weights=weight)
    noisy_steps = (1 / sizes[1:] + 1 / sizes[:-1]).sum() * noise
    wandering = np.maximum((np.diff(levels, axis=0) ** 2).sum(axis=0) - noisy_steps, 0)
    variance = wandering + noise / (len(time) * time.var() + 1e-12)
    believed = 1 - CHANCE_RISE**2 * variance / (slopes**2 + 1e-300)

    later = time >= np.median(time)
    centred = time[later] - time[later].mean()
    later_slopes = slopes + centred @ residuals[later] / (centred @ centred + 1e-12)
    lasted = later_slopes * slopes / (slopes**2 + 1e-300)
    return slopes * np.clip(np.minimum(believed, lasted), 0, 1)
