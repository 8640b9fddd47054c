import importlib
import io
import sys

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


@pytest.mark.parametrize(
    ("name", "needs_all"), [("StackRegressor", False), ("AutoStackRegressor", True)]
)
def test_all_of_autostack_travels_if_a_users_module_imports_the_search(
    tmp_path, monkeypatch, name, needs_all
):
    (tmp_path / "ours.py").write_text(f"from autostack import {name}\nclass Ours: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    needs = dependencies.dump(importlib.import_module("ours").Ours(), io.BytesIO())
    del sys.modules["ours"]
    assert ("autostack/estimators.py" in needs.autostack) == needs_all
