"""What the trials show: the score over time, its price in speed, and the choices that mattered."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from autostack.report.chart import Axis, Chart, Range
from autostack.search.records import Trial
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

MIN_SETTINGS = 8  # of one slot, before anything is said about its hyperparameters


def scored(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.score is not None and math.isfinite(trial.score)]


def _scores(trials: Sequence[Trial]) -> np.ndarray:
    return np.array([trial.score for trial in trials], float)


def score_axis(trials: Sequence[Trial], metric: Metric, marked: Sequence[Trial]) -> Axis:
    """Spans the marked trials, and all others but the far worse, which would flatten it."""
    best, good, poor, worst = np.quantile(metric.error(_scores(trials)), [0, 0.25, 0.75, 1])
    ends = metric.score(best), metric.score(min(worst, poor + 3 * (poor - good)))
    return Axis.around(metric.name, [*ends, *_scores(marked)])


def over_time(trials: Sequence[Trial], metric: Metric, winner: Trial) -> Chart:
    moments = [trial.elapsed for trial in trials]
    x = Axis("seconds", 0, 1.03 * max(moments) or 1)
    caption = "A dot per trial; the line follows the leader. Far worse trials sit at the edge."
    chart = Chart("Score over time", x, score_axis(trials, metric, [winner]), caption)
    chart.dots(moments, _scores(trials), "muted")
    if leaders := [trial for trial in trials if trial.leads]:
        steps = np.repeat([*(trial.elapsed for trial in leaders), max(moments)], 2)[1:-1]
        chart.line(steps, np.repeat(_scores(leaders), 2), "c0")
    chart.dots([winner.elapsed], _scores([winner]), "c0 large")
    return chart


def against_latency(
    trials: Sequence[Trial], metric: Metric, winner: Trial, faster: Sequence[Trial]
) -> Chart | None:
    timed = [trial for trial in trials if trial.latency_ms]
    if not winner.latency_ms:
        return None
    latencies = np.array([trial.latency_ms for trial in timed], float)
    x = Axis.around("milliseconds for one row, as predicted", latencies, log=True)
    marked = [winner, *faster]
    chart = Chart("Score against prediction time", x, score_axis(timed, metric, marked))
    chart.legend = [("c0", "the winner")] + [("c1", "faster runners-up")] * bool(faster)
    chart.dots(latencies, _scores(timed), "muted")
    for trial in marked:
        place = np.array([trial.latency_ms, trial.score], float)
        chart.dots(place[:1], place[1:], "c0 large" if trial is winner else "c1 large")
        chart.label(place[0], place[1], str(trial.number))
    return chart


def choices(trials: Sequence[Trial], metric: Metric, task: Task) -> dict[str, list[Range]]:
    """For each option of each choice, its best trial's score, and the range down to its median."""
    found: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        candidate = trial.candidate
        for learner in {member.learner for member in candidate.members}:
            found["Learner included"][learner].append(trial)
        found["Meta-learner"][candidate.meta_learner].append(trial)
        if task.n_classes:
            found["use_probas"][str(candidate.use_probas)].append(trial)
        found["passthrough"][str(candidate.passthrough)].append(trial)

    def summary(option: str, chosen: list[Trial]) -> Range:
        errors = metric.error(_scores(chosen))
        best, median = metric.score(errors.min()), metric.score(np.median(errors))
        return Range(option, best, min(best, median), max(best, median), len(chosen))

    return {
        choice: sorted(
            (summary(*option) for option in options.items()),
            key=lambda row: (metric.error(row.value), row.high - row.low, row.name),
        )
        for choice, options in found.items()
    }


@dataclass(frozen=True)
class Effect:
    """How much one hyperparameter had to do with whether retuning its slot helped."""

    slot: str
    name: str
    share: float
    p_value: float
    settings: int
    best: Any


def hyperparameters(trials: Sequence[Trial], limit: int = 10) -> list[Effect]:
    """Judged by each new member's first stack against the leader of that moment."""
    tried: dict[str, list[tuple[dict[str, Any], float]]] = defaultdict(list)
    leading = None
    for trial in trials:
        for member in trial.candidate.members:
            if member.name == trial.new_member and trial.kind == "grow" and leading and trial.loss:
                tried[member.slot].append((member.params | member.recipe, trial.loss - leading))
        leading = trial.loss if trial.leads else leading

    effects = []
    for slot, settings in tried.items():
        if len(settings) < MIN_SETTINGS:
            continue
        changes = np.array([change for _, change in settings])
        for name, best in settings[changes.argmin()][0].items():
            values = [params.get(name) for params, _ in settings]
            effects.append(Effect(slot, name, *_explained(values, changes), len(settings), best))
    return sorted((e for e in effects if e.share >= 0.05), key=lambda e: -e.share)[:limit]


def _explained(values: list[Any], outcomes: np.ndarray) -> tuple[float, float]:
    """An analysis of variance of the outcomes' ranks: the adjusted share explained, and its p."""
    if all(isinstance(value, int | float) for value in values) and len(set(values)) > 3:
        level = np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))
    else:
        level = np.array([repr(value) for value in values])
    level = np.unique(level, return_inverse=True)[1]
    ranks = np.unique(outcomes, return_inverse=True)[1]
    sizes = np.bincount(level)
    if not 1 < len(sizes) < len(values) or not ranks.any():
        return 0.0, 1.0
    means = (np.bincount(level, ranks) / sizes)[level]
    freedom = len(sizes) - 1, len(ranks) - len(sizes)
    between = np.sum((means - ranks.mean()) ** 2) / freedom[0]
    within = np.sum((ranks - means) ** 2) / freedom[1]
    return 1 - within / ranks.var(ddof=1), fdtrc(*freedom, between / max(within, 1e-12))
