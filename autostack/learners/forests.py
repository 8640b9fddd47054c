"""Forests: grown by scikit-learn, and kept in about a tenth of its space."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from autostack.features.labels import CodedRows
from autostack.features.shape import Shape
from autostack.learners.adapter import Adapter

BLOCK_PATHS = 30_000  # rows times trees that descend together, within the processor's cache


class _Forest(Adapter):
    family = "forest"
    encoding = "ordinal"
    floor = 0.005
    fixed: ClassVar = {"n_estimators": 120}
    seconds_per_split: ClassVar[float]

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Leaves grow with the table, so that the stored model does not."""
        return {"min_samples_leaf": 1 + shape.rows // 4_000}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        share = params.get("max_features")
        tried = shape.columns * (share if isinstance(share, float) else 0.4) + 2
        # A sparse column splits off few rows at a time, so trees grow deep.
        depth = np.log2(shape.rows) * (1 + 2 * shape.sparse_columns / (shape.columns + 50))
        per_row = depth * tried * cls.seconds_per_split * (1 + shape.outputs / 60)
        return float(params.get("n_estimators", 120) * (1.4e-3 + shape.rows * per_row))

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        return {"n_jobs": self.threads} | super().arguments(rows)

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.n_classes = rows.n_classes
        forest = self.build(rows).fit(rows.X, rows.y, rows.sample_weight)
        self.trees = Trees([tree.tree_ for tree in forest.estimators_])

    def predict(self, X: np.ndarray) -> np.ndarray:
        step = max(1, BLOCK_PATHS // len(self.trees.roots))
        mean = np.vstack([self.trees.mean(X[row : row + step]) for row in range(0, len(X), step)])
        return self._floored(mean) if self.n_classes else mean


class RandomForest(_Forest):
    classifier = "sklearn.ensemble.RandomForestClassifier"
    regressor = "sklearn.ensemble.RandomForestRegressor"
    seconds_per_split = 2.5e-8


class ExtraTrees(_Forest):
    classifier = "sklearn.ensemble.ExtraTreesClassifier"
    regressor = "sklearn.ensemble.ExtraTreesRegressor"
    seconds_per_split = 1e-8


class Trees:
    """The splits of all trees in one list. A place is a split's number, or ~ a leaf's."""

    def __init__(self, trees: list[Any]) -> None:
        roots, children, columns, thresholds, gaps_left, values = [], [], [], [], [], []
        n_splits = n_leaves = 0
        for tree in trees:
            splits = tree.children_left >= 0
            leaves = ~splits
            place = np.where(
                splits, n_splits + splits.cumsum() - 1, ~(n_leaves + leaves.cumsum() - 1)
            )
            n_splits, n_leaves = n_splits + splits.sum(), n_leaves + leaves.sum()
            roots.append(place[0])
            children.append(
                place[np.column_stack([tree.children_left, tree.children_right])[splits]]
            )
            columns.append(tree.feature[splits])
            thresholds.append(tree.threshold[splits])
            gaps_left.append(tree.missing_go_to_left[splits])
            values.append(sparse.csr_matrix(tree.value[leaves, 0].astype(np.float32)))
        self.roots = np.array(roots, np.int32)
        self.children = np.concatenate(children, dtype=np.int32).ravel()
        self.columns = np.concatenate(columns).astype(np.min_scalar_type(trees[0].n_features))
        self.thresholds = _rounded_down(np.concatenate(thresholds))
        self.gaps_right = np.concatenate(gaps_left) == 0
        self.values = sparse.vstack(values, format="csr")  # a leaf holds few of many classes
        if self.values.shape[1] <= 3:
            self.values = self.values.toarray()

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Over the trees, of the values in the leaves that each row reaches."""
        leaves = self._leaves(X)
        starts = np.arange(0, len(leaves) + 1, len(self.roots))
        shape = len(X), self.values.shape[0]
        reached = sparse.csr_matrix((np.ones(len(leaves), np.float32), leaves, starts), shape)
        total = reached @ self.values
        return (total.toarray() if sparse.issparse(total) else total) / len(self.roots)

    def _leaves(self, X: np.ndarray) -> np.ndarray:
        """Row by row, its leaf in each tree. All paths take a step together."""
        cells, n_trees, has_gaps = X.ravel(), len(self.roots), np.isnan(X).any()
        reached = np.tile(self.roots, len(X))
        paths = np.flatnonzero(reached >= 0)
        place, row_start = reached[paths].astype(np.intp), paths // n_trees * X.shape[1]
        while len(paths):
            cell = cells.take(row_start + self.columns.take(place))
            right = cell > self.thresholds.take(place)
            if has_gaps:
                right |= np.isnan(cell) & self.gaps_right.take(place)
            place = self.children.take(2 * place + right).astype(np.intp)
            if place.min() < 0:
                reached[paths] = place
                going = np.flatnonzero(place >= 0)
                paths, place, row_start = (
                    paths.take(going),
                    place.take(going),
                    row_start.take(going),
                )
        return ~reached


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """To float32, so that every float32 stays on its side."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
