"""A recipe, fitted: from a table to the array that a learner reads."""

from typing import Any

import numpy as np
from scipy import sparse

from autostack.features.categories import MAX_INDICATORS, OneHot, TargetMeans
from autostack.features.codes import Codes
from autostack.features.crosses import Crosses
from autostack.features.labels import CodedRows
from autostack.features.numbers import Filler, Scaler, SparseScaler, Splines
from autostack.features.pairs import Pairs
from autostack.features.projections import Projections
from autostack.features.reading import Embeddings, Words, digest
from autostack.features.recipe import Recipe
from autostack.features.usefulness import SAMPLE_ROWS, most_useful
from autostack.table.matrix import Matrix

MAX_NATIVE_LEVELS = 250
MAX_DENSE_WORDS = 300  # for a learner that takes no sparse matrix
MAX_CACHED_BYTES = 2**28  # about; past it, a large batch is encoded again for each member
BLOCK_CELLS = 500_000  # encoded at a time, so that the steps' copies stay small
STATISTICS_ROWS = 30_000  # enough for medians, quantiles and common levels


class Encoder:
    """Its output has any words first, then the numbers, and any category codes last."""

    def __init__(self, recipe: Recipe, takes_sparse: bool = False) -> None:
        self.recipe, self.takes_sparse = recipe, takes_sparse
        self.text: Words | None = None
        self.embeddings: Embeddings | None = None
        self.codes: Codes | None = None
        self.crosses: Crosses | None = None
        self.pairs: Pairs | None = None
        self.projections: Projections | None = None

    @property
    def native_levels(self) -> np.ndarray:
        """The level counts of the codes that a learner is to treat as categories."""
        return self.levels if self.recipe.encoding == "native" else np.zeros(0, int)

    def fit_transform(self, rows: CodedRows) -> Any:
        X, recipe = rows.X, self.recipe
        table, levels = rows.on(X.plain_values), X.plain_levels
        if recipe.codes:
            self.codes = Codes(table, levels)
            table, levels = rows.on(self.codes.transform(table.X)), self.codes.levels
        self._sort_columns(table, levels)

        derived = self._fit_derived(table, levels)
        if X.words is not None:
            self.text = Words()
            derived = np.hstack([derived, *self.text.fit_transform(rows, recipe)])
        if X.embedded:
            self.embeddings = Embeddings()
            derived = np.hstack([derived, *self.embeddings.fit_transform(rows, recipe)])
        if recipe.crosses and len(self.numeric) > 1:
            values, others = self._sample(table, derived, SAMPLE_ROWS)
            offered = np.hstack([self._numbers(values.X, others), values.X[:, self.coded]])
            self.crosses = Crosses(values.on(offered), len(self.numeric), recipe.crosses)
        if recipe.encoding != "native":
            self._fit_filling(*self._sample(table, derived, STATISTICS_ROWS))
        if recipe.encoding == "dense" and recipe.projections:
            values, others = self._sample(table, derived, SAMPLE_ROWS)
            plain = self._encode_block(values.X, others)
            self.projections = Projections(values.on(plain), recipe.projections)
        self.key = digest(self.__dict__)
        return self._encode(X, table.X, derived)

    def transform(self, X: Matrix) -> Any:
        """Members whose encoders came out equal share one encoding of X."""
        if self.key in X.cache:
            return X.cache[self.key]
        values = X.plain_values if self.codes is None else self.codes.transform(X.plain_values)
        derived = [self.means.transform(values[:, self.averaged])]
        if self.pairs is not None:
            derived.append(self.pairs.transform(values))
        for reader in filter(None, [self.text, self.embeddings]):
            derived += reader.transform(X)
        encoded = self._encode(X, values, np.hstack(derived))
        if 4 * encoded.size * (len(X.cache) + 1) <= MAX_CACHED_BYTES:
            X.cache[self.key] = encoded
        return encoded

    def _sort_columns(self, table: CodedRows, levels: np.ndarray) -> None:
        """Into those that are read as numbers, as target means and as codes."""
        recipe, kept = self.recipe, np.ones(len(levels), bool)
        if 0 < recipe.top_columns < len(levels):
            kept = most_useful(table, levels, recipe.top_columns)
        # Past the limit, levels are too many to list, so they get target means in any recipe.
        many = levels > (MAX_INDICATORS if recipe.encoding == "dense" else MAX_NATIVE_LEVELS)
        averaged = many | (recipe.target_encode & (levels > 2))
        self.numeric = np.flatnonzero(kept & (levels == 0))
        self.averaged = np.flatnonzero(kept & averaged)
        self.coded = np.flatnonzero(kept & (levels > 0) & ~averaged)
        self.levels = levels[self.coded]

    def _fit_derived(self, table: CodedRows, levels: np.ndarray) -> np.ndarray:
        """The columns that come from labels. No row's own label is in them."""
        self.means = TargetMeans(levels[self.averaged])
        derived = [self.means.fit_transform(table.on(table.X[:, self.averaged]))]
        if self.recipe.pairs and len(levels):
            self.pairs = Pairs(self.recipe.pairs, self.recipe.pair_bins)
            derived.append(self.pairs.fit_transform(table, levels))
        return np.hstack(derived)

    def _fit_filling(self, sample: CodedRows, derived: np.ndarray) -> None:
        numbers = self._numbers(sample.X, derived)
        self.filler = Filler(numbers)
        if self.recipe.encoding == "dense":
            filled = self.filler.transform(numbers)[0]
            scaling = self.recipe.scaling
            self.scaler = SparseScaler(filled) if scaling == "sparse" else Scaler(filled, scaling)
            self.splines = Splines(self.scaler.transform(filled), self.recipe.splines)
            self.one_hot = OneHot(sample.X[:, self.coded], self.levels)

    @staticmethod
    def _sample(rows: CodedRows, derived: np.ndarray, size: int) -> tuple[CodedRows, np.ndarray]:
        """At most that many rows, and their derived columns."""
        chosen = rows.on(np.arange(len(derived)))
        chosen = chosen.sample(size) if len(derived) > size else chosen
        return chosen.on(rows.X[chosen.X]), derived[chosen.X]

    def _encode(self, X: Matrix, values: np.ndarray, derived: np.ndarray) -> Any:
        step = max(1, BLOCK_CELLS // (values.shape[1] + derived.shape[1] + 1))
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            block = self._encode_block(values[rows], derived[rows])
            if not start:
                encoded = np.empty((len(X), block.shape[1]), np.float32)
            encoded[rows] = block
        if self.text is None or not self.recipe.words:
            return encoded
        count = self.recipe.words if self.takes_sparse else min(self.recipe.words, MAX_DENSE_WORDS)
        words = self.text.weighed(X)[:, :count]
        if self.recipe.encoding != "dense":  # trees need only know that a word is there
            words = words.sign()
        if self.takes_sparse:
            return sparse.hstack([words, encoded], "csr", np.float32)
        return np.hstack([words.toarray(), encoded])

    def _numbers(self, values: np.ndarray, derived: np.ndarray) -> np.ndarray:
        numbers = values.take(self.numeric, axis=1)  # indexing would lay them out by column
        np.clip(numbers, -1e30, 1e30, out=numbers)  # learners work in float32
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
            filled, gaps = self.filler.transform(numbers)
            scaled = self.scaler.transform(filled)
            blocks = [scaled, self.splines.transform(scaled), gaps, self.one_hot.transform(codes)]
        if not any(block.shape[1] for block in blocks):  # nothing varied in the training rows
            blocks.append(np.zeros((len(codes), 1)))
        encoded = np.hstack(blocks, dtype=np.float32)
        return encoded if self.projections is None else self.projections.transform(encoded)
