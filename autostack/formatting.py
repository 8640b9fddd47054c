"""How numbers, counts and lists are written for people, in messages and on pages."""

import math
from collections.abc import Iterable
from typing import SupportsInt


def number(value: float | None, digits: int = 4, scale: float | None = None) -> str:
    """Write a figure to `digits` significant digits, without rounding its whole part.

    With a `scale`, use the decimals that a value of that size would get, so that figures which
    are read together line up.

    >>> number(0.84216), number(123456.7), number(0.0123, scale=0.8), number(None)
    ('0.8422', '123,457', '0.0123', 'n/a')
    """
    if value is None or math.isnan(value):
        return "n/a"
    scale = abs(scale or value)
    if not 1e-6 <= scale < 1e15:
        return f"{value:z.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(scale)))
    return f"{value:z,.{decimals}f}"


def span(interval: tuple[float, float]) -> str:
    """Write an interval as "0.8100 to 0.8700"."""
    return f"{number(interval[0])} to {number(interval[1])}"


def count(n: SupportsInt, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun.

    >>> count(1, "row"), count(1200, "row"), count(2, "class", "classes")
    ('1 row', '1,200 rows', '2 classes')
    """
    if int(n) != 1:
        noun = plural or f"{noun}s"
    return f"{int(n):,} {noun}"


def duration(seconds: float) -> str:
    """Write a duration as "90s", "2m 05s" or "1h 30m"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 2:
        return f"{round(seconds)}s"
    if minutes < 60:
        return f"{minutes}m {rest:02}s"
    return f"{minutes // 60}h {minutes % 60:02}m"


def size(n_bytes: float) -> str:
    """Write a size in the decimal units that the caps are given in.

    >>> size(700_000), size(1_500_000), size(8e9)
    ('700 kB', '1.5 MB', '8.0 GB')
    """
    if n_bytes >= 1e9:
        return f"{n_bytes / 1e9:,.1f} GB"
    if n_bytes >= 1e6:
        return f"{n_bytes / 1e6:.1f} MB"
    return f"{n_bytes / 1e3:.0f} kB"


def shorten(value: object, width: int) -> str:
    """Cut a value's text to `width` characters, and mark the cut with "..."."""
    whole = str(value)
    if len(whole) <= width:
        return whole
    return whole[: width - 3] + "..."


def listed(items: Iterable[object], limit: int) -> str:
    """Join the first `limit` items with commas, and count the rest.

    >>> listed("abcde", 3)
    'a, b, c and 2 more'
    """
    words = [str(item) for item in items]
    shown = ", ".join(words[:limit])
    if len(words) <= limit:
        return shown
    return f"{shown} and {len(words) - limit:,} more"
