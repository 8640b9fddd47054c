"""The classes of a target: which spellings are one class, and which class is the positive one.

Joining two classes by mistake cannot be undone, so few spellings join unasked:

- labels that differ only by spaces or a final full stop;
- yes and no (or y and n; or true and false) in any letter case;
- a stray spelling, in a few rows, of a far commoner label: "Not-Spam" among "not spam".

Other labels that differ only in letter case, such as the chords CM7 and Cm7, are refused until the
target's type settles them. "category" takes every label as written, and "category:join" joins
them. A class is named by its commonest spelling.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError, did_you_mean
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import TRUTH, Boolean, Column, loosely
from autostack.table.columns.numbers import Number
from autostack.table.columns.spelling import MISSING, as_text
from autostack.table.names import shown, tidy

MIN_CLASS_ROWS = 10  # a class with fewer rows can be neither learned nor scored reliably
_STRAY_RATIO = 10  # a stray spelling is at least this many times rarer than the usual one

_AFFIRMING = {"yes", "y", "true", "ja", "oui", "sí", "positive", "pos", "+ve"}
_OPPOSITES = {("t", "f"), (loosely("1"), loosely("0")), (loosely("1"), loosely("-1"))}
_INITIALS = ({"yes": "y", "no": "n"}, {"true": "t", "false": "f"})
_SMALL_DIGIT = re.compile("[¹²³⁰⁴-⁹₀-₉]")
PLAIN_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?\d[\d.,' ]*|\d\.\d+e\+\d+")


class LabelsDifferInCase(AutostackError):
    """Some labels could be one class or several. The target's type has to say which."""


def read_labels(
    cells: Cells, column: Column, *, literal: bool, join: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the sorted classes, each row's position among them, and the spellings that joined.

    The position is -1 in a row with no label. `column` is the kind that the cells were read as.
    With `literal` no spellings join, and with `join` all do that differ in case or punctuation.
    """
    array = cells.array
    joined: list[str] = []
    if cells.is_text and cells.spelling.untyped:
        array = _typed(cells, column)
    if not literal and array.type == cells.array.type and cells.is_text:
        array, joined = _respelled(Cells(cells.name, array), join=join)
    encoded = array.dictionary_encode()
    labels = encoded.dictionary.to_numpy(zero_copy_only=False)
    usable = np.array([bool(as_text(label).strip()) for label in labels], dtype=bool)
    positions = np.full(len(labels) + 1, -1)
    classes, positions[np.flatnonzero(usable)] = np.unique(labels[usable], return_inverse=True)
    return classes, positions[encoded.indices.fill_null(-1).to_numpy()], joined


def _typed(cells: Cells, column: Column) -> pa.Array:
    """Return a file's labels as booleans or integers if they all are, and else as written."""
    texts = cells.distinct[0]
    if not isinstance(column, Number | Boolean) or "none" in map(str.casefold, texts):
        return cells.array
    values, _ = column.read(cells)
    missing = np.isnan(values)
    if isinstance(column, Boolean):
        return pa.array(values == 1, mask=missing)
    values = np.where(missing, 0, values)
    # The mark "1-" and the price "$5" can be read as numbers, but are not those labels.
    is_plain = all(PLAIN_NUMBER.fullmatch(text) for text in texts if text.casefold() not in MISSING)
    if not is_plain or (values % 1).any() or (np.abs(values) >= 2**53).any():
        return cells.without(missing).array
    return pa.array(values.astype(np.int64), mask=missing)


def _respelled(cells: Cells, *, join: bool) -> tuple[pa.Array, list[str]]:
    """Return the cells with each class in its commonest spelling, and the other spellings."""
    texts, rows = cells.distinct
    counts = cells.counts()
    written = cells.as_written()
    # Tidy text has lost the difference between x² and x2.
    texts = [w if _SMALL_DIGIT.search(w) else text for w, text in zip(written, texts, strict=True)]
    keys = _class_keys(texts, counts.tolist(), join=join)
    usual = {"": ""}
    for position in np.argsort(-counts, kind="stable").tolist():
        usual.setdefault(keys[position], written[position])
    joined = [text for text, key in zip(written, keys, strict=True) if key and text != usual[key]]
    return pa.array([usual[key] for key in keys], pa.string()).take(rows), joined


def _class_keys(texts: list[str], counts: list[int], *, join: bool) -> list[str]:
    """Return a key for each spelling, which the spellings of one class share."""
    keys = [_without_spacing(text) for text in texts]
    folded = {key.casefold() for key in keys} - {""}
    for initials in _INITIALS:
        if {initials.get(word, word) for word in folded} == set(initials.values()):
            return [initials.get(key.casefold(), key.casefold()) for key in keys]
        if folded >= initials.keys():  # beside other classes, such as "maybe"
            keys = [key.casefold() if key.casefold() in initials else key for key in keys]

    sizes: Counter[str] = Counter()
    for key, count in zip(keys, counts, strict=True):
        sizes[key] += count
    del sizes[""]
    likeness = _yes_or_no if _are_yes_and_no(sizes) else _without_punctuation
    commonest: dict[str, str] = {}
    renamed = {"": ""}
    for key, size in sizes.most_common():
        usual = commonest.setdefault(likeness(key), key)
        is_stray = size < MIN_CLASS_ROWS and _STRAY_RATIO * size <= sizes[usual]
        renamed[key] = usual if join or is_stray else key

    spellings = dict(zip(keys, texts, strict=True))
    twins = case_twins(dict.fromkeys(filter(None, renamed.values())))
    if twins:
        listed = [f"{shown([spellings[key]])} ({sizes[key]:,})" for key in twins[:3]]
        raise LabelsDifferInCase(f"the labels {' and '.join(listed)} differ only in letter case")
    return [renamed[key] for key in keys]


def case_twins(labels: Iterable[str]) -> list[str]:
    """Return the first labels that differ only in letter case, spaces or a final full stop."""
    groups = defaultdict(list)
    for label in labels:
        groups[_without_spacing(label).casefold()].append(label)
    return next((group for group in groups.values() if len(group) > 1), [])


def encode_labels(cells: Cells, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in `classes` of another table's labels, and the rows that have one.

    A label that is no spelling of any class gets a position of its own after the last class.
    """
    exact = {as_text(label): position for position, label in enumerate(classes)}
    finder = _LabelFinder(classes)
    missing = {""} if classes.dtype == object else MISSING
    new: dict[str, int] = {}
    texts, rows = cells.distinct
    # Classes that were taken as written may differ in what tidy text lacks.
    written = cells.as_written() if cells.is_text else texts
    positions = []
    for text, original in zip(texts, written, strict=True):
        position = exact.get(original, finder.find(text))
        if position is None and text.casefold() not in missing:
            position = new.setdefault(_without_spacing(text), len(classes) + len(new))
        positions.append(-1 if position is None else position)
    y = np.array(positions)[rows]
    return y[y >= 0], y >= 0


def positive_class(classes: np.ndarray, y: np.ndarray, wanted: object) -> int:
    """Return which of two classes is positive: the wanted one; 1, true or yes; or the rarer."""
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
    """Find a known class by a label's exact spelling, or else by a form that fits only that class.

    Letter case is ignored unless it tells two of the classes apart.
    """

    def __init__(self, classes: np.ndarray) -> None:
        texts = [tidy(as_text(label)) for label in classes]
        forms: list[Callable[[str], str]] = [str, _without_spacing]
        if not case_twins(texts):
            forms += [loosely, _without_punctuation]
        if _are_yes_and_no(texts):
            forms.append(_yes_or_no)
        self._positions = {}
        for form in forms:
            keys = [form(text) for text in texts]
            uses = Counter(keys)
            self._positions[form] = {key: at for at, key in enumerate(keys) if uses[key] == 1}

    def find(self, text: str) -> int | None:
        """Return the position of the class that `text` spells, or None."""
        for form, positions in self._positions.items():
            if text and form(text) in positions:
                return positions[form(text)]
        return None


def _without_spacing(text: str) -> str:
    """Remove a final full stop, and the spaces that do not part two numbers."""
    return re.sub(r"(?<!\d) | (?!\d)|(?<=[^. ]) ?\.$", "", text)


def _without_punctuation(text: str) -> str:
    """Return one form for "Not spam", "not-spam" and "NOT_SPAM."."""
    return re.sub(r"(?<=[^\W\d_])[-_](?=[^\W\d_])", "", _without_spacing(text).casefold())


def _yes_or_no(text: str) -> str:
    """Return "yes" for yes, Y, true and 1, "no" for their opposites, and else nothing."""
    return {1.0: "yes", 0.0: "no"}.get(TRUTH.get(_without_punctuation(text), np.nan), "")


def _are_yes_and_no(labels: Iterable[str]) -> bool:
    """Tell whether the labels are spellings of yes and of no, and of nothing else."""
    return set(map(_yes_or_no, labels)) == {"yes", "no"}
