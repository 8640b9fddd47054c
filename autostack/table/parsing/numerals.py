"""Numbers as people write them: 1,234.5 or 1.234,5, (12), 25%, $3M, <0.35 or 2h 50m."""

import math
import re
from typing import NamedTuple

from autostack.table.parsing import units

# What programs and spreadsheets write for "no value". Only a gap among numbers, dates or booleans.
NOT_AVAILABLE = frozenset(
    {"na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "?", "\\n", "#n/a", "#na", "#nv"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
GAPS = NOT_AVAILABLE | {"", "none", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}

# The only spelling that the decimal mark has to settle: 1,234 or 1.234.
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"
# 192.168.100.200 has no thousands.
ADDRESS = r"{0}(?:\.{0}){{3}}".format(r"(?:1?[1-9]?\d|10\d|2[0-4]\d|25[0-5])")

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
_UNIT = (
    rf"%|°[CF]?|/(?:5|100?)|(?:(?<= ){_LETTER}|/?{_LETTER}{{2,12}}|[{units.LETTERS}x])"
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
_SHORTHANDS = {r"('\s?\d+)(?:'')?$": r'\1"', r"(\dh ?\d\d)$": r"\1m", r"^PT(?=\d)": "0h "}
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{group}' ])(?:\d{{2,3}}\1)*\d{{3}})(?:[{mark}]\d+)?")
    for mark, group in (".,", ",.")
}
_NOT_KEPT = {mark: re.compile(rf"[^\d{mark}]") for mark in ".,"}
_FIGURES = re.compile(r"[\d.,]+")  # in a note, which would make each a remark of its own
_LONGEST = 400  # characters
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


class Ambiguous(Exception):
    """A cell, the only argument, can be read in two ways, and nothing says which."""


class Numeral(NamedTuple):
    """A cell that states a quantity."""

    value: float  # of 25%, 0.25
    unit: str = ""
    currency: str = ""
    remark: str = ""  # what qualifies the value: the < of <0.35, or the + of 10+
    rest: tuple[tuple[float, str], ...] = ()  # further values with units: the 50m of 2h 50m

    @property
    def terms(self) -> tuple[tuple[float, str], ...]:
        return (self.value, self.unit), *self.rest


def parse_number(text: str, decimal: str | None = ".") -> Numeral | None:
    """What a cell states, or None if it is no number. A gap is NaN.

    `decimal` settles 1,234 and 1.234; every other spelling can be read in only one way.
    """
    if _PLAIN.fullmatch(text) and (decimal == "." or not _AMBIGUOUS.fullmatch(text.lstrip("+-"))):
        return Numeral(float(text))
    if text.casefold() in GAPS:
        return Numeral(math.nan)
    if len(text) > _LONGEST:
        return None
    text = text if text.isascii() else _retyped(text)
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return Numeral(0.0, currency=zero[1] or zero[2])
    if bracketed := _BRACKETED.fullmatch(text):
        text = "-" + "".join(bracketed.groups()).strip().removeprefix("-")
    parts = _DECORATED.fullmatch("1x" + text if text.startswith("10^") else text)
    return (parts and _decorated(parts, decimal)) or _compound(text)


def is_number(text: str) -> bool:
    return text.casefold() not in GAPS and parse_number(text) is not None


def _retyped(text: str) -> str:
    """With a keyboard's signs, and 1½ as 1.5."""

    def decimal(parts: re.Match[str]) -> str:
        return f"{int(parts[1] or 0) + int(parts[2]) / int(parts[3]):.6f}"

    return _FRACTION.sub(decimal, text.translate(_TYPOGRAPHY))


def _decorated(parts: re.Match[str], decimal: str | None) -> Numeral | None:
    digits, unit = parts["digits"], parts["unit"] or ""
    mark = next((mark for mark in ".," if _DIGITS[mark].fullmatch(digits)), None)
    if mark is None:
        return None
    if _AMBIGUOUS.fullmatch(digits):
        mark = digits[-4] if parts["exponent"] else decimal
        if mark is None:
            raise Ambiguous(parts.string)
    exponent = int(parts["exponent"] or 0) - 2 * (unit == "%")
    value = float(_NOT_KEPT[mark].sub("", digits).replace(",", ".") + f"e{exponent}")
    if "-" in (parts["sign"], parts["late_sign"], parts["last_sign"]):
        value = -value
    currency = (parts["before"] or parts["after"] or "").rstrip(".")
    remark = (parts["bound"] or "") + parts["plus"] + _FIGURES.sub("", parts["note"] or "")
    if currency and unit in ("m", "b"):  # money is not in metres
        unit = unit.upper()
    return Numeral(value, unit, currency, remark.casefold())


def _compound(text: str) -> Numeral | None:
    """Several terms on one scale, as in 2h 50m or 5'11"."""
    for short, full in _SHORTHANDS.items():
        text = re.sub(short, full, text)
    if not _TERMS.fullmatch(text):
        return None
    terms = [(float(value), unit) for value, unit in _TERM.findall(text)]
    for scale in ("time", "length", "mass"):
        if all(units.factor(scale, unit) for _, unit in terms):
            return Numeral(*terms[0], rest=tuple(terms[1:]))
    return None
