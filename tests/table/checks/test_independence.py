"""Copies, rows of one patient, and columns that number the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from autostack.table.dataset import prepare

SOURCE = np.repeat(np.arange(120), 3)
STAMPS = {
    "date": pd.date_range("2024-01-01", periods=360, freq="37min"),
    "day": np.tile(["2024-01-01", "2024-02-01", "2024-03-01"], 120),
    "seconds": 1.7e9 + np.arange(360) * 61.5,
    "ticket": np.arange(360) ** 3,
    "nothing": 1,
}


def kinds(data):
    return {notice.kind: notice for notice in data.notices}


@pytest.mark.parametrize("remeasured", [False, True])
@pytest.mark.parametrize("stamp", STAMPS)
def test_copies_may_differ_in_a_stamp_and_in_the_target(plain, rng, stamp, remeasured):
    table = plain.iloc[SOURCE].assign(stamp=STAMPS[stamp], u=rng.normal(size=120)[SOURCE])
    table["y"] += remeasured * rng.normal(scale=0.1, size=360)
    data = prepare(table, "y")
    assert_array_equal(data.groups, SOURCE)
    assert set(kinds(data)) == {"copies"}


def test_dates_beside_small_categories_or_long_histories_make_no_copies(rng):
    small = pd.DataFrame(rng.integers(0, 4, (360, 5)))
    shops = pd.DataFrame(rng.normal(size=(15, 5))).iloc[np.arange(360) % 15]
    for table in (small, shops):
        assert prepare(table.assign(at=STAMPS["date"]), rng.normal(size=360)).groups is None


def test_one_label_for_each_patient_calls_for_groups_and_is_no_leak(rng):
    table = pd.DataFrame({"age": rng.normal(size=120)[SOURCE], "pulse": rng.normal(size=360)})
    table["patient_id"] = [f"P{number}" for number in SOURCE]
    y = rng.integers(2, size=120)[SOURCE]
    (notice,) = prepare(table, y).notices
    assert "--group 'patient_id'" in notice.message
    assert not prepare(table, y, groups="patient_id").notices


def test_saved_indexes_are_left_out_even_if_they_repeat(plain, saved):
    joined = pd.concat([plain[:60], plain[60:].reset_index(drop=True)])
    twice = joined.reset_index(names="Unnamed: 0")
    for text in (joined.to_csv(), twice.to_csv(), joined.reset_index().to_csv(index=False)):
        assert saved(text).encoder.required_ == ["u", "v"]


@pytest.mark.parametrize(
    ("name", "values"),
    [("t", range(1900, 2020)), ("dose_mg", range(1, 121)), ("level", range(5, 605, 5))],
)
def test_a_run_of_years_or_doses_is_a_feature(plain, name, values):
    assert name in prepare(plain.assign(**{name: values}), "y").encoder.required_


def test_the_date_that_orders_the_rows_is_a_feature_unless_it_is_dropped(plain):
    days = pd.date_range("2024-01-01", periods=120)
    data = prepare(plain.assign(day=days), "y", order="day")
    assert data.X.names == ("u", "v", "day (date)", "day (month)", "day (day)", "day (weekday)")
    assert data.fingerprint == prepare(plain, "y", order=days).fingerprint
    assert prepare(plain.assign(day=days), "y", order="day", drop=["day"]).X.names == ("u", "v")


@pytest.mark.parametrize("as_array", [False, True])
def test_a_number_that_orders_the_rows_is_a_feature_and_no_leak(plain, as_array):
    table = plain.assign(day=np.arange(120), y=np.arange(120) + plain["u"])
    data = prepare(table, "y", order=table["day"].to_numpy() if as_array else "day")
    assert "day" in data.X.names
    assert [column.name for column in data.encoder.columns_ if column.kind == "order"] == ["day"]
    assert not data.notices


def test_the_group_is_a_category_in_a_panel_and_no_feature_otherwise(plain):
    panel = plain.assign(shop=np.arange(120) % 4, month=np.arange(120) // 4)
    data = prepare(panel, "y", groups="shop", order="month")
    assert data.X.levels[data.X.names.index("shop")] == 4
    as_arrays = prepare(plain, "y", groups=panel["shop"], order=panel["month"])
    assert data.fingerprint == as_arrays.fingerprint

    assert "shop" not in prepare(panel, "y", groups="shop").X.names
    assert "shop" not in prepare(panel, "y", groups="shop", order="month", drop=["shop"]).X.names
    one_after_another = panel.assign(shop=np.arange(120) // 12)
    assert "shop" not in prepare(one_after_another, "y", groups="shop", order="month").X.names


def test_rows_with_equal_numbers_are_copies_only_if_their_words_are_equal_too(rng):
    notes = np.array([f"the parcel number {n} came late again" for n in range(120)])
    table = pd.DataFrame({"size": [0.0, np.nan] * 60, "note": notes}).iloc[SOURCE]
    assert_array_equal(prepare(table, rng.normal(size=360), types={"note": "text"}).groups, SOURCE)
