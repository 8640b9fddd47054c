"""Dates, times of day and durations, as people write them and as columns.

A date may be written 2024-01-31, 2024-01, 31/01/2024, 1/31/24 or 31 Jan 2024, with any weekday,
time and zone, and is read as seconds since 1970 in UTC. A time may be written 13:45, 1:45 PM,
59:50 or "1 day, 2:00:00", and is read in hours. No reading depends on a column's name or on
today's date. A spreadsheet's serial date, such as 45322, is a plain number.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import ClassVar

import numpy as np
import pyarrow as pa

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.columns.quantity import Quantity, Reading, regular
from autostack.table.columns.spelling import MISSING, AmbiguousCell

_LAST_YEAR = 2068  # Python reads the years 69 to 99 as 1969 to 1999, and 00 to 68 as 2000 to 2068
_LAST_SURE_YEAR = 2049  # other programs begin the 1900s at 50, so the years 50 to 68 are in doubt
_SHORT_SECONDS = 6 * 3600  # times that all stay below this are durations, and no times of day
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_CLOCK = (
    r"(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?: ?(?:z|utc|gmt))?(?: ?(?P<east>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
_MOMENT = re.compile(rf"(?P<date>[^:]{{6,40}}?)(?:(?:t|,? ){_CLOCK}{_ZONE})?")
_TIME = re.compile(r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?" + _CLOCK)
_MINUTES = re.compile(r"(\d{1,3}):([0-5]\d)([.,]\d+)?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_YEAR_FIRST = re.compile(r"(?:1[6-9]|2\d)\d\d(?:([-/.])\d\d?\1\d\d?|-\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_NAMED_MONTH = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y")
_MONTH_NAME = re.compile(
    "january|february|march|april|june|july|august|sept(?:ember)?|october|november|december"
)


@dataclass(frozen=True)
class Time(Quantity):
    """A column of times of day or durations, in hours.

    Attributes
    ----------
    minutes_first : bool
        Whether 59:50 is minutes and seconds, and not hours and minutes.
    """

    kind: ClassVar[str] = "time"
    minutes_first: bool = False

    @classmethod
    def of(cls, cells: Cells) -> "Time":
        """Learn how to read 59:50: in the way that brings it nearer to the likes of 1:00:10."""
        if not cells.is_text:
            return cls()
        full, short = [], []
        for text, seconds in zip(cells.distinct[0], cells.each(parse_time, False), strict=True):
            if seconds and text.count(":") == 2:
                full.append(seconds)
            elif seconds and re.fullmatch(r"\d+:\d\d", text):
                short.append(seconds)
        if full and short:  # the two readings differ by a factor of 60
            return cls(minutes_first=bool(np.median(short) / np.median(full) > np.sqrt(60)))
        return cls(minutes_first=bool(full) and max(full) < _SHORT_SECONDS)

    def read(self, cells: Cells) -> Reading:
        """Return the hours of each row, and the mask of the rows that hold no time."""
        if pa.types.is_duration(cells.array.type):
            return regular(_ticks_to_seconds(cells.array) / 3600)
        seconds, irregular = cells.parse(parse_time, self.minutes_first)
        return seconds / 3600, irregular

    def describe(self, low: float, high: float) -> str:
        """Write a range of hours."""
        return f"{low:.4g} to {high:.4g} hours"


@dataclass(frozen=True)
class Date(Quantity):
    """A column of moments, in seconds since 1970.

    Attributes
    ----------
    order : {"day", "month"} or None
        What comes first in 01/02/2024, if training showed it.
    usual_order : {"day", "month"} or None
        The same for most columns of the training file.
    pattern : str or None
        The user's `strptime` format, which is tried first.
    has_time : bool
        Whether any training cell had a time of day.
    last_year : int
        The latest year that two digits stand for.
    trend : bool
        Whether the date itself is a feature, and not only its place in the calendar.
    """

    kind: ClassVar[str] = "date"
    order: str | None = None
    usual_order: str | None = None
    pattern: str | None = None
    has_time: bool = False
    last_year: int = _LAST_YEAR
    trend: bool = True

    @classmethod
    def of(cls, cells: Cells, option: str = "") -> "Date":
        """Learn how a column writes its dates.

        `option` is what follows "date:" in the column's declared type: a `strptime` format, the
        earliest year that two digits stand for, or both, as in "%d/%m/%y:1930".
        """
        pattern, _, first_year = option.rpartition(":")
        if not re.fullmatch(r"[12]\d{3}", first_year):
            pattern, first_year = option, ""
        _check_pattern(pattern)
        usual = cells.spelling.usual_date_order
        order = cells.spelling.date_order.get(cells.name, usual)
        if re.match(r"%[dm]\W%[dm]\W%[yY]", pattern):
            order = "day" if pattern.startswith("%d") else "month"
        last_year = int(first_year) + 99 if first_year else _LAST_YEAR
        column = cls(None if order == "?" else order, usual, pattern or None, last_year=last_year)
        seconds, _ = column.read(cells)
        if not first_year:
            column._check_century(cells, seconds)
        return replace(column, has_time=bool((seconds % 86400 > 0).any()))

    def _check_century(self, cells: Cells, seconds: np.ndarray) -> None:
        """Refuse two-digit years that Python's rule puts decades ahead, as it does births in 1955.

        A format with %y asks for that rule. It is followed unless the column also has years in
        the 1900s, for the rule would then cut one run of years in two.
        """
        moments = seconds[~np.isnan(seconds)].astype(np.int64).astype("datetime64[s]")
        years = np.unique(moments.astype("datetime64[Y]").astype(int) + 1970)
        asked_for = "%y" in (self.pattern or "") and (years >= 2000).all()
        if asked_for or (years <= _LAST_SURE_YEAR).all():
            return
        in_doubt = replace(self, last_year=_LAST_SURE_YEAR).read(cells)[0] < seconds
        if in_doubt.any():
            digits = np.unique(years % 100)  # their run begins after the widest step
            first = 1900 + digits[np.diff(digits, prepend=digits[-1] - 100).argmax()]
            option = replace(self, last_year=first + 99).as_option()
            raise AutostackError(
                f"In column {cells.name!r}, {cells.examples(in_doubt)} could be in the 1900s or "
                "the 2000s. Write years with four digits, or give the search the earliest year, "
                f"as in --type {cells.name + '=' + option!r}."
            )

    def as_option(self) -> str:
        """Write the declared type that gives a column this format and this century."""
        return ":".join(filter(None, ["date", self.pattern, str(self.last_year - 99)]))

    def read(self, cells: Cells) -> Reading:
        """Return the seconds since 1970 of each row, and the mask of the rows that hold no date."""
        if pa.types.is_timestamp(cells.array.type):
            return regular(_ticks_to_seconds(cells.array))
        if pa.types.is_date(cells.array.type):
            return regular(_ticks_to_seconds(cells.array.cast(pa.timestamp("ms"))))
        if cells.is_text and not self.pattern:
            with suppress(pa.ArrowInvalid):  # Arrow reads ISO dates much faster
                return regular(_ticks_to_seconds(cells.array.cast(pa.timestamp("us"))))
        order = self._order_in(cells)
        day_first = {"day": True, "month": False}.get(order or "")
        pattern = self.pattern if self.order in (None, order) else None
        try:
            return cells.parse(parse_moment, day_first, pattern, self.last_year)
        except AmbiguousCell as cell:
            if order == "?":
                raise AutostackError(
                    f"Column {cells.name!r} has dates with the day first and dates with the month "
                    f"first, so {str(cell)!r} could be either. Write dates as 2024-01-31."
                ) from None
            year = "%Y" if str(cell)[-4:].isdigit() else "%y"
            option = re.findall(r"\D", str(cell))[0].join(["%d", "%m", year])
            raise AutostackError(
                f"In column {cells.name!r}, {str(cell)!r} could have the day or the month first. "
                "Write dates as 2024-01-31, or give the search their format, as in "
                f"--type {cells.name + '=date:' + option!r}."
            ) from None

    def _order_in(self, cells: Cells) -> str | None:
        """Return what comes first in these cells: "day", "month", "?" for both, or None.

        That is the order which the column shows in its file; else that of training, if the file
        is written alike; else the file's own. As with the decimal mark, the other rows of a frame
        can cast doubt on the order, but never choose another.
        """
        file = cells.spelling
        is_alike = file.usual_date_order in (None, self.usual_order)
        order = file.date_order.get(cells.name, self.order if is_alike else file.usual_date_order)
        if len(cells) > 1 and cells.surveyed().spelling.date_order.get(cells.name, order) != order:
            return None
        return order

    def advice(self) -> str:
        """Name the notation that has only one reading."""
        return "Write dates as 2024-01-31."

    def describe(self, low: float, high: float) -> str:
        """Write a range of days."""
        first, last = (np.datetime64(int(end // 86400), "D") for end in (low, high))
        return f"{first} to {last}" + (", with times" if self.has_time else "")

    @property
    def parts(self) -> tuple[str, ...]:
        """Return the names of the features that are made of each date."""
        calendar = ("month", "day", "weekday", "hour")[: 4 if self.has_time else 3]
        return ("date", *calendar) if self.trend else calendar

    def expand(self, seconds: np.ndarray) -> list[np.ndarray]:
        """Return a column for each of `parts`. The date is in days since 1970, and Monday is 0."""
        missing = np.isnan(seconds)
        seconds = np.where(missing, 0, seconds).round(3)
        days = (seconds // 86400).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        features = {
            "date": seconds / 86400,
            "month": months.astype(np.int64) % 12 + 1,
            "day": days - months.astype("datetime64[D]").astype(np.int64) + 1,
            "weekday": (days + 3) % 7,  # 1970 began on a Thursday
            "hour": seconds % 86400 / 3600,
        }
        return [np.where(missing, np.nan, features[part]) for part in self.parts]


def parse_moment(
    text: str,
    day_first: bool | None = True,
    pattern: str | None = None,
    last_year: int = _LAST_YEAR,
) -> float | None:
    """Parse a tidy cell as seconds since 1970. Return NaN if it is missing, and None if no date.

    `pattern` is a `strptime` format to try first, and `last_year` settles the century of 01/02/55.
    `day_first` settles 01/02/2024, which raises `AmbiguousCell` if it is None.
    """
    if pattern:
        seconds = _strptime(text, pattern, last_year)
        if seconds is not None:
            return seconds
    text = text.casefold()
    if text in MISSING:
        return math.nan
    parts = _MOMENT.fullmatch(text)
    if parts is None:
        return None
    midnight = _parse_day(parts["date"], day_first, last_year)
    if midnight is None or not parts["hour"]:
        return midnight
    offset = 3600 * int(parts["zone_hours"] or 0) + 60 * int(parts["zone_minutes"] or 0)
    return midnight + _clock_to_seconds(parts) + (offset if parts["east"] == "-" else -offset)


def parse_time(text: str, minutes_first: bool = False) -> float | None:
    """Parse a tidy cell as seconds. Return NaN if it is missing, and None if it is no time.

    `minutes_first` settles 59:50. With a fraction, as in 1:30.5, the minutes always come first.
    """
    text = text.casefold()
    parts = _MINUTES.fullmatch(text)
    if parts and (minutes_first or parts[3]):
        return 60 * int(parts[1]) + float(parts[2] + (parts[3] or "").replace(",", "."))
    if parts := _TIME.fullmatch(text):
        return 86400 * int(parts["days"] or 0) + _clock_to_seconds(parts)
    return math.nan if text in MISSING else None


@lru_cache(maxsize=4096)  # timestamps share few days
def _parse_day(date: str, day_first: bool | None, last_year: int) -> float | None:
    """Parse a date with no time as the seconds since 1970 of its midnight, or return None."""
    date = _WEEKDAY.sub("", date)
    if _YEAR_FIRST.fullmatch(date):
        return _strptime(re.sub(r"\D", " ", date), "%Y %m %d" if len(date) > 7 else "%Y %m")
    if parts := _YEAR_LAST.fullmatch(date):
        return _parse_year_last(parts, day_first, last_year)
    date = _MONTH_NAME.sub(lambda name: name[0][:3], re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", date))
    words = " ".join(re.findall(r"[^\W\d]+|\d+", date))
    readings = (_strptime(words, pattern, last_year) for pattern in _NAMED_MONTH)
    return next((seconds for seconds in readings if seconds is not None), None)


def _parse_year_last(parts: re.Match[str], day_first: bool | None, last_year: int) -> float | None:
    """Parse a date such as 01/02/2024. `day_first` is asked only if both orders give a date."""
    first, separator, second, year = parts.groups()
    if separator == "." and len(first + second + year) < 6:  # a version, such as 1.2.10
        return None
    text, year_code = f"{first} {second} {year}", "%Y" if len(year) == 4 else "%y"
    as_day = _strptime(text, f"%d %m {year_code}", last_year)
    as_month = _strptime(text, f"%m %d {year_code}", last_year)
    if as_day is None or as_month is None or as_day == as_month:
        return as_month if as_day is None else as_day
    if day_first is None and separator != ".":  # with points, the day is first by custom
        raise AmbiguousCell(parts[0])
    return as_month if day_first is False else as_day


def _strptime(text: str, pattern: str, last_year: int = _LAST_YEAR) -> float | None:
    """Parse text by a format as seconds since 1970, or return None if it does not fit."""
    try:
        moment = datetime.strptime(text, pattern)
        if "%y" in pattern:
            moment = moment.replace(year=last_year - (last_year - moment.year) % 100)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _check_pattern(pattern: str) -> None:
    """Refuse a format that cannot read what it writes."""
    try:
        datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error):
        raise AutostackError(f"{pattern!r} is not a date format such as '%d/%m/%Y'.") from None


def _clock_to_seconds(clock: re.Match[str]) -> float:
    """Return the seconds since midnight of a match of `_CLOCK`."""
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    second = float((clock["second"] or "0").replace(",", "."))
    return 3600 * hour + 60 * int(clock["minute"]) + second


def _ticks_to_seconds(array: pa.Array) -> np.ndarray:
    """Convert Arrow's timestamps or durations to seconds, with NaN for the nulls."""
    per_second = _TICKS_PER_SECOND[array.type.unit]
    whole, rest = np.divmod(array.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    missing = array.is_null().to_numpy(zero_copy_only=False)
    return np.where(missing, np.nan, whole + rest / per_second)
