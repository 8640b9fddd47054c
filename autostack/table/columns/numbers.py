"""Columns of numbers, with their decimal mark and unit."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.columns.quantity import Quantity, Reading
from autostack.table.parsing import units
from autostack.table.parsing.numerals import AMBIGUOUS, Ambiguous, Numeral, parse_number

_MANY_ROWS = 2000  # from here on, it pays to let Arrow read the plain cells
_LETTERED = re.compile(r"\d+[AaC]")
_SLACK = 2  # a later value may be this many times beyond those of training


class _Amounts(NamedTuple):
    """Of each row."""

    values: np.ndarray
    odd: np.ndarray
    bare: np.ndarray  # written without a unit
    percent: np.ndarray


@dataclass(frozen=True)
class Number(Quantity):
    kind: ClassVar[str] = "number"
    decimal: str | None = "."  # None if the training file did not show it
    unit: str = ""  # of the values; those of "%" are fractions
    currency: str = ""
    scale: str | None = None  # on which other units are converted
    needs_unit: bool = False  # training had several units and no bare number
    magnitudes: tuple[float, ...] = ()  # the least and greatest in training, zero aside
    sentinels: tuple[float, ...] = ()  # numbers that stand for a gap in a target
    separator: str | None = None  # of the training file
    usual_decimal: str | None = None  # likewise

    @classmethod
    def of(cls, cells: Cells, decimal: str | None = None) -> "Number":
        """How these cells write their numbers. `decimal` is the user's word for their mark."""
        number = cls(decimal=decimal or ".")
        if cells.is_text:
            file = cells.spelling
            # Semicolons are what spreadsheets use where the comma is the decimal mark.
            usual = file.usual_decimal or (None if file.separator == ";" else ".")
            decimal = decimal or file.decimal.get(cells.name, usual)
            number = cls(
                decimal=None if decimal == "?" else decimal,
                separator=file.separator,
                usual_decimal=file.usual_decimal,
            )._with_units(cells.sample if cells.floats is None else {})
        amounts = number._amounts(cells)
        if amounts.odd.any() and number.scale is None:  # the sample may have missed a rare 1.2M
            number = number._with_units(
                dict.fromkeys(cells.where(amounts.odd).sample, 1) | cells.sample
            )
            amounts = number._amounts(cells)
        sizes = np.abs(amounts.values[amounts.percent == (number.unit == "%")])
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        magnitudes = (float(sizes.min()), float(sizes.max())) if len(sizes) else ()
        return replace(number, magnitudes=magnitudes)

    def _with_units(self, sample: dict[str, int]) -> "Number":
        """With the commonest unit and currency, and the scale on which the other units lie."""
        written: Counter[str] = Counter()
        leading: Counter[str] = Counter()
        currencies: Counter[str] = Counter()
        for text, count in sample.items():
            if numeral := parse_number(text):
                leading[numeral.unit] += count
                currencies[numeral.currency] += count * bool(numeral.currency)
                written.update({unit: count for _, unit in numeral.terms})
        unit, scale = _commonest(leading), units.scale_of(written)
        # Among bare numbers, 3 ft is not known to be on their scale, nor 12B beside 12A.
        if not units.factor(scale, unit) or any(map(_LETTERED.fullmatch, sample)):
            scale = None
        elif units.factor(scale, ""):  # 1.2M is a plain number
            unit = ""
        sizes = {units.factor(scale, name) for name in written} - {None}
        return replace(
            self,
            unit=unit,
            currency=_commonest(currencies),
            scale=scale,
            needs_unit=bool(unit) and len(sizes) > 1 and not written[""],
        )

    def read(self, cells: Cells) -> Reading:
        if self.unit != "%" and not self.needs_unit and (plain := self._plain(cells)) is not None:
            return plain, None
        values, odd, bare, percent = self._amounts(cells)
        stated = np.abs(values) > 0  # zero is the same in any unit
        doubtful = stated & bare & self.needs_unit
        if self.magnitudes and (unlike := stated & (bare if self.unit == "%" else percent)).any():
            multiplier = self._multiplier(np.abs(values[unlike]))
            values = np.where(unlike, values * (multiplier or 1), values)
            doubtful |= unlike & (multiplier is None)
        return np.where(doubtful, np.nan, values), odd | doubtful

    def _multiplier(self, sizes: np.ndarray) -> float | None:
        """For cells that have lost or gained a % sign: the one reading that fits training."""
        low, high = self.magnitudes[0] / _SLACK, self.magnitudes[1] * _SLACK
        fits = {
            multiplier: (sizes * multiplier >= low) & (sizes * multiplier <= high)
            for multiplier in (1, 0.01 if self.unit == "%" else 100)
        }
        possible = [multiplier for multiplier, fit in fits.items() if fit.any()]
        return possible[0] if len(possible) == 1 else None

    def _plain(self, cells: Cells) -> np.ndarray | None:
        """The values, if all are numbers already or written as programs write them."""
        if cells.is_numeric or pa.types.is_boolean(cells.array.type):
            return np.asarray(cells.array.to_numpy(zero_copy_only=False), dtype=float)
        return cells.floats if cells.is_text and self._mark(cells) == "." else None

    def _amounts(self, cells: Cells) -> _Amounts:
        none = np.zeros(len(cells), bool)
        if (values := self._plain(cells)) is not None:
            return _Amounts(values, none, ~none, none)
        decimal = self._mark(cells)
        if _is_in_doubt(cells, decimal):
            decimal = None
        if decimal is None or len(cells) < _MANY_ROWS or not cells.is_text:
            return self._parse(cells, decimal)
        plain = pc.match_substring_regex(cells.array, rf"^-?[0-9]+([{decimal}][0-9]+)?$")
        rest = ~plain.fill_null(False).to_numpy(zero_copy_only=False)
        if rest.mean() > 0.5:
            return self._parse(cells, decimal)
        texts = pc.replace_substring(cells.without(rest).array, ",", ".")
        values = texts.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        amounts = _Amounts(values, none, ~none, none.copy())
        for whole, part in zip(amounts, self._parse(cells.where(rest), decimal), strict=True):
            whole[rest] = part
        return amounts

    def _parse(self, cells: Cells, decimal: str | None) -> _Amounts:
        try:
            read = cells.each(_amount, decimal, self.unit, self.currency, self.scale)
        except Ambiguous as cell:
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have decimals or thousands. "
                "Write numbers as 1234.5 in a file with commas, or give the search the decimal "
                f"mark, as in --type {cells.name + '=number:,'!r}."
            ) from None
        return _Amounts(*(np.array(part)[cells.distinct[1]] for part in zip(*read, strict=True)))

    def _mark(self, cells: Cells) -> str | None:
        """The column's own mark; else training's, if the file looks alike; else the file's."""
        file = cells.spelling
        if (own := file.decimal.get(cells.name, "?")) != "?":
            return own
        alike = file.separator in (None, self.separator)
        if alike and file.usual_decimal in (None, self.usual_decimal):
            return self.decimal
        return file.usual_decimal or {",": ".", ";": None}.get(file.separator or "", self.decimal)

    def remark_in(self, text: str) -> str:
        if (numeral := parse_number(text)) is None:
            return text.casefold()
        return _convert(numeral, self.unit, self.currency, self.scale)[1] or "unclear unit"

    def advice(self) -> str:
        if self.unit == "%":
            return "Write them with a % sign, as in training."
        if self.needs_unit:
            return f"Write them with a unit, such as {self.unit!r}, as in training."
        return ""

    def describe(self, low: float, high: float) -> str:
        if self.unit == "%":
            span = f"{low:.7g} to {high:.7g} (from percentages)"
        else:
            span = " ".join(filter(None, [f"{low:.7g} to {high:.7g}", self.currency, self.unit]))
        return span + (", decimal comma" if self.decimal == "," else "")


def _commonest(counts: Counter[str]) -> str:
    return max(+counts, key=counts.__getitem__, default="")


def _amount(
    text: str, decimal: str | None, unit: str, currency: str, scale: str | None
) -> tuple[float, bool, bool, bool]:
    """One cell's part of `_Amounts`."""
    if (numeral := parse_number(text, decimal)) is None:
        return math.nan, True, False, False
    value, remark = _convert(numeral, unit, currency, scale)
    return value, bool(remark), not numeral.unit, numeral.unit == "%" and unit in ("", "%")


def _convert(numeral: Numeral, unit: str, currency: str, scale: str | None) -> tuple[float, str]:
    """The value in the column's unit if it converts, and whatever else the cell says."""
    value, remarks = numeral.value, [numeral.remark]
    if currency and numeral.currency != currency:
        remarks.append(numeral.currency)
    if numeral.rest or numeral.unit not in ("", unit or "%"):
        sizes = [units.factor(scale, name) or math.nan for _, name in numeral.terms]
        base = units.factor(scale, unit) or math.nan
        converted = sum(
            v * (size / base) for (v, _), size in zip(numeral.terms, sizes, strict=True)
        )
        if not math.isnan(converted):
            value = converted
        elif numeral.rest or not units.is_form_of(unit, numeral.unit, value):
            remarks.append(units.singular(numeral.unit))
    return value, " ".join(filter(None, remarks))


def _is_in_doubt(cells: Cells, decimal: str | None) -> bool:
    """Other rows of a frame may cast doubt on a reading, but never choose another."""
    if cells.spelling.untyped or len(cells) == 1 or not cells.is_text:
        return False
    if not pc.any(pc.match_substring_regex(cells.array, AMBIGUOUS + r"(\D|$)")).as_py():
        return False
    return cells.surveyed().spelling.decimal.get(cells.name, "?") not in (decimal, "?")
