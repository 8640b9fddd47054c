"""The measurements on new groups and later dates, and the comparison with naive forecasts."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import root_mean_squared_error

from autostack.nesting.independence import _compare, compare_with_naive_forecasts, other_estimates
from autostack.nesting.problem import pose_problem
from autostack.table.dataset import prepare


def visits(patients=150, effect=2.0, seed=0):
    """Six rows for each patient, whose height and weight tell who it is and nothing else."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(rng.permutation(patients), 6)
    X = pd.DataFrame(rng.normal(size=(patients, 2))[patient], columns=["height", "weight"])
    X["dose"], X["patient"] = rng.normal(size=len(X)), patient + 1000 * seed
    noise = effect * rng.normal(size=patients)[patient] + 0.5 * rng.normal(size=len(X))
    return X, X["dose"] + noise


def days(rows=1000, drift=8.0):
    rng = np.random.default_rng(0)
    time, X = np.linspace(0, 1, rows), pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    y = 2 * X["a"] + drift * time * (1 + X["b"]) + rng.normal(size=rows)
    return X.assign(day=pd.Timestamp("2022-01-01") + pd.to_timedelta(time * 900 // 1, "D")), y


def found(X, y, limit=None, posed=None, **roles):
    others = other_estimates(pose_problem(prepare(X, y, **roles), **posed or {}), limit)
    return {(other.column, other.kind): other for other in others}


def forest_error(X, y, new_X, new_y):
    forest = ExtraTreesRegressor(30, random_state=0).fit(X, y)
    return root_mean_squared_error(new_y, forest.predict(new_X))


def test_the_figure_for_new_patients_is_near_the_truth():
    other = found(*visits())["patient", "group"]
    truth = forest_error(*visits(), *visits(600, seed=1))
    assert other.usual < 0.7 * truth
    assert other.estimate == pytest.approx(truth, rel=0.2)


def test_the_figure_for_later_dates_is_near_the_truth():
    X, y = days(1300)
    other = found(X[:1000], y[:1000])["day", "order"]
    X["day"] = np.arange(1300)
    truth = forest_error(X[:1000], y[:1000], X[1000:], y[1000:])
    assert other.usual < 0.8 * truth
    assert other.estimate == pytest.approx(truth, rel=0.25)


def test_a_count_of_days_is_a_date():
    X, y = days()
    assert list(found(X.assign(day=np.arange(len(X))), y)) == [("day", "order")]
    assert not found(X.rename(columns={"day": "birth date"}), y)


@pytest.mark.parametrize(
    ("roles", "advice"),
    [
        ({}, "--group patient."),
        ({"order": np.arange(900) % 6}, "--group patient and no --order-by"),
    ],
)
def test_the_figure_is_called_a_quick_models_and_comes_with_its_option(roles, advice):
    problem = pose_problem(prepare(*visits(), **roles))
    (other,) = other_estimates(problem)
    assert other.describe(problem).startswith("A quick model does worse on new values of patient")
    assert advice in other.describe(problem)


@pytest.mark.parametrize("how", ["text", "unnamed", "dropped", "panel", "classes", "quantiles"])
def test_a_patient_is_found_however_it_is_given(how):
    X, y = visits()
    options = {
        "dropped": {"drop": ["patient"]},
        "panel": {"groups": "patient", "order": np.arange(900) % 6},
        "quantiles": {"posed": {"quantiles": (0.1, 0.9)}},
    }.get(how, {})
    if how == "text":
        X["patient"] = "P" + X["patient"].astype(str)
    name = "x7" if how == "unnamed" else "patient"
    X, y = X.rename(columns={"patient": name}), y > 0 if how == "classes" else y
    assert list(found(X, y, **options)) == [(name, "group")]


def test_the_patient_is_named_and_not_a_column_that_follows_from_it():
    X, y = visits()
    X.insert(0, "ward", [f"w{patient % 110}" for patient in X["patient"]])
    assert list(found(X, y)) == [("patient", "group")]


def test_a_sample_of_a_large_table_keeps_its_groups():
    assert list(found(*visits(20_000), limit=10)) == [("patient", "group")]


def test_nothing_is_found_where_it_makes_no_difference():
    assert not found(*visits(effect=0))
    assert not found(*visits(), groups="patient", keep=["patient"])
    assert not found(*days(), order="day")
    X, y = days(drift=0)
    rng = np.random.default_rng(1)
    region, age = rng.integers(12, size=1000), rng.integers(18, 90, size=1000)
    X = X.assign(region=[f"r{code}" for code in region], age=age)
    assert not found(X, y + 3 * rng.normal(size=12)[region] + 5 * np.sin(age / 9))


def test_a_straight_trend_costs_the_quick_model_as_little_as_it_costs_a_stack():
    X, y = days(drift=0)
    y += np.linspace(0, 30, len(y))
    others = found(X.assign(day=np.arange(len(X))), y)
    assert all(other.estimate < 2 for other in others.values())


def test_a_few_wild_rows_are_no_evidence_against_later_dates():
    X, y = days(300, drift=0)
    X.loc[296:, "b"], y[296:] = 9, 60
    assert not found(X, y)


def test_a_column_that_matters_far_more_is_named_before_one_with_a_likelier_name():
    rng = np.random.default_rng(0)
    user, site = rng.integers(50, size=(2, 1500))
    X = pd.DataFrame({"user": [f"u{code}" for code in user], "site": [f"s{code}" for code in site]})
    y = 0.7 * rng.normal(size=50)[user] + 3 * rng.normal(size=50)[site] + rng.normal(0, 0.3, 1500)
    assert list(found(X, y)) == [("site", "group")]


@pytest.mark.parametrize(("metric", "is_reported"), [("roc_auc", False), ("log_loss", True)])
def test_less_certain_predictions_are_reported_only_if_the_metric_minds(metric, is_reported):
    rows, y = np.arange(900), np.arange(900) % 2
    problem = pose_problem(prepare(visits()[0], y), metric=metric)
    usual, other = (doubt + (1 - 2 * doubt) * np.eye(2)[y][:, [[0, 1]] * 2] for doubt in (0.1, 0.3))
    other[0] = other[1]
    found = _compare(problem, rows, usual, other, rows, "patient", "group")
    assert (found is not None) == is_reported


def monthly_sales(cities=4):
    """Each city repeats a yearly pattern of its own."""
    rng = np.random.default_rng(0)
    month, city = np.divmod(np.arange(84 * cities), cities)
    dates = pd.date_range("2015-01-01", periods=84, freq="MS")[month]
    X = pd.DataFrame({"date": dates, "city": [f"c{code}" for code in city]})
    pattern = 100 * rng.normal(size=(cities, 12))
    return X.assign(x=rng.normal(size=len(X))), pattern[city, month % 12] + rng.normal(size=len(X))


def naive_warning(X, y, noise, posed=None, **roles):
    """The warning about a model whose predictions are the target plus that much noise."""
    problem = pose_problem(prepare(X, y, **roles), **posed or {})
    predictions = problem.data.y[:, None] + noise * np.ones(problem.objective.width)
    notices = compare_with_naive_forecasts(problem, predictions)
    return notices[0].message if notices else ""


@pytest.mark.parametrize("groups", ["city", None])
@pytest.mark.parametrize("posed", [{"metric": "mae"}, {"quantiles": (0.1, 0.5, 0.9)}])
def test_the_last_season_is_named_when_it_wins(groups, posed):
    X, y = monthly_sales()
    message = naive_warning(X, y, 30, posed, order="date", groups=groups)
    naive, model = re.search(r"season of 12 steps .* mae (\S+) against (\S+)\.", message).groups()
    assert float(naive) == pytest.approx(2 / np.sqrt(np.pi), rel=0.2)
    assert float(model) == 30
    assert not naive_warning(X, y, 0.5, posed, order="date", groups=groups)


def test_a_shop_and_a_product_together_make_a_series():
    X, y = monthly_sales(6)
    X = X.assign(city=np.tile(list("aabbcc"), 84), product=np.tile(list("uv"), 252))
    assert "last season" in naive_warning(X, y, 30, order="date")


def test_the_last_value_knows_no_more_than_the_model():
    X, y = np.random.default_rng(0).normal(size=(700, 1)), np.arange(700.0)
    message = naive_warning(X, y, 100, {"metric": "mae"}, order=y)
    # Each fold has 100 rows, which lie from 1 to 100 steps past the last known one.
    assert "last known value beats the model on the same rows: mae 50.5 against 100" in message
    assert not naive_warning(X, y, 10, order=y)


def test_a_lead_within_chance_is_no_win():
    X, y = np.random.default_rng(0).normal(size=(700, 1)), np.arange(700.0)
    assert not naive_warning(X, y, 51, {"metric": "mae"}, order=y)


def test_a_skipped_day_does_not_shift_the_weekdays():
    rng = np.random.default_rng(0)
    day = np.sort(rng.permutation(500)[:400])
    X, y = pd.DataFrame({"day": day, "x": rng.normal(size=400)}), 50.0 * (day % 7 > 4) + day / 1000
    assert "season of 7 steps" in naive_warning(X, y, 1, order="day")


def test_a_lasting_class_is_compared_by_accuracy():
    X, y = np.random.default_rng(0).normal(size=(700, 1)), np.arange(700) // 230 % 2
    problem = pose_problem(prepare(X, y, order=np.arange(700)), metric="log_loss")
    (notice,) = compare_with_naive_forecasts(problem, np.tile([0.4, 0.6], (700, 1)))
    assert "accuracy" in notice.message


def test_events_that_share_their_days_are_no_time_series():
    X, y = visits()
    assert not naive_warning(X, y, 1000)
    assert not naive_warning(
        X.assign(ticket=np.arange(900) * 7 % 450), y, 1000, order=np.arange(900) // 30
    )
