"""Columns that are mostly numbers, however they are written."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from autostack.errors import AutostackError
from autostack.table.columns import Number
from autostack.table.columns.cells import Cells
from autostack.table.columns.spelling import Spelling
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
        (["12.50-", "3.00", "7.25"], [-12.5, 3, 7.25]),
        (["12.50 DR", "3.00"], [-12.5, 3]),
        (["$45K", "$60K"], [45e3, 60e3]),
        (["45k", "60k"], [45e3, 60e3]),
        (["900k", "1.2m", "35.5k"], [900e3, 1.2e6, 35.5e3]),
        (["1.2M", "3.4B"], [1.2e6, 3.4e9]),
        (["2700K", "4000K"], [2700, 4000]),
        (["0", "0", "0", "5%", "10%"], [0, 0, 0, 0.05, 0.1]),
        (["0", "0", "0", "2 kg", "3 kg", "500 g"], [0, 0, 0, 2, 3, 0.5]),
        (["1,250", "0,125", "2,750"], [1.25, 0.125, 2.75]),
        (["6M", "18M"], [6, 18]),
        (["3 cr", "4 cr"], [3, 4]),
        (["1", "1,5", "2", "2,5", "3"], [1, 1.5, 2, 2.5, 3]),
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


def test_a_value_with_its_error_is_the_value():
    assert read(fitted([f"{n} ± 0.{n}" for n in MANY]), ["33.5 ± 2"])[0, 0] == 33.5


def test_a_column_that_is_mostly_one_word_keeps_its_numbers():
    assert read(fitted(MANY + ["not asked"] * 100), ["33"])[0, 0] == 33


def test_a_new_remark_is_missing_with_a_warning_or_an_error():
    with pytest.warns(UnreadableValueWarning):
        assert np.isnan(read(fitted([*MANY, "unknown"]), [">70"])).all()
    with pytest.raises(AutostackError, match="should hold numbers, but has '>70'"):
        read(fitted(MANY), [">70"])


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


def test_a_bare_number_is_refused_where_training_had_several_units():
    assert read(fitted(["3 kg", "5 kg"]), [4]) == 4
    with pytest.raises(AutostackError, match="with a unit"):
        read(fitted(["2h 50m", "45m"]), [170])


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


def test_amounts_that_repeat_are_numbers():
    assert read(fitted(["1.5L", "2L", "3L"] * 9), ["2.5L"]) == 2.5
    assert read(fitted(["1K", "5K", "10K", "500K", "1M", "5M"] * 9), ["2M"]) == 2e6


def test_network_addresses_are_no_numbers_and_set_no_decimal_mark(plain, saved):
    hosts = [f"192.168.100.{100 + row % 30}" for row in range(120)]
    data = saved(plain[["y"]].round().astype(int).assign(host=hosts, km=["12,345", "7,891"] * 60))
    assert data.encoder.kinds_["host"].kind == "category"
    assert column(data, "km")[0] == 12345


@pytest.mark.parametrize(
    "levels",
    [
        "50-|55-|60-|65-|70-",
        "2.5-|5.0-|7.5-|0",
        "$50-|$100-|$200-",
        "|".join(f"{age}-" for age in range(0, 90, 5)) + "|90+",
        "1|1-|2|2-|3|3-|4|4-|5|5-|6",
        "|".join(MANY) + "|60\N{EN DASH}",
        "(1)|(2)|(3)",
        "3M|6M|12M|18M|24M|1.5Y|2Y|3Y",
        "1d|7d|14d|1m|3m|6m|9m|12m",
        "12h|1w|2w|1m|3m|6m|9m|12m",
        "1y 6m|2y 3m|3y 1m|4y 9m|5y 2m|6y 6m",
        "100m|400m|800m|1500m|3000m|5K|10K|21.1K",
        "100M|200M|400M|800M|5K|10K|100K",
        "1.4|1.6|1.8|2.0|2.5|3.0|1.5T|2.0T",
        "256B|512B|4K|16K|64K|1M|2M",
        "2T|3T|4T|6M|12M|18M",
        "32B|34B|34D|36D|36B|38DD",
        "64GB SSD|128GB SSD|256GB SSD|512GB SSD|500GB HDD|1TB HDD|2TB HDD",
        "2 days ago|4 days ago|5 days ago|6 days ago|9 days ago|3 weeks ago",
        "$20/hr|$25/hr|$30/hr|$35/hr|$40/hr|$45/hr|$50000/yr",
        "10°C|15°C|20°C|25°C|30°C|35°C|70°F",
        "9 am|10 am|11 am|1 pm|2 pm|3 pm|4 pm",
        "5%|10%|15%|20%|25%|30%|35",
        "1 kg|2 kg|3 kg|4 kg|5 kg|500 g|750",
        "4.5 cr|1.2 cr|2 cr|3 cr|5 cr|6 cr|45 lakh",
        "|".join(f"{year} Q{quarter}" for year in range(2005, 2020) for quarter in (1, 2, 3, 4)),
        "|".join(f"{year} H{half}" for year in range(2000, 2009) for half in (1, 2)),
        "1,2|1,3|2,3|2,4|3,4|1,4|4,5|1,2,3",
        "1st|2nd|3rd",
        "|".join(f"{number} [{name}]" for number in range(9) for name in "abcdef"),
        "<12 yrs|12 yrs|13-15 yrs|16 yrs|>16 yrs",
        "1:10|1:20|1:40|1:80|1:160",
        "|".join(f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2012)),
    ],
)
def test_cells_with_two_meanings_stay_levels(levels):
    levels = levels.split("|")
    kind = fitted(levels * 9).kinds_["a"]
    assert kind.kind == "category"
    assert set(kind.codes) == {level.removesuffix(".0") for level in levels}


@pytest.mark.parametrize("repeats", [1, 60])
@pytest.mark.parametrize("stray", ["65-", "(7)", "4,6", "12B", "6 months", "40%"])
def test_a_stray_cell_in_doubt_is_a_level_beside_the_numbers(stray, repeats):
    cells = [*map(str, range(1, 65)), stray] * repeats
    encoder = fitted(cells)
    assert encoder.columns_[0].detail.startswith(f"1 to 64, also {stray.casefold()!r}")
    assert_array_equal(read(encoder, cells)[63:65], [[64, 0], [NAN, 1]])


def test_a_later_cell_in_a_doubtful_notation_gets_no_value():
    with pytest.warns(UnreadableValueWarning):
        assert np.isnan(read(fitted([*MANY * 2, "65-"]), ["70-"])).all()


def test_many_trailing_signs_among_positive_numbers_are_negative():
    assert read(fitted([*MANY, *(f"{number}-" for number in MANY)]), ["33-"]) == -33


def test_a_declared_number_has_no_sign_or_comma_in_doubt():
    cells = ["50-", "4,6", *MANY]
    encoder = TableEncoder({"a": "number"}).fit(pd.DataFrame({"a": cells}))
    assert read(encoder, cells)[:2].tolist() == [[-50], [4.6]]


def test_a_few_commas_are_decimal_only_where_the_file_uses_them(plain, saved):
    rooms = [*"123456789" * 13, "4,6", "2,5", "14,15"]
    assert saved(plain.assign(k=rooms)).encoder.kinds_["k"].kind == "category"
    assert saved(plain.assign(k=rooms), sep=";").encoder.kinds_["k"].kind == "category"
    commas = plain.map(lambda value: str(value).replace(".", ","))
    for table, sep in [(commas, "\t"), (plain[["y"]].astype(int), ";")]:
        assert column(saved(table.assign(k=rooms), sep=sep), "k")[-2] == 2.5


def test_marks_with_a_minus_are_classes_as_written(plain, saved):
    marks = ["1", "1-", "2", "2-"]
    assert saved(plain.assign(y=marks * 30)).task.classes.tolist() == marks


def test_a_rare_multiplier_is_found_beyond_the_sample():
    cells = ["7", "1.5M", *map(str, range(1000, 5000))]
    assert read(fitted(cells), ["1.5M"]).tolist() == [[1.5e6]]


@pytest.mark.parametrize(
    "cells",
    [
        [*MANY, *(f"{number} kg" for number in MANY)],
        ["1st", "2nd", "3rd", *(f"{number}th" for number in range(4, 21))],
        ["1 day ago", *(f"{number} days ago" for number in range(2, 21))],
    ],
)
def test_a_unit_that_is_inflected_or_left_out_keeps_its_numbers(cells):
    expected = [int(re.match(r"\d+", cell)[0]) for cell in cells]
    assert read(fitted(cells), cells)[:, 0].tolist() == expected


def test_a_lost_or_gained_percent_sign_is_refused():
    rates = fitted(["5.5%", "12%", "24%"])
    assert read(rates, [0.0]) == 0
    for later in ([13.5], ["0.135"]):
        with pytest.raises(AutostackError, match="with a unit, such as '%'"):
            read(rates, later)
    with pytest.raises(AutostackError, match=r"has '13\.5%'"):
        read(fitted([5.5, 24.0]), ["13.5%"])


def test_a_stored_column_with_no_doubts_reads_every_notation():
    cells = Cells.of("a", ["50-", "4,6", "1TB HDD"], Spelling())
    values, irregular = Number(unit="GB SSD").read(cells)
    assert values.tolist() == [-50, 4.6, 1]
    assert irregular.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("stored", "cells", "expected"),
    [
        (Number(), ["37%"], [0.37]),
        (Number(magnitudes=(5, 24)), ["13%"], [13]),
        (Number(unit="%", magnitudes=(0.05, 0.24)), [13, 0.13, 2], [0.13, 0.13, NAN]),
        (Number(magnitudes=(5, 24), remarks=("unclear unit",)), ["13%"], [NAN]),
    ],
)
def test_a_stored_column_reads_percentages_as_it_did(stored, cells, expected):
    assert_allclose(stored.read(Cells.of("a", cells, Spelling()))[0], expected)


def test_many_values_stay_numbers_beside_a_minority_in_another_unit():
    cells = [f"{number} kmpl" for number in range(1, 91)] + ["17 km/kg"] * 10
    assert_array_equal(read(fitted(cells), cells)[89:91], [[90, 0], [NAN, 1]])


def test_a_few_measurements_stay_numbers_beside_a_word():
    assert read(fitted(["3 kg", "5 kg", "7 kg", "unknown"] * 9), ["4 kg"])[0, 0] == 4


def test_prices_in_thousands_do_not_borrow_a_decimal_comma(plain, saved):
    table = plain[["y"]].astype(int).assign(price=["12,500", "7,900"] * 60)
    assert column(saved(table.assign(size=["1,5", "2,5"] * 60)), "price")[0] == 12500


def test_two_cells_of_another_column_do_not_set_the_decimal_mark(plain, saved):
    table = plain[["y"]].astype(int).assign(price=["12,510", "7,920"] * 60)
    table["size"] = ["1,5", "2,5", *"12" * 59]
    assert column(saved(table), "price")[0] == 12510
