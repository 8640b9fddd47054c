"""What a model's validator asks for: rates by segment, effects and reasons."""

import json

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix
from tables import KINDS, mixed_table

from autostack import AutostackError, workflows
from autostack.report import effects
from autostack.settings import Settings

pytestmark = pytest.mark.filterwarnings("error::autostack.table.encoder.CellWarning")


def table(kind, seed=0):
    """A column of every kind, written as in a file."""
    X, y = mixed_table(kind, seed=seed)
    rng, rows = np.random.default_rng(seed), len(X)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    words = rng.choice(["late", "rude", "kind", "box", "fine", "cheap"], (rows, 6))
    return X.assign(
        rate=[f"{value:.1f}%" for value in rng.uniform(1, 9, rows)],
        load=[f"{n} {'kg' if n % 2 else 'g'}" for n in rng.integers(1, 900, rows)],
        joined=days.strftime("%d/%m/%Y"),
        called=[f"{hour:02}:30" for hour in rng.integers(0, 24, rows)],
        paid=rng.random(rows) < 0.5,
        owner=pd.Categorical([f"owner{number // 2}" for number in range(rows)]),
        fraud=(np.arange(rows) == 7).astype(int),
        note=[" ".join(row) for row in words],
    ), y


@pytest.fixture(scope="module")
def models():
    settings = Settings(trials=1, folds=3, space={"slots": {"linear": {}}})
    wiring = {"tracking": False, "executor": InlineExecutor()}
    return {kind: workflows.search(*table(kind), settings, **wiring).result.model for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_the_rates_of_a_segment_are_weighted(models, kind):
    model, (X, y) = models[kind], table(kind, seed=1)
    X = X.assign(branch=np.arange(len(X)) % 2, weight=np.arange(len(X)) % 5)
    found = model.evaluate(X, y, by="branch", sample_weight="weight").segments[1]
    X, y, weight = X[1::2], y[1::2], X["weight"][1::2]
    if kind == "regression":
        expected = [np.average(values, weights=weight) for values in (model.predict(X), y)]
        assert_allclose([found.predicted, found.observed], expected)
        assert "flagged" not in found
        return
    at, label = 0, model.classes_[0]
    counts = confusion_matrix(y == label, model.predict(X) == label, sample_weight=weight)
    (tn, fp), (fn, tp) = counts / counts.sum()
    expected = {
        "flagged": tp + fp,
        "false_positive_rate": fp / (fp + tn),
        "false_negative_rate": fn / (fn + tp),
        "predicted": np.average(model.predict_proba(X)[:, at], weights=weight),
        "observed": tp + fn,
    }
    rates = {rate: found[rate] if kind == "binary" else found[rate][label] for rate in expected}
    assert rates == pytest.approx(expected)


def test_a_rate_with_no_rows_behind_it_is_undefined(models):
    X, y = table("binary", seed=1)
    by = y.mask(y.index == 0, "alone")
    found = models["binary"].evaluate(X, y, by=by, sample_weight=by != "alone")
    stay, leave, alone = found.segments
    assert np.isnan([stay.false_negative_rate, leave.false_positive_rate, alone.flagged]).all()
    assert stay.false_positive_rate == pytest.approx(found.false_positive_rate)


@pytest.mark.parametrize("column", ["a", "colour", "joined", "called", "paid"])
def test_an_effect_is_the_mean_prediction_at_each_value(models, column):
    model, (X, _) = models["binary"], table("binary")
    curve = model.effect(column, X[:2])  # too few rows to warn of drift
    assert list(curve) == [column, "prediction"]
    assert curve[column].is_unique
    assert curve["prediction"].nunique() > 1
    for value, mean in curve.itertuples(index=False):
        assert mean == pytest.approx(
            model.predict_proba(X[:2].assign(**{column: value}))[:, 0].mean()
        )


def test_an_effect_needs_no_table_and_takes_cells_as_written(models):
    model, (X, _) = models["regression"], table("regression")
    assert_allclose(model.effect("A"), model.effect("a", X), atol=0.3)
    for column, write in ("rate", lambda rate: f"{100 * rate:.9f}%"), ("load", "{:.9f} g".format):
        curve = model.effect(column)
        written = model.effect(column, values=curve[column].map(write))
        assert_allclose(curve["prediction"], written["prediction"])
    assert list(model.effect("fraud")["fraud"]) == [0, 1]
    assert len(model.effect("note", values=["late box", "kind"])) == 2
    with pytest.raises(AutostackError, match="Give the values of 'note'"):
        model.effect("note")
    with pytest.raises(AutostackError, match="Did you mean 'colour'"):
        model.effect("color")
    by_class = models["multiclass"].effect("a").set_index("a")
    assert list(by_class) == ["proba_low", "proba_mid", "proba_top"]
    assert by_class["proba_top"].is_monotonic_increasing


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column_but_text_has_a_chart(models, kind):
    model, names = models[kind], ["note", "a", "owner", "joined", "called", "paid"]
    charts = effects.charts(model, pd.Series(1.0, names), model.origin_.task)
    assert [chart.title for chart in charts] == names[1:]
    assert charts[2].x.ticks()[0][1].startswith("2020-0")
    assert len(charts[0].legend) == (3 if kind == "multiclass" else 0)


def test_reasons_keep_the_rows_labels_and_cells(models):
    model, X = models["regression"], table("regression")[0][5:9]
    moves, reasons = model.explain(X), model.reasons(X, 20, "down")
    assert reasons["reason_1"].equals(moves.idxmin(axis=1))
    assert (reasons.filter(like="reason").count(axis=1) == (moves < -1e-9).sum(axis=1)).all()
    assert list(reasons["value_2"]) == [X.loc[cell] for cell in reasons["reason_2"].items()]
    by_position = model.reasons(
        X.assign(y=0).to_numpy()[:, : model.reader_.n_features_in_], 1, "down"
    )
    assert list(by_position["value_1"]) == list(reasons["value_1"])
    with pytest.raises(AutostackError, match="'up', 'down' or 'both'"):
        model.reasons(X, direction="higher")


def test_the_example_record_is_readable_and_is_nobodys_row(models):
    model, (X, _) = models["binary"], table("binary")
    record = json.loads(json.dumps(model.example_record()))
    assert (record["owner"], record["note"]) == ("example", "example")
    assert record["a"] not in set(X["a"])
    encoded = model.encode([record | {"owner": "owner0"}])
    assert not np.isnan(encoded.values).any()
    assert_allclose(encoded.values[0, 0], X["a"].median(), atol=0.1)
