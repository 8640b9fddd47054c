"""Columns that are mostly numbers, dates or times, however they are written."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from autostack.errors import AutostackError
from autostack.table.encoder import TableEncoder, UnreadableValueWarning

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
MANY = [str(number) for number in range(20, 60)]


def fitted(cells, name="a"):
    return TableEncoder().fit(pd.DataFrame({name: cells}))


def read(encoder, cells, name="a"):
    return encoder.transform(pd.DataFrame({name: cells})).values


def column(data, name):
    return data.X.values[:, data.encoder.sources_.index(name)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["950", "1.5k", "2M", "1.1B"], [950, 1500, 2e6, 1.1e9]),
        (["£1.2m", "£3m"], [1.2e6, 3e6]),
        (["45 Lakh", "1.2 Cr"], [45e5, 1.2e7]),
        (["1,5 Mio. €", "900 €"], [1.5e6, 900]),
        (["1.8m", "1.65m", "170cm"], [1.8, 1.65, 1.7]),
        (["2h 30m", "1h", "45m"], [2.5, 1, 0.75]),
        (["2h30", "PT1H15M"], [2.5, 1.25]),
        (["2 boxes", "3 boxes", "1 box"], [2, 3, 1]),
        (["1 hr 30 min", "2 hrs"], [1.5, 2]),
        (["2 years", "3 years", "1 year", "6 months"], [2, 3, 1, 0.5]),
        (["2 bedrooms", "1 bedroom", "3 Bedrooms"], [2, 1, 3]),
        (["5'6\"", "6'0\"", "5'9"], [5.5, 6, 5.75]),
        (["2 GB", "4GB", "512 MB"], [2, 4, 0.5]),
        (["1,200 sq ft", "850 sq. ft"], [1200, 850]),
        (["$ (1,234.50)", "($3.00)", "$ -", "$ 12.00"], [-1234.5, -3, 0, 12]),
        (["12.50 CR", "3.00 DR", "7.25"], [-12.5, 3, 7.25]),
        (["Rs. 1,500/-", "Rs. 90"], [1500, 90]),
        (["AED 1,500", "AED 90"], [1500, 90]),
        (["1,500円", "90円"], [1500, 90]),
        (["7.5/10", "9/10"], [7.5, 9]),
        (["1.5x", "12x"], [1.5, 12]),
        (["(2.5)%", "10%"], [-0.025, 0.1]),
        (["10³", "2.5\N{MULTIPLICATION SIGN}10⁻²", "1½", "103"], [1000, 0.025, 1.5, 103]),
        (["59:30", "1:00:00", "1:06:00"], [59.5 / 60, 1, 1.1]),
        (["13:30", "14:15:00", "09:00:00"], [13.5, 14.25, 9]),
        (["1:30.5", "2:00.0"], [90.5 / 3600, 120 / 3600]),
    ],
)
def test_units_and_signs(cells, expected):
    assert_allclose(read(fitted(cells), cells), np.array(expected)[:, None])


@pytest.mark.parametrize("repeats", [1, 60])
def test_other_cells_are_levels_beside_the_number(repeats):
    odd = ["unknown", "Unknown", "<0.35", "<2", "V57", "V58", "90+", "NA"]
    cells = (MANY + odd) * repeats
    values = read(fitted(cells), cells)[: len(MANY) + len(odd)]
    assert_array_equal(values[:, 0], [*range(20, 60), NAN, NAN, 0.35, 2, NAN, NAN, 90, NAN])
    assert pd.factorize(values[:, 1])[0].tolist() == [0] * 40 + [1, 1, 2, 2, 3, 4, 5, 0]


def test_a_rare_suffix_is_a_multiplier_unless_it_is_one_of_a_run_of_letters():
    assert read(fitted(["7", "1.5M", *MANY * 100]), ["1.5M"]).tolist() == [[1.5e6]]
    assert read(fitted([*MANY, "12A", "12B"]), ["12B"])[0, 0] == 12


def test_a_value_with_its_error_is_the_value():
    assert read(fitted([f"{n} ± 0.{n}" for n in MANY]), ["33.5 ± 2"])[0, 0] == 33.5


def test_a_column_that_is_mostly_one_word_keeps_its_numbers():
    assert read(fitted(MANY + ["not asked"] * 100), ["33"])[0, 0] == 33


def test_a_new_remark_is_a_gap_with_a_warning_or_an_error():
    with pytest.warns(UnreadableValueWarning):
        assert np.isnan(read(fitted([*MANY, "unknown"]), [">70"])).all()
    with pytest.raises(AutostackError, match="should hold numbers, but has '>70'"):
        read(fitted(MANY), [">70"])


def test_dates_keep_their_remarks():
    cells = [f"2024-01-{day:02}" for day in range(1, 20)] + ["never"] * 5
    assert read(fitted(cells), ["never", "2024-01-05"])[:, -1].tolist() == [1, 0]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEF"],
        [
            f"{number} {street} Road"
            for number in range(30)
            for street in ["Elm", "Oak", "Ash", "Bay", "Mill"]
        ],
        [f"{day}-{month}" for day in range(1, 30) for month in ("Dec", "Jan")],
        [f"{code:05}" for code in range(9000, 99000, 1000)],
    ],
)
def test_codes_and_addresses_are_no_quantities(cells):
    assert fitted(cells).columns_[0].kind in ("category", "text")


def test_a_lost_or_gained_percent_sign_is_read_by_the_trained_range():
    rates = fitted(["5.5%", "12%", "24%"])
    assert_allclose(read(rates, [13.5, 0.0]), [[0.135], [0]])
    assert_allclose(read(rates, ["0.135"]), [[0.135]])
    assert_allclose(read(fitted([5.5, 24.0]), ["13.5%"]), [[13.5]])
    assert_allclose(read(fitted([0.055, 0.24]), ["13.5%"]), [[0.135]])
    for trained, later in [(["0.4%", "90%"], [0.5]), (["5.5%", "24%"], [13.5, 0.2])]:
        with pytest.raises(AutostackError, match="with a % sign"):
            read(fitted(trained), later)


def test_a_bare_number_is_refused_where_training_had_several_units():
    assert read(fitted(["3 kg", "5 kg"]), [4]) == 4
    with pytest.raises(AutostackError, match="with a unit"):
        read(fitted(["2h 50m", "45m"]), [170])


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("a", 1945, 2003),
        ("a", 1925, 2007),
        ("a", 1990, 2020),
        ("a", 2021, 2050),
        ("birth date", 1930, 1960),
    ],
)
def test_years_of_two_digits(name, first, last):
    days = [dt.date(year, 3, 15) for year in range(first, last)]
    cells = [day.strftime("%d/%m/%y") for day in days]
    expected = [(day - dt.date(1970, 1, 1)).days for day in days]
    assert read(fitted(cells, name), cells, name)[:, 0].tolist() == expected


@pytest.mark.parametrize("stray", ["note", "count", "price"])
def test_one_cell_does_not_set_the_decimal_mark(plain, saved, rng, stray):
    prices = rng.integers(1000, 900_000, 120)
    table = plain[["y"]].assign(note="fair", count=(prices % 7).astype(str))
    table["price"] = [f"{price:,}" for price in prices]
    table.loc[119, stray] = "1,6"
    assert column(saved(table), "price")[:119].tolist() == prices[:119].tolist()


def test_a_column_borrows_its_mark_from_columns_of_numbers(plain, saved):
    table = plain.map(lambda value: str(value).replace(".", ","))
    table["kg"] = [f"{row % 9 + 1},{row:03}" for row in range(120)]
    assert column(saved(table, sep="\t"), "kg")[1] == 2.001
    with pytest.raises(AutostackError, match="could have decimals or thousands"):
        saved(table[["kg"]].assign(y=np.arange(120), note=["1,6 tdi"] + ["fair"] * 119), sep=";")


def test_one_date_does_not_outvote_its_column():
    cells = [f"{day}/03/1970" for day in range(1, 29)] + ["03/25/1970"]
    assert read(fitted(cells), ["02/01/1970"])[0, 0] == 1


def test_a_note_that_starts_with_a_date_sets_no_order(plain, saved):
    table = plain.assign(day=["01/02/2024", "03/04/2024"] * 60, note="none so far")
    table.loc[0, "note"] = "13/02/2024 called back"
    with pytest.raises(AutostackError, match="the day or the month first"):
        saved(table)


@pytest.mark.parametrize(
    "levels",
    ["1M 3M 6M 1Y 2Y 5Y 10Y", "32B 34B 34D 36D 36B 38DD", "2T 3T 12M 18M", "1st 2nd 3rd"],
)
def test_a_few_numbers_with_letters_are_levels(levels):
    assert fitted(levels.split() * 9).columns_[0].kind == "category"


def test_amounts_that_repeat_are_numbers():
    assert read(fitted(["1.5L", "2L", "3L"] * 9), ["2.5L"]) == 2.5
    assert read(fitted(["1K", "5K", "10K", "500K", "1M", "5M"] * 9), ["2M"]) == 2e6


def test_network_addresses_are_no_numbers_and_set_no_decimal_mark(plain, saved):
    hosts = [f"192.168.100.{100 + row % 30}" for row in range(120)]
    data = saved(plain[["y"]].round().astype(int).assign(host=hosts, km=["12,345", "7,891"] * 60))
    assert data.encoder.kinds_["host"].kind == "category"
    assert column(data, "km")[0] == 12345
