"""The original features, as a meta-learner sees them."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from autostack.features.categories import OneHot
from autostack.features.numbers import Filler, Scaler
from autostack.table.matrix import Matrix


class Passthrough(TransformerMixin, BaseEstimator):
    """Scaled numbers and indicators of common levels. It reads no labels, and no free text."""

    def fit(self, X: Matrix, y: Any = None) -> Self:
        self.is_number_ = X.levels == 0
        numbers = X.values[:, self.is_number_]
        self.filler_ = Filler(numbers)
        self.scaler_ = Scaler(self.filler_.transform(numbers)[0], "standard")
        self.one_hot_ = OneHot(X.values[:, ~self.is_number_], X.levels[~self.is_number_])
        names = np.array(X.names, object)
        categories = names[~self.is_number_]
        indicators = [f"{categories[column]}#{level}" for column, level in self.one_hot_.columns]
        self.names_ = [*names[self.is_number_], *indicators]
        return self

    def transform(self, X: Matrix) -> np.ndarray:
        numbers = self.scaler_.transform(self.filler_.transform(X.values[:, self.is_number_])[0])
        return np.hstack([numbers, self.one_hot_.transform(X.values[:, ~self.is_number_])])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.names_, object)
