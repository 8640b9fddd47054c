"""A fitted recipe, which turns a table's matrix into the array that a learner reads."""

from typing import Any

import numpy as np
from scipy import sparse

from autostack.features.categories import MAX_INDICATORS, Codes, OneHot, TargetMeans
from autostack.features.interactions import Crosses, Pairs, Projections, most_useful
from autostack.features.numbers import HUGE, Filler, Scaler, SparseScaler, Splines
from autostack.features.recipe import Recipe
from autostack.features.rows import RANKING_ROWS, CodedRows
from autostack.features.text import Embeddings, Words, digest
from autostack.table.matrix import Matrix

MAX_NATIVE_LEVELS = 250  # a booster has about so many bins for a column
MAX_DENSE_WORDS = 300  # for a learner that takes no sparse matrix
MAX_CACHED_BYTES = 2**28  # past about this, a large batch is encoded again for each member
BLOCK_CELLS = 500_000  # encoded at a time, so that the steps' copies stay small
STATISTICS_ROWS = 30_000  # enough for medians, quantiles and common levels


class Encoder:
    """Fit a recipe's steps on the training rows of one fit, and apply them to any rows.

    The table's columns are read as numbers, as target means or as codes. Crosses, target means,
    pairs and summaries of text then join the numbers, and the recipe's encoding decides how those
    are filled and scaled. The output is float32. Any words come first and any category codes
    last.

    Parameters
    ----------
    recipe : Recipe
        The switches.
    takes_sparse : bool, default=False
        Whether the output may be a CSR matrix, which it then is if the recipe asks for words.
    """

    n_increasing = 0  # as `MonotoneEncoder` describes

    def __init__(self, recipe: Recipe, takes_sparse: bool = False) -> None:
        self.recipe, self.takes_sparse = recipe, takes_sparse
        self.codes: Codes | None = None
        self.pairs: Pairs | None = None
        self.words: Words | None = None
        self.embeddings: Embeddings | None = None
        self.crosses: Crosses | None = None
        self.projections: Projections | None = None

    @property
    def native_levels(self) -> np.ndarray:
        """Return the level counts of the codes that a learner is to treat as categories."""
        return self.levels if self.recipe.encoding == "native" else np.zeros(0, int)

    def fit_transform(self, rows: CodedRows) -> Any:
        """Fit the steps, and encode the rows so that none sees its own label, group or future."""
        X, recipe = rows.X, self.recipe
        table, levels = rows.on(X.plain_values), X.plain_levels
        if recipe.codes:
            self.codes = Codes(table, levels)
            table, levels = rows.on(self.codes.transform(table.X)), self.codes.levels
        self._sort_columns(table, levels)
        derived = self._fit_derived(rows, table, levels)

        if recipe.crosses and len(self.numeric) > 1:
            sample, its_derived = _sample(table, derived, RANKING_ROWS)
            offered = np.hstack([self._numbers(sample.X, its_derived), sample.X[:, self.coded]])
            self.crosses = Crosses(sample.on(offered), len(self.numeric), recipe.crosses)
        if recipe.encoding != "native":
            self._fit_scaling(*_sample(table, derived, STATISTICS_ROWS))
        if recipe.encoding == "dense" and recipe.projections:
            sample, its_derived = _sample(table, derived, RANKING_ROWS)
            encoded = self._encode_block(sample.X, its_derived)
            self.projections = Projections(sample.on(encoded), recipe.projections)
        self.key = digest(self.__dict__)
        return self._encode(X, table.X, derived)

    def transform(self, X: Matrix) -> Any:
        """Encode new rows. Members whose encoders came out equal share one encoding of X."""
        if self.key in X.cache:
            return X.cache[self.key]
        values = X.plain_values if self.codes is None else self.codes.transform(X.plain_values)
        derived = [self.means.transform(values[:, self.averaged])]
        if self.pairs is not None:
            derived.append(self.pairs.transform(values))
        for text in filter(None, [self.words, self.embeddings]):
            derived += text.transform(X)
        encoded = self._encode(X, values, np.hstack(derived))
        if 4 * encoded.size * (len(X.cache) + 1) <= MAX_CACHED_BYTES:
            X.cache[self.key] = encoded
        return encoded

    @property
    def _n_words(self) -> int:
        return self.recipe.words if self.takes_sparse else min(self.recipe.words, MAX_DENSE_WORDS)

    def _sort_columns(self, table: CodedRows, levels: np.ndarray) -> None:
        """Sort the columns into those that are read as numbers, as target means and as codes."""
        recipe, kept = self.recipe, np.ones(len(levels), bool)
        if 0 < recipe.top_columns < len(levels):
            kept = most_useful(table, levels, recipe.top_columns)
        max_levels = MAX_INDICATORS if recipe.encoding == "dense" else MAX_NATIVE_LEVELS
        averaged = (levels > max_levels) & (not recipe.all_levels)
        averaged |= recipe.target_encode & (levels > 2)
        self.numeric = np.flatnonzero(kept & (levels == 0))
        self.averaged = np.flatnonzero(kept & averaged)
        self.coded = np.flatnonzero(kept & (levels > 0) & ~averaged)
        self.levels = levels[self.coded]

    def _fit_derived(self, rows: CodedRows, table: CodedRows, levels: np.ndarray) -> np.ndarray:
        """Fit the target means, the pairs and the summaries of text, and return their columns.

        These are computed apart from the rest, as training rows need their cross-fitted values.
        """
        self.means = TargetMeans(levels[self.averaged])
        derived = [self.means.fit_transform(table.on(table.X[:, self.averaged]))]
        if self.recipe.pairs and len(levels):
            self.pairs = Pairs(self.recipe.pairs, self.recipe.pair_bins)
            derived.append(self.pairs.fit_transform(table, levels))
        if rows.X.words is not None:
            self.words = Words()
            derived += self.words.fit_transform(rows, self.recipe)
        if rows.X.embedded:
            self.embeddings = Embeddings()
            derived += self.embeddings.fit_transform(rows, self.recipe)
        return np.hstack(derived)

    def _fit_scaling(self, sample: CodedRows, derived: np.ndarray) -> None:
        """Fit the filling of missing values, and the further steps of a dense encoding."""
        numbers = self._numbers(sample.X, derived)
        self.filler = Filler(numbers)
        if self.recipe.encoding == "dense":
            filled = self.filler.transform(numbers)[0]
            scaling = self.recipe.scaling
            self.scaler = SparseScaler(filled) if scaling == "sparse" else Scaler(filled, scaling)
            self.splines = Splines(self.scaler.transform(filled), self.recipe.splines)
            self.one_hot = OneHot(sample.X[:, self.coded], self.levels)

    def _encode(self, X: Matrix, values: np.ndarray, derived: np.ndarray) -> Any:
        """Encode the rows a block at a time, and put any words in front."""
        step = max(1, BLOCK_CELLS // (values.shape[1] + derived.shape[1] + 1))
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            block = self._encode_block(values[rows], derived[rows])
            if start == 0:
                encoded = np.empty((len(X), block.shape[1]), np.float32)
            encoded[rows] = block
        if self.words is None or not self.recipe.words:
            return encoded
        words = self.words.terms(X)[:, : self._n_words]
        if self.recipe.encoding != "dense":  # trees need only know that a word is there
            words = words.sign()
        if self.takes_sparse:
            return sparse.hstack([words, encoded], "csr", np.float32)
        return np.hstack([words.toarray(), encoded])

    def _numbers(self, values: np.ndarray, derived: np.ndarray) -> np.ndarray:
        """Return the table's numbers, their crosses and the derived columns."""
        numbers = values.take(self.numeric, axis=1)  # indexing would lay them out by column
        np.clip(numbers, -HUGE, HUGE, out=numbers)
        if self.crosses is not None:
            numbers = self.crosses.transform(numbers)
        return np.hstack([numbers, derived]) if derived.size else numbers

    def _encode_block(self, values: np.ndarray, derived: np.ndarray) -> np.ndarray:
        numbers, codes = self._numbers(values, derived), values[:, self.coded]
        if self.recipe.encoding == "native":
            blocks = [numbers, codes]
        elif self.recipe.encoding == "ordinal":
            blocks = [*self.filler.transform(numbers), np.nan_to_num(codes, nan=-1)]
        else:
            filled, flags = self.filler.transform(numbers)
            scaled = self.scaler.transform(filled)
            blocks = [scaled, self.splines.transform(scaled), flags, self.one_hot.transform(codes)]
        if not any(block.shape[1] for block in blocks):  # nothing varied in the training rows
            blocks.append(np.zeros((len(codes), 1)))
        encoded = np.hstack(blocks, dtype=np.float32)
        return encoded if self.projections is None else self.projections.transform(encoded)


def _sample(rows: CodedRows, derived: np.ndarray, size: int) -> tuple[CodedRows, np.ndarray]:
    """Draw at most `size` rows, and return them with their derived columns."""
    positions = rows.on(np.arange(len(derived)))
    if len(derived) > size:
        positions = positions.sample(size)
    return positions.on(rows.X[positions.X]), derived[positions.X]
