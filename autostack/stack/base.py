"""The stacking algorithm that both tasks share."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from autostack.errors import AutostackError
from autostack.stack.crossfit import Bag, GivenMember, cross_fit
from autostack.stack.members import adopt_member, is_frozen
from autostack.stack.meta_model import MetaModel
from autostack.stack.naming import NamedMembers
from autostack.stack.routing import keyword_for
from autostack.validation.rows import Rows, count_rows
from autostack.validation.splits import Split, make_splits


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """The members' outputs that trained the meta-learner."""

    outputs: list[np.ndarray]
    positions: np.ndarray  # of their rows in the training table
    labels: np.ndarray  # those rows' index


class BaseStack(NamedMembers):
    """Subclasses supply the target's encoding, the members' methods and the meta-model."""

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
        """The target as members are fitted on it, and the classes, if any."""
        raise NotImplementedError

    def _method(self, member: Any) -> str:
        """The member's method that gives its output."""
        raise NotImplementedError

    def _new_meta_model(self, methods: list[str], classes: np.ndarray | None) -> MetaModel:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the members, then the meta-learner on their held-out predictions.

        With a number as `cv`, `groups` keeps each group on one side of every split, and `order`
        (sortable values, such as dates) lets members predict only rows later than their own.
        The members and the meta-learner get these arguments too, if their `fit` takes them.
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
        self._held_out = _HeldOut(
            outputs, predicted, predicted if index is None else index[predicted]
        )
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
        """A fitted stack of parts that are fitted already. It knows nothing of their rows.

        Its parameters are clones of the parts, so its own clone fits the same recipe anew. The
        members' labels are positions in `classes`.
        """
        if [name for name, _ in members] != meta_model.names:
            raise AutostackError("The meta-model was fitted on other members.")
        recipe = {
            "members": [(name, clone(member)) for name, member in members],
            "meta_learner": clone(meta_model.meta_learner),
            "passthrough": clone(meta_model.passthrough, safe=False),
            "encoder": clone(encoder, safe=False),
        }
        stack = cls(**recipe, **params)
        positions = None if classes is None else np.arange(len(classes))
        bags = [[adopt_member(member, stack._method(member), positions)] for _, member in members]
        stack._keep(encoder, bags, meta_model, classes)
        return stack

    def output(self, X: Any) -> np.ndarray:
        """The prediction as a matrix: a column for each class or quantile, or else one."""
        outputs, X = self._outputs(X)
        return self.meta_model_.output(outputs, X)

    def held_out_output(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """From the training table, the rows that trained the meta-learner, and their `output`.

        It comes from members that had not seen those rows.
        """
        held = self._checked_held_out()
        X = _safe_indexing(
            X if self.encoder_ is None else self.encoder_.transform(X), held.positions
        )
        return held.positions, self.meta_model_.output(held.outputs, X)

    @property
    def train_meta_features_(self) -> pd.DataFrame:
        """The members' out-of-fold predictions, in the input's row order."""
        held = self._checked_held_out()
        return self._frame(self.meta_model_.member_features(held.outputs), held.labels)

    def predict_meta_features(self, X: Any) -> pd.DataFrame:
        """The members' predictions for X, in the columns of `train_meta_features_`."""
        outputs, _ = self._outputs(X)
        return self._frame(self.meta_model_.member_features(outputs), _row_labels(X))

    def set_params(self, **params: Any) -> Self:
        tunes_meta_learner = any(key.startswith("meta_learner__") for key in params)
        if tunes_meta_learner and params.get("meta_learner", self.meta_learner) is None:
            params["meta_learner"] = self._default_meta_learner()
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._cv_is("prefit"):  # a clone of a member would not be fitted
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
        """Whether this member is used as it is, and never fitted."""
        return self._cv_is("prefit") or is_frozen(member)

    def _check_estimators(self, members: dict[str, Any], weighted: bool) -> None:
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
        labels = (
            None if index is None else pd.Index(index.tolist() if index.dtype == object else index)
        )
        return pd.DataFrame(values, index=labels, columns=self.meta_model_.member_feature_names)

    def _checked_input(self, X: Any) -> Any:
        names = getattr(self, "feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and names is not None and X.columns.tolist() == list(names):
            return X  # the usual case, at a fraction of the full check's cost
        (X,) = indexable(X)
        n_axes = len(getattr(X, "shape", ()))
        if n_axes == 1 and len(X) and hasattr(self, "n_features_in_"):
            raise AutostackError("X has one dimension. Reshape your data to (rows, columns).")
        if n_axes == 2 or count_rows(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _outputs(self, X: Any) -> tuple[list[np.ndarray], Any]:
        """The members' outputs for new rows, and those rows as the members saw them."""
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
