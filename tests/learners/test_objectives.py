"""Every kind of learner estimates what the objective asks for."""

import pickle

import numpy as np
import pytest

from autostack.model.members import MemberRegressor
from autostack.validation.objective import Objective

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3_000, 2))
MEDIAN = 20 * np.exp(X[:, 0])
Y = MEDIAN * RNG.lognormal(0, 0.8, len(X))
KNOWN, NEW = slice(1_000), slice(1_000, None)
LEARNERS = {
    "lightgbm": {"num_leaves": 3, "min_child_samples": 50},
    "xgboost": {"max_depth": 1, "learning_rate": 0.1},
    "catboost": {"depth": 2, "learning_rate": 0.2},
    "mlp": {"width": 8, "learning_rate": 0.02},
    "linear": {},
    "extra_trees": {"n_estimators": 20, "min_samples_leaf": 10},
}


def fitted(learner, objective, y=Y, **recipe):
    objective = objective.for_target(y)
    member = MemberRegressor(learner, LEARNERS[learner], 40, recipe=recipe, objective=objective)
    return pickle.loads(pickle.dumps(member.fit(X[KNOWN], y[KNOWN])))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("objective", "log_target", "best"),
    [
        (Objective(loss="absolute"), True, 1),
        (Objective(loss="absolute", relative=True), True, np.exp(-0.64)),
        (Objective(log1p=True), False, 1),
        (Objective(loss="poisson"), True, np.exp(0.32)),
        (Objective(loss="tweedie"), False, np.exp(0.32)),
    ],
)
def test_predictions_lie_where_the_loss_is_least(learner, objective, log_target, best):
    predicted = fitted(learner, objective, log_target=log_target).predict(X[NEW])
    assert np.median(predicted / MEDIAN[NEW]) == pytest.approx(best, rel=0.18)
    assert np.corrcoef(predicted, MEDIAN[NEW])[0, 1] > 0.8


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("levels", [(0.9,), (0.1, 0.3, 0.5, 0.7, 0.9)])
def test_quantiles_cover_their_share_and_never_cross(learner, levels):
    member = fitted(learner, Objective(loss="pinball", quantiles=levels), log_target=True)
    quantiles = member.predict_quantiles(X[NEW])
    np.testing.assert_allclose((Y[NEW, None] <= quantiles).mean(axis=0), levels, atol=0.09)
    assert (np.diff(quantiles) >= 0).all()


def test_a_target_that_is_never_negative_gets_no_negative_prediction():
    far = np.array([[-50.0, 0]])
    assert MemberRegressor("linear").fit(X, Y).predict(far) < 0
    assert fitted("linear", Objective()).predict(far) == 0


@pytest.mark.parametrize("learner", ["lightgbm", "linear"])
@pytest.mark.parametrize(
    "objective", [Objective(0, "pinball", (0.1, 0.9)), Objective(0, "poisson")]
)
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_target_is_predicted_in_every_column(learner, objective, value):
    predicted = fitted(learner, objective, np.full(len(X), value)).predict_quantiles(X[:2])
    np.testing.assert_allclose(predicted, np.full((2, objective.width), value))
