"""Turn the `metric` argument, which is a name, a scorer or a function, into a `Metric`.

A user's metric is declared: what it reads and which way it points come from `make_scorer`, from
`CustomMetric` or from the function's signature. Its code is called only with real targets. Before
the search, it scores correct and wrong predictions of them. That confirms its direction, and shows
whether it is written for the user's two labels or for 0 and 1.
"""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from inspect import Parameter, signature
from typing import Any, Literal, NoReturn

import numpy as np

from autostack.errors import AutostackError, Notice, did_you_mean
from autostack.validation.metrics import (
    DEFAULT_METRICS,
    METRICS,
    REGRESSION,
    Metric,
    decide,
    loss_of,
    named_metric,
    pinball,
)
from autostack.validation.objective import Objective
from autostack.validation.task import Task

Scorer = Callable[..., float]
MetricChoice = str | Scorer | Metric | None

# The names that scikit-learn's metrics give to their second argument.
LABEL_ARGUMENTS = ("y_pred", "labels_pred", "y2")
PROBABILITY_ARGUMENTS = ("y_score", "y_scores", "y_proba", "y_prob", "y_pred_proba")
# The Tweedie power that stands in for the gamma deviance, whose own power of 2 is out of range.
NEAR_GAMMA = 1.95
# The losses of scikit-learn's regression metrics, where that is not the squared error.
SCIKIT_LEARN_LOSSES = {
    "d2_absolute_error_score": "mae",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_gamma_deviance": f"tweedie_{NEAR_GAMMA}",
    "mean_poisson_deviance": "poisson",
    "mean_squared_log_error": "rmsle",
    "median_absolute_error": "mae",
    "root_mean_squared_log_error": "rmsle",
}


@dataclass(frozen=True)
class CustomMetric:
    """Declare how a search is to use a metric of your own.

    The `metric` argument also takes a bare function, or a scorer from scikit-learn's
    `make_scorer`. Use this class to name a regression's loss, or to keep a cost in its own sign.

    In a classification the function gets your own labels, and a `pos_label` that you left unset
    is the positive class. With two classes it gets 1 for the positive class and 0 for the other
    if it reads probabilities, cannot tell your labels apart, or is written for 0 and 1 while they
    are text. One that finds the positive class by the labels' alphabetical order is refused,
    unless that class sorts last. If the rows have weights, it must take `sample_weight`.

    The score may be a sum, such as a profit. The estimate is then that of one fold, and
    `evaluate` compares it with samples of that many rows. The function is stored with the search,
    and its code is loaded only to score something, as `refit` does.

    Parameters
    ----------
    function : callable
        A function `f(y_true, y_pred)`, or a scorer `f(estimator, X, y)`. A scorer can pass X to
        `estimator.predict` or `estimator.predict_proba`, but cannot read the features.
    response_method : {"predict", "predict_proba"}, optional
        Whether `f(y_true, y_pred)` reads labels or probabilities in a classification. With two
        classes, the probabilities are those of the positive class. By default the name of the
        second argument says: `y_pred` for labels, `y_score` or `y_proba` for probabilities.
    greater_is_better : bool, optional
        By default, the side on which correct predictions score, against wrong ones. A metric for
        which that is unclear is refused, and so is one that contradicts its declaration.
    loss : str, optional
        What a regression is trained for: "rmse", "mae", "mape", "rmsle", "poisson", "tweedie" or
        "tweedie_1.2" and the like. The default is the squared error, but scikit-learn's metrics
        have their own loss. For a quantile, give the search `quantiles=[0.8]` instead.

    Examples
    --------
    >>> import numpy as np
    >>> from autostack import AutoStackRegressor, CustomMetric
    >>> def within_one(y_true, y_pred):
    ...     return np.mean(np.abs(y_true - y_pred) < 1)
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> metric = CustomMetric(within_one, greater_is_better=True, loss="mae")
    >>> options = dict(include=["linear"], trials=1, n_jobs=1, tracking=False)
    >>> AutoStackRegressor(metric=metric, **options).fit(X, X.sum(axis=1)).estimate_
    1.0
    """

    function: Scorer
    _: KW_ONLY
    response_method: Literal["predict", "predict_proba"] | None = None
    greater_is_better: bool | None = None
    loss: str | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> float:
        """Call the function."""
        return self.function(*args, **kwargs)


def get_metric(
    metric: MetricChoice, task: Task, y: np.ndarray, quantiles: Sequence[float] | None = None
) -> Metric:
    """Return the metric that the user asked for, or the default of the task.

    A `Metric` is that of an earlier search, and keeps its declaration. `y` is the encoded target,
    on which a scorer or a function is checked.
    """
    if isinstance(metric, ScorerMetric):
        return replace(metric, function=metric.scorer or metric.function, tasks=(task.kind,))
    if isinstance(metric, Metric):
        return get_metric(metric.name, task, y, metric.objective.quantiles)

    if quantiles is not None and np.size(quantiles):
        if task.n_classes:
            raise AutostackError(
                "Quantiles are for numbers, and this target is read as classes. "
                "If it holds numbers, ask for a regression."
            )
        if callable(metric):
            return _declared_metric(metric, task, y, pinball(quantiles).objective)
        if metric not in (None, "pinball"):
            raise AutostackError("Quantiles are scored by the pinball loss: leave the metric out.")
        return pinball(quantiles)
    if callable(metric):
        return _declared_metric(metric, task, y)
    return _metric_by_name(DEFAULT_METRICS[task.kind] if metric is None else str(metric), task, y)


def metric_from_dict(data: dict[str, Any], task: Task, load_scorer: Callable[[], Scorer]) -> Metric:
    """Rebuild a metric from `Metric.to_dict`. `load_scorer` is not called until it scores."""
    objective = Objective(**data["objective"])
    if data["perfect"] is not None:
        built_in = named_metric(data["name"]) or pinball(objective.quantiles)
        return replace(built_in, objective=objective)
    facts: dict[str, Any] = data | {"objective": objective, "tasks": tuple(data["tasks"])}
    function = StoredScorer(load_scorer) if facts.pop("has_scorer") else data["name"]
    return ScorerMetric(function=function, **facts)


def _metric_by_name(name: str, task: Task, y: np.ndarray) -> Metric:
    """Return the built-in metric of this name, or else scikit-learn's scorer."""
    if name == "pinball":
        raise AutostackError("The metric pinball needs quantiles, such as 0.1,0.5,0.9.")
    suitable = [known.name for known in METRICS.values() if task.kind in known.tasks]
    metric = named_metric(name)
    if metric is None:
        from sklearn.metrics import get_scorer, get_scorer_names

        if name not in get_scorer_names():
            raise AutostackError(f"Unknown metric {name!r}. {did_you_mean(name, suitable)}")
        metric = _declared_metric(get_scorer(name), task, y)
        return replace(metric, name=name, function=name, variant="")
    if task.kind not in metric.tasks:
        raise AutostackError(
            f"The metric {name} is not defined for a {task.kind} target. "
            f"Choose from {', '.join(suitable)}."
        )
    return metric


@dataclass(frozen=True)
class StoredScorer:
    """A stored search's scorer, whose code is loaded only when it is needed."""

    load: Callable[[], Scorer]

    @cached_property
    def scorer(self) -> Scorer:
        """Return the scorer, loading it on first use."""
        try:
            return self.load()
        except Exception as error:  # a user's code can raise anything
            raise AutostackError(
                f"The search's own metric cannot be loaded ({type(error).__name__}: {error}). "
                "Put the folder of its module on PYTHONPATH."
            ) from error


@dataclass(frozen=True)
class ScorerMetric(Metric):
    """A metric whose `function` is a callable, a `StoredScorer` or a scikit-learn scorer's name."""

    function: Any
    takes: Literal["estimator", "predictions"] = "estimator"
    indicators: bool = False  # whether it gets 1 for the positive class and 0 for the other

    @property
    def scorer(self) -> Scorer | None:
        if isinstance(self.function, StoredScorer):
            return self.function.scorer
        return None if isinstance(self.function, str) else self.function

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"has_scorer": not isinstance(self.function, str)}

    def notices(self, task: Task) -> tuple[Notice, ...]:
        if task.n_classes:
            usage = "is given " + ("predicted labels" if self.on_labels else "probabilities")
        else:
            usage = f"is trained for by the loss {loss_of(self.objective).name}"
        if self.indicators:
            usage += f", with 1 for {task.positive_label!r}"
        direction = "higher" if self.greater_is_better else "lower"
        message = f"The metric {self.name} {usage}, and {direction} is better."
        if self.variant:
            message += " autostack.CustomMetric can declare otherwise."
        return (Notice("metric", message),)

    def _score(
        self, task: Task, y: np.ndarray, p: np.ndarray, w: np.ndarray, threshold: float | None
    ) -> float:
        return self._call(task, y, p, w, threshold)[0]

    def _call(
        self, task: Task, y: np.ndarray, p: np.ndarray, w: np.ndarray, threshold: float | None
    ) -> tuple[float, bool]:
        """Call the user's code. Return its score, and whether it read predicted labels."""
        # Imported late, as reading a leaderboard needs a metric and no scikit-learn.
        from sklearn.metrics import get_scorer

        scorer = self.scorer or get_scorer(self.function)
        classes, positive = task.classes, task.positive
        if self.indicators and positive is not None:
            if positive == 0:
                y, p = 1 - y, p[:, ::-1]
                threshold = 0.5 if threshold is None else threshold  # so that it still wins a tie
            classes, positive = np.arange(2), 1
        if classes is None:
            truth, p = y.copy(), self.objective.point(p)
        else:
            truth = classes[y]
            if not self.on_labels:
                p = p / p.sum(axis=1, keepdims=True)  # they may be stored in single precision
            if positive is not None:
                scorer = _with_pos_label(scorer, classes.tolist()[positive])

        estimator, X = _Precomputed(p, classes, positive, threshold), _NoFeatures(len(y))
        weights = {} if (w == 1).all() else {"sample_weight": w}
        try:
            if self.takes == "estimator":
                score = scorer(estimator, X, truth, **weights)
            elif self.on_labels or classes is None:
                score = scorer(truth, estimator.predict(X), **weights)
            else:
                score = scorer(truth, p if positive is None else p[:, positive], **weights)
            return float(score), estimator.gave_labels
        except Exception as error:  # a user's code can raise anything
            lacks_a_class = len(np.unique(y[w > 0])) < task.n_classes
            if lacks_a_class and isinstance(error, ValueError | ZeroDivisionError):
                return np.nan, estimator.gave_labels
            reason = " ".join(str(error).split())
            if weights and "sample_weight" in reason:
                reason += ". The rows have weights, so the metric must take `sample_weight`."
            raise AutostackError(
                f"The metric {self.name} raised {type(error).__name__}: {reason}"
            ) from error


class _NoFeatures:
    """An X that can be counted and passed on. Reading it fails, and so gives no wrong numbers."""

    def __init__(self, n_rows: int) -> None:
        self.shape = (n_rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeError("a metric cannot read X; it can only pass it to the estimator")


@dataclass(eq=False)
class _Precomputed:
    """An estimator that hands a scorer copies of predictions that were made already."""

    predicted: np.ndarray
    classes_: np.ndarray | None
    positive: int | None
    threshold: float | None
    gave_labels: bool = False

    def predict(self, X: _NoFeatures) -> np.ndarray:
        if self.classes_ is None:
            return self.predicted.copy()
        self.gave_labels = True
        return self.classes_[decide(self.predicted, self.positive, self.threshold)]

    def predict_proba(self, X: _NoFeatures) -> np.ndarray:
        return self.predicted.copy()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(True))


def _unwrap(scorer: Scorer) -> tuple[Scorer, dict[str, Any], dict[str, Any]]:
    """Return a scorer's function, its bound keywords, and the other arguments of `make_scorer`.

    The last are empty for any other callable. scikit-learn has no public way to read them back,
    so this function alone knows its private attributes, and writes none.
    """
    made: Any = scorer
    function, keywords, declared = scorer, {}, {}
    if hasattr(made, "_score_func"):
        function, keywords = made._score_func, made._kwargs
        declared = {"response_method": made._response_method, "greater_is_better": made._sign > 0}
    if isinstance(function, partial):
        keywords = function.keywords | keywords
    return function, keywords, declared


def _with_pos_label(scorer: Scorer, label: Any) -> Scorer:
    """Set the scorer's `pos_label`, if it has one that the user left open."""
    from sklearn.metrics import make_scorer

    function, keywords, declared = _unwrap(scorer)
    if "pos_label" in keywords or "pos_label" not in signature(function).parameters:
        return scorer
    if declared:
        return make_scorer(function, **declared, **keywords, pos_label=label)
    return partial(scorer, pos_label=label)


def _declared_metric(
    given: Scorer, task: Task, y: np.ndarray, objective: Objective | None = None
) -> ScorerMetric:
    """Make a metric of a callable, as it is declared. Quantiles bring an `objective`."""
    custom = given if isinstance(given, CustomMetric) else CustomMetric(given)
    if custom.loss is not None and (objective or task.n_classes):
        raise AutostackError("A metric's loss is for a regression without quantiles: leave it out.")
    function, keywords, declared = _unwrap(custom.function)
    bare = getattr(function, "func", function)
    name = getattr(bare, "__name__", type(bare).__name__).strip("<>")
    if declared.get("greater_is_better") is False:
        name = f"neg_{name}"
    if objective is None:
        objective = Objective() if task.n_classes else _objective_of(custom.loss, bare, keywords)
    metric = ScorerMetric(
        name, custom.function, (task.kind,), perfect=None, smooth=False, objective=objective
    )

    response_method = declared.get("response_method")
    arguments = _required_arguments(function)
    if not declared and len(arguments) == 2 and arguments[0] != "estimator":
        response_method = "predict"
        if task.n_classes:
            response_method = _response_method(custom.response_method, arguments[1], name)
        on_labels = response_method == "predict" and task.n_classes > 0
        metric = replace(metric, takes="predictions", on_labels=on_labels)

    if task.positive is not None and keywords.get("pos_label") is None:
        reads_probabilities = response_method not in (None, "predict")
        metric = replace(metric, indicators=_needs_indicators(metric, task, y, reads_probabilities))
    # A scorer from `make_scorer` negates a cost, so its own scores always rise.
    return _checked(metric, task, y, True if declared else custom.greater_is_better)


def _required_arguments(function: Scorer) -> list[str]:
    """Return the names of a function's first two positional arguments, and of any more it needs."""
    kinds = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
    positional = [p for p in signature(function).parameters.values() if p.kind in kinds]
    return [p.name for at, p in enumerate(positional) if at < 2 or p.default is Parameter.empty]


def _response_method(declared: str | None, argument: str, name: str) -> str:
    """Return the method whose output a classification metric reads, or ask for it."""
    if declared in ("predict", "predict_proba"):
        return declared
    if declared is not None:
        raise AutostackError(f"response_method is 'predict' or 'predict_proba', not {declared!r}.")
    if argument in LABEL_ARGUMENTS:
        return "predict"
    if argument in PROBABILITY_ARGUMENTS:
        return "predict_proba"
    raise AutostackError(
        f"Does the metric {name} read labels or probabilities? Call its second argument y_pred or "
        f"y_score, or give metric=make_scorer({name}, response_method='predict') or "
        "'predict_proba', with greater_is_better=False for a cost."
    )


def _objective_of(loss: str | None, function: Scorer, keywords: dict[str, Any]) -> Objective:
    """Return the objective that the user named, or that a metric of scikit-learn's is known for."""
    if loss is None and _is_scikit_learns(function):
        name, power = function.__name__, keywords.get("power", 0)
        if "pinball" in name:
            return pinball([keywords.get("alpha", 0.5)]).objective
        loss = SCIKIT_LEARN_LOSSES.get(name)
        if power >= 1:
            loss = "poisson" if power == 1 else f"tweedie_{min(power, NEAR_GAMMA)}"
    metric = named_metric(str(loss or "rmse"))
    if metric is None or metric.tasks != REGRESSION:
        known = [each.name for each in METRICS.values() if each.tasks == REGRESSION]
        raise AutostackError(f"Unknown loss {loss!r}. {did_you_mean(loss, known)}")
    return metric.objective


def _is_scikit_learns(function: Scorer) -> bool:
    """Tell whether a function, with or without bound arguments, is one of `sklearn.metrics`."""
    module = getattr(getattr(function, "func", function), "__module__", "")
    return str(module).startswith("sklearn.metrics")


def _needs_indicators(
    metric: ScorerMetric, task: Task, y: np.ndarray, reads_probabilities: bool
) -> bool:
    """Tell whether a metric of two classes must get 1 and 0 in place of the user's labels.

    A form serves if it scores correct and wrong predictions differently. Both forms can serve and
    yet disagree, since `y == 1` and `y_pred > y_true` raise no error on text. The labels are then
    renamed, in the same order: only a metric that names them scores differently for that.
    """

    def scores(classes: np.ndarray | None, indicators: bool = False) -> list[float]:
        form = replace(metric, indicators=indicators)
        try:
            return _reference_scores(form, replace(task, classes=classes), y)[1]
        except AutostackError:
            return [np.nan]

    def agree(some: list[float], others: list[float]) -> bool:
        return bool(np.isclose(some, others, atol=0, equal_nan=True).all())

    own, as_indicators = scores(task.classes), scores(task.classes, indicators=True)
    if not _directions(as_indicators):
        return False
    # Only an indicator says which class a lone probability is for.
    if reads_probabilities or not _directions(own):
        return True
    if not isinstance(task.positive_label, str) or agree(own, as_indicators):
        return False
    if not agree(own, scores(np.array(["(first)", "(second)"]))):
        return False
    if _is_scikit_learns(_unwrap(metric.function)[0]) or not agree(own, scores(np.arange(2))):
        return True
    raise AutostackError(
        f"The metric {metric.name} goes by the alphabetical order of the labels, in which the "
        f"positive class comes first. Name that class in it, as in y_true == "
        f"{task.positive_label!r}."
    )


def _checked(
    metric: ScorerMetric, task: Task, y: np.ndarray, declared: bool | None
) -> ScorerMetric:
    """Confirm the direction that a metric is `declared` to have, or find it.

    The scores of the check also make the metric's `variant`, so that a search is not resumed with
    an edited function.
    """
    metric, scores = _reference_scores(metric, task, y)
    directions, name = _directions(scores), metric.name.removeprefix("neg_")
    if declared is None:
        if len(set(directions)) != 1:
            raise AutostackError(
                f"Is a higher {name} better? It does not rank correct predictions above or below "
                f"wrong ones. Give metric=CustomMetric({name}, greater_is_better=True) or False, "
                "or use make_scorer."
            )
        declared = directions[0]
    elif len(directions) > 1 and declared not in directions:  # one could be chance
        raise AutostackError(
            f"As it is declared, the metric {name} prefers wrong predictions to correct ones. "
            "Reverse its greater_is_better: a cost or an error needs greater_is_better=False."
        )
    behaviour = f"{[f'{score:.8g}' for score in scores]} {metric.objective}"
    variant = hashlib.sha256(behaviour.encode()).hexdigest()[:8]
    return replace(metric, greater_is_better=declared, variant=variant)


def _reference_scores(
    metric: ScorerMetric, task: Task, y: np.ndarray
) -> tuple[ScorerMetric, list[float]]:
    """Score correct predictions of `y`, and then shuffled ones and constants at either extreme.

    The metric comes back with `on_labels` set by what a scorer asked of its estimator.
    """
    if task.n_classes:
        # The probabilities stop short of 0 and 1, where a logarithm would fail.
        by_class = 0.99 * np.eye(task.n_classes) + 0.01 / task.n_classes
        correct = by_class[y]
    else:
        floor = metric.objective.for_target(y).floor
        correct = np.tile(np.maximum(y, floor)[:, None], metric.objective.width)
    shuffled = np.random.default_rng(0).permutation(len(y))
    with warnings.catch_warnings(action="ignore"):
        score, on_labels = metric._call(task, y, correct, np.ones(len(y)), None)
        scores = [score]
        for rows in (shuffled, np.full(len(y), y.argmin()), np.full(len(y), y.argmax())):
            try:
                scores.append(metric(task, y, correct[rows]))
            except AutostackError:  # as a precision may, where nothing is flagged
                scores.append(np.nan)
    return replace(metric, on_labels=on_labels), scores


def _directions(scores: list[float]) -> list[bool]:
    """Tell, for each wrong score that differs from the correct one, whether it is the lower."""
    correct, *wrong = scores
    differing = [s for s in wrong if not (np.isnan(correct - s) or np.isclose(correct, s, atol=0))]
    return [correct > score for score in differing]
