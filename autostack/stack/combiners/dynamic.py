"""Meta-learners that weigh the members anew for each row, by how they did on similar rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from autostack.stack.combiners.base import (
    ClassCombiner,
    Combiner,
    ValueCombiner,
    check_choice,
    check_count,
)


class _Dynamic(Combiner):
    def __init__(self, n_neighbors: int = 15, method: str = "weighted") -> None:
        self.n_neighbors = n_neighbors
        self.method = method

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each member's error on each row."""
        raise NotImplementedError

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        """A non-negative weight for each local mean error."""
        raise NotImplementedError

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("method", self.method, ("weighted", "best"))
        rows = np.flatnonzero(row_weights)
        self.errors_, self.row_weights_ = self._errors(predictions, y)[rows], row_weights[rows]
        places = self._places(X)[rows]
        # Members' predictions share their units, but the original features do not.
        self.scale_ = np.ones(places.shape[1])
        if X.shape[1] > self.layout_.width:
            self.scale_ = StandardScaler(with_mean=False).fit(places).scale_
        self.neighbors_ = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(rows)))
        self.neighbors_.fit(self._scaled(places))
        # Any member may be the one that some new row needs, so none can be dropped.
        self.weights_ = np.full(self.layout_.n_members, 1 / self.layout_.n_members)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        near = self.neighbors_.kneighbors(self._scaled(self._places(X)), return_distance=False)
        errors = sum(self.errors_[rows] * self.row_weights_[rows, None] for rows in near.T)
        errors = errors / self.row_weights_[near].sum(axis=1, keepdims=True)
        if self.method == "best":
            weights = (errors <= errors.min(axis=1, keepdims=True) * (1 + 1e-9)).astype(float)
        else:
            weights = self._competence(errors)
        return np.einsum("nmk,nm->nk", predictions, weights / weights.sum(axis=1, keepdims=True))

    def _places(self, X: Any) -> Any:
        return self.layout_.passthrough(X) if X.shape[1] > self.layout_.width else X

    def _scaled(self, places: Any) -> Any:
        if sparse.issparse(places):
            return places @ sparse.diags_array(1 / self.scale_)
        return places / self.scale_


class DynamicClassifier(ClassCombiner, _Dynamic):
    """Mixes the members' probabilities by their accuracy among a row's nearest neighbours.

    Parameters
    ----------
    n_neighbors : int
        They are found in the passed-through features, standardised, or else in the meta-features.
    method : {"weighted", "best"}
        Weigh each member by its local accuracy, as KNORA-Union does, or use only the most
        accurate, as OLA does. Members that tie are averaged.
    """

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return predictions.argmax(axis=2) != y[:, None]

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        return np.maximum(1 - errors, 1e-12)


class DynamicRegressor(ValueCombiner, _Dynamic):
    """As `DynamicClassifier`; "weighted" is by the inverse of the local mean loss."""

    def _errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.layout_.objective.losses(y[:, None], predictions[:, :, 0])

    def _competence(self, errors: np.ndarray) -> np.ndarray:
        errors = np.maximum(errors, np.finfo(float).tiny)
        return errors.min(axis=1, keepdims=True) / errors
