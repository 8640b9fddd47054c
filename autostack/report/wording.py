"""Puts a search's result into the words that the terminal and the report share.

The commands that only list what is stored use this module too, so it imports no library.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from autostack.formatting import count, listed, number, shorten, span

if TYPE_CHECKING:
    from autostack.nesting.candidate import Candidate
    from autostack.nesting.problem import Problem
    from autostack.search.records import Comparison, Result, TestScore, Trial
    from autostack.table.encoder import ColumnSummary
    from autostack.validation.task import Task

STOPS = {"interrupt": ", stopped by Ctrl-C", "exhausted": ", with nothing left to try"}
BORROWED_RECIPE = (
    "Where the search that chose this stack saw the same rows, it flatters these scores."
)


def goal(problem: Problem) -> str:
    """Say what is predicted, and from how much."""
    data = problem.data
    columns = count(sum(column.used for column in data.encoder.columns_), "column")
    return f"Predicting {data.target!r} from {columns} and {count(len(data.y), 'row')}"


def task(problem: Problem) -> str:
    """Name the task, with the reason if it was inferred."""
    kind, reason = problem.task.kind, problem.task.reason
    name = f"{kind} classification" if problem.task.n_classes else kind
    return f"{name} ({reason.rstrip('.')})" if reason else name


def scoring(problem: Problem) -> str:
    """Describe the metric, the folds, the positive class and the holdout, in a sentence each."""
    plan, metric, positive = problem.plan, problem.metric, problem.task.positive
    better = "higher" if metric.greater_is_better else "lower"
    folds = f"{len(plan.outer_folds)} nested folds{' in time order' if plan.ordered else ''}"
    if problem.data.fold is not None:
        folds = f"your own {folds}"
    if problem.data.gap is not None:
        folds += f", each after a gap of {problem.data.gap}"
    words = f"Metric: {metric.name} ({better} is better), on {folds}."
    if positive is not None:
        share = (problem.data.y == positive).mean()
        words += f" Positive class: {problem.task.positive_label!r} ({share:.1%} of the rows)."
    if problem.held_out.any():
        words += f" Held out: {count(problem.holdout.sum(), 'row')}."
    return words


def promise(monotonic: Mapping[str, int], task: Task) -> str:
    """Say how the prediction moves with the monotone columns."""
    clauses = []
    for direction, verb in {1: "falls", -1: "rises"}.items():
        columns = [repr(name) for name, sign in monotonic.items() if sign == direction]
        if columns:
            clauses.append(f"never {verb} with more {' or '.join(columns)}")
    subject = f"probability of {task.positive_label!r}" if task.n_classes else "prediction"
    return f"the {subject} {', and '.join(clauses)}"


def read_as(column: ColumnSummary) -> str:
    """Name the kind that a column was read as, and say if it is not a feature."""
    return column.kind if column.used or column.kind == "target" else f"left out: {column.kind}"


def usual_rows(result: Result) -> str:
    """Name the rows that the estimate is for, which is narrower if other rows scored worse."""
    return "rows like these" if result.other_estimates else "new rows"


def test_detail(test: TestScore) -> str:
    """Give the interval and the rows of a holdout or test score."""
    words = f"{span(test.interval)}, on {count(test.rows, 'unseen row')}"
    if test.refitted:
        words += "; the model was then refitted on all rows"
    return words


def verdict(interval: tuple[float, float]) -> str:
    """Judge a gain by its interval. Only one that excludes zero is better or worse."""
    low, high = interval
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "no clear difference"


def signed(value: float, scale: float, digits: int = 3) -> str:
    """Write a difference with its sign, to the decimals of a figure of the size `scale`."""
    return ("+" if value > 0 else "") + number(value, digits, scale)


def gain(compared: Comparison, rival: str) -> str:
    """Write the stack's gain over a rival, with its interval and verdict."""
    scale = max(map(abs, compared.interval))
    value, low, high = (signed(value, scale) for value in (compared.gain, *compared.interval))
    return f"{value} ({low} to {high}) over {rival}: {verdict(compared.interval)}"


def meta_learner(candidate: Candidate, task: Task) -> str:
    """Name a stack's meta-learner, and what it reads."""
    inputs = "predictions"
    if task.n_classes:
        inputs = "probabilities" if candidate.use_probas else "labels"
    if candidate.passthrough:
        inputs += " and the original columns"
    return f"{candidate.meta_learner} on the members' {inputs}"


def setting(value: object) -> str:
    """Write a hyperparameter's value, to three digits if it is a float."""
    if not isinstance(value, float):
        return str(value)
    return number(value, 3) if abs(value) >= 100 else f"{value:.3g}"


def by_share(shares: Mapping[str, float]) -> list[tuple[str, float | None]]:
    """List a model's members with their shares, the largest first.

    Equal shares are given as None, because they also stand in where a meta-learner has no weights.
    """
    names = sorted(shares, key=lambda name: -shares[name])
    if len(set(shares.values())) == 1:
        return [(name, None) for name in names]
    return [(name, shares[name]) for name in names]


def dropped(winner: Trial, shares: Mapping[str, float]) -> list[str]:
    """Name the winning trial's members that the delivered model, with these shares, lacks."""
    return [member.name for member in winner.candidate.members if member.name not in shares]


def members(trial: Trial, shares: Mapping[str, float] | None = None, limit: int = 3) -> str:
    """List a trial's members, the heaviest first, or give its error if it has no score.

    For the winner, pass the delivered model's `shares`. The list is then of that model's members,
    followed by those that it dropped.
    """
    if trial.error is not None:
        return shorten(trial.error, 100)
    if shares is None:
        names = [member.name for member in trial.candidate.members]
        return listed(sorted(names, key=lambda name: -trial.weights.get(name, 0)), limit)
    kept = [name if share is None else f"{name} {share:.0%}" for name, share in by_share(shares)]
    words = listed(kept, limit)
    if dropped(trial, shares):
        words += f"; the model dropped {listed(dropped(trial, shares), limit)}"
    return words


def outcome(trial: Trial) -> str:
    """Write a trial's score, or say why it has none."""
    if trial.error is None:
        return number(trial.score)
    return "pruned" if trial.pruned else "failed"


def failures(trials: Iterable[Trial]) -> int:
    """Count the failed trials. One that was pruned as too weak or too slow has not failed."""
    return sum(trial.error is not None and not trial.pruned for trial in trials)


def effort(trials: Sequence[Trial]) -> str:
    """Count the trials, and those of them that failed."""
    words = count(len(trials), "trial")
    if failures(trials):
        words += f" ({failures(trials):,} failed)"
    return words
