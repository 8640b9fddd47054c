"""Units that convert into each other. A column is on the scale that explains most of its units."""

from collections import Counter


def _scale(factors: dict[str, float]) -> dict[str, float]:
    return {unit: factor for units, factor in factors.items() for unit in units.split("|")}


_YEAR = 365.25 * 86400

# Of equally good scales the first wins: 1.8m is in metres, unless 900k or 2h stands beside it.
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
LETTERS = "".join(sorted({unit for scale in SCALES.values() for unit in scale if len(unit) == 1}))


def singular(unit: str) -> str:
    """One form for yr, Yrs and yrs. A single letter keeps its case."""
    unit = unit.replace(".", "")
    unit = unit.casefold() if len(unit) > 1 else unit
    return unit.removesuffix("s") if len(unit) > 2 else unit


def is_form_of(unit: str, written: str, value: float) -> bool:
    """Whether a unit is written in another case or number, as in 1 child among 2 children."""
    unit, written = singular(unit), singular(written)
    return unit == written or (value == 1 and len(written) > 2 and unit.startswith(written[:-1]))


def factor(scale: str | None, unit: str) -> float | None:
    """The unit's size on the scale, or None if it is not on it."""
    sizes = SCALES.get(scale or "", {})
    return sizes.get(unit) or sizes.get(singular(unit))


def scale_of(units: Counter[str]) -> str | None:
    """The scale that holds most of the units, if that is more than any one unit alone has."""
    named = Counter({unit: count for unit, count in units.items() if unit})
    held = {scale: sum(n for unit, n in named.items() if factor(scale, unit)) for scale in SCALES}
    best = max(held, key=held.__getitem__)
    return best if held[best] >= max(named.values(), default=1) else None
