"""CatBoost reads categories as such, and is stopped early like the other boosters."""

import subprocess
import sys

import numpy as np
import pytest

from autostack.learners.catboost import CatBoost
from autostack.model.fit import Fit
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

RNG = np.random.default_rng(0)
SHOPS = 300
SHOP = RNG.integers(SHOPS, size=3_000)
X = Matrix(np.column_stack([RNG.normal(size=len(SHOP)), SHOP]), np.array([0, SHOPS]), ("x", "shop"))
EFFECT = RNG.normal(size=SHOPS)[SHOP]


def started(y, n_classes=0, **params):
    rows, objective = Rows(X[:2_000], y[:2_000]), Objective(n_classes)
    return Fit("catboost", {"depth": 2, **params}, {"all_levels": True}, objective, 0, rows)


def test_learns_a_category_of_hundreds_of_levels_itself():
    fit = started(EFFECT, learning_rate=0.3)
    fit.advance(20)
    assert fit.finish().learner.model.get_cat_feature_indices() == [1]
    assert np.corrcoef(fit.predict(X[2_000:])[:, 0], EFFECT[2_000:])[0, 1] > 0.8


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_what_was_followed_at_the_marked_round_is_what_the_finished_fit_predicts(n_classes):
    y = np.digitize(EFFECT, [0, 1][: n_classes - 1]) if n_classes else EFFECT
    fit, seen = started(y, n_classes), {}
    current = fit.follow(X[2_000:])

    def is_done():
        seen[fit.rounds] = current()
        if fit.rounds == 5:
            fit.mark()
        return fit.rounds == 12

    fit.advance(100, is_done)
    assert fit.learner.model.tree_count_ == 12
    np.testing.assert_allclose(fit.finish().predict(X[2_000:]), seen[5], atol=1e-6)
    assert not np.allclose(seen[5], seen[12], atol=1e-3)


@pytest.mark.parametrize("name", ["learning_rate", "eta"])
def test_a_refined_member_keeps_the_slots_name_for_the_rate(name):
    assert CatBoost.refined({name: 0.3}) == {name: 0.1}


def test_the_default_space_is_checked_without_importing_it():
    script = (
        "import sys, autostack.space.loading as s; s.load_space('default'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "autostack.learners.catboost" in modules
    assert "catboost" not in modules
    assert set(CatBoost.usual_parameters) <= set(CatBoost.parameter_names(True))
