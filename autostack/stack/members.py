"""Fit a stack's members on each split, and read their outputs in the stack's classes.

A member's output is a matrix with a row for each row of X. It has a column for each class, holding
probabilities, decision values or one-hot labels. In a regression it has one column, or one for
each quantile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from autostack.errors import AutostackError
from autostack.validation.folds import Split
from autostack.validation.rows import Rows, count_rows


@dataclass(frozen=True, eq=False)
class FittedMember:
    """One fitted model, and how to read its output.

    `method` names the model's method that gives the output. `positions` says where the model's own
    classes are among the stack's `n_classes`, since a fold may lack some.
    """

    model: Any
    method: str
    n_classes: int = 0
    positions: tuple[int, ...] = ()

    def output(self, X: Any) -> np.ndarray:
        """Predict X, with a column for each of the stack's classes or for each value."""
        if len(self.positions) == 1:  # The model saw one class, so it is certain of that.
            return np.tile(np.eye(self.n_classes)[list(self.positions)], (count_rows(X), 1))
        values = np.asarray(getattr(self.model, self.method)(X))
        if not self.n_classes:
            return values.reshape(len(values), -1)
        if self.method == "decision_function":
            return spread_margins(values, self.positions, self.n_classes)
        if self.method == "predict":
            labels = getattr(self.model, "classes_", np.arange(len(self.positions)))
            values = values.reshape(-1, 1) == np.asarray(labels)
        output = np.zeros((len(values), self.n_classes))
        output[:, self.positions] = values
        return output


Bag = list[FittedMember]  # The models whose mean is one member's output.


@dataclass(frozen=True)
class GivenMember:
    """A member as the user gave it, with the method that gives its output."""

    name: str
    estimator: Any
    method: str
    prefit: bool


def cross_fit(
    members: list[GivenMember],
    rows: Rows,
    classes: np.ndarray | None,
    splits: list[Split],
    refit: bool,
    n_jobs: int | None,
) -> tuple[list[Bag], list[np.ndarray], np.ndarray]:
    """Fit every member on each split, and collect its predictions for the held-out rows.

    A row that several splits test gets the mean of its predictions, and a row that none tests is
    left out. A member that is fitted already only predicts.

    Returns
    -------
    bags : list of Bag
        For each member, the models that will predict new rows: with `refit`, one that was fitted on
        all rows, and otherwise those of the splits.
    outputs : list of ndarray
        Each member's output for the tested rows.
    predicted : ndarray
        The positions of those rows.
    """
    visits = np.bincount(np.concatenate([test for _, test in splits]), minlength=len(rows.y))
    predicted = np.flatnonzero(visits)
    # Each step has its training rows, its test rows, and whether its model is kept.
    plan = [(train, test, not refit) for train, test in splits]
    if refit:
        plan.append((np.arange(len(rows.y)), np.arange(0), True))
    results = iter(
        Parallel(n_jobs=n_jobs)(
            delayed(_fit_and_predict)(member, rows, classes, *step)
            for member in members
            if not member.prefit
            for step in plan
        )
    )
    bags, outputs = [], []
    for member in members:
        if member.prefit:
            bags.append([wrap_fitted(member.estimator, member.method, classes)])
            outputs.append(bags[-1][0].output(rows.X)[predicted])
            continue
        models, parts = zip(*(next(results) for _ in plan), strict=True)
        total = np.zeros((len(rows.y), parts[0].shape[1]))
        for (_, test), part in zip(splits, parts, strict=False):
            np.add.at(total, test, part)
        bags.append([model for model in models if model is not None])
        outputs.append(total[predicted] / visits[predicted, None])
    return bags, outputs, predicted


def _fit_and_predict(
    member: GivenMember,
    rows: Rows,
    classes: np.ndarray | None,
    train: np.ndarray,
    test: np.ndarray,
    keep_model: bool,
) -> tuple[FittedMember | None, np.ndarray | None]:
    """Fit a member on one split. Return the model if it is to be kept, and its test output."""
    try:
        fitted = fit_member(member.estimator, member.method, rows.take(train), classes)
        output = fitted.output(_safe_indexing(rows.X, test)) if len(test) else None
    except Exception as error:
        error.add_note(f"Raised by the stack's member {member.name!r}.")
        raise
    return fitted if keep_model else None, output


def richest_method(classifier: Any) -> str:
    """Name a classifier's method for probabilities, or else decision values, or else labels."""
    if hasattr(classifier, "predict_proba"):
        return "predict_proba"
    # One-against-one decision values are per pair of classes, and say nothing of a single class.
    pairwise = getattr(_last_step(classifier), "decision_function_shape", None) == "ovo"
    if hasattr(classifier, "decision_function") and not pairwise:
        return "decision_function"
    return "predict"


def is_frozen(member: Any) -> bool:
    """Tell whether a member, or the last step of its pipeline, is a `FrozenEstimator`."""
    return isinstance(member, FrozenEstimator) or isinstance(_last_step(member), FrozenEstimator)


def fit_member(member: Any, method: str, rows: Rows, classes: np.ndarray | None) -> FittedMember:
    """Fit a clone of a member, on consecutive labels from 0, which every library accepts."""
    if classes is None:
        return FittedMember(fit_with(clone(member), rows.X, rows.y, **rows.extras), method)
    seen, y = np.unique(rows.y, return_inverse=True)
    model = DummyClassifier() if len(seen) == 1 else clone_for_positions(member, classes, seen)
    fit_with(model, rows.X, y, **rows.extras)
    return FittedMember(model, method, len(classes), tuple(seen.tolist()))


def wrap_fitted(model: Any, method: str, labels: np.ndarray | None) -> FittedMember:
    """Wrap a model that was fitted elsewhere, on these labels or some of them."""
    if labels is None:
        return FittedMember(model, method)
    known, own = labels.tolist(), np.asarray(getattr(model, "classes_", labels)).tolist()
    for label in own:
        if label not in known:
            raise AutostackError(f"A fitted member has the class {label!r}, which y has not.")
    return FittedMember(model, method, len(known), tuple(map(known.index, own)))


def clone_for_positions(classifier: Any, classes: np.ndarray, seen: np.ndarray) -> Any:
    """Clone a classifier to fit on positions in `classes[seen]`, with `class_weight` to match."""
    model, labels = clone(classifier), classes.tolist()
    numbers = {labels[position]: number for number, position in enumerate(seen)}
    for key, weights in model.get_params().items():
        if key.endswith("class_weight") and isinstance(weights, dict) and {*weights} <= {*labels}:
            renumbered = {numbers[label]: weights[label] for label in weights if label in numbers}
            model.set_params(**{key: renumbered})
    return model


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def softmax_margins(margins: np.ndarray) -> np.ndarray:
    """Turn decision values into probabilities. A single column is the second of two classes'."""
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    return softmax(margins, axis=1)


def spread_margins(margins: np.ndarray, positions: Sequence[int], n_classes: int) -> np.ndarray:
    """Give every class a decision value. Those not at `positions` rank below all the others."""
    if margins.ndim == 1 or margins.shape[1] == 1:
        margins = margins.reshape(-1, 1) * [-1.0, 1.0]
    spread = np.repeat(margins.min(axis=1, keepdims=True) - 1.0, n_classes, axis=1)
    spread[:, positions] = margins
    return spread


def keyword_for(estimator: Any, argument: str) -> str | None:
    """Find the keyword under which `estimator.fit` takes an argument, or None if it cannot."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = keyword_for(last, argument)
        return None if keyword is None else f"{name}__{keyword}"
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
    given = {name: value for name, value in arguments.items() if value is not None}
    keywords: dict[Any, Any] = {keyword_for(estimator, name): given[name] for name in given}
    keywords.pop(None, None)
    # Under metadata routing a pipeline would refuse the `step__argument` keywords.
    with config_context(enable_metadata_routing=False):
        estimator.fit(X, y, **keywords)
    return estimator
