"""What the contest for the champion goes by: skill, shared rows, and paired scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autostack.model.service.evaluation import Answers
from autostack.nesting.problem import Problem
from autostack.search.records import Result
from autostack.table.checks.copies import canonical
from autostack.table.matrix import Matrix
from autostack.validation.intervals import Jackknife, paired_gain

SKILL_DEVIATIONS = 2.6  # chance gets this far one time in 200
FEWEST_ROWS = 10
LEAST_HANDICAP, HANDICAP_OF_SKILL = 0.02, 0.15  # shares of the error
MOST_CELLS = 500_000  # of the predictions that are ranked


@dataclass(frozen=True)
class Duel:
    """The new model and the champion on the same rows."""

    new: float
    old: float
    gain: float  # positive when the new model is better
    is_clear: bool  # the gain's 95% interval excludes zero, and a loss exceeds the handicap


def duel(problem: Problem, rows: np.ndarray, new: Answers, old: Answers) -> Duel | None:
    """None if these rows are too few to score."""
    if len(rows) < FEWEST_ROWS:
        return None
    jackknife = Jackknife(problem.metric, problem.task, problem.rows(rows), seed=problem.seed)
    ours, theirs = (jackknife.errors(one.predicted[rows], [one.threshold]) for one in (new, old))
    gain, (low, high) = paired_gain(ours, theirs)
    if np.isnan(gain):
        return None
    is_clear = low > 0 or high + _handicap(problem, rows, ours.whole) < 0
    return Duel(
        problem.metric.score(ours.whole), problem.metric.score(theirs.whole), gain, is_clear
    )


def _handicap(problem: Problem, rows: np.ndarray, error: float) -> float:
    """How much of a nested error may be due to training on only part of the rows.

    Without it, on a large table every refit would be clearly worse than a champion that is fitted
    in full. More rows help little where noise rules, and more where there is none.
    """
    constant = _error_of_constant(problem, rows)
    advantage = max(constant - error, 0.0)
    if problem.metric.perfect is None or not advantage:
        return LEAST_HANDICAP * advantage
    return error * (LEAST_HANDICAP + HANDICAP_OF_SKILL * (advantage / constant) ** 2)


def _error_of_constant(problem: Problem, rows: np.ndarray) -> float:
    best = problem.objective.constant(problem.data.y[rows], problem.weight(rows))
    return problem.metric.error(problem.score(rows, np.tile(best, (len(rows), 1))))


def has_skill(result: Result) -> bool:
    """Whether the model orders the rows better than chance, and scores better than a constant."""
    problem, task = result.setup.problem, result.setup.problem.task
    rows = np.flatnonzero(Answers(result.predictions, None).given)
    rows = np.random.default_rng(0).permutation(rows)[: MOST_CELLS // result.predictions.shape[1]]
    predicted, y = result.predictions[rows], problem.data.y[rows]

    # By ranks, as a few huge targets would hide real skill from a test of the metric itself.
    if task.n_classes:
        hits = y[:, None] == np.arange(task.n_classes)
        ranks, truth = _centred_ranks(predicted), hits - hits.mean(axis=0)
    else:
        ranks, truth = _centred_ranks(predicted.mean(axis=1)), _centred_ranks(y)
    by_chance = np.sqrt((ranks**2).sum() * (truth**2).sum() / len(y) / max(task.n_classes - 1, 1))
    if (ranks * truth).sum() <= SKILL_DEVIATIONS * by_chance:
        return False
    if problem.metric.on_labels:  # where a constant can be unbeatable, as it is for recall
        return True
    return not problem.metric.error(result.estimate.value) >= _error_of_constant(problem, rows)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values).rank().to_numpy()
    return ranks - ranks.mean(axis=0)


def find_rows(wanted: Matrix, table: Matrix) -> np.ndarray:
    """For each wanted row, the position of one with the same features in the table, or -1."""
    hashes = _row_hashes(table, table.embedded)
    distinct, first = np.unique(hashes, return_index=True)
    found = pd.Index(distinct).get_indexer(_row_hashes(wanted, table.embedded))
    return np.where(found < 0, -1, first[found])


def _row_hashes(X: Matrix, embedded: tuple[int, ...]) -> np.ndarray:
    """Without the embeddings, whose last digits differ between processors."""
    columns = pd.DataFrame(canonical(np.delete(X.values, embedded, axis=1)))
    if X.words is not None:
        columns["words"] = X.words @ np.random.default_rng(0).random(X.words.shape[1])
    return pd.util.hash_pandas_object(columns, index=False).to_numpy()
