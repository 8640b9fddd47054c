import io

import pytest
from tables import mixed_table

from autostack.model.members import MemberRegressor
from autostack.tracking.models import dependencies


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "linear"])
def test_a_model_needs_the_boosters_that_it_holds_and_no_other(learner):
    X, y = mixed_table("regression")
    member = MemberRegressor(learner, rounds=3).fit(X[["a"]].to_numpy(), y)
    requirements = " ".join(dependencies.dump(member, io.BytesIO()).requirements())
    assert all((name in requirements) == (name == learner) for name in ("lightgbm", "xgboost"))
