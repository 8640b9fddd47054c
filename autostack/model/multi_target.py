"""The model of a search for several targets: one model for each, behind one `predict`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from autostack.errors import AutostackError, Notice, about_target, did_you_mean
from autostack.model.searched import Model, row_labels, sample_positions
from autostack.model.service import drift
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.table.multi_target import split_targets
from autostack.validation.rows import count_rows


def models_by_target(model: Any) -> dict[Any, Any]:
    """Return the model of each target. A model of one target is its own, under the key None."""
    return getattr(model, "models_", {None: model})


def model_of(model: Any, target: str | None) -> Any:
    """Return the model of one of several targets, or the model itself if it has only one."""
    return models_by_target(model).get(target, model)


def _all_classify(model: "MultiTargetModel") -> bool:
    return all(map(is_classifier, model.models_.values()))


def _all_regress(model: "MultiTargetModel") -> bool:
    return all(map(is_regressor, model.models_.values()))


class MultiTargetModel:
    """The model of a search for several targets, as `load_best` returns it.

    ``model["rent"]`` is the `SearchedClassifier` or `SearchedRegressor` of one target, with all of
    its methods. Targets that were trained on the same rows share one reading of the table.

    Parameters
    ----------
    models : mapping of str to SearchedClassifier or SearchedRegressor
        The fitted model of each target, in the order of the predictions' columns.

    Attributes
    ----------
    models_ : dict
        Those models.
    classes_ : list of ndarray
        The labels of each target, if all targets are classes.
    required_columns_ : list of str
        The columns that a table must have to be predicted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> table = X.assign(setosa=y == 0, virginica=y == 2)
    >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
    >>> model = AutoStackClassifier(**options).fit(table[::2], ["setosa", "virginica"]).model_
    >>> model.predict(X[:1]).tolist(), list(model.predict_frame(X))
    ([[True, False]], ['setosa', 'virginica'])
    >>> [each.shape for each in model.predict_proba(X[:3])]
    [(3, 2), (3, 2)]
    >>> model.evaluate(table[1::2])["virginica"].rows, model["setosa"].explain(X[:1]).shape
    (75, (1, 4))
    """

    def __init__(self, models: Mapping[str, Model]) -> None:
        self.models_ = dict(models)

    def __getitem__(self, target: str) -> Model:
        if target not in self.models_:
            hint = did_you_mean(target, self.models_)
            raise AutostackError(f"The model has no target {target!r}. {hint}")
        return self.models_[target]

    def __iter__(self) -> Iterator[str]:
        return iter(self.models_)

    def __repr__(self) -> str:
        return f"MultiTargetModel({list(self)})"

    @property
    def required_columns_(self) -> list[str]:
        """Return the columns that any of the targets needs."""
        return self.reader_.required_

    @cached_property
    def reader_(self) -> TableEncoder:
        """Return an encoder that knows the kind of each of `required_columns_`."""
        readers = [model.reader_ for model in self.models_.values()]
        kinds = {name: kind for reader in readers for name, kind in reader.kinds_.items()}
        columns = [replace(column, used=column.name in kinds) for column in readers[0].columns_]
        in_order = {column.name: kinds[column.name] for column in columns if column.used}
        return TableEncoder().adopt(in_order, columns, named=readers[0].named_)

    @property
    def threshold(self) -> dict[str, float | None]:
        """Return each target's threshold. Setting it changes those of the targets that it names."""
        return {target: model.threshold for target, model in self.models_.items()}

    @threshold.setter
    def threshold(self, thresholds: Mapping[str, float | None]) -> None:
        for target, threshold in thresholds.items():
            self[target].threshold = threshold

    @property
    def classes_(self) -> list[np.ndarray]:
        """Return the labels of each target."""
        return [model.classes_ for model in self.models_.values()]

    def encode(self, X: Any) -> dict[str, Matrix]:
        """Return X as each target's members read it. Each distinct encoder reads it once."""
        by_encoder: dict[TableEncoder, Matrix] = {}
        encoded = {}
        for target, model in self.models_.items():
            encoder = model.stack_.encoder_
            if encoder not in by_encoder:
                by_encoder[encoder] = model.encode(X)
            encoded[target] = by_encoder[encoder]
        return encoded

    def watch(self) -> "MultiTargetWatch":
        """Start a tally of drift, for a table that comes in several batches."""
        return MultiTargetWatch(self.models_)

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Predict every target.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows, with the columns that any target needs.
        threshold : float, optional
            The probability from which the positive class is predicted, for each target that has
            two classes.

        Returns
        -------
        ndarray of shape (n_rows, n_targets)
            A column for each target, in order. If their types differ, the array holds objects.
        """
        columns = list(self._decide(self._outputs(X), threshold).values())
        kinds = {column.dtype.kind for column in columns}
        return np.stack(columns, axis=1, dtype=None if len(kinds) == 1 else object)

    def predict_frame(self, X: Any, threshold: float | None = None) -> pd.DataFrame:
        """Predict every target as `predict` does, in columns that keep their names and types.

        Parameters
        ----------
        X, threshold
            As for `predict`.

        Returns
        -------
        DataFrame
            A column for each target.
        """
        return pd.DataFrame(self._decide(self._outputs(X), threshold), row_labels(X))

    @available_if(_all_classify)
    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """Predict calibrated probabilities, if all targets are classes.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.

        Returns
        -------
        list of ndarray of shape (n_rows, n_classes)
            An array for each target, with a column for each of its `classes_`.
        """
        return list(self._outputs(X).values())

    @available_if(_all_regress)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> list[np.ndarray]:
        """Return a list of each target's `predict_interval`, if all targets are numbers."""
        return [
            self[name].predict_interval(rows, coverage) for name, rows in self.encode(X).items()
        ]

    @available_if(_all_regress)
    def predict_quantiles(self, X: Any) -> list[np.ndarray]:
        """Return a list of each target's `predict_quantiles`, if all targets are numbers."""
        return [self[name].predict_quantiles(rows) for name, rows in self.encode(X).items()]

    def evaluate(
        self, X: Any, y: Any = None, versus: Any = None, **options: Any
    ) -> dict[str, Bunch]:
        """Score each target on the rows that have it.

        Parameters
        ----------
        X : DataFrame or array-like
            The table.
        y : DataFrame, 2-D array or list of str, optional
            The targets, or their columns. They are matched by name, and else by position. By
            default they are X's columns with the targets' names.
        versus : model or fitted search, optional
            Another model of these targets, to compare with.
        **options
            `by` and `sample_weight`, as for `SearchedModel.evaluate`.

        Returns
        -------
        dict of str to Bunch
            The result of `SearchedModel.evaluate` for each target.
        """
        labels = dict.fromkeys(self) if y is None else split_targets(X, y)[1]
        if not isinstance(labels, dict) or len(labels) != len(self.models_):
            raise AutostackError(f"y needs a column for each of the {len(self.models_)} targets.")
        if labels.keys() != self.models_.keys():
            labels = dict(zip(self, labels.values(), strict=True))
        versus = getattr(versus, "model_", versus)
        results = {}
        for target, model in self.models_.items():
            with about_target(target):
                rival = versus[target] if hasattr(versus, "models_") else versus
                results[target] = model.evaluate(X, labels[target], versus=rival, **options)
        return results

    def explain(self, X: Any) -> dict[str, pd.DataFrame]:
        """Return a dict of each target's `explain`."""
        return {target: model.explain(X) for target, model in self.models_.items()}

    def reasons(self, X: Any, count: int = 3, direction: str = "both") -> dict[str, pd.DataFrame]:
        """Return a dict of each target's `reasons`."""
        return {target: self[target].reasons(X, count, direction) for target in self}

    def effect(self, column: str, X: Any = None, values: Any = None) -> dict[str, pd.DataFrame]:
        """Return a dict of each target's `effect`."""
        return {target: self[target].effect(column, X, values) for target in self}

    def example_record(self) -> dict[str, Any]:
        """Make up a row of typical values, for the example request of a stored model."""
        cells = {name: cell for one in self for name, cell in self[one].example_record().items()}
        return {name: cells[name] for name in self.required_columns_}

    def feature_importance(self, X: Any = None) -> pd.DataFrame:
        """Return a frame with each target's `feature_importance` as a column."""
        return pd.DataFrame({target: self[target].feature_importance(X) for target in self})

    def choose_threshold(self, **goal: Any) -> dict[str, Any]:
        """Return a dict of `choose_threshold`, for each target that has two classes."""
        return {target: self[target].choose_threshold(**goal) for target in self._binary_targets()}

    def thresholds_for(self, threshold: float | None) -> dict[str, float | None]:
        """Map each target that has two classes to `threshold`, and the others to None."""
        binary = [] if threshold is None else self._binary_targets()
        return dict.fromkeys(self) | dict.fromkeys(binary, threshold)

    def _outputs(self, X: Any) -> dict[str, np.ndarray]:
        """Predict each target's probabilities or values, with one warning if the rows drifted."""
        n_rows = count_rows(X)
        encoded = self.encode(X) if n_rows else dict.fromkeys(self, X)
        outputs = {target: self[target]._output(rows) for target, rows in encoded.items()}
        if n_rows >= drift.FEWEST_ROWS:
            watch, rows = self.watch(), sample_positions(n_rows)
            for target in self:
                watch[target].add(encoded[target][rows], outputs[target][rows])
            drift.warn(watch.findings())
        return outputs

    def _decide(
        self, outputs: Mapping[str, np.ndarray], threshold: float | None
    ) -> dict[str, np.ndarray]:
        columns, thresholds = {}, self.thresholds_for(threshold)
        for target, model in self.models_.items():
            if is_classifier(model):
                columns[target] = model.decide(outputs[target], thresholds[target])
            else:
                columns[target] = outputs[target][:, 0]
        return columns

    def _binary_targets(self) -> list[str]:
        binary = [target for target in self if getattr(self[target], "positive", None) is not None]
        if not binary:
            raise AutostackError("A threshold applies only to a target with two classes.")
        return binary


class MultiTargetWatch(dict[str, drift.DriftWatch]):
    """A tally of drift for each target. Only the first to use an encoder watches its columns."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        watched = set()
        for target, model in models.items():
            encoder = model.stack_.encoder_
            columns = None if encoder in watched else model.profile_
            self[target] = drift.DriftWatch(columns, model.score_profile_)
            watched.add(encoder)

    def findings(self) -> list[Notice]:
        """Report each changed column once, and each target whose predictions have changed."""
        found: dict[tuple[str, str | None], Notice] = {}
        for target, watch in self.items():
            for finding in watch.findings():
                if finding.column is None:
                    finding = Notice(finding.kind, f"Target {target!r}: {finding.message}", target)
                found.setdefault((finding.kind, finding.column), finding)
        return list(found.values())
