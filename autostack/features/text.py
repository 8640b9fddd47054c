"""Steps that turn text into columns: its weighted terms, its topics, and linear models' scores.

A term is a word or a pair of neighbouring words, kept apart by column. These steps are expensive,
so the members that are fitted on one matrix share them through that matrix's cache.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from autostack.features.recipe import Recipe
from autostack.features.rows import CodedRows
from autostack.table.matrix import Matrix

MAX_TERMS = 40_000  # rarer terms would mostly add to the model's size
TOPIC_TERMS, TOPIC_ROWS = 3_000, 6_000  # enough for the first few dozen components
SCORE_FOLDS = 5
PENALTIES = (4.0, 1.0, 0.25, 0.06)  # reviews want the first, and names that set a price the last
GRADIENT_STEPS = 7  # for each penalty; few are needed, as each starts from the last solution
PRIOR_ROWS = 2  # a term's effect is shrunk as if so many more rows had it, with no effect
MIN_EFFECT = 0.05  # in standard deviations of the target, so that no penalty is infinite

Terms = Any  # a sparse matrix of weighted terms, or an array of embeddings
Cached = TypeVar("Cached")


def digest(value: Any) -> bytes:
    """Hash a picklable value, for use as a key in a matrix's cache."""
    return hashlib.sha1(pickle.dumps(value), usedforsecurity=False).digest()


def _cached(X: Matrix, key: Any, make: Callable[[], Cached]) -> Cached:
    if key not in X.cache:
        X.cache[key] = make()
    return X.cache[key]


class Vocabulary:
    """Weigh by TF-IDF the terms that at least two training rows share.

    The commonest terms come first. In each row, each column of text has unit length. `blocks` says
    for each term which of the matrix's `word_columns` it comes from.
    """

    def __init__(self, X: Matrix) -> None:
        assert X.words is not None
        hashes, rows_with = np.unique(X.words.indices, return_counts=True)
        kept = np.argsort(-rows_with, kind="stable")[: min((rows_with > 1).sum(), MAX_TERMS)]
        self.hashes = hashes[kept]
        self.idf = (1 + np.log(len(X) / rows_with[kept])).astype(np.float16)
        self.block_width = X.words.shape[1] // len(X.word_columns)

    @property
    def blocks(self) -> np.ndarray:
        """Return the number of each term's column of text."""
        return self.hashes // self.block_width

    def transform(self, X: Matrix) -> sparse.csr_matrix:
        """Return the weights of the rows' terms."""
        assert X.words is not None
        terms = X.words[:, self.hashes]
        weights = (1 + np.log(terms.data)) * self.idf[terms.indices]
        row = np.repeat(np.arange(len(X)), np.diff(terms.indptr))
        cell = row * len(X.word_columns) + self.blocks[terms.indices]
        terms.data = (weights / np.sqrt(np.bincount(cell, weights**2))[cell]).astype(np.float32)
        return terms


class Topics:
    """Project rows onto a truncated SVD of the commonest of some `columns` of their terms."""

    def __init__(self, columns: np.ndarray, count: int) -> None:
        self.columns, self.count = columns[:TOPIC_TERMS], count

    def fit_transform(self, rows: CodedRows) -> np.ndarray:
        """Find the topics, without reading a label, and return the rows' loadings."""
        from sklearn.utils.extmath import randomized_svd

        sample = rows.X[:: len(rows.y) // TOPIC_ROWS + 1][:, self.columns]
        axes = randomized_svd(sample, min(self.count, *sample.shape), n_iter=2, random_state=0)[2]
        self.coefficients = np.ascontiguousarray(axes.T, np.float16)
        return self.transform(rows.X)

    def transform(self, terms: Terms) -> np.ndarray:
        """Return the rows' loadings on the topics."""
        return terms[:, self.columns] @ self.coefficients.astype(np.float32)


class WordScores:
    """Score rows by a ridge regression on all terms, which any learner can read as a few columns.

    The penalty is the best of `PENALTIES` by cross-validation. If the regression is `selective`,
    a term whose rows stand out in the target gets a lighter penalty, and any other a heavier one.
    """

    def __init__(self, selective: bool = False) -> None:
        self.selective = selective

    def fit_transform(self, rows: CodedRows) -> np.ndarray:
        """Score the training rows so that none sees its own label, group or future."""
        known, held = map(np.column_stack, zip(*rows.splits(SCORE_FOLDS), strict=True))
        targets = rows.centred_columns()
        weights = (known * rows.weights[:, None]).astype(np.float32)
        least_error = np.inf
        for coefficients, by_fold in _ridge_path(rows.X, targets, weights, self.selective):
            scores = by_fold[np.arange(len(held)), held.argmax(axis=1)]
            error = rows.weights @ ((scores - targets) ** 2).sum(axis=1)
            if error >= least_error:
                break
            least_error, best_scores = error, scores
            # The folds' mean is as good as a fit on all rows. In time order, the last knew most.
            served = coefficients.mean(axis=1) if rows.order is None else coefficients[:, -1]
            self.coefficients = served.astype(np.float16)
        return best_scores

    def transform(self, terms: Terms) -> np.ndarray:
        """Score new rows."""
        return terms @ self.coefficients.astype(np.float32)


class _Summaries:
    """The topics and scores of one form of a table's text."""

    steps: list[Topics | WordScores]

    def terms(self, X: Matrix) -> Terms:
        """Return the rows' text in the form that the steps read."""
        raise NotImplementedError

    def transform(self, X: Matrix) -> list[np.ndarray]:
        """Return the columns of each step."""
        terms = self.terms(X)
        return [step.transform(terms) for step in self.steps]

    def _fit(self, rows: CodedRows, terms: Terms, steps: list[Any]) -> list[np.ndarray]:
        """Fit the steps, or take them from a member that has fitted them on the same rows."""

        def fit(step: Topics | WordScores) -> tuple[Topics | WordScores, np.ndarray]:
            return step, step.fit_transform(rows.on(terms))

        fitted = []
        for step in steps:
            labels = rows.on(None) if isinstance(step, WordScores) else None
            fitted.append(_cached(rows.X, digest((type(self), step, labels)), partial(fit, step)))
        self.steps = [step for step, _ in fitted]
        return [columns for _, columns in fitted]


class Words(_Summaries):
    """Summarise counted words: free text by its topics, and all terms by two ridge regressions."""

    def fit_transform(self, rows: CodedRows, recipe: Recipe) -> list[np.ndarray]:
        """Fit the steps that the recipe asks for, and return the training rows' columns of each."""
        X = rows.X
        self.vocabulary = _cached(X, Vocabulary, partial(Vocabulary, X))
        self.key = digest(self.vocabulary)
        free_text = np.flatnonzero(np.array(X.word_columns)[self.vocabulary.blocks] < 0)
        steps: list[Topics | WordScores] = []
        if recipe.topics and len(free_text):
            steps.append(Topics(free_text, recipe.topics))
        if recipe.word_scores and len(self.vocabulary.hashes):
            steps += [WordScores(), WordScores(selective=True)]
        return self._fit(rows, self.terms(X), steps)

    def terms(self, X: Matrix) -> sparse.csr_matrix:
        """Return the TF-IDF weights of the rows' terms."""
        return _cached(X, self.key, partial(self.vocabulary.transform, X))


class Embeddings(_Summaries):
    """Summarise embeddings like words, as their hundreds of columns would drown the table's own."""

    def fit_transform(self, rows: CodedRows, recipe: Recipe) -> list[np.ndarray]:
        """Fit the steps that the recipe asks for, and return the training rows' columns of each."""
        embeddings = _embeddings(rows.X)
        self.centre = embeddings.mean(axis=0)
        embeddings -= self.centre
        steps: list[Topics | WordScores] = []
        if recipe.topics:
            steps.append(Topics(np.arange(len(self.centre)), recipe.topics))
        if recipe.word_scores:
            steps.append(WordScores())
        return self._fit(rows, embeddings, steps)

    def terms(self, X: Matrix) -> np.ndarray:
        """Return the centred embeddings in float64, whose rounding is the same in any batch."""
        return (_embeddings(X) - self.centre).astype(float)


def _embeddings(X: Matrix) -> np.ndarray:
    return np.nan_to_num(X.values[:, X.embedded].astype(np.float32), copy=False)


def _ridge_path(
    X: Terms, targets: np.ndarray, weights: np.ndarray, selective: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the coefficients and the fitted values of ridge regressions, for each of `PENALTIES`.

    There is one regression for each column of `weights` and each target, and those are the last
    two axes of the results. Preconditioned conjugate gradients solve all of them in the same few
    passes over X, which is many times quicker than solving one at a time.
    """
    shape = weights.shape[1], targets.shape[1]
    weight, targets = weights.repeat(shape[1], axis=1), np.tile(targets, shape[0])
    squares = X.power(2) if sparse.issparse(X) else X**2
    diagonal = (squares.T @ weights).repeat(shape[1], axis=1)
    solution, fitted = np.zeros_like(diagonal), np.zeros_like(targets)
    factors = _penalty_factors(X, targets, weight, diagonal) if selective else np.float32(1)
    for strength in PENALTIES:
        penalty = strength * factors
        residual = X.T @ (weight * (targets - fitted)) - penalty * solution
        direction, norm = np.zeros_like(solution), np.float32(1)
        for _ in range(GRADIENT_STEPS):
            preconditioned = residual / (diagonal + penalty)
            last_norm, norm = norm, np.einsum("ij,ij->j", residual, preconditioned) + 1e-12
            direction = preconditioned + direction * (norm / last_norm)
            change = X @ direction
            curvature = X.T @ (weight * change) + penalty * direction
            step = norm / (np.einsum("ij,ij->j", direction, curvature) + 1e-12)
            solution += step * direction
            fitted += step * change
            residual -= step * curvature
        yield solution.reshape(-1, *shape), fitted.reshape(-1, *shape)


def _penalty_factors(
    X: sparse.csr_matrix, targets: np.ndarray, weight: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """Compute what each term's penalty is multiplied by, from each regression's own rows alone.

    A term's prior variance grows with the square of its effect, the mean target of its rows.
    """
    present = X.sign().T
    spread = np.sqrt((weight * targets**2).sum(axis=0) / (weight.sum(axis=0) + 1e-12)) + 1e-12
    effect = np.abs(present @ (weight * targets)) / (present @ weight + PRIOR_ROWS) / spread
    variance = (effect + MIN_EFFECT) ** 2
    return np.average(variance, axis=0, weights=diagonal + 1e-12) / variance
