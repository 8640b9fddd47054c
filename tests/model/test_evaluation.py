import copy
import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from tables import mixed_table

from autostack.errors import AutostackError
from autostack.model.service.drift import DriftWarning
from autostack.validation.metrics import METRICS


def test_scores_agree_with_scikit_learn(search):
    model = search(*mixed_table("binary"), metric="f1", trials=2).model
    X, y = mixed_table("binary", rows=400, seed=1)
    labels = y.mask(y.index < 10)
    found = model.evaluate(X, labels, by="flag")
    X, y = X[10:], y[10:]

    def f1(model, rows=slice(None)):
        return metrics.f1_score(y[rows], model.predict(X[rows]), pos_label="leave")

    assert (found.metric, found.rows, found.unlabelled_rows) == ("f1", 390, 10)
    assert found.interval[0] < found.score < found.interval[1]
    assert found.score == pytest.approx(f1(model))
    assert found.metrics["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(X)))
    assert {one.segment: one.score for one in found.segments} == pytest.approx(
        {flag: f1(model, X["flag"] == flag) for flag in ("yes", "no")}
    )
    assert (found.verdict, found.drift) == ("as expected", [])
    assert model.evaluate(X, y.sample(frac=1, random_state=0).to_numpy()).verdict == "worse"

    timid = copy.copy(model).set_params(threshold=0.99)
    difference = model.evaluate(X, y, versus=timid).difference
    assert difference.gain == pytest.approx(f1(model) - f1(timid))
    assert 0 < difference.interval[0] < difference.gain


def test_the_table_may_hold_the_target_and_the_weights(search):
    def table(seed):
        X, y = mixed_table("regression", seed=seed)
        return X.assign(price=y, w=np.arange(len(y)) % 7)

    model, rows = search(table(0), "price", weight="w", metric="mae", trials=1).model, table(1)
    expected = metrics.mean_absolute_error(rows.price, model.predict(rows), sample_weight=rows.w)
    assert model.evaluate(rows).score == pytest.approx(expected)
    assert model.evaluate(rows[:2]).interval is None

    many = pd.concat([rows, table(2)], ignore_index=True)
    for call, message in [
        (lambda: model.evaluate(rows.drop(columns="price")), "no column 'price'"),
        (lambda: model.evaluate(rows.assign(price=np.nan)), "No row has a value"),
        (lambda: model.evaluate(rows, rows.price[:5]), "but y has 5"),
        (lambda: model.evaluate(rows, rows.price[::-1]), "another order"),
        (lambda: model.evaluate(many, by=many.a.astype("category")), "360 different values"),
    ]:
        with pytest.raises(AutostackError, match=message):
            call()


def test_a_column_of_many_numbers_is_cut_into_bands(search):
    X, y = mixed_table("regression", rows=300)
    X = X.assign(shop=np.arange(300) % 30)
    model = search(X, y, metric="mae", types={"shop": "category"}, trials=1).model

    def segments(by):
        return [(one.segment, one.rows) for one in model.evaluate(X, y, by=by).segments]

    number = np.arange(300)[::-1]
    assert segments(number) == [(f"{low} to {low + 59}", 60) for low in range(0, 300, 60)]
    lowest = model.evaluate(X, y, by=number).segments[0]
    assert lowest.score == pytest.approx(np.abs(model.predict(X) - y)[240:].mean())
    assert segments(number.clip(max=40)) == [("0 to 39", 40), ("40", 260)]
    written = [f"{n} kg" for n in range(250)] + ["unknown"] * 20 + [None] * 30
    assert segments(written)[-3:] == [("200 to 249 kg", 50), ("", 30), ("unknown", 20)]
    assert len(segments(number % 12)) == 12
    assert len(segments("shop")) == 30


def test_a_group_that_is_also_a_feature_widens_the_interval(search):
    X, y = mixed_table("regression")
    X = X.assign(shop=np.arange(len(y)) % 40)
    model = search(X, y, groups="shop", keep=["shop"], trials=1).model
    once, repeated = (
        np.ptp(model.evaluate(X.iloc[rows], y.iloc[rows]).interval)
        for rows in (np.arange(40), np.arange(40).repeat(25))
    )
    assert repeated > 0.6 * once


def test_a_model_carries_no_rows(search):
    X, y = mixed_table("binary", rows=300)
    X = X.assign(ssn=[f"secret-{n}" for n in range(300)]).rename(index="label-{}".format)
    result = search(X, y.to_numpy(), drop=["ssn"], space={"slots": {"linear": {}}}, trials=1)
    stored = pickle.dumps(result.model)
    assert b"secret-" not in stored
    assert b"label-" not in stored
    assert not any(value.tobytes() in stored for value in result.predictions[:, 0])


def test_a_clone_that_is_fitted_again_knows_its_new_rows(search):
    X, y = mixed_table("regression")
    again = clone(search(X, y, trials=1).model).fit(X.assign(a=X.a + 100), y)
    assert again.feature_importance().index[0] == "a"
    assert again.predict_interval(X.assign(a=X.a + 100)).shape == (len(X), 2)
    with pytest.warns(UserWarning, match="'a' has left its training range"):
        again.predict(X)
    with pytest.raises(AutostackError, match="without a search"):
        again.evaluate(X, y)


def test_a_rival_decides_for_its_own_positive_class(search):
    X, y = mixed_table("binary")
    model = copy.copy(search(X, y, trials=1).model).set_params(threshold=0.2)
    model.origin_ = replace(model.origin_, metric=METRICS["f1"])
    mirrored = copy.copy(model).set_params(positive=1 - model.positive, threshold=0.8)
    assert (mirrored.predict(X) == model.predict(X)).all()
    assert model.evaluate(X, y, versus=mirrored).difference.gain == 0


def test_a_model_of_quantiles_is_compared_by_its_plain_prediction(search):
    X, y = mixed_table("regression")
    plain = search(X, y, trials=1).model
    levels = search(X, y, trials=1, quantiles=[0.1, 0.5, 0.9]).model
    ours, theirs = (metrics.root_mean_squared_error(y, one.predict(X)) for one in (plain, levels))
    fitted_search = SimpleNamespace(model_=levels)
    assert plain.evaluate(X, y, versus=fitted_search).difference.gain == pytest.approx(
        theirs - ours
    )
    only_a_stack = SimpleNamespace(stack_=plain.stack_)  # as a model of an older release
    assert plain.evaluate(X, y, versus=only_a_stack).difference.gain == 0
    with pytest.raises(AutostackError, match=r"does not predict the quantile 0\.1"):
        levels.evaluate(X, y, versus=plain)


def profit(y_true, y_pred):
    return 50 * np.sum((y_pred == 1) & (y_true == 1)) - 10 * np.sum(y_pred > y_true)


def hits_in_top_thirty(y_true, y_score):
    return y_true[np.argsort(-y_score)[:30]].sum()


@pytest.mark.filterwarnings("ignore::autostack.model.service.drift.DriftWarning")
@pytest.mark.parametrize("metric", [profit, hits_in_top_thirty])
def test_a_metric_that_depends_on_the_number_of_rows_is_not_judged_by_it(search, metric):
    X, y = mixed_table("binary", rows=1_800)
    y = (y == "leave").to_numpy() * 1
    model = search(X[:300], y[:300], metric=metric, trials=1).model
    X, y = X[300:], y[300:]
    assert {model.evaluate(X[:n], y[:n]).verdict for n in (20, 150, 1_500)} == {"as expected"}
    assert model.evaluate(X, y).estimate.rows == 100
    assert model.evaluate(X, y[::-1]).verdict == "worse"
    output = model.predict(X) if metric is profit else model.predict_proba(X)[:, 1]
    assert model.evaluate(X, y).score == metric(y, output)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize(("metric", "rows"), [("accuracy", 180), ("log_loss", 178)])
def test_a_new_class_is_a_mistake_where_the_metric_can_count_it(search, kind, metric, rows):
    model = search(*mixed_table(kind), metric=metric, trials=1).model
    X, y = mixed_table(kind, seed=1)
    y[:2] = "new", "newer"
    with pytest.warns(DriftWarning, match="a class that training lacked in 2 rows"):
        found = model.evaluate(X, y, by=y, versus=model)
    assert (found.rows, found.unlabelled_rows, found.score) == (rows, 0, found.metrics[metric])
    assert found.interval[0] < found.score < found.interval[1]
    labels, probabilities = model.predict(X), model.predict_proba(X)
    recalls = [np.mean(labels[y == label] == label) for label in set(y)]
    assert found.metrics["accuracy"] == pytest.approx(np.mean(labels == y))
    assert found.metrics["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    assert found.metrics["log_loss"] == pytest.approx(metrics.log_loss(y[2:], probabilities[2:]))


def test_an_estimate_of_decisions_holds_only_at_its_own_threshold(search):
    X, y = mixed_table("binary")
    model = search(X, y, metric="f1", trials=1).model
    assert copy.copy(model).set_params(threshold=0.9).evaluate(X, y).estimate is None
    assert model.evaluate(X, y).estimate.score == model.origin_.estimate[0]


def test_a_total_is_scored_like_any_labelled_row_and_named(search):
    X, y = mixed_table("regression")
    model = search(X, y, metric="mae", trials=1).model
    with pytest.warns(DriftWarning, match=f"Data row {len(y)} .*is a total"):
        assert model.evaluate(X, [*y[:-1], y[:-1].sum()]).rows == len(y)
