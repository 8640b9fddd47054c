"""The target: the task that it poses, and its rows as numbers or as positions among the classes.

A row is left out only if it has no target: the cell is empty, is a word among numbers ("on
request"), or holds a number that the user has declared to mean "missing". Where a cell could be
a value or not, the table is refused, and the target's type settles it:

==========================  ===============================================================
Type                        Meaning
==========================  ===============================================================
``number``                  Every number is real, even -999. Other cells have no target.
``number:missing:-999,99``  These numbers have no target either.
``category``                Every label is a class as it is written, even NA.
``category:join``           Labels that differ in letter case or punctuation are one class.
==========================  ===============================================================
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice, did_you_mean
from autostack.formatting import count
from autostack.table import labels, limits
from autostack.table.columns import Boolean, Category, Column, Number, Time
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import holds_numbers, infer_column
from autostack.table.columns.spelling import NOT_AVAILABLE, as_text
from autostack.table.encoder import HUGE
from autostack.table.names import shown
from autostack.table.roles import as_cells
from autostack.validation.task import Task

TASKS = ("classification", "regression")

# So many whole numbers are classes if each has two rows on average, or ten rows for the larger.
_FEW_CLASSES, _MANY_CLASSES = 10, 20
# What survey tools and loggers write for "no value". A positive 99 is too often real.
_SENTINEL = re.compile(r"-9|(-9+[89]|9{3,})(\.9\d*|\.25)?|-?3276[78]|65535|-?214748364[78]")


@dataclass(frozen=True, eq=False)
class Target:
    """A target as it was read for training."""

    task: Task
    y: np.ndarray  # of the rows that have a target
    kept: np.ndarray  # the mask of those rows
    form: Number | Time  # how a numeric target was written
    detail: str  # how it was read, for people
    notices: list[Notice]


@dataclass(frozen=True)
class TargetType:
    """What the user has declared of the target, and how to ask for more."""

    name: str
    key: str  # the target's name in `types`, which differs if a column has its own name
    kind: str | None = None  # as for any column, such as "number:,"
    missing: tuple[float, ...] = ()
    join: bool = False

    @classmethod
    def parse(cls, name: str, key: str, declared: str | None) -> "TargetType":
        """Take the options that only a target has off a type such as "number:missing:-999"."""
        if declared == "category:join":
            return cls(name, key, "category", join=True)
        found = re.fullmatch(r"(number(?::[.,])?):missing:(.*)", str(declared))
        if not found:
            return cls(name, key, declared)
        try:
            return cls(name, key, found[1], tuple(map(float, found[2].split(","))))
        except ValueError:
            raise AutostackError(
                f"List numbers after 'missing:', as in 'number:missing:-999,99', not {found[2]!r}."
            ) from None

    def question(self, doubt: str, answers: dict[str, str]) -> AutostackError:
        """Return the error for a doubt. `answers` holds what each type that settles it does."""
        options = [f"--type {f'{self.key}={kind}'!r} {does}" for kind, does in answers.items()]
        example = {self.key: next(iter(answers))}
        return AutostackError(
            f"In the target {self.name!r}, {doubt}. {', and '.join(options)}. "
            f"In Python, give it as in types={example}."
        )


def number_type(missing: Iterable[float]) -> str:
    """Return the type under which these numbers mean that a row has no target."""
    return "number:missing:" + ",".join(map(as_text, missing))


def read_target(
    cells: Cells,
    declared: TargetType,
    task: str | None = None,
    positive: Any = None,
    *,
    prefer_regression: bool = False,
) -> Target:
    """Read a target for training, and guess its task unless `task` gives it.

    Labels, booleans, two values and a few repeated whole numbers are classes. Other numbers and
    times pose a regression, as do all numbers with `prefer_regression`.
    """
    if task not in (None, *TASKS):
        raise AutostackError(f"Unknown task {task!r}. {did_you_mean(task, TASKS)}")
    column, notices = _infer_kind(cells, task, declared)
    form: Number | Time = Number()
    no_value = np.zeros(len(cells), bool)
    if isinstance(column, Number | Time):
        form = replace(column, sentinels=declared.missing) if isinstance(column, Number) else column
        no_value = _checked_non_values(form, cells, declared)
        if no_value.any():
            message = (
                f"Left out {count(no_value.sum(), 'row')} in which the target {cells.name!r} "
                f"has {cells.examples(no_value)} in place of a value."
            )
            notices.append(Notice("left_out_rows", message, cells.name))
            cells = cells.without(no_value)

    if task is not None:
        reason = f"{task} was asked for"
    elif prefer_regression and isinstance(column, Number | Time):
        task, reason = "regression", "the metric is one for numbers"
    else:
        task, reason = _guess_task(cells, column)
    if task == "regression":
        target = _read_numbers(cells, form, declared, reason)
    else:
        target = _read_classes(cells, column, declared, reason, positive)
    if positive is not None and target.task.kind != "binary":
        raise AutostackError(
            f"--positive is for two classes, but this is {target.task.kind}: {reason}."
        )

    empty = int(np.sum(~target.kept & ~no_value))
    if empty:
        message = f"Left out {count(empty, 'row')} with no value in the target {cells.name!r}."
        notices.insert(0, Notice("missing_target", message, cells.name))
    return replace(target, form=form, notices=notices + target.notices)


def encode_target(
    values: Any, task: Task, form: Number | Time, *, allow_new: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Encode another table's target as in training, and return the mask of rows that have one.

    A class that training lacked is an error. With `allow_new`, each such class gets a position of
    its own from `task.n_classes` on, as long as some row has a known class.
    """
    cells = as_cells(values, "y")
    if form.lenient or (isinstance(form, Number) and form.sentinels):
        cells = cells.without(_non_values(form, cells))
    if task.classes is None:
        return _encode_numbers(cells, form)
    y, kept = labels.encode_labels(cells, task.classes)
    is_new = y >= task.n_classes
    if is_new.any() and (is_new.all() or not allow_new):
        examples = cells.where(kept).examples(is_new)
        raise AutostackError(f"The target has classes that were not in training: {examples}.")
    return y, kept


def _infer_kind(
    cells: Cells, task: str | None, declared: TargetType
) -> tuple[Column, list[Notice]]:
    """Return the target's kind. Words among numbers are classes only if classes were asked for."""
    column = infer_column(cells, declared.kind)
    if task == "regression" and not isinstance(column, Number | Time):
        column = infer_column(cells, "number")
    if declared.kind or task == "regression" or not cells.is_text or cells.categorical:
        return column, []
    if not isinstance(column, Number | Category) or not holds_numbers(cells):
        return column, []
    values, odd = Number.of(cells).read(cells)
    if not odd.any():
        return column, []
    distinct = np.unique(values[np.isfinite(values)])
    few = len(distinct) <= _MANY_CLASSES and not (distinct % 1).any()
    texts = cells.distinct[0]
    are_plain = all(labels.PLAIN_NUMBER.fullmatch(text) for text in texts if re.search(r"\d", text))
    if len(distinct) < 2 or (few and not are_plain):  # as in 1, 2 and 3+, or 5K, 10K and Half
        return Category.of(cells), []
    if task == "classification":
        message = f"Among the numbers in {cells.name!r}, took {cells.examples(odd)} for classes."
        return Category.of(cells), [Notice("unreadable", message, cells.name)]
    if few:
        raise declared.question(
            f"{cells.examples(odd)} among the numbers could be classes or missing values",
            {"category": "keeps them as classes", "number": "leaves their rows out"},
        )
    return column, []


def _guess_task(cells: Cells, column: Column) -> tuple[str, str]:
    """Return the task that a target poses, and the reason."""
    if not isinstance(column, Number | Time):
        held = "true and false" if isinstance(column, Boolean) else "labels"
        return "classification", f"the target holds {held}"
    values, _ = column.read(cells)
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    n_values = len(distinct)
    if n_values <= 2:
        return "classification", "the target has two values"
    if isinstance(column, Time):
        return "regression", "the target holds times, which are predicted in hours"
    if (distinct % 1).any():
        return "regression", "the target holds numbers with fractions"
    rows_each = 2 if n_values <= _FEW_CLASSES else 10
    if n_values <= _MANY_CLASSES and rows_each * n_values <= len(values):
        return "classification", f"the target has only {n_values} different whole numbers"
    return "regression", f"the target has {n_values:,} different numbers"


def _non_values(form: Number | Time, cells: Cells) -> np.ndarray:
    """Return the mask of the rows that hold text, or a number that stands for no value."""
    values, odd = form.read(cells)
    return odd | np.isin(values, form.sentinels if isinstance(form, Number) else ())


def _checked_non_values(form: Number | Time, cells: Cells, declared: TargetType) -> np.ndarray:
    """Return `_non_values`, unless they are nearly all rows or may hold a value, as "<5" does."""
    values, _ = form.read(cells)
    _check_finite(cells, values)
    rows = _non_values(form, cells)
    if not declared.missing and rows.sum() > 9 * np.count_nonzero(~rows & ~np.isnan(values)):
        raise form.unreadable(cells, rows)
    if not declared.kind and rows.any():
        has_digits, _ = cells.parse(lambda text: any(map(str.isdigit, text)))
        doubtful = rows & (has_digits == 1)
        if doubtful.any():
            raise declared.question(
                f"{cells.examples(doubtful)} cannot be read as the other {form.kind}s are",
                {form.kind: "leaves such rows out, if you cannot correct them"},
            )
    return rows


def _read_numbers(cells: Cells, form: Number | Time, declared: TargetType, reason: str) -> Target:
    """Read the target of a regression."""
    y, kept = _encode_numbers(cells, form)
    if len(y) > 1 and y.min() == y.max():
        raise AutostackError(f"The target {cells.name!r} is {y[0]:g} in every row.")
    suspects = [] if declared.kind else _suspected_sentinels(y)
    if suspects:
        is_suspect = np.isin(y, suspects)
        raise declared.question(
            f"{' or '.join(map(as_text, suspects))} fills {is_suspect.sum():,} rows, far from the "
            f"others ({y[~is_suspect].min():g} to {y[~is_suspect].max():g}), and may mean no value",
            {number_type(suspects): "leaves those rows out", "number": "keeps them as real"},
        )
    detail = form.describe(y.min(), y.max()) if len(y) else ""
    return Target(Task("regression", reason=reason), y, kept, form, detail, [])


def _suspected_sentinels(y: np.ndarray) -> list[float]:
    """Return the repeated numbers such as -999 and 9999 that lie far outside the other values.

    Far is more than their whole range away from them, or negative where none of them is. No other
    number is suspected, however far it lies: a loss of 500 on a loan is what a model should learn.
    """
    distinct, counts = np.unique(y, return_counts=True)
    is_code = np.zeros(len(distinct), bool)
    for end in (*range(len(distinct))[:3], *range(len(distinct))[-3:]):
        is_code[end] = bool(_SENTINEL.fullmatch(f"{distinct[end]:.10g}"))
    others = distinct[~is_code]
    if len(others) < 2:
        return []
    low, high = others[0], others[-1]
    below = distinct < (0 if low >= 0 else low - (high - low))
    above = distinct > high + (high - low)
    # 999 is no surprise as the usual value, beside other hundreds, or among prices that end in 9.
    ends_in_nine = (others % 10 >= 9) | (others % 1 >= 0.89)
    is_odd = (2 * counts < len(y)) & (distinct > 4 * high) & (ends_in_nine.mean() < 0.5)
    above &= is_odd | (distinct >= 1000)
    return distinct[is_code & (counts > 1) & (below | above)].tolist()


def _encode_numbers(cells: Cells, form: Number | Time) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of the rows that have one, and the mask of those rows."""
    values = form.read_strictly(cells)
    _check_finite(cells, values)
    kept = ~np.isnan(values)
    return values[kept], kept


def _check_finite(cells: Cells, values: np.ndarray) -> None:
    """Refuse a target with a value that is too large for the learners."""
    rows = np.flatnonzero(np.abs(values) > HUGE)
    if len(rows):
        raise AutostackError(
            f"The target {cells.name!r} is infinite or too large in row {rows[0] + 1:,} "
            f"({values[rows[0]]:g}). Correct it, or leave it empty."
        )


def _read_classes(
    cells: Cells, column: Column, declared: TargetType, reason: str, positive: Any
) -> Target:
    """Read the target of a classification."""
    name, literal = cells.name, bool(declared.kind) and not declared.join
    try:
        classes, rows, joined = labels.read_labels(
            cells, column, literal=literal, join=declared.join
        )
    except labels.LabelsDifferInCase as error:
        answers = {"category": "keeps them apart", "category:join": "makes them one class"}
        raise declared.question(str(error), answers) from None
    if cells.spelling.untyped and not declared.kind:
        for label in map(str, classes):
            if label.casefold() in NOT_AVAILABLE:
                doubt = f"{label!r} could be a class or a missing value, which should be left empty"
                raise declared.question(doubt, {"category": "makes it a class"})
    kept = rows >= 0
    y = rows[kept]
    _check_classes(name, classes, len(y))
    task = Task("multiclass", classes, reason=reason)
    if len(classes) == 2:
        task = Task("binary", classes, labels.positive_class(classes, y, positive), reason)

    notices = _about_rare_classes(name, classes, y)
    if joined:
        message = f"In the target {name!r}, took {shown(joined)} for the commoner spelling."
        notices.insert(0, Notice("similar_levels", message, name))
    return Target(task, y, kept, Number(), shown(map(str, classes), limit=4), notices)


def _check_classes(name: str, classes: np.ndarray, rows: int) -> None:
    """Refuse a target with fewer than two classes, or with classes that hardly repeat."""
    n_classes = len(classes)
    if n_classes == 0:
        raise AutostackError(f"The target {name!r} has no values.")
    if n_classes == 1:
        raise AutostackError(f"The target {name!r} has only one class, {shown([str(classes[0])])}.")
    if 2 * n_classes > rows and classes.dtype.kind == "f" and (classes % 1).any():
        raise AutostackError(f"Unknown label type: {name!r} is continuous. Use regression for it.")
    if n_classes > limits.MAX_CLASSES or (n_classes > _MANY_CLASSES and n_classes > 0.9 * rows):
        raise AutostackError(
            f"The target {name!r} has {n_classes:,} classes in {rows:,} rows, such as "
            f"{shown(map(str, classes[:3]))}. Classes have to repeat, and the limit is "
            f"{limits.MAX_CLASSES:,}. For numbers, use --task regression."
        )


def _about_rare_classes(name: str, classes: np.ndarray, y: np.ndarray) -> list[Notice]:
    """Return a notice that names the classes with too few rows, if there are any."""
    counts = np.bincount(y)
    by_size = np.argsort(counts, kind="stable")
    rare = [str(classes[at]) for at in by_size if counts[at] < labels.MIN_CLASS_ROWS]
    if not rare:
        return []
    message = f"Class {shown(rare[:1])} has only {count(counts.min(), 'row')}"
    if len(rare) > 1:
        message += f" (also under {labels.MIN_CLASS_ROWS}: {shown(rare[1:])})"
    return [Notice("rare_class", message + ", so the estimate is unreliable.", name)]
