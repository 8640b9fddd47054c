"""Columns of dates, and of times of day or durations."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import ClassVar

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.columns.quantity import Quantity, Reading
from autostack.table.parsing.dates import LAST_YEAR, parse_moment, parse_time
from autostack.table.parsing.numerals import Ambiguous

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_BIRTH = re.compile("birth|born|(?<![a-z])dob|geburt|naissance|nacimiento", re.IGNORECASE)
_YEARS_AHEAD = 32  # dates that begin by now may go on for so long, as those of loans do
_YEARS_APART = 10  # a gap between the last year of a column and its first, a century on
_SHORT_SECONDS = 6 * 3600  # times that all stay below this are no times of day


@dataclass(frozen=True)
class Time(Quantity):
    """A time of day or a duration, in hours."""

    kind: ClassVar[str] = "time"
    minutes_first: bool = False  # 59:50 is minutes and seconds

    @classmethod
    def of(cls, cells: Cells) -> "Time":
        """59:50 is read in the way that brings it nearer to the likes of 1:00:10."""
        if not cells.is_text:
            return cls()
        texts = cells.distinct[0]
        timed = [
            (text, s)
            for text, s in zip(texts, cells.each(parse_time, False), strict=True)
            if s and s > 0
        ]
        full = [seconds for text, seconds in timed if text.count(":") == 2]
        short = [seconds for text, seconds in timed if re.fullmatch(r"\d+:\d\d", text)]
        if full and short:
            return cls(minutes_first=bool(np.median(short) / np.median(full) > np.sqrt(60)))
        return cls(minutes_first=bool(full) and max(full) < _SHORT_SECONDS)

    def read(self, cells: Cells) -> Reading:
        if pa.types.is_duration(cells.array.type):
            return _seconds(cells.array) / 3600, None
        seconds, odd = cells.parse(parse_time, self.minutes_first)
        return seconds / 3600, odd

    def describe(self, low: float, high: float) -> str:
        return f"{low:.4g} to {high:.4g} hours"


@dataclass(frozen=True)
class Date(Quantity):
    """A moment, in seconds since 1970."""

    kind: ClassVar[str] = "date"
    order: str | None = None  # "day" or "month": which comes first in 01/02/2024
    usual_order: str | None = None  # of the training file
    pattern: str | None = None  # the user's strptime format
    has_time: bool = False
    last_year: int = LAST_YEAR  # the latest that two digits stand for
    trend: bool = True  # the date itself is a feature, and not only its place in the calendar

    @classmethod
    def of(cls, cells: Cells, pattern: str = "") -> "Date":
        """How these cells write their dates. `pattern` is the user's word for that."""
        usual = cells.spelling.usual_date_order
        order = cells.spelling.date_order.get(cells.name, usual)
        if re.match(r"%[dm]\W%[dm]\W%[yY]", pattern):
            order = "day" if pattern.startswith("%d") else "month"
        column = cls(None if order == "?" else order, usual, pattern or None)
        seconds, _ = column.read(cells)
        column = replace(column, has_time=bool((seconds % 86400 > 0).any()))
        if cells.is_text and any(_lacks_century(text, pattern) for text in cells.sample):
            return replace(column, last_year=_last_year(cells.name, seconds))
        return column

    def read(self, cells: Cells) -> Reading:
        if pa.types.is_timestamp(cells.array.type):
            return _seconds(cells.array), None
        if pa.types.is_date(cells.array.type):
            return _seconds(cells.array.cast(pa.timestamp("ms"))), None
        if cells.is_text and not self.pattern:
            with suppress(pa.ArrowInvalid):
                return _seconds(cells.array.cast(pa.timestamp("us"))), None
        file = cells.spelling
        alike = file.usual_date_order in (None, self.usual_order)
        order = file.date_order.get(cells.name, self.order if alike else file.usual_date_order)
        # Other rows of a frame may cast doubt on a reading, but never choose another.
        if len(cells) > 1 and cells.surveyed().spelling.date_order.get(cells.name, order) != order:
            order = None
        day_first = {"day": True, "month": False}.get(order or "")
        pattern = self.pattern if self.order in (None, order) else None
        try:
            return cells.parse(parse_moment, day_first, pattern, self.last_year)
        except Ambiguous as cell:
            if order == "?":
                raise AutostackError(
                    f"Column {cells.name!r} has dates with the day first and dates with the month "
                    f"first, so {str(cell)!r} could be either. Write dates as 2024-01-31."
                ) from None
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have the day or the month first. "
                "Write dates as 2024-01-31, or give the search their format, as in "
                f"--type {cells.name + '=date:%d/%m/%Y'!r}."
            ) from None

    def advice(self) -> str:
        return "Write dates as 2024-01-31."

    def describe(self, low: float, high: float) -> str:
        first, last = (np.datetime64(int(end // 86400), "D") for end in (low, high))
        return f"{first} to {last}" + (", with times" if self.has_time else "")

    @property
    def parts(self) -> tuple[str, ...]:
        return ("date", "month", "day", "weekday", "hour")[not self.trend : 4 + self.has_time]

    def expand(self, seconds: np.ndarray) -> np.ndarray:
        """One column for each of `parts`."""
        gaps = np.isnan(seconds)
        seconds = np.where(gaps, 0, seconds).round(3)
        days = (seconds // 86400).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        day = days - months.astype("datetime64[D]").astype(np.int64) + 1
        month, weekday, hour = months.astype(np.int64) % 12 + 1, (days + 3) % 7, seconds % 86400
        parts = np.column_stack([seconds / 86400, month, day, weekday, hour / 3600])
        parts[gaps] = np.nan
        return parts[:, not self.trend : 4 + self.has_time]


def _lacks_century(text: str, pattern: str) -> bool:
    if not pattern and re.search(r"\d{4}", text):
        return False
    earlier, later = (parse_moment(text, True, pattern, year) or 0 for year in (1999, 2099))
    return earlier < later


def _last_year(name: str, seconds: np.ndarray) -> int:
    """Years of two digits form one run, which lies in the past unless it is all about now."""
    moments = seconds[~np.isnan(seconds)].astype(np.int64).astype("datetime64[s]")
    years = np.unique(moments.astype("datetime64[Y]").astype(int) + 1970)
    now = date.today().year
    if _BIRTH.search(name):
        return now
    if not len(years) or years[-1] <= now:
        return LAST_YEAR
    gaps = np.diff(years, append=years[0] + 100)
    widest = int(gaps.argmax())
    if gaps[widest] < _YEARS_APART:  # they fill a century
        return now
    first = int(years[(widest + 1) % len(years)])
    span = 100 - int(gaps[widest])
    ahead = first + span - now
    first -= 100 * (ahead > (_YEARS_AHEAD if first <= now else _YEARS_AHEAD / 2))
    return first + 99 - int(gaps[widest]) // 2


def _seconds(array: pa.Array) -> np.ndarray:
    ticks = array.cast(pa.int64()).fill_null(0).to_numpy()
    whole, rest = np.divmod(ticks, _PER_SECOND[array.type.unit])
    seconds = whole + rest / _PER_SECOND[array.type.unit]
    return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, seconds)
