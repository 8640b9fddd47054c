"""The learners that scikit-learn and CatBoost provide whole."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from autostack.features.labels import CodedRows
from autostack.features.shape import Shape
from autostack.learners.adapter import Adapter


class CatBoost(Adapter):
    classifier = "catboost.CatBoostClassifier"
    regressor = "catboost.CatBoostRegressor"
    requires = "catboost"
    family = "booster"
    encoding = "ordinal"
    fixed: ClassVar = {"iterations": 400, "verbose": False, "allow_writing_files": False}
    aliases = (
        ("iterations", "n_estimators", "num_boost_round", "num_trees"),
        ("random_state", "random_seed"),
        ("verbose", "silent", "logging_level"),
    )

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        per_tree = (shape.rows + 150 * 2 ** params.get("depth", 6)) * shape.columns * 6e-9
        trees = next((params[name] for name in cls.aliases[0] if name in params), 400)
        return 0.1 + trees * shape.outputs * per_tree

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        """CatBoost refuses two names for one thing, so a slot's choice displaces ours."""
        chosen = (names for names in self.aliases if not self.params.keys().isdisjoint(names))
        displaced = {name for names in chosen for name in names}
        ours = {"thread_count": self.threads} | super().arguments(rows)
        return {name: value for name, value in ours.items() if name not in displaced} | self.params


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
    takes_sparse = True

    @classmethod
    def parameter_names(cls, classification: bool) -> list[str]:
        return [*super().parameter_names(classification), "C"]

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        work = shape.rows * (shape.cells + 20) + 10 * shape.columns
        return 0.01 + work * (1.5e-7 + 1.2e-8 * shape.n_classes)

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        arguments = super().arguments(rows)
        if rows.n_classes and sparse.issparse(rows.X):  # L-BFGS is slow with so many weights
            arguments = {"solver": "newton-cg", "tol": 1e-3} | arguments
        if not rows.n_classes and "C" in arguments:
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

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        arguments = super().arguments(rows)
        factor = arguments.pop("gamma_factor", 1.0)
        return {"gamma": factor / float(rows.X.var(axis=0).sum() + 1e-9), **arguments}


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

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        """Each class has a covariance to decompose, and each row is measured against all."""
        per_class = shape.columns**2 * (shape.columns * 1e-9 + shape.rows * 1e-10)
        return super().cost(shape, params) + shape.n_classes * per_class

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        # A class needs some spread to have a covariance, even if its rows are one or all alike.
        alone = np.flatnonzero(np.bincount(rows.y)[rows.y] == 1)
        rows = rows.take(np.append(np.arange(len(rows.y)), alone))
        jitter = np.random.default_rng(self.seed).normal(0, 1e-3, rows.X.shape)
        super().fit(rows.on(rows.X + jitter), levels)
