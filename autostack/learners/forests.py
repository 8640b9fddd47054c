"""Forests that scikit-learn grows, and that are then kept in about a tenth of its space."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.adapter import Adapter

# This many paths, one for each row and tree, descend together and stay in the processor's cache.
BLOCK_PATHS = 30_000
MOST_REFINED_TREES = 400


class _Forest(Adapter):
    """A scikit-learn forest that is replaced by its `Trees` once it is fitted."""

    family = "forest"
    encoding = "ordinal"
    takes_monotone = True
    smoothing = 0.005
    fixed: ClassVar = {"n_estimators": 120}
    seconds_per_split: ClassVar[float]

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Let the leaves grow with the table, so that the stored model does not."""
        return {"min_samples_leaf": 1 + shape.rows // 4_000}

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Grow three times as many trees, with leaves of half the size."""
        trees = 3 * params.get("n_estimators", cls.fixed["n_estimators"])
        if trees > MOST_REFINED_TREES:
            return {}
        leaf = params["min_samples_leaf"]
        return {"n_estimators": trees, "min_samples_leaf": max(leaf // 2, min(leaf, 1))}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        fraction = params.get("max_features")
        tried = shape.columns * (fraction if isinstance(fraction, float) else 0.4) + 2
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
        return self._smooth(mean) if self.n_classes else mean


class RandomForest(_Forest):
    """A random forest: trees on bootstrap samples, with the best splits (``random_forest``).

    It reads the ordinal encoding, and takes the parameters of scikit-learn's estimator. Only the
    splits and the leaves' values are stored.

    Parameters
    ----------
    n_estimators : int, default=120
        The number of trees.
    min_samples_leaf : int, optional
        The fewest rows in a leaf. By default it is one more for every 4,000 rows, which bounds the
        model's size.
    max_features : int, float or str, optional
        The columns tried at each split.
    """

    classifier = "sklearn.ensemble.RandomForestClassifier"
    regressor = "sklearn.ensemble.RandomForestRegressor"
    seconds_per_split = 2.5e-8


class ExtraTrees(_Forest):
    """Extremely randomised trees, which draw their split points at random (``extra_trees``).

    It reads the ordinal encoding, and takes the parameters of scikit-learn's estimator. Only the
    splits and the leaves' values are stored.

    Parameters
    ----------
    n_estimators : int, default=120
        The number of trees.
    min_samples_leaf : int, optional
        The fewest rows in a leaf. By default it is one more for every 4,000 rows, which bounds the
        model's size.
    max_features : int, float or str, optional
        The columns tried at each split.
    """

    classifier = "sklearn.ensemble.ExtraTreesClassifier"
    regressor = "sklearn.ensemble.ExtraTreesRegressor"
    seconds_per_split = 1e-8


class Trees:
    """The splits and leaves of a whole forest, in flat arrays.

    Splits and leaves are numbered apart, across all trees. A node is a split's number, or the
    bitwise complement of a leaf's number, so that every leaf is negative.
    """

    def __init__(self, trees: list[Any]) -> None:
        roots, children, columns, thresholds, missing_left, values = [], [], [], [], [], []
        n_splits = n_leaves = 0
        for tree in trees:
            splits = tree.children_left >= 0
            leaves = ~splits
            split_numbers = n_splits + splits.cumsum() - 1
            leaf_numbers = n_leaves + leaves.cumsum() - 1
            nodes = np.where(splits, split_numbers, ~leaf_numbers)
            n_splits, n_leaves = n_splits + splits.sum(), n_leaves + leaves.sum()
            roots.append(nodes[0])
            left_and_right = np.column_stack([tree.children_left, tree.children_right])
            children.append(nodes[left_and_right[splits]])
            columns.append(tree.feature[splits])
            thresholds.append(tree.threshold[splits])
            missing_left.append(tree.missing_go_to_left[splits])
            values.append(sparse.csr_matrix(tree.value[leaves, 0].astype(np.float32)))
        self.roots = np.array(roots, np.int32)
        self.children = np.concatenate(children, dtype=np.int32).ravel()
        self.columns = np.concatenate(columns).astype(np.min_scalar_type(trees[0].n_features))
        self.thresholds = _rounded_down(np.concatenate(thresholds))
        self.missing_right = np.concatenate(missing_left) == 0
        self.values = sparse.vstack(values, format="csr")  # A leaf holds few of many classes.
        if self.values.shape[1] <= 3:
            self.values = self.values.toarray()

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Average, over the trees, the values of the leaves that each row reaches."""
        leaves = self._leaves(X)
        starts = np.arange(0, len(leaves) + 1, len(self.roots))
        shape = len(X), self.values.shape[0]
        reached = sparse.csr_matrix((np.ones(len(leaves), np.float32), leaves, starts), shape)
        total = reached @ self.values
        return (total.toarray() if sparse.issparse(total) else total) / len(self.roots)

    def _leaves(self, X: np.ndarray) -> np.ndarray:
        """Find each row's leaf in each tree, row after row. All paths take each step together."""
        cells, n_trees, has_missing = X.ravel(), len(self.roots), np.isnan(X).any()
        reached = np.tile(self.roots, len(X))
        paths = np.flatnonzero(reached >= 0)
        nodes, row_start = reached[paths].astype(np.intp), paths // n_trees * X.shape[1]
        while len(paths):
            cell = cells.take(row_start + self.columns.take(nodes))
            right = cell > self.thresholds.take(nodes)
            if has_missing:
                right |= np.isnan(cell) & self.missing_right.take(nodes)
            nodes = self.children.take(2 * nodes + right).astype(np.intp)
            if nodes.min() < 0:
                reached[paths] = nodes
                going = np.flatnonzero(nodes >= 0)
                paths, nodes, row_start = (
                    paths.take(going),
                    nodes.take(going),
                    row_start.take(going),
                )
        return ~reached


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Round thresholds down to float32, so that every float32 value stays on its side."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
