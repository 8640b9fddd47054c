"""The base learners. To add one, write its class and name it here."""

from functools import cache

from autostack.learners import classic
from autostack.learners.base import Learner
from autostack.learners.boosters import LightGBM, XGBoost
from autostack.learners.forests import ExtraTrees, RandomForest
from autostack.learners.gaussian_process import GaussianProcess
from autostack.learners.mlp import MLP
from autostack.learners.own import adopt, import_estimator, label, learner_of, tasks_of

__all__ = ["LEARNERS", "adopt", "get_learner", "import_estimator", "label", "tasks_of"]

LEARNERS: dict[str, type[Learner]] = {
    "lightgbm": LightGBM,
    "xgboost": XGBoost,
    "catboost": classic.CatBoost,
    "hist_gradient_boosting": classic.HistGradientBoosting,
    "adaboost": classic.AdaBoost,
    "random_forest": RandomForest,
    "extra_trees": ExtraTrees,
    "bagging": classic.Bagging,
    "decision_tree": classic.DecisionTree,
    "linear": classic.Linear,
    "logistic": classic.Logistic,
    "ridge": classic.Ridge,
    "svm": classic.KernelSVM,
    "linear_svm": classic.LinearSVM,
    "knn": classic.Neighbours,
    "naive_bayes": classic.NaiveBayes,
    "lda": classic.LinearDiscriminant,
    "qda": classic.QuadraticDiscriminant,
    "gaussian_process": GaussianProcess,
    "mlp": MLP,
}


@cache
def get_learner(name: str) -> type[Learner]:
    """A built-in learner by name, or the user's own: see `own.learner_of`."""
    return LEARNERS[name] if name in LEARNERS else learner_of(name)
