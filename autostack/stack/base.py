"""The stacking algorithm that classification and regression share."""

import warnings
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from autostack.errors import AutostackError, did_you_mean
from autostack.stack.members import Bag, GivenMember, cross_fit, is_frozen, keyword_for, wrap_fitted
from autostack.stack.meta_model import MetaModel
from autostack.validation.folds import Split, make_splits
from autostack.validation.rows import Rows, count_rows


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """The members' outputs that trained the meta-learner, with their rows' positions and index."""

    outputs: list[np.ndarray]
    positions: np.ndarray
    index: np.ndarray


class BaseStack(BaseEstimator):
    """The base of `StackClassifier` and `StackRegressor`.

    A subclass supplies the default meta-learner, the target's encoding, the method that gives each
    member's output, and the meta-model.
    """

    members: Any
    meta_learner: Any
    cv: Any
    shuffle: bool
    random_state: Any
    refit: bool
    passthrough: Any
    encoder: Any
    n_jobs: int | None
    _held_out: _HeldOut | None

    def _default_meta_learner(self) -> Any:
        raise NotImplementedError

    def _encode_target(self, y: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the target as the members are fitted on it, and the classes if there are any."""
        raise NotImplementedError

    def _method(self, member: Any) -> str:
        """Name the method that gives a member's output."""
        raise NotImplementedError

    def _new_meta_model(self, methods: list[str], classes: np.ndarray | None) -> MetaModel:
        """Make the unfitted meta-model, for members that have these methods."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the members, and then the meta-learner on their held-out predictions.

        `sample_weight`, `groups` and `order` also go to every member and meta-learner whose `fit`
        takes them, or to a pipeline's last step.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The features. They reach the members as they are given, unless there is an `encoder`.
        y : array-like of shape (n_rows,)
            The target. For several targets, wrap the stack in scikit-learn's
            `MultiOutputClassifier` or `MultiOutputRegressor`.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights, which do not affect the splits. An estimator that takes no weights is
            fitted without them, with a warning.
        groups : array-like of shape (n_rows,), optional
            With a count or a fraction as `cv`, no group is on both sides of a split. A splitter
            gets the groups in its `split`.
        order : array-like of shape (n_rows,), optional
            Dates or other sortable values. With a count as `cv`, rows are predicted only from
            earlier rows, ties stay together, and the first block only trains. A holdout is the
            latest rows, and a splitter sees the rows sorted. Given `groups` too, groups stay whole
            unless they run through the time line, as customers do through months.

        Returns
        -------
        self
            The fitted stack.
        """
        members = self._checked_members()
        self._check_estimators(members, weighted=sample_weight is not None)
        if y is None:
            raise AutostackError("A stack requires y to be passed, but the target y is None.")
        y, classes = self._encode_target(y)
        index = _row_labels(X)
        encoder = None if self.encoder is None else clone(self.encoder)
        (encoded,) = indexable(X if encoder is None else encoder.fit(X).transform(X))
        rows = Rows.checked(encoded, y, sample_weight, groups, order)
        given = [
            GivenMember(name, member, self._method(member), self.is_prefit(member))
            for name, member in members.items()
        ]
        meta_model = self._new_meta_model([member.method for member in given], classes)

        splits, refit = self._splits(rows), self.refit and not self._cv_is("in-sample")
        bags, outputs, predicted = cross_fit(given, rows, classes, splits, refit, self.n_jobs)
        meta_rows = rows if len(predicted) == len(y) else rows.take(predicted)
        if classes is not None and len(np.unique(meta_rows.y)) == 1:
            raise AutostackError("The rows that cv leaves for the meta-learner hold one class.")
        meta_model.fit(outputs, meta_rows)

        self._keep(encoder, bags, meta_model, classes)
        held_index = predicted if index is None else index[predicted]
        self._held_out = _HeldOut(outputs, predicted, held_index)
        if encoder is None:
            validate_data(self, encoded, skip_check_array=True)
        return self

    @classmethod
    def from_fitted(
        cls,
        members: Sequence[tuple[str, Any]],
        meta_model: MetaModel,
        encoder: Any = None,
        classes: np.ndarray | None = None,
        **params: Any,
    ) -> Self:
        """Assemble a fitted stack from parts that are fitted already, as a search does.

        The stack's parameters are clones of the parts, so a clone of the stack fits the same
        members and meta-learner anew. It holds nothing of the training rows, and so has no
        `train_meta_features_`. The members' labels must be positions in `classes`, and `params`
        are the constructor's other arguments.
        """
        if [name for name, _ in members] != meta_model.names:
            raise AutostackError("The meta-model was fitted on other members.")
        unfitted = {
            "members": [(name, clone(member)) for name, member in members],
            "meta_learner": clone(meta_model.meta_learner),
            "passthrough": clone(meta_model.passthrough, safe=False),
            "encoder": clone(encoder, safe=False),
        }
        stack = cls(**unfitted, **params)
        positions = None if classes is None else np.arange(len(classes))
        bags = [[wrap_fitted(member, stack._method(member), positions)] for _, member in members]
        stack._keep(encoder, bags, meta_model, classes)
        return stack

    def output(self, X: Any) -> np.ndarray:
        """Predict X as a matrix, with a column for each class or quantile, or else one column."""
        outputs, X = self._outputs(X)
        return self.meta_model_.output(outputs, X)

    def held_out_output(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Predict the rows that trained the meta-learner, from members that had not seen them.

        X is the training table. The result is those rows' positions in it, and their `output`.
        """
        held = self._checked_held_out()
        if self.encoder_ is not None:
            X = self.encoder_.transform(X)
        X = _safe_indexing(X, held.positions)
        return held.positions, self.meta_model_.output(held.outputs, X)

    @property
    def train_meta_features_(self) -> pd.DataFrame:
        """Return the members' held-out predictions, with the training table's order and index."""
        held = self._checked_held_out()
        return self._frame(self.meta_model_.member_features(held.outputs), held.index)

    def predict_meta_features(self, X: Any) -> pd.DataFrame:
        """Predict X with each member, in the columns of `train_meta_features_`.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The rows, with the columns that `fit` had.

        Returns
        -------
        DataFrame
            The members' columns, without the passthrough. A frame keeps its index.
        """
        outputs, _ = self._outputs(X)
        return self._frame(self.meta_model_.member_features(outputs), _row_labels(X))

    @property
    def named_members(self) -> dict[str, Any]:
        """Return the unfitted members by name, without those set to None or "drop"."""
        return {
            name: member for name, member in _named_pairs(self.members) if not _is_dropped(member)
        }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, add each member and its ``name__parameter`` keys."""
        params = super().get_params(deep=deep)
        if not deep:
            return params
        for name, member in _named_pairs(self.members):
            params.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                params.update({f"{name}__{key}": v for key, v in member.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the stack's parameters, its members, or the parameters of its parts.

        Parameters
        ----------
        **params
            A member's name swaps that member, and None or "drop" leaves it out; neither renames any
            member. ``name__parameter`` sets a member's parameter, and ``meta_learner__parameter``
            the meta-learner's, even if that is the default one.

        Returns
        -------
        self
        """
        tunes_meta_learner = any(key.startswith("meta_learner__") for key in params)
        if tunes_meta_learner and params.get("meta_learner", self.meta_learner) is None:
            params["meta_learner"] = self._default_meta_learner()
        # The whole list is set first, then members by name, then the parameters of the parts.
        self.members = params.pop("members", self.members)
        own, pairs = self.get_params(deep=False), _named_pairs(self.members)
        swaps = {name: params.pop(name) for name, _ in pairs if name in params and name not in own}
        if any(swaps.get(name, member) is not member for name, member in pairs):
            # Spelling the names out keeps them, whatever is swapped in or dropped.
            self.members = [(name, swaps.get(name, member)) for name, member in pairs]
        known = [*own, *dict(pairs)]
        for name in (key.partition("__")[0] for key in params):
            if name not in known:
                hint = did_you_mean(name, known)
                raise AutostackError(f"The stack has no parameter or member {name!r}. {hint}")
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._cv_is("prefit"):  # A clone of a member would not be fitted.
            twin.members = deepcopy(self.members)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        readers = self.named_members.values() if self.encoder is None else [self.encoder]
        if all(map(_is_estimator, readers)):
            inputs = [get_tags(reader).input_tags for reader in readers]
            tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
            tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags

    def _meta_learner(self) -> Any:
        return self._default_meta_learner() if self.meta_learner is None else self.meta_learner

    def _cv_is(self, name: str) -> bool:
        return isinstance(self.cv, str) and self.cv == name

    def is_prefit(self, member: Any) -> bool:
        """Tell whether a member is used as it is, and never fitted."""
        return self._cv_is("prefit") or is_frozen(member)

    def _checked_members(self) -> dict[str, Any]:
        """Return the members by name, refusing a name that is repeated or reads as a parameter."""
        if not self.named_members:
            raise AutostackError("members must be a list of estimators or (name, estimator) pairs.")
        reserved = self.get_params(deep=False)
        for name, count in Counter(name for name, _ in _named_pairs(self.members)).items():
            if count > 1:
                raise AutostackError(f"{count} members are named {name!r}.")
            if "__" in name or name in reserved:
                raise AutostackError(f"A member cannot be named {name!r}: it reads as a parameter.")
        return self.named_members

    def _check_estimators(self, members: dict[str, Any], weighted: bool) -> None:
        """Refuse parts that do not suit the task, and warn of those that will lose the weights."""
        kind = get_tags(self).estimator_type
        for name, estimator in {**members, "meta_learner": self._meta_learner()}.items():
            if not _is_estimator(estimator):
                raise AutostackError(f"{name} must be a scikit-learn estimator, not {estimator!r}.")
            own_kind = get_tags(estimator).estimator_type
            if own_kind not in (kind, None) or not hasattr(estimator, "predict"):
                raise AutostackError(f"{name} must be a {kind}.")
            if name in members and self.is_prefit(estimator):
                try:
                    check_is_fitted(estimator)
                except NotFittedError:
                    raise AutostackError(f"{name} is used as it is, but is not fitted.") from None
            elif weighted and not keyword_for(estimator, "sample_weight"):
                warnings.warn(f"{name} takes no weights and is fitted without.", stacklevel=3)

    def _splits(self, rows: Rows) -> list[Split]:
        """Turn `cv` into pairs of training and test positions."""
        if self._cv_is("in-sample") or self._cv_is("prefit"):
            return [(np.arange(len(rows.y)),) * 2]
        stratify = getattr(self, "stratify", False)
        return make_splits(
            self.cv, rows, stratify=stratify, shuffle=self.shuffle, random_state=self.random_state
        )

    def _keep(
        self, encoder: Any, bags: list[Bag], meta_model: MetaModel, classes: np.ndarray | None
    ) -> None:
        """Replace the fitted state, all at once, so that a failed fit leaves the last one whole."""
        self.encoder_, self._bags, self.meta_model_ = encoder, bags, meta_model
        self.meta_learner_ = meta_model.meta_learner_
        models = [[fitted.model for fitted in bag] for bag in bags]
        self.members_ = [bag[0] if len(bag) == 1 else bag for bag in models]
        self.named_members_ = Bunch(**dict(zip(meta_model.names, self.members_, strict=True)))
        self._held_out = None
        if classes is not None:
            self.classes_ = classes
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(encoder, name):
                setattr(self, name, getattr(encoder, name))
            elif hasattr(self, name):
                delattr(self, name)

    def _checked_held_out(self) -> _HeldOut:
        check_is_fitted(self)
        if self._held_out is None:
            raise AttributeError(
                "A searched stack holds nothing of its rows. autostack.load_meta_features() does."
            )
        return self._held_out

    def _frame(self, values: np.ndarray, index: np.ndarray | None) -> pd.DataFrame:
        """Name the members' columns, and give the rows their index."""
        labels: Any = index
        if index is not None and index.dtype == object:
            labels = pd.Index(index.tolist())  # Tuples become a MultiIndex again.
        return pd.DataFrame(values, index=labels, columns=self.meta_model_.member_feature_names)

    def _checked_input(self, X: Any) -> Any:
        """Check that new rows have the columns that `fit` had, without converting them."""
        (X,) = indexable(X)
        n_axes = len(getattr(X, "shape", ()))
        if n_axes == 1 and len(X) and hasattr(self, "n_features_in_"):
            raise AutostackError("X has one dimension. Reshape your data to (rows, columns).")
        if n_axes == 2 or count_rows(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _outputs(self, X: Any) -> tuple[list[np.ndarray], Any]:
        """Return the members' outputs for new rows, and those rows as the members saw them."""
        if not hasattr(self, "meta_model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        if self.encoder_ is None:
            X = self._checked_input(X)
        elif count_rows(X):
            X = self.encoder_.transform(X)
        if not count_rows(X):
            return [np.empty((0, self.meta_model_.layout.output_width))] * len(self._bags), X
        return [_mean_output(bag, X) for bag in self._bags], X


def _mean_output(bag: Bag, X: Any) -> np.ndarray:
    return np.asarray(sum(fitted.output(X) for fitted in bag), dtype=float) / len(bag)


def _is_estimator(candidate: Any) -> bool:
    return hasattr(candidate, "__sklearn_tags__") and not isinstance(candidate, type)


def _row_labels(X: Any) -> np.ndarray | None:
    return X.index.to_numpy() if isinstance(X, pd.DataFrame | pd.Series) else None


def _named_pairs(members: Any) -> list[tuple[str, Any]]:
    """Pair each member with its name. A bare one is named after its class, numbered if repeated."""
    if not isinstance(members, list | tuple):
        return []
    totals = Counter(type(member).__name__.lower() for member in members)
    seen: Counter[str] = Counter()
    pairs = []
    for member in members:
        if isinstance(member, list | tuple) and len(member) == 2 and isinstance(member[0], str):
            pairs.append((member[0], member[1]))
            continue
        name = type(member).__name__.lower()
        seen[name] += 1
        pairs.append((f"{name}-{seen[name]}" if totals[name] > 1 else name, member))
    return pairs


def _is_dropped(member: Any) -> bool:
    return member is None or (isinstance(member, str) and member == "drop")
