"""Decide each row's part in a search: the holdout, a fold, or none because time is short."""

import numpy as np

from autostack.errors import AutostackError
from autostack.table.dataset import Dataset
from autostack.validation.fold_options import FEWEST_FOLDS
from autostack.validation.folds import (
    UNUSED,
    FoldPlan,
    assign_folds,
    fold_numbers,
    hold_out,
    sample,
)
from autostack.validation.rows import Rows

FEWEST_TRAINING_ROWS = 2  # of a nested fit


def plan_folds(
    data: Dataset, folds: int | None, seed: int, holdout: float | None, max_rows: int | None
) -> tuple[FoldPlan, np.ndarray, np.ndarray | None]:
    """Return the plan, the mask of the rows kept from the search, and that of the holdout's gap."""
    everything = Rows(None, data.y, data.weight, data.groups, data.order)
    stratify, ordered = bool(data.task.n_classes), data.order is not None
    held_out, holdout_gap = np.zeros(len(data.y), bool), None
    if holdout:
        held_out = _hold_out(data, everything, holdout, seed)
    if holdout and data.gap is not None:
        holdout_gap = data.too_late_for(held_out) & ~held_out
        held_out |= holdout_gap
    rows = np.flatnonzero(~held_out)
    n_folds = (folds or default_folds(len(rows))) + 2 * ordered
    if ordered and data.weight is not None:  # a weightless stretch of time could train nothing
        rows = rows[data.weight[rows] > 0]
    if not len(rows):
        raise AutostackError("The holdout leaves no rows to search, once its gap is set aside.")
    if max_rows is not None and len(rows) > max_rows:
        rows = _sample(data, rows, max_rows, seed)

    fold = np.full(len(data.y), UNUSED)
    if data.fold is not None:
        fold[rows] = np.unique(data.fold[rows], return_inverse=True)[1]
    elif data.gap is not None:
        fold[rows] = _blocks_with_gaps(data, everything, rows, n_folds)
    else:
        fold[rows] = fold_numbers(everything.take(rows), n_folds, stratify, seed)
    too_late = None
    if data.gap is not None:
        too_late = np.array([data.too_late_for(fold == k) for k in range(fold.max() + 1)])
    plan = FoldPlan(fold, ordered, too_late)
    _check_plan(data, plan)
    return plan, held_out, holdout_gap


def default_folds(n_rows: int) -> int:
    """Choose the number of folds. Small tables need rows to train on, and large ones time."""
    if n_rows < 150:
        return min(7, max(3, n_rows // 8))  # a fold's score needs a few rows to mean anything
    if n_rows < 10_000:
        return 5
    return 4 if n_rows < 20_000 else 3


def _hold_out(data: Dataset, everything: Rows, fraction: float, seed: int) -> np.ndarray:
    """Mask the holdout. Of a user's own folds it takes the last whole, to be as hard a test."""
    if data.fold is not None:
        from_the_end = np.cumsum(np.bincount(data.fold)[::-1])[::-1]
        n_left = np.abs(from_the_end - fraction * len(data.y)).argmin()
        if n_left < FEWEST_FOLDS:
            raise AutostackError(
                f"A holdout takes whole folds of yours, and one of {fraction:g} leaves {n_left} of "
                f"the {FEWEST_FOLDS} that nesting needs. Give more folds, or hold out less."
            )
        return data.fold >= n_left
    stratify = bool(data.task.n_classes)
    held_out = hold_out(everything, fraction, stratify=stratify, shuffle=True, seed=seed)
    if held_out.all() or not held_out.any():
        raise AutostackError(f"These rows cannot be split for a holdout of {fraction:g}.")
    return held_out


def _sample(data: Dataset, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw about `count` of the rows, with the classes and the user's own folds in proportion."""
    strata = data.y[rows] if data.task.n_classes else np.zeros(len(rows))
    if data.fold is None:
        return rows[sample(strata, count, seed)]
    strata = strata + data.fold[rows] * (strata.max() + 1)
    one_of_each = np.unique(strata, return_index=True)[1]
    return rows[np.union1d(sample(strata, count, seed), one_of_each)]


def _blocks_with_gaps(data: Dataset, everything: Rows, rows: np.ndarray, n: int) -> np.ndarray:
    """Cut time into `n` blocks, of which the first two are longer by a gap.

    The first fit and the first meta-learner then have a whole block to train on, even if the gap is
    longer than a block.
    """
    assert data.order is not None
    assert data.gap_starts is not None
    period = fold_numbers(everything.take(rows), len(rows), False, seed=0)  # which part no group
    order, fold = data.order[rows], np.zeros(len(rows), int)
    is_within_two_gaps = data.gap_starts[data.gap_starts[order]] <= order.min()
    later = period > period[is_within_two_gaps].max()
    if later.any():
        fold[later] = assign_folds(later.sum(), n, order=period[later])
    if fold.any():
        first_of_gap = period[data.too_late_for(rows[fold > 0])[rows]].min()
        fold[(fold == 0) & (period >= first_of_gap)] = 1
    return np.unique(fold, return_inverse=True)[1]


def _check_plan(data: Dataset, plan: FoldPlan) -> None:
    """Refuse a plan of too few folds, or whose gap or own folds leave a fit too little to learn."""
    weighs = np.ones(len(data.y), bool) if data.weight is None else data.weight > 0
    if data.gap is not None or data.fold is not None:
        training = [*map(plan.training_rows, plan.splits), *map(plan.inner_rows, plan.outer_folds)]
        fewest = min((weighs[rows].sum() for rows in training), default=0)
        if plan.n_folds < FEWEST_FOLDS or fewest < FEWEST_TRAINING_ROWS:
            raise AutostackError(
                "Your folds leave a nested fit, which lacks two of them, too few rows to train on."
                if data.gap is None
                else f"A gap of {data.gap} leaves too few rows to train on before the first folds."
            )
    if plan.n_folds < FEWEST_FOLDS:
        if plan.ordered:
            raise AutostackError("Folds in time order need at least three moments in time.")
        parts = "rows" if data.groups is None else "groups of rows"
        raise AutostackError(f"Nested folds need at least three {parts}.")
    if data.fold is not None and data.task.classes is not None and not plan.ordered:
        for code, label in enumerate(data.task.classes.tolist()):
            folds = plan.fold[(data.y == code) & (plan.fold != UNUSED) & weighs]
            if len(folds) >= FEWEST_FOLDS > len(set(folds)):  # fewer rows no plan could spread
                raise AutostackError(
                    f"The class {label!r} is in only {len(set(folds))} of your folds, so a nested "
                    "fit, which lacks two, would never see it. Spread it, as StratifiedKFold does."
                )
