import numpy as np
import pandas as pd
import pytest

from autostack.table.checks.summaries import summary_rows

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
    "statistics": lambda t: [t, *(summed(t, how, how) for how in ("mean", "min", "max", "std"))],
    "total and mean": lambda t: [t, summed(t, "Sum"), summed(t, "Average", "mean")],
    "unlabelled mean": lambda t: [t, summed(t, None, "mean")],
    "subtotals": lambda t: with_subtotals(t, "{} total"),
    "subtotals first": lambda t: [summed(t, "Firm"), *with_subtotals(t, "{}", first=True)],
    "subtotals and total": lambda t: [*with_subtotals(t, "{}"), summed(t, None)],
    "two levels": lambda t: [
        *with_subtotals(t[:50], "{}"),
        summed(t[:50], "A"),
        *with_subtotals(t[50:], "{}"),
        summed(t[50:], "B"),
    ],
    "a level": lambda t: [*(summed(rows, "All") for _, rows in t.groupby("item")), t],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_summary_rows_are_left_out(sales, saved, layout):
    table = pd.concat(LAYOUTS[layout](sales))[list(sales)]
    assert summary_rows(table).tolist() == [isinstance(label, str) for label in table.index]
    data = saved(table.to_csv(index=False) + "Source: our own records\n* estimated,,,,\n")
    assert data.fingerprint == saved(sales).fingerprint
    assert {notice.kind for notice in data.notices} == {"left_out_rows"}


def test_a_share_that_is_half_of_all_is_no_total(sales):
    share = [0.99995, 0.7313, 0.26875] + [0.0] * 97
    assert not summary_rows(sales.assign(share=np.add(share, 1e-9))).any()


def test_ordinary_rows_are_never_taken_for_summaries():
    for seed in range(12):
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
            table.loc[:9, "brand"] = ["Total", "Average"] * 5
            assert not summary_rows(table).any(), (seed, table)


def test_a_label_alone_makes_no_summary(sales, rng):
    assert not summary_rows(sales.assign(item=rng.choice(["Total", "Subtotal"], 100))).any()
    sales.loc[99, ["item", "units", "cost"]] = ["Total", 3, 480.0]
    assert not summary_rows(sales).any()


@pytest.mark.parametrize("label", ["Total", "Subtotal"])
def test_a_labelled_total_of_more_rows_than_are_shown(sales, label):
    table = pd.concat([sales[:60], summed(sales, label).assign(item="nut")])
    assert np.flatnonzero(summary_rows(table)).tolist() == [60]
