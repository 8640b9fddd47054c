import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict

from autostack.nesting.probes import Finding, other_estimates
from autostack.nesting.problem import pose_problem
from autostack.table.dataset import prepare
from autostack.validation.metrics import METRICS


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
    findings = other_estimates(pose_problem(prepare(X, y, **roles), **posed or {}), limit)
    return {(finding.column, finding.kind): finding for finding in findings}


def headline_and_truth(X, y, new_X, new_y):
    model = LGBMRegressor(min_child_samples=5, verbose=-1, n_jobs=1)
    usual = cross_val_predict(model, X, y, cv=KFold(4, shuffle=True, random_state=0))
    other = model.fit(X, y).predict(new_X)
    return root_mean_squared_error(y, usual), root_mean_squared_error(new_y, other)


def test_the_figure_for_new_patients_is_near_the_truth():
    headline, truth = headline_and_truth(*visits(), *visits(600, seed=1))
    estimate = found(*visits())["patient", "group"].estimate(METRICS["rmse"], headline)
    assert headline < 0.7 * truth
    assert estimate == pytest.approx(truth, rel=0.2)


def test_the_figure_for_later_dates_is_near_the_truth():
    X, y = days(1300)
    numbers = X.assign(day=np.arange(1300))
    headline, truth = headline_and_truth(numbers[:1000], y[:1000], numbers[1000:], y[1000:])
    estimate = found(X[:1000], y[:1000])["day", "order"].estimate(METRICS["rmse"], headline)
    assert headline < 0.7 * truth
    assert estimate == pytest.approx(truth, rel=0.25)


def test_a_model_that_follows_a_trend_loses_nothing_to_it():
    X, y = days(drift=0)
    y += np.linspace(0, 30, len(y))
    finding = found(X, y)["day", "order"]
    trees, half, line = (finding.estimate(METRICS["rmse"], 1.0, share) for share in (0, 0.5, 1))
    assert trees > half > 2
    assert line is None
    assert found(X, y > 22)["day", "order"].linear_gap is not None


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


def test_a_model_that_gains_nothing_from_the_column_gets_no_second_figure():
    finding = Finding("patient", "group", usual_error=0.15, other_error=0.36, constant_error=0.5)
    assert 0.6 < finding.estimate(METRICS["roc_auc"], 0.87) < 0.7
    assert finding.estimate(METRICS["roc_auc"], 0.65) is None
