"""The quick model of the probes: a few random trees, which remember rows as a stack can."""

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from autostack.features.categories import TargetMeans
from autostack.features.labels import Labels
from autostack.nesting.problem import Problem

TREES = 16
MOST_COLUMNS = 24
PRIOR_SHARE = 0.05  # of a probability, so that none is zero
WORSE = 1.1  # times the squared error
STANDARD_ERRORS = 3


class Forest:
    """Fits and scores on a sample of rows. Masks and predictions are over that sample.

    The feature at the position `remembered` also counts as a category, if it is a number.
    """

    def __init__(self, problem: Problem, rows: np.ndarray, remembered: int | None = None) -> None:
        data = problem.data
        self.problem, self.rows = problem, rows
        self.values, self.levels = data.X.values[rows], data.X.levels
        if remembered is not None and not self.levels[remembered]:
            distinct, code = np.unique(self.values[:, remembered], return_inverse=True)
            self.values = np.column_stack([self.values, code])
            self.levels = np.append(self.levels, len(distinct))
        groups = None if data.groups is None or data.order is not None else data.groups[rows]
        self.labels = Labels(data.y[rows], data.task.n_classes, groups=groups, seed=problem.seed)
        y = data.y[rows, None]
        self.targets = (y == np.arange(data.task.n_classes)) * 1.0 if data.task.n_classes else y
        self.width = self.targets.shape[1]

    def predict(self, training: np.ndarray) -> np.ndarray:
        """For every row, though only those outside `training` mean anything."""
        labels = self.labels[training]
        features, followed = self._features(training), labels.main_columns()
        features = features[:, _most_related(features[training], followed)]
        targets, total = self.targets[training], np.zeros_like(self.targets)
        known = features[training]
        for seed in range(TREES):
            tree = ExtraTreeRegressor(min_samples_leaf=3, max_features=0.5, random_state=seed)
            tree.fit(known, followed, check_input=False)
            # The trees follow the commonest classes alone, but their leaves count all.
            leaf = tree.apply(features, check_input=False)
            sums = np.zeros((tree.tree_.node_count, self.width))
            np.add.at(sums, leaf[training], targets)
            total += sums[leaf] / tree.tree_.n_node_samples[leaf, None]
        prior = PRIOR_SHARE if labels.n_classes else 0
        return (1 - prior) * total / TREES + prior * self.targets.mean(axis=0)

    def is_clearly_worse(
        self, predicted: np.ndarray, than: np.ndarray, asked: np.ndarray, unit: np.ndarray
    ) -> bool:
        """By squared error, which is steadier than most metrics. Rows of one unit count as one."""
        worse, better = (((p - self.targets)[asked] ** 2).sum(axis=1) for p in (predicted, than))
        gap = worse - better
        spread = np.linalg.norm(np.bincount(unit[asked], gap - gap.mean()))
        return bool(worse.sum() > WORSE * better.sum() and gap.sum() > STANDARD_ERRORS * spread)

    def errors(
        self, usual: np.ndarray, usual_rows: np.ndarray, other: np.ndarray, other_rows: np.ndarray
    ) -> tuple[float, float, float]:
        """Of both predictions and of a constant, each deciding as is best on the usual rows."""
        problem, rows = self.problem, self.rows
        threshold = problem.threshold(rows[usual_rows], usual[usual_rows])

        def error(predicted: np.ndarray, asked: np.ndarray) -> float:
            return problem.metric.error(problem.score(rows[asked], predicted[asked], threshold))

        constant = np.broadcast_to(usual.mean(axis=0), usual.shape)
        return error(usual, usual_rows), error(other, other_rows), error(constant, other_rows)

    def _features(self, training: np.ndarray) -> np.ndarray:
        """Numbers with gaps below them all, and each category's mean target."""
        is_category = self.levels > 0
        numbers = self.values[:, ~is_category]
        lowest = np.fmin.reduce(numbers, axis=0, initial=np.inf)
        parts = [np.nan_to_num(np.where(np.isnan(numbers), lowest - 1, numbers), posinf=0)]
        if is_category.any():
            codes, means = self.values[:, is_category], TargetMeans(self.levels[is_category])
            known = means.fit_transform(codes[training], self.labels[training])
            parts.append(means.transform(codes))
            parts[-1][training] = known
        return np.hstack(parts, dtype=np.float32)


def _most_related(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The positions of the columns that correlate most with any of the targets."""
    centred = features - features.mean(axis=0, dtype=float)
    covariance = np.abs(centred.T @ (targets - targets.mean(axis=0))).max(axis=1)
    return np.argsort(-covariance / (centred.std(axis=0) + 1e-30))[:MOST_COLUMNS]
