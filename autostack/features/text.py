"""Text as columns: its weighed terms, its topics, and what a linear model makes of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from autostack.features.labels import CodedRows
from autostack.table.matrix import Matrix

MAX_TERMS = 40_000
TOPIC_TERMS = 3_000
TOPIC_ROWS = 6_000
SCORE_FOLDS = 5
RIDGES = (4.0, 1.0, 0.25, 0.06)  # reviews want the first, and names that set a price the last
RIDGE_STEPS = 7
DOUBTING_ROWS = 2  # a term's lean is shrunk as if so many more rows had it, with no lean
LEAST_LEAN = 0.05

Weighed = Any  # a sparse matrix of terms, or an array of embeddings


class Vocabulary:
    """TF-IDF of the words and word pairs that at least two training rows share.

    Terms are in order of how common they are. Each column of text has unit length in each row.
    """

    def __init__(self, X: Matrix) -> None:
        assert X.words is not None
        hashes, rows_with = np.unique(X.words.indices, return_counts=True)
        kept = np.argsort(-rows_with, kind="stable")[: min((rows_with > 1).sum(), MAX_TERMS)]
        self.hashes = hashes[kept]
        self.idf = (1 + np.log(len(X) / rows_with[kept])).astype(np.float16)
        self.block_width = X.words.shape[1] // len(X.word_columns)
        self.word_columns = X.word_columns

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def is_free_text(self) -> np.ndarray:
        """For each term, whether it comes from free text rather than from a category."""
        return np.array(self.word_columns)[self.hashes // self.block_width] < 0

    def transform(self, X: Matrix) -> sparse.csr_matrix:
        assert X.words is not None
        terms = X.words[:, self.hashes]
        weighed = (1 + np.log(terms.data)) * self.idf[terms.indices]
        row = np.repeat(np.arange(len(X)), np.diff(terms.indptr))
        cell = row * len(self.word_columns) + (self.hashes // self.block_width)[terms.indices]
        terms.data = (weighed / np.sqrt(np.bincount(cell, weighed**2))[cell]).astype(np.float32)
        return terms


class Topics:
    """A truncated SVD of the commonest of these `terms`."""

    def __init__(self, weighed: Weighed, terms: np.ndarray, count: int) -> None:
        from sklearn.utils.extmath import randomized_svd

        self.terms = terms[:TOPIC_TERMS]
        sample = weighed[:: weighed.shape[0] // TOPIC_ROWS + 1][:, self.terms]
        axes = randomized_svd(sample, min(count, *sample.shape), n_iter=2, random_state=0)[2]
        self.axes = np.ascontiguousarray(axes.T, np.float16)

    def transform(self, weighed: Weighed) -> np.ndarray:
        return weighed[:, self.terms] @ self.axes.astype(np.float32)


class WordScores:
    """A ridge regression's scores on all terms, which any learner can read as a few columns.

    If it is `selective`, terms whose rows lean one way get a lighter penalty, and others a heavier.
    """

    def __init__(self, selective: bool = False) -> None:
        self.selective = selective

    def fit_transform(self, rows: CodedRows) -> np.ndarray:
        """Score the training rows so that none sees its own label, group or future."""
        known, held = (
            np.column_stack(masks) for masks in zip(*rows.splits(SCORE_FOLDS), strict=True)
        )
        targets = rows.centred_columns()
        weights = (known * rows.weights[:, None]).astype(np.float32)
        least = np.inf
        for coefficients, by_fold in _ridge_path(rows.X, targets, weights, self.selective):
            scores = by_fold[np.arange(len(held)), held.argmax(axis=1)]
            if (error := rows.weights @ ((scores - targets) ** 2).sum(axis=1)) >= least:
                break
            # The folds' mean is as good as a fit on all rows. In time order, the last knew most.
            served = coefficients.mean(axis=1) if rows.order is None else coefficients[:, -1]
            least, best, self.coefficients = error, scores, served.astype(np.float16)
        return best

    def transform(self, weighed: Weighed) -> np.ndarray:
        return weighed @ self.coefficients.astype(np.float32)


def _ridge_path(
    X: Weighed, targets: np.ndarray, weights: np.ndarray, selective: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of RIDGES, coefficients and fitted values, by column of `weights` and target.

    Conjugate gradients solve all of these regressions in the same few passes over X, which is
    many times quicker than one at a time. Each ridge starts from the last one's solution.
    """
    shape = weights.shape[1], targets.shape[1]
    weight, targets = weights.repeat(shape[1], axis=1), np.tile(targets, shape[0])
    squares = X.power(2) if sparse.issparse(X) else X**2
    diagonal = (squares.T @ weights).repeat(shape[1], axis=1)
    solution, fitted = np.zeros_like(diagonal), np.zeros_like(targets)
    firmness = _firmness(X, targets, weight, diagonal) if selective else np.float32(1)
    for ridge in (strength * firmness for strength in RIDGES):
        residual = X.T @ (weight * (targets - fitted)) - ridge * solution
        direction, size = np.zeros_like(solution), np.float32(1)
        for _ in range(RIDGE_STEPS):
            scaled = residual / (diagonal + ridge)
            last, size = size, np.einsum("ij,ij->j", residual, scaled) + 1e-12
            direction = scaled + direction * (size / last)
            change = X @ direction
            pull = X.T @ (weight * change) + ridge * direction
            step = size / (np.einsum("ij,ij->j", direction, pull) + 1e-12)
            solution += step * direction
            fitted += step * change
            residual -= step * pull
        yield solution.reshape(-1, *shape), fitted.reshape(-1, *shape)


def _firmness(
    X: sparse.csr_matrix, targets: np.ndarray, weight: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """What to multiply each term's penalty by, in each regression, from that one's rows alone."""
    present = X.sign().T
    spread = np.sqrt((weight * targets**2).sum(axis=0) / (weight.sum(axis=0) + 1e-12)) + 1e-12
    lean = np.abs(present @ (weight * targets)) / (present @ weight + DOUBTING_ROWS) / spread
    freedom = (lean + LEAST_LEAN) ** 2
    return np.average(freedom, axis=0, weights=diagonal + 1e-12) / freedom
