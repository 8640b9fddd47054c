"""The search as scikit-learn estimators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import cpu_count
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state, estimator_html_repr
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from autostack import workflows
from autostack.errors import AutostackError, Notice
from autostack.model.multi_target import MultiTargetModel
from autostack.report.page import notebook_html
from autostack.search.leaderboard import leaderboard
from autostack.search.records import Result
from autostack.settings import MAX_SEED, Settings, parse_monotonic
from autostack.validation.rows import count_rows
from autostack.workflows.progress import ProgressBar

# Every other parameter of the estimators is a field of `Settings`.
_NOT_SETTINGS = ("tracking", "tracking_uri", "verbose", "n_jobs", "random_state", "monotonic")


class SearchWarning(UserWarning):
    """Something about the table or the search that bears on how the score should be read."""


def _for_python(notice: Notice) -> Notice:
    """Spell the options that a notice offers for its column as the estimators take them."""
    message, name = notice.message, repr(notice.column)
    spellings = {"drop": f"drop=[{name}]", "keep": f"keep=[{name}]", "group": f"groups={name}"}
    for option, argument in spellings.items():
        message = message.replace(f"--{option} {name}", argument)
    return replace(notice, message=message)


def _leaderboard(result: Result) -> pd.DataFrame:
    return leaderboard(result.trials, result.setup.problem.metric, result.winner.number)


def _nested_predictions(result: Result, n_rows: int) -> np.ndarray:
    """Lay out a search's nested predictions with a row for each row that the user gave."""
    problem = result.setup.problem
    nested = np.full((n_rows, result.predictions.shape[1]), np.nan)
    nested[problem.data.kept] = result.predictions
    return nested if problem.task.n_classes or problem.objective.quantiles else nested[:, 0]


class _AutoStack(BaseEstimator):
    """What the classifier and the regressor share."""

    # A router would hand these to the fit of every fold.
    __metadata_request__fit = {"name": UNUSED, "resume": UNUSED}  # noqa: RUF012

    model_: Any

    def __init__(
        self,
        time: float | str | None = None,
        trials: int | None = None,
        *,
        metric: str | Callable[..., float] | None = None,
        space: str | PathLike[str] | Mapping[str, Any] = "default",
        tracking: bool = True,
        tracking_uri: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        folds: int | None = None,
        cv: Any = None,
        gap: str | float | timedelta | None = None,
        positive: Any = None,
        holdout: float | None = None,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        keep_totals: bool = False,
        monotonic: Mapping[str, int] | None = None,
        preprocessor: Any = None,
        memory: int | str | None = None,
        max_latency: float | str | None = None,
        cluster: Any = None,
        quantiles: Sequence[float] | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        learners: Mapping[str, Any] | None = None,
        sampler: Any = "tpe",
        max_size: int | str | None = None,
        foundation: bool = False,
        foundation_weights: str | PathLike[str] | None = None,
        device: str = "auto",
        promote: bool = True,
        verbose: bool | None = None,
        start_from: str | None = None,
    ) -> None:
        self.time = time
        self.trials = trials
        self.metric = metric
        self.space = space
        self.tracking = tracking
        self.tracking_uri = tracking_uri
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.folds = folds
        self.cv = cv
        self.gap = gap
        self.positive = positive
        self.holdout = holdout
        self.drop = drop
        self.keep = keep
        self.types = types
        self.keep_totals = keep_totals
        self.monotonic = monotonic
        self.preprocessor = preprocessor
        self.memory = memory
        self.max_latency = max_latency
        self.cluster = cluster
        self.quantiles = quantiles
        self.include = include
        self.exclude = exclude
        self.learners = learners
        self.sampler = sampler
        self.max_size = max_size
        self.foundation = foundation
        self.foundation_weights = foundation_weights
        self.device = device
        self.promote = promote
        self.verbose = verbose
        self.start_from = start_from

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        order: Any = None,
        name: str | None = None,
        resume: str | None = None,
    ) -> Self:
        """Search for the best stack on these rows, and fit it.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The training table.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), str or list of str
            The target, or the name of its column in `X`. Rows with no target are left out. Several
            targets get a stack each, within one `time`, and `model_` is a `MultiTargetModel`. Its
            methods stand in for those here, and each attribute that describes a search, such as
            `estimate_`, is a dict by target.
        sample_weight : array-like of shape (n_samples,) or str, optional
            The rows' weights, in the fits, the metric and the threshold; or their column.
        groups : array-like of shape (n_samples,) or str, optional
            The rows' groups, or their column. The rows of a group stay in one fold, so that the
            estimate is for new groups.
        order : array-like of shape (n_samples,) or str, optional
            The rows' dates or other order in time, or their column. Every fit is then scored on
            rows later than those that it was trained on.
        name : str, optional
            Store the table, and register the model as a new version of this name. The version
            becomes the champion, which `load_best` gives, if it is the first or holds its own
            against the present one. Otherwise a `SearchWarning` says why not. Without a name,
            nothing is registered, so fits inside cross-validation, a pipeline or a loop are safe.
            Do not pass one through a grid search, which would hand it to every fold.
        resume : str, optional
            The run id of a search of the same rows, finished or not, to carry on with. `time` is
            added to what it has spent, and `trials` is the new total. The search keeps its name,
            and supplies every parameter that is at its default here.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        AutostackError
            If a parameter or the table cannot be used. It is a `ValueError`.
        """
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise AutostackError(f"A name is text such as 'churn', not {name!r}.")
        if name is not None and not self.tracking:
            raise AutostackError("A model is registered in MLflow, so a name needs tracking=True.")
        settings = self._settings(weight=sample_weight, groups=groups, order=order)
        with closing(ProgressBar(self.verbose)) as progress:
            outcome = workflows.search(
                X,
                y,
                settings,
                name=name,
                resume=resume,
                tracking=self.tracking,
                tracking_uri=self.tracking_uri,
                listeners=[progress],
            )
        self._set_attributes(outcome, count_rows(X))
        notices = self.warnings_
        if isinstance(notices, dict):
            notices = dict.fromkeys(notice for each in notices.values() for notice in each)
        for notice in notices:
            if notice.severity != "note":
                warnings.warn(notice.message, SearchWarning, stacklevel=2)
        logged = outcome.logged
        if self.promote and logged and logged.version and not logged.champion:
            warnings.warn(logged.champion_note, SearchWarning, stacklevel=2)
        return self

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each row's prediction into the contributions of its columns.

        The contributions are Shapley values of the whole stack. They say what the model does, and
        not what causes what.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        pandas.DataFrame
            A column for each column that the model reads. A row adds up to its prediction less
            `attrs["base"]`. For a classifier, that is the probability of the positive class, or of
            the predicted one if there are more than two.
        """
        return self._fitted().explain(X)

    def reasons(self, X: Any, count: int = 3, direction: str = "both") -> pd.DataFrame:
        """Name the columns that moved each row's prediction most, with the row's values in them.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to explain.
        count : int, default=3
            The number of reasons for each row.
        direction : {"both", "up", "down"}, default="both"
            Whether to give only the reasons that raised the score, or that lowered it.

        Returns
        -------
        pandas.DataFrame
            `reason_1`, `value_1`, `contribution_1` and so on, as for `model_.reasons`.
        """
        return self._fitted().reasons(X, count, direction)

    def effect(self, column: str, X: Any = None, values: Any = None) -> pd.DataFrame:
        """Trace the mean prediction along one column, which is its partial dependence.

        Parameters
        ----------
        column : str
            A column that the model reads.
        X : DataFrame or array-like of shape (n_samples, n_features), optional
            The rows to average over. The default is made-up rows.
        values : array-like, optional
            The cells to try. The default is the column's quantiles or levels in training.

        Returns
        -------
        pandas.DataFrame
            The values and the mean `prediction` at each, as for `model_.effect`.
        """
        return self._fitted().effect(column, X, values)

    def evaluate(self, X: Any, y: Any = None, **options: Any) -> Any:
        """Score the model on labelled rows that it has not seen, beside what the search promised.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to score.
        y : array-like of shape (n_samples,) or str, optional
            Their target. The default is the column of `X` that has the target's name.
        **options
            `by`, `sample_weight` and `versus`, as for `model_.evaluate`.

        Returns
        -------
        sklearn.utils.Bunch
            The `score` and its `interval`, the search's `estimate` and the `verdict` against it,
            other `metrics`, and any `drift`.
        """
        return self._fitted().evaluate(X, y, **options)

    def feature_importance(self, X: Any = None) -> pd.Series:
        """Measure how far a prediction moves, on average, when each column is shuffled.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features), optional
            The rows to measure it on. The default is made-up rows, in which each column is spread
            as in training. Real rows are better for free text and for columns that are seldom set.

        Returns
        -------
        pandas.Series
            The importances by column, the largest first.
        """
        return self._fitted().feature_importance(X)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.model_

    def _settings(self, **per_row: Any) -> Settings:
        """Translate the parameters from scikit-learn's conventions to those of `Settings`."""
        seed, jobs = self.random_state, self.n_jobs
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(MAX_SEED)
        if jobs == -1:
            jobs = None
        elif isinstance(jobs, Integral) and jobs < 0:
            jobs = max(cpu_count() + 1 + jobs, 1)
        task = "classification" if is_classifier(self) else "regression"
        params = self.get_params(deep=False)
        shared = {name: value for name, value in params.items() if name not in _NOT_SETTINGS}
        own = {"task": task, "seed": int(seed), "jobs": jobs} | parse_monotonic(self.monotonic)
        return Settings.from_data(shared | own | per_row)

    def _set_attributes(self, outcome: workflows.Outcome, n_rows: int) -> None:
        results = [replace(r, notices=list(map(_for_python, r.notices))) for r in outcome.results]

        def of_each(read: Callable[[Result], Any]) -> Any:
            values = {result.setup.problem.data.target: read(result) for result in results}
            return values if len(values) > 1 else values.popitem()[1]

        self.model_ = outcome.model
        self.stack_ = of_each(lambda result: result.model.stack_)
        self.estimate_ = of_each(lambda result: result.estimate.value)
        self.interval_ = of_each(lambda result: result.estimate.interval)
        self.other_estimates_ = of_each(lambda result: list(result.other_estimates))
        self.selection_score_ = of_each(lambda result: result.winner.score)
        self.holdout_score_ = of_each(lambda result: result.test.score if result.test else None)
        self.leaderboard_ = of_each(_leaderboard)
        self.study_ = of_each(lambda result: result.study)
        self.warnings_ = of_each(lambda result: result.notices)
        self.oof_predictions_ = of_each(lambda result: _nested_predictions(result, n_rows))
        self.run_id_ = outcome.logged.run_id if outcome.logged else None
        self._summary_html = "".join(map(notebook_html, results))

        encoder = results[0].setup.problem.data.encoder.reader
        self.n_features_in_ = encoder.n_features_in_
        if encoder.named_:
            self.feature_names_in_ = np.array([c.name for c in encoder.columns_], dtype=object)
        elif hasattr(self, "feature_names_in_"):  # from an earlier fit
            del self.feature_names_in_

    def _repr_html_(self) -> str | None:
        """Show the search's summary in a notebook, or scikit-learn's diagram before `fit`."""
        if get_config()["display"] != "diagram":
            return None
        return getattr(self, "_summary_html", None) or estimator_html_repr(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self), "text/html": self._repr_html_()}
        return {kind: content for kind, content in bundle.items() if content}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.non_deterministic = self.time is not None or self.trials is None
        return tags


class AutoStackClassifier(ClassifierMixin, _AutoStack):
    """Search for the best stack of classifiers for a table, and predict with it.

    A stack is a set of base models, its members, and a meta-learner that combines their
    predictions. The meta-learner is trained on predictions that the members made for rows which
    they had not seen. One Optuna study chooses the members, their hyperparameters and features,
    and the meta-learner. Each trial is scored by nested cross-validation, so neither level is
    scored on rows that it was trained on. The winner's members are then fitted on all rows.

    `X` needs no preparation. It may hold numbers, categories, dates, free text and missing values,
    in a pandas or Polars frame, an array or a sparse matrix. The fits run in worker processes, and
    a script needs no `__main__` guard. The trials are logged to MLflow, and `fit` can register the
    model under a name.

    Parameters
    ----------
    time : float or str, optional
        The limit for the whole of `fit`, in seconds or as text such as "2m". The default is a
        minute, unless `trials` is given.
    trials : int, optional
        The number of trials. Without `time`, the same `trials` and `random_state` give the same
        model.
    metric : str, scorer or callable, optional
        What the search optimises: a name such as "roc_auc", "log_loss" or "f1", a scikit-learn
        scorer, or your own function as a `CustomMetric`. The default is "roc_auc" for two classes,
        and "log_loss" for more. With two classes, a metric on labels also tunes a threshold.
    positive : label, optional
        The positive one of two classes. The default is 1, true or yes, and else the rarer class.
    space : str, path or dict, default="default"
        What may be tried: "default", "fast", "full", "classic", the path of a YAML file, or a dict
        of what such a file holds.
    include : sequence of str, default=()
        The only learners of the space to search. If it is empty, all are searched.
    exclude : sequence of str, default=()
        Learners to leave out.
    learners : dict of str to estimator, optional
        Your own estimators by name, which are searched beside the others. A class may be defined
        in the script or notebook itself.
    start_from : str, optional
        The run id of an earlier search of the same task, or a name for its champion. That search's
        members are fitted on these rows first. The estimate allows for rows that both have.
    sampler : {"tpe", "random"} or optuna.samplers.BaseSampler, default="tpe"
        How hyperparameters are drawn.
    folds : int, optional
        The number of outer folds, from 3 to 20. The default depends on the number of rows.
    cv : int, splitter, iterable of splits, array-like of shape (n_samples,) or str, optional
        Your own outer folds, in place of `folds`: a scikit-learn splitter, which is given the
        `groups`; its (train, test) pairs; each row's fold; or the column of `X` that holds it.
        There must be 3 to 20 test sets that part the rows, each with all other rows to train on.
        With `order`, they must follow one another in time. A number is the same as `folds`.
    gap : str, timedelta or float, optional
        With `order`, the stretch before each fold, and before the holdout, that does not train for
        it. It is a duration such as "7d" for dates, and a number in the order's units otherwise.
    holdout : float, optional
        The share of rows to keep out of the search. The final model is scored on them once, and is
        then fitted on all rows if time allows.
    drop : sequence of str, default=()
        Columns to leave out.
    keep : sequence of str, default=()
        Columns to use as features although they look like IDs.
    types : dict of str to str, optional
        Overrides the inferred types of columns, with "number", "category", "boolean", "date",
        "date:FORMAT", "time", "text" or "embedded". A target that is an array is called "y".
    keep_totals : bool, default=False
        Whether to train on a row that is the sum of other rows. Otherwise such a row is refused.
    preprocessor : callable, transformer or "MODULE:NAME", optional
        A step from a pandas frame to a frame, which is stored in the model with its code. It gets
        the table without the target, the weights and `drop`: numbers as floats, dates as datetimes,
        times as timedeltas, and categories and text as strings. It must keep the rows, and treat
        each alone. A transformer is fitted anew, once, on all rows. Other options may name the
        columns that the step makes; tables to predict, explanations and drift have the raw ones.
    monotonic : dict of str to int, optional
        Columns of numbers that move the positive class's probability only one way, as in
        ``{"debt": 1, "income": -1}``. With 1 it never falls as the column rises, and with -1 it
        never rises, whatever the other columns hold. Learners that cannot promise this, such as
        your own estimators, are left out. It needs two classes.
    max_latency : float or str, optional
        The longest that predicting one row may take, in seconds or as text such as "5ms".
    max_size : int or str, optional
        The largest that the stored model may be, in bytes or as text such as "20MB".
    foundation : bool, default=False
        Whether to add a pretrained network, Kumo-Tabular Small, as a member. That needs the extra
        `foundation`, and downloads the weights once. The model then holds training rows.
    foundation_weights : str or path, optional
        A folder to take those weights from, in place of the hub. It implies `foundation`.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where the pretrained network runs. "auto" takes a GPU if PyTorch sees one.
    n_jobs : int, optional
        The number of worker processes. None and -1 mean one for each core, as memory allows, and
        -2 means all cores but one.
    memory : int or str, optional
        The cap on the memory of all workers together, in bytes or as text such as "8GB".
    cluster : str or distributed.Client, optional
        A Dask scheduler's address or client, on which to run the fits.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the sampler and the fits.
    tracking : bool, default=True
        Whether to log the search to MLflow. If False, nothing is written.
    tracking_uri : str, optional
        The store to log to. The default is `MLFLOW_TRACKING_URI`, or else the folder `mlruns`.
    promote : bool, default=True
        Whether a model that `fit` registers may become the champion of its name.
    verbose : bool, optional
        Whether to show a progress bar. By default it shows in terminals and notebooks.
    quantiles : None
        Only a regressor takes quantiles.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    threshold_ : float or None
        The probability from which the positive class is predicted, if one was tuned or inherited
        from the champion. Otherwise the most probable class is predicted.
    oof_predictions_ : ndarray of shape (n_samples, n_classes)
        The nested probabilities of the training rows. A row that was not scored has NaN.
    estimate_ : float
        The score to expect on new rows. It is the model's nested score, less the selection bias.
    interval_ : tuple of (float, float)
        The 95% interval of `estimate_`.
    selection_score_ : float
        The winning trial's nested score. As the best of many, it is too good to quote.
    holdout_score_ : float or None
        The score on the `holdout`, if there was one.
    other_estimates_ : list of OtherEstimate
        The score to expect on new values of a repeating column, or on later dates, where that
        clearly differs. Each has a `column`, a `kind` and an `estimate`.
    leaderboard_ : pandas.DataFrame
        A row for each trial, with the winner first.
    study_ : optuna.Study
        The study, for Optuna's own plots and importances.
    stack_ : StackClassifier or StackRegressor
        The fitted stack, to inspect, edit or fit again.
    model_ : SearchedClassifier or SearchedRegressor
        The stack with its record of the search, as `load_best` gives it. This is the object to
        pickle, since it needs neither Optuna nor MLflow.
    warnings_ : list of Notice
        All notices about the table and the search. Those that bear on the score, such as a
        suspected leak, are also raised as `SearchWarning`.
    run_id_ : str or None
        The search's MLflow run, or None without tracking.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is defined only if `X` has names.

    See Also
    --------
    AutoStackRegressor : The same search for a numeric target.
    StackClassifier : A stack of members that you choose.
    load_best : Load a registered model.

    Notes
    -----
    The estimator passes scikit-learn's checks, except that a weight of 2 does not equal a
    copied row, because copies change the folds. In a notebook, a fitted estimator shows the
    summary of its search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> search = AutoStackClassifier(trials=2, include=["linear", "knn"], folds=3, tracking=False)
    >>> search.fit(X, y).predict(X.head(3))
    array([0, 0, 0])
    >>> low, high = search.interval_  # the log loss to expect on new rows
    >>> low < search.estimate_ < high
    True

    With two classes, a threshold can be chosen from the costs of the two mistakes.

    >>> search = search.fit(X[::2], y[::2] == 2)
    >>> search.predict_proba(X.head(3)).shape
    (3, 2)
    >>> search.choose_threshold(cost={"fn": 10, "fp": 1}).recall > 0.9
    True
    >>> search.evaluate(X[1::2], y[1::2] == 2).rows
    75
    >>> search.explain(X.head(3)).shape, search.feature_importance().shape
    ((3, 4), (4,))
    >>> search.reasons(X.head(3), 2, "up").shape, list(search.effect("petal width (cm)"))
    ((3, 6), ['petal width (cm)', 'prediction'])
    """

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. A frame's columns are matched by name, and extra ones are ignored.
        threshold : float, optional
            For two classes, predict the positive one from this probability up, in place of
            `threshold_`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The labels, as they were written in `y`.
        """
        return self._fitted().predict(X, threshold)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them
            Calibrated probabilities, in the order of `classes_`. Several targets have one each.
        """
        return self._fitted().predict_proba(X)

    def choose_threshold(self, **goal: Any) -> Any:
        """Choose a threshold for two classes from the nested predictions. The model is unchanged.

        Parameters
        ----------
        **goal
            One of `cost`, such as `{"fn": 10, "fp": 1}`; the `precision` or `recall` to reach; or
            a `value`. With none, the model's own threshold is described.

        Returns
        -------
        Cut
            The `threshold` to give to `predict`, and the `precision`, `recall` and share of rows
            `flagged` to expect of it.
        """
        return self._fitted().choose_threshold(**goal)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. Of several targets, a row is right if all of them are.

        Parameters
        ----------
        X, y, sample_weight
            The rows, their labels and their weights.

        Returns
        -------
        float
            The share of the rows that are right.
        """
        if not isinstance(self._fitted(), MultiTargetModel):
            return super().score(X, y, sample_weight)
        is_right = (self.predict(X) == np.asarray(y)).all(axis=1)
        return float(np.average(is_right, weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        """Return the class labels."""
        return self.model_.classes_

    @property
    def threshold_(self) -> float | None:
        """Return the probability from which the positive class is predicted, if there is one."""
        return self.model_.threshold


class AutoStackRegressor(RegressorMixin, _AutoStack):
    """Search for the best stack of regressors for a table, and predict with it.

    A stack is a set of base models, its members, and a meta-learner that combines their
    predictions. The meta-learner is trained on predictions that the members made for rows which
    they had not seen. One Optuna study chooses the members, their hyperparameters and features,
    and the meta-learner. Each trial is scored by nested cross-validation, so neither level is
    scored on rows that it was trained on. The winner's members are then fitted on all rows.

    `X` needs no preparation. It may hold numbers, categories, dates, free text and missing values,
    in a pandas or Polars frame, an array or a sparse matrix. The fits run in worker processes, and
    a script needs no `__main__` guard. The trials are logged to MLflow, and `fit` can register the
    model under a name.

    Parameters
    ----------
    time : float or str, optional
        The limit for the whole of `fit`, in seconds or as text such as "2m". The default is a
        minute, unless `trials` is given.
    trials : int, optional
        The number of trials. Without `time`, the same `trials` and `random_state` give the same
        model.
    metric : str, scorer or callable, optional
        What the search optimises and trains for: a name such as "rmse", "mae" or "poisson", a
        scikit-learn scorer, or your own function as a `CustomMetric`. The default is "rmse".
    quantiles : sequence of float, optional
        Search for these quantiles of the target, by the pinball loss, in place of a `metric`.
    space : str, path or dict, default="default"
        What may be tried: "default", "fast", "full", "classic", the path of a YAML file, or a dict
        of what such a file holds.
    include : sequence of str, default=()
        The only learners of the space to search. If it is empty, all are searched.
    exclude : sequence of str, default=()
        Learners to leave out.
    learners : dict of str to estimator, optional
        Your own estimators by name, which are searched beside the others. A class may be defined
        in the script or notebook itself.
    start_from : str, optional
        The run id of an earlier search of the same task, or a name for its champion. That search's
        members are fitted on these rows first. The estimate allows for rows that both have.
    sampler : {"tpe", "random"} or optuna.samplers.BaseSampler, default="tpe"
        How hyperparameters are drawn.
    folds : int, optional
        The number of outer folds, from 3 to 20. The default depends on the number of rows.
    cv : int, splitter, iterable of splits, array-like of shape (n_samples,) or str, optional
        Your own outer folds, in place of `folds`: a scikit-learn splitter, which is given the
        `groups`; its (train, test) pairs; each row's fold; or the column of `X` that holds it.
        There must be 3 to 20 test sets that part the rows, each with all other rows to train on.
        With `order`, they must follow one another in time. A number is the same as `folds`.
    gap : str, timedelta or float, optional
        With `order`, the stretch before each fold, and before the holdout, that does not train for
        it. It is a duration such as "7d" for dates, and a number in the order's units otherwise.
    holdout : float, optional
        The share of rows to keep out of the search. The final model is scored on them once, and is
        then fitted on all rows if time allows.
    drop : sequence of str, default=()
        Columns to leave out.
    keep : sequence of str, default=()
        Columns to use as features although they look like IDs.
    types : dict of str to str, optional
        Overrides the inferred types of columns, with "number", "category", "boolean", "date",
        "date:FORMAT", "time", "text" or "embedded". A target that is an array is called "y".
    keep_totals : bool, default=False
        Whether to train on a row that is the sum of other rows. Otherwise such a row is refused.
    preprocessor : callable, transformer or "MODULE:NAME", optional
        A step from a pandas frame to a frame, which is stored in the model with its code. It gets
        the table without the target, the weights and `drop`: numbers as floats, dates as datetimes,
        times as timedeltas, and categories and text as strings. It must keep the rows, and treat
        each alone. A transformer is fitted anew, once, on all rows. Other options may name the
        columns that the step makes; tables to predict, explanations and drift have the raw ones.
    monotonic : dict of str to int, optional
        Columns of numbers that move the prediction and its quantiles only one way, as in
        ``{"debt": 1, "income": -1}``. With 1 it never falls as the column rises, and with -1 it
        never rises, whatever the other columns hold. Learners that cannot promise this, such as
        your own estimators, are left out. The ends of intervals are not bound.
    max_latency : float or str, optional
        The longest that predicting one row may take, in seconds or as text such as "5ms".
    max_size : int or str, optional
        The largest that the stored model may be, in bytes or as text such as "20MB".
    foundation : bool, default=False
        Whether to add a pretrained network, Kumo-Tabular Small, as a member. That needs the extra
        `foundation`, and downloads the weights once. The model then holds training rows.
    foundation_weights : str or path, optional
        A folder to take those weights from, in place of the hub. It implies `foundation`.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where the pretrained network runs. "auto" takes a GPU if PyTorch sees one.
    n_jobs : int, optional
        The number of worker processes. None and -1 mean one for each core, as memory allows, and
        -2 means all cores but one.
    memory : int or str, optional
        The cap on the memory of all workers together, in bytes or as text such as "8GB".
    cluster : str or distributed.Client, optional
        A Dask scheduler's address or client, on which to run the fits.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the sampler and the fits.
    tracking : bool, default=True
        Whether to log the search to MLflow. If False, nothing is written.
    tracking_uri : str, optional
        The store to log to. The default is `MLFLOW_TRACKING_URI`, or else the folder `mlruns`.
    promote : bool, default=True
        Whether a model that `fit` registers may become the champion of its name.
    verbose : bool, optional
        Whether to show a progress bar. By default it shows in terminals and notebooks.
    positive : None
        Only a classifier has a positive class.

    Attributes
    ----------
    oof_predictions_ : ndarray of shape (n_samples,) or (n_samples, n_quantiles)
        The nested predictions of the training rows. A row that was not scored has NaN.
    estimate_ : float
        The score to expect on new rows. It is the model's nested score, less the selection bias.
    interval_ : tuple of (float, float)
        The 95% interval of `estimate_`.
    selection_score_ : float
        The winning trial's nested score. As the best of many, it is too good to quote.
    holdout_score_ : float or None
        The score on the `holdout`, if there was one.
    other_estimates_ : list of OtherEstimate
        The score to expect on new values of a repeating column, or on later dates, where that
        clearly differs. Each has a `column`, a `kind` and an `estimate`.
    leaderboard_ : pandas.DataFrame
        A row for each trial, with the winner first.
    study_ : optuna.Study
        The study, for Optuna's own plots and importances.
    stack_ : StackClassifier or StackRegressor
        The fitted stack, to inspect, edit or fit again.
    model_ : SearchedClassifier or SearchedRegressor
        The stack with its record of the search, as `load_best` gives it. This is the object to
        pickle, since it needs neither Optuna nor MLflow.
    warnings_ : list of Notice
        All notices about the table and the search. Those that bear on the score, such as a
        suspected leak, are also raised as `SearchWarning`.
    run_id_ : str or None
        The search's MLflow run, or None without tracking.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is defined only if `X` has names.

    See Also
    --------
    AutoStackClassifier : The same search for classes.
    StackRegressor : A stack of members that you choose.
    load_best : Load a registered model.

    Notes
    -----
    The estimator passes scikit-learn's checks, except that a weight of 2 does not equal a
    copied row, because copies change the folds. In a notebook, a fitted estimator shows the
    summary of its search.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from autostack import AutoStackRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> search = AutoStackRegressor(trials=2, include=["linear", "knn"], folds=3, tracking=False)
    >>> 50 < search.fit(X, y).estimate_ < 60  # the RMSE to expect on new rows
    True
    >>> search.predict_interval(X.head(3), coverage=0.8).shape
    (3, 2)
    >>> search.explain(X.head(3)).shape, search.feature_importance().shape
    ((3, 10), (10,))
    >>> search.reasons(X.head(3), 2, "up").shape, list(search.effect("bmi"))
    ((3, 6), ['bmi', 'prediction'])

    A search for quantiles predicts each of them, and the median.

    >>> search = search.set_params(quantiles=[0.1, 0.5, 0.9]).fit(X[::2], y[::2])
    >>> search.predict_quantiles(X.head(3)).shape, search.predict(X.head(3)).shape
    ((3, 3), (3,))
    >>> search.evaluate(X[1::2], y[1::2]).rows
    221
    """

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. A frame's columns are matched by name, and extra ones are ignored.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions that suit the metric, such as means for "rmse" and medians for "mae".
        """
        return self._fitted().predict(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range for the target of each row, from the residuals of nested predictions.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of rows whose target the range should hold.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        return self._fitted().predict_interval(X, coverage)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict the `quantiles` that the search was for.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The quantiles in rising order. They never cross.
        """
        return self._fitted().predict_quantiles(X)
