"""`StackClassifier` and `StackRegressor`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from autostack.errors import AutostackError
from autostack.stack.base import BaseStack
from autostack.stack.layout import objective_of
from autostack.stack.members import clone_for_positions, richest_method
from autostack.stack.meta_model import MetaModel


def _meta_learner_has(method: str) -> Callable[[BaseStack], bool]:
    return lambda stack: hasattr(getattr(stack, "meta_learner_", stack._meta_learner()), method)


class StackClassifier(ClassifierMixin, BaseStack):
    """Classifiers, and a meta-learner that learns from their held-out predictions.

    Parameters
    ----------
    members : list of estimators or of (name, estimator) pairs
        A bare estimator is named after its class, in lower case, with "-1", "-2"... if repeated.
    meta_learner : classifier, default LogisticRegression()
    use_probas : bool
        Show the meta-learner probabilities (decision values, from members that have none), or
        else labels, one-hot.
    cv : int, float, splitter, list of splits, "in-sample" or "prefit"
        Where the meta-learner's rows come from: folds; a holdout fraction (blending); the
        members' own training rows, which overfits; or members that are fitted already.
    shuffle, stratify, random_state
        How a number as `cv` divides the rows.
    refit : bool
        Predict with members refitted on all rows, or else with the mean of the fold models.
    drop_proba_col : "auto", "first", "last" or None
        The probability column to leave out. "auto" is the first, for two classes only.
    average_probas : bool
        Show the mean of the members' probabilities in place of each member's.
    passthrough : bool or transformer
        Also show the original features, encoded where they need it, or by this transformer.
    encoder : transformer
        Fitted without labels, and applied once before the members and the passthrough.
    n_jobs : int
        How many member fits run at a time.

    Attributes
    ----------
    members_, named_members_
        The fitted members; without `refit`, a list of fold models each. The stack fits them, and
        the meta-learner, on positions in `classes_`.
    meta_learner_, encoder_, classes_, train_meta_features_
    """

    def __init__(
        self,
        members: Any,
        meta_learner: Any = None,
        use_probas: bool = True,
        cv: Any = 5,
        *,
        shuffle: bool = False,
        stratify: bool = True,
        random_state: Any = 0,
        refit: bool = True,
        drop_proba_col: str | None = "auto",
        average_probas: bool = False,
        passthrough: Any = False,
        encoder: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.members = members
        self.meta_learner = meta_learner
        self.use_probas = use_probas
        self.cv = cv
        self.shuffle = shuffle
        self.stratify = stratify
        self.random_state = random_state
        self.refit = refit
        self.drop_proba_col = drop_proba_col
        self.average_probas = average_probas
        self.passthrough = passthrough
        self.encoder = encoder
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> np.ndarray:
        outputs, X = self._outputs(X)
        return self.classes_[self.meta_model_.predict(outputs, X)]

    @available_if(_meta_learner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        outputs, X = self._outputs(X)
        return self.meta_model_.predict_proba(outputs, X)

    @available_if(_meta_learner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        outputs, X = self._outputs(X)
        return self.meta_model_.decision_function(outputs, X)

    def _default_meta_learner(self) -> Any:
        return LogisticRegression()

    def _encode_target(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        y = _checked_target(y)
        if y.dtype == object and not isinstance(y[0], str):
            y = pd.Series(y).infer_objects().to_numpy()
        try:
            classes = np.unique(y)
        except TypeError:
            raise AutostackError("y mixes labels of different types.") from None
        if y.dtype.kind == "f" and type_of_target(classes) == "continuous":
            raise AutostackError("Unknown label type: y is continuous. Use StackRegressor.")
        # Fitted members may know classes that the meta-learner's rows lack.
        for member in filter(self.is_prefit, self.named_members.values()):
            known = np.asarray(getattr(member, "classes_", classes))
            if set(classes.tolist()) < set(known.tolist()):
                classes = np.unique(known)
        if len(classes) == 1:
            raise AutostackError(f"y holds only one class, {classes.tolist()[0]!r}.")
        return np.searchsorted(classes, y), classes

    def _method(self, member: Any) -> str:
        return richest_method(member) if self.use_probas else "predict"

    def _new_meta_model(self, methods: list[str], classes: Any) -> MetaModel:
        return MetaModel(
            clone_for_positions(self._meta_learner(), classes, np.arange(len(classes))),
            list(self.named_members),
            classes,
            use_probas=self.use_probas,
            drop_proba_col=self.drop_proba_col,
            average_probas=self.average_probas,
            passthrough=self.passthrough,
            margins=[at for at, method in enumerate(methods) if method == "decision_function"],
        )


class StackRegressor(RegressorMixin, BaseStack):
    """Regressors, and a meta-learner that learns from their held-out predictions.

    The parameters and attributes are those of `StackClassifier`, without the ones about classes.
    The default meta-learner is `RidgeCV()`.
    """

    def __init__(
        self,
        members: Any,
        meta_learner: Any = None,
        cv: Any = 5,
        *,
        shuffle: bool = False,
        random_state: Any = 0,
        refit: bool = True,
        passthrough: Any = False,
        encoder: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.members = members
        self.meta_learner = meta_learner
        self.cv = cv
        self.shuffle = shuffle
        self.random_state = random_state
        self.refit = refit
        self.passthrough = passthrough
        self.encoder = encoder
        self.n_jobs = n_jobs

    def predict(self, X: Any) -> np.ndarray:
        outputs, X = self._outputs(X)
        return self.meta_model_.predict(outputs, X)

    @available_if(lambda stack: bool(objective_of(stack.meta_learner).quantiles))
    def predict_quantiles(self, X: Any) -> np.ndarray:
        """A column for each quantile of the meta-learner's objective. They never cross."""
        return self.output(X)

    def _default_meta_learner(self) -> Any:
        return RidgeCV()

    def _encode_target(self, y: Any) -> tuple[np.ndarray, None]:
        y = _checked_target(y)
        try:
            return y.astype(float), None
        except (TypeError, ValueError):
            raise AutostackError("y must hold numbers. For labels, use StackClassifier.") from None

    def _method(self, member: Any) -> str:
        return "predict_quantiles" if objective_of(self.meta_learner).width > 1 else "predict"

    def _new_meta_model(self, methods: list[str], classes: Any) -> MetaModel:
        names = list(self.named_members)
        return MetaModel(self._meta_learner(), names, None, passthrough=self.passthrough)


def _checked_target(y: Any) -> np.ndarray:
    y = np.asarray(y)
    if y.ndim not in (1, 2) or (y.ndim == 2 and y.shape[1] != 1):
        raise AutostackError(f"y should be a 1d array, one target per row, not shape {y.shape}.")
    if not len(y):
        raise AutostackError("There are no rows to fit on.")
    if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise AutostackError("y contains NaN, infinity or missing values: leave those rows out.")
    return column_or_1d(y, warn=True)
