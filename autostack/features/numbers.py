"""Steps that prepare numbers for learners that measure distances or follow gradients.

Each step is fitted by its constructor, on an array with a column for each number.
"""

import numpy as np
from scipy.special import ndtri

SCALINGS = ("standard", "log", "quantile", "sparse")
HUGE = 1e30  # learners compute in float32, which overflows not far above this
SQUEEZE = 6  # scaled values stay within this many standard deviations
SPARSE_SHARE = 0.7  # a column is sparse if it has its usual value in more of the rows
SPARSE_LENGTH = 5  # a row's sparse columns together weigh as much as 25 standardised ones
MAX_SPLINE_COLUMNS = 512  # a wide table gets fewer pieces, so that its fits stay quick


class Filler:
    """Fill missing values with the median, and flag them in each column that had some."""

    def __init__(self, values: np.ndarray) -> None:
        missing = np.isnan(values)
        self.flagged = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
        # One sort puts every column's missing values last, where nanmedian would loop over them.
        ranked, present = np.sort(values, axis=0), (~missing).sum(axis=0)
        middles = np.take_along_axis(ranked, np.array([(present - 1) // 2, present // 2]), axis=0)
        self.medians = np.nan_to_num(middles.mean(axis=0))

    def transform(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the filled columns, and an indicator for each flagged one."""
        missing = np.isnan(values)
        return np.where(missing, self.medians, values), missing[:, self.flagged]


class Scaler:
    """Standardise columns, and squeeze far values smoothly so that no outlier dominates a fit.

    The scaling "log" first takes the logarithm of non-negative columns with a long right tail, and
    "quantile" first maps every column to a normal distribution. All keep the order of the values.
    """

    def __init__(self, values: np.ndarray, scaling: str) -> None:
        self.logged = np.zeros(0, int)
        self.knots: list[tuple[np.ndarray, np.ndarray]] = []
        if scaling == "log":
            low, middle, high = np.quantile(values, [0.02, 0.5, 0.98], axis=0)
            skewed = (values.min(axis=0) >= 0) & (high - middle > 2 * (middle - low))
            self.logged = np.flatnonzero(skewed)
            self.offset = np.where(low > 0, low / 10, high / 20 + 1e-9)[skewed]
        elif scaling == "quantile":
            self.knots = [_normal_knots(column) for column in values.T]
        shaped = self._reshape(values)
        # The ends are trimmed, as one wild cell would otherwise flatten the rest of its column.
        low, high = np.quantile(shaped, [0.005, 0.995], axis=0, method="nearest")
        trimmed = np.where(high > low, np.clip(shaped, low, high), shaped)
        self.centre = trimmed.mean(axis=0)
        self.spread = np.where(np.ptp(trimmed, axis=0) > 0, trimmed.std(axis=0), np.inf)

    def transform(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Scale the columns. One that was constant in training becomes zero."""
        z = (self._reshape(values) - self.centre) / self.spread
        z = np.clip(z, -1e6, 1e6, out=z).astype(dtype)
        return z / np.sqrt(1 + z * z / SQUEEZE**2)

    def _reshape(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64)
        if len(self.logged):
            values[:, self.logged] = np.log(np.maximum(values[:, self.logged], 0) + self.offset)
        for column, knots in enumerate(self.knots):
            values[:, column] = np.interp(values[:, column], *knots)
        return values


def _normal_knots(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some quantiles of a column, and the normal quantiles that they map to."""
    shares = np.linspace(0.01, 0.99, 33)
    knots, tie = np.unique(np.quantile(column, shares), return_inverse=True)
    return knots, ndtri(np.bincount(tie, shares) / np.bincount(tie))


class SparseScaler:
    """Weigh columns that are mostly zero as TF-IDF weighs words, and scale the rest by "log".

    If it were standardised, a rare column would outweigh all others whenever it is not zero.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.is_sparse = (values == 0).mean(axis=0) > SPARSE_SHARE
        sizes = np.abs(values[:, self.is_sparse])
        filled = np.count_nonzero(sizes, axis=0)
        self.unit = (sizes.sum(axis=0) / np.maximum(filled, 1) + 1e-9).astype(np.float32)
        self.weight = (np.log(len(values) / (1 + filled)) ** 0.5 * (filled > 1)).astype(np.float32)
        self.others = Scaler(values[:, ~self.is_sparse], "log")

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the sparse columns, with about one length in every row, and then the others."""
        sparse = values.compress(self.is_sparse, axis=1)
        weighted = np.arcsinh(np.clip(sparse / self.unit, -1e6, 1e6), dtype=np.float32)
        weighted *= self.weight
        weighted *= SPARSE_LENGTH / (np.linalg.norm(weighted, axis=1, keepdims=True) + 1)
        return np.hstack([weighted, self.others.transform(values[:, ~self.is_sparse])])


class Splines:
    """Make linear splines: a ramp between each two neighbouring quantiles of a column."""

    def __init__(self, values: np.ndarray, pieces: int) -> None:
        pieces = min(pieces, MAX_SPLINE_COLUMNS // max(values.shape[1], 1))
        ramps = []
        for column, own in enumerate(values.T):
            knots = np.unique(np.quantile(own, np.linspace(0, 1, pieces + 1), method="nearest"))
            if len(knots) > 2:  # a single ramp would repeat the column
                ramps += [(column, *ramp) for ramp in zip(knots[:-1], np.diff(knots), strict=True)]
        columns, self.starts, self.widths = np.array(ramps, np.float32).reshape(-1, 3).T
        self.columns = columns.astype(int)
        self.centre = np.float32(0)
        self.centre = self.transform(values).mean(axis=0)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the ramps, which each rise by one and have a mean of zero in training."""
        ramps = values.take(self.columns, axis=1)
        ramps -= self.starts
        ramps /= self.widths
        return np.clip(ramps, 0, 1, out=ramps) - self.centre
