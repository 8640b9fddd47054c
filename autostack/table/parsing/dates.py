"""Dates and times as people write them. A moment is its seconds since 1970, in UTC."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

from autostack.table.parsing.numerals import GAPS, Ambiguous

LAST_YEAR = 2068  # the latest that a year of two digits stands for, by custom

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
    r"(jan)uary|(feb)ruary|(mar)ch|(apr)il|(jun)e|(jul)y|(aug)ust|(sep)t(?:ember)?|(oct)ober"
    r"|(nov)ember|(dec)ember"
)


def parse_moment(
    text: str, day_first: bool | None, pattern: str | None = None, last_year: int = LAST_YEAR
) -> float | None:
    """Seconds since 1970, NaN for a gap, or None if the cell is no date.

    `pattern` is a strptime format to try first. `day_first` settles 01/02/2024, and
    `last_year` the century of 01/02/55.
    """
    if pattern and (seconds := _strptime(text, pattern, last_year)) is not None:
        return seconds
    text = text.casefold()
    if text in GAPS:
        return math.nan
    parts = _MOMENT.fullmatch(text)
    if not parts or (midnight := _midnight(parts["date"], day_first, last_year)) is None:
        return None
    if not parts["hour"]:
        return midnight
    offset = 3600 * int(parts["zone_hours"] or 0) + 60 * int(parts["zone_minutes"] or 0)
    return midnight + _seconds(parts) + (offset if parts["east"] == "-" else -offset)


def parse_time(text: str, minutes_first: bool = False) -> float | None:
    """The seconds in a time of day or a duration, NaN for a gap, or None if it is neither.

    `minutes_first` settles 59:50.
    """
    text = text.casefold()
    if (parts := _MINUTES.fullmatch(text)) and (minutes_first or parts[3]):
        return 60 * int(parts[1]) + float(parts[2] + (parts[3] or "").replace(",", "."))
    if parts := _TIME.fullmatch(text):
        return 86400 * int(parts["days"] or 0) + _seconds(parts)
    return math.nan if text in GAPS else None


def _seconds(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    second = float((clock["second"] or "0").replace(",", "."))
    return 3600 * hour + 60 * int(clock["minute"]) + second


@lru_cache(maxsize=4096)  # timestamps share few days
def _midnight(date: str, day_first: bool | None, last_year: int) -> float | None:
    date = _WEEKDAY.sub("", date)
    if _YEAR_FIRST.fullmatch(date):
        return _strptime(re.sub(r"\D", " ", date), "%Y %m %d" if len(date) > 7 else "%Y %m")
    if parts := _YEAR_LAST.fullmatch(date):
        return _year_last(parts.groups(), day_first, last_year)
    date = _MONTH_NAME.sub(lambda name: name[0][:3], re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", date))
    words = " ".join(re.findall(r"[^\W\d]+|\d+", date))
    readings = (_strptime(words, pattern, last_year) for pattern in _NAMED_MONTH)
    return next((seconds for seconds in readings if seconds is not None), None)


def _year_last(parts: tuple[str, ...], day_first: bool | None, last_year: int) -> float | None:
    first, separator, second, year = parts
    if separator == "." and len(first + second + year) < 6:  # a version, such as 1.2.10
        return None
    text, year_code = f"{first} {second} {year}", "%Y" if len(year) == 4 else "%y"
    as_day = _strptime(text, f"%d %m {year_code}", last_year)
    as_month = _strptime(text, f"%m %d {year_code}", last_year)
    if as_day is None or as_month is None or as_day == as_month:
        return as_month if as_day is None else as_day
    if day_first is None and separator != ".":  # with points, the day is first by custom
        raise Ambiguous(separator.join([first, second, year]))
    return as_month if day_first is False else as_day


def _strptime(text: str, pattern: str, last_year: int = LAST_YEAR) -> float | None:
    try:
        moment = datetime.strptime(text, pattern)
        if "%y" in pattern:
            moment = moment.replace(year=last_year - (last_year - moment.year) % 100)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
