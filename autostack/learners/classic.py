"""The learners that scikit-learn and CatBoost provide whole."""

from typing import Any, ClassVar

import numpy as np

from autostack.features.labels import Labels
from autostack.learners.adapter import Adapter
from autostack.learners.base import Shape


class CatBoost(Adapter):
    classifier = "catboost.CatBoostClassifier"
    regressor = "catboost.CatBoostRegressor"
    requires = "catboost"
    family = "booster"
    encoding = "ordinal"
    fixed: ClassVar = {
        "iterations": 400,
        "thread_count": 1,
        "verbose": False,
        "allow_writing_files": False,
    }

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        per_tree = (shape.rows + 150 * 2 ** params.get("depth", 6)) * shape.columns * 6e-9
        return 0.1 + params.get("iterations", 400) * shape.outputs * per_tree


class HistGradientBoosting(Adapter):
    classifier = "sklearn.ensemble.HistGradientBoostingClassifier"
    regressor = "sklearn.ensemble.HistGradientBoostingRegressor"
    family = "booster"
    encoding = "ordinal"  # with gaps left in, it crashes on a column that has nothing else
    fixed: ClassVar = {"early_stopping": False}  # its own split would ignore groups and time

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        per_tree = 1.5e-3 + shape.rows * shape.columns * 6e-9
        return params.get("max_iter", 100) * shape.outputs * per_tree


class AdaBoost(Adapter):
    classifier = "sklearn.ensemble.AdaBoostClassifier"
    regressor = "sklearn.ensemble.AdaBoostRegressor"
    family = "adaboost"
    encoding = "ordinal"
    seconds_per_cell = 8e-6


class _Forest(Adapter):
    family = "forest"
    encoding = "ordinal"
    floor = 0.005
    fixed: ClassVar = {"n_estimators": 120}
    seconds_per_split: ClassVar[float]

    @classmethod
    def defaults(cls, shape: Shape) -> dict[str, Any]:
        """Leaves grow with the table, so that the stored model does not."""
        return {"min_samples_leaf": 1 + shape.rows * max(1, shape.n_classes // 8) // 4_000}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        share = params.get("max_features")
        tried = shape.columns * (share if isinstance(share, float) else 0.4) + 2
        per_tree = 1.4e-3 + shape.rows * np.log2(shape.rows) * tried * cls.seconds_per_split
        return float(params.get("n_estimators", 120) * per_tree)

    def predict(self, X: np.ndarray) -> np.ndarray:
        # Straight from the trees: the forest's own method spends milliseconds on dispatch.
        trees = [tree.tree_ for tree in self.estimator.estimators_]
        X = np.ascontiguousarray(X)
        mean = np.reshape(sum(tree.predict(X) for tree in trees), (len(X), -1)) / len(trees)
        return self._floored(mean) if self.n_classes else mean


class RandomForest(_Forest):
    classifier = "sklearn.ensemble.RandomForestClassifier"
    regressor = "sklearn.ensemble.RandomForestRegressor"
    seconds_per_split = 2.5e-8


class ExtraTrees(_Forest):
    classifier = "sklearn.ensemble.ExtraTreesClassifier"
    regressor = "sklearn.ensemble.ExtraTreesRegressor"
    seconds_per_split = 1e-8


class Bagging(Adapter):
    classifier = "sklearn.ensemble.BaggingClassifier"
    regressor = "sklearn.ensemble.BaggingRegressor"
    family = "forest"
    encoding = "ordinal"
    floor = 0.02
    seconds_per_cell = 1e-5


class DecisionTree(Adapter):
    classifier = "sklearn.tree.DecisionTreeClassifier"
    regressor = "sklearn.tree.DecisionTreeRegressor"
    family = "tree"
    encoding = "ordinal"
    bagged = True
    floor = 0.02


class Linear(Adapter):
    """Logistic or ridge regression. `C` is the inverse penalty of both."""

    classifier = "sklearn.linear_model.LogisticRegression"
    regressor = "sklearn.linear_model.Ridge"
    family = "linear"
    fixed: ClassVar = {"max_iter": 200}

    @classmethod
    def parameter_names(cls, classification: bool) -> list[str]:
        return [*super().parameter_names(classification), "C"]

    def arguments(self, X: np.ndarray, labels: Labels) -> dict[str, Any]:
        arguments = super().arguments(X, labels)
        if not labels.n_classes and "C" in arguments:
            arguments["alpha"] = 1 / arguments.pop("C")
        return arguments


class Logistic(Linear):
    tasks = ("classification",)


class Ridge(Adapter):
    classifier = "sklearn.linear_model.RidgeClassifier"
    regressor = "sklearn.linear_model.Ridge"
    family = "linear"
    seconds_per_cell = 2e-7


class KernelSVM(Adapter):
    """`gamma_factor` multiplies scikit-learn's "scale" rule for the kernel's width."""

    classifier = "sklearn.svm.SVC"
    regressor = "sklearn.svm.SVR"
    family = "kernel"
    keeps_rows = True
    fixed: ClassVar = {"max_iter": 200_000}

    @classmethod
    def parameter_names(cls, classification: bool) -> list[str]:
        return [*super().parameter_names(classification), "gamma_factor"]

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        return 0.01 + shape.rows**2 * (shape.columns + 30) * (8e-10 if shape.n_classes else 2e-9)

    def arguments(self, X: np.ndarray, labels: Labels) -> dict[str, Any]:
        arguments = super().arguments(X, labels)
        factor = arguments.pop("gamma_factor", 1.0)
        return {"gamma": factor / float(X.var(axis=0).sum() + 1e-9), **arguments}


class LinearSVM(Adapter):
    classifier = "sklearn.svm.LinearSVC"
    regressor = "sklearn.svm.LinearSVR"
    family = "linear"
    seconds_per_cell = 3e-6


class Neighbours(Adapter):
    classifier = "sklearn.neighbors.KNeighborsClassifier"
    regressor = "sklearn.neighbors.KNeighborsRegressor"
    family = "neighbours"
    keeps_rows = True
    bagged = True
    floor = 0.02

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        return 0.01 + shape.rows**2 * (shape.columns + 30) * 2e-10


class NaiveBayes(Adapter):
    classifier = "sklearn.naive_bayes.GaussianNB"
    tasks = ("classification",)
    family = "bayes"
    floor = 0.002
    fixed: ClassVar = {"var_smoothing": 1e-3}


class LinearDiscriminant(Adapter):
    classifier = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    tasks = ("classification",)
    family = "linear"
    fixed: ClassVar = {"solver": "lsqr", "shrinkage": 0.05}


class QuadraticDiscriminant(Adapter):
    classifier = "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis"
    tasks = ("classification",)
    family = "bayes"
    floor = 0.002
    fixed: ClassVar = {"solver": "eigen", "shrinkage": 0.05, "tol": 0.0}

    def fit(self, X: np.ndarray, labels: Labels, levels: np.ndarray) -> None:
        # A class needs some spread to have a covariance, even if its rows are one or all alike.
        rows = np.append(np.arange(len(X)), np.flatnonzero(np.bincount(labels.y)[labels.y] == 1))
        jitter = np.random.default_rng(self.seed).normal(0, 1e-3, (len(rows), X.shape[1]))
        super().fit(X[rows] + jitter, Labels(labels.y[rows], labels.n_classes), levels)
