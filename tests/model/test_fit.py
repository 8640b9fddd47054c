"""One fit of a member, under the objective that follows from the metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

from autostack.model.members import MemberRegressor


def rare_counts(rows, seed):
    """About 97% of the counts are zero."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return X, rng.poisson(np.exp(-3.85 + 0.8 * X["a"] - 0.5 * X["b"]))


@pytest.mark.parametrize("seed", range(3))
def test_rare_counts_get_about_the_deviance_of_a_poisson_glm(search, seed):
    (X, y), (new, truth) = rare_counts(800, seed), rare_counts(20_000, 99)
    space = {"slots": {"linear": {}}}
    model = search(X, y, space, metric="poisson", task="regression", trials=1).model
    glm = PoissonRegressor(alpha=1e-3).fit(X, y)
    ours, theirs = (mean_poisson_deviance(truth, one.predict(new)) for one in (model, glm))
    assert ours < 1.02 * theirs


def test_a_logarithmic_target_does_not_explode_outside_the_training_range():
    X = np.linspace(0, 3, 100)[:, None]
    member = MemberRegressor("linear", recipe={"log_target": True}).fit(X, np.exp(2 * X[:, 0]))
    assert np.exp(5.5) < member.predict([[30]])[0] < 2 * np.exp(6)
