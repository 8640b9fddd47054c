"""Members of an ordered search follow a trend past the last date, and only a real one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from tables import fit_member, member_of, problem_of

from autostack.features.trend import Trend, find_time_column
from autostack.model.fit import Fit
from autostack.table.dataset import prepare
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

DAY = np.arange(750)
DATES = pd.date_range("2021-01-01", periods=750)
PAST, FUTURE = slice(600), slice(600, None)

# Later rows may well differ from the training ones, and the model says so.
pytestmark = pytest.mark.filterwarnings("ignore:These rows differ")


def table(level, day=DAY, seed=0):
    """The target is the level, plus 2x, plus noise with a standard deviation of one."""
    x, noise = np.random.default_rng(seed).normal(size=(2, len(level)))
    return pd.DataFrame({"day": day, "x": x}), level + 2 * x + noise


def fitted(X, y, learner="lightgbm", objective=None, order="day", **switches):
    """A member that is fitted on the past, and its predictions for the future."""
    task = "regression" if objective else None
    data = prepare(X[PAST], y[PAST], order=order, task=task)
    objective = (objective or Objective(data.task.n_classes)).for_target(data.y)
    params = {"learning_rate": 0.15, "num_leaves": 8} if learner == "lightgbm" else {}
    rows = Rows(data.X, data.y, order=data.order)
    fit = Fit(learner, params, {"trend": True} | switches, objective, 0, rows)
    fit.advance(30)
    return fit.finish(), fit.predict(data.encoder.transform(X[FUTURE]))


def future_error(X, y, **options):
    return root_mean_squared_error(y[FUTURE], fitted(X, y, **options)[1])


@pytest.mark.parametrize(
    ("day", "order", "slope"),
    [(DAY, "day", 0.05), (DATES, "day", -0.05), (DAY, DAY[PAST], 0.05), (DATES, "day", 0)],
    ids=["number", "falling", "array", "none"],
)
def test_an_ordered_search_predicts_later_days_as_well_as_it_expects(search, day, order, slope):
    X, y = table(slope * DAY, day)
    result = search(X[PAST], y[PAST], "fast", order=order, folds=5)
    error = root_mean_squared_error(y[FUTURE], result.model.predict(X[FUTURE]))
    low, high = result.estimate.interval
    assert 0.9 * low < error < min(1.1 * high, 1.25)
    assert not result.notices


def test_a_panel_search_knows_each_shops_level_and_the_season(search):
    rng = np.random.default_rng(0)
    month, shop = np.divmod(np.arange(72 * 6), 6)
    X = pd.DataFrame({"date": pd.date_range("2018", periods=72, freq="MS")[month], "shop": shop})
    y = 200 * shop % 700 + 4 * month + 40 * np.sin(month * np.pi / 6) + rng.normal(0, 10, len(X))
    result = search(X[:360], y[:360], "fast", order="date", groups="shop", metric="mae")
    error = mean_absolute_error(y[360:], result.model.predict(X[360:]))
    assert error < min(result.estimate.interval[1], 15)


def test_a_search_says_when_the_last_value_does_better(search):
    X, y = table(np.cumsum(np.random.default_rng(0).normal(0, 9, 750)))
    space = {"slots": {"linear": {}}}
    result = search(X[PAST], y[PAST], space, order="day", folds=5, trials=1)
    assert [notice.kind for notice in result.notices] == ["naive_forecast"]


@pytest.mark.parametrize("learner", ["lightgbm", "extra_trees", "mlp", "linear"])
def test_any_learner_follows_a_trend(learner):
    assert future_error(*table(0.05 * DAY), learner=learner) < 1.3


def test_a_season_is_not_taken_for_part_of_the_trend():
    X, y = table(0.05 * DAY + 5 * np.sin(2 * np.pi * DAY / 365 + 1), DATES)
    fit, _ = fitted(X, y)
    assert fit.trend.slopes[0] == pytest.approx(30, rel=0.07)


def test_a_column_that_rises_and_explains_the_target_leaves_no_trend():
    X, y = table(np.zeros(750))
    X["x"], y = X["x"] + 0.01 * DAY, y + 0.02 * DAY
    assert not fitted(X, y)[0].trend.slopes.any()


def test_random_walks_are_predicted_about_as_well_as_by_trees_that_stay_level():
    walks = np.cumsum(np.random.default_rng(0).normal(0, 0.5, (12, 750)), axis=1)
    followed, level = (
        np.mean([future_error(*table(walk), trend=trend) for walk in walks])
        for trend in (True, False)
    )
    assert followed < 1.05 * level


def test_growth_that_has_ended_is_not_carried_on():
    assert future_error(*table(0.05 * np.minimum(DAY, 300))) < 1.3


def test_no_learner_extrapolates_by_itself():
    X, y = table(-(((DAY - 300) / 60) ** 2))
    _, predicted = fitted(X.assign(x=0.0), y, "mlp")
    assert np.ptp(predicted) < 1e-4


@pytest.mark.parametrize(
    "objective",
    [
        Objective(),
        Objective(log1p=True),
        Objective(loss="poisson"),
        Objective(loss="absolute", relative=True),
        Objective(loss="pinball", quantiles=(0.1, 0.5, 0.9)),
    ],
    ids=["squared", "logarithmic", "poisson", "relative", "quantiles"],
)
def test_growth_by_a_factor_is_followed_under_every_loss(objective):
    mean = 20 * np.exp(DAY / 300)
    X, y = table(DAY)[0], np.random.default_rng(0).poisson(mean)
    _, predicted = fitted(X, y, objective=objective)
    assert np.mean(objective.point(predicted) / mean[FUTURE]) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("before", [0, 0.1])
@pytest.mark.parametrize(
    "objective", [Objective(), Objective(loss="poisson")], ids=["l2", "counts"]
)
def test_a_launch_is_not_taken_for_explosive_growth(objective, before):
    X, y = table(0.05 * DAY, DATES)
    assert future_error(X, np.where(DAY < 300, before, y), objective=objective) < 10


def test_a_falling_target_that_was_never_negative_stops_at_zero():
    X, y = table(70 - 0.1 * DAY)
    _, predicted = fitted(X, y)
    assert predicted[0] > 3
    assert predicted.min() == 0


def test_a_far_date_and_a_missing_one_get_sober_predictions():
    X, y = table(0.05 * DAY, DAY * 1.0)
    X.loc[600:602, ["day", "x"]] = [[599, 0], [np.nan, 0], [10**6, 0]]
    last, missing, far = fitted(X, y)[1][:3, 0]
    assert missing == pytest.approx(last, abs=1)
    assert far == pytest.approx(4 * last, rel=0.05)


def test_without_a_time_column_new_rows_get_the_level_of_the_last_moment():
    X, y = table(0.05 * DAY)
    _, predicted = fitted(X[["x"]], y, order=DAY[PAST])
    assert predicted.mean() == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["two", "three"])
def test_the_odds_of_a_class_keep_moving_past_the_last_date(cuts):
    X, _ = table(DAY)
    signal = (DAY - 500) / 100 + X["x"].to_numpy()
    truth = expit(signal - cuts[-1])[FUTURE]
    samples = np.digitize(signal + np.random.default_rng(0).logistic(size=(4, 750)), cuts)

    def error(y, trend):
        return mean_absolute_error(truth, fitted(X, y, trend=trend)[1][:, -1])

    followed, level = (np.mean([error(y, trend) for y in samples]) for trend in (True, False))
    assert followed < 0.85 * level


def test_the_time_column_is_the_finest_that_never_falls():
    X = pd.DataFrame({"year": DATES.year, "cycle": DAY % 100, "day": DATES, "flag": DAY > 9})
    data = prepare(X, DAY * 1.0, order=DAY)
    assert data.X.names[find_time_column(data.X, data.order)] == "day (date)"
    assert find_time_column(prepare(X[["cycle", "flag"]], DAY * 1.0).X, data.order) is None


def test_a_wide_table_keeps_the_columns_that_matter_apart_from_the_trend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(750, 60))).add_prefix("x").assign(day=DAY)
    X["x50"] += 0.01 * DAY
    data = prepare(X, 3 * X["x50"] + 0.02 * DAY - 50, order="day")
    trend = Trend(Rows(data.X, data.y, order=data.order), Objective(), 0)
    assert trend.slopes[0] == pytest.approx(15, rel=0.05)


def test_later_labels_have_no_say_in_the_trend_for_a_fold():
    problem, member = problem_of(*table(0.05 * DAY), order="day"), member_of("linear", trend=True)
    y = np.where(problem.plan.fold >= 3, -50, problem.data.y)
    other = replace(problem, data=replace(problem.data, y=y))
    before, after = (fit_member(each, member).view(3) for each in (problem, other))
    rows = problem.plan.rows(3)
    np.testing.assert_array_equal(before[rows], after[rows])
