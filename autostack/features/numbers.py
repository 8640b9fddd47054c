"""Numeric columns made fit for learners that measure distances or take gradients."""

import numpy as np
from scipy.special import ndtri

from autostack.features.shape import SPARSE

SCALINGS = ("standard", "log", "quantile", "sparse")
SPARSE_LENGTH = 5  # of a row's sparse columns together, in standard deviations


class Filler:
    """Fills gaps with the median, and adds an indicator for each column that had some."""

    def __init__(self, values: np.ndarray) -> None:
        gaps = np.isnan(values)
        self.flagged = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
        # One sort puts every column's gaps last; nanmedian would loop over the columns.
        ranked, present = np.sort(values, axis=0), (~gaps).sum(axis=0)
        middles = np.take_along_axis(ranked, np.array([(present - 1) // 2, present // 2]), axis=0)
        self.medians = np.nan_to_num(middles.mean(axis=0))

    def transform(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = np.isnan(values)
        return np.where(gaps, self.medians, values), gaps[:, self.flagged]


class Scaler:
    """Standardises, then squeezes far values so that no outlier dominates a fit.

    "log" first takes the logarithm of non-negative columns with a long right tail, and
    "quantile" first maps every column to a normal distribution.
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
        # Trimmed, as one wild cell would otherwise flatten the rest of its column.
        low, high = np.quantile(shaped, [0.005, 0.995], axis=0, method="nearest")
        trimmed = np.where(high > low, np.clip(shaped, low, high), shaped)
        self.centre = trimmed.mean(axis=0)
        self.spread = np.where(np.ptp(trimmed, axis=0) > 0, trimmed.std(axis=0), np.inf)

    def _reshape(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64)
        if len(self.logged):
            values[:, self.logged] = np.log(np.maximum(values[:, self.logged], 0) + self.offset)
        for column, knots in enumerate(self.knots):
            values[:, column] = np.interp(values[:, column], *knots)
        return values

    def transform(self, values: np.ndarray) -> np.ndarray:
        z = (self._reshape(values) - self.centre) / self.spread
        z = np.clip(z, -1e6, 1e6, out=z).astype(np.float32)
        return z / np.sqrt(1 + z * z / 36)


class SparseScaler:
    """Weighs columns that are mostly zero as words are weighed, and scales the rest by "log".

    Standardised, a rare column would shout whenever it is not zero.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.is_sparse = (values == 0).mean(axis=0) > SPARSE
        sizes = np.abs(values[:, self.is_sparse])
        filled = np.count_nonzero(sizes, axis=0)
        self.unit = (sizes.sum(axis=0) / np.maximum(filled, 1) + 1e-9).astype(np.float32)
        self.weight = (np.log(len(values) / (1 + filled)) ** 0.5 * (filled > 1)).astype(np.float32)
        self.others = Scaler(values[:, ~self.is_sparse], "log")

    def transform(self, values: np.ndarray) -> np.ndarray:
        sparse = values.compress(self.is_sparse, axis=1)
        weighed = np.arcsinh(np.clip(sparse / self.unit, -1e6, 1e6), dtype=np.float32)
        weighed *= self.weight
        weighed *= SPARSE_LENGTH / (np.linalg.norm(weighed, axis=1, keepdims=True) + 1)
        return np.hstack([weighed, self.others.transform(values[:, ~self.is_sparse])])


def _normal_knots(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = np.linspace(0.01, 0.99, 33)
    knots, tie = np.unique(np.quantile(column, shares), return_inverse=True)
    return knots, ndtri(np.bincount(tie, shares) / np.bincount(tie))


class Splines:
    """Linear splines: a ramp from 0 to 1 between each two neighbouring quantiles of a column."""

    MAX_WIDTH = 512

    def __init__(self, values: np.ndarray, pieces: int) -> None:
        pieces = min(pieces, self.MAX_WIDTH // max(values.shape[1], 1))
        ramps = []
        for column, own in enumerate(values.T):
            knots = np.unique(np.quantile(own, np.linspace(0, 1, pieces + 1), method="nearest"))
            if len(knots) > 2:
                ramps += [(column, *ramp) for ramp in zip(knots, np.diff(knots), strict=False)]
        columns, self.starts, self.widths = np.array(ramps, np.float32).reshape(-1, 3).T
        self.columns = columns.astype(int)
        self.centre = np.float32(0)
        self.centre = self.transform(values).mean(axis=0)

    def transform(self, values: np.ndarray) -> np.ndarray:
        ramps = values.take(self.columns, axis=1)
        ramps -= self.starts
        ramps /= self.widths
        return np.clip(ramps, 0, 1, out=ramps) - self.centre
