"""The target: which task it poses, its class list, and its rows as positions or numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError, did_you_mean
from autostack.table import limits
from autostack.table.columns.cells import Cells
from autostack.table.columns.inference import infer_column, number_format
from autostack.table.columns.kinds import Boolean, Number, Time, examples, loosely, read_strictly
from autostack.table.encoder import HUGE
from autostack.table.names import shown, tidy
from autostack.table.parsing.numerals import GAPS, NOT_AVAILABLE
from autostack.table.parsing.spelling import as_text
from autostack.table.roles import as_cells
from autostack.validation.task import Task

TASKS = ("classification", "regression")


@dataclass(frozen=True, eq=False)
class Target:
    task: Task
    y: np.ndarray  # of the kept rows
    kept: np.ndarray  # mask of the rows that have a target
    number: Number  # how a numeric target was written
    merged: tuple[str, ...] = ()  # labels taken for another that differs only in letter case


def read_target(cells: Cells, task: str | None, positive: Any, declared: str | None) -> Target:
    if task not in (None, *TASKS):
        raise AutostackError(f"Unknown task {task!r}. {did_you_mean(task, TASKS)}")
    column = infer_column(cells, declared)
    number = column if isinstance(column, Number) else Number()
    if task is None:
        task, reason = _guess(cells, column)
    else:
        reason = f"{task} was asked for"
    if task == "regression":
        if positive is not None:
            raise AutostackError(
                f"--positive is for two classes, but this is regression: {reason}."
            )
        number = number if isinstance(column, Number) else number_format(cells)
        y, kept = encode_numbers(cells, number)
        if len(y) > 1 and y.min() == y.max():
            raise AutostackError(f"The target {cells.name!r} is {y[0]:g} in every row.")
        return Target(Task("regression", reason=reason), y, kept, number)
    labels, rows, merged = _labels(cells, column, literal=declared is not None)
    kept = rows >= 0
    classes, y = np.unique(labels, return_inverse=True)
    y = y[rows[kept]]
    _check_classes(cells.name, classes, len(y))
    if len(classes) == 2:
        chosen = _positive(classes, y, positive)
        return Target(Task("binary", classes, chosen, reason), y, kept, number, merged)
    if positive is not None:
        raise AutostackError(f"--positive is for two classes, but there are {len(classes)}.")
    return Target(Task("multiclass", classes, reason=reason), y, kept, number, merged)


def encode_target(values: Any, task: Task, form: Number | Time) -> tuple[np.ndarray, np.ndarray]:
    """Another table's target, encoded as in training, and the mask of its rows that have one."""
    cells = as_cells(values, "y")
    if task.classes is None:
        return encode_numbers(cells, form)
    return encode_labels(cells, task.classes)


def encode_numbers(cells: Cells, number: Number | Time) -> tuple[np.ndarray, np.ndarray]:
    values = _finite(cells, read_strictly(number, cells))
    kept = ~np.isnan(values)
    return values[kept], kept


def encode_labels(cells: Cells, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `classes` of labels in any spelling, and the mask of rows that have one."""
    exact = {as_text(label): position for position, label in enumerate(classes)}
    if cells.is_text and set(written := cells.array.to_pylist()) <= exact.keys():
        return np.array([exact[label] for label in written], dtype=int), np.ones(len(cells), bool)
    finder = _LabelFinder(classes)
    gaps = {""} if classes.dtype == object else GAPS

    def position(text: str) -> float | None:
        found = finder.find(text)
        return np.nan if found is None and text.casefold() in gaps else found

    positions, unknown = cells.parse(position)
    if unknown.any():
        raise AutostackError(
            f"The target has classes that were not in training: {examples(cells, unknown)}."
        )
    kept = ~np.isnan(positions)
    return positions[kept].astype(int), kept


class _LabelFinder:
    """Finds a class by its spelling: exactly, or else loosely where only one class fits."""

    def __init__(self, classes: np.ndarray) -> None:
        texts = [tidy(as_text(label)) for label in classes]
        self._exact = {text: position for position, text in enumerate(texts)}
        keys = [loosely(text) for text in texts]
        claims = Counter(keys)
        self._loose = {key: position for position, key in enumerate(keys) if claims[key] == 1}
        if classes.dtype == bool:
            self._loose |= {loosely("0"): 0, loosely("1"): 1}

    def find(self, text: str) -> int | None:
        return self._exact.get(text, self._loose.get(loosely(text)))


def _guess(cells: Cells, column: Any) -> tuple[str, str]:
    if not isinstance(column, Number):
        held = "true and false" if isinstance(column, Boolean) else "labels"
        return "classification", f"the target holds {held}"
    values, _ = column.read(cells)
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    count = len(distinct)
    if count <= 2:
        return "classification", "the target has two values"
    if (distinct % 1).any():
        return "regression", "the target holds numbers with fractions"
    if (count <= 10 and 2 * count <= len(values)) or (count <= 20 and 10 * count <= len(values)):
        return "classification", f"the target has only {count} different whole numbers"
    return "regression", f"the target has {count:,} different numbers"


def _finite(cells: Cells, values: np.ndarray) -> np.ndarray:
    if len(rows := np.flatnonzero(np.abs(values) > HUGE)):
        raise AutostackError(
            f"The target {cells.name!r} is infinite or too large in row {rows[0] + 1:,} "
            f"({values[rows[0]]:g}). Correct it, or leave it empty."
        )
    return values


def _labels(
    cells: Cells, column: Any, *, literal: bool
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Labels (which may repeat), each row's position among them or -1, and merged spellings."""
    if cells.is_numeric:
        _finite(cells, Number().read(cells)[0])
    if not (cells.spelling.untyped and cells.is_text):
        return *_own_labels(cells.array), ()
    texts, rows = cells.distinct
    folded = {text.casefold() for text in texts}
    if isinstance(column, Number | Boolean) and "none" not in folded:
        return *_own_labels(_typed(cells, column)), ()
    if not literal and (doubtful := [t for t in texts if t.casefold() in NOT_AVAILABLE]):
        raise AutostackError(
            f"In the target {cells.name!r}, {doubtful[0]!r} could be a class or a gap. Leave such "
            f"cells empty, or make it a class with --type {cells.name + '=category'!r}."
        )
    spellings, merged = _usual_spellings(cells, merge_case=not literal)
    return *_own_labels(pa.array(spellings, pa.string()).take(rows)), merged


def _typed(cells: Cells, column: Number | Boolean) -> pa.Array:
    """A file's labels as booleans or integers where they all are, and else as they are written."""
    if isinstance(column, Boolean):
        values, _ = column.read(cells)
        return pa.array(values == 1, mask=np.isnan(values))
    values = _finite(cells, read_strictly(column, cells))
    gaps = np.isnan(values)
    values = np.where(gaps, 0, values)
    if column.unit or (values % 1).any() or (np.abs(values) >= 2**53).any():
        return pa.array(cells.array.to_pylist(), pa.string(), mask=gaps)
    return pa.array(values.astype(np.int64), mask=gaps)


def _own_labels(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    encoded = array.dictionary_encode()
    labels = encoded.dictionary.to_numpy(zero_copy_only=False)
    usable = np.array([bool(as_text(label).strip()) for label in labels] + [False])
    positions = np.where(usable, np.cumsum(usable) - 1, -1)
    return labels[usable[:-1]], positions[encoded.indices.fill_null(-1).to_numpy()]


def _usual_spellings(cells: Cells, *, merge_case: bool) -> tuple[list[str], tuple[str, ...]]:
    """For each distinct cell, the commonest way of writing it: "Yes" among "yes" is a slip."""
    texts, _ = cells.distinct
    written = [*cells.array.drop_null().unique().to_pylist(), ""]
    keys = [t.casefold() if merge_case and (len(t) > 2 or t.lower() == "no") else t for t in texts]
    usual: dict[str, int] = {}
    for position in np.argsort(-cells.counts(), kind="stable").tolist():
        usual.setdefault(keys[position], position)
    merged = tuple(text for text, key in zip(texts, keys, strict=True) if text != texts[usual[key]])
    return [written[usual[key]] for key in keys], merged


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


def _positive(classes: np.ndarray, y: np.ndarray, wanted: Any) -> int:
    if wanted is None:
        counts = np.bincount(y)
        return int(counts[1] <= counts[0])
    position = _LabelFinder(classes).find(tidy(as_text(wanted)))
    if position is None:
        hint = did_you_mean(wanted, classes)
        raise AutostackError(f"The positive class {wanted!r} is not in the target. {hint}")
    return position
