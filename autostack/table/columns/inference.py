"""Deciding what kind of column some cells are."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError, did_you_mean
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import Boolean, Category, Column, Text
from autostack.table.columns.moments import Date, Time
from autostack.table.columns.numbers import Number
from autostack.table.parsing.dates import parse_moment, parse_time
from autostack.table.parsing.embedding import DEFAULT_MODEL
from autostack.table.parsing.numerals import ADDRESS, GAPS, parse_number
from autostack.table.parsing.words import words_in

KINDS = ("number", "category", "boolean", "date", "time", "text", "embedded")

_TRIED = 40  # distinct cells that are enough to rule a kind out
_COMMONEST = 12  # cells that are always among them
_FEW_VALUES = 5  # up to here, 1, 2, 3 and "4+" are levels rather than numbers and a remark
_MANY_CODES = 50
_FEW_REMARKS = 3  # beyond the commonest few, the Main of "12 Main" is no unit
_FEW_LABELS = 20
_LABEL = re.compile(r"\d{1,3}X*[A-Z]")  # a tenor of 3M, a size of 34B or 2XL, a race of 5K


def infer_column(cells: Cells, declared: str | None = None) -> Column:
    """The kind of `cells`. `declared` is the user's word for it, such as "date:%d/%m/%Y"."""
    if declared is not None:
        return _declared(cells, declared)
    kind = cells.array.type
    if pa.types.is_boolean(kind):
        return Boolean()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Date.of(cells)
    if pa.types.is_temporal(kind):
        return Time()
    if cells.categorical:
        return Category.of(cells)
    return Number.of(cells) if cells.is_numeric else _from_text(cells)


def _from_text(cells: Cells) -> Column:
    guess: Number | Date | Time | None = None
    if holds_numbers(cells):
        guess = Number.of(cells)
    elif _are_booleans(cells.sample) and _are_booleans(cells.distinct[0]):
        return Boolean()
    elif _mostly(parse_time, cells):
        guess = Time.of(cells)
    elif _mostly(lambda text: parse_moment(text, day_first=True), cells):
        guess = Date.of(cells)
    if guess is not None:
        values, odd = guess.read(cells)
        if odd is None or not odd.any():
            return guess
        if not isinstance(guess, Number) or _are_quantities(guess, cells, values, odd):
            return guess.with_remarks(cells, odd)
    return Text() if _is_free_text(cells) else Category.of(cells)


def _are_booleans(texts: Iterable[str]) -> bool:
    return {text.casefold() for text in texts} - GAPS <= {"true", "false"}


def holds_numbers(cells: Cells) -> bool:
    """Whether text is mostly numbers, and not codes that look like them."""
    is_plain = cells.is_text and cells.floats is not None
    is_written = is_plain or (_mostly(parse_number, cells) and not _are_labels(cells))
    return is_written and not _has_codes(cells)


def _mostly(parse: Callable[[str], object], cells: Cells) -> bool:
    """Whether half the rows parse, or half the distinct cells."""
    sample = sorted(cells.sample.items(), key=lambda item: -item[1])
    tried = sample[:_COMMONEST] + sample[_COMMONEST :: 1 + len(sample) // _TRIED]
    parsed = [count for text, count in tried if parse(text) is not None]
    return 2 * len(parsed) >= len(tried) or 2 * sum(parsed) > sum(count for _, count in tried)


def _are_labels(cells: Cells) -> bool:
    """Network addresses, or a few repeated whole numbers with a letter. K is mostly thousands."""
    sample = cells.sample
    labels = list(filter(_LABEL.fullmatch, sample))
    few = _FEW_VALUES if any(label.endswith("K") for label in labels) else _FEW_LABELS
    are_whole = not any("." in text or "," in text for text in sample)
    if are_whole and len(sample) <= min(few, 4 * len(labels), len(cells) / 3):
        return True
    return _mostly(re.compile(ADDRESS).fullmatch, cells)


def _has_codes(cells: Cells) -> bool:
    """Digits that a number would not keep: more than an integer holds, or leading zeros.

    A lone 0450 among amounts of all lengths is a slip.
    """
    texts = pc.ascii_ltrim_whitespace(cells.array)
    lengths = pc.binary_length(texts)
    zero_first = pc.and_not(pc.starts_with(texts, "0"), pc.starts_with(texts, "0."))
    padded = pc.and_(zero_first, pc.greater(lengths, 1))
    suspects = texts.filter(pc.or_(padded, pc.greater(lengths, 20)))
    if not len(suspects):  # which spares most columns the slow pattern
        return False
    codes = suspects.filter(pc.match_substring_regex(suspects, r"^(0\d+|\d{21,})\s*$"))
    if not len(codes):
        return False
    lengths = Counter(map(len, cells.sample))
    one_length = lengths[len(codes[0].as_py())] > 0.95 * lengths.total()
    few = len(cells.sample) <= _TRIED
    return few or one_length or len(codes) > 1 + len(cells) // 200


def _are_quantities(number: Number, cells: Cells, values: np.ndarray, odd: np.ndarray) -> bool:
    """Whether there are many values, few ways to qualify them, and not many codes such as A/517."""
    valued = ~np.isnan(values)
    codes = sum(any(map(str.isdigit, text)) for text in cells.where(odd & ~valued).distinct[0])
    if codes > max(_MANY_CODES, len(cells) / 10):
        return False
    qualified = cells.where(odd & valued)
    remarks: Counter[str] = Counter()
    for text, count in zip(qualified.distinct[0][:-1], qualified.counts(), strict=False):
        remarks[number.remark_in(text)] += count
    unusual = sum(count for _, count in remarks.most_common()[_FEW_REMARKS:])
    is_measured = number.unit == "%" or (number.unit and number.scale)  # unlike 1st or 4WD
    are_levels = len(np.unique(values[valued])) <= _FEW_VALUES and not is_measured
    return not are_levels and unusual < 0.2 * valued.sum()


def _is_free_text(cells: Cells) -> bool:
    """Phrases that seldom repeat. Codes such as A-17-x have parts, but no spaces."""
    texts, sample = cells.distinct[0], cells.sample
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
    if (
        option
        and kind not in ("date", "embedded")
        and (kind != "number" or option not in (".", ","))
    ):
        raise AutostackError(
            f"Unknown format {declared!r} for column {cells.name!r}. The formats are "
            "'number:.', 'number:,' and dates such as 'date:%d/%m/%Y'."
        )
    column: Number | Date | Time
    match kind:
        case "category":
            return Category.of(cells)
        case "text":
            return Text()
        case "embedded":
            return Text.embedded_by(option or DEFAULT_MODEL)
        case "boolean":
            values, odd = Boolean().read(cells)
            if odd is not None and odd.sum() > np.isfinite(values).sum():
                raise AutostackError(
                    f"Column {cells.name!r} should hold booleans, but has {cells.examples(odd)}."
                )
            return Boolean()
        case "date":
            _check_pattern(option)
            column = Date.of(cells, option)
        case "number":
            column = Number.of(cells, option)
        case _:
            column = Time.of(cells)
    values, odd = column.read(cells)
    if odd is not None and (odd & np.isnan(values)).sum() > np.isfinite(values).sum():
        raise column.unreadable(cells, odd)
    return replace(column.with_remarks(cells, odd), lenient=True)


def _check_pattern(pattern: str) -> None:
    try:
        datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error):
        raise AutostackError(f"{pattern!r} is not a date format such as '%d/%m/%Y'.") from None
