"""Parse the options `cv` and `gap`, and put them in the form in which a search stores them.

A gap is a duration such as "7d" where dates or times order the rows, and a plain number otherwise.
This module imports no library, so that the command line can check its options at once.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice
from numbers import Integral
from typing import Any

from autostack.errors import AutostackError

Gap = str | float

FEWEST_FOLDS, MAX_FOLDS = 3, 20  # the number of nested fits grows as the square of that of folds
# The splitters of scikit-learn that can fold another table too, and are stored for a refit.
SPLITTERS = ("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "LeaveOneGroupOut")

_SECONDS_IN = {"d": 86_400, "h": 3_600, "min": 60, "s": 1, "w": 604_800}
# There is no "m", which may mean months or minutes.
_WORDS = {"day": "d", "hour": "h", "minute": "min", "second": "s", "week": "w"}


def parse_cv(cv: Any) -> Any:
    """Refuse what can be no `cv`, and turn a generator into a list, which can be read again."""
    if not isinstance(cv, Integral | Iterable) and not hasattr(cv, "split"):
        raise AutostackError(
            f"{cv!r} is not a number of folds, a splitter, a list of splits, fold labels or a "
            "column's name."
        )
    if isinstance(cv, Iterator):
        first = list(islice(cv, MAX_FOLDS + 1))  # which is enough to refuse too many splits
        return first if first and isinstance(first[0], tuple) else [*first, *cv]
    return cv


def plain_cv(cv: Any) -> Any:
    """Turn one of the `SPLITTERS` into a dict of its name and parameters. Leave others alone."""
    kind = type(cv)
    is_known = kind.__name__ in SPLITTERS and kind.__module__.startswith("sklearn.")
    if is_known and all(isinstance(value, int | None) for value in vars(cv).values()):
        return {"splitter": kind.__name__, **vars(cv)}
    return cv


def parse_gap(written: Any) -> Gap | None:
    """Give a gap its one spelling, which is None if it has no length.

    >>> parse_gap("1 week"), parse_gap(timedelta(days=1.5)), parse_gap("3"), parse_gap(0)
    ('7d', '36h', 3, None)
    """
    if getattr(written, "dtype", None) is not None and written.dtype.kind == "m":
        written = written.astype("timedelta64[us]").item()
    if isinstance(written, timedelta):
        written = f"{written.total_seconds():f}s"
    length, unit = _split(written)
    if not length:
        return None
    if not unit:
        return int(length) if length.is_integer() else length
    for unit, seconds in _SECONDS_IN.items():
        if length % seconds == 0:
            return f"{length / seconds:.0f}{unit}"
    return f"{length:g}s"


def length_of(gap: Gap) -> float:
    """Return the seconds of a duration, or a plain number as it is."""
    return _split(gap)[0]


def _split(written: Any) -> tuple[float, str]:
    """Return a gap's length, in seconds if it has a unit, and that unit."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d*)?|\.\d+)\s*([a-z]*)", str(written).strip().lower())
    if found:
        unit = _WORDS.get(found[2].removesuffix("s"), found[2])
        if not unit or unit in _SECONDS_IN:
            return float(found[1]) * _SECONDS_IN.get(unit, 1), unit
    raise AutostackError(
        f"{written!r} is not a duration such as 2w, 30d, 12h or 5min, or a positive number."
    )
