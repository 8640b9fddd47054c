"""The target: which task it poses, its class list, and its rows as positions or numbers."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice, did_you_mean
from autostack.table import limits
from autostack.table.checks import notices
from autostack.table.columns import Boolean, Category, Column, Number, Time
from autostack.table.columns.cells import Cells
from autostack.table.columns.inference import holds_numbers, infer_column
from autostack.table.columns.labels import encode_labels, positive_class, read_labels
from autostack.table.encoder import HUGE
from autostack.table.names import shown
from autostack.table.roles import as_cells
from autostack.validation.task import Task

TASKS = ("classification", "regression")

_FEW_CLASSES, _MANY_CLASSES = 10, 20  # whole numbers that are taken for classes
# What survey tools and loggers write for "no value": -9, 99, -999.9, 9998, 32767.
_SENTINEL = re.compile(r"-9|-?(9+[789]|8{3,}|7{3,})(\.9+)?|-?3276[78]|65535|-?214748364[78]")
_FAR = 10  # times the range of the other values, for a negative sentinel of any other look
_FAR_ABOVE = 100  # likewise for a positive one, which may be a cap or a jackpot
_FAR_FROM_FEW = 5  # and for 99 or 999 above a few values, of which it may be one more


@dataclass(frozen=True, eq=False)
class Target:
    task: Task
    y: np.ndarray  # of the kept rows
    kept: np.ndarray  # mask of the rows that have a target
    form: Number | Time  # how a numeric target was written
    detail: str  # how it was read, for people
    notices: list[Notice]
    non_values: int  # rows left out for text or a sentinel


def read_target(cells: Cells, task: str | None, positive: Any, declared: str | None) -> Target:
    if task not in (None, *TASKS):
        raise AutostackError(f"Unknown task {task!r}. {did_you_mean(task, TASKS)}")
    column, found = _kind(cells, task, declared)
    form: Number | Time = Number()
    non_values = 0
    if isinstance(column, Number | Time):
        form, rows = _find_non_values(column, cells, literal=declared is not None)
        if non_values := int(rows.sum()):
            sentinels = isinstance(form, Number) and bool(form.sentinels)
            found.append(notices.about_non_values(cells, rows, sentinels=sentinels))
            cells = cells.without(rows)
    task, reason = _guess(cells, column) if task is None else (task, f"{task} was asked for")
    if task == "regression":
        if positive is not None:
            raise AutostackError(
                f"--positive is for two classes, but this is regression: {reason}."
            )
        y, kept = _encode_numbers(cells, form)
        if len(y) > 1 and y.min() == y.max():
            raise AutostackError(f"The target {cells.name!r} is {y[0]:g} in every row.")
        detail = form.describe(y.min(), y.max()) if len(y) else ""
        return Target(Task("regression", reason=reason), y, kept, form, detail, found, non_values)

    labels, rows, merged = read_labels(cells, column, literal=declared is not None)
    kept = rows >= 0
    classes, y = np.unique(labels, return_inverse=True)
    y = y[rows[kept]]
    _check_classes(cells.name, classes, len(y))
    found += notices.about_classes(cells.name, classes, y, merged)
    if len(classes) == 2:
        posed = Task("binary", classes, positive_class(classes, y, positive), reason)
    elif positive is None:
        posed = Task("multiclass", classes, reason=reason)
    else:
        raise AutostackError(f"--positive is for two classes, but there are {len(classes)}.")
    return Target(posed, y, kept, form, shown(map(str, classes), limit=4), found, non_values)


def encode_target(values: Any, task: Task, form: Number | Time) -> tuple[np.ndarray, np.ndarray]:
    """Another table's target, encoded as in training, and the mask of its rows that have one."""
    cells = as_cells(values, "y")
    if form.lenient or (isinstance(form, Number) and form.sentinels):
        cells = cells.without(_non_values(form, cells))
    if task.classes is None:
        return _encode_numbers(cells, form)
    return encode_labels(cells, task.classes)


def _kind(cells: Cells, task: str | None, declared: str | None) -> tuple[Column, list[Notice]]:
    """The target's kind. Text among numbers makes classes only where classes were asked for."""
    column = infer_column(cells, declared)
    if task == "regression" and not isinstance(column, Number | Time):
        column = infer_column(cells, "number")
    if declared or task == "regression" or not cells.is_text or cells.categorical:
        return column, []
    if not isinstance(column, Number | Category) or not holds_numbers(cells):
        return column, []
    values, odd = Number.of(cells).read(cells)
    if odd is None or not odd.any():
        return column, []
    words = odd & np.isnan(values)
    distinct = np.unique(values[np.isfinite(values)])
    few = len(distinct) <= _MANY_CLASSES and not (distinct % 1).any()
    if len(distinct) < 2 or (few and not words.any()):  # as in 1, 2, 3 and 4+
        return Category.of(cells), []
    if task == "classification":
        return Category.of(cells), [notices.about_words_as_classes(cells, odd)]
    if few:
        raise AutostackError(
            f"In the target {cells.name!r}, {cells.examples(words)} among the numbers could be "
            f"classes or gaps. Choose with --type {cells.name + '=category'!r} or "
            f"--type {cells.name + '=number'!r}."
        )
    return column, []


def _find_non_values(
    form: Number | Time, cells: Cells, *, literal: bool
) -> tuple[Number | Time, np.ndarray]:
    """The form with its sentinels, and the rows that hold one of them, or text."""
    values, _ = form.read(cells)
    _check_finite(cells, values)
    if isinstance(form, Number) and not literal:
        form = replace(form, sentinels=_sentinels(values))
    rows = _non_values(form, cells)
    if rows.sum() > 9 * np.count_nonzero(~rows & ~np.isnan(values)):
        raise form.unreadable(cells, rows)
    return form, rows


def _non_values(form: Number | Time, cells: Cells) -> np.ndarray:
    values, odd = form.read(cells)
    rows = np.isin(values, form.sentinels if isinstance(form, Number) else ())
    return rows if odd is None else rows | odd


def _sentinels(values: np.ndarray) -> tuple[float, ...]:
    """Repeated numbers at either end that are cut off from all the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = {at % len(distinct) for at in (0, 1, -2, -1)} if len(distinct) > 2 else set()
    repeated = [float(distinct[at]) for at in sorted(ends) if counts[at] > 1]
    typical = [value for value in repeated if _SENTINEL.fullmatch(f"{value:.10g}")]
    ends_in_nine = (distinct % 10 >= 9) | (distinct % 1 >= 0.89)
    if 2 * ends_in_nine.sum() > len(distinct):  # where prices do, so may the highest
        typical = [value for value in typical if value < 0]
    found = []
    for value in repeated:
        others = distinct[~np.isin(distinct, [value, *typical])]
        if len(others) < 2:
            continue
        low, high, many = others[0], others[-1], len(others) > _MANY_CLASSES
        distance = max(low - value, value - high)
        if value in typical and value > 0:
            is_far = distance > (high - low) * (1 if many else _FAR_FROM_FEW)
        elif value in typical:
            is_far = distance > (high - low) / (4 if value < -99 else 1) or low >= 0
        elif value == -1:  # as among prices
            is_far = many and low > _FAR
        else:
            far = _FAR_ABOVE if value > 0 else 1 if low >= 0 else _FAR
            is_far = many and value != 0 and distance > far * (high - low)
        if is_far:
            found.append(value)
    return tuple(found)


def _encode_numbers(cells: Cells, form: Number | Time) -> tuple[np.ndarray, np.ndarray]:
    values = form.read_strictly(cells)
    _check_finite(cells, values)
    kept = ~np.isnan(values)
    return values[kept], kept


def _guess(cells: Cells, column: Column) -> tuple[str, str]:
    if not isinstance(column, Number | Time):
        held = "true and false" if isinstance(column, Boolean) else "labels"
        return "classification", f"the target holds {held}"
    values, _ = column.read(cells)
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    count = len(distinct)
    if count <= 2:
        return "classification", "the target has two values"
    if isinstance(column, Time):
        return "regression", "the target holds times, which are predicted in hours"
    if (distinct % 1).any():
        return "regression", "the target holds numbers with fractions"
    rows_each = 2 if count <= _FEW_CLASSES else 10
    if count <= _MANY_CLASSES and rows_each * count <= len(values):
        return "classification", f"the target has only {count} different whole numbers"
    return "regression", f"the target has {count:,} different numbers"


def _check_finite(cells: Cells, values: np.ndarray) -> None:
    if len(rows := np.flatnonzero(np.abs(values) > HUGE)):
        raise AutostackError(
            f"The target {cells.name!r} is infinite or too large in row {rows[0] + 1:,} "
            f"({values[rows[0]]:g}). Correct it, or leave it empty."
        )


def _check_classes(name: str, classes: np.ndarray, rows: int) -> None:
    count = len(classes)
    if count == 0:
        raise AutostackError(f"The target {name!r} has no values.")
    if count == 1:
        raise AutostackError(f"The target {name!r} has only one class, {shown([str(classes[0])])}.")
    fractions = classes.dtype.kind == "f" and (classes % 1).any()
    if 2 * count > rows and fractions:
        raise AutostackError(f"Unknown label type: {name!r} is continuous. Use regression for it.")
    if count > limits.MAX_CLASSES or (count > 20 and count > 0.9 * rows):
        raise AutostackError(
            f"The target {name!r} has {count:,} classes in {rows:,} rows, such as "
            f"{shown(map(str, classes[:3]))}. Classes have to repeat, and the limit is "
            f"{limits.MAX_CLASSES:,}. For numbers, use --task regression."
        )
