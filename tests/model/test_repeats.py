"""A model is good on rows that repeat training rows, and its estimate is for rows that do not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from autostack.table.dataset import prepare

LINEAR = {"slots": {"linear": {}}}


def repeating(own_effect, rows=900, seed=0):
    """Draw rows from 300 distinct ones, each with an effect that its columns do not show."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    distinct = fixed.normal(size=(300, 5)).round(2)
    signal = distinct[:, 0] + own_effect * fixed.normal(size=300)
    drawn = rng.integers(0, 300, rows)
    return pd.DataFrame(distinct[drawn], columns=list("abcde")), signal[drawn] + rng.logistic(
        size=rows
    )


@pytest.mark.filterwarnings("ignore::autostack.model.service.drift.DriftWarning")
def test_copies_predict_each_other_and_other_rows_are_left_to_the_stack(search):
    (X, y), (X_new, y_new) = repeating(own_effect=4), repeating(own_effect=4, seed=1)
    result = search(
        X.assign(y=y > 0), "y", LINEAR, trials=1, metric="log_loss", test=X_new.assign(y=y_new > 0)
    )
    model = result.model
    delivered = log_loss(y_new > 0, model.predict_proba(X_new))
    alone = log_loss(y_new > 0, model.stack_.predict_proba(X_new))
    assert delivered < 0.75 * alone
    assert result.test.score == pytest.approx(delivered)
    assert result.estimate.value == pytest.approx(alone, rel=0.05)
    unseen = X_new + 0.001
    np.testing.assert_array_equal(model.predict_proba(unseen), model.stack_.predict_proba(unseen))
    assert model.evaluate(X_new, y_new > 0, versus=model).difference.gain == 0


def test_a_regression_moves_towards_the_mean_of_a_rows_copies(search):
    (X, y), (X_new, y_new) = repeating(own_effect=4), repeating(own_effect=4, seed=1)
    model = search(X, y, LINEAR, trials=1).model
    assert np.std(y_new - model.predict(X_new)) < 0.65 * np.std(y_new - model.stack_.predict(X_new))


def test_no_labels_are_kept_where_copies_agree_no_more_than_expected(search):
    X, y = repeating(own_effect=0)
    result = search(X, y, LINEAR, trials=1)
    assert result.setup.problem.data.groups is not None
    assert result.model.repeats_ is None


def test_one_large_block_of_equal_rows_is_spread_over_the_folds():
    X, y = repeating(own_effect=0, rows=2_000)
    X.iloc[:150] = 0.0
    groups = prepare(X, y).groups
    assert len(set(groups[:150])) == 150
    assert len(set(groups[150:])) <= 300
