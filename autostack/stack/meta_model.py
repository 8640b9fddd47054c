"""From the members' outputs to meta-features, and from those to a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from autostack.errors import AutostackError, did_you_mean
from autostack.features.passthrough import PassthroughEncoder
from autostack.stack.members import fit_with, keyword_for, softmax_margins, spread_margins
from autostack.validation.objective import Objective, with_unseen_classes
from autostack.validation.rows import Rows

Outputs = Sequence[np.ndarray]  # One array for each member.


@dataclass(frozen=True)
class Layout:
    """Where each member's predictions lie among a meta-learner's columns.

    The members' columns come first, member by member, and any passed-through features follow. To
    write a meta-learner that tells the members apart, give its `fit` a `layout` parameter: a stack
    then passes one of these, and labels that are positions in its classes.

    Attributes
    ----------
    n_members : int
        The number of members, or 1 if their probabilities are averaged.
    n_classes : int
        The number of classes, or 0 in a regression.
    dropped : {"first", "last", None}
        The probability column that each member leaves out.
    margins : tuple of int
        The members that give decision values in place of probabilities.
    repeats : int
        How many times each training row comes, each time with another fit's predictions.
    objective : Objective
        What a regression minimises: the squared error, or in a search the metric's loss.

    Examples
    --------
    Two members give the probability of the second class, and one feature is passed through.

    >>> layout = Layout(n_members=2, n_classes=2, dropped="first")
    >>> X = np.array([[0.75, 0.5, 41.0]])
    >>> layout.predictions(X).tolist()
    [[[0.25, 0.75], [0.5, 0.5]]]
    >>> layout.passthrough(X).tolist()
    [[41.0]]
    """

    n_members: int
    n_classes: int = 0
    dropped: str | None = None
    margins: tuple[int, ...] = ()
    repeats: int = 1
    objective: Objective = field(default_factory=Objective)

    def columns(self, member: int) -> slice:
        """Select the columns of a member's output that become meta-features."""
        if member in self.margins:
            # Decision values have no fixed sum, so only a binary mirror image is redundant.
            return slice(1 if self.n_classes == 2 else 0, self.n_classes)
        stop = self.output_width - (self.dropped == "last")
        return slice(int(self.dropped == "first"), stop)

    @property
    def output_width(self) -> int:
        """Return the number of columns in one member's whole output."""
        return self.n_classes or self.objective.width

    @property
    def width(self) -> int:
        """Return the number of meta-features that the members fill."""
        return sum(kept.stop - kept.start for kept in map(self.columns, range(self.n_members)))

    def predictions(self, features: Any) -> np.ndarray:
        """Recover each member's whole prediction from the meta-learner's columns.

        Parameters
        ----------
        features : array or sparse matrix of shape (n_rows, n_columns)
            What the meta-learner is given.

        Returns
        -------
        ndarray of shape (n_rows, n_members, output_width)
            The probabilities of all classes, with a dropped column restored and decision values
            passed through a softmax. In a regression, the predicted values.
        """
        features = features[:, : self.width]
        if sparse.issparse(features):
            features = features.toarray()
        if not self.margins:
            width = self.width // self.n_members
            return self._restore(features.reshape(len(features), self.n_members, width))
        blocks, start = [], 0
        for member in range(self.n_members):
            kept = self.columns(member)
            block = features[:, start : start + kept.stop - kept.start]
            start += block.shape[1]
            blocks.append(
                softmax_margins(block) if member in self.margins else self._restore(block)
            )
        return np.stack(blocks, axis=1)

    def passthrough(self, features: Any) -> Any:
        """Select the passed-through features from the meta-learner's columns. There may be none."""
        return features[:, self.width :]

    def _restore(self, kept: np.ndarray) -> np.ndarray:
        """Put the dropped column of probabilities back."""
        if self.dropped is None:
            return kept
        rest = np.maximum(1 - kept.sum(axis=-1, keepdims=True), 0)
        return np.concatenate([rest, kept] if self.dropped == "first" else [kept, rest], axis=-1)


class MetaModel:
    """Everything in a stack that comes after the members: the meta-features and the meta-learner.

    A hand-built stack and a search both use it, so a stack that was searched predicts exactly as
    it was scored. Its methods take `outputs`, which has one array for each member, as described in
    `autostack.stack.members`, and the rows `X`, which are read only under `passthrough`. Labels, in
    and out, are positions in `classes`.

    Parameters
    ----------
    meta_learner : estimator
        The unfitted meta-learner.
    names : sequence of str
        The members' names.
    classes : sequence or None
        The labels, or None in a regression.
    use_probas, drop_proba_col, average_probas, passthrough
        As for `StackClassifier`.
    margins : sequence of int
        The positions of the members that give decision values.

    Attributes
    ----------
    layout : Layout
        Where each member's predictions lie among the meta-features.
    meta_learner_ : estimator
        The fitted clone of `meta_learner`.
    """

    def __init__(
        self,
        meta_learner: Any,
        names: Sequence[str],
        classes: Sequence[Any] | np.ndarray | None,
        *,
        use_probas: bool = True,
        drop_proba_col: str | None = "auto",
        average_probas: bool = False,
        passthrough: Any = False,
        margins: Sequence[int] = (),
    ) -> None:
        check_choice("drop_proba_col", drop_proba_col, ("auto", "first", "last", None))
        self.meta_learner = meta_learner
        self.names = list(names)
        self.class_names = [] if classes is None else [str(label) for label in classes]
        self.use_labels = classes is not None and not use_probas
        self.average_probas = classes is not None and use_probas and average_probas
        self.passthrough = passthrough
        self.margins = tuple(margins)

        n_classes = len(self.class_names)
        if drop_proba_col == "auto" or classes is None or self.use_labels:
            drop_proba_col = "first" if n_classes == 2 else None
        self.layout = Layout(
            n_members=1 if self.average_probas else len(self.names),
            n_classes=n_classes,
            dropped=drop_proba_col,
            margins=() if self.use_labels or self.average_probas else self.margins,
            objective=objective_of(meta_learner),
        )

    def fit_features(self, X: Any) -> Self:
        """Fit the passthrough's encoder, which is all that `features` needs."""
        self.passthrough_ = None
        if hasattr(self.passthrough, "fit"):
            self.passthrough_ = clone(self.passthrough).fit(X)
        elif self.passthrough:
            self.passthrough_ = PassthroughEncoder().fit(X)
        return self

    def fit(self, outputs: Outputs, rows: Rows, repeats: int = 1) -> Self:
        """Fit a clone of the meta-learner, with whichever of weights, groups and order it takes."""
        features = self.fit_features(rows.X).features(outputs, rows.X)
        y, self.n_rows_ = rows.y, len(rows.y)
        learner = clone(self.meta_learner)
        self.seen_ = np.arange(self.layout.n_classes)  # The class behind each label that it gets.
        if self.class_names and not keyword_for(learner, "layout"):
            # Some libraries refuse labels that skip a number, and most refuse a single class.
            self.seen_, y = np.unique(y, return_inverse=True)
            if len(self.seen_) == 1:
                learner = DummyClassifier()
        layout = replace(self.layout, repeats=repeats)
        self.meta_learner_ = fit_with(learner, features, y, layout=layout, **rows.extras)
        return self

    def member_features(self, outputs: Outputs) -> np.ndarray:
        """Join the members' outputs into meta-features, without the passthrough."""
        if self.use_labels:
            one_hot = np.eye(self.layout.n_classes)
            outputs = [one_hot[output.argmax(axis=1)] for output in outputs]
        elif self.average_probas:
            probabilities, first = list(outputs), int(self.layout.n_classes == 2)
            for member in self.margins:
                probabilities[member] = softmax_margins(outputs[member][:, first:])
            outputs = [np.asarray(sum(probabilities)) / len(outputs)]
        kept = [output[:, self.layout.columns(member)] for member, output in enumerate(outputs)]
        return np.concatenate(kept, axis=1, dtype=float)

    def features(self, outputs: Outputs, X: Any) -> Any:
        """Build the meta-learner's input, which is sparse only if a sparse X is passed through."""
        features = self.member_features(outputs)
        if self.passthrough_ is None:
            return features
        original = self.passthrough_.transform(X)
        if not sparse.issparse(original):
            return np.hstack([features, np.asarray(original, dtype=float)])
        if sparse.issparse(X):
            return sparse.hstack([features, original], format="csr")
        return np.hstack([features, original.toarray()])

    @property
    def member_feature_names(self) -> list[str]:
        """Return the names of the members' columns, such as "svc_yes" or "lightgbm_q0.9"."""
        quantiles = [f"q{level:g}" for level in self.layout.objective.quantiles]
        if self.layout.output_width == 1:
            return list(self.names)
        return [
            f"{name}_{label}"
            for member, name in enumerate(["average"] if self.average_probas else self.names)
            for label in (self.class_names or quantiles)[self.layout.columns(member)]
        ]

    @property
    def feature_names(self) -> list[str]:
        """Return the names of all columns that the meta-learner sees."""
        original = [] if self.passthrough_ is None else self.passthrough_.get_feature_names_out()
        return [*self.member_feature_names, *map(str, original)]

    def output(self, outputs: Outputs, X: Any) -> np.ndarray:
        """Predict a matrix such as a member gives: a column for each class or quantile, or one."""
        if not len(outputs[0]):
            return np.empty((0, self.layout.output_width))
        if self.layout.objective.quantiles:
            return self.meta_learner_.predict_quantiles(self.features(outputs, X))
        if not self.class_names:
            return self.predict(outputs, X)[:, None]
        if hasattr(self.meta_learner_, "predict_proba"):
            return self.predict_proba(outputs, X)
        return np.eye(self.layout.n_classes)[self.predict(outputs, X)]

    def predict(self, outputs: Outputs, X: Any) -> np.ndarray:
        """Predict each row's value, or the position of its class."""
        if not len(outputs[0]):
            return np.empty(0, dtype=int if self.class_names else float)
        predicted = np.ravel(self.meta_learner_.predict(self.features(outputs, X)))
        return self.seen_[predicted.astype(int)] if self.class_names else predicted

    def predict_proba(self, outputs: Outputs, X: Any) -> np.ndarray:
        """Predict the probability of every class, even one that the meta-learner's rows lacked."""
        if not len(outputs[0]):
            return np.empty((0, self.layout.n_classes))
        known = self.meta_learner_.predict_proba(self.features(outputs, X))
        return with_unseen_classes(known, self.seen_, self.layout.n_classes, self.n_rows_)

    def decision_function(self, outputs: Outputs, X: Any) -> np.ndarray:
        """Predict a decision value for every class, or one for each row given two classes."""
        margins = np.empty((0, self.layout.n_classes))
        if len(outputs[0]):
            known = self.meta_learner_.decision_function(self.features(outputs, X))
            margins = spread_margins(known, self.seen_.tolist(), self.layout.n_classes)
        return margins[:, 1] if self.layout.n_classes == 2 else margins


def check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    """Refuse a parameter's value unless it is among the choices, and suggest the nearest."""
    if value not in choices:
        raise AutostackError(f"{name} cannot be {value!r}. {did_you_mean(value, choices)}")


def objective_of(meta_learner: Any) -> Objective:
    """Return the objective that a meta-learner carries, or else the squared error."""
    objective = getattr(meta_learner, "objective", None)
    return objective if isinstance(objective, Objective) else Objective()
