"""The kinds of column. Each remembers how it was written in training, and reads cells to match.

These objects are stored inside every model, so they hold plain Python values only.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.names import shown
from autostack.table.parsing.dates import parse_moment, parse_time
from autostack.table.parsing.numerals import GAPS, Ambiguous, is_currency, parse_number
from autostack.table.parsing.words import WIDTH

# Values, and which rows could not be read. None stands for no such rows.
Reading = tuple[np.ndarray, np.ndarray | None]

# What `pandas.read_csv` turns into NaN.
_LOST_BY_PANDAS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
_TRUTH = dict.fromkeys(GAPS, np.nan)
_TRUTH |= dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1.0)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0.0)
_MANY_LEVELS = 30
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")


@dataclass(frozen=True)
class Number:
    kind: ClassVar[str] = "number"
    decimal: str | None = "."  # None if the training file did not show it
    unit: str = ""
    lenient: bool = False  # other text is a gap, not an error
    separator: str | None = None  # of the training file
    usual_decimal: str | None = None  # likewise

    def read(self, cells: Cells) -> Reading:
        if cells.is_numeric or pa.types.is_boolean(cells.array.type):
            return np.asarray(cells.array.to_numpy(zero_copy_only=False), dtype=float), None
        decimal = self._mark(cells)
        if decimal == "." and cells.is_text:
            with suppress(pa.ArrowInvalid):
                return cells.array.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        if not cells.spelling.untyped:
            with suppress(Ambiguous):
                return cells.parse(_number_in, self.unit, None)
            # Other rows of a frame may cast doubt on a reading, but never choose another.
            if cells.surveyed().spelling.decimal.get(cells.name, "?") not in (decimal, "?"):
                decimal = None
        try:
            return cells.parse(_number_in, self.unit, decimal)
        except Ambiguous as cell:
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have decimals or thousands. "
                "Write numbers as 1234.5 in a file with commas, or give the search the decimal "
                f"mark, as in --type {cells.name + '=number:,'!r}."
            ) from None

    def _mark(self, cells: Cells) -> str | None:
        """The column's own mark; else training's, if the file looks alike; else the file's."""
        file = cells.spelling
        if (own := file.decimal.get(cells.name, "?")) != "?":
            return own
        alike = file.separator in (None, self.separator)
        if alike and file.usual_decimal in (None, self.usual_decimal):
            return self.decimal
        return file.usual_decimal or {",": ".", ";": None}.get(file.separator or "", self.decimal)


def _number_in(text: str, unit: str, decimal: str | None) -> float | None:
    if (parsed := parse_number(text, decimal)) is None:
        return None
    value, written = parsed
    return value if written in ("", unit) or (is_currency(written) and not unit) else None


@dataclass(frozen=True)
class Boolean:
    kind: ClassVar[str] = "boolean"

    def read(self, cells: Cells) -> Reading:
        return cells.parse(lambda text: _TRUTH.get(text.casefold()))


@dataclass(frozen=True)
class Time:
    """A time of day or a duration, in hours."""

    kind: ClassVar[str] = "time"
    lenient: bool = False

    def read(self, cells: Cells) -> Reading:
        if pa.types.is_duration(cells.array.type):
            return _seconds(cells.array) / 3600, None
        seconds, refused = cells.parse(parse_time)
        return seconds / 3600, refused


@dataclass(frozen=True)
class Date:
    """A moment, in seconds since 1970."""

    kind: ClassVar[str] = "date"
    order: str | None = None  # "day" or "month": which comes first in 01/02/2024
    usual_order: str | None = None  # of the training file
    pattern: str | None = None  # the user's strptime format
    has_time: bool = False
    lenient: bool = False

    def read(self, cells: Cells) -> Reading:
        if pa.types.is_timestamp(cells.array.type):
            return _seconds(cells.array), None
        if cells.is_text and not self.pattern:
            with suppress(pa.ArrowInvalid):
                return _seconds(cells.array.cast(pa.timestamp("us"))), None
        file = cells.spelling
        alike = file.usual_date_order in (None, self.usual_order)
        order = file.date_order.get(cells.name, self.order if alike else file.usual_date_order)
        # Other rows of a frame may cast doubt on a reading, but never choose another.
        if len(cells) > 1 and cells.surveyed().spelling.date_order.get(cells.name, order) != order:
            order = None
        day_first = {"day": True, "month": False}.get(order or "")
        pattern = self.pattern if self.order in (None, order) else None
        try:
            return cells.parse(parse_moment, day_first, pattern)
        except Ambiguous as cell:
            if order == "?":
                raise AutostackError(
                    f"Column {cells.name!r} has dates with the day first and dates with the month "
                    f"first, so {str(cell)!r} could be either. Write dates as 2024-01-31."
                ) from None
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have the day or the month first. "
                "Write dates as 2024-01-31, or give the search their format, as in "
                f"--type {cells.name + '=date:%d/%m/%Y'!r}."
            ) from None

    @property
    def parts(self) -> tuple[str, ...]:
        return ("date", "month", "day", "weekday", "hour")[: 4 + self.has_time]

    def expand(self, seconds: np.ndarray) -> np.ndarray:
        """One column for each of `parts`."""
        gaps = np.isnan(seconds)
        seconds = np.where(gaps, 0, seconds).round(3)
        days = (seconds // 86400).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        day = days - months.astype("datetime64[D]").astype(np.int64) + 1
        month, weekday, hour = months.astype(np.int64) % 12 + 1, (days + 3) % 7, seconds % 86400
        parts = np.column_stack([seconds / 86400, month, day, weekday, hour / 3600])
        parts[gaps] = np.nan
        return parts[:, : len(self.parts)]


@dataclass(frozen=True, eq=False)
class Category:
    kind: ClassVar[str] = "category"
    codes: dict[str, int]  # level -> position among the sorted levels
    loose_codes: dict[str, int] = field(default_factory=dict)  # where only one level fits
    null_code: int | None = None  # the level that pandas would have read as a gap
    worded: bool = False  # its levels are phrases, whose words are counted too

    @classmethod
    def of(cls, cells: Cells) -> "Category":
        texts, _ = cells.distinct
        levels = sorted({level_of(text) for text in texts} - {""})
        codes = {level: code for code, level in enumerate(levels)}
        loose = [loosely(level) for level in levels]
        claims = Counter(loose)
        lost = _LOST_BY_PANDAS & codes.keys()
        has_gaps = cells.array.null_count > 0
        return cls(
            codes,
            {key: code for code, key in enumerate(loose) if claims[key] == 1},
            codes[min(lost)] if len(lost) == 1 and not has_gaps else None,
            _share_words(levels),
        )

    def read(self, cells: Cells) -> Reading:
        values, unseen = cells.parse(self._code)
        if self.null_code is not None and not cells.spelling.untyped:
            values[cells.array.is_null().to_numpy(zero_copy_only=False)] = self.null_code
        return values, unseen

    def _code(self, text: str) -> float | None:
        if not text:
            return np.nan
        code = self.codes.get(text)
        if code is None:
            code = self.codes.get(level_of(text), self.loose_codes.get(loosely(text)))
        return code


@dataclass(frozen=True)
class Text:
    """Free text, as hashed counts of its words."""

    kind: ClassVar[str] = "text"
    width: int = WIDTH
    pairs: bool = True

    def count(self, cells: Cells) -> sparse.csr_matrix:
        return cells.words.count(self.width, pairs=self.pairs)[cells.distinct[1]]


Column = Number | Boolean | Time | Date | Category | Text


def _share_words(levels: list[str]) -> bool:
    """Whether many levels are made of the same words, as job titles are."""
    sample = levels[:: 1 + len(levels) // 1000]
    phrases = [re.findall(r"[^\W\d_]{2,}", level.casefold()) for level in sample]
    uses = Counter(word for words in phrases for word in set(words))
    telling = {word for word, count in uses.items() if 1 < count < len(sample)}
    sharing = sum(len(words) > 1 and not telling.isdisjoint(words) for words in phrases)
    return len(levels) > _MANY_LEVELS and sharing > len(sample) / 3


def level_of(text: str) -> str:
    """7 and 7.0 are one level: pandas writes the latter once a column has a gap."""
    whole = text.endswith(".0") and _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def loosely(text: str) -> str:
    """What is left of a level after a spreadsheet or a typist: 01234 is 1234, and Pro. is pro."""
    if re.fullmatch(r"[+-]?\d+([.,]\d+)?", text):
        whole, _, fraction = text.replace(",", ".").partition(".")
        return f"{whole.lstrip('+0') or 0}.{fraction.rstrip('0')}"
    return text.casefold().rstrip(".")


def read_strictly(column: Number | Date | Time, cells: Cells) -> np.ndarray:
    """The values of a column in which no cell may be unreadable."""
    values, refused = column.read(cells)
    if refused is not None and refused.any():
        raise unreadable(column.kind, cells, refused)
    return values


def unreadable(kind: str, cells: Cells, refused: np.ndarray) -> AutostackError:
    message = f"Column {cells.name!r} should hold {kind}s, but has {examples(cells, refused)}."
    if kind == "date":
        message += " Write dates as 2024-01-31."
    return AutostackError(message)


def examples(cells: Cells, chosen: np.ndarray) -> str:
    """The first few distinct cells of the chosen rows, for a message."""
    return shown(dict.fromkeys(map(cells.text_at, np.flatnonzero(chosen)[:1000])), limit=3)


def _seconds(array: pa.Array) -> np.ndarray:
    ticks = array.cast(pa.int64()).fill_null(0).to_numpy()
    whole, rest = np.divmod(ticks, _PER_SECOND[array.type.unit])
    seconds = whole + rest / _PER_SECOND[array.type.unit]
    return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, seconds)
