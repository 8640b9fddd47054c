"""The encoding that changes nothing: a user's own pipeline gets the table's named columns."""

import numpy as np
import pandas as pd

from autostack.features.rows import CodedRows
from autostack.table.frames import to_frame
from autostack.table.matrix import Matrix


class FrameEncoder:
    """Stand in for an `Encoder` where a learner does its own encoding."""

    native_levels = np.zeros(0, int)
    n_increasing = 0

    def fit_transform(self, rows: CodedRows) -> pd.DataFrame:
        """Return the training rows as a frame. There is nothing to fit."""
        return to_frame(rows.X)

    def transform(self, X: Matrix) -> pd.DataFrame:
        """Return the rows as a new frame, which the learner is free to change."""
        return to_frame(X)
