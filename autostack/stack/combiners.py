"""Combiners: meta-learners that give each member one weight.

They have far fewer parameters than a general meta-learner, so they rarely overfit, and a member
whose weight is zero can be dropped from a searched model. In a search, the regressors minimise the
loss that the metric calls for. Elsewhere they minimise the squared error.
"""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from autostack.errors import AutostackError
from autostack.stack import solvers
from autostack.stack.meta_model import Layout, check_choice
from autostack.validation.rows import normalised

MAX_ITERATED_ROWS = 30_000  # This is ample for one weight for each member.


class Combiner(BaseEstimator):
    """The base of the meta-learners that give each member a weight, in `weights_`.

    A subclass learns in `_fit`, and overrides `_combine` unless it predicts a weighted sum.
    """

    weights_: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None, layout: Layout | None = None) -> Self:
        """Learn the members' weights from their held-out predictions.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            The meta-features. Without a `layout`, there is a column for each member, which for two
            classes holds the probability of the second. For more classes, there is a column for
            each member and class, member by member.
        y : array-like of shape (n_rows,)
            The target. With a `layout`, labels are positions in the stack's classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        layout : Layout, optional
            Where each member's predictions lie in X. A stack passes its own.

        Returns
        -------
        self
            The fitted combiner.
        """
        X, y = _as_matrix(X), np.asarray(y)
        if not is_classifier(self):
            self.layout_ = layout or Layout(n_members=X.shape[1])
            y = y.astype(float)
        elif layout is None:
            self.classes_, y = np.unique(y, return_inverse=True)
            self.layout_ = _plain_layout(X.shape[1], len(self.classes_))
        else:
            self.classes_, self.layout_ = np.arange(layout.n_classes), layout
        self.n_features_in_ = X.shape[1]
        row_weights = np.ones(len(y))
        if sample_weight is not None:
            row_weights = normalised(sample_weight, len(y), "sample_weight", "row") * len(y)
        self._fit(X, self._predictions(X), y, row_weights / self.layout_.repeats)
        return self

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        """Set `weights_`, from predictions of the shape (rows, members, classes or 1).

        The row weights sum to the number of distinct rows, so that a penalty can be set against it.
        """
        raise NotImplementedError

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        """Combine the members' predictions into an array of the shape (rows, classes or 1)."""
        return np.einsum("nmk,m->nk", predictions, self.weights_)

    def _predictions(self, X: Any) -> np.ndarray:
        """Check the meta-features, and recover each member's predictions from them."""
        if not hasattr(self, "layout_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        X = _as_matrix(X)
        if X.shape[1] != self.n_features_in_:
            raise AutostackError(f"X has {X.shape[1]} columns, but fit had {self.n_features_in_}.")
        predictions = self.layout_.predictions(X)
        if not np.isfinite(predictions).all():
            raise AutostackError("A member's predictions hold NaN or infinity.")
        return predictions


class ClassCombiner(ClassifierMixin, Combiner):
    """The base of the combiners for classification."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a column of probabilities for each of `classes_`, from the meta-features X."""
        return self._combine(_as_matrix(X), self._predictions(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row, from the meta-features X."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class ValueCombiner(RegressorMixin, Combiner):
    """The base of the combiners for regression."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row, from the meta-features X."""
        return self._combine(_as_matrix(X), self._predictions(X))[:, 0]


class VoteClassifier(ClassCombiner):
    """A vote among the members, with fixed weights. It learns nothing.

    Parameters
    ----------
    voting : {"soft", "hard"}, default="soft"
        A soft vote averages the members' probabilities. In a hard vote each member backs its most
        probable class, and `predict_proba` is each class's part of the votes. A tie goes to the
        higher mean probability, and then to the member listed first, never to a class's name.
    weights : array-like of shape (n_members,), optional
        The members' weights, which are equal by default.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The weights, scaled to sum to one.

    Examples
    --------
    The columns are three members' probabilities of the second class.

    >>> X, y = [[0.4, 0.4, 1.0], [0.1, 0.2, 0.3]], ["yes", "no"]
    >>> VoteClassifier("soft").fit(X, y).predict(X).tolist()
    ['yes', 'no']
    >>> VoteClassifier("hard").fit(X, y).predict(X).tolist()
    ['no', 'no']
    """

    def __init__(self, voting: str = "soft", weights: Any = None) -> None:
        self.voting = voting
        self.weights = weights

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        check_choice("voting", self.voting, ("soft", "hard"))
        self.weights_ = normalised(self.weights, predictions.shape[1], "weights", "member")

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        return super()._combine(X, _votes(predictions) if self.voting == "hard" else predictions)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins each row's vote, from the meta-features X."""
        if self.voting == "soft":
            return super().predict(X)
        predictions = self._predictions(X)
        votes = _votes(predictions)
        seniority = np.arange(len(self.weights_), 0, -1) * (self.weights_ > 0)
        leading = np.ones((len(votes), len(self.classes_)), dtype=bool)
        for support in (  # Each criterion narrows down the classes that are still tied.
            self.weights_ @ votes,
            self.weights_ @ predictions,
            (votes * seniority[:, None]).max(axis=1),
        ):
            support = np.where(leading, support, -1)
            leading = support >= support.max(axis=1, keepdims=True) - 1e-12
        return self.classes_[leading.argmax(axis=1)]


class AverageRegressor(ValueCombiner):
    """The mean of the members' predictions, with fixed weights. It learns nothing.

    Parameters
    ----------
    weights : array-like of shape (n_members,), optional
        The members' weights, which are equal by default.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The weights, scaled to sum to one.

    Examples
    --------
    >>> X = [[10, 20], [30, 50]]
    >>> AverageRegressor(weights=[3, 1]).fit(X, [12, 36]).predict(X).tolist()
    [12.5, 35.0]
    """

    def __init__(self, weights: Any = None) -> None:
        self.weights = weights

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        self.weights_ = normalised(self.weights, predictions.shape[1], "weights", "member")


class _NonNegative(Combiner):
    """The parameters of the non-negative combiners, and the dropping of their small weights."""

    def __init__(self, shrinkage: float = 2.0, min_weight: float = 0.0) -> None:
        self.shrinkage = shrinkage
        self.min_weight = min_weight

    def _solve(
        self,
        solver: Callable[..., Any],
        members: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        penalty_factor: float = 1.0,
    ) -> None:
        """Solve for the weights, dropping members under `min_weight` until there is none."""
        if not (self.shrinkage >= 0 and 0 <= self.min_weight <= 1):
            raise AutostackError("shrinkage must be at least 0, and min_weight between 0 and 1.")
        self.weights_ = np.zeros(len(members))
        kept = np.arange(len(members))
        while True:
            found, self.intercept_ = solver(members, y, weights, penalty_factor * self.shrinkage)
            enough = found >= min(self.min_weight * found.sum(), found.max())
            if not found[~enough].any():
                break
            kept, members = kept[enough], members[enough]
        self.weights_[kept] = found


class NonNegativeClassifier(ClassCombiner, _NonNegative):
    """Non-negative weights on the members' log-probabilities, fitted under the log loss.

    The prediction is ``softmax(sum(weight * log(probability)) + bias)``. The weights need not sum
    to one, so the fit also calibrates. This is the usual meta-learner of a search.

    Parameters
    ----------
    shrinkage : float, default=2.0
        The L2 penalty on the weights. It is set against the loss summed over rows, so it fades as
        rows are added.
    min_weight : float, default=0.0
        Members with a smaller share of the total weight get zero, and the rest are fitted again.
    by_noise : bool, default=False
        Whether the penalty follows the best member's log loss. It is `shrinkage` at a loss of 0.22,
        up to ten times that where the labels are mostly noise, and less where the classes are
        nearly separable. On a small, noisy table the weights then spread over more members.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The members' weights, none of which is negative.
    intercept_ : ndarray of shape (n_classes,)
        The classes' biases. They are all zero if any class has fewer than five rows.

    Examples
    --------
    The columns are two members' probabilities of the second class. The first member is right, and
    the second guesses.

    >>> X = [[0.1, 0.6], [0.2, 0.4], [0.8, 0.4], [0.9, 0.6]]
    >>> combiner = NonNegativeClassifier().fit(X, [0, 0, 1, 1])
    >>> combiner.weights_.round(1).tolist()
    [0.7, 0.0]
    """

    def __init__(
        self, shrinkage: float = 2.0, min_weight: float = 0.0, by_noise: bool = False
    ) -> None:
        super().__init__(shrinkage, min_weight)
        self.by_noise = by_noise

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        factor = solvers.noise_factor(predictions, y, row_weights) if self.by_noise else 1.0
        self._solve(solvers.log_loss_weights, solvers.log_odds(predictions), y, row_weights, factor)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(predictions, solvers.PROBABILITY_FLOOR))
        return softmax(super()._combine(X, logs) + self.intercept_, axis=1)


class NonNegativeRegressor(ValueCombiner, _NonNegative):
    """Non-negative weights on the members' predictions, and an intercept.

    They are fitted by least squares, or in a search under the metric's loss. This is the usual
    meta-learner of a search.

    Parameters
    ----------
    shrinkage : float, default=2.0
        The L2 penalty on the weights. It is set against the loss summed over rows, so it fades as
        rows are added. It does not depend on the target's units.
    min_weight : float, default=0.0
        Members with a smaller share of the total weight get zero, and the rest are fitted again.
    robust : bool, default=False
        Under least squares, whether rows with large residuals have less say in the members' shares.
        The prediction remains an estimate of the mean.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The members' weights, none of which is negative.
    intercept_ : float
        The constant that is added to the weighted sum.

    Examples
    --------
    The columns are two members' predictions, which err on opposite sides.

    >>> X = [[0, 2], [3, 1], [2, 4], [5, 3]]
    >>> combiner = NonNegativeRegressor(shrinkage=0).fit(X, [1, 2, 3, 4])
    >>> combiner.weights_.round(2).tolist()
    [0.5, 0.5]
    """

    def __init__(
        self, shrinkage: float = 2.0, min_weight: float = 0.0, robust: bool = False
    ) -> None:
        super().__init__(shrinkage, min_weight)
        self.robust = robust

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        objective = self.layout_.objective
        solver: Callable[..., Any]
        if objective.loss == "squared":
            solver = solvers.robust_weights if self.robust else solvers.least_squares_weights
        else:
            iterated = solvers.quantile_weights if objective.levels else solvers.deviance_weights
            solver = partial(iterated, objective)
            predictions, y, row_weights = _subsample(predictions, y, row_weights)
        self._solve(solver, np.ascontiguousarray(predictions[:, :, 0].T), y, row_weights)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        return super()._combine(X, predictions) + self.intercept_


class _Greedy(Combiner):
    """The selection loop of the greedy combiners."""

    def __init__(self, steps: int = 25) -> None:
        self.steps = steps

    def _select(self, losses_after: Callable[[np.ndarray], np.ndarray]) -> None:
        """Add the best member at each step, and keep the best ensemble on the way.

        Given how often each member has been chosen, `losses_after` returns the ensemble's loss
        after adding each member once more.
        """
        _check_count("steps", self.steps)
        counts, best = np.zeros(self.layout_.n_members), np.inf
        for step in range(self.steps):
            losses = losses_after(counts)
            counts[losses.argmin()] += 1
            if step == 0 or losses.min() < best:
                best, self.weights_ = losses.min(), counts / counts.sum()


class GreedyClassifier(ClassCombiner, _Greedy):
    """Ensemble selection (Caruana et al., 2004) under the log loss.

    Each step adds the member, perhaps again, that most improves the mean of the probabilities. The
    best ensemble on the way is kept.

    Parameters
    ----------
    steps : int, default=25
        The number of additions. Each weight is a multiple of one over the steps that are kept.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        How often each member was chosen, as shares that sum to one.

    Examples
    --------
    The columns are two members' probabilities of the second class. The first member is right, and
    the second guesses.

    >>> X = [[0.1, 0.6], [0.2, 0.4], [0.8, 0.4], [0.9, 0.6]]
    >>> GreedyClassifier().fit(X, [0, 0, 1, 1]).weights_.tolist()
    [1.0, 0.0]
    """

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        truth = predictions[np.arange(len(y)), :, y].T  # each member's probability of the label
        truth = np.maximum(truth, solvers.PROBABILITY_FLOOR, order="C")
        row_parts = row_weights / row_weights.sum()

        def losses_after(counts: np.ndarray) -> np.ndarray:
            totals = truth + counts @ truth
            return np.log(counts.sum() + 1) - np.log(totals, out=totals) @ row_parts

        self._select(losses_after)


class GreedyRegressor(ValueCombiner, _Greedy):
    """Ensemble selection (Caruana et al., 2004) under the squared error.

    Each step adds the member, perhaps again, that most improves the mean of the predictions. The
    best ensemble on the way is kept. In a search, the loss is the metric's.

    Parameters
    ----------
    steps : int, default=25
        The number of additions. Each weight is a multiple of one over the steps that are kept.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        How often each member was chosen, as shares that sum to one.

    Examples
    --------
    The columns are two members' predictions, which err on opposite sides.

    >>> X = [[0, 2], [3, 1], [2, 4], [5, 3]]
    >>> GreedyRegressor().fit(X, [1, 2, 3, 4]).weights_.tolist()
    [0.5, 0.5]
    """

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        if self.layout_.objective.loss == "squared":
            self._fit_squares(predictions, y, row_weights)
            return
        predictions, y, row_weights = _subsample(predictions, y, row_weights)
        members = np.ascontiguousarray(predictions[:, :, 0].T)

        def losses_after(counts: np.ndarray) -> np.ndarray:
            means = (members + counts @ members) / (counts.sum() + 1)
            return self.layout_.objective.losses(y, means) @ row_weights

        self._select(losses_after)

    def _fit_squares(self, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        """Select under the squared error, from the residuals' Gram matrix alone."""
        residuals = predictions[:, :, 0].T - y
        gram = (residuals * row_weights) @ residuals.T

        def losses_after(counts: np.ndarray) -> np.ndarray:
            total = counts @ gram @ counts + 2 * gram @ counts + np.diag(gram)
            return total / (counts.sum() + 1) ** 2

        self._select(losses_after)


class _Dynamic(Combiner):
    """The neighbour search of the combiners that weigh the members anew for each row."""

    def __init__(self, n_neighbors: int = 15, method: str = "weighted") -> None:
        self.n_neighbors = n_neighbors
        self.method = method

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each member's error on each row."""
        raise NotImplementedError

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        """Turn the members' mean errors among each row's neighbours into positive weights."""
        raise NotImplementedError

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        _check_count("n_neighbors", self.n_neighbors)
        check_choice("method", self.method, ("weighted", "best"))
        rows = np.flatnonzero(row_weights)
        self.errors_, self.row_weights_ = self._errors(predictions, y)[rows], row_weights[rows]
        points = self._coordinates(X)[rows]
        # Members' predictions share their units, but the original features do not.
        self.scaler_ = StandardScaler(with_mean=False, with_std=X.shape[1] > self.layout_.width)
        self.neighbors_ = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(rows)))
        self.neighbors_.fit(self.scaler_.fit_transform(points))
        # Any member may be the one that some new row needs, so none can be dropped.
        self.weights_ = np.full(self.layout_.n_members, 1 / self.layout_.n_members)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        points = self.scaler_.transform(self._coordinates(X))
        near = self.neighbors_.kneighbors(points, return_distance=False)
        errors = sum(self.errors_[rows] * self.row_weights_[rows, None] for rows in near.T)
        errors = errors / self.row_weights_[near].sum(axis=1, keepdims=True)
        if self.method == "best":
            weights = (errors <= errors.min(axis=1, keepdims=True) * (1 + 1e-9)).astype(float)
        else:
            weights = self._competence(errors)
        return np.einsum("nmk,nm->nk", predictions, weights / weights.sum(axis=1, keepdims=True))

    def _coordinates(self, X: Any) -> Any:
        """Select the columns in which neighbours are found."""
        return self.layout_.passthrough(X) if X.shape[1] > self.layout_.width else X


class DynamicClassifier(ClassCombiner, _Dynamic):
    """A mix of the members' probabilities, by their accuracy among each row's nearest neighbours.

    It suits members that are good in different regions. The fitted combiner holds its training
    rows.

    Parameters
    ----------
    n_neighbors : int, default=15
        The number of training rows on which the members are judged. They are found in the
        passed-through features, standardised, or else in the meta-features.
    method : {"weighted", "best"}, default="weighted"
        Weigh each member by its local accuracy, as KNORA-Union does, or use only the most accurate,
        as OLA does. Members that tie are averaged.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Equal weights, since any member may be the one that some new row needs.

    Examples
    --------
    The columns are two members' probabilities of the second class. The first member is right on the
    first two rows, and the second on the next two.

    >>> X = [[0.9, 0.1], [0.8, 0.2], [0.2, 0.6], [0.3, 0.7], [0.1, 0.1]]
    >>> combiner = DynamicClassifier(n_neighbors=2, method="best").fit(X, [1, 1, 1, 1, 0])
    >>> combiner.predict_proba([[0.85, 0.15], [0.25, 0.65]])[:, 1].round(2).tolist()
    [0.85, 0.65]
    """

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return predictions.argmax(axis=2) != y[:, None]

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        return np.maximum(1 - errors, 1e-12)


class DynamicRegressor(ValueCombiner, _Dynamic):
    """A mix of the members' predictions, by their loss among each row's nearest neighbours.

    It suits members that are good in different regions. The fitted combiner holds its training
    rows.

    Parameters
    ----------
    n_neighbors : int, default=15
        The number of training rows on which the members are judged. They are found in the
        passed-through features, standardised, or else in the meta-features.
    method : {"weighted", "best"}, default="weighted"
        Weigh each member by the inverse of its local mean loss, or use only the member with the
        lowest. Members that tie are averaged.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Equal weights, since any member may be the one that some new row needs.

    Examples
    --------
    The columns are two members' predictions. The first is right on small values, and the second on
    large ones.

    >>> X = [[1, 3], [2, 4], [17, 20], [18, 21]]
    >>> combiner = DynamicRegressor(n_neighbors=2, method="best").fit(X, [1, 2, 20, 21])
    >>> combiner.predict([[1.5, 3.5], [17.5, 20.5]]).tolist()
    [1.5, 20.5]
    """

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.layout_.objective.losses(y[:, None], predictions[:, :, 0])

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        errors = np.maximum(errors, np.finfo(float).tiny)
        return errors.min(axis=1, keepdims=True) / errors


def _votes(probabilities: np.ndarray) -> np.ndarray:
    """Replace each member's probabilities by a one for its most probable class."""
    return np.eye(probabilities.shape[2])[probabilities.argmax(axis=2)]


def _subsample(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep few enough rows for a solver that passes over them often, with the same total weight."""
    rows = np.flatnonzero(row_weights)
    if len(rows) > MAX_ITERATED_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ITERATED_ROWS, replace=False)
    kept = row_weights[rows]
    return predictions[rows], y[rows], kept * row_weights.sum() / kept.sum()


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise AutostackError(f"{name} must be a whole number of at least 1, not {value!r}.")


def _as_matrix(X: Any) -> Any:
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X, dtype=float)
    if X.ndim != 2:
        raise AutostackError("X must be a table of the members' predictions.")
    return X


def _plain_layout(n_columns: int, n_classes: int) -> Layout:
    """Infer the layout of meta-features that were given without one."""
    if n_classes == 2:
        return Layout(n_columns, n_classes, dropped="first")
    if n_columns % n_classes:
        raise AutostackError(f"{n_columns} columns are not {n_classes} probabilities per member.")
    return Layout(n_columns // n_classes, n_classes)
