"""Steps that combine columns, and the quick booster that chooses which are worth combining."""

from dataclasses import replace
from itertools import combinations, combinations_with_replacement

import numpy as np

from autostack.features.categories import TargetMeans, ValueCodes, has_few_values
from autostack.features.numbers import HUGE
from autostack.features.rows import RANKING_ROWS, CodedRows

MAX_RANKING_CLASSES = 24  # each class takes a tree a round, so further ones are merged
OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# How many of the most useful columns are combined. The candidates grow with the square of this.
CROSSED_COLUMNS, PAIRED_COLUMNS = 7, 8
CROSSES_PER_COLUMN = 7  # when many crosses are asked for, they come from more columns
PAIR_RANKING_ROWS = 20_000  # more than a booster needs to rank pairs, as their means need rows too
PROJECTION_PENALTY = 10.0  # light for standardised columns, but enough for collinear ones

Cross = tuple[str, int, int]  # an operation and its two columns


def most_useful(rows: CodedRows, levels: np.ndarray, count: int) -> np.ndarray:
    """Return a mask of the `count` columns that are of most use to a quick booster."""
    sample = rows.sample(RANKING_ROWS)
    gains = _split_gains(sample.on(_categories_as_numbers(sample, levels)))
    return np.isin(np.arange(len(gains)), _best(gains, count))


def _best(gains: np.ndarray, count: int | None = None) -> np.ndarray:
    """Return the positions of the largest gains, the largest first."""
    return np.argsort(-gains, kind="stable")[:count]


def _split_gains(rows: CodedRows) -> np.ndarray:
    """Fit a small LightGBM, and return the total gain of each column's splits."""
    import lightgbm

    if rows.n_classes > MAX_RANKING_CLASSES:
        rows = replace(rows, y=rows.y % MAX_RANKING_CLASSES, n_classes=MAX_RANKING_CLASSES)
    params = {
        **rows.lightgbm_task(),
        "learning_rate": 0.25,
        "num_leaves": 8,
        "min_data_in_leaf": min(20, max(2, len(rows.y) // 10)),
        "feature_fraction": 0.4,
        "max_bin": 63,
        "force_col_wise": True,
        "seed": rows.seed,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(rows.X, rows.y, weight=rows.weights)
    rounds = max(4, 80 // max(rows.n_classes, 2))
    booster = lightgbm.train(params, data, rounds, keep_training_booster=True)
    return booster.feature_importance("gain")


def _categories_as_numbers(rows: CodedRows, levels: np.ndarray) -> np.ndarray:
    """Replace each category by one target mean, as a booster would underrate unordered codes."""
    numbers, coded = np.clip(rows.X, -HUGE, HUGE), levels > 0
    if coded.any():
        means = TargetMeans(levels[coded]).fit_transform(rows.on(rows.X[:, coded]))
        numbers[:, coded] = means.reshape(len(numbers), coded.sum(), -1)[:, :, 0]
    return numbers


class Crosses:
    """Add sums, differences, products and ratios of columns, which trees can only approximate.

    Half of the `count` crosses are the best among the most useful columns. The other half are a
    second generation, which may build on the first. Only the first `n_numbers` columns are
    crossed. The others compete with the crosses for the booster's splits.
    """

    def __init__(self, rows: CodedRows, n_numbers: int, count: int) -> None:
        numbers, others = np.hsplit(rows.X, [n_numbers])
        gains = _split_gains(rows)[:n_numbers]
        self.generations: list[list[Cross]] = []
        taken: list[Cross] = []
        n_parents = max(CROSSED_COLUMNS, count // CROSSES_PER_COLUMN)
        for _ in range(2):
            parents = combinations(sorted(_best(gains, n_parents).tolist()), 2)
            offered = [(sign, a, b) for a, b in parents for sign in OPERATIONS]
            offered = [cross for cross in offered if cross not in taken]
            if not offered:
                break
            crossed = _compute(offered, numbers)
            gains = _split_gains(rows.on(np.hstack([numbers, crossed, others])))
            old, new = np.split(gains[: len(gains) - others.shape[1]], [numbers.shape[1]])
            best = _best(new, max(1, count // 2))
            taken = [offered[position] for position in best]
            self.generations.append(taken)
            numbers, gains = np.hstack([numbers, crossed[:, best]]), np.append(old, new[best])

    def transform(self, numbers: np.ndarray) -> np.ndarray:
        """Return the given columns, followed by their crosses."""
        for generation in self.generations:
            numbers = np.hstack([numbers, _compute(generation, numbers)])
        return numbers


def _compute(crosses: list[Cross], numbers: np.ndarray) -> np.ndarray:
    """Compute the crosses. A division by zero or an overflow gives a missing value."""
    with np.errstate(all="ignore"):
        columns = [OPERATIONS[sign](numbers[:, a], numbers[:, b]) for sign, a, b in crosses]
    crossed = np.column_stack(columns)
    return np.where(np.abs(crossed) < HUGE, crossed, np.nan)


class Pairs:
    """Add the mean target and the count of combinations of two values, such as a month and a day.

    The `count` pairs are the best among the most useful columns, and a column may pair with
    itself. Numbers with many values are cut into `bins` quantiles, or left out if that is 0.
    """

    def __init__(self, count: int, bins: int) -> None:
        self.count, self.bins = count, bins

    def fit_transform(self, rows: CodedRows, levels: np.ndarray) -> np.ndarray:
        """Choose the pairs, and encode the rows so that none sees its label, group or future."""
        sample = rows.sample(PAIR_RANKING_ROWS)
        singles = sample.on(_categories_as_numbers(sample, levels)).sample(RANKING_ROWS)

        self.coders: dict[int, ValueCodes | _QuantileCodes] = {}
        for column in _best(_split_gains(singles)):
            values = rows.X[:, column]
            if levels[column] or has_few_values(values):
                self.coders[column] = ValueCodes(values)
            elif self.bins:
                self.coders[column] = _QuantileCodes(values, self.bins)
            if len(self.coders) == PAIRED_COLUMNS:
                break
        self.pairs = list(combinations_with_replacement(self.coders, 2))
        if len(self.pairs) > self.count:
            offered = sample.on(self._fit_means(sample)).sample(RANKING_ROWS).X
            gains = _split_gains(singles.on(np.hstack([offered, singles.X])))
            by_pair = gains[: offered.shape[1]].reshape(len(self.pairs), -1).sum(axis=1)
            self.pairs = [self.pairs[position] for position in _best(by_pair, self.count)]
        return self._fit_means(rows)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Encode new rows. A combination that training never saw gives zeros."""
        return self.means.transform(self._codes(self._keys(values)))

    def _fit_means(self, rows: CodedRows) -> np.ndarray:
        keys = self._keys(rows.X)
        self.seen = [ValueCodes(own) for own in keys]
        self.means = TargetMeans(np.array([seen.size for seen in self.seen], int), counts=True)
        return self.means.fit_transform(rows.on(self._codes(keys)))

    def _keys(self, values: np.ndarray) -> np.ndarray:
        """Combine the two codes of each pair into one number, by pair and row."""
        codes = {column: coder(values[:, column]) for column, coder in self.coders.items()}
        keys = [codes[a] * self.coders[b].size + codes[b] for a, b in self.pairs]
        return np.reshape(keys, (len(keys), len(values)))

    def _codes(self, keys: np.ndarray) -> np.ndarray:
        """Number only the combinations that training saw, so that memory follows the rows."""
        codes = [seen(own) for seen, own in zip(self.seen, keys, strict=True)]
        return np.reshape(codes, keys.shape).T


class _QuantileCodes:
    """Give a code to each quantile of a column, and a last one to NaN, which sorts after all."""

    def __init__(self, column: np.ndarray, bins: int) -> None:
        inner = np.nanquantile(column, np.arange(1, bins) / bins, method="lower")
        self.upper_ends = np.append(np.unique(inner), np.inf)
        self.size = len(self.upper_ends) + 1

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.upper_ends, column)


class Projections:
    """Add slanted directions through the columns, along which a tree cannot otherwise cut.

    They are a ridge regression's scores, and the first `count` principal components.
    """

    def __init__(self, rows: CodedRows, count: int) -> None:
        from sklearn.linear_model import Ridge
        from sklearn.utils.extmath import randomized_svd

        centred = rows.X.astype(float) - rows.X.mean(axis=0)
        ridge = Ridge(PROJECTION_PENALTY).fit(centred, rows.centred_columns(), rows.sample_weight)
        components = randomized_svd(centred, min(count, *centred.shape), random_state=0)[2]
        self.directions = np.vstack([ridge.coef_, components]).T

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the projections, followed by the given columns."""
        return np.hstack([X @ self.directions, X], dtype=np.float32)
