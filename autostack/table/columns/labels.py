"""A target's classes, each under one spelling."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError, did_you_mean
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import TRUTH, Boolean, Column, loosely
from autostack.table.columns.numbers import Number
from autostack.table.names import tidy
from autostack.table.parsing.numerals import GAPS, NOT_AVAILABLE
from autostack.table.parsing.spelling import as_text

_AFFIRMING = {"yes", "y", "true", "ja", "oui", "sí", "positive", "pos", "+ve"}
_OPPOSITES = {("t", "f"), (loosely("1"), loosely("0")), (loosely("1"), loosely("-1"))}


def read_labels(
    cells: Cells, column: Column, *, literal: bool
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Labels (which may repeat), each row's position among them or -1, and merged spellings."""
    if not cells.is_text:
        return *_own_labels(cells.array), ()
    texts, rows = cells.distinct
    if cells.spelling.untyped:
        if isinstance(column, Number | Boolean) and "none" not in map(str.casefold, texts):
            return *_own_labels(_typed(cells, column)), ()
        if not literal and (doubtful := [t for t in texts if t.casefold() in NOT_AVAILABLE]):
            raise AutostackError(
                f"In the target {cells.name!r}, {doubtful[0]!r} could be a class or a gap. Leave "
                f"such cells empty, or make it a class with --type {cells.name + '=category'!r}."
            )
    written = [*cells.array.drop_null().unique().to_pylist(), ""]
    keys = texts if literal else _keys(texts)
    usual: dict[str, str] = {}  # the commonest spelling: "Yes" among "yes" is a slip
    for position in np.argsort(-cells.counts(), kind="stable").tolist():
        usual.setdefault(keys[position], written[position])
    merged = tuple(
        text for text, key in zip(written, keys, strict=True) if key and text != usual[key]
    )
    return *_own_labels(pa.array([usual[key] for key in keys], pa.string()).take(rows)), merged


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
            f"The target has classes that were not in training: {cells.examples(unknown)}."
        )
    kept = ~np.isnan(positions)
    return positions[kept].astype(int), kept


def positive_class(classes: np.ndarray, y: np.ndarray, wanted: object) -> int:
    """The position of the wanted one of two classes; else of 1, true or yes; else of the rarer."""
    if wanted is not None:
        position = _LabelFinder(classes).find(tidy(as_text(wanted)))
        if position is None:
            hint = did_you_mean(wanted, classes)
            raise AutostackError(f"The positive class {wanted!r} is not in the target. {hint}")
        return position
    keys = [loosely(tidy(as_text(label))) for label in classes]
    for position in (1, 0):
        if keys[position] in _AFFIRMING or (keys[position], keys[1 - position]) in _OPPOSITES:
            return position
    counts = np.bincount(y)
    return int(counts[1] <= counts[0])


class _LabelFinder:
    """Finds a class by its spelling: exactly, or else loosely where only one class fits."""

    def __init__(self, classes: np.ndarray) -> None:
        texts = [tidy(as_text(label)) for label in classes]
        self._positions = []
        for key in _FORMS:
            keys = [key(text) for text in texts]
            claims = Counter(keys)
            self._positions.append({k: at for at, k in enumerate(keys) if k and claims[k] == 1})

    def find(self, text: str) -> int | None:
        found = (known.get(key(text)) for key, known in zip(_FORMS, self._positions, strict=True))
        return next((position for position in found if position is not None), None)


def _plainly(text: str) -> str:
    """One form for "Not spam", "not-spam" and "NOT_SPAM."."""
    return re.sub(r"(?<=[^\W\d_])[-_](?=[^\W\d_])", " ", text.casefold()).rstrip(".") or text


def _truth(text: str) -> str:
    """One form for yes, Y, true and 1; nothing for what is neither yes nor no."""
    return {1.0: "yes", 0.0: "no"}.get(TRUTH.get(_plainly(text), np.nan), "")


# From the strictest to the loosest.
_FORMS: tuple[Callable[[str], str], ...] = (str, loosely, _plainly, _truth)


def _keys(texts: list[str]) -> list[str]:
    """What the spellings of one class have in common.

    Short labels such as the genotypes AA and Aa stay apart, unless two classes are all there is.
    """
    for form in (_truth, _plainly):
        keys = {text: form(text) for text in texts if text}
        if all(keys.values()) and len(set(keys.values())) == 2:
            return [keys.get(text, "") for text in texts]
    short = [len(text.rstrip(".")) <= 2 and _plainly(text) not in ("no", "ok") for text in texts]
    return [(t.rstrip(".") or t) if s else _plainly(t) for t, s in zip(texts, short, strict=True)]


def _typed(cells: Cells, column: Number | Boolean) -> pa.Array:
    """A file's labels as booleans or integers where they all are, and else as they are written."""
    values, _ = column.read(cells)
    gaps = np.isnan(values)
    if isinstance(column, Boolean):
        return pa.array(values == 1, mask=gaps)
    values = np.where(gaps, 0, values)
    if column.unit or column.currency or (values % 1).any() or (np.abs(values) >= 2**53).any():
        return cells.without(gaps).array
    return pa.array(values.astype(np.int64), mask=gaps)


def _own_labels(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    encoded = array.dictionary_encode()
    labels = encoded.dictionary.to_numpy(zero_copy_only=False)
    usable = np.array([bool(as_text(label).strip()) for label in labels] + [False])
    positions = np.where(usable, np.cumsum(usable) - 1, -1)
    return labels[usable[:-1]], positions[encoded.indices.fill_null(-1).to_numpy()]
