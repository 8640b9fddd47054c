"""Columns of numbers, with their decimal mark, currency and unit.

Some notations have a second meaning: 50- may be an age band, 4,6 two answers, and 6M six months.
Training decides from the whole column which of them are in doubt. A cell in doubt is given no
value, and is kept as written, as a level beside the numbers.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.columns.numerals import SCALES, Numeral, parse_number, singular, size_of
from autostack.table.columns.quantity import Quantity, Reading, regular
from autostack.table.columns.spelling import AMBIGUOUS, AmbiguousCell, matching

_MANY_ROWS = 2000  # from here on, it pays to let Arrow read the plain cells of a mixed column
_MANY_SIGNED = 15  # different cells such as 12-, which is more than a scale of marks has
_FEW_CELLS = 0.25  # of a column; ratings in half steps already have decimals in nearly half
_LEAST_METRES = 50  # races begin at 50m, while counts pass from thousands to 1M or 2M
# Notations with a second meaning, in a syntax that Python and Arrow share.
_NOTATIONS = {
    "sign": "\\d[-\N{MINUS SIGN}\N{EN DASH}]($|\\W)|^\\D{0,4}\\(",  # 12- and (12)
    "comma": r"^\s*\d+,\d+\s*$",
}


@dataclass(frozen=True)
class Number(Quantity):
    """A column of numbers, as it was written in training.

    Attributes
    ----------
    decimal : str or None
        The decimal mark, or None if the training file did not show it.
    unit, currency : str
        The commonest unit and currency. Values in "%" are fractions. A cell in another currency
        keeps its amount, and has that currency as its remark.
    scale : str or None
        The key of `SCALES` by which other units are converted.
    needs_unit : bool
        Whether training had several units, so that a bare number could be in any of them.
    doubts : tuple of str
        The notations that are kept as written: "sign" for 12- and (12), "comma" for 4,6,
        "percent" for a % sign that was lost or gained, and "unit" for one that does not convert.
    magnitudes : tuple of float
        The least and greatest size in training, which only the columns of stored format 3 have.
        They read a cell that lost or gained a % sign in the one way that fits this range.
    sentinels : tuple of float
        The numbers that stand for a missing value in a target.
    separator, usual_decimal : str or None
        Those of the training file, which tell whether a later file is written alike.
    """

    kind: ClassVar[str] = "number"
    decimal: str | None = "."
    unit: str = ""
    currency: str = ""
    scale: str | None = None
    needs_unit: bool = False
    doubts: tuple[str, ...] = ()
    magnitudes: tuple[float, ...] = ()
    sentinels: tuple[float, ...] = ()
    separator: str | None = None
    usual_decimal: str | None = None

    @classmethod
    def of(cls, cells: Cells, decimal: str | None = None, *, declared: bool = False) -> "Number":
        """Learn how a column writes its numbers.

        `decimal` is the user's word for the decimal mark. In a column that the user has `declared`
        to hold numbers, no sign or comma is in doubt.
        """
        if not cells.is_text:
            return cls(decimal or ".", doubts=("percent", "unit"))
        file = cells.spelling
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        usual = file.usual_decimal or (None if file.separator == ";" else ".")
        decimal = decimal or file.decimal.get(cells.name, usual)
        number = cls(
            decimal=None if decimal == "?" else decimal,
            doubts=("percent", "unit"),
            separator=file.separator,
            usual_decimal=file.usual_decimal,
        )
        if cells.floats is not None:
            return number
        number = number._with_units(cells)
        if not declared and _signs_in_doubt(cells):
            number = replace(number, doubts=(*number.doubts, "sign"))
        if not declared and _commas_in_doubt(cells):
            number = replace(number, decimal=".", doubts=(*number.doubts, "comma"))
        return number

    def _with_units(self, cells: Cells) -> "Number":
        """Return this column with its commonest unit and currency, and the scale of its units."""
        # The sample may miss a rare 1.2M, so cells with letters are looked at too, with no vote.
        sample = dict.fromkeys(cells.containing(r"\d ?\pL").sample, 0) | cells.sample
        units: Counter[str] = Counter()
        currencies: Counter[str] = Counter()
        amounts = defaultdict(list)
        for text, count in sample.items():
            if numeral := parse_number(text, self.decimal or "."):
                currencies[numeral.currency] += count * bool(numeral.currency)
                if numeral.value or numeral.unit:  # a bare zero is the same in any unit
                    units[numeral.unit] += count
                    for value, unit in numeral.terms:
                        amounts[unit].append(abs(value))
        unit, currency = _commonest(units), _commonest(currencies)
        scale = _scale_of(unit, amounts, is_money=bool(currency))
        if size_of("", scale):  # 1.2M is a plain number
            unit = ""
        sizes = {size_of(name, scale) for name in amounts} - {None}
        needs_unit = bool(unit) and len(sizes) > 1
        number = replace(self, unit=unit, currency=currency, scale=scale, needs_unit=needs_unit)
        # Where many bare numbers stand beside one unit, such as 12 and 13 kg, it was left out.
        is_optional = not unit and len(set(map(_stem, amounts))) == 2
        if is_optional and units[""] < (1 - _FEW_CELLS) * units.total():
            return replace(number, doubts=("percent",))
        return number

    def read(self, cells: Cells) -> Reading:
        """Return the value of each row in the column's unit, and the mask of irregular rows."""
        decimal = self._decimal_mark(cells)
        if self._requires_unit:
            return self._parse(cells, decimal)
        if cells.is_numeric or pa.types.is_boolean(cells.array.type):
            return regular(np.asarray(cells.array.to_numpy(zero_copy_only=False), dtype=float))
        if cells.is_text and decimal == "." and cells.floats is not None:
            return regular(cells.floats)
        if decimal is None or len(cells) < _MANY_ROWS or not cells.is_text:
            return self._parse(cells, decimal)
        fraction = "" if "comma" in self.doubts else f"([{decimal}][0-9]+)?"
        rest = ~matching(cells.array, f"^-?[0-9]+{fraction}$")
        if rest.mean() > 0.5:
            return self._parse(cells, decimal)
        plain = pc.replace_substring(cells.without(rest).array, ",", ".")
        values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        irregular = np.zeros(len(cells), bool)
        values[rest], irregular[rest] = self._parse(cells.where(rest), decimal)
        return values, irregular

    @property
    def is_plain(self) -> bool:
        """Tell whether numeric cells are encoded as they are, and in one column."""
        return not self.remarks and not self._requires_unit

    @property
    def _requires_unit(self) -> bool:
        """Tell whether a bare number is in doubt: 13.5 may be 13.5% or 1350%."""
        return self.needs_unit or self.unit == "%"

    def _parse(self, cells: Cells, decimal: str | None) -> Reading:
        """Read each distinct cell in Python, and refuse a 1,234 that `decimal` does not settle."""
        # Training learns the remarks after its first reading, whose cached result still holds.
        notation = self if self.magnitudes else replace(self, remarks=(), lenient=False)
        try:
            values, remarks = zip(*cells.each(_read_cell, decimal, notation), strict=True)
        except AmbiguousCell as cell:
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have decimals or thousands. "
                "Write numbers as 1234.5 in a file with commas, or give the search the decimal "
                f"mark, as in --type {cells.name + '=number:,'!r}."
            ) from None
        rows = cells.distinct[1]
        return np.array(values)[rows], np.array([bool(remark) for remark in remarks])[rows]

    def _decimal_mark(self, cells: Cells) -> str | None:
        """Return the mark by which to read these cells, or None if nothing settles it.

        That is the mark which the column shows in its file; else that of training, if the file is
        written alike; else the file's own. The rows of a frame are not surveyed like a file's,
        since no row's value may depend on its batch, but they can cast doubt on the mark.
        """
        if not cells.is_text:
            return "."
        file = cells.spelling
        mark: str | None = file.decimal.get(cells.name, "?")
        if mark == "?":
            has_separator = file.separator in (None, self.separator)
            if has_separator and file.usual_decimal in (None, self.usual_decimal):
                mark = self.decimal
            else:
                customary = {",": ".", ";": None}.get(file.separator or "", self.decimal)
                mark = file.usual_decimal or customary
        if file.untyped or len(cells) == 1:
            return mark
        if (mark == "." and cells.floats is not None) or not cells.containing(AMBIGUOUS):
            return mark
        shown = cells.surveyed().spelling.decimal.get(cells.name, "?")
        return mark if shown in (mark, "?") else None

    def remark_in(self, text: str) -> str:
        """Return what a cell says apart from its value, which is all of it if it has none."""
        return _read_cell(text, ".", self)[1]

    def is_in_doubt(self, text: str) -> bool:
        """Tell whether a cell that is not missing looks like a number, and yet has no value."""
        return parse_number(text) is not None and math.isnan(_read_cell(text, ".", self)[0])

    def advice(self) -> str:
        """Say which unit a bare number lacks."""
        if self._requires_unit:
            return f"Write them with a unit, such as {self.unit!r}, as in training."
        return super().advice()

    def describe(self, low: float, high: float) -> str:
        """Write a range of values with its currency and unit."""
        unit = "(from percentages)" if self.unit == "%" else self.unit
        span = " ".join(filter(None, [f"{low:.7g} to {high:.7g}", self.currency, unit]))
        return span + (", decimal comma" if self.decimal == "," else "")


def _read_cell(text: str, decimal: str | None, column: Number) -> tuple[float, str]:
    """Return a cell's value in the column's unit, and its remark, which is empty for most."""
    as_written = math.nan, text.casefold()
    numeral = parse_number(text, decimal)
    if numeral is None:
        return as_written
    if math.isnan(numeral.value):
        return math.nan, ""
    if any(re.search(_NOTATIONS[name], text) for name in column.doubts if name in _NOTATIONS):
        return as_written
    if numeral.value and column.needs_unit and not numeral.unit:  # zero is the same in any unit
        return as_written
    if numeral.value and {numeral.unit, column.unit} == {"", "%"}:
        if "percent" in column.doubts:
            return as_written
        if column.magnitudes:
            low, high = column.magnitudes
            readings = [numeral.value, numeral.value * (0.01 if column.unit else 100)]
            fitting = [value for value in readings if low / 2 <= abs(value) <= high * 2]
            if len(fitting) != 1 or "unclear unit" in column.remarks:
                return math.nan, "unclear unit"
            numeral = numeral._replace(value=fitting[0])
    remarks = [numeral.remark]
    if column.currency and numeral.currency != column.currency:
        remarks.append(numeral.currency)
    value = _converted(numeral, column)
    if value is None:
        if "unit" in column.doubts and (numeral.rest or _stem(numeral.unit) != _stem(column.unit)):
            return as_written
        value = numeral.value
        remarks.append(singular(numeral.unit))
    return value, " ".join(filter(None, remarks))


def _converted(numeral: Numeral, column: Number) -> float | None:
    """Return a numeral's value in the column's unit, or None if it does not convert."""
    if not numeral.rest and numeral.unit in ("", column.unit or "%"):
        return numeral.value
    base = size_of(column.unit, column.scale) or math.nan
    total = 0.0
    for value, unit in numeral.terms:
        total += value * ((size_of(unit, column.scale) or math.nan) / base)
    if not math.isnan(total):
        return total
    usual, written = singular(column.unit), singular(numeral.unit)
    # The singular may be shorter than the plural by more than an s: 1 child among 2 children.
    is_singular = numeral.value == 1 and len(written) > 2 and usual.startswith(written[:-1])
    if not numeral.rest and (written == usual or is_singular):
        return numeral.value
    return None


def _stem(unit: str) -> str:
    """Return one form for "day ago" and "days ago", and one for the endings of 1st to 4th."""
    return re.sub("^(st|nd|rd)\\b", "th", " ".join(map(singular, unit.split())))


def _commonest(counts: Counter[str]) -> str:
    """Return the key with the highest count above zero, or an empty string."""
    return max(+counts, key=counts.__getitem__, default="")


def _scale_of(unit: str, amounts: dict[str, list[float]], *, is_money: bool) -> str | None:
    """Return the scale on which a column's units convert, or None if there is none or it is unsure.

    `unit` is the commonest unit, and `amounts` has the sizes of the numbers written in each unit.
    Of the scales that have `unit`, the first that has most of the others is tried.
    """
    held = {
        scale: [name for name in amounts if name and size_of(name, scale)]
        for scale in SCALES
        if size_of(unit, scale)
    }
    scale = max(held, key=lambda scale: len(held[scale]), default=None)
    if scale is None or not held[scale]:
        return None
    sizes = {name: size_of(name, scale) or 0 for name in amounts}
    if scale == "count":
        is_sure = is_money or _are_multipliers(amounts, sizes)
    elif scale == "time" and amounts.keys() & {"m", "M"}:
        # These are minutes beside seconds or hours, but may be months beside weeks or years.
        is_sure = bool({1, 3600} & set(sizes.values())) and max(sizes.values()) <= 86400
    elif scale in ("overdraft", "ledger"):  # on its own, 3 cr may be credits or crores
        is_sure = len(amounts) > 1 and all(sizes.values())
    else:
        is_sure = True
    return scale if is_sure else None


def _are_multipliers(amounts: dict[str, list[float]], sizes: dict[str, float]) -> bool:
    """Tell whether letters such as K and M can only mean thousands and millions in a column.

    On its own, such a letter may be kelvins, months or bytes. Beside smaller numbers it has to
    continue their range, as 1.2M does after 900K. Neither 400m after 5K nor 2.0T after 1.6 does.
    """
    letters = amounts.keys() & {"m", "M", "B", "T", "Cr"}
    if len(amounts) == 1:
        return not letters and "K" not in amounts
    for letter in letters:
        size = sizes[letter]
        below = [max(amounts[name]) * sizes[name] for name in amounts if sizes[name] < size]
        if below and (max(below) < size / 1000 or min(amounts[letter]) >= _LEAST_METRES):
            return False
    return True


def _signs_in_doubt(cells: Cells) -> bool:
    """Tell whether the likes of 12- and (12) may be bands, marks or codes, and not negative.

    They are taken as negative if two of three things hold: they are written like money, they
    have many different values, and plain positive numbers stand beside them.
    """
    signed = cells.containing(_NOTATIONS["sign"]).sample
    if not signed:
        return False
    are_money = any(
        re.search(r"[.,]\d|[^-\d() \N{MINUS SIGN}\N{EN DASH}]", text) for text in signed
    )
    others = filter(None, map(parse_number, cells.sample.keys() - signed.keys()))
    has_positives = any(numeral.value > 0 and not numeral.remark for numeral in others)
    return are_money + has_positives + (len(signed) > _MANY_SIGNED) < 2


def _commas_in_doubt(cells: Cells) -> bool:
    """Tell whether the likes of 4,6 may be lists of codes, and not numbers with a decimal comma.

    They may if longer lists stand beside them, or if they are few and the rest of the file does
    not use decimal commas.
    """
    file = cells.spelling
    if file.decimal.get(cells.name) != ",":
        return False
    pairs = len(cells.containing(_NOTATIONS["comma"]))
    if len(cells.containing(r"^\d\d?(,\d\d?){2,}$")) > pairs / 20:  # too many to be typos
        return True
    others = {mark for name, mark in file.decimal.items() if name != cells.name}
    if "," in others or (file.separator == ";" and "." not in others):
        return False
    return 0 < pairs < _FEW_CELLS * len(cells.containing(r"^\s*\d+\s*$"))
