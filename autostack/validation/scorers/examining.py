"""What a user's metric reads, which way it points and what trains for it, found by trying it."""

import hashlib
import warnings
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from autostack.errors import AutostackError
from autostack.validation.metrics import METRICS, REGRESSION, Metric, loss_of
from autostack.validation.objective import Objective
from autostack.validation.scorers.calling import Scorer, ScorerMetric, takes_estimator
from autostack.validation.task import Task

ROWS = 400
SAME_ORDER = 0.97  # the correlation of two rankings that are taken to be the same
NEAR_GAMMA = Objective(loss="tweedie", power=1.95)


def scorer_metric(scorer: Scorer | str, task: Task, y: np.ndarray | None = None) -> Metric:
    """`y` gives a regression's trials realistic values."""
    named = isinstance(scorer, str)
    metric = ScorerMetric(
        scorer if isinstance(scorer, str) else _name(scorer),
        scorer,
        (task.kind,),
        greater_is_better=True,
        perfect=None,
        smooth=False,
        takes="estimator" if isinstance(scorer, str) or takes_estimator(scorer) else "predictions",
    )
    with warnings.catch_warnings(action="ignore"):
        metric = _for_classes(metric, task) if task.n_classes else _for_numbers(metric, task, y)
        return metric if named else replace(metric, variant=_fingerprint(metric, task))


def _name(scorer: Scorer) -> str:
    function = getattr(scorer, "_score_func", scorer)
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"neg_{name}" if getattr(scorer, "_sign", 1) < 0 else name


def _for_classes(metric: ScorerMetric, task: Task) -> ScorerMetric:
    """Of labels and probabilities, it reads those with which a forecast can score better."""
    y, chances = _forecast(task)
    on_labels, on_chances = (_working(replace(metric, on_labels=on), task) for on in (True, False))
    if on_labels is None and on_chances is None:
        replace(metric, on_labels=True)(task, y, chances)  # raises its own error, if it has one
        raise AutostackError(f"The metric {metric.name} scores right and wrong answers alike.")
    if on_labels is None or on_chances is None:
        return on_labels or on_chances or metric
    decided = [on_labels.error(on_labels(task, y, chances, None, cut)) for cut in (0.5, 0.2, 0.8)]
    if metric.takes == "estimator":  # it asks for what it wants: see whether the cut matters
        return on_labels if len(set(decided)) > 1 else on_chances
    soft = on_chances.error(on_chances(task, y, chances))
    return on_chances if soft < min(decided) - 1e-9 * abs(soft) else on_labels


def _working(metric: ScorerMetric, task: Task) -> ScorerMetric | None:
    """The metric with labels in the first form under which it tells right from wrong."""
    y, chances = _forecast(task)
    # Beside one class's probability, only an indicator says which class that is.
    lone_chance = metric.takes == "predictions" and not metric.on_labels
    for indicators in (lone_chance, not lone_chance) if task.positive is not None else (False,):
        tried = replace(metric, indicators=indicators)
        try:
            right, wrong = tried(task, y, chances), tried(task, y[::-1], chances)
        except AutostackError:
            continue
        if np.isfinite(right) and not np.isnan(wrong) and not np.isclose(right, wrong, atol=0):
            return replace(tried, greater_is_better=right > wrong)
    return None


def _forecast(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Made-up labels, of every class, and calibrated probabilities for them."""
    rng = np.random.default_rng(0)
    y = rng.permutation(max(ROWS, 4 * task.n_classes)) % task.n_classes
    evidence = 2 * np.eye(task.n_classes)[y] + rng.normal(size=(len(y), task.n_classes))
    return y, softmax(2 * evidence, axis=1)


def _for_numbers(metric: ScorerMetric, task: Task, target: np.ndarray | None) -> ScorerMetric:
    """It is trained for by the loss whose best constant it likes most.

    Several losses ask for the mean. Of those, it gets the one that ranks guesses as it does.
    """
    rng = np.random.default_rng(0)
    y = np.asarray(rng.lognormal(2, 1, ROWS) if target is None else rng.choice(target, ROWS))
    lowest = y.mean() / 1e6 if y.min() >= 0 else -np.inf  # a deviance refuses a guess of zero

    def score(guess: np.ndarray, by: Metric = metric) -> float:
        return by(task, y, np.maximum(np.broadcast_to(guess, y.shape), lowest).reshape(-1, 1))

    metric = replace(metric, greater_is_better=not score(y) < score(y[::-1] + (y.std() or 1)))
    guesses, least = _guesses(y, rng), metric.error(score(y))
    errors = [metric.error(score(guess)) for guess in guesses]

    def misfit(objective: Objective) -> tuple[float, float]:
        losses = [score(guess, loss_of(objective)) for guess in guesses]
        agreement = np.corrcoef(np.argsort([errors, losses]).argsort()).min()
        if agreement < SAME_ORDER and objective.relative and y.min() < 0:
            return np.inf, 0  # its constant lies near zero, and can be liked by chance
        error = np.nan_to_num(metric.error(score(objective.constant(y))) - least)
        return float(f"{error:.8g}"), -agreement * (agreement >= SAME_ORDER)

    known = [each.objective for each in METRICS.values() if each.tasks == REGRESSION]
    # What it charges for too little and for too much says which quantile it would ask for.
    step = 1e-3 * np.abs(y)
    under, over = (metric.error(score(y + s)) - least for s in (-step, step))
    level = round(under / (under + over), 3) if under > 0 and over > 0 else 0.5
    if 0.01 < abs(level - 0.5) < 0.5:
        known.append(Objective(loss="pinball", quantiles=(level,)))
    usable = [each for each in (*known, NEAR_GAMMA) if not each.refusal(y)]
    return replace(metric, objective=min(usable, key=misfit))


def _guesses(y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Each errs in one stretch of the target's range, up or down, by a little or a lot."""
    guesses, position = [], y.argsort().argsort() / len(y)
    for _ in range(40):
        centre, reach = rng.random(), rng.uniform(0.02, 0.5)
        size = rng.choice([-1, 1]) * y.std() * np.exp(rng.uniform(-1.5, 0)) * 0.02 / reach
        guess = y + np.where(np.abs(position - centre) < reach, size, 0)
        guesses.append(np.maximum(guess, y / 10) if y.min() >= 0 else guess)
    return guesses


def _fingerprint(metric: Metric, task: Task) -> str:
    """A hash of its scores on fixed inputs: the same for one function, however it is spelled."""
    if task.n_classes:
        y, chances = _forecast(task)
        inputs = [(y, chances), (y[::-1], chances)]
    else:
        draws = np.random.default_rng(0).lognormal(size=(ROWS, 2))
        inputs = [(draws[:, 0] * scale, draws[:, 1:] * scale) for scale in np.logspace(-2, 7, 10)]
    scores = []
    for y, predicted in inputs:
        try:
            scores.append(f"{metric(task, y, predicted):.8g}")
        except AutostackError:  # a scale that it was not written for
            scores.append("")
    return hashlib.sha256(" ".join(scores).encode()).hexdigest()[:8]
