"""The base learners, under the names that search spaces use.

Hyperparameters have their library's names, unless a learner's docstring says otherwise. A search
leaves a slot out, with a notice, if its learner cannot take the search's sample weights.

To add a learner, subclass `Adapter`, `Learner` or `StagedLearner`, and name it in `LEARNERS`.
"""

from autostack.learners import classic
from autostack.learners.base import Learner
from autostack.learners.boosters import LightGBM, XGBoost
from autostack.learners.catboost import CatBoost
from autostack.learners.forests import ExtraTrees, RandomForest
from autostack.learners.gaussian_process import GaussianProcess
from autostack.learners.mlp import MLP
from autostack.learners.own import own_learner
from autostack.learners.pretrained import PRETRAINED

LEARNERS: dict[str, type[Learner]] = {
    "lightgbm": LightGBM,
    "xgboost": XGBoost,
    "catboost": CatBoost,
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
    **PRETRAINED,
}


def get_learner(name: str) -> type[Learner]:
    """Return a built-in learner by its name, or the user's by its import path or adopted name."""
    if name in LEARNERS:
        return LEARNERS[name]
    return own_learner(name)
