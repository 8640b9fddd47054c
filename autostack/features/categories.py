"""Steps that turn categories into numbers, and whole numbers that are names into categories."""

import numpy as np

from autostack.features.rows import RANKING_ROWS, CodedRows

MAX_INDICATORS = 32  # a dense category with more levels gets target means instead
PRIOR_ROWS = 10  # how many rows' worth of the overall mean each level starts with
MEAN_FOLDS = 8  # so that a training row's means come from nearly as many rows as a new row's
# A number with no more values counts as a category. The limit does not grow with the rows, or a
# final fit would pair columns that the scored fits did not.
FEW_VALUES = 64

# What it takes for whole numbers to count as names.
TESTED_ROWS = 30_000
MIN_EVIDENCE = 3.0  # in standard errors
MIN_EFFECT = 0.05  # of the target's variance; a weaker category is mostly noise to deep trees
MAX_VALUE_WEIGHT = 10  # in rows, so that a few common values cannot decide alone


def has_few_values(column: np.ndarray) -> bool:
    """Tell whether a numeric column has few enough values for each to have a mean target."""
    return len(np.unique(column[:: len(column) // RANKING_ROWS + 1])) <= FEW_VALUES


class ValueCodes:
    """Give a code to each value that training saw, NaN included, and a last one to any other."""

    def __init__(self, column: np.ndarray) -> None:
        self.known = np.unique(column)
        self.size = len(self.known) + 1

    def __call__(self, column: np.ndarray) -> np.ndarray:
        position = np.searchsorted(self.known, column)
        nearest = self.known.take(position, mode="clip")
        same = (nearest == column) | (np.isnan(nearest) & np.isnan(column))
        return np.where(same, position, len(self.known))


class _LevelIndex:
    """Number the levels of several columns in one sequence, so that one lookup serves them all.

    A missing value is one more level of its column.
    """

    def __init__(self, levels: np.ndarray) -> None:
        self.levels = levels
        self.starts = np.cumsum(levels + 1) - (levels + 1)
        self.size = int((levels + 1).sum())

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(codes), self.levels, codes).astype(np.intp) + self.starts


class OneHot:
    """Make an indicator for each of a column's commonest levels, and only one for two levels.

    A level with a single training row gets none. `columns` has each indicator's column and level.
    """

    def __init__(self, codes: np.ndarray, levels: np.ndarray) -> None:
        self.index = _LevelIndex(levels)
        counts = np.bincount(self.index(codes).ravel(), minlength=self.index.size)
        self.columns: list[tuple[int, int]] = []
        for column, (start, size) in enumerate(zip(self.index.starts, levels + 1, strict=True)):
            own = counts[start : start + size]
            commonest = np.argsort(-own, kind="stable")[:MAX_INDICATORS]
            kept = commonest[own[commonest] > 1]
            if len(kept) <= 2:
                kept = kept[1:]
            self.columns += [(column, int(level)) for level in kept]
        # Levels without an indicator are written to one more column, which is then cut off.
        self.position = np.full(self.index.size, len(self.columns))
        for position, (column, level) in enumerate(self.columns):
            self.position[self.index.starts[column] + level] = position

    def transform(self, codes: np.ndarray) -> np.ndarray:
        """Return the indicators of these rows' codes."""
        indicators = np.zeros((len(codes), len(self.columns) + 1), np.float32)
        np.put_along_axis(indicators, self.position[self.index(codes)], 1, axis=1)
        return indicators[:, :-1]


class TargetMeans:
    """Replace each level by its mean target, shrunk towards the overall mean.

    A category gives a column for each column of the target, and with `counts` one more for the
    logarithm of the level's size.
    """

    def __init__(self, levels: np.ndarray, counts: bool = False) -> None:
        self.index, self.counts = _LevelIndex(levels), counts

    def fit_transform(self, rows: CodedRows) -> np.ndarray:
        """Encode the training rows' codes so that none sees its own label, group or future."""
        weight, level = rows.weights, self.index(rows.X)
        centred = rows.centred_columns() * weight[:, None]
        self.means = self._means(level, centred, weight, 1.0)
        if not level.size:
            return np.empty((len(level), 0), np.float32)

        encoded = np.empty((*level.shape, self.means.shape[1]), np.float32)
        for known, held in rows.splits(MEAN_FOLDS):
            share = known.mean() if known.any() else 1.0
            means = self._means(level[known], centred[known], weight[known], share)
            encoded[held] = means[level[held]]
        return encoded.reshape(len(level), -1)

    def transform(self, codes: np.ndarray) -> np.ndarray:
        """Encode new rows' codes, by the means of all the training rows."""
        width = codes.shape[1] * self.means.shape[1]
        return self.means[self.index(codes)].reshape(len(codes), width)

    def _means(
        self, level: np.ndarray, weighted: np.ndarray, weight: np.ndarray, share: float
    ) -> np.ndarray:
        """Compute a row for each level, from rows that are that `share` of the training rows."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(level.ravel(), values.repeat(level.shape[1]), self.index.size)

        sizes = total(weight)
        columns = [total(column) / (sizes + PRIOR_ROWS) for column in weighted.T]
        if self.counts:
            columns.append(np.log1p(sizes / share))
        return np.column_stack(columns).astype(np.float32)


class Codes:
    """Add a category for each column of whole numbers that are names, such as a shop's number.

    Such a column has over 64 repeated values, and each value has an effect of its own: rows that
    share one agree on the target twice as well as rows with neighbouring values, and the
    difference is clear and at least 5% of the target's variance. The number stays too, as its
    order may also matter. `levels` has the level counts of the widened table.
    """

    def __init__(self, rows: CodedRows, levels: np.ndarray) -> None:
        sample = rows.X[:: len(rows.y) // RANKING_ROWS + 1]
        spans = np.fmax.reduce(sample) - np.fmin.reduce(sample)
        varied = np.flatnonzero((levels == 0) & (spans > FEW_VALUES))
        whole = varied[~(sample[:, varied] % 1 > 0).any(axis=0)].tolist()
        tested = _independent_rows(rows)
        tested = tested[:: len(tested) // TESTED_ROWS + 1]
        targets = rows.centred_columns()[tested]
        named = [column for column in whole if _are_names(rows.X[tested, column], targets)]
        self.columns = {column: ValueCodes(rows.X[:, column]) for column in named}
        self.levels = np.array([*levels, *(codes.size for codes in self.columns.values())], int)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the given columns, followed by the new categories."""
        added = [codes(values[:, column]) for column, codes in self.columns.items()]
        return np.column_stack([values, *added])


def _independent_rows(rows: CodedRows) -> np.ndarray:
    """Pick one row of each group, since a group's rows would agree whatever the column meant."""
    weighted = np.flatnonzero(rows.weights)
    if rows.groups is None or rows.order is not None:  # in time order, groups come again
        return weighted
    return weighted[np.unique(rows.groups[weighted], return_index=True)[1]]


def _are_names(column: np.ndarray, targets: np.ndarray) -> bool:
    """Tell whether rows agree on the target twice as well within a value as with the next one.

    Agreement is the mean product of two rows' centred targets.
    """
    _, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
    repeated = sizes > 1
    if repeated.sum() <= FEW_VALUES:
        return False

    def total(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(level, own) for own in values.T])[repeated]

    sums, squares, sizes = total(targets), total(targets**2), sizes[repeated]
    within = (sums**2 - squares).sum(axis=1) / (sizes * (sizes - 1))
    means = sums / sizes[:, None]
    between = (means[:-1] * means[1:]).sum(axis=1)
    excess = (within[:-1] + within[1:]) / 2 - between
    weight = np.minimum(np.minimum(sizes[:-1], sizes[1:]), MAX_VALUE_WEIGHT)
    is_clear = weight @ excess > MIN_EVIDENCE * np.linalg.norm(weight * (excess - excess.mean()))
    least = max(weight @ between, MIN_EFFECT * weight.sum() * targets.var(axis=0).sum())
    return bool(is_clear and weight @ excess > least)
