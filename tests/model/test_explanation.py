import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import KINDS, mixed_table

from autostack.model.service import explanation
from autostack.model.service.explanation import Background
from autostack.model.service.sources import Sources
from autostack.table.dataset import prepare


def described(X):
    data = prepare(X, np.arange(len(X)) % 2)
    return data.X, Background.of(data.X, Sources.of(data.encoder))


def exact_shapley(predict, row, rows):
    """By the definition: over every subset of the columns, against all of `rows`."""
    width = len(row)

    def worth(subset):
        return predict(np.where(np.isin(range(width), subset), row, rows)).mean()

    values = np.zeros(width)
    for size in range(width):
        for subset in itertools.combinations(range(width), size):
            without = worth(subset)
            for column in set(range(width)) - set(subset):
                gain = worth((*subset, column)) - without
                values[column] += gain / (width * math.comb(width - 1, size))
    return values


def in_pairs(x):
    return x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + (x[:, 3] > 0) * x[:, 0] + x[:, 4] ** 2


def tangled(x):
    return np.tanh(2 * x[:, 0] + x[:, 1] * x[:, 2] * (x[:, 3] > 0) - x[:, 4])


@pytest.mark.parametrize(
    ("function", "against", "tolerance"),
    [(in_pairs, "starts", 1e-9), (tangled, "starts", 0.15), (tangled, "table", 0.2)],
)
def test_contributions_are_shapley_values(function, against, tolerance):
    X, background = described(pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6))))
    starts, rows = explanation.starting_rows(background), X[np.arange(12)]
    found = explanation.contributions(
        lambda X: function(X.values)[:, None], rows, np.zeros(12, int), starts, background.sources
    )
    others = starts if against == "starts" else X
    exact = np.array([exact_shapley(function, row, others.values) for row in rows.values])
    assert np.abs(found - exact).sum() < tolerance * np.abs(exact).sum()
    assert not found[:, 5].any()


def test_the_background_holds_no_measurement_and_no_rare_word():
    rng = np.random.default_rng(0)
    notes = [f"the usual long words of it and name{number}" for number in range(200)]
    X, background = described(pd.DataFrame({"pay": rng.lognormal(size=200), "note": notes}))
    rows = background.rows(40)
    assert not np.isin(rows.values, X.values).any()
    assert rows.values.mean() == pytest.approx(X.values.mean())
    assert 0 < len(background.words) < 20


def with_text_and_dates(kind):
    X, y = mixed_table(kind, rows=240)
    rng = np.random.default_rng(1)
    filler = [" ".join(rng.choice([f"word{n}" for n in range(30)], 8)) for _ in y]
    high = y > y.median() if kind == "regression" else y == y[0]
    X["review"] = np.where(high, "superb superb ", "awful awful ") + pd.Series(filler)
    X["remark"] = rng.permutation(filler)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, len(y)), "D")
    return X.set_axis(X.index + 1000), y.to_numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_reasons_add_up_in_the_users_columns(search, kind):
    X, y = with_text_and_dates(kind)
    model = search(X, y, space={"slots": {"linear": {}}}, trials=1).model
    rows = X.iloc[:20]
    reasons = model.explain(rows)
    assert list(reasons) == list(X)
    assert reasons.index.equals(rows.index)

    base = reasons.attrs["base"]
    if kind == "regression":
        expected = model.predict(rows)
    elif kind == "binary":
        expected = model.predict_proba(rows)[:, model.positive]
    else:
        expected = model.predict_proba(rows).max(axis=1)
        base = pd.Series(model.predict(rows), rows.index).map(base)
    assert_allclose(reasons.sum(axis=1) + base, expected, atol=1e-5)
    assert_allclose(model.explain(rows.iloc[[7]]), reasons.iloc[[7]], atol=1e-5)
    assert reasons["review"].abs().mean() > 1.5 * reasons["remark"].abs().mean()

    for importance in (model.feature_importance(), model.feature_importance(X)):
        assert importance.is_monotonic_decreasing
        assert min(importance["a"], importance["review"]) > importance["flag"]


def test_a_table_of_one_column(search):
    X, y = mixed_table("regression")
    model = search(X[["a"]], y, trials=1).model
    reasons = model.explain(X)
    assert_allclose(reasons["a"] + reasons.attrs["base"], model.predict(X))


def test_a_step_that_changes_no_cell_costs_no_prediction():
    X, background = described(pd.DataFrame(np.random.default_rng(0).random((400, 20)) < 0.05))
    starts, counts = explanation.starting_rows(background), []

    def predict(X):
        counts.append(len(X))
        return X.values.sum(axis=1, keepdims=True)

    found = explanation.contributions(predict, X, np.zeros(400, int), starts, background.sources)
    assert_allclose(found, X.values - starts.values.mean(axis=0), atol=1e-6)
    assert sum(counts) < 0.2 * 400 * explanation.PREDICTIONS_PER_ROW
