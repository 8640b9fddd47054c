"""Charts of a search's trials: the score over time, against prediction time, and by choice.

For the importance of single hyperparameters, give the search's study to
`optuna.importance.get_param_importances`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autostack.report.chart import Axis, Chart, Whisker
from autostack.search.records import Trial
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

FAR_OUT = 3  # Tukey's fence for far outliers, in interquartile ranges


def scored(trials: Sequence[Trial]) -> list[Trial]:
    """Keep the trials that have a finite score."""
    return [trial for trial in trials if trial.score is not None and math.isfinite(trial.score)]


def _scores(trials: Sequence[Trial]) -> np.ndarray:
    return np.array([trial.score for trial in trials], float)


def score_axis(trials: Sequence[Trial], metric: Metric, marked: Sequence[Trial]) -> Axis:
    """Span the marked trials, and all others but the far worse, which would flatten the chart."""
    best, good, poor, worst = np.quantile(metric.error(_scores(trials)), [0, 0.25, 0.75, 1])
    worst = min(worst, poor + FAR_OUT * (poor - good))
    return Axis.around(metric.name, [metric.score(best), metric.score(worst), *_scores(marked)])


def over_time(trials: Sequence[Trial], metric: Metric, winner: Trial) -> Chart:
    """Plot each trial's score when it ended, with a step line through the leaders."""
    moments = [trial.elapsed for trial in trials]
    x = Axis("seconds", 0, 1.03 * max(moments) or 1)
    caption = "A dot per trial; the line follows the leader. Far worse trials sit at the edge."
    chart = Chart("Score over time", x, score_axis(trials, metric, [winner]), caption)
    chart.dots(moments, _scores(trials), "muted")
    leaders = [trial for trial in trials if trial.leads]
    if leaders:
        corners = [*(trial.elapsed for trial in leaders), max(moments)]
        chart.line(np.repeat(corners, 2)[1:-1], np.repeat(_scores(leaders), 2), "c0")
    chart.dots([winner.elapsed], _scores([winner]), "c0 large")
    return chart


def against_latency(
    trials: Sequence[Trial], metric: Metric, winner: Trial, faster: Sequence[Trial]
) -> Chart | None:
    """Plot score against predicted time for one row, marking the winner and `faster` trials."""
    if not winner.latency_ms:
        return None
    timed = [trial for trial in trials if trial.latency_ms]
    latencies = np.array([trial.latency_ms for trial in timed], float)
    x = Axis.around("milliseconds for one row, as predicted", latencies, log=True)
    marked = [winner, *faster]
    chart = Chart("Score against prediction time", x, score_axis(timed, metric, marked))
    chart.legend.append(("c0", "the winner"))
    if faster:
        chart.legend.append(("c1", "faster runners-up"))
    chart.dots(latencies, _scores(timed), "muted")
    for trial in marked:
        latency, score = np.array([trial.latency_ms, trial.score], float)
        chart.dots([latency], [score], "c0 large" if trial is winner else "c1 large")
        chart.label(latency, score, str(trial.number))
    return chart


def choices(trials: Sequence[Trial], metric: Metric, task: Task) -> dict[str, list[Whisker]]:
    """Summarise the trials that took each option of each choice, the best option first.

    An option's value is its best trial's score, and its whisker reaches to their median.
    """
    taken: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        candidate = trial.candidate
        for learner in {member.learner for member in candidate.members}:
            taken["Learner included"][learner].append(trial)
        taken["Meta-learner"][candidate.meta_learner].append(trial)
        if task.n_classes:
            taken["use_probas"][str(candidate.use_probas)].append(trial)
        taken["passthrough"][str(candidate.passthrough)].append(trial)

    summaries = {}
    for choice, options in taken.items():
        rows = []
        for option, chosen in options.items():
            errors = metric.error(_scores(chosen))
            best, median = metric.score(errors.min()), metric.score(np.median(errors))
            rows.append(Whisker(option, best, min(best, median), max(best, median), len(chosen)))
        rows.sort(key=lambda row: (metric.error(row.value), row.high - row.low, row.name))
        summaries[choice] = rows
    return summaries
