"""`StackClassifier` and `StackRegressor`: what each task adds to the stacking algorithm."""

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
from autostack.stack.members import clone_for_positions, richest_method
from autostack.stack.meta_model import MetaModel, objective_of


def _meta_learner_has(method: str) -> Callable[[BaseStack], bool]:
    """Make the test by which a stack offers a method only if its meta-learner has it."""
    return lambda stack: hasattr(getattr(stack, "meta_learner_", stack._meta_learner()), method)


class StackClassifier(ClassifierMixin, BaseStack):
    """A stack of classifiers, with a meta-learner that learns from their held-out predictions.

    Stacking combines several models by learning how far to trust each. Every member predicts rows
    that it was not trained on, by cross-validation. Those predictions are the meta-features, from
    which the meta-learner learns the target. The members are then refitted on all rows, and a new
    row passes through them and through the meta-learner.

    The defaults are those of scikit-learn's `StackingClassifier`. Beyond it, the splits can be a
    holdout or follow groups or time, and the meta-learner can read labels.

    Parameters
    ----------
    members : list of estimators, or of (str, estimator) pairs
        The base classifiers. A bare estimator is named after its class, in lower case, and repeated
        classes are numbered: "svc-1", "svc-2". X reaches the members as it is given, so each
        can be a pipeline that picks its own columns, or another stack. A member in a
        `FrozenEstimator` is used as it is, whatever `cv` says. The others are cloned.
    meta_learner : classifier, default=LogisticRegression()
        Any classifier, or a combiner from `autostack.stack`, which gives each member one weight.
    use_probas : bool, default=True
        If True, the meta-learner sees each member's probabilities; failing those, its decision
        values; failing those, its labels. If False, it sees each member's label, one-hot, which is
        a single column for two classes.
    cv : int, float, splitter, list of splits, "in-sample" or "prefit", default=5
        Where the meta-learner's training rows come from. All members get the same splits.

        - A count: out-of-fold predictions from that many folds.
        - A fraction, such as 0.25: predictions for one holdout, which is called blending. The
          holdout is the last rows of each class, or random ones with `shuffle`.
        - A splitter, or a list of (train, test) positions: predictions for its test rows. A row
          that is tested twice gets the mean, and one that is never tested is left out, so
          `RepeatedKFold` and `TimeSeriesSplit` work.
        - "in-sample": predictions on the members' own training rows. This rewards the member that
          memorises best, and is safe only under a meta-learner that learns nothing.
        - "prefit": the members are fitted already, and `clone` keeps them so. Fit the stack on rows
          that they have not seen.
    shuffle : bool, default=False
        Whether a count or a fraction as `cv` shuffles the rows. Use it if they are sorted.
    stratify : bool, default=True
        Whether a count or a fraction as `cv` keeps the classes' proportions in every split.
    random_state : int, RandomState instance or None, default=0
        The seed of the shuffle, and of the dealing of groups to folds.
    refit : bool, default=True
        Whether new rows are predicted by members refitted on all rows. If False, they are predicted
        by the mean of the fold models, and no member is fitted on all rows.
    drop_proba_col : {"auto", "first", "last", None}, default="auto"
        The probability column that each member leaves out, as the others determine it. "auto" drops
        the first for two classes, and none for more.
    average_probas : bool, default=False
        Whether the meta-learner sees the mean of the members' probabilities, in place of each
        member's. Decision values go through a softmax first.
    passthrough : bool or transformer, default=False
        Whether the meta-learner also sees the original features, after the members' columns. True
        leaves numbers unscaled, fills missing values with the median, standardises dates, and
        one-hot encodes other columns over their 50 commonest values. A transformer is fitted
        without labels and used in place of that.
    encoder : transformer, optional
        A step that is applied once, before the members and the passthrough. It is fitted on all
        rows without labels, so put anything that needs labels inside the members.
    n_jobs : int, optional
        How many member fits run at a time, as in joblib.

    Attributes
    ----------
    members_ : list
        The fitted members. Without `refit`, each is a list of its fold models.
    named_members_ : Bunch
        The same, by name.
    meta_learner_ : estimator
        The fitted meta-learner.
    meta_model_ : MetaModel
        The step from the members' outputs to the prediction. Its `feature_names` names every column
        that the meta-learner sees.
    encoder_ : transformer or None
        The fitted `encoder`.
    train_meta_features_ : DataFrame
        The members' held-out predictions, with the training table's order and index. A stack from a
        search has none: use `autostack.load_meta_features`.
    n_features_in_ : int
        The number of columns that `fit` had.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    classes_ : ndarray
        The labels, in their own type. The members and the meta-learner are fitted on positions in
        this array, so a member's labels are ``stack.classes_[member.predict(X)]``. A `class_weight`
        is still keyed by the labels.

    See Also
    --------
    StackRegressor : The same, for a numeric target.
    autostack.nested_score : Score a stack by nested cross-validation.
    autostack.AutoStackClassifier : Search for the members and the meta-learner.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from autostack import StackClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> stack = StackClassifier([("near", KNeighborsClassifier()), ("bayes", GaussianNB())])
    >>> stack.fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    >>> stack.train_meta_features_.columns.tolist()
    ['near_0', 'near_1', 'near_2', 'bayes_0', 'bayes_1', 'bayes_2']
    >>> stack.predict_meta_features(X).shape
    (150, 6)
    >>> stack.predict_proba(X).shape, stack.decision_function(X).shape
    ((150, 3), (150, 3))

    Parameters of the parts are set by name, so a stack can be tuned by `GridSearchCV`.

    >>> stack.set_params(near__n_neighbors=9, bayes="drop").named_members
    {'near': KNeighborsClassifier(n_neighbors=9)}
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
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        outputs, X = self._outputs(X)
        return self.classes_[self.meta_model_.predict(outputs, X)]

    @available_if(_meta_learner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class, if the meta-learner has `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`.
        """
        outputs, X = self._outputs(X)
        return self.meta_model_.predict_proba(outputs, X)

    @available_if(_meta_learner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Predict decision values, if the meta-learner has `decision_function`.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            The meta-learner's values. With two classes, a positive one favours the second.
        """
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
    """A stack of regressors, with a meta-learner that learns from their held-out predictions.

    Stacking combines several models by learning how far to trust each. Every member predicts rows
    that it was not trained on, by cross-validation. Those predictions are the meta-features, from
    which the meta-learner learns the target. The members are then refitted on all rows, and a new
    row passes through them and through the meta-learner.

    The defaults are those of scikit-learn's `StackingRegressor`. Beyond it, the splits can be a
    holdout or follow groups or time.

    Parameters
    ----------
    members : list of estimators, or of (str, estimator) pairs
        The base regressors. A bare estimator is named after its class, in lower case, and repeated
        classes are numbered: "svr-1", "svr-2". X reaches the members as it is given, so each
        can be a pipeline that picks its own columns, or another stack. A member in a
        `FrozenEstimator` is used as it is, whatever `cv` says. The others are cloned.
    meta_learner : regressor, default=RidgeCV()
        Any regressor, or a combiner from `autostack.stack`, which gives each member one weight. In
        a stack from a search, the combiner is the `estimator` of a wrapper that applies the
        metric's transform: set ``meta_learner__estimator__shrinkage``, for example.
    cv : int, float, splitter, list of splits, "in-sample" or "prefit", default=5
        Where the meta-learner's training rows come from. All members get the same splits.

        - A count: out-of-fold predictions from that many folds.
        - A fraction, such as 0.25: predictions for one holdout, which is called blending. The
          holdout is the last rows, or random ones with `shuffle`.
        - A splitter, or a list of (train, test) positions: predictions for its test rows. A row
          that is tested twice gets the mean, and one that is never tested is left out, so
          `RepeatedKFold` and `TimeSeriesSplit` work.
        - "in-sample": predictions on the members' own training rows. This rewards the member that
          memorises best, and is safe only under a meta-learner that learns nothing.
        - "prefit": the members are fitted already, and `clone` keeps them so. Fit the stack on rows
          that they have not seen.
    shuffle : bool, default=False
        Whether a count or a fraction as `cv` shuffles the rows. Use it if they are sorted.
    random_state : int, RandomState instance or None, default=0
        The seed of the shuffle, and of the dealing of groups to folds.
    refit : bool, default=True
        Whether new rows are predicted by members refitted on all rows. If False, they are predicted
        by the mean of the fold models, and no member is fitted on all rows.
    passthrough : bool or transformer, default=False
        Whether the meta-learner also sees the original features, after the members' columns. True
        leaves numbers unscaled, fills missing values with the median, standardises dates, and
        one-hot encodes other columns over their 50 commonest values. A transformer is fitted
        without labels and used in place of that.
    encoder : transformer, optional
        A step that is applied once, before the members and the passthrough. It is fitted on all
        rows without labels, so put anything that needs labels inside the members.
    n_jobs : int, optional
        How many member fits run at a time, as in joblib.

    Attributes
    ----------
    members_ : list
        The fitted members. Without `refit`, each is a list of its fold models.
    named_members_ : Bunch
        The same, by name.
    meta_learner_ : estimator
        The fitted meta-learner.
    meta_model_ : MetaModel
        The step from the members' outputs to the prediction. Its `feature_names` names every column
        that the meta-learner sees.
    encoder_ : transformer or None
        The fitted `encoder`.
    train_meta_features_ : DataFrame
        The members' held-out predictions, with the training table's order and index. A stack from a
        search has none: use `autostack.load_meta_features`.
    n_features_in_ : int
        The number of columns that `fit` had.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    See Also
    --------
    StackClassifier : The same, for labels.
    autostack.nested_score : Score a stack by nested cross-validation.
    autostack.AutoStackRegressor : Search for the members and the meta-learner.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from autostack import StackRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> stack = StackRegressor([Ridge(0.1), KNeighborsRegressor(20)]).fit(X[:300], y[:300])
    >>> round(stack.score(X[300:], y[300:]), 1)
    0.5
    >>> stack.predict_meta_features(X[300:]).columns.tolist()
    ['ridge', 'kneighborsregressor']
    >>> stack.set_params(ridge__alpha=0.5).fit(X, y).predict(X[:3]).shape
    (3,)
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
        """Predict the target of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows,)
            The meta-learner's predictions.
        """
        outputs, X = self._outputs(X)
        return self.meta_model_.predict(outputs, X)

    @available_if(lambda stack: bool(objective_of(stack.meta_learner).quantiles))
    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict quantiles of the target. Only a stack from a search for quantiles has this.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A column for each quantile of the search. They never cross.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> stack = AutoStackRegressor(quantiles=[0.1, 0.9], **options).fit(X, y).stack_
        >>> stack.predict_quantiles(X[:3]).shape
        (3, 2)
        """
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
    """Return the target as a flat array, refusing several targets and missing values."""
    y = np.asarray(y)
    if y.ndim not in (1, 2) or (y.ndim == 2 and y.shape[1] != 1):
        raise AutostackError(f"y should be a 1d array, one target per row, not shape {y.shape}.")
    if not len(y):
        raise AutostackError("There are no rows to fit on.")
    if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise AutostackError("y contains NaN, infinity or missing values: leave those rows out.")
    return column_or_1d(y, warn=True)
