"""The rules of the champion, on monthly tables. `tests/cli/test_champion.py` has the commands."""

import numpy as np
import pandas as pd
import pytest
from stores import client

from autostack.errors import AutostackError
from autostack.tracking import find_model, load_search


def joined(*tables):
    return pd.concat(tables, ignore_index=True)


def with_text(table, rows):
    return table.astype({"a": object}).assign(a=lambda t: t["a"].mask(t.index < rows, "pending"))


def shuffled(table, columns):
    rng = np.random.default_rng(0)
    return table.assign(**{name: rng.permutation(table[name]) for name in columns})


def assert_stays(logged, reason):
    assert not logged.champion, logged.champion_note
    assert reason in logged.champion_note
    assert logged.champion_note.endswith(f"--version {logged.version}")
    assert find_model().version != logged.version


def assert_takes_over(logged):
    assert logged.champion, logged.champion_note
    assert find_model().version == logged.version


def amounts(seed, rows=2_000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return X.assign(y=X.sum(axis=1) + rng.normal(size=rows))


# A sound refit takes over


@pytest.mark.parametrize("keeps_old_rows", [False, True])
def test_a_monthly_refit_takes_over(lender, keeps_old_rows):
    months = [lender.month(0)]
    for seed in (1, 2, 3):
        months.append(lender.month(seed, rows=400))
        assert_takes_over(lender.refit(joined(*months) if keeps_old_rows else months[-1]))


def test_a_month_takes_over_from_a_year(lender):
    lender.search(lender.month(0, 12_000), name="year")
    assert_takes_over(lender.refit(lender.month(1)))


def test_a_refit_after_real_drift_takes_over(lender):
    assert_takes_over(lender.refit(lender.month(1, weights=(-2, 1, 0, 2, 2))))


def test_a_slightly_noisier_month_of_a_large_table_takes_over(lender):
    lender.search(amounts(0, 20_000), name="sales")
    noise = np.random.default_rng(9).normal(0, 0.4, 20_000)
    assert_takes_over(lender.refit(amounts(1, 20_000).assign(y=lambda t: t["y"] + noise)))


def test_a_few_unreadable_cells_cost_only_their_rows(lender):
    logged = lender.refit(with_text(lender.month(1), 3))
    assert_takes_over(logged)
    assert "997 rows" in logged.champion_note


def test_a_refit_is_not_blamed_for_what_its_nested_fits_did_not_see(lender):
    def noiseless(seed):
        X = pd.DataFrame(np.random.default_rng(seed).uniform(size=(3_000, 6))).add_prefix("x")
        return X.assign(y=X.sum(axis=1))

    lender.search(noiseless(1), "knn", name="sums")
    assert_takes_over(lender.refit(noiseless(2)))
    assert_stays(lender.refit(noiseless(2)), "both trained on")


def test_a_fresh_sample_of_categories_is_not_taken_for_the_old_one(lender):
    def answers(seed, rows):
        table = lender.month(seed, rows)
        return (table[["a", "b"]] > 0).assign(y=table["y"])

    lender.search(answers(0, 1_000), name="survey")
    assert_takes_over(lender.refit(answers(1, 990)))


def test_a_target_that_spreads_a_little_is_sound_and_one_in_other_units_is_not(lender):
    lender.search(amounts(0), name="sales")
    assert_stays(lender.refit(amounts(1).assign(y=lambda t: 100 * t["y"])), "check the table")
    assert_takes_over(lender.refit(amounts(2).assign(y=lambda t: 1.4 * t["y"])))


def test_a_refit_on_all_rows_in_time_order_is_not_blamed_for_its_last_fold(lender):
    table = amounts(0, 3_000).assign(day=np.arange(3_000) // 5)
    table["y"] += table["a"] * np.maximum(table["day"] - 450, 0) / 10
    lender.search(table[:2_850], "decision_tree", name="days", order="day")
    assert_takes_over(lender.refit(table))


def test_all_rows_in_time_order_take_over_from_one_month(lender):
    table = amounts(0, 2_000).assign(day=np.arange(2_000) // 10)
    table["offer"] = table["day"].between(120, 149) * (np.arange(2_000) % 2)
    table["y"] += 2 * table["offer"]  # which no nested fit on earlier days can know
    lender.search(table[1_200:1_500], name="days", order="day")
    assert_takes_over(lender.refit(table))


# Anything else does not


@pytest.mark.parametrize("unreadable", [0, 1])
def test_a_small_refit_stays_out_with_or_without_a_stray_cell(lender, unreadable):
    lender.search(lender.month(0, 3_000), "extra_trees", name="forest")
    assert_stays(lender.refit(with_text(lender.month(1, 60), unreadable)), "worse")


def test_a_table_too_small_to_show_a_loss_stays_out(lender):
    assert_stays(lender.refit(lender.month(2, 30)), "far fewer rows")


def test_a_table_that_the_champion_mostly_cannot_read_stays_out(lender):
    assert_stays(lender.refit(with_text(lender.month(1), 900)), "'pending'")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda t: t.assign(a=None, b=None, c=None), "'a', 'b', 'c', now empty"),
        (lambda t: t.assign(e=None), "'e', now empty"),
        (lambda t: shuffled(t, "abc"), "check the table"),
        (lambda t: shuffled(t, "a"), "check the table"),
        (lambda t: t.assign(a=0, b=t["b"].mask(t.index < 800)), "check the table"),
        (lambda t: shuffled(t, "y"), "not clearly better than a constant"),
        (lambda t: t.assign(y=t["y"].map({"yes": "no", "no": "yes"})), "labels are swapped"),
    ],
)
def test_a_broken_table_is_left_to_a_person(lender, damage, reason):
    assert_stays(lender.refit(damage(lender.month(1))), reason)


def test_a_broken_month_is_not_hidden_by_the_sound_rows_before_it(lender):
    table = lender.month(0, 2_400).assign(day=np.arange(2_400) // 10)
    earlier, month = table[:2_100], table[2_100:]
    lender.search(earlier, name="days", order="day")
    assert_stays(lender.refit(joined(earlier, shuffled(month, "abcd"))), "300 added rows")
    assert_stays(lender.refit(joined(earlier, month.assign(y="no"))), "the same target")
    assert_takes_over(lender.refit(table))


def test_an_extract_with_an_edited_cell_has_no_newer_rows(lender):
    extract = lender.month(0)[:600].copy()
    extract.loc[0, "a"] = 0.5
    assert_stays(lender.refit(extract), "lacks 401 of its rows")


@pytest.mark.parametrize("keeps_old_rows", [False, True])
def test_old_rows_do_not_displace_newer_ones(lender, keeps_old_rows):
    first, old_rows, later = load_search(), lender.month(0), lender.month(1)
    assert_takes_over(lender.refit(joined(old_rows, later) if keeps_old_rows else later))
    resumed = lender.search(old_rows, name=None, resume=first.run_id, trials=2)
    assert_stays(resumed, "has no newer")
    assert_stays(lender.search(old_rows[::-1], seed=1), "has no newer")


def test_an_old_table_is_known_by_its_fingerprint_after_many_others(lender, monkeypatch):
    monkeypatch.setattr("autostack.tracking.models.champion.MOST_EARLIER_TABLES", 1)
    for seed in (1, 2):
        assert_takes_over(lender.refit(lender.month(seed)))
    assert_stays(lender.refit(lender.month(0)), "has no newer")


def test_earlier_dates_do_not_displace_later_ones(lender):
    table = amounts(0).assign(day=np.arange(2_000) // 5)
    lender.search(table[1_000:], name="days", order="day")
    assert_stays(lender.refit(table[:1_000]), "has no newer")


def test_resuming_the_champions_own_search_replaces_it(lender):
    assert_takes_over(lender.search(lender.month(0), resume=load_search().run_id, trials=2))


def test_a_model_over_the_champions_cap_stays_out_unless_it_has_its_own(lender):
    lender.search(amounts(0), name="small", max_size=2 * 10**6)
    large = {"slots": {"knn": {}}}
    table = amounts(1, 30_000).assign(**{f"x{n}": amounts(n + 2, 30_000)["a"] for n in range(12)})
    assert_stays(lender.search(table, large, name="small"), "over the old one's --max-size")


def test_a_champion_that_raises_stays(lender, monkeypatch):
    def fail(*_):
        raise ZeroDivisionError("stale library")

    model = find_model().load()
    model.predict_proba = fail
    monkeypatch.setattr("autostack.tracking.retrieval.load_native", lambda _: model)
    assert_stays(lender.refit(lender.month(1)), "it raised ZeroDivisionError: stale library")


def test_a_fault_of_the_comparison_is_not_passed_off_as_a_verdict(lender, monkeypatch):
    def fail(*_):
        raise ZeroDivisionError("our own fault")

    monkeypatch.setattr("autostack.tracking.models.comparison.paired_gain", fail)
    with pytest.raises((AutostackError, ZeroDivisionError), match="our own fault"):
        lender.refit(lender.month(1))
    assert client().get_registered_model("loans").aliases == {"champion": 1}
