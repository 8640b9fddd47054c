"""Giving an estimator the fit arguments that it can take."""

from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline


def keyword_for(estimator: Any, argument: str) -> str | None:
    """The keyword under which `estimator.fit` takes this argument, or None if it cannot."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = keyword_for(last, argument)
        return keyword and f"{name}__{keyword}"
    parameters = signature(estimator.fit).parameters
    if argument in parameters:
        return argument
    # Wrappers such as GridSearchCV and TransformedTargetRegressor hand their keywords on.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    hands_on = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    if argument == "sample_weight" and hands_on and hasattr(inner, "fit"):
        return keyword_for(inner, argument)
    return None


def fit_with(estimator: Any, X: Any, y: Any, **arguments: Any) -> Any:
    """Fit the estimator in place, with those of the arguments that are set and that it takes."""
    keywords = {
        keyword: value
        for argument, value in arguments.items()
        if value is not None and (keyword := keyword_for(estimator, argument))
    }
    # Under metadata routing a pipeline would refuse the `step__argument` keywords.
    with config_context(enable_metadata_routing=False):
        estimator.fit(X, y, **keywords)
    return estimator
