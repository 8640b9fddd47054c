"""What a combination of two values, such as a month and a day, says: its mean target and count."""

from itertools import combinations_with_replacement

import numpy as np

from autostack.features.categories import TargetMeans
from autostack.features.labels import Labels
from autostack.features.usefulness import sample_rows, split_gains

PARENTS = 8  # how many of the most useful columns are paired with each other
FEW_VALUES, MANY_VALUES, ROWS_PER_VALUE = 12, 128, 30  # for a number to count as a category


class Pairs:
    """Picks `count` pairs by their use to a quick booster. A column may pair with itself.

    Numbers with many values are cut into `bins` quantiles, or left out if that is 0.
    """

    def __init__(self, count: int, bins: int) -> None:
        self.count, self.bins = count, bins

    def fit_transform(self, values: np.ndarray, levels: np.ndarray, labels: Labels) -> np.ndarray:
        """Encode the training rows so that none sees its own label, group or future."""
        rows = sample_rows(len(values))
        singles = _categories_as_numbers(values, levels, labels)[rows]
        self.edges: dict[int, np.ndarray] = {}
        for column in np.argsort(-split_gains(singles, labels, rows), kind="stable").tolist():
            if len(edges := self._edges(values[:, column], bool(levels[column]))) > 1:
                self.edges[column] = edges
            if len(self.edges) == PARENTS:
                break
        self.pairs = list(combinations_with_replacement(self.edges, 2))
        encoded = self._fit_pairs(values, labels)
        if len(self.pairs) <= self.count:
            return encoded
        gains = split_gains(np.hstack([encoded[rows], singles]), labels, rows)[: encoded.shape[1]]
        best = np.argsort(-gains.reshape(len(self.pairs), -1).sum(axis=1), kind="stable")
        self.pairs = [self.pairs[position] for position in best[: self.count]]
        return self._fit_pairs(values, labels)

    def transform(self, values: np.ndarray) -> np.ndarray:
        codes, counts = self._look_up(self._keys(values))
        return _by_pair(self.means.transform(codes), counts)

    def _edges(self, column: np.ndarray, is_category: bool) -> np.ndarray:
        """The highest value of each of the column's cells. Gaps sort last, into their own."""
        if is_category or has_few_values(column):
            return np.unique(column)
        if not self.bins:
            return column[:0]
        inner = np.nanquantile(column, np.arange(1, self.bins) / self.bins, method="lower")
        return np.append(np.unique(inner), np.inf)

    def _fit_pairs(self, values: np.ndarray, labels: Labels) -> np.ndarray:
        keys = self._keys(values)
        self.seen = [np.unique(own, return_counts=True) for own in keys]
        self.means = TargetMeans(np.array([len(known) for known, _ in self.seen], int))
        codes, counts = self._look_up(keys)
        return _by_pair(self.means.fit_transform(codes, labels), counts - 1)  # less the row itself

    def _keys(self, values: np.ndarray) -> np.ndarray:
        """Per pair and row, one number for the two cells."""
        cells = {column: _cells(edges, values[:, column]) for column, edges in self.edges.items()}
        keys = [cells[a] * (len(self.edges[b]) + 1) + cells[b] for a, b in self.pairs]
        return np.reshape(keys, (len(keys), len(values)))

    def _look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes and counts. Only combinations that training saw have a code, to save memory."""
        codes, counts = np.empty((2, *keys.shape))
        for pair, (own, (known, sizes)) in enumerate(zip(keys, self.seen, strict=True)):
            position = np.minimum(np.searchsorted(known, own), len(known) - 1)
            found = known[position] == own
            codes[pair], counts[pair] = np.where(found, position, np.nan), sizes[position] * found
        return codes.T, counts.T


def has_few_values(column: np.ndarray) -> bool:
    """Whether a numeric column's values recur often enough for each to have a mean target."""
    most = np.clip(len(column) // ROWS_PER_VALUE, FEW_VALUES, MANY_VALUES)
    return bool(len(np.unique(column[sample_rows(len(column))])) <= most)


def _by_pair(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each pair's means, followed by its count."""
    if not counts.shape[1]:
        return means
    blocks = [means.reshape(*counts.shape, -1), np.log1p(counts)[:, :, None]]
    return np.concatenate(blocks, axis=2, dtype=np.float32).reshape(len(counts), -1)


def _cells(edges: np.ndarray, column: np.ndarray) -> np.ndarray:
    """A value that is no edge of a column of distinct values is new, and gets a spare cell."""
    cells = np.searchsorted(edges, column)
    if np.isposinf(edges[-1]):
        return cells
    return np.where(edges.take(cells, mode="clip") > column, len(edges), cells)


def _categories_as_numbers(values: np.ndarray, levels: np.ndarray, labels: Labels) -> np.ndarray:
    """Codes have no order, so a booster would underrate them."""
    numbers, coded = np.clip(values, -1e30, 1e30), levels > 0
    if coded.any():
        means = TargetMeans(levels[coded]).fit_transform(values[:, coded], labels)
        numbers[:, coded] = means[:, :: means.shape[1] // coded.sum()]
    return numbers
