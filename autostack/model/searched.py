"""The classifier or regressor that a search delivers, around its fitted stack.

Beside its members a model holds only summaries: each column's range, quantiles and category names,
the hashes of common words, means of five or more embeddings, and how the nested predictions were
spread. It has nothing of a dropped column but its name, and no row's prediction or label, except
where rows repeat (`autostack.model.repeats`).

Commands call `encode`, `watch`, `decide` and `uncertainty_.interval` on stored models that run
the code of their own release, so those names cannot change.
"""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch

from autostack.errors import AutostackError, did_you_mean
from autostack.model.repeats import Repeats
from autostack.model.service import drift, explanation, requests, typical
from autostack.model.service.evaluation import Answers, LabelledTable, Origin, ScoreAndInterval
from autostack.model.service.sources import Sources
from autostack.model.uncertainty import Uncertainty, stack_uncertainty
from autostack.table import names
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.validation.metrics import Metric, decide
from autostack.validation.rows import count_rows
from autostack.validation.thresholds import Cut, ThresholdTable, check_fraction, for_other_class

if TYPE_CHECKING:  # Predicting needs none of the code that prepares a table for a search.
    from autostack.table.dataset import Dataset

INTERVAL_COLUMNS = ("lower", "upper")
EFFECT_ROWS = 1_000  # of a user's table, each of which is predicted at every value
# What a pretrained member may take to explain a row, to trace an effect, and to rank the columns.
EXPLAINING_SECONDS, EFFECT_SECONDS, IMPORTANCE_SECONDS = 0.5, 3.0, 12.0
SAMPLE_ROWS = 20_000  # enough to describe a table by, in training or after


class SearchedModel(BaseEstimator):
    """What every delivered model does in service: it is evaluated, explained and watched.

    Its methods match a table's columns by name, and ignore extra ones. Those that predict compare
    the rows with the training ones, and raise a `DriftWarning` if they differ.

    Attributes
    ----------
    stack_ : StackClassifier or StackRegressor
        The fitted stack, to inspect, edit or refit.
    required_columns_ : list of str
        The columns that a table must have to be predicted.
    monotonic_ : dict of str to int
        The columns with which the prediction, or the positive class's probability, never falls (1)
        or never rises (-1).
    """

    stack: Any
    stack_: Any
    threshold: float | None = None
    origin_: Origin | None = None
    repeats_: Repeats | None = None
    profile_: drift.ColumnProfile | None = None
    score_profile_: drift.ScoreProfile | None = None
    background_: explanation.Background
    network_seconds_ = 0.0  # for one row; by formula, so that explanations are alike everywhere

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the same recipe on other rows, with no search, and so with no estimate."""
        self.stack_ = clone(self.stack).fit(X, y, **fit_params)
        self.origin_ = self.score_profile_ = self.repeats_ = None
        self._describe(self.encode(X), count_rows(X))
        return self

    @property
    def required_columns_(self) -> list[str]:
        """Return the columns that a table must have to be predicted."""
        return self.reader_.required_

    @property
    def reader_(self) -> TableEncoder:
        """Return the encoder that knows the kind of each of `required_columns_`."""
        return self.stack_.encoder_.reader

    @property
    def monotonic_(self) -> dict[str, int]:
        """Return the direction of each monotone column."""
        # The encoder's directions are those of the second class.
        up = -1 if getattr(self, "positive", None) == 0 else 1
        return {name: up * sign for name, sign in (self.stack_.encoder_.monotonic or {}).items()}

    def encode(self, X: Any) -> Matrix:
        """Return X's columns as numbers. The methods that predict take those, and skip drift."""
        return self.stack_.encoder_.read(X)

    def watch(self) -> drift.DriftWatch:
        """Start a tally of drift, for a table that comes in several batches."""
        return drift.DriftWatch(self.profile_, self.score_profile_)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        by: Any = None,
        sample_weight: Any = None,
        versus: Any = None,
    ) -> Bunch:
        """Score the model on labelled rows that it has not trained on.

        Rows weigh and group as in the search, if the table has those columns. A row of a class
        that training lacked is a mistake for a built-in metric on labels, such as accuracy. Other
        metrics leave it out. Either way it is reported as drift.

        Parameters
        ----------
        X : DataFrame or array-like
            The table.
        y : str or array-like, optional
            The target, or its column. By default, X's column with the target's name.
        by : str or array-like, optional
            Segments to score apart, or their column, which need not be a feature. There may be up
            to 200. More than 20 different numbers are cut into up to five bands of about equal
            size, unless their type is categorical or the search took them as a category or group.
        sample_weight : str or array-like, optional
            Weights, or their column, in place of those of the search.
        versus : model or fitted search, optional
            Another model of the same target, to compare with row by row, by this one's metric and
            positive class. If this one predicts quantiles, the other must predict them too.

        Returns
        -------
        Bunch
            A dict whose keys are also attributes.

            metric, score, interval
                The search's metric, its value, and a 95% interval for the sampling of the rows.
            rows, unlabelled_rows
                How many rows were scored, and how many have no target.
            estimate
                The `score` and `interval` that the search promised. It is None if the metric
                scores decisions and the threshold has been changed since. For a scorer or a
                function it also has `rows`, the size of the folds that were scored.
            verdict
                "worse" or "better" if the two intervals together cannot explain the difference,
                and otherwise "as expected". It is None without an estimate. A metric of your own
                may be a sum, so it is judged on samples as large as the search's folds.
            metrics
                The usual other metrics of the task, by name.
            predicted, observed
                The mean prediction and the mean target. For two classes, these are the mean
                probability of the positive one and its share of the rows.
            flagged, false_positive_rate, false_negative_rate
                For classes: the share of all rows that are predicted positive, that of the negative
                rows that are, and that of the positive rows that are not. A rate with no rows
                behind it is NaN. With more than two classes, each is positive in turn, and these
                three and the two above are dicts by class.
            segments
                For each band of `by` in order, and each other value, the largest first: `segment`,
                `rows`, `score`, `interval`, `difference` and the five figures above.
                `pandas.DataFrame` makes a table of them.
            difference
                The `gain` over `versus`, positive if this model is better, and its `interval`.
            drift
                The findings of a `DriftWarning`, each with `kind`, `column` and `message`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from autostack import AutoStackClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackClassifier(metric="accuracy", **options).fit(X[::2], y[::2]).model_
        >>> result = model.evaluate(X[1::2], y[1::2])
        >>> result.metric, result.rows, result.verdict
        ('accuracy', 75, 'as expected')
        """
        table = LabelledTable(self._origin("evaluate"), self.stack_.encoder_, X, y, sample_weight)
        rival = None
        if versus is not None:
            versus = getattr(versus, "model_", versus)  # of a fitted search
            if not isinstance(getattr(versus, "stack_", None), BaseEstimator):
                raise AutostackError("`versus` must be a fitted search, or a model from one.")
            if list(getattr(versus, "classes_", ())) != list(getattr(self, "classes_", ())):
                raise AutostackError("Models with different classes cannot be compared.")
            rival = self._answers_of(versus, X)
        encoded, watch = self.encode(X), self.watch()
        predicted = self._metric_input(encoded)
        watch.add(encoded, predicted)
        result = table.evaluate(Answers(predicted, self.threshold), by, rival)
        findings = [*table.totals(), *table.new_classes(), *watch.findings()]
        result.drift = [Bunch(**asdict(finding)) for finding in findings]
        if findings:
            warnings.warn(drift.DriftWarning(findings), stacklevel=2)
        return result

    def explain(self, X: Any) -> pd.DataFrame:
        """Say how much each column moves each row's prediction.

        The contributions are Shapley values of the whole stack, estimated from up to 300
        predictions for each row, or twice the number of columns if that is more. A row gets the
        same ones in any batch. They say what the model does, and not what causes what.

        They are measured against made-up rows, in which each column is spread as in training but
        is independent of the others. So the base need not be the mean prediction.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to explain.

        Returns
        -------
        DataFrame
            A contribution for each row and each column that the model reads; a date or a text is
            one column. `attrs["base"]` plus a row's contributions is exactly its prediction, or
            the probability of the positive class. With more than two classes it is the
            probability of the predicted class, and the base is a dict by class.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(**options).fit(X, y).model_
        >>> reasons = model.explain(X[:2])
        >>> np.allclose(reasons.attrs["base"] + reasons.sum(axis=1), model.predict(X[:2]))
        True
        """
        encoded, sources = self.encode(X), self.background_.sources
        starts = explanation.starting_rows(self.background_)
        starts = self._affordable(starts, 2 * len(sources), EXPLAINING_SECONDS, fewest=1)
        outputs, base = self._explained_outputs(encoded, self._output(starts).mean(axis=0))
        values = explanation.contributions(self._output, encoded, outputs, starts, sources)
        frame = pd.DataFrame(values, index=row_labels(X), columns=list(sources.names))
        frame.attrs["base"] = base
        return frame

    def reasons(self, X: Any, count: int = 3, direction: str = "both") -> pd.DataFrame:
        """Name the columns that moved each row's prediction most, with the row's values in them.

        This ranks the contributions of `explain`, as `autostack predict --explain` does.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to explain.
        count : int, default=3
            The number of reasons for each row.
        direction : {"both", "up", "down"}, default="both"
            Whether to give only the reasons that raised the score, or that lowered it. The score
            is what `explain` explains: for two classes, the probability of the positive one.

        Returns
        -------
        DataFrame
            `reason_1` is a column's name, `value_1` the row's cell as it was given, and
            `contribution_1` how far that moved the score; and so on up to `count`. A row with fewer
            reasons in that direction has missing values for the rest.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(**options).fit(X[["bmi", "bp"]], y).model_
        >>> model.reasons(X[:2], 1, "up")[["reason_1", "value_1"]]
          reason_1 value_1
        0      bmi    32.1
        1      NaN    None
        """
        explanation.check_reasons(count, direction)
        cells = requests.required_cells(self.reader_, X)
        ranked = explanation.reasons(self.explain(X), cells, count, direction)
        return pd.DataFrame(ranked, cells.index)

    def effect(self, column: str, X: Any = None, values: Any = None) -> pd.DataFrame:
        """Trace the mean prediction along one column, which is its partial dependence.

        Every row is given each value of the column in turn, and keeps its other cells. The curve
        says what the model does, and not what causes what. It rests partly on rows that could not
        occur, if the column goes closely with another.

        Parameters
        ----------
        column : str
            One of `required_columns_`.
        X : DataFrame or array-like, optional
            The rows to average over, of which 1,000 are drawn. By default they are made up, with
            each column spread as in training.
        values : array-like, optional
            The cells to try, written as in a table. By default they are up to 20 quantiles of a
            number, date or time in training, or up to 50 levels of a category, the commonest first.
            Free text has no default.

        Returns
        -------
        DataFrame
            The values, under the column's name, and the mean `prediction` at each. For two classes
            that is the probability of the positive one. With more, each has a `proba_LABEL`.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(**options).fit(X, y).model_
        >>> curve = model.effect("bmi", values=[20, 25, 30])
        >>> list(curve.columns), curve["prediction"].is_monotonic_increasing
        (['bmi', 'prediction'], True)
        """
        required = self.required_columns_
        name = names.match([str(column)], required).get(str(column))
        if name is None:
            hint = did_you_mean(str(column), required)
            raise AutostackError(f"The model does not read a column {column!r}. {hint}")
        if values is None:
            kind = self.reader_.kinds_[name]
            ends = () if self.profile_ is None else self.profile_.range_of(name)
            values = typical.grid(self.background_, name, kind, ends)
            cells = [typical.as_cell(kind, value) for value in values]
        else:
            cells = values = list(values) if pd.api.types.is_list_like(values) else [values]
        if not values:
            raise AutostackError(f"Give the values of {name!r} to try: it has no range or levels.")
        points = self.reader_.transform(pd.DataFrame(dict.fromkeys(required) | {name: cells}))
        if X is None:
            rows = explanation.rows_for_effect(self.background_, len(points))
        else:
            rows = self.encode(X)
            rows = rows[sample_positions(len(rows), EFFECT_ROWS)]
        if not len(rows):
            raise AutostackError("An effect is a mean over one row or more. Or give no table.")
        rows = self._affordable(rows, len(points), EFFECT_SECONDS, fewest=4)
        means = explanation.effects(self._output, rows, points, name, self.background_.sources)
        return pd.concat([pd.Series(values, name=name), self._scores(means)], axis=1)

    def example_record(self) -> dict[str, Any]:
        """Make up a row of typical values, for the example request of a stored model."""
        kinds = self.reader_.kinds_
        return {name: typical.example(self.background_, name, kinds[name]) for name in kinds}

    def feature_importance(self, X: Any = None) -> pd.Series:
        """Measure how far a prediction moves, on average, when each column is shuffled.

        Parameters
        ----------
        X : DataFrame or array-like, optional
            Two rows or more. By default they are made up, with each column spread as in training.
            Real ones are better for free text, and for columns that are seldom set.

        Returns
        -------
        Series
            The importance by column, the largest first, in the units of the prediction.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(**options).fit(X[["age", "bmi"]], y).model_
        >>> list(model.feature_importance().index)
        ['bmi', 'age']
        """
        sources = self.background_.sources
        if X is None:
            rows = explanation.rows_for_importance(self.background_)
        else:
            rows = self.encode(X)
            rows = rows[sample_positions(len(rows))]
        if len(rows) < 2:
            raise AutostackError("Importance is measured on two rows or more. Or give no table.")
        rows = self._affordable(rows, len(sources), IMPORTANCE_SECONDS, fewest=8)
        values = explanation.importances(self._output, rows, sources)
        importance = pd.Series(values, pd.Index(sources.names, name="column"), name="importance")
        return importance.sort_values(ascending=False, kind="stable")

    def _output(self, X: Any) -> np.ndarray:
        """Predict a column of probabilities for each class, or one column of values."""
        raise NotImplementedError

    def _scores(self, output: np.ndarray) -> pd.DataFrame:
        """Name the columns of `_output` that people read."""
        return pd.DataFrame({"prediction": output[:, 0]})

    def _metric_input(self, X: Matrix) -> np.ndarray:
        """Predict what the search's metric reads."""
        return self._output(X)

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        """Return another model's predictions, in the form that this model's metric reads.

        They come from its stack, as a model of an older release has none of these methods.
        """
        raise NotImplementedError

    def _explained_outputs(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        """Choose each row's column of `_output` to explain, and make the base from their means."""
        raise NotImplementedError

    def _predict_watching(self, X: Any, predict: explanation.Predict) -> tuple[Matrix, np.ndarray]:
        """Encode and predict X, with a warning if its rows have drifted."""
        encoded = self.encode(X) if count_rows(X) else X  # no rows may come with no columns
        predicted = predict(encoded)
        if encoded is not X and len(encoded) >= drift.FEWEST_ROWS:
            watch, rows = self.watch(), sample_positions(len(encoded))
            watch.add(encoded[rows], predicted[rows])
            drift.warn(watch.findings())
        return encoded, predicted

    def _describe(self, X: Matrix, independent_rows: int) -> None:
        """Keep the summaries of the training table that drift and explanations need."""
        sources, sample = Sources.of(self.stack_.encoder_), X[sample_positions(len(X))]
        self.profile_ = drift.ColumnProfile(X, sample, sources, independent_rows)
        self.background_ = explanation.Background.of(sample, sources)
        members = getattr(self.stack_, "members_", [])
        self.network_seconds_ = sum(getattr(member, "network_seconds", 0) for member in members)

    def _affordable(self, rows: Matrix, predictions: int, seconds: float, fewest: int) -> Matrix:
        """Sample the rows, so that pretrained members can predict each `predictions` times.

        They have `seconds` for that, but at least `fewest` rows stay. Without them, all rows stay.
        """
        if not self.network_seconds_:
            return rows
        most = int(seconds / (predictions * self.network_seconds_))
        return rows[sample_positions(len(rows), max(most, fewest))]

    def _origin(self, needed_for: str) -> Origin:
        if self.origin_ is None:
            raise AutostackError(
                f"This model was fitted again without a search, which {needed_for} draws on. "
                "Use `autostack refit` instead."
            )
        return self.origin_


class SearchedClassifier(ClassifierMixin, SearchedModel):
    """The classifier that a search delivers, and that `load_best` returns.

    Parameters
    ----------
    stack : StackClassifier
        The unfitted recipe.
    positive : int, optional
        The position of the positive class in `classes_`, if there are two.
    threshold : float, optional
        The probability from which the positive class is predicted. By default, the likeliest is.

    Attributes
    ----------
    classes_ : ndarray
        The labels, as in the training table.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
    >>> model = AutoStackClassifier(**options).fit(X, y).model_
    >>> model.classes_[model.predict_proba(X[[0, 100]]).argmax(axis=1)].tolist()
    [0, 2]
    """

    threshold_table_: ThresholdTable

    def __init__(
        self, stack: Any, positive: int | None = None, threshold: float | None = None
    ) -> None:
        self.stack = stack
        self.positive = positive
        self.threshold = threshold

    @property
    def classes_(self) -> np.ndarray:
        """Return the labels, as in the training table."""
        return self.stack_.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`.
        """
        return self._predict_watching(X, self._output)[1]

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Predict labels, as they were written in the training table.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.
        threshold : float, optional
            With two classes, the probability from which the positive one is predicted, in place
            of the saved threshold.

        Returns
        -------
        ndarray of shape (n_rows,)
            One of `classes_` for each row.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from autostack import AutoStackClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackClassifier(**options).fit(X, y == 1).model_
        >>> model.predict(X[:2]).tolist(), model.predict(X[:2], threshold=0).tolist()
        ([False, False], [True, True])
        >>> model.predict_proba(X[:2]).shape
        (2, 2)
        """
        return self.decide(self._predict_watching(X, self._output)[1], threshold)

    def decide(self, probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """Return the labels that `predict` gives for these probabilities."""
        if threshold is None:
            threshold = self.threshold
        else:
            self._check_threshold(threshold)
        return self.classes_[decide(probabilities, self.positive, threshold)]

    def choose_threshold(
        self,
        *,
        cost: Mapping[str, float] | None = None,
        precision: float | None = None,
        recall: float | None = None,
        value: float | None = None,
    ) -> Cut:
        """Find a threshold for two classes, and say what to expect of it.

        Give one of the arguments, or none to describe the model's own threshold. The model stays
        as it is: `set_params(threshold=...)` changes this object, and `autostack threshold`
        stores a version.

        The figures are those of the search's nested predictions, with the rows' weights, at the
        nearest step of 0.001 (0.0001 near 0 and 1). They hold while the positive class is as
        common as in training. A precision that is reached on few rows is partly chance.

        Parameters
        ----------
        cost : dict, optional
            The costs of a false negative and a false positive, as in `{"fn": 10, "fp": 1}`.
        precision : float, optional
            The precision to reach, with the highest recall that allows it.
        recall : float, optional
            The recall to reach, with the fewest rows flagged.
        value : float, optional
            A threshold to describe.

        Returns
        -------
        Cut
            The `threshold`, its `precision` and `recall`, and the fraction of rows `flagged`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from autostack import AutoStackClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackClassifier(**options).fit(X, y == 1).model_
        >>> cut = model.choose_threshold(recall=0.9)
        >>> round(cut.recall, 2)
        0.9
        >>> model = model.set_params(threshold=cut.threshold)
        """
        self._check_threshold(0.5)
        self._origin("choosing a threshold")
        if sum(aim is not None for aim in (cost, precision, recall, value)) > 1:
            raise AutostackError("Give only one of a cost, a precision, a recall and a value.")
        if cost is not None:
            return self.threshold_table_.cheapest(cost)
        if precision is not None:
            return self.threshold_table_.for_precision(precision)
        if recall is not None:
            return self.threshold_table_.for_recall(recall)
        if value is None:
            value = 0.5 if self.threshold is None else self.threshold
        return self.threshold_table_.at(value)

    def _check_threshold(self, threshold: float) -> None:
        if self.positive is None:
            raise AutostackError("A threshold applies only to a target with two classes.")
        check_fraction("A threshold", threshold)

    def _output(self, X: Any) -> np.ndarray:
        return _probabilities(self, X)

    def _scores(self, output: np.ndarray) -> pd.DataFrame:
        if self.positive is not None:
            return pd.DataFrame({"prediction": output[:, self.positive]})
        return pd.DataFrame(output, columns=self.classes_).add_prefix("proba_")

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        threshold = rival.threshold
        if threshold is not None and rival.positive != self.positive:
            threshold = for_other_class(threshold)
        return Answers(_probabilities(rival, X), threshold)

    def _explained_outputs(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        if self.positive is not None:
            return np.full(len(X), self.positive), float(means[self.positive])
        bases = dict(zip(self.classes_.tolist(), means.tolist(), strict=True))
        return self._output(X).argmax(axis=1), bases


class SearchedRegressor(RegressorMixin, SearchedModel):
    """The regressor that a search delivers, and that `load_best` returns.

    Parameters
    ----------
    stack : StackRegressor
        The unfitted recipe.

    Attributes
    ----------
    quantiles_ : tuple of float
        The levels that the search was for, if it was for any.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from autostack import AutoStackRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
    >>> model = AutoStackRegressor(**options).fit(X, y).model_
    >>> model.predict(X[:3]).shape
    (3,)
    """

    uncertainty_: Uncertainty | None = None

    def __init__(self, stack: Any) -> None:
        self.stack = stack

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the same recipe and its prediction intervals on other rows, with no search."""
        super().fit(X, y, **fit_params)
        self.uncertainty_ = stack_uncertainty(self.stack_, X, y, **fit_params)
        return self

    @property
    def quantiles_(self) -> tuple[float, ...]:
        """Return the levels that the search was for, if it was for any."""
        return self.uncertainty_.objective.quantiles if self.uncertainty_ else ()

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, in its own units.

        The metric decides what that is: the mean under `rmse`, and the median under `mae`. After
        a search for quantiles it is the median, interpolated if 0.5 lies between two levels, or
        else the nearest level. If the training target is never negative, no prediction is.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,)
            A value for each row.
        """
        return self._predict_watching(X, self._output)[1][:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range that holds each row's target with the given probability.

        The intervals are conformal, from the nested residuals of at most 20,000 rows. They are
        wider for harder rows, reach further to one side on a skewed target, and always hold the
        prediction. With groups the coverage is for new groups, with an order it is calibrated on
        the later half of the rows, and with weights it is a fraction of the weight.

        Coverage holds on average over rows like the training ones: not for each row, and not
        after drift. It tends to be a little above the level, since the final model trains on more
        rows than the nested ones. No interval reaches past the largest scaled residual that was
        seen, so a level of 0.99 needs some hundreds of rows.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.
        coverage : float, default=0.9
            The probability, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(**options).fit(X[::2], y[::2]).model_
        >>> lower, upper = model.predict_interval(X[1::2], 0.9).T
        >>> bool(((lower <= y[1::2]) & (y[1::2] <= upper)).mean() > 0.85)
        True
        """
        encoded, predicted = self._predict_watching(X, self._output)
        assert self.uncertainty_ is not None
        features = self.stack_.encoder_.transform(encoded)
        return self.uncertainty_.interval(features, predicted[:, 0], coverage)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict the quantiles that the search was for.

        Members predict each level, and the meta-learner weighs them anew for each.

        Parameters
        ----------
        X : DataFrame or array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A column for each of `quantiles_`, in order. They never cross.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from autostack import AutoStackRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
        >>> model = AutoStackRegressor(quantiles=[0.1, 0.9], **options).fit(X, y).model_
        >>> low, high = model.predict_quantiles(X).T
        >>> model.quantiles_, bool((low <= high).all())
        ((0.1, 0.9), True)
        """
        if not self.quantiles_:
            raise AutostackError(
                "This model has no quantiles: search with --quantiles 0.1,0.5,0.9 for them. "
                "It does give intervals."
            )
        return self._predict_watching(X, self._metric_input)[1]

    def _output(self, X: Any) -> np.ndarray:
        return _values(self, X)

    def _metric_input(self, X: Matrix) -> np.ndarray:
        return self.stack_.predict_quantiles(X) if self.quantiles_ else self._output(X)

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        if not self.quantiles_:
            return Answers(_values(rival, X), None)
        theirs = getattr(rival, "quantiles_", ())
        for level in self.quantiles_:
            if level not in theirs:
                raise AutostackError(
                    f"The model to compare with does not predict the quantile {level:g}. "
                    "Compare the two the other way round, by that model's metric."
                )
        shared = [theirs.index(level) for level in self.quantiles_]
        return Answers(rival.stack_.predict_quantiles(X)[:, shared], None)

    def _explained_outputs(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.zeros(len(X), int), float(means[0])


Model = SearchedClassifier | SearchedRegressor


def searched_model(
    stack: Any,
    data: "Dataset",
    metric: Metric,
    predictions: np.ndarray | None,
    threshold: float | None = None,
    estimate: ScoreAndInterval | None = None,
    uncertainty: Uncertainty | None = None,
    fold_rows: int = 0,
) -> Model:
    """Build the model around a fitted stack, with summaries of the data and nested predictions."""
    task = data.task
    model: Model
    if task.n_classes:
        model = SearchedClassifier(clone(stack), task.positive, threshold)
    else:
        model = SearchedRegressor(clone(stack))
        model.uncertainty_ = uncertainty
    model.stack_ = stack
    model.origin_ = Origin(
        data.target, data.target_format, task, metric, threshold, estimate, fold_rows
    )
    # The rows of a group may be all alike, and then show no more than one of them does.
    independent_rows = len(data.y) if data.groups is None else int(data.groups.max()) + 1
    model._describe(data.as_read, independent_rows)
    if predictions is not None:
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        nested, weight = predictions[rows], None if data.weight is None else data.weight[rows]
        if task.n_classes or data.order is None:  # else the predictions may follow a trend
            model.score_profile_ = drift.ScoreProfile(
                task, metric.objective, data.y, nested, independent_rows
            )
        if task.positive is not None:
            is_positive, probabilities = data.y[rows] == task.positive, nested[:, task.positive]
            model.threshold_table_ = ThresholdTable.of(is_positive, probabilities, weight)
    return model


def _probabilities(model: Any, X: Any) -> np.ndarray:
    return _allow_for_repeats(model, X, model.stack_.predict_proba(X))


def _values(model: Any, X: Any) -> np.ndarray:
    return _allow_for_repeats(model, X, model.stack_.predict(X)[:, None])


def _allow_for_repeats(model: Any, X: Any, predicted: np.ndarray) -> np.ndarray:
    """Adjust a stack's predictions for rows that its model has copies of, if it keeps any."""
    repeats = getattr(model, "repeats_", None)  # a rival may be of an older release
    if repeats is None or not len(predicted):
        return predicted
    return repeats.adjust(model.stack_.encoder_.transform(X), predicted)


def quantile_columns(model: SearchedRegressor) -> list[str]:
    """Name the columns that hold a model's quantiles in a table of predictions."""
    return [f"q{level:g}" for level in model.quantiles_]


def row_labels(X: Any) -> pd.Index | None:
    """Return the index of a pandas frame, for a result with the same rows."""
    return X.index if isinstance(X, pd.DataFrame) else None


def sample_positions(n_rows: int, most: int = SAMPLE_ROWS) -> np.ndarray | slice:
    """Choose at most `most` of `n_rows` positions, the same ones each time."""
    if n_rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
