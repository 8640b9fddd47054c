"""Whether an estimator is being fitted as a part of something else."""

import inspect

from sklearn.base import BaseEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

CROSS_VALIDATION = "sklearn.model_selection._validation"
# In a process of its own, a fit is called by one of these modules, with no estimator in sight.
ENSEMBLES = (
    "autostack.stack",
    "sklearn.calibration",
    "sklearn.ensemble",
    "sklearn.multiclass",
    "sklearn.multioutput",
)


def enclosure_of(estimator: BaseEstimator) -> str | None:
    """What makes this fit less than the whole model, such as "a Pipeline"; else None.

    scikit-learn tells an estimator nothing of who fits it, so this reads the call stack.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module, caller = str(frame.f_globals.get("__name__")), frame.f_locals.get("self")
        if module == CROSS_VALIDATION:
            return "cross-validation"
        if module.startswith(ENSEMBLES):
            return "an ensemble"
        if isinstance(caller, BaseEstimator) and not _predicts_as(caller, estimator):
            return f"a {type(caller).__name__}"
    return None


def _predicts_as(caller: BaseEstimator, estimator: BaseEstimator) -> bool:
    if isinstance(caller, Pipeline):
        return all(step in (None, "passthrough") for _, step in caller.steps[:-1])
    # Outside its folds, a grid search fits its best estimator on all the rows.
    return caller is estimator or isinstance(caller, BaseSearchCV)
