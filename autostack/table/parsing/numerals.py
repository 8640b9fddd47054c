"""Numbers as people write them: 1,234.5 or 1.234,5, (12), 25%, $3 or 12 kg."""

import math
import re
import unicodedata

# What programs and spreadsheets write for "no value". Only a gap among numbers, dates or booleans.
NOT_AVAILABLE = frozenset(
    {"na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "?", "\\n", "#n/a", "#na", "#nv"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
GAPS = NOT_AVAILABLE | {"", "none", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}

# The only spelling that the decimal mark has to settle: 1,234 or 1.234.
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"

_AMBIGUOUS = re.compile(AMBIGUOUS)
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_DECORATED = re.compile(
    r"(?P<sign>[+-]?)(?P<before>[A-Z]{0,2}[$€£¥₹₩₽] ?|(?:USD|EUR|GBP|CHF) )?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<exponent>[eE][+-]?\d+)?(?P<last_sign>-?)"
    r"(?P<after> ?[%$€£¥₹₩₽]| ?°[CF]?|(?: [^\W\d_]|[^\W\d_]{2})(?:[^\W\d_]|/){0,10}[23]?)?"
)
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{group}' ])(?:\d{{2,3}}\1)*\d{{3}})(?:[{mark}]\d+)?")
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)


class Ambiguous(Exception):
    """A cell, the only argument, can be read in two ways, and nothing says which."""


def parse_number(text: str, decimal: str | None = ".") -> tuple[float, str] | None:
    """The value and unit of a cell, or None if it is no number. A gap is NaN.

    `decimal` settles 1,234 and 1.234; every other spelling can be read in only one way.
    """
    if _PLAIN.fullmatch(text) and (decimal == "." or not _AMBIGUOUS.fullmatch(text.lstrip("+-"))):
        return float(text), ""
    if text.casefold() in GAPS:
        return math.nan, ""
    bracketed = text[0] + text[-1] == "()"
    parts = _DECORATED.fullmatch((text[1:-1] if bracketed else text).translate(_TYPOGRAPHY))
    if not parts:
        return None
    marks = [mark for mark in ".," if _DIGITS[mark].fullmatch(parts["digits"])]
    if not marks:
        return None
    mark = marks[0]
    if _AMBIGUOUS.fullmatch(parts["digits"]):
        if parts["exponent"]:
            mark = parts["digits"][-4]
        elif decimal is None:
            raise Ambiguous(text)
        else:
            mark = decimal
    digits = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".")
    unit = (parts["before"] or "").strip() + (parts["after"] or "").strip()
    if unit == "%":
        value, unit = float(digits + (parts["exponent"] or "e-2")), ""
        value /= 100 if parts["exponent"] else 1
    else:
        value = float(digits + (parts["exponent"] or ""))
    negative = bracketed or "-" in (parts["sign"], parts["late_sign"], parts["last_sign"])
    return -value if negative else value, unit


def is_currency(unit: str) -> bool:
    return bool(unit) and unicodedata.category(unit[-1]) == "Sc"
