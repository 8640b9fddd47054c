"""Two ways to turn category codes into numbers. Each handles all columns in one lookup."""

import numpy as np

from autostack.features.labels import CodedRows

MAX_INDICATORS = 32  # per column; rarer levels are left to target means
PRIOR_ROWS = 10  # how many rows' worth of the overall mean each level starts with


class _Levels:
    """Numbers the levels of several columns in one sequence, with a gap as one more level."""

    def __init__(self, levels: np.ndarray) -> None:
        self.levels = levels
        self.starts = np.cumsum(levels + 1) - (levels + 1)
        self.total = int((levels + 1).sum())

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(codes), self.levels, codes).astype(np.intp) + self.starts


class OneHot:
    """An indicator for each of a column's commonest levels, and only one for two levels."""

    def __init__(self, codes: np.ndarray, levels: np.ndarray) -> None:
        self.number = _Levels(levels)
        counts = np.bincount(self.number(codes).ravel(), minlength=self.number.total)
        self.columns: list[tuple[int, int]] = []  # (input column, level)
        for column, (start, size) in enumerate(zip(self.number.starts, levels + 1, strict=True)):
            own = counts[start : start + size]
            commonest = np.argsort(-own, kind="stable")[:MAX_INDICATORS]
            kept = commonest[own[commonest] > 1]
            kept = kept[1:] if len(kept) <= 2 else kept
            self.columns += [(column, int(level)) for level in kept]
        self.position = np.full(self.number.total, len(self.columns))
        for position, (column, level) in enumerate(self.columns):
            self.position[self.number.starts[column] + level] = position

    def transform(self, codes: np.ndarray) -> np.ndarray:
        out = np.zeros((len(codes), len(self.columns) + 1), np.float32)
        np.put_along_axis(out, self.position[self.number(codes)], 1, axis=1)
        return out[:, :-1]


class TargetMeans:
    """Each level's mean target, shrunk towards the overall mean; with `counts`, also its size."""

    def __init__(self, levels: np.ndarray, counts: bool = False) -> None:
        self.number, self.counts = _Levels(levels), counts

    def fit_transform(self, rows: CodedRows) -> np.ndarray:
        """Encode the training rows' codes so that none sees its own label, group or future."""
        weight, level = rows.weights, self.number(rows.X)
        centred = rows.centred_columns() * weight[:, None]
        self.means = self._means(level, centred, weight, 1.0)

        out = np.empty((*level.shape, self.means.shape[1]), np.float32)
        for known, held in rows.splits(8) if out.size else ():
            means = self._means(level[known], centred[known], weight[known], known.mean() or 1.0)
            out[held] = means[level[held]]
        return out.reshape(len(level), -1)

    def transform(self, codes: np.ndarray) -> np.ndarray:
        width = codes.shape[1] * self.means.shape[1]
        return self.means[self.number(codes)].reshape(len(codes), width)

    def _means(
        self, level: np.ndarray, weighted: np.ndarray, weight: np.ndarray, share: float
    ) -> np.ndarray:
        """A row for each level, from rows that are that `share` of all."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(level.ravel(), values.repeat(level.shape[1]), self.number.total)

        sizes = total(weight)
        columns = [total(column) / (sizes + PRIOR_ROWS) for column in weighted.T]
        if self.counts:
            columns.append(np.log1p(sizes / share))
        return np.column_stack(columns).astype(np.float32)
