"""What the training rows say about a new row that equals some of them.

Copies of a row share a fold, so the search chooses a stack that is good on rows it has never seen,
and the estimate is for such rows. Yet where rows repeat in training, they go on repeating in
service, and the labels of a row's copies are then the best evidence about it.

So a row with ``n`` copies is predicted as their mean label, shrunk towards the stack's prediction
as if that came from ``prior_rows`` more copies. That number is chosen by leaving out one copy at a
time, beside nested predictions that saw none of them. Where copies do not agree more than the stack
expects, the model keeps no labels at all. Any other row gets the stack's prediction unchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from autostack.table.matrix import Matrix

if TYPE_CHECKING:
    from autostack.table.dataset import Dataset

# The least of these leaves some doubt, even about a row whose copies have always agreed.
PRIOR_ROWS = (0.1, 0.3, 1.0, 3.0, 10.0)
LEAST_GAIN = 0.01  # of the loss; on two tables where it gained less, new rows did 1% to 2% worse


@dataclass(frozen=True, eq=False)
class Repeats:
    """The hash of each distinct training row, with the count and the mean label of its copies."""

    hashes: np.ndarray  # sorted
    counts: np.ndarray
    means: np.ndarray  # a column for each class, or one for a number
    prior_rows: float

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.counts.nbytes + self.means.nbytes

    def adjust(self, X: Matrix, predicted: np.ndarray) -> np.ndarray:
        """Move the prediction of each row that has copies towards their mean label."""
        hashes = X.row_hashes()
        nearest = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        counts = np.where(self.hashes[nearest] == hashes, self.counts[nearest], 0)[:, None]
        return predicted + counts / (counts + self.prior_rows) * (self.means[nearest] - predicted)


def fit_repeats(
    data: "Dataset", nested: np.ndarray, loss: Callable[[np.ndarray, np.ndarray], float]
) -> Repeats | None:
    """Summarise the labels of equal rows, if that lowers the loss of rows that are left out.

    `nested` has the stack's nested prediction for each row, or NaN, and `loss` scores predictions
    for the rows at given positions.
    """
    # Without groups no copies were found. In time order, a row's later copies are not yet known.
    if data.groups is None or data.order is not None:
        return None
    if data.X.directions:  # the labels of copies would make a bump in a monotone prediction
        return None
    hashes, code = np.unique(data.X.row_hashes(), return_inverse=True)
    weight = np.ones(len(code)) if data.weight is None else (data.weight > 0).astype(float)
    labels = np.eye(data.task.n_classes)[data.y] if data.task.n_classes else data.y[:, None]
    labels = weight[:, None] * labels
    counts, sums = np.bincount(code, weight), pd.DataFrame(labels).groupby(code).sum().to_numpy()

    rows = np.flatnonzero(~np.isnan(nested[:, 0]))
    other_counts = (counts[code] - weight)[rows, None]
    other_sums = (sums[code] - labels)[rows]

    def left_out_loss(prior_rows: float) -> float:
        return loss(rows, (other_sums + prior_rows * nested[rows]) / (other_counts + prior_rows))

    prior_rows = min(PRIOR_ROWS, key=left_out_loss)
    if not left_out_loss(prior_rows) < (1 - LEAST_GAIN) * loss(rows, nested[rows]):
        return None
    return Repeats(hashes, counts, sums / np.maximum(counts, 1)[:, None], prior_rows)
