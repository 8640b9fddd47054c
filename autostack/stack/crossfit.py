"""Fitting a stack's members on each split, for their predictions on rows that they did not see."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from autostack.stack.members import FittedMember, adopt_member, fit_member
from autostack.validation.rows import Rows
from autostack.validation.splits import Split

Bag = list[FittedMember]  # the models whose mean is one member's output


@dataclass(frozen=True)
class GivenMember:
    name: str
    estimator: Any
    method: str  # the one that gives its output
    prefit: bool


def cross_fit(
    members: list[GivenMember],
    rows: Rows,
    classes: np.ndarray | None,
    splits: list[Split],
    refit: bool,
    n_jobs: int | None,
) -> tuple[list[Bag], list[np.ndarray], np.ndarray]:
    """Each member's models and held-out output, and the positions of the rows it covers."""
    visits = np.bincount(np.concatenate([test for _, test in splits]), minlength=len(rows.y))
    predicted = np.flatnonzero(visits)
    plan = [(train, test, not refit) for train, test in splits]
    if refit:
        plan.append((np.arange(len(rows.y)), np.arange(0), True))
    results = iter(
        Parallel(n_jobs=n_jobs)(
            delayed(_fit_and_predict)(member, rows, classes, *step)
            for member in members
            if not member.prefit
            for step in plan
        )
    )
    bags, outputs = [], []
    for member in members:
        if member.prefit:
            bags.append([adopt_member(member.estimator, member.method, classes)])
            outputs.append(bags[-1][0].output(rows.X)[predicted])
            continue
        models, parts = zip(*(next(results) for _ in plan), strict=True)
        total = np.zeros((len(rows.y), parts[0].shape[1]))
        for (_, test), part in zip(splits, parts, strict=False):
            np.add.at(total, test, part)
        bags.append([model for model in models if model is not None])
        outputs.append(total[predicted] / visits[predicted, None])
    return bags, outputs, predicted


def _fit_and_predict(
    member: GivenMember,
    rows: Rows,
    classes: np.ndarray | None,
    train: np.ndarray,
    test: np.ndarray,
    keep_model: bool,
) -> tuple[FittedMember | None, np.ndarray | None]:
    try:
        fitted = fit_member(member.estimator, member.method, rows.take(train), classes)
        output = fitted.output(_safe_indexing(rows.X, test)) if len(test) else None
    except Exception as error:
        error.add_note(f"Raised by the stack's member {member.name!r}.")
        raise
    return fitted if keep_model else None, output
