"""Dates and times, as single cells and as columns."""

import datetime as dt
import re

import pandas as pd
import pytest

from autostack.errors import AutostackError
from autostack.table.columns.dates import parse_moment, parse_time
from autostack.table.columns.spelling import AmbiguousCell
from autostack.table.encoder import TableEncoder

pytestmark = pytest.mark.filterwarnings("error")


def fitted(cells, kind=None, name="a"):
    return TableEncoder(kind and {name: kind}).fit({name: cells})


def read(encoder, cells, name="a"):
    return encoder.transform({name: cells}).values


def short_years(first, last):
    """Return a date in each year with two digits for the year, and its days since 1970."""
    days = [dt.date(year, 3, 15) for year in range(first, last + 1)]
    return [day.strftime("%d/%m/%y") for day in days], [
        (day - dt.date(1970, 1, 1)).days for day in days
    ]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024/1/31", "2024-01-31"),
        ("31/01/24", "2024-01-31"),
        ("1/31/2024 1:05 PM", "2024-01-31 13:05"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("01.02.2024", "2024-02-01"),
        ("03/03/2024", "2024-03-03"),
        ("31-Jan-24", "2024-01-31"),
        ("31JAN2024", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("1 August 2024 10:00", "2024-08-01 10:00"),
        ("2024-03", "2024-03-01"),
        ("2024-01-31T13:05:07.5+02:00", "2024-01-31 11:05:07.5"),
        ("2024-01-31 13:05:07 UTC", "2024-01-31 13:05:07"),
    ],
)
def test_dates_with_one_reading(text, moment):
    assert parse_moment(text, None) == pd.Timestamp(moment).timestamp()


def test_day_and_month_are_not_guessed():
    assert parse_moment("01/02/2024", False) == pd.Timestamp("2024-01-02").timestamp()
    with pytest.raises(AmbiguousCell):
        parse_moment("01/02/2024", None)


@pytest.mark.parametrize("text", ["1.2.10", "2024-13-01", "31/02/2024", "March", "1234-56", "2024"])
def test_what_is_no_date(text):
    assert parse_moment(text, True) is None


def test_times_and_durations():
    assert [parse_time(t) / 3600 for t in ("13:30", "1:30 pm", "1 days 02:00:00")] == [
        13.5,
        13.5,
        26,
    ]


def test_dates_keep_their_remarks():
    cells = [f"2024-01-{day:02}" for day in range(1, 20)] + ["never"] * 5
    assert read(fitted(cells), ["never", "2024-01-05"])[:, -1].tolist() == [1, 0]


def test_one_date_does_not_outvote_its_column():
    cells = [f"{day}/03/1970" for day in range(1, 29)] + ["03/25/1970"]
    assert read(fitted(cells), ["02/01/1970"])[0, 0] == 1


def test_a_note_that_starts_with_a_date_sets_no_order(plain, saved):
    table = plain.assign(day=["01/02/2024", "03/04/2024"] * 60, note="none so far")
    table.loc[0, "note"] = "13/02/2024 called back"
    with pytest.raises(AutostackError, match="the day or the month first"):
        saved(table)


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["59:30", "1:00:00", "1:06:00"], [59.5 / 60, 1, 1.1]),
        (["13:30", "14:15:00", "09:00:00"], [13.5, 14.25, 9]),
        (["1:30.5", "2:00.0"], [90.5 / 3600, 120 / 3600]),
    ],
)
def test_minutes_come_first_where_the_column_shows_it(cells, hours):
    assert read(fitted(cells), cells)[:, 0].tolist() == pytest.approx(hours)


@pytest.mark.parametrize("name", ["day", "airborne_until", "birth date"])
@pytest.mark.parametrize(("first", "last"), [(1969, 2020), (2021, 2049)])
def test_short_years_follow_python_whatever_the_name(name, first, last):
    cells, days = short_years(first, last)
    assert read(fitted(cells, name=name), cells, name)[:, 0].tolist() == days


@pytest.mark.parametrize(
    ("first", "last", "kind"),
    [(1945, 2003, None), (1925, 2007, "date"), (1930, 1960, None), (1945, 2003, "date:%d/%m/%y")],
)
def test_a_century_in_doubt_is_refused_with_the_option_that_settles_it(first, last, kind):
    cells, days = short_years(first, last)
    with pytest.raises(AutostackError, match=r"'15/03/50'.* 1900s or the 2000s") as refusal:
        fitted(cells, kind)
    advised = re.search("--type 'a=(.*)'", str(refusal.value))[1]
    encoder = fitted(cells, advised)
    assert read(encoder, cells)[:, 0].tolist() == days
    assert encoder.settled_types() == {"a": advised}


@pytest.mark.parametrize("kind", ["date:2000", "date:%d/%m/%y"])
def test_short_years_may_be_declared_to_lie_ahead(kind):
    cells, days = short_years(2030, 2060)
    assert read(fitted(cells, kind), cells)[:, 0].tolist() == days


def test_many_dates_stay_dates_beside_a_notation_that_is_not_read():
    days = pd.date_range("2024-01-01", periods=90)
    cells = [*days[:60].strftime("%Y-%m-%d"), *days[60:].strftime("%Y%m%d")]
    assert fitted(cells).columns_[0].kind == "date"


def test_a_later_time_without_hours_is_read_as_the_durations_of_training():
    assert read(fitted(["1:00:10", "1:20:00"]), ["45:00"]) == 0.75
    assert read(fitted(["09:00:10", "17:20:00"]), ["13:30"]) == 13.5


def test_far_years_with_four_digits_are_in_no_doubt():
    assert fitted(["15/03/2055", "15/03/24"]).columns_[0].detail == "2024-03-15 to 2055-03-15"


def test_the_advised_format_is_that_of_the_cell():
    with pytest.raises(AutostackError, match="--type 'a=date:%d-%m-%y'"):
        fitted(["01-02-24", "03-04-24"])
