"""Slanted directions through the columns, along which a tree cannot otherwise cut."""

import numpy as np

from autostack.features.labels import CodedRows

RIDGE = 10.0


class Projections:
    """A ridge regression's scores, and the first principal components."""

    def __init__(self, rows: CodedRows, count: int) -> None:
        from sklearn.linear_model import Ridge
        from sklearn.utils.extmath import randomized_svd

        centred = rows.X.astype(float) - rows.X.mean(axis=0)
        ridge = Ridge(RIDGE).fit(centred, rows.centred_columns(), rows.sample_weight)
        components = randomized_svd(centred, min(count, *centred.shape), random_state=0)[2]
        self.directions = np.vstack([ridge.coef_, components]).T

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The projections, followed by the columns given."""
        return np.hstack([X @ self.directions, X], dtype=np.float32)
