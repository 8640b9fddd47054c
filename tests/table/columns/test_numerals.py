"""Single numbers, as people write them."""

import math

import pytest

from autostack.table.columns.dates import parse_moment
from autostack.table.columns.numerals import parse_number
from autostack.table.columns.spelling import AmbiguousCell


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
    with pytest.raises(AmbiguousCell):
        parse_number("$1,234", None)


@pytest.mark.parametrize("text", ["1_000", "1.2.3", "1,2,3", "10-20", "12C", "V57", "(", "()"])
def test_what_is_no_number(text):
    assert parse_number(text) is None


@pytest.mark.parametrize("text", ["", "NA", "n/a", "#DIV/0!", "-", "NULL"])
def test_missing_values(text):
    assert math.isnan(parse_number(text)[0])
    assert math.isnan(parse_moment(text, None))
