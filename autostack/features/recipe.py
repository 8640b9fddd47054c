"""A member's recipe: how a table becomes the array that its learner reads."""

import hashlib
import pickle
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autostack.features.categories import MAX_INDICATORS, OneHot, TargetMeans
from autostack.features.crosses import Crosses
from autostack.features.labels import MAX_TARGET_COLUMNS, Labels
from autostack.features.numbers import Filler, Scaler, Splines
from autostack.features.pairs import Pairs
from autostack.features.projections import Projections
from autostack.features.shape import Shape
from autostack.features.topics import Topics
from autostack.features.usefulness import SAMPLE_ROWS
from autostack.table.matrix import Matrix

# native: gaps stay NaN, and categories are codes that the learner is told about.
# ordinal: gaps are filled, and categories are codes that pass for numbers.
# dense: gaps are filled, numbers are scaled, and categories are indicators.
Encoding = Literal["native", "ordinal", "dense"]
MAX_NATIVE_LEVELS = 250
MAX_CACHED_BYTES = 2**28  # about; past it, a large batch is encoded again for each member


@dataclass(frozen=True)
class Recipe:
    """The switches that a search space may set on any slot, beside its learner's own."""

    encoding: Encoding
    target_encode: bool = False  # replace categories by their mean target
    crosses: int = 0  # how many arithmetic crosses to add
    pairs: int = 0  # how many pairs of columns to add the mean target of
    pair_bins: int = 0  # quantiles of a continuous column, for it to be paired too
    splines: int = 0  # pieces per numeric column; dense only
    projections: int = 0  # how many principal components to add; dense only
    scaling: str = "standard"  # dense only
    log_target: bool = False  # regression only

    def added_columns(self, shape: Shape) -> int:
        """About how much wider than the table its encoding is."""
        added = self.crosses + self.pairs * (1 + min(shape.outputs, MAX_TARGET_COLUMNS))
        added += self.projections
        return added + min(Splines.MAX_WIDTH, (shape.columns + added) * self.splines) // 2

    def cost(self, shape: Shape) -> float:
        """A rough guess of the seconds that encoding takes in one fit."""
        picks = bool(self.crosses) + bool(self.pairs)
        picking = picks * (0.03 + min(shape.rows, SAMPLE_ROWS) * 4e-5)
        return 0.005 + picking + shape.rows * (shape.columns * 1e-7 + bool(self.pairs) * 1e-5)


class Encoder:
    """A recipe, fitted. Its output has the numbers first, and any category codes last."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.pairs: Pairs | None = None
        self.projections: Projections | None = None

    def fit_transform(self, X: Matrix, labels: Labels) -> np.ndarray:
        recipe, dense = self.recipe, self.recipe.encoding == "dense"
        # Past the limit, levels are too many to list, so they get target means in any recipe.
        many = X.levels > (MAX_INDICATORS if dense else MAX_NATIVE_LEVELS)
        averaged = many | (recipe.target_encode & (X.levels > 2))
        self.numeric = np.flatnonzero(X.levels == 0)
        self.averaged = np.flatnonzero(averaged)
        self.coded = np.flatnonzero((X.levels > 0) & ~averaged)
        self.levels = X.levels[self.coded]

        self.topics = None if X.words is None else _topics_of(X)
        self.means = TargetMeans(X.levels[self.averaged])
        means = self.means.fit_transform(X.values[:, self.averaged], labels)
        codes = X.values[:, self.coded]
        self.crosses = None
        if recipe.crosses and len(self.numeric) > 1:
            others = np.hstack([means, codes])
            self.crosses = Crosses(self._numbers(X), others, labels, recipe.crosses)
        if recipe.pairs and X.shape[1]:
            self.pairs = Pairs(recipe.pairs, recipe.pair_bins)
            means = np.hstack([means, self.pairs.fit_transform(X.values, X.levels, labels)])
        numbers = self._all_numbers(X, means)
        if recipe.encoding != "native":
            self.filler = Filler(numbers)
        if dense:
            filled = self.filler.transform(numbers)[0]
            self.scaler = Scaler(filled, recipe.scaling)
            self.splines = Splines(self.scaler.transform(filled), recipe.splines)
            self.one_hot = OneHot(codes, self.levels)
            if recipe.projections:
                plain = self._finish(numbers, codes)
                self.projections = Projections(plain, labels, recipe.projections)
        state = pickle.dumps(self.__dict__)
        self.key, self.nbytes = hashlib.sha1(state, usedforsecurity=False).digest(), len(state)
        return self._finish(numbers, codes)

    def transform(self, X: Matrix) -> np.ndarray:
        """Members whose encoders came out equal share one encoding of X."""
        if self.key in X.cache:
            return X.cache[self.key]
        means = self.means.transform(X.values[:, self.averaged])
        if self.pairs is not None:
            means = np.hstack([means, self.pairs.transform(X.values)])
        encoded = self._finish(self._all_numbers(X, means), X.values[:, self.coded])
        if encoded.nbytes * (len(X.cache) + 1) <= MAX_CACHED_BYTES:
            X.cache[self.key] = encoded
        return encoded

    def _numbers(self, X: Matrix) -> np.ndarray:
        return np.clip(X.values[:, self.numeric], -1e30, 1e30)  # learners work in float32

    def _all_numbers(self, X: Matrix, means: np.ndarray) -> np.ndarray:
        numbers = self._numbers(X)
        blocks = [numbers if self.crosses is None else self.crosses.transform(numbers), means]
        if self.topics is not None:
            blocks.append(self.topics.transform(X.words))
        return np.hstack(blocks)

    def _finish(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if self.recipe.encoding == "native":
            return np.hstack([numbers, codes], dtype=np.float32)
        filled, gaps = self.filler.transform(numbers)
        if self.recipe.encoding == "ordinal":
            return np.hstack([filled, gaps, np.nan_to_num(codes, nan=-1)], dtype=np.float32)
        scaled = self.scaler.transform(filled)
        blocks = [scaled, self.splines.transform(scaled), gaps, self.one_hot.transform(codes)]
        if not any(block.shape[1] for block in blocks):  # every category was constant here
            blocks.append(np.zeros((len(codes), 1)))
        dense = np.hstack(blocks, dtype=np.float32)
        return dense if self.projections is None else self.projections.transform(dense)


def _topics_of(X: Matrix) -> Topics:
    """Topics use no labels, so every member that trains on these rows shares them."""
    if Topics not in X.cache:
        X.cache[Topics] = Topics(X.words)
    return X.cache[Topics]
