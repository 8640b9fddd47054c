"""From the members' outputs to meta-features, and from those to a prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from autostack.errors import AutostackError, did_you_mean
from autostack.features.passthrough import PassthroughEncoder
from autostack.stack.layout import Layout, objective_of, spread_margins, squash
from autostack.stack.routing import fit_with, keyword_for
from autostack.validation.objective import with_unseen_classes
from autostack.validation.rows import Rows

Outputs = Sequence[np.ndarray]


class MetaModel:
    """The top of a stack: everything that comes after the members.

    `outputs` is one array per member: (rows, 1 or quantiles), or (rows, classes) of
    probabilities (one-hot, from a member that has only labels), except for the members whose
    positions are in `margins`, which give decision values. Labels, in and out, are positions in
    `classes`. `X` is read only under `passthrough`: True, or a transformer that needs no labels.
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
        if drop_proba_col not in (choices := ("auto", "first", "last", None)):
            hint = did_you_mean(drop_proba_col, choices)
            raise AutostackError(f"drop_proba_col cannot be {drop_proba_col!r}. {hint}")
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

    def fit_features(self, outputs: Outputs, X: Any) -> Self:
        """Fit only what `features` needs."""
        self.passthrough_ = None
        if hasattr(self.passthrough, "fit"):
            self.passthrough_ = clone(self.passthrough).fit(X)
        elif self.passthrough:
            self.passthrough_ = PassthroughEncoder().fit(X)
        return self

    def fit(self, outputs: Outputs, rows: Rows, repeats: int = 1) -> Self:
        """Fit a clone of the meta-learner, with whichever of weights, groups and order it takes."""
        features = self.fit_features(outputs, rows.X).features(outputs, rows.X)
        y, self.n_rows_ = rows.y, len(rows.y)
        learner = clone(self.meta_learner)
        self.seen_ = np.arange(self.layout.n_classes)  # the class behind each label it is given
        if self.class_names and not keyword_for(learner, "layout"):
            # Some libraries refuse labels with gaps, and most refuse a single class.
            self.seen_, y = np.unique(y, return_inverse=True)
            if len(self.seen_) == 1:
                learner = DummyClassifier()
        told = replace(self.layout, repeats=repeats)
        self.meta_learner_ = fit_with(learner, features, y, layout=told, **rows.extras)
        return self

    def member_features(self, outputs: Outputs) -> np.ndarray:
        """The members' share of `features`."""
        if self.use_labels:
            one_hot = np.eye(self.layout.n_classes)
            outputs = [one_hot[output.argmax(axis=1)] for output in outputs]
        elif self.average_probas:
            total = sum(
                squash(output[:, 1:] if output.shape[1] == 2 else output)
                if member in self.margins
                else output
                for member, output in enumerate(outputs)
            )
            outputs = [np.asarray(total) / len(outputs)]
        kept = [output[:, self.layout.columns(member)] for member, output in enumerate(outputs)]
        return np.concatenate(kept, axis=1, dtype=float)

    def features(self, outputs: Outputs, X: Any) -> Any:
        """What the meta-learner sees: an array, which is sparse only if a sparse X is passed on."""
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
        original = [] if self.passthrough_ is None else self.passthrough_.get_feature_names_out()
        return [*self.member_feature_names, *map(str, original)]

    def output(self, outputs: Outputs, X: Any) -> np.ndarray:
        """The prediction as a matrix, such as a member gives."""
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
        if not len(outputs[0]):
            return np.empty(0, dtype=int if self.class_names else float)
        predicted = np.ravel(self.meta_learner_.predict(self.features(outputs, X)))
        return self.seen_[predicted.astype(int)] if self.class_names else predicted

    def predict_proba(self, outputs: Outputs, X: Any) -> np.ndarray:
        """One column per class, even for a class that the meta-learner's rows lacked."""
        if not len(outputs[0]):
            return np.empty((0, self.layout.n_classes))
        known = self.meta_learner_.predict_proba(self.features(outputs, X))
        return with_unseen_classes(known, self.seen_, self.layout.n_classes, self.n_rows_)

    def decision_function(self, outputs: Outputs, X: Any) -> np.ndarray:
        """One column per class; for two classes, one value per row."""
        margins = np.empty((0, self.layout.n_classes))
        if len(outputs[0]):
            known = self.meta_learner_.decision_function(self.features(outputs, X))
            margins = spread_margins(known, self.seen_.tolist(), self.layout.n_classes)
        return margins[:, 1] if self.layout.n_classes == 2 else margins
