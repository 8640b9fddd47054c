"""Single cells, as people write them."""

import math

import pandas as pd
import pytest

from autostack.table.parsing.dates import parse_moment, parse_time
from autostack.table.parsing.numerals import Ambiguous, parse_number


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("1,234.5", 1234.5, ""),
        ("1.234,5", 1234.5, ""),
        ("1 234,5", 1234.5, ""),
        ("1 000,001", 1000.001, ""),
        ("1'234.5", 1234.5, ""),
        ("1.234.567", 1234567, ""),
        ("12,34,567", 1234567, ""),
        ("0,125", 0.125, ""),
        ("1,234E+03", 1234, ""),
        ("(12.5)", -12.5, ""),
        ("12.5-", -12.5, ""),
        ("\N{MINUS SIGN}3", -3, ""),
        ("7.1%", 0.071, "%"),
        ("-$1,200.50", -1200.5, "$"),
        ("12,5 €", 12.5, "€"),
        ("36 months", 36, "months"),
    ],
)
@pytest.mark.parametrize("decimal", [".", ",", None])
def test_numbers_with_one_reading(text, value, unit, decimal):
    numeral = parse_number(text, decimal)
    assert (numeral.value, numeral.currency + numeral.unit) == (value, unit)


def test_the_decimal_mark_settles_three_digits():
    assert [parse_number("1,234", mark)[0] for mark in ".,"] == [1234, 1.234]
    assert [parse_number("-1.234", mark)[0] for mark in ".,"] == [-1.234, -1234]
    with pytest.raises(Ambiguous):
        parse_number("$1,234", None)


@pytest.mark.parametrize("text", ["1_000", "1.2.3", "1,2,3", "10-20", "12C", "V57", "(", "()"])
def test_what_is_no_number(text):
    assert parse_number(text) is None


@pytest.mark.parametrize("text", ["", "NA", "n/a", "#DIV/0!", "-", "NULL"])
def test_gaps(text):
    assert math.isnan(parse_number(text)[0])
    assert math.isnan(parse_moment(text, None))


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
    with pytest.raises(Ambiguous):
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
