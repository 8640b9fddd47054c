"""The base learners. To add one, write its class and name it here."""

from functools import cache
from pkgutil import resolve_name

from sklearn.base import ClassifierMixin, RegressorMixin

from autostack.errors import AutostackError
from autostack.learners import classic
from autostack.learners.adapter import Adapter
from autostack.learners.base import Learner
from autostack.learners.boosters import LightGBM, XGBoost
from autostack.learners.gaussian_process import GaussianProcess
from autostack.learners.mlp import MLP

LEARNERS: dict[str, type[Learner]] = {
    "lightgbm": LightGBM,
    "xgboost": XGBoost,
    "catboost": classic.CatBoost,
    "hist_gradient_boosting": classic.HistGradientBoosting,
    "adaboost": classic.AdaBoost,
    "random_forest": classic.RandomForest,
    "extra_trees": classic.ExtraTrees,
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


class Imported(Adapter):
    """An estimator that a search space names by import path."""

    family = "imported"
    floor = 0.001

    def __reduce__(self) -> tuple[object, ...]:
        # Its class is made at run time, but a fitted one needs only this class to predict.
        return object.__new__, (Imported,), self.__dict__


@cache
def get_learner(name: str) -> type[Learner]:
    """A built-in learner by name, or any estimator by import path."""
    if name in LEARNERS:
        return LEARNERS[name]
    tasks = tasks_of(import_estimator(name))
    traits = {"classifier": name, "regressor": name, "family": name, "tasks": tasks}
    return type("Imported", (Imported,), traits)


def import_estimator(path: str) -> type:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise AutostackError(
            f"{path} cannot be imported ({error}). Install it, or put its folder on PYTHONPATH."
        ) from None


def tasks_of(estimator_class: type) -> tuple[str, ...]:
    """The tasks that an estimator serves: both, unless its class says which."""
    if issubclass(estimator_class, ClassifierMixin):
        return ("classification",)
    return ("regression",) if issubclass(estimator_class, RegressorMixin) else Learner.tasks
