"""Read a user's own outer folds, and refuse those that cannot be nested.

Nesting fits each member without every pair of folds. So all that it takes from a plan is which rows
are tested together, and the plan must test each row once and train on all the others.
"""

import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.formatting import count
from autostack.table import roles
from autostack.table.columns.cells import Cells
from autostack.validation.fold_options import FEWEST_FOLDS, MAX_FOLDS, SPLITTERS
from autostack.validation.folds import is_panel, parted


def are_labels(cv: Any) -> bool:
    """Tell whether `cv` gives each row's fold, as a column's name or an array, and not splits."""
    if isinstance(cv, list | tuple):
        return len(cv) > 0 and not isinstance(cv[0], list | tuple | np.ndarray)
    return isinstance(cv, str) or hasattr(cv, "__array__")


def read_labels(cells: Cells, kept: np.ndarray) -> np.ndarray:
    """Number the folds of the kept rows, in the order of their labels."""
    codes = roles.read_groups(cells, kept, "fold")
    texts, rows = cells.distinct
    labels = pd.Series(np.asarray(texts)[rows[kept][np.unique(codes, return_index=True)[1]]])
    numbers = pd.to_numeric(labels, errors="coerce")
    if (numbers == -1).any():
        raise AutostackError(
            f"The fold {cells.name!r} is -1 in some rows, which scikit-learn would never test. "
            "Nested folds test every row, so give those rows another label."
        )
    return np.argsort(np.lexsort((labels.to_numpy(str), numbers)))[codes]


def read_splits(
    cv: Any, X: Any, y: Cells, groups: Cells | None, kept: np.ndarray, seed: int
) -> np.ndarray:
    """Number the folds of the kept rows, by the test sets of a splitter or of a list of splits.

    Splits refer to all rows of `X`, also those with no target.
    """
    name = "cv"
    try:
        if isinstance(cv, Mapping) or hasattr(cv, "split"):
            cv = _seeded(cv, seed)
            name = type(cv).__name__
            cv = cv.split(X, _values(y), None if groups is None else _values(groups))
        with warnings.catch_warnings(action="ignore"):  # of rare classes, which a notice names
            masks = [_masks(split, kept) for split in islice(cv, MAX_FOLDS + 1)]
    except (IndexError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise AutostackError(f"{name} gives no (train, test) positions in X: {cause}") from None
    if not masks:
        raise AutostackError("cv holds no splits. A generator of splits serves only one fit.")
    trained, tested = np.array(masks).swapaxes(0, 1)
    if problem := _why_not_a_partition(trained, tested):
        raise AutostackError(f"{name} cannot be nested: {problem}")
    return np.unique(tested.argmax(axis=0), return_inverse=True)[1]


def _seeded(splitter: Any, seed: int) -> Any:
    """Return a splitter that repeats its folds. A stored search gives it by name and parameters."""
    from sklearn import model_selection  # late, as a stored model imports this module too

    if isinstance(splitter, Mapping):
        params = dict(splitter)
        if params.get("splitter") not in SPLITTERS:
            raise TypeError("a dict is not a splitter")
        splitter = getattr(model_selection, params.pop("splitter"))(**params)
    if getattr(splitter, "shuffle", False) and getattr(splitter, "random_state", 0) is None:
        splitter = copy(splitter)
        splitter.random_state = seed
    return splitter


def _values(cells: Cells) -> np.ndarray:
    """Return a column for a splitter. If it has missing values, return codes, with -1 for those."""
    values = cells.array.to_numpy(zero_copy_only=False)
    return pd.factorize(values, sort=True)[0] if pd.isna(values).any() else values


def _masks(split: Iterable[Any], kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mask the kept rows on which a split trains, and those that it tests."""
    trained, tested = np.zeros((2, len(kept)), bool)
    train, test = split
    trained[np.asarray(train)] = tested[np.asarray(test)] = True
    return trained[kept], tested[kept]


def _why_not_a_partition(trained: np.ndarray, tested: np.ndarray) -> str | None:
    """Say why splits are not folds, given their masks of shape (n_splits, n_rows)."""
    if len(tested) > MAX_FOLDS:
        return f"it has over {MAX_FOLDS} splits, and the fits grow as the square of their number."
    if (trained & tested).any():
        return "a split trains on rows that it tests."
    trains_on_later_rows = (trained & np.logical_or.accumulate(tested, axis=1)).any()
    only_grows = (trained[:-1] <= trained[1:]).all()
    if len(tested) > 1 and (only_grows or not trains_on_later_rows):
        return (
            "it trains on earlier rows only. For folds in time order, leave cv out and pass "
            "order= to fit, such as the dates or range(len(X)); gap= leaves a gap before each."
        )
    times = tested.sum(axis=0)
    folds = "Each row must be in exactly one test set, as with KFold."
    if (times > 1).any():
        return f"its test sets overlap in {count((times > 1).sum(), 'row')}. {folds}"
    if (times == 0).any():
        return f"its test sets leave out {count((times == 0).sum(), 'row')}. {folds}"
    if not (trained | tested).all():
        return (
            "a split does not train on all the rows outside its test set. To keep rows out of "
            "training, pass groups= to fit, or order= with gap=."
        )
    return None


def check_folds(
    fold: np.ndarray, groups: np.ndarray | None, order: np.ndarray | None
) -> np.ndarray:
    """Refuse folds that break a group or the order, and return them, numbered in any such order."""
    n_folds = int(fold.max()) + 1
    if n_folds > MAX_FOLDS:
        raise AutostackError(
            f"Your {n_folds:,} folds are too many to nest: the most is {MAX_FOLDS}. To keep the "
            "rows that share a value together, use --group (in Python, groups=)."
        )
    if n_folds < FEWEST_FOLDS:
        raise AutostackError(
            f"Nesting needs at least {FEWEST_FOLDS} folds: one to score, one for the meta-learner "
            f"and one for the members. Your rows are in {n_folds}."
        )
    if order is not None:
        spans = pd.Series(order).groupby(fold).agg(["min", "max"]).sort_values("min")
        if (spans["min"] <= spans["max"].shift()).any():
            raise AutostackError(
                "Your folds overlap in time, so a fit would train on rows as late as those that it "
                "predicts. Give folds that follow one another, or leave out the folds or the order."
            )
        fold = np.argsort(spans.index)[fold]
    if groups is not None and not is_panel(groups, order) and (n_parted := parted(groups, fold)):
        raise AutostackError(
            f"Your folds part {count(n_parted, 'group')}, whose rows must stay in one fold. "
            "Give each group one fold, as GroupKFold does."
        )
    return fold
