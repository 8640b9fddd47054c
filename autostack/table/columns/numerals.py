"""Single numbers as people write them, and the units that convert into each other.

The notations are 1,234.5, 1.234,5, 1 234,5, (12), 12-, 25%, $3M, 10^3, <0.35, 12 kg and 2h 50m.
This module says what one cell could mean. Whether its column bears that reading out is decided
in `numbers`. Stored encoders are read with these functions, so a cell that they parse has to
keep its result.
"""

import math
import re
from typing import NamedTuple

from autostack.table.columns.spelling import AMBIGUOUS, MISSING, AmbiguousCell


def _scale(factors: dict[str, float]) -> dict[str, float]:
    """Give each of the spellings in a key such as "m|metre" an entry of its own."""
    return {unit: factor for units, factor in factors.items() for unit in units.split("|")}


_YEAR = 365.25 * 86400
# The size of each unit on its scale. A scale with the unit "" converts to plain numbers.
SCALES = {
    "length": _scale(
        {"mm": 0.001, "cm": 0.01, "m|meter|metre": 1, "km": 1000, "mi|mile": 1609.344}
        | {'"|in|inch|inche': 0.0254, "'|ft|foot|feet": 0.3048, "yd|yard": 0.9144}
    ),
    "count": _scale(
        {"": 1, "k|K|thousand": 1e3, "lakh|lac": 1e5, "m|M|MM|mn|mio|mil|million": 1e6}
        | {"Cr|crore": 1e7, "B|bn|mrd|billion": 1e9, "T|tn|trillion": 1e12}
    ),
    "overdraft": _scale({"": 1, "dr": -1}),
    "ledger": _scale({"|dr": 1, "cr": -1}),
    "time": _scale(
        {"ms": 0.001, "s|S|sec|second": 1, "m|M|min|minute": 60, "h|H|hr|hour": 3600}
        | {"d|D|day": 86400, "w|wk|week": 7 * 86400, "mo|mth|month": _YEAR / 12}
        | {"y|Y|yr|year": _YEAR}
    ),
    "mass": _scale(
        {"\N{GREEK SMALL LETTER MU}g|mcg": 1e-6, "mg": 0.001, "g|gm|gram": 1, "kg|kilo": 1000}
        | {"t|tonne": 1e6, "oz|ounce": 28.349523125, "lb|pound": 453.59237}
    ),
    "volume": _scale({"ml|cc": 0.001, "cl": 0.01, "dl": 0.1, "l|L|liter|litre": 1}),
    "bytes": _scale({"B|byte": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}),
    "frequency": _scale({"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}),
    "power": _scale({"W": 1, "kw": 1e3, "MW": 1e6}),
}

_AMBIGUOUS = re.compile(AMBIGUOUS)
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_CURRENCY = (
    r"[A-Z]{0,2}[$¢-¥₠-₿฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|RUB"
    r"|AED|SAR|ZAR|MXN|NZD|SGD|HKD|KRW|TRY|CZK|HUF|RON|ILS|IDR|MYR|THB|PHP|VND|NGN|KES|EGP|PKR|UAH"
    r"|(?:Rs|Rp|RM|kr|zł|Kč)\.?|[円元원]"
)
_BOUND = r"[<>]=?|[≤≥~≈]|(?i:about|approx\.?|ca\.|over|under|up to|less than|more than)"
_LETTER = r"[^\W\d_]"
# A lone letter that touches the digits is a unit only if it is a known one: 12C is a seat.
_UNIT_LETTERS = "".join(unit for scale in SCALES.values() for unit in scale if len(unit) == 1)
_UNIT = (
    rf"%|°[CF]?|/(?:5|100?)|(?:(?<= ){_LETTER}|/?{_LETTER}{{2,12}}|[{_UNIT_LETTERS}x])"
    rf"(?:\.?[ /]{_LETTER}{{1,12}}){{0,2}}?[23.]?"
)
_DECORATED = re.compile(
    rf"(?:(?P<bound>{_BOUND}) ?)?(?P<sign>[+-]?) ?(?:(?P<before>{_CURRENCY}) ?)?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)"
    r"(?:(?:[eE]| ?[x\N{MULTIPLICATION SIGN}*·] ?10\^)(?P<exponent>[+-]?\d{1,3}))?"
    rf"(?:[.,/]--?|(?P<last_sign>-(?!\w)))?(?P<plus>\+?)(?: ?(?P<unit>{_UNIT}))??"
    rf"(?: ?(?P<after>{_CURRENCY}))?"
    r"(?P<note> ?[+*†‡]+|\^\d| ?\[[^\]]+\]| \([^()]+\)| ?± ?[\d.,]+)?"
)
_BRACKETED = re.compile(r"([^\d(]{0,4})\(([^()]*\d[^()]*)\)([^\d)]{0,4})")
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) ?-|- ({_CURRENCY})")
_FRACTION = re.compile(r"(?:(\d{1,9}) )?(\d)\N{FRACTION SLASH}([1-9])")
_TERM = re.compile(rf"""(\d+(?:\.\d+)?) ?({_LETTER}{{1,7}}|['"])\.?,? ?(?:and )?""")
_TERMS = re.compile(rf"(?:{_TERM.pattern}){{2,4}}")
# What 5'11, 2h30 and PT1H15M leave unsaid.
_SHORTHANDS = {r"('\s?\d+)(?:'')?$": r'\1"', r"(\dh ?\d\d)$": r"\1m", r"^PT(?=\d)": "0h "}
# By decimal mark: digits that are well grouped, and the characters that only group them.
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{group}' ])(?:\d{{2,3}}\1)*\d{{3}})(?:[{mark}]\d+)?")
    for mark, group in (".,", ",.")
}
_GROUPING = {mark: re.compile(rf"[^\d{mark}]") for mark in ".,"}
_FIGURES = re.compile(r"[\d.,]+")
_LONGEST = 400  # characters: more than the digits of any float, and a bound on backtracking
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


class Numeral(NamedTuple):
    """What a cell that holds a number states."""

    value: float  # of 25%, 0.25
    unit: str = ""
    currency: str = ""
    remark: str = ""  # what qualifies the value: the < of <0.35, or the + of 10+
    rest: tuple[tuple[float, str], ...] = ()  # further values with units: the 50m of 2h 50m

    @property
    def terms(self) -> tuple[tuple[float, str], ...]:
        """Return every value in the cell, each with its unit."""
        return (self.value, self.unit), *self.rest


def parse_number(text: str, decimal: str | None = ".") -> Numeral | None:
    """Parse a tidy cell. Return None if it is no number, and the value NaN if it is missing.

    `decimal` is the mark that settles 1,234 and 1.234, which raise `AmbiguousCell` if it is None.
    All other digits can be read in only one way.
    """
    if _PLAIN.fullmatch(text) and (decimal == "." or not _AMBIGUOUS.fullmatch(text.lstrip("+-"))):
        return Numeral(float(text))
    if text.casefold() in MISSING:
        return Numeral(math.nan)
    if len(text) > _LONGEST:
        return None
    if not text.isascii():
        text = _FRACTION.sub(_as_decimal, text.translate(_TYPOGRAPHY))
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return Numeral(0.0, currency=zero[1] or zero[2])
    if bracketed := _BRACKETED.fullmatch(text):
        text = "-" + "".join(bracketed.groups()).strip().removeprefix("-")
    return _parse_single(text, decimal) or _parse_compound(text)


def is_number(text: str) -> bool:
    """Tell whether a tidy cell holds a number, and not a missing value or other text."""
    return text.casefold() not in MISSING and parse_number(text) is not None


def _as_decimal(fraction: re.Match[str]) -> str:
    """Write a fraction such as 1½ with decimals."""
    return f"{int(fraction[1] or 0) + int(fraction[2]) / int(fraction[3]):.6f}"


def _parse_single(text: str, decimal: str | None) -> Numeral | None:
    """Parse one value with any bound, sign, currency, exponent, unit and footnote."""
    parts = _DECORATED.fullmatch("1x" + text if text.startswith("10^") else text)
    if parts is None:
        return None
    digits, unit = parts["digits"], parts["unit"] or ""
    mark = next((mark for mark in ".," if _DIGITS[mark].fullmatch(digits)), None)
    if mark is None:
        return None
    if _AMBIGUOUS.fullmatch(digits):
        mark = digits[-4] if parts["exponent"] else decimal
        if mark is None:
            raise AmbiguousCell(text)
    # A percentage is divided in its exponent, so that 7.1% is exactly the float 0.071.
    exponent = int(parts["exponent"] or 0) - 2 * (unit == "%")
    value = float(_GROUPING[mark].sub("", digits).replace(",", ".") + f"e{exponent}")
    if "-" in (parts["sign"], parts["late_sign"], parts["last_sign"]):
        value = -value
    currency = (parts["before"] or parts["after"] or "").rstrip(".")
    if currency and unit in ("m", "b"):  # money is not in metres
        unit = unit.upper()
    # The figures of a note such as "± 0.2" would make each cell a remark of its own.
    remark = (parts["bound"] or "") + parts["plus"] + _FIGURES.sub("", parts["note"] or "")
    return Numeral(value, unit, currency, remark.casefold())


def _parse_compound(text: str) -> Numeral | None:
    """Parse several terms on one scale, such as 2h 50m or 5'11"."""
    for short, full in _SHORTHANDS.items():
        text = re.sub(short, full, text)
    if not _TERMS.fullmatch(text):
        return None
    terms = [(float(value), unit) for value, unit in _TERM.findall(text)]
    for scale in ("time", "length", "mass"):
        if all(size_of(unit, scale) for _, unit in terms):
            return Numeral(*terms[0], rest=tuple(terms[1:]))
    return None


def singular(unit: str) -> str:
    """Return one form for yr, Yrs and yrs. A single letter keeps its case: m is not M."""
    unit = unit.replace(".", "")
    if len(unit) > 1:
        unit = unit.casefold()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def size_of(unit: str, scale: str | None) -> float | None:
    """Return the size of a unit on a scale, or None if it is not on that scale."""
    sizes = SCALES.get(scale or "", {})
    return sizes.get(unit) or sizes.get(singular(unit))
