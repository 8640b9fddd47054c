"""The steps that read a table's text. They are dear, so members on the same rows share them."""

import hashlib
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from autostack.features.labels import CodedRows
from autostack.features.recipe import Recipe
from autostack.features.text import Topics, Vocabulary, WordScores
from autostack.table.matrix import Matrix

Shared = TypeVar("Shared")
Fitted = tuple[Topics | WordScores, np.ndarray]  # a step, and its columns for the training rows


class Words:
    def fit_transform(self, rows: CodedRows, recipe: Recipe) -> list[np.ndarray]:
        X = rows.X
        self.vocabulary = _shared(X, Vocabulary, lambda: Vocabulary(X))
        self.key = digest(self.vocabulary)
        weighed, free = self.weighed(X), np.flatnonzero(self.vocabulary.is_free_text)
        fitted = []
        if recipe.topics and len(free):
            make = partial(_topics, weighed, free, recipe.topics)
            fitted.append(_shared(X, (Topics, recipe.topics), make))
        if recipe.word_scores and len(self.vocabulary):
            labels = digest(rows.on(None))
            for selective in (False, True):
                make = partial(_scores, rows.on(weighed), selective)
                fitted.append(_shared(X, (WordScores, selective, labels), make))
        self.steps = [step for step, _ in fitted]
        return [columns for _, columns in fitted]

    def transform(self, X: Matrix) -> list[np.ndarray]:
        return [step.transform(self.weighed(X)) for step in self.steps]

    def weighed(self, X: Matrix) -> sparse.csr_matrix:
        return _shared(X, self.key, lambda: self.vocabulary.transform(X))


class Embeddings:
    """Their hundreds of columns would drown the table's own, so they are boiled down like words."""

    def fit_transform(self, rows: CodedRows, recipe: Recipe) -> list[np.ndarray]:
        X = rows.X
        centred = _embeddings(X)
        self.centre = centred.mean(axis=0)
        centred -= self.centre
        fitted = []
        if recipe.topics:
            make = partial(_topics, centred, np.arange(centred.shape[1]), recipe.topics)
            fitted.append(_shared(X, (Embeddings, recipe.topics), make))
        if recipe.word_scores:
            make = partial(_scores, rows.on(centred), False)
            fitted.append(_shared(X, (Embeddings, digest(rows.on(None))), make))
        self.steps = [step for step, _ in fitted]
        return [columns for _, columns in fitted]

    def transform(self, X: Matrix) -> list[np.ndarray]:
        # float32's rounding would depend on the batch.
        centred = (_embeddings(X) - self.centre).astype(float)
        return [step.transform(centred) for step in self.steps]


def digest(value: Any) -> bytes:
    return hashlib.sha1(pickle.dumps(value), usedforsecurity=False).digest()


def _embeddings(X: Matrix) -> np.ndarray:
    return np.nan_to_num(X.values[:, X.embedded].astype(np.float32), copy=False)


def _topics(weighed: Any, terms: np.ndarray, count: int) -> Fitted:
    step = Topics(weighed, terms, count)
    return step, step.transform(weighed)


def _scores(rows: CodedRows, selective: bool) -> Fitted:
    step = WordScores(selective)
    return step, step.fit_transform(rows)


def _shared(X: Matrix, key: Any, make: Callable[[], Shared]) -> Shared:
    if key not in X.cache:
        X.cache[key] = make()
    return X.cache[key]
