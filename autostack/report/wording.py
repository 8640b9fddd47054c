"""A search's result in plain words, which the terminal and the page share.

Commands that only list what is stored use it too, so importing it loads no library.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from autostack.formatting import count, duration, listed, number, shorten, size, span  # noqa: F401

if TYPE_CHECKING:
    from autostack.nesting.candidate import Candidate
    from autostack.nesting.problem import Problem
    from autostack.search.records import Comparison, Result, TestScore, Trial
    from autostack.settings import PromotedTrial
    from autostack.table.encoder import ColumnSummary
    from autostack.validation.task import Task

STOPS = {"interrupt": ", stopped by Ctrl-C", "exhausted": ", with nothing left to try"}


def signed(value: float, scale: float) -> str:
    """A difference, written like others that are up to `scale` in size."""
    return ("+" if value > 0 else "") + number(value, 3, scale)


def read_as(column: ColumnSummary) -> str:
    return column.kind if column.used or column.kind == "target" else f"left out: {column.kind}"


def goal(problem: Problem) -> str:
    data = problem.data
    used = sum(column.used for column in data.encoder.columns_)
    return (
        f"Predicting {data.target!r} from {count(used, 'column')} and {count(len(data.y), 'row')}"
    )


def method(problem: Problem) -> list[str]:
    """The task and why, the positive class, the metric and the folds: a sentence each."""
    task, plan, metric = problem.task, problem.plan, problem.metric
    kind = f"{task.kind} classification" if task.n_classes else task.kind
    lines = [f"Task: {kind} ({task.reason.rstrip('.')})." if task.reason else f"Task: {kind}."]
    if task.positive is not None:
        share = (problem.data.y == task.positive).mean()
        lines.append(f"Positive class: {task.positive_label!r} ({share:.1%} of the rows).")
    folds = f"{len(plan.outer_folds)} nested folds{' in time order' if plan.ordered else ''}"
    better = "higher" if metric.greater_is_better else "lower"
    lines.append(f"Metric: {metric.name} ({better} is better), on {folds}.")
    if held_out := int(problem.held_out.sum()):
        lines.append(f"Held out from the search: {count(held_out, 'row')}.")
    return lines


def verdict(compared: Comparison) -> str:
    """Only an interval that excludes zero decides whether stacking helped."""
    low, high = compared.interval
    return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def comparison(compared: Comparison, rival: str) -> str:
    scale = max(map(abs, compared.interval))
    gain, low, high = (signed(value, scale) for value in (compared.gain, *compared.interval))
    return f"{gain} ({low} to {high}) over {rival}: {verdict(compared)}"


def origin(run_id: str, trial: PromotedTrial | None) -> str:
    source = (
        f"comes from run {run_id[:8]}"
        if trial is None
        else f"is trial {trial.number} of run {run_id[:8]}"
    )
    caveat = "Where that search saw the same rows, its choice flatters these scores."
    return f"The recipe {source}. {caveat}"


def usual_rows(result: Result) -> str:
    """Those that the estimate is for."""
    return "rows like these" if result.other_estimates else "new rows"


def test_detail(test: TestScore) -> str:
    scored = f"{span(test.interval)}, on {count(test.rows, 'unseen row')}"
    return scored + ("; the model was then refitted on all rows" if test.refitted else "")


def inputs(candidate: Candidate, task: Task) -> str:
    """What the meta-learner gets from the members."""
    if not task.n_classes:
        return "predictions"
    return "probabilities" if candidate.use_probas else "labels"


def recipe(candidate: Candidate, task: Task) -> str:
    from autostack.model.meta_learners import UNTOUCHED

    if candidate.meta_learner == UNTOUCHED:
        return "one member, untouched"
    passthrough = " and the original columns" if candidate.passthrough else ""
    whose = "one member's" if len(candidate.members) == 1 else "the members'"
    return f"{candidate.meta_learner} on {whose} {inputs(candidate, task)}{passthrough}"


def setting(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return number(value, 3) if abs(value) >= 100 else f"{value:.3g}"


def by_weight(weights: Mapping[str, float]) -> list[tuple[str, float | None]]:
    """The members that count, the heaviest first, with their shares.

    Equal shares are not given: they also stand in where a meta-learner has no weights.
    """
    names = sorted((name for name in weights if weights[name]), key=lambda name: -weights[name])
    equal = len({weights[name] for name in names}) == 1
    return [(name, None if equal else weights[name]) for name in names]


def shares(weights: Mapping[str, float], limit: int = 6) -> str:
    ranked = by_weight(weights)
    return listed(
        [name if share is None else f"{name} {share:.0%}" for name, share in ranked], limit
    )


def member_names(weights: Mapping[str, float], limit: int) -> str:
    return listed([name for name, _ in by_weight(weights)], limit)


def outcome(trial: Trial) -> str:
    """A trial's score, or why it has none."""
    return number(trial.score) if trial.error is None else "pruned" if trial.pruned else "failed"


def failures(trials: Iterable[Trial]) -> int:
    """A trial that was given up as too weak or too slow has not failed."""
    return sum(trial.error is not None and not trial.pruned for trial in trials)


def effort(result: Result, seconds: float) -> str:
    failed = failures(result.trials)
    trials = count(len(result.trials), "trial") + (f" ({failed:,} failed)" if failed else "")
    rows = count(int((result.setup.problem.plan.fold >= 0).sum()), "row")
    return f"{trials} on {rows} in {duration(seconds)}{STOPS.get(result.stopped_by, '')}"


def speed(result: Result) -> str:
    return (
        f"{number(result.latency_ms, 2)} ms for one row, {number(result.batch_ms, 2)} ms for 1,000"
    )
