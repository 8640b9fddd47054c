import numpy as np
import pandas as pd
import pytest

from autostack.errors import AutostackError
from autostack.table.dataset import prepare

NUMBERS = ["units", "cost", "y"]


@pytest.fixture
def sales(rng):
    return pd.DataFrame(
        {
            "region": np.repeat(["east", "north", "south", "west"], 25),
            "item": rng.choice(["nut", "bolt", "pin"], 100),
            "units": rng.integers(1, 90, 100),
            "cost": rng.uniform(1, 500, 100).round(2),
            "y": rng.uniform(20, 80, 100).round(1),
        }
    )


def summed(rows, label, how="sum"):
    return rows[NUMBERS].agg([how]).round(2).assign(region=label)


def with_subtotals(sales, label, first=False):
    parts = [[rows, summed(rows, label.format(name))] for name, rows in sales.groupby("region")]
    return [part for pair in parts for part in (pair[::-1] if first else pair)]


LAYOUTS = {
    "last": lambda t: [t, summed(t, "Total")],
    "first": lambda t: [summed(t, "All"), t],
    "unlabelled": lambda t: [t, summed(t, None)],
    "any label": lambda t: [t[:40], summed(t, "Company").assign(item="nut"), t[40:]],
    "rounded": lambda t: [t, summed(t, "Firm").round(-1).assign(item="nut")],
    "total and mean": lambda t: [t, summed(t, "Sum"), summed(t, "Average", "mean")],
    "subtotals": lambda t: with_subtotals(t, "{} total"),
    "subtotals first": lambda t: [summed(t, "Firm"), *with_subtotals(t, "{}", first=True)],
    "subtotals and total": lambda t: [*with_subtotals(t, "{}"), summed(t, None)],
    "one subtotal": lambda t: [t[:50], summed(t[25:50], "Subtotal"), t[50:]],
    "two levels": lambda t: [
        *with_subtotals(t[:50], "{}"),
        summed(t[:50], "A"),
        *with_subtotals(t[50:], "{}"),
        summed(t[50:], "B"),
    ],
    "a level": lambda t: [*(summed(rows, "All") for _, rows in t.groupby("item")), t],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_total_is_refused_until_it_is_kept(sales, saved, layout):
    table = pd.concat(LAYOUTS[layout](sales))[list(sales)]
    with pytest.raises(AutostackError, match=r"is a total.*--keep-totals") as refusal:
        saved(table)
    named = int(str(refusal.value).split()[2]) - 1
    assert table.index[named] == "sum"
    assert len(saved(table, keep_totals=True).y) == len(table)


@pytest.mark.parametrize("layout", ["last", "first", "unlabelled", "total and mean", "subtotals"])
def test_one_column_of_whole_numbers_is_enough(sales, saved, layout):
    table = pd.concat(LAYOUTS[layout](sales.round()))[["region", "item", "y"]]
    with pytest.raises(AutostackError, match="sums other rows in 'y'"):
        saved(table)


def test_a_total_is_found_behind_currency_signs_and_in_an_array(sales, saved):
    table = pd.concat(LAYOUTS["last"](sales))
    with pytest.raises(AutostackError, match=r"Data row 101 \('Total'\)"):
        saved(table[["region"]].assign(y=table.cost.map("${:,.2f}".format)))
    with pytest.raises(AutostackError, match="Data row 101 is a total"):
        prepare(table[["units", "cost"]].to_numpy(), table.y.to_numpy())


def test_a_total_with_no_target_is_left_out_like_any_such_row(sales, saved):
    data = saved(pd.concat([sales, summed(sales, "Total").assign(y=np.nan)]))
    assert data.fingerprint == saved(sales).fingerprint
    assert [notice.kind for notice in data.notices] == ["missing_target"]


def test_a_share_that_is_half_of_all_is_no_total(sales):
    share = [0.99995, 0.7313, 0.26875] + [0.0] * 97
    assert len(prepare(sales.assign(share=np.add(share, 1e-9)), "y").y) == 100


@pytest.mark.parametrize("seed", range(9))
def test_ordinary_rows_are_no_totals(seed):
    rng = np.random.default_rng(seed)
    rows = (15, 200, 2000)[seed % 3]
    size = rng.lognormal(3, 2, (rows, 1))
    for values in (
        rng.normal(size=(rows, 2)).round(2),
        rng.poisson(0.3, (rows, 8)),
        (size * rng.uniform(0.9, 1.1, (rows, 4))).round(1),
        np.sort(rng.integers(0, 99, (rows, 3)), axis=0) * 1000,
        np.repeat(rng.normal(size=(rows, 3)), 3, axis=0),
        np.arange(rows)[:, None] * [1, 2, 10, 365],
    ):
        table = pd.DataFrame(values)
        table["brand"] = rng.choice(["Total", "All", "Average", None, "Esso"], len(table))
        assert len(prepare(table, rng.normal(size=len(table))).y) == len(table)


@pytest.mark.parametrize("word", ["Total", "Subtotal", "Average", "All"])
def test_a_word_alone_proves_nothing(sales, saved, rng, word):
    level = rng.choice([word, "Wedge", "Partial"], 100)
    assert len(saved(sales.assign(item=level, cost=sales.cost.mask(level == word))).y) == 100
    assert word in saved(sales.assign(y=level)).task.classes
    sales.loc[99, ["item", "units", "cost"]] = [word, np.nan, 9999.0]
    assert len(saved(sales).y) == 100


def test_the_halves_of_a_balanced_design_are_no_totals(plain, saved):
    table = plain.assign(operation=["Total", "Partial"] * 60, dose=np.arange(120) // 2)
    assert len(saved(table).y) == 120


def test_a_row_of_averages_is_data(sales, saved):
    assert len(saved(pd.concat([sales, summed(sales, "Average", "mean")])).y) == 101


def test_a_bundle_of_the_items_before_it_is_no_total(sales, saved):
    sales.loc[50, NUMBERS] = sales.loc[47:49, NUMBERS].sum()
    assert len(saved(sales).y) == 100


def test_portions_that_add_up_are_no_totals(sales, saved):
    for start in (40, 43):
        sales.loc[start + 2, NUMBERS] = sales.loc[start : start + 1, NUMBERS].sum()
    sales.loc[40:45, NUMBERS] *= 9
    assert len(saved(sales).y) == 100


def test_an_outlier_may_sum_the_rows_before_it_in_one_column(sales, saved):
    sales.loc[24, "units"] = sales.units[:24].sum()
    assert len(saved(sales).y) == 100


@pytest.mark.parametrize("grand_totals", [0, 1, 2])
def test_labelled_totals_are_tried_together_wherever_they_stand(sales, saved, grand_totals):
    sales = sales.round()
    parts = [*with_subtotals(sales, "{} total"), *[summed(sales, "Total")] * grand_totals]
    table = pd.concat(parts).sample(frac=1, random_state=0)
    with pytest.raises(AutostackError, match="is a total"):
        saved(table[["region", "item", "y"]])


def test_a_grand_total_may_be_rounded_more_than_its_rows(sales, saved):
    table = pd.concat([sales, summed(sales, "Firm").round(-1)])
    with pytest.raises(AutostackError, match="is a total"):
        saved(table[["region", "cost"]].assign(y=["a", "b"] * 50 + ["a"]))


def test_one_column_of_changes_that_add_up_makes_no_subtotal(sales, saved, rng):
    changes = rng.normal(0.5, size=100).round(6)
    changes[99] = changes[:99].sum()
    changes[0] += 50
    changes[1] -= 50
    assert len(saved(sales.assign(change=changes)).y) == 100
