"""Deciding what kind of column some cells are."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError, did_you_mean
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import Boolean, Category, Column, Date, Number, Text, Time
from autostack.table.parsing.dates import parse_moment, parse_time
from autostack.table.parsing.numerals import GAPS, is_currency, parse_number
from autostack.table.parsing.words import words_in

KINDS = ("number", "category", "boolean", "date", "time", "text")

_SAMPLE = 200  # cells that are enough to rule a kind out
_STRAY_SHARE = 0.05  # of cells that may be something else in a column of numbers or dates
_FEW_VALUES = 12  # up to here, 1, 2, 3 and "4+" are levels rather than numbers and a stray


def infer_column(cells: Cells, declared: str | None = None) -> Column:
    """The kind of `cells`. `declared` is the user's word for it, such as "date:%d/%m/%Y"."""
    if declared is not None:
        return _declared(cells, declared)
    kind = cells.array.type
    if pa.types.is_boolean(kind):
        return Boolean()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _with_time(Date(), cells)
    if pa.types.is_temporal(kind):
        return Time()
    if cells.categorical:
        return Category.of(cells)
    return Number() if cells.is_numeric else _from_text(cells)


def number_format(cells: Cells) -> Number:
    """How these cells write their numbers, if they are numbers."""
    if not cells.is_text:
        return Number()
    units = Counter(parsed[1] for text in _sample(cells) if (parsed := parse_number(text)))
    named = [unit for unit, _ in units.most_common() if unit]
    # Among bare numbers, "5 k" or "3 ft" is not known to be on their scale.
    unit = named[0] if named and (is_currency(named[0]) or not units[""]) else ""
    file = cells.spelling
    # Semicolons are what spreadsheets use where the comma is the decimal mark.
    usual = file.usual_decimal or (None if file.separator == ";" else ".")
    decimal = file.decimal.get(cells.name, usual)
    return Number(
        decimal=None if decimal == "?" else decimal,
        unit=unit,
        separator=file.separator,
        usual_decimal=file.usual_decimal,
    )


def _from_text(cells: Cells) -> Column:
    sample = _sample(cells)
    if {text.casefold() for text in sample} <= {"true", "false"} and sample:
        texts = {text.casefold() for text in cells.distinct[0]}
        if texts - GAPS <= {"true", "false"}:
            return Boolean()
    guess: Number | Date | Time | None = None
    if not _mostly_not(parse_number, sample):
        guess = None if _has_codes(cells) else number_format(cells)
    elif not _mostly_not(parse_time, sample):
        guess = Time()
    elif not _mostly_not(lambda text: parse_moment(text, day_first=True), sample):
        guess = _date_format(cells)
    if guess is not None:
        values, refused = guess.read(cells)
        strays = 0 if refused is None else int(refused.sum())
        if not strays or _are_strays(strays, values, guess):
            guess = replace(guess, lenient=strays > 0)
            return _with_time(guess, cells) if isinstance(guess, Date) else guess
    return Text() if _is_free_text(cells, sample) else Category.of(cells)


def _sample(cells: Cells) -> list[str]:
    """Some cells that are not gaps, from all over the column."""
    filled = cells.array.drop_null()
    spread = filled[:: max(1, len(filled) // _SAMPLE)]
    for source in (replace(cells, array=spread), cells):
        texts = (text for text in source.distinct[0] if text.casefold() not in GAPS)
        if sample := list(islice(texts, _SAMPLE)):
            return sample
    return []


def _mostly_not(parse: Callable[[str], object], sample: list[str]) -> bool:
    sample = sample[:: 1 + len(sample) // 40]
    return 2 * sum(parse(text) is None for text in sample) > len(sample)


def _has_codes(cells: Cells) -> bool:
    """Digits that a number would not keep: leading zeros, or more than an integer holds."""
    return bool(pc.any(pc.match_substring_regex(cells.array, r"^\s*(0\d+|\d{21,})\s*$")).as_py())


def _are_strays(strays: int, values: np.ndarray, guess: Column) -> bool:
    read = values[~np.isnan(values)]
    levels = isinstance(guess, Number) and len(np.unique(read)) <= _FEW_VALUES
    return not levels and strays <= max(1, _STRAY_SHARE * (strays + len(read)))


def _date_format(cells: Cells, pattern: str = "") -> Date:
    usual = cells.spelling.usual_date_order
    order = cells.spelling.date_order.get(cells.name, usual)
    if re.match(r"%[dm]\W%[dm]\W%[yY]", pattern):
        order = "day" if pattern.startswith("%d") else "month"
    return Date(None if order == "?" else order, usual, pattern or None)


def _with_time(date: Date, cells: Cells) -> Date:
    seconds, _ = date.read(cells)
    return replace(date, has_time=bool((seconds % 86400 > 0).any()))


def _is_free_text(cells: Cells, sample: list[str]) -> bool:
    """Phrases that seldom repeat. Codes such as A-17-x have parts, but no spaces."""
    texts, _ = cells.distinct
    phrases = [t for t in sample if (" " in t or not t.isascii()) and any(map(str.isalpha, t))]
    length = sum(len(words_in(text)) for text in phrases) / max(1, len(sample))
    distinct, filled = len(texts) - 1, len(cells) - cells.array.null_count
    if distinct > filled / 2:
        return length >= 4 or (length >= 1.8 and distinct > 20)
    return length >= 5 and distinct > 50


def _declared(cells: Cells, declared: str) -> Column:
    kind, _, option = str(declared).partition(":")
    kind = kind.strip().casefold()
    if kind not in KINDS:
        hint = did_you_mean(kind, KINDS)
        raise AutostackError(f"Unknown type {kind!r} for column {cells.name!r}. {hint}")
    if kind == "date":
        _check_pattern(option)
        return _with_time(replace(_date_format(cells, option), lenient=True), cells)
    if kind == "number" and option in (".", ","):
        return replace(number_format(cells), decimal=option, lenient=True)
    if option:
        raise AutostackError(
            f"Unknown format {declared!r} for column {cells.name!r}. The formats are "
            "'number:.', 'number:,' and dates such as 'date:%d/%m/%Y'."
        )
    if kind == "number":
        return replace(number_format(cells), lenient=True)
    if kind == "category":
        return Category.of(cells)
    return Boolean() if kind == "boolean" else Time(lenient=True) if kind == "time" else Text()


def _check_pattern(pattern: str) -> None:
    try:
        datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error):
        raise AutostackError(f"{pattern!r} is not a date format such as '%d/%m/%Y'.") from None
