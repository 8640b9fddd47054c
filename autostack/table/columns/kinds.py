"""Booleans and categories, and how the kind of any column is told from its cells.

Each kind remembers how its column was written in training, and reads later cells to match. Kinds
are stored as data, so their fields are plain values, and a new field needs a default under which
stored columns are read as they were.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError, did_you_mean
from autostack.table.columns.cells import Cells
from autostack.table.columns.dates import Date, Time, parse_moment, parse_time
from autostack.table.columns.numbers import Number
from autostack.table.columns.numerals import parse_number
from autostack.table.columns.quantity import Quantity, Reading
from autostack.table.columns.spelling import ADDRESS, MISSING
from autostack.table.columns.text import DEFAULT_MODEL, Text, split_words

KINDS = ("number", "category", "boolean", "date", "time", "text", "embedded")
TRUTH = dict.fromkeys(MISSING, np.nan)
TRUTH |= dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1.0)
TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0.0)

# The levels that `pandas.read_csv` turns into NaN.
_LOST_BY_PANDAS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
_MANY_LEVELS = 30  # up to here, each level is learned well enough without its words
_TRIED = 40  # distinct cells that are enough to rule a kind out
_COMMONEST = 12  # cells that are always among those tried
_FEW_VALUES = 5  # up to here, 1, 2, 3 and 4+ are levels rather than numbers and a remark
_MANY_VALUES = 50  # beyond this, numbers lose much by becoming levels
_FEW_REMARKS = 3  # beyond the commonest few, remarks are the names in a code
_MINORITY = 0.2  # the share of a column that may be unreadable, if it has many values
_STRAYS = 0.02  # the share of a column that may be slips of the pen


@dataclass(frozen=True)
class Boolean:
    """A column of true and false, as 1 and 0."""

    kind: ClassVar[str] = "boolean"
    had_missing: bool = False  # in training, which only a `reversible` encoder notes

    def read(self, cells: Cells) -> Reading:
        """Return 1, 0 or NaN for each row, and the mask of the rows that hold something else."""
        return cells.parse(lambda text: TRUTH.get(text.casefold()))


@dataclass(frozen=True, eq=False)
class Category:
    """A column of levels, as their codes. Levels that differ only in case stay apart.

    Attributes
    ----------
    codes : dict
        The position of each level among the sorted levels.
    loose_codes : dict
        The same by `loosely`, where only one level fits, so that a later 1234 is the level 01234.
    null_code : int or None
        The code of a level such as "NA" that pandas would have read as a missing value.
    worded : bool
        Whether the levels are many phrases that share words, which are then counted too.
    symbols : bool
        How those words are split, as in `Text`.
    categorical : bool
        Whether the column had a categorical type.
    """

    kind: ClassVar[str] = "category"
    codes: dict[str, int]
    loose_codes: dict[str, int] = field(default_factory=dict)
    null_code: int | None = None
    worded: bool = False
    symbols: bool = False
    categorical: bool = False

    @classmethod
    def of(cls, cells: Cells) -> "Category":
        """Learn the levels of a column."""
        levels = sorted({level_of(text) for text in cells.distinct[0]} - {""})
        codes = {level: code for code, level in enumerate(levels)}
        loose = [loosely(level) for level in levels]
        claims = Counter(loose)
        loose_codes = {key: code for code, key in enumerate(loose) if claims[key] == 1}
        lost = _LOST_BY_PANDAS & codes.keys()
        null_code = None
        if len(lost) == 1 and not cells.array.null_count:
            null_code = codes[lost.pop()]
        worded = _share_words(levels)
        return cls(codes, loose_codes, null_code, worded, True, cells.categorical)

    def read(self, cells: Cells) -> Reading:
        """Return the code of each row, or NaN, and the mask of the rows with an unseen level."""
        values, unseen = cells.parse(self._code)
        if self.null_code is not None and not cells.spelling.untyped:
            values[cells.array.is_null().to_numpy(zero_copy_only=False)] = self.null_code
        return values, unseen

    def _code(self, text: str) -> float | None:
        """Return the code of one cell, NaN if it is empty, or None if it is unseen."""
        if not text:
            return np.nan
        if text in self.codes:
            return self.codes[text]
        return self.codes.get(level_of(text), self.loose_codes.get(loosely(text)))


Column = Number | Boolean | Time | Date | Category | Text


def level_of(text: str) -> str:
    """Return the level of a cell. 7 and 7.0 are one, as pandas writes 7.0 beside a NaN."""
    if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text):
        return text[:-2]
    return text


def loosely(text: str) -> str:
    """Return what a spreadsheet or a typist leaves of a level: 01234 is 1234, and Pro. is pro."""
    if re.fullmatch(r"[+-]?\d+([.,]\d+)?", text):
        whole, _, fraction = text.replace(",", ".").partition(".")
        return f"{whole.lstrip('+0') or 0}.{fraction.rstrip('0')}"
    return text.casefold().rstrip(".")


def _share_words(levels: list[str]) -> bool:
    """Tell whether there are many levels and a third of them share words, as job titles do."""
    if len(levels) <= _MANY_LEVELS:
        return False
    phrases = []
    for level in levels[:: 1 + len(levels) // 1000]:
        words = split_words(re.sub(r"[\d_]", " ", level))
        phrases.append([word for word in words if len(word) > 1 or not word.isascii()])
    uses = Counter(word for words in phrases for word in set(words))
    shared = {word for word, count in uses.items() if 1 < count < len(phrases)}
    sharing = sum(len(words) > 1 and not shared.isdisjoint(words) for words in phrases)
    return sharing > len(phrases) / 3


def infer_column(cells: Cells, declared: str | None = None) -> Column:
    """Return the kind of a training column, fitted to how it is written.

    A typed column keeps its type. Text is tried as numbers, booleans, times and dates, and is
    otherwise free text or a category. `declared` is the user's word, such as "date:%d/%m/%Y".
    """
    if declared is not None:
        return _declared_column(cells, declared)
    kind = cells.array.type
    if pa.types.is_boolean(kind):
        return Boolean()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Date.of(cells)
    if pa.types.is_temporal(kind):
        return Time()
    if cells.categorical:
        return Category.of(cells)
    if cells.is_numeric:
        return Number.of(cells)
    return _infer_from_text(cells)


def _infer_from_text(cells: Cells) -> Column:
    """Return the kind of a column of strings."""
    column: Number | Date | Time | None = _as_number(cells)
    if column is None:
        if _are_booleans(cells.sample) and _are_booleans(cells.distinct[0]):
            return Boolean()
        if _mostly(parse_time, cells):
            column = Time.of(cells)
        elif _mostly(parse_moment, cells) and not all(map(_is_season, cells.sample)):
            column = Date.of(cells)
    if column is not None:
        values, irregular = column.read(cells)
        if not irregular.any():
            return column
        if _are_quantities(column, cells, values, irregular):
            return column.with_remarks(cells, irregular)
    return Text(symbols=True) if _is_free_text(cells) else Category.of(cells)


def _are_booleans(texts: Iterable[str]) -> bool:
    """Tell whether every cell that is not missing says true or false."""
    return {text.casefold() for text in texts} - MISSING <= {"true", "false"}


def _is_season(text: str) -> bool:
    """Tell whether a cell names two years in a row, like 2005-06, which is then not June 2005."""
    years = re.fullmatch(r"(\d{4})-(\d\d)", text)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def _mostly(parse: Callable[[str], object], cells: Cells) -> bool:
    """Tell whether half the rows of a column's sample parse, or half its distinct cells."""
    sample = sorted(cells.sample.items(), key=lambda item: -item[1])
    tried = sample[:_COMMONEST] + sample[_COMMONEST :: 1 + len(sample) // _TRIED]
    parsed = [count for text, count in tried if parse(text) is not None]
    return 2 * len(parsed) >= len(tried) or 2 * sum(parsed) > sum(count for _, count in tried)


def holds_numbers(cells: Cells) -> bool:
    """Tell whether a column is mostly numbers, and not codes or labels that look like them."""
    return cells.is_numeric or (cells.is_text and _as_number(cells) is not None)


def _as_number(cells: Cells) -> Number | None:
    """Return text as a column of numbers, unless it is not mostly numbers or too many are in doubt.

    A few different values lose nothing as levels, so only stray cells may be in doubt among them.
    """
    if cells.floats is not None:
        return None if _has_codes(cells) else Number.of(cells)
    if not _mostly(parse_number, cells) or _mostly(re.compile(ADDRESS).match, cells):
        return None
    number, sample = Number.of(cells), cells.sample
    in_doubt = sum(count for text, count in sample.items() if number.is_in_doubt(text))
    allowed = _MINORITY if len(sample) > _MANY_VALUES else _STRAYS
    if in_doubt > allowed * sum(sample.values()) or _has_codes(cells):
        return None
    return number


def _has_codes(cells: Cells) -> bool:
    """Tell whether cells have digits that a number would lose: leading zeros, or more than 20.

    A lone 0450 among many amounts of all lengths is a slip, and makes no column of codes.
    """
    codes = cells.containing(r"^\s*(0\d+|\d{21,})\s*$")
    if not codes:
        return False
    lengths = Counter(map(len, cells.sample))
    have_one_length = lengths[len(codes.distinct[0][0])] > 0.95 * lengths.total()
    return have_one_length or len(cells.sample) <= _TRIED or len(codes) > 1 + len(cells) // 200


def _are_quantities(
    column: Quantity, cells: Cells, values: np.ndarray, irregular: np.ndarray
) -> bool:
    """Tell whether a column with irregular cells is better read as values than as levels.

    Few of its unread cells may have digits, as the code A/517 has, or the titre 1:160 beside 1:20.
    Numbers also need many values, and few ways to qualify a value.
    """
    valued = ~np.isnan(values)
    n_values = len(np.unique(values[valued]))
    n_codes = len(cells.where(irregular & ~valued).containing(r"\d").distinct[0]) - 1
    if not isinstance(column, Number):
        return n_values > _MANY_VALUES or n_codes <= _MINORITY * n_values
    is_measured = column.unit == "%" or bool(column.unit and column.scale)  # unlike 1st or 4WD
    if n_codes > _MINORITY * n_values or (n_values <= _FEW_VALUES and not is_measured):
        return False
    qualified = cells.where(irregular & valued)
    remarks: Counter[str] = Counter()
    for text, count in zip(qualified.distinct[0], qualified.counts(), strict=True):
        remarks[column.remark_in(text)] += count
    unusual = sum(count for _, count in remarks.most_common()[_FEW_REMARKS:])
    return bool(unusual < _MINORITY * valued.sum())


def _is_free_text(cells: Cells) -> bool:
    """Tell whether cells are phrases that seldom repeat. The longer they are, the more they may.

    Codes such as A-17-x have parts but no spaces, and are no phrases.
    """
    n_words = 0
    for text in cells.sample:
        if (" " in text or not text.isascii()) and any(map(str.isalpha, text)):
            n_words += sum(word[0].isalnum() for word in split_words(text))
    length = n_words / max(1, len(cells.sample))
    distinct, filled = len(cells.distinct[0]) - 1, len(cells) - cells.array.null_count
    if distinct > filled / 2:
        return length >= 4 or (length >= 1.8 and distinct > 20)
    return length >= 5 and distinct > 50


def _declared_column(cells: Cells, declared: str) -> Column:
    """Return the kind that the user declared, and refuse it if most cells do not fit."""
    kind, _, option = str(declared).partition(":")
    kind = kind.strip().casefold()
    if kind not in KINDS:
        hint = did_you_mean(kind, KINDS)
        raise AutostackError(f"Unknown type {kind!r} for column {cells.name!r}. {hint}")
    is_decimal_mark = kind == "number" and option in (".", ",")
    if option and kind not in ("date", "embedded") and not is_decimal_mark:
        raise AutostackError(
            f"Unknown format {declared!r} for column {cells.name!r}. The formats are "
            "'number:.', 'number:,' and dates such as 'date:%d/%m/%Y'."
        )
    column: Number | Date | Time | Boolean
    match kind:
        case "category":
            return Category.of(cells)
        case "text":
            return Text(symbols=True)
        case "embedded":
            return Text.embedded_by(option or DEFAULT_MODEL)
        case "boolean":
            column = Boolean()
        case "date":
            column = Date.of(cells, option)
        case "number":
            column = Number.of(cells, option, declared=True)
        case _:
            column = Time.of(cells)
    values, irregular = column.read(cells)
    if (irregular & np.isnan(values)).sum() > np.isfinite(values).sum():
        examples = cells.examples(irregular)
        raise AutostackError(f"Column {cells.name!r} should hold {kind}s, but has {examples}.")
    if isinstance(column, Boolean):
        return column
    return replace(column.with_remarks(cells, irregular), lenient=True)
