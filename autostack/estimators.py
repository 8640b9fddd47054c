"""The search as scikit-learn estimators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from autostack import workflows
from autostack.search.leaderboard import leaderboard
from autostack.settings import Settings
from autostack.validation.rows import count_rows
from autostack.workflows.enclosure import enclosure_of
from autostack.workflows.progress import ProgressBar

# Every other parameter of the estimators is a field of `Settings`.
_NOT_SETTINGS = ("name", "tracking", "tracking_uri", "verbose", "n_jobs", "random_state")


class SearchWarning(UserWarning):
    """Something about the data or the search that the user should know."""


class _AutoStack(BaseEstimator):
    """Search for the best stack, and predict with it.

    Parameters
    ----------
    time : float or str, optional
        Seconds for the whole of `fit`, or text such as "2m". The default is a minute, unless
        `trials` is given.
    trials : int, optional
        Without `time`, the same trials and `random_state` give the same model.
    metric : str, scorer or f(y_true, y_pred), optional
        By default roc_auc for two classes, log_loss for more, and rmse for regression.
    quantiles : sequence of float, optional
        Searches a regression for these quantiles, by the pinball loss.
    space : str, path or dict
        "default", "fast", "full", "classic", a YAML file, or what such a file holds.
    include, exclude : sequence of str
        The only learners to search, and those to leave out.
    learners : dict of name to estimator, optional
        Your own estimators, searched beside the others.
    sampler : "tpe", "random" or an Optuna sampler
    name : str, optional
        Registers the model under this name, for `load_best`; but not inside cross-validation or
        another estimator, where it is not the whole model.
    promote : bool
        Whether a registered model may become the champion.
    tracking : bool
        Whether to log to MLflow, at `tracking_uri` or else in ./mlruns.
    n_jobs : int, optional
        Worker processes; by default one per core.
    random_state : int, RandomState or None
        Seeds the folds, the sampler and the fits.
    folds : int, optional
        Outer folds; by default chosen by the table's size.
    positive : label, optional
        The positive one of two classes; by default 1, true or yes, and else the rarer.
    holdout : float, optional
        The share of rows on which to score the final model, which is then refitted on all rows.
    drop, keep, types
        Columns to leave out, columns to use though they look like IDs, and column types.
    memory, max_size : int or str, optional
        Caps on all workers together, and on the model: bytes, or text such as "20MB".
    max_latency : float or str, optional
        The longest that predicting one row may take: seconds, or text such as "5ms".
    cluster : str or distributed.Client, optional
        Runs the fits on a Dask cluster.
    verbose : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Attributes
    ----------
    estimate_, interval_ : float, (float, float)
        What to expect on new rows, with its 95% interval.
    selection_score_ : float
        The winner's nested score, which is too good as it is the best of many.
    holdout_score_ : float or None
    other_estimates_ : list
        What to expect on new values of a repeating column, or on later dates, where that differs.
    oof_predictions_ : ndarray
        Nested predictions, a row for each of X: probabilities, numbers or quantiles. NaN for a
        row that was not scored.
    feature_names_in_ : ndarray of str
        Defined where X has column names.
    stack_ : StackClassifier or StackRegressor
    model_ : the estimator that `load_best` gives
    leaderboard_ : DataFrame
    study_ : optuna.Study
    warnings_ : list of Notice
    run_id_ : str or None
    """

    model_: Any

    def __init__(
        self,
        time: float | str | None = None,
        trials: int | None = None,
        *,
        metric: str | Callable[..., float] | None = None,
        space: str | PathLike[str] | Mapping[str, Any] = "default",
        name: str | None = None,
        tracking: bool = True,
        tracking_uri: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        folds: int | None = None,
        positive: Any = None,
        holdout: float | None = None,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        memory: int | str | None = None,
        max_latency: float | str | None = None,
        cluster: Any = None,
        quantiles: Sequence[float] | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        learners: Mapping[str, Any] | None = None,
        sampler: Any = "tpe",
        max_size: int | str | None = None,
        promote: bool = True,
        verbose: bool | None = None,
    ) -> None:
        self.time = time
        self.trials = trials
        self.metric = metric
        self.space = space
        self.name = name
        self.tracking = tracking
        self.tracking_uri = tracking_uri
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.folds = folds
        self.positive = positive
        self.holdout = holdout
        self.drop = drop
        self.keep = keep
        self.types = types
        self.memory = memory
        self.max_latency = max_latency
        self.cluster = cluster
        self.quantiles = quantiles
        self.include = include
        self.exclude = exclude
        self.learners = learners
        self.sampler = sampler
        self.max_size = max_size
        self.promote = promote
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        order: Any = None,
        resume: str | None = None,
    ) -> Self:
        """`y`, `sample_weight`, `groups` and `order` are each an array, or a column's name in X.

        A group never straddles a split. With `order`, training always precedes validation.
        `resume` is the run id of a search of the same rows, to carry on with.
        """
        settings = self._settings(weight=sample_weight, groups=groups, order=order)
        name = str(self.name) if self.name else None
        if name is not None and self.tracking and (enclosure := enclosure_of(self)):
            message = f"Inside {enclosure} this is not the whole model, so it is not registered"
            warnings.warn(f"{message} as {name!r}.", SearchWarning, stacklevel=2)
            name = None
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
        self._adopt(outcome, count_rows(X))
        for notice in self.warnings_:
            if notice.severity != "note":
                warnings.warn(notice.message, SearchWarning, stacklevel=2)
        logged = outcome.logged
        if self.promote and logged and logged.version and not logged.champion:
            warnings.warn(logged.champion_note, SearchWarning, stacklevel=2)
        return self

    def _adopt(self, outcome: workflows.Outcome, n_rows: int) -> None:
        from autostack.report.page import notebook_html

        result, problem = outcome.result, outcome.result.setup.problem
        self.model_, self.stack_ = result.model, result.model.stack_
        self.estimate_, self.interval_ = result.estimate.value, result.estimate.interval
        self.other_estimates_ = list(result.other_estimates)
        self.selection_score_ = result.winner.score
        self.holdout_score_ = result.test and result.test.score
        self.leaderboard_ = leaderboard(result.trials, problem.metric, result.winner.number)
        self.study_ = result.study
        self.warnings_ = result.notices
        self.run_id_ = outcome.logged and outcome.logged.run_id
        self._display = notebook_html(result)

        nested = np.full((n_rows, result.predictions.shape[1]), np.nan)
        nested[problem.data.kept] = result.predictions
        self.oof_predictions_ = (
            nested if is_classifier(self) or self.quantiles is not None else nested[:, 0]
        )

        encoder = problem.data.encoder
        self.n_features_in_ = encoder.n_features_in_
        if encoder.named_:
            self.feature_names_in_ = np.array([c.name for c in encoder.columns_], dtype=object)
        elif hasattr(self, "feature_names_in_"):  # from an earlier fit
            del self.feature_names_in_

    def explain(self, X: Any) -> pd.DataFrame:
        """A contribution to the prediction for each row and original column."""
        return self._fitted().explain(X)

    def evaluate(self, X: Any, y: Any = None, **options: Any) -> Any:
        """Scores on labelled rows, beside what the search promised; see `model_.evaluate`."""
        return self._fitted().evaluate(X, y, **options)

    def feature_importance(self, X: Any = None) -> pd.Series:
        """By original column, the largest first."""
        return self._fitted().feature_importance(X)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.model_

    def _settings(self, **per_row: Any) -> Settings:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        own = {
            "task": "classification" if is_classifier(self) else "regression",
            "seed": int(seed),
            "jobs": None if self.n_jobs == -1 else self.n_jobs,
        }
        params = self.get_params(deep=False)
        shared = {name: value for name, value in params.items() if name not in _NOT_SETTINGS}
        return Settings.from_data(shared | own | per_row)

    def _repr_html_inner(self) -> str:
        return getattr(self, "_display", None) or super()._repr_html_inner()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        tags.non_deterministic = self.time is not None or self.trials is None
        return tags


class AutoStackClassifier(ClassifierMixin, _AutoStack):
    __doc__ = _AutoStack.__doc__

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Labels as in `y`. `threshold` overrides the one tuned for a metric on labels."""
        return self._fitted().predict(X, threshold)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        return self._fitted().predict_proba(X)

    def choose_threshold(self, **goal: Any) -> Any:
        """A threshold for a `cost`, `precision` or `recall`, to give to `predict`."""
        return self._fitted().choose_threshold(**goal)

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    @property
    def threshold_(self) -> float | None:
        """On the positive class's probability; None where the likeliest class is predicted."""
        return self.model_.threshold


class AutoStackRegressor(RegressorMixin, _AutoStack):
    __doc__ = _AutoStack.__doc__

    def predict(self, X: Any) -> np.ndarray:
        return self._fitted().predict(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, the two ends between which the target lies with that probability."""
        return self._fitted().predict_interval(X, coverage)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """A column for each of `quantiles`, in rising order."""
        return self._fitted().predict_quantiles(X)
