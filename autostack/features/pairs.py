"""What a combination of two values, such as a month and a day, says: its mean target and count."""

from itertools import combinations_with_replacement

import numpy as np

from autostack.features.categories import TargetMeans
from autostack.features.labels import CodedRows
from autostack.features.usefulness import SAMPLE_ROWS, categories_as_numbers, split_gains

PARENTS = 8  # how many of the most useful columns are paired with each other
PICKING_ROWS = 20_000  # more than a booster needs to rank pairs, as their means need rows too
# For a number to count as a category. It does not grow with the rows, or a refit would pair
# columns that the scored fits did not.
FEW_VALUES = 64


class Pairs:
    """Picks `count` pairs by their use to a quick booster. A column may pair with itself.

    Numbers with many values are cut into `bins` quantiles, or left out if that is 0.
    """

    def __init__(self, count: int, bins: int) -> None:
        self.count, self.bins = count, bins

    def fit_transform(self, rows: CodedRows, levels: np.ndarray) -> np.ndarray:
        """Encode the training rows so that none sees its own label, group or future."""
        sample = rows.sample(PICKING_ROWS)
        singles = sample.on(categories_as_numbers(sample, levels)).sample(SAMPLE_ROWS)

        self.cells: dict[int, Values | _Quantiles] = {}
        for column in np.argsort(-split_gains(singles), kind="stable"):
            own = rows.X[:, column]
            if levels[column] or has_few_values(own):
                self.cells[column] = Values(own)
            elif self.bins:
                self.cells[column] = _Quantiles(own, self.bins)
            if len(self.cells) == PARENTS:
                break
        self.pairs = list(combinations_with_replacement(self.cells, 2))
        if len(self.pairs) > self.count:
            offered = sample.on(self._fit_means(sample)).sample(SAMPLE_ROWS).X
            gains = split_gains(singles.on(np.hstack([offered, singles.X])))
            by_pair = gains[: offered.shape[1]].reshape(len(self.pairs), -1).sum(axis=1)
            self.pairs = [self.pairs[i] for i in np.argsort(-by_pair, kind="stable")[: self.count]]
        return self._fit_means(rows)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self.means.transform(self._codes(self._keys(values)))

    def _fit_means(self, rows: CodedRows) -> np.ndarray:
        keys = self._keys(rows.X)
        self.seen = [Values(own) for own in keys]
        self.means = TargetMeans(np.array([seen.size for seen in self.seen], int), counts=True)
        return self.means.fit_transform(rows.on(self._codes(keys)))

    def _keys(self, values: np.ndarray) -> np.ndarray:
        """Per pair and row, one number for the two cells."""
        cell = {column: cells(values[:, column]) for column, cells in self.cells.items()}
        keys = [cell[a] * self.cells[b].size + cell[b] for a, b in self.pairs]
        return np.reshape(keys, (len(keys), len(values)))

    def _codes(self, keys: np.ndarray) -> np.ndarray:
        """Only combinations that training saw are numbered, so memory follows the rows."""
        codes = [seen(own) for seen, own in zip(self.seen, keys, strict=True)]
        return np.reshape(codes, keys.shape).T


class Values:
    """A cell for each value that training saw, a gap included, and a last one for any other."""

    def __init__(self, column: np.ndarray) -> None:
        self.known = np.unique(column)
        self.size = len(self.known) + 1

    def __call__(self, column: np.ndarray) -> np.ndarray:
        position = np.searchsorted(self.known, column)
        nearest = self.known.take(position, mode="clip")
        same = (nearest == column) | (np.isnan(nearest) & np.isnan(column))
        return np.where(same, position, len(self.known))


class _Quantiles:
    """A cell for each quantile, and a last one for gaps, which sort after infinity."""

    def __init__(self, column: np.ndarray, bins: int) -> None:
        inner = np.nanquantile(column, np.arange(1, bins) / bins, method="lower")
        self.tops = np.append(np.unique(inner), np.inf)
        self.size = len(self.tops) + 1

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.tops, column)


def has_few_values(column: np.ndarray) -> bool:
    """Whether a numeric column has few enough values for each to have a mean target."""
    return len(np.unique(column[:: len(column) // SAMPLE_ROWS + 1])) <= FEW_VALUES
