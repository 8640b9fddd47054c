"""One deal of random folds for several targets of a table.

Folds in time order and the user's own are left alone. They are the same for targets of the same
rows, unless a splitter reads the labels.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from autostack.errors import Notice
from autostack.nesting.problem import Problem
from autostack.validation.folds import UNUSED, fold_numbers, hold_out, sample
from autostack.validation.rows import Rows


def share_folds(problems: Sequence[Problem], holdout: float | None) -> list[Problem]:
    """Give each row the same fold, or the same place in the holdout, for all of its targets."""
    if problems[0].plan.ordered or problems[0].data.fold is not None:
        return list(problems)
    # Rows are numbered here among those that have any target.
    labelled = np.unique(np.concatenate([problem.data.kept for problem in problems]))
    positions = [np.searchsorted(labelled, problem.data.kept) for problem in problems]
    strata = _rarest_classes(problems, positions, len(labelled))
    rows = Rows(None, strata, None, _joined_groups(problems, positions, len(labelled)))

    seed, n_folds = problems[0].seed, min(problem.plan.n_folds for problem in problems)
    held_out = np.zeros(len(labelled), bool)
    if holdout:
        held_out = hold_out(rows, holdout, stratify=True, shuffle=True, seed=seed)
    fold = np.full(len(labelled), UNUSED)
    fold[~held_out] = fold_numbers(rows.take(np.flatnonzero(~held_out)), n_folds, True, seed)
    return [
        _with_folds(problem, fold[own], strata[own], n_folds)
        for problem, own in zip(problems, positions, strict=True)
    ]


def _rarest_classes(
    problems: Sequence[Problem], positions: Sequence[np.ndarray], n_rows: int
) -> np.ndarray:
    """Label each row by the rarest class that it has in any target, to spread those evenly.

    All values of a regression count as one class, which is rare if most rows lack that target.
    """
    strata, size = np.zeros(n_rows, int), np.full(n_rows, n_rows + 1)
    n_classes = 0
    for problem, own in zip(problems, positions, strict=True):
        labels = problem.data.y if problem.task.n_classes else np.zeros(len(own), int)
        counts = np.bincount(labels)
        is_rarer = counts[labels] < size[own]
        strata[own[is_rarer]] = n_classes + labels[is_rarer]
        size[own[is_rarer]] = counts[labels[is_rarer]]
        n_classes += len(counts)
    return strata


def _joined_groups(
    problems: Sequence[Problem], positions: Sequence[np.ndarray], n_rows: int
) -> np.ndarray | None:
    """Put into one group the rows that any of the targets keeps together."""
    links = []
    for problem, own in zip(problems, positions, strict=True):
        if problem.data.groups is not None:
            _, first, group = np.unique(problem.data.groups, return_index=True, return_inverse=True)
            links.append([own, own[first[group]]])
    if not links:
        return None
    rows, firsts = np.hstack(links)
    graph = sparse.coo_matrix((np.ones(len(rows)), (rows, firsts)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def _with_folds(problem: Problem, fold: np.ndarray, strata: np.ndarray, n_folds: int) -> Problem:
    """Return a problem with these folds, unless they leave a part of its plan without rows."""
    held_out, offered = fold == UNUSED, np.flatnonzero(fold != UNUSED)
    n_searched = int(np.sum(problem.plan.fold != UNUSED))
    was_sampled = n_searched < np.sum(~problem.held_out)
    if was_sampled and n_searched < len(offered):
        sampled = offered[sample(strata[offered], n_searched, problem.seed)]
        fold = np.where(np.isin(np.arange(len(fold)), sampled), fold, UNUSED)
    has_all_folds = np.isin(range(n_folds), fold).all()
    if has_all_folds and held_out.any() == problem.held_out.any():
        return replace(problem, plan=replace(problem.plan, fold=fold), held_out=held_out)
    message = (
        f"Too few rows have {problem.data.target!r} to fill the shared folds, so it has its own."
    )
    notices = (*problem.data.notices, Notice("own_folds", message, problem.data.target))
    return replace(problem, data=replace(problem.data, notices=notices))
