"""The quick models of the probes: random trees, which remember rows as a stack can, and a line."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

from autostack.features.categories import TargetMeans
from autostack.features.labels import MAX_TARGET_COLUMNS, CodedRows
from autostack.nesting.problem import Problem
from autostack.validation.objective import weighted_quantiles

TREES = 16
MOST_COLUMNS = 24
SMALL_LEAF, LARGE_LEAF = 2, 12
PRIOR_SHARE = 0.05  # of a probability, so that none is zero
WORSE = 1.1  # times the squared error
STANDARD_ERRORS = 3


def cells_per_row(problem: Problem) -> int:
    """About what a row costs a forest: its features, and the target's columns that are followed."""
    levels, n_classes = problem.data.X.levels, problem.task.n_classes
    followed = min(n_classes, MAX_TARGET_COLUMNS) if n_classes > 2 else 1
    return min(int(np.where(levels > 0, followed, 1).sum()), MOST_COLUMNS) + 2 * followed


class Forest:
    """Fits and scores on a sample of rows. Masks and predictions are over that sample.

    It predicts the classes' chances, or the mean of the target as the objective transforms it.
    The feature at the position `suspect` also counts as a category, if it is a number.
    """

    def __init__(self, problem: Problem, rows: np.ndarray, suspect: int | None = None) -> None:
        data, objective = problem.data, problem.objective
        self.problem, self.rows = problem, rows
        values, self.levels = data.X.values[rows], data.X.levels
        self.suspects = [] if suspect is None else [suspect]
        if suspect is not None and not self.levels[suspect]:
            distinct, code = np.unique(values[:, suspect], return_inverse=True)
            self.suspects.append(len(self.levels))
            values = np.column_stack([values, code])
            self.levels = np.append(self.levels, len(distinct))
        y, classes = objective.transform(data.y[rows]), objective.n_classes
        groups = None if data.groups is None or data.order is not None else data.groups[rows]
        weight = objective.weigh(data.y[rows], problem.weight(rows))
        weight = None if weight is None else weight / weight.mean()
        self.coded = CodedRows(values, y, weight, groups, n_classes=classes, seed=problem.seed)
        self.targets = (y[:, None] == np.arange(classes)) * 1.0 if classes else y[:, None]
        self.width = self.targets.shape[1]

    def predict(self, training: np.ndarray, wary: bool = False) -> np.ndarray:
        """For every row. A `wary` forest does without the suspect, and remembers no single row."""
        known = self.coded.take(training)
        features, followed = self._features(training, wary), known.centred_columns()
        features = features[:, _most_related(features[training], followed)]
        weighted = self.targets[training] * known.weights[:, None]
        total = np.zeros_like(self.targets)
        for seed in range(TREES):
            tree = ExtraTreeRegressor(
                min_samples_leaf=LARGE_LEAF if wary else SMALL_LEAF, random_state=seed
            )
            tree.fit(features[training], followed, known.weights, check_input=False)
            # The trees follow the commonest classes alone, but their leaves count all.
            leaf = tree.apply(features, check_input=False)
            sums = np.zeros((tree.tree_.node_count, self.width))
            np.add.at(sums, leaf[training], weighted)
            total += sums[leaf] / tree.tree_.weighted_n_node_samples[leaf, None]
        prior = PRIOR_SHARE if known.n_classes else 0
        return (1 - prior) * total / TREES + prior * self.targets.mean(axis=0)

    def squared_errors(self, predicted: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return (((predicted - self.targets) ** 2).sum(axis=1) * self.coded.weights)[asked]

    def is_clearly_worse(
        self, predicted: np.ndarray, than: np.ndarray, asked: np.ndarray, unit: np.ndarray
    ) -> bool:
        """By squared error, which is steadier than most metrics. Rows of one unit count as one."""
        worse, better = self.squared_errors(predicted, asked), self.squared_errors(than, asked)
        gap = worse - better
        spread = np.linalg.norm(np.bincount(unit[asked], gap - gap.mean()))
        return bool(worse.sum() > WORSE * better.sum() and gap.sum() > STANDARD_ERRORS * spread)

    def errors(
        self, usual: np.ndarray, usual_rows: np.ndarray, other: np.ndarray, other_rows: np.ndarray
    ) -> tuple[float, float, float]:
        """By the search's metric: of both predictions, and of a constant on the other rows.

        A threshold, or each quantile's distance from the mean, is set on the usual rows.
        """
        problem, objective, rows = self.problem, self.problem.objective, self.rows
        if objective.levels:
            misses, weight = (self.targets - usual)[usual_rows, 0], self.coded.weights[usual_rows]
            offsets = weighted_quantiles(misses, objective.levels, weight)
            usual, other = usual + offsets, other + offsets
        usual, other = objective.restore(usual), objective.restore(other)
        constant = objective.constant(problem.data.y[rows], problem.weight(rows))
        threshold = problem.threshold(rows[usual_rows], usual[usual_rows])

        def error(predicted: np.ndarray, asked: np.ndarray) -> float:
            return problem.metric.error(problem.score(rows[asked], predicted[asked], threshold))

        constant = np.broadcast_to(constant, usual.shape)
        return error(usual, usual_rows), error(other, other_rows), error(constant, other_rows)

    def _features(self, training: np.ndarray, wary: bool) -> np.ndarray:
        """Numbers with their gaps below them all, and each category's mean target."""
        values, is_category = self.coded.X, self.levels > 0
        if wary:
            values = values.copy()
            values[:, self.suspects] = 0
        numbers = values[:, ~is_category]
        lowest = np.fmin.reduce(numbers, axis=0, initial=0)
        codes, means = values[:, is_category], TargetMeans(self.levels[is_category])
        of_training_rows = means.fit_transform(self.coded.on(codes).take(training))
        encoded = means.transform(codes)
        encoded[training] = of_training_rows
        filled = np.where(np.isnan(numbers), lowest - 1, numbers)
        return np.hstack([filled, encoded], dtype=np.float32)


class Line(Forest):
    """A linear model on the same features. Unlike trees, it follows a trend past the last date."""

    def predict(self, training: np.ndarray, wary: bool = False) -> np.ndarray:
        known = self.coded.take(training)
        features = self._features(training, wary).astype(float)
        features = features[:, _most_related(features[training], known.centred_columns())]
        spread = features[training].std(axis=0)
        features /= np.where(spread > 0, spread, np.inf)
        ridge = Ridge().fit(features[training], self.targets[training], known.weights)
        predicted = ridge.predict(features).reshape(self.targets.shape)
        if not known.n_classes:
            return predicted
        predicted = np.maximum(predicted, PRIOR_SHARE * self.targets.mean(axis=0))
        return predicted / predicted.sum(axis=1, keepdims=True)


def _most_related(features: np.ndarray, centred_targets: np.ndarray) -> np.ndarray:
    """The positions of the columns that correlate most with any of the targets."""
    centred = features - features.mean(axis=0, dtype=float)
    covariance = np.abs(centred.T @ centred_targets).max(axis=1)
    return np.argsort(-covariance / (centred.std(axis=0) + 1e-30))[:MOST_COLUMNS]
