"""A recipe, fitted: from a table to the array that a learner reads."""

import hashlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from autostack.features.categories import MAX_INDICATORS, OneHot, TargetMeans
from autostack.features.crosses import Crosses
from autostack.features.labels import CodedRows
from autostack.features.numbers import Filler, Scaler, Splines
from autostack.features.pairs import Pairs
from autostack.features.projections import Projections
from autostack.features.recipe import Recipe
from autostack.features.text import Topics, Vocabulary, WordScores
from autostack.features.usefulness import SAMPLE_ROWS
from autostack.table.matrix import Matrix

MAX_NATIVE_LEVELS = 250
MAX_DENSE_WORDS = 300  # for a learner that takes no sparse matrix
MAX_CACHED_BYTES = 2**28  # about; past it, a large batch is encoded again for each member
BLOCK_CELLS = 500_000  # encoded at a time, so that the steps' copies stay small
STATISTICS_ROWS = 30_000  # enough for medians, quantiles and common levels

Shared = TypeVar("Shared")


class Encoder:
    """Its output has any words first, then the numbers, and any category codes last."""

    def __init__(self, recipe: Recipe, takes_sparse: bool = False) -> None:
        self.recipe, self.takes_sparse = recipe, takes_sparse
        self.text: _Text | None = None
        self.crosses: Crosses | None = None
        self.pairs: Pairs | None = None
        self.projections: Projections | None = None

    @property
    def native_levels(self) -> np.ndarray:
        """The level counts of the codes that a learner is to treat as categories."""
        return self.levels if self.recipe.encoding == "native" else np.zeros(0, int)

    def fit_transform(self, rows: CodedRows) -> Any:
        X, recipe = rows.X, self.recipe
        # Past the limit, levels are too many to list, so they get target means in any recipe.
        many = X.levels > (MAX_INDICATORS if recipe.encoding == "dense" else MAX_NATIVE_LEVELS)
        averaged = many | (recipe.target_encode & (X.levels > 2))
        self.numeric = np.flatnonzero(X.levels == 0)
        self.averaged = np.flatnonzero(averaged)
        self.coded = np.flatnonzero((X.levels > 0) & ~averaged)
        self.levels = X.levels[self.coded]

        derived = self._fit_derived(rows)
        if recipe.crosses and len(self.numeric) > 1:
            values, others = self._sample(rows, derived, SAMPLE_ROWS)
            offered = np.hstack([self._numbers(values.X, others), values.X[:, self.coded]])
            self.crosses = Crosses(values.on(offered), len(self.numeric), recipe.crosses)
        if recipe.encoding != "native":
            self._fit_filling(*self._sample(rows, derived, STATISTICS_ROWS))
        if recipe.encoding == "dense" and recipe.projections:
            values, others = self._sample(rows, derived, SAMPLE_ROWS)
            plain = self._encode_block(values.X, others)
            self.projections = Projections(values.on(plain), recipe.projections)
        self.key = _digest(self.__dict__)
        return self._encode(X, derived)

    def transform(self, X: Matrix) -> Any:
        """Members whose encoders came out equal share one encoding of X."""
        if self.key in X.cache:
            return X.cache[self.key]
        derived = [self.means.transform(X.values[:, self.averaged])]
        if self.pairs is not None:
            derived.append(self.pairs.transform(X.values))
        if self.text is not None:
            derived += self.text.transform(X)
        encoded = self._encode(X, np.hstack(derived))
        if 4 * encoded.size * (len(X.cache) + 1) <= MAX_CACHED_BYTES:
            X.cache[self.key] = encoded
        return encoded

    def _fit_derived(self, rows: CodedRows) -> np.ndarray:
        """The columns that come from labels or from text. No row's own label is in them."""
        X, recipe = rows.X, self.recipe
        self.means = TargetMeans(X.levels[self.averaged])
        derived = [self.means.fit_transform(rows.on(X.values[:, self.averaged]))]
        if recipe.pairs and X.shape[1]:
            self.pairs = Pairs(recipe.pairs, recipe.pair_bins)
            derived.append(self.pairs.fit_transform(rows.on(X.values), X.levels))
        if X.words is not None:
            self.text = _Text()
            derived += self.text.fit_transform(rows, recipe)
        return np.hstack(derived)

    def _fit_filling(self, sample: CodedRows, derived: np.ndarray) -> None:
        numbers = self._numbers(sample.X, derived)
        self.filler = Filler(numbers)
        if self.recipe.encoding == "dense":
            filled = self.filler.transform(numbers)[0]
            self.scaler = Scaler(filled, self.recipe.scaling)
            self.splines = Splines(self.scaler.transform(filled), self.recipe.splines)
            self.one_hot = OneHot(sample.X[:, self.coded], self.levels)

    @staticmethod
    def _sample(rows: CodedRows, derived: np.ndarray, size: int) -> tuple[CodedRows, np.ndarray]:
        """At most that many rows, on their plain values; and their derived columns."""
        chosen = rows.on(np.arange(len(derived)))
        chosen = chosen.sample(size) if len(derived) > size else chosen
        return chosen.on(rows.X.values[chosen.X]), derived[chosen.X]

    def _encode(self, X: Matrix, derived: np.ndarray) -> Any:
        step = max(1, BLOCK_CELLS // (X.shape[1] + derived.shape[1] + 1))
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            block = self._encode_block(X.values[rows], derived[rows])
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
        numbers = np.clip(values[:, self.numeric], -1e30, 1e30)  # learners work in float32
        if self.crosses is not None:
            numbers = self.crosses.transform(numbers)
        return np.hstack([numbers, derived])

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


class _Text:
    """The steps that read text. They are dear, so members on the same rows share them."""

    def fit_transform(self, rows: CodedRows, recipe: Recipe) -> list[np.ndarray]:
        X = rows.X
        self.vocabulary = _shared(X, Vocabulary, lambda: Vocabulary(X))
        self.key = _digest(self.vocabulary)
        weighed, free = self.weighed(X), np.flatnonzero(self.vocabulary.is_free_text)

        def topics() -> tuple[Topics, np.ndarray]:
            step = Topics(weighed, free, recipe.topics)
            return step, step.transform(weighed)

        def scores() -> tuple[WordScores, np.ndarray]:
            step = WordScores()
            return step, step.fit_transform(rows.on(weighed))

        fitted: list[tuple[Topics | WordScores, np.ndarray]] = []
        if recipe.topics and len(free):
            fitted.append(_shared(X, (Topics, recipe.topics), topics))
        if recipe.word_scores and len(self.vocabulary):
            labels = _digest(rows.on(None))
            fitted.append(_shared(X, (WordScores, labels), scores))
        self.steps = [step for step, _ in fitted]
        return [columns for _, columns in fitted]

    def transform(self, X: Matrix) -> list[np.ndarray]:
        return [step.transform(self.weighed(X)) for step in self.steps]

    def weighed(self, X: Matrix) -> sparse.csr_matrix:
        return _shared(X, self.key, lambda: self.vocabulary.transform(X))


def _shared(X: Matrix, key: Any, make: Callable[[], Shared]) -> Shared:
    if key not in X.cache:
        X.cache[key] = make()
    return X.cache[key]


def _digest(value: Any) -> bytes:
    return hashlib.sha1(pickle.dumps(value), usedforsecurity=False).digest()
