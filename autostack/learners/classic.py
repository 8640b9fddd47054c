"""The learners that scikit-learn provides whole.

Each takes the constructor parameters of its estimators, and the docstrings list those that matter
most. Where a learner has a classifier and a regressor, a parameter that only one of them knows is
ignored for the other task. `min_samples_leaf` is capped at about an eighth of a fit's rows.
"""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.adapter import Adapter
from autostack.learners.base import Deviance


class HistGradientBoosting(Adapter):
    """Histogram gradient boosting, by scikit-learn (``hist_gradient_boosting``).

    It reads the ordinal encoding, and trains a fixed number of rounds.

    Parameters
    ----------
    max_iter : int, default=100
        The number of rounds.
    learning_rate : float, default=0.1
        The step size.
    max_leaf_nodes : int, default=31
        The most leaves in a tree.
    """

    classifier = "sklearn.ensemble.HistGradientBoostingClassifier"
    regressor = "sklearn.ensemble.HistGradientBoostingRegressor"
    family = "booster"
    encoding = "ordinal"  # It crashes on a column that has only missing values.
    fixed: ClassVar = {"early_stopping": False}  # Its own split would ignore groups and time.
    takes_monotone = True

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Use the default loss, as some others set the leaves anew and ignore the constraints."""
        return {name: value for name, value in params.items() if name != "loss"}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        per_tree = 1.5e-3 + shape.rows * shape.columns * 6e-9
        return params.get("max_iter", 100) * shape.outputs * per_tree


class AdaBoost(Adapter):
    """AdaBoost of shallow trees, on the ordinal encoding (``adaboost``).

    Parameters
    ----------
    n_estimators : int, default=50
        The most trees.
    learning_rate : float, default=1.0
        The factor on each tree's weight.
    """

    classifier = "sklearn.ensemble.AdaBoostClassifier"
    regressor = "sklearn.ensemble.AdaBoostRegressor"
    family = "adaboost"
    encoding = "ordinal"
    seconds_per_cell = 8e-6


class Bagging(Adapter):
    """Decision trees on bootstrap samples, on the ordinal encoding (``bagging``).

    Parameters
    ----------
    n_estimators : int, default=10
        The number of trees.
    max_samples, max_features : int or float, optional
        The rows and columns drawn for each tree.
    """

    classifier = "sklearn.ensemble.BaggingClassifier"
    regressor = "sklearn.ensemble.BaggingRegressor"
    family = "forest"
    encoding = "ordinal"
    smoothing = 0.02
    seconds_per_cell = 1e-5


class DecisionTree(Adapter):
    """One decision tree, on the ordinal encoding (``decision_tree``).

    The final model is a small bag of such trees.

    Parameters
    ----------
    max_depth : int, optional
        The greatest depth, which has no limit by default.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf.
    """

    classifier = "sklearn.tree.DecisionTreeClassifier"
    regressor = "sklearn.tree.DecisionTreeRegressor"
    family = "tree"
    encoding = "ordinal"
    bagged = True
    takes_monotone = True
    smoothing = 0.02


class _LinearModel(Adapter):
    """An estimator whose prediction rises with a weighted sum of the features."""

    family = "linear"
    takes_monotone = True

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        """Fit again without the increasing features whose weights are negative, until none is."""
        super().fit(rows, levels)
        kept = np.ones(rows.X.shape[1], bool)
        while rows.n_increasing:
            negative = np.flatnonzero(np.ravel(self.estimator.coef_)[: rows.n_increasing] < 0)
            if not len(negative):
                return
            kept[negative] = False
            super().fit(rows.on(rows.X * kept), levels)
            self.estimator.coef_[..., ~kept] = 0


class Linear(_LinearModel):
    """Logistic or ridge regression, by the task (``linear``).

    Under a Poisson or Tweedie deviance it is that generalised linear model, with a log link.
    Ridge regression would predict rare counts below zero, where a deviance is infinite.

    It reads the dense encoding, and any number of words as a sparse matrix.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the L2 penalty, for both tasks.
    max_iter : int, default=200
        The most iterations of the solver.
    """

    classifier = "sklearn.linear_model.LogisticRegression"
    regressor = "sklearn.linear_model.Ridge"
    fixed: ClassVar = {"max_iter": 200}
    takes_deviance = True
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
        if rows.n_classes and sparse.issparse(rows.X):  # L-BFGS is slow with so many weights.
            arguments = {"solver": "newton-cg", "tol": 1e-3} | arguments
        if not rows.n_classes and "C" in arguments:
            arguments["alpha"] = 1 / arguments.pop("C")
        return arguments

    def build(self, rows: CodedRows) -> Any:
        if not isinstance(self.loss, Deviance):
            return super().build(rows)
        from sklearn.linear_model import TweedieRegressor

        # Its penalty is against the mean deviance, which grows with the target's variance.
        arguments = self.arguments(rows)
        alpha = arguments.get("alpha", 1.0) * rows.y.var() / len(rows.y)
        return TweedieRegressor(
            power=self.loss.power, link="log", alpha=alpha, max_iter=arguments["max_iter"]
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        if self.loss is None:
            return super().predict(X)
        raw = X.astype(float) @ self.estimator.coef_ + self.estimator.intercept_
        return self.loss.link(raw[:, None])


class Logistic(Linear):
    """Logistic regression (``logistic``): `Linear`, for classification only."""

    tasks = ("classification",)


class Ridge(_LinearModel):
    """Ridge regression, which also classifies, by regressing on indicators (``ridge``).

    Parameters
    ----------
    alpha : float, default=1.0
        The L2 penalty.
    """

    classifier = "sklearn.linear_model.RidgeClassifier"
    regressor = "sklearn.linear_model.Ridge"
    seconds_per_cell = 2e-7


class KernelSVM(Adapter):
    """A support vector machine with a kernel, on the dense encoding (``svm``).

    The fitted learner holds training rows, in scaled form.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty.
    gamma_factor : float, default=1.0
        The kernel's `gamma`, as a multiple of one over the features' total variance.
    epsilon : float, default=0.1
        In a regression, the residual that costs nothing, in standard deviations of the target.
    """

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


class LinearSVM(_LinearModel):
    """A linear support vector machine, on the dense encoding (``linear_svm``).

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty.
    """

    classifier = "sklearn.svm.LinearSVC"
    regressor = "sklearn.svm.LinearSVR"
    seconds_per_cell = 3e-6


class Neighbours(Adapter):
    """Nearest neighbours, on the dense encoding (``knn``).

    It takes no sample weights. The fitted learner holds its training rows, in scaled form, and the
    final model is a small bag of such learners.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours, which is capped at a fit's rows.
    weights : {"uniform", "distance"}, default="uniform"
        How the neighbours' votes are weighted.
    p : float, default=2
        The power of the Minkowski distance.
    """

    classifier = "sklearn.neighbors.KNeighborsClassifier"
    regressor = "sklearn.neighbors.KNeighborsRegressor"
    family = "neighbours"
    keeps_rows = True
    bagged = True
    smoothing = 0.02
    fixed: ClassVar = {"n_neighbors": 5}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        return 0.01 + shape.rows**2 * (shape.columns + 30) * 2e-10

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        arguments = super().arguments(rows)
        return arguments | {"n_neighbors": min(arguments["n_neighbors"], len(rows.y))}


class NaiveBayes(Adapter):
    """Gaussian naive Bayes, for classification only (``naive_bayes``).

    Parameters
    ----------
    var_smoothing : float, default=0.001
        The part of the largest variance that is added to every variance.
    """

    classifier = "sklearn.naive_bayes.GaussianNB"
    tasks = ("classification",)
    family = "bayes"
    smoothing = 0.002
    fixed: ClassVar = {"var_smoothing": 1e-3}


class LinearDiscriminant(_LinearModel):
    """Linear discriminant analysis, for classification without sample weights (``lda``).

    Parameters
    ----------
    shrinkage : float, default=0.05
        How far the covariance is shrunk towards a multiple of the identity.
    """

    classifier = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    tasks = ("classification",)
    fixed: ClassVar = {"solver": "lsqr", "shrinkage": 0.05}


class QuadraticDiscriminant(Adapter):
    """Quadratic discriminant analysis, for classification without sample weights (``qda``).

    Parameters
    ----------
    shrinkage : float, default=0.05
        How far each class's covariance is shrunk towards a multiple of the identity.
    """

    classifier = "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis"
    tasks = ("classification",)
    family = "bayes"
    smoothing = 0.002
    fixed: ClassVar = {"solver": "eigen", "shrinkage": 0.05, "tol": 0.0}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        # Each class has a covariance to decompose, and each row is measured against all of them.
        per_class = shape.columns**2 * (shape.columns * 1e-9 + shape.rows * 1e-10)
        return super().cost(shape, params) + shape.n_classes * per_class

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        # A class needs some spread to have a covariance, even if its rows are one or all alike.
        alone = np.flatnonzero(np.bincount(rows.y)[rows.y] == 1)
        rows = rows.take(np.append(np.arange(len(rows.y)), alone))
        jitter = np.random.default_rng(self.seed).normal(0, 1e-3, rows.X.shape)
        super().fit(rows.on(rows.X + jitter), levels)
