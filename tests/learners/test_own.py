"""The user's own estimators as learners: their names, their settings and their digests."""

import json
import os
import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from tables import fit_member, member_of, mixed_table, problem_of

from autostack.errors import AutostackError
from autostack.features.rows import CodedRows
from autostack.learners import get_learner
from autostack.learners.own import adopt
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.space.loading import load_space

SCRIPT = """
import numpy as np
from sklearn.linear_model import Ridge
from autostack.learners.own import adopt

FACTOR = 2

def scale(X):
    return np.array([FACTOR * row for row in X])

class Mine(Ridge):
    kinds = {"a", "b", "c", "d"}

    def fit(self, X, y):
        assert self.solver not in {"e", "f", "g", "h"}
        return super().fit(scale(X), y)
"""


def local_class(offset=0):
    class Shifted(RegressorMixin, BaseEstimator):
        def __init__(self, shift=0.0):
            self.shift = shift

        def fit(self, X, y):
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_ + self.shift + offset)

    return Shifted


def built(learner, params):
    rows = CodedRows(np.zeros((80, 1)), np.zeros(80))
    return get_learner(learner)(params, 3).build(rows)


@pytest.mark.parametrize(
    ("given", "params", "shift"),
    [(local_class(), {}, 0), (local_class()(2), {}, 2), (local_class()(2), {"shift": 5}, 5)],
)
def test_its_settings_stand_unless_a_slot_changes_them(given, params, shift):
    learner = adopt(given)
    assert json.dumps(learner) == '"Shifted"'
    assert get_learner(learner).tasks == ("regression",)
    member = MemberRegressor(learner, params).fit([[0], [1]], [-1, 1])
    reloaded = cloudpickle.loads(cloudpickle.dumps(member))
    assert reloaded.predict([[0]]) == [shift]
    assert clone(reloaded).fit([[0], [1]], [-1, 1]).predict([[0]]) == [shift]


def test_a_class_keeps_its_own_defaults_and_a_slots_values():
    class Mine(DecisionTreeRegressor):
        def __init__(self, n_neighbors=40, min_samples_leaf=30, random_state=7):
            super().__init__(min_samples_leaf=min_samples_leaf, random_state=random_state)
            self.n_neighbors = n_neighbors

    defaults = {"n_neighbors": 40, "min_samples_leaf": 30, "random_state": 7}
    assert built(adopt(Mine), {}).get_params() == defaults
    assert built(adopt(Mine), {"min_samples_leaf": 25}).min_samples_leaf == 25
    assert built("sklearn.tree.DecisionTreeRegressor", {}).random_state == 3
    assert built("knn", {"n_neighbors": 500}).n_neighbors == 80


def test_estimators_of_one_class_get_names_of_their_own():
    class ridge(Ridge):
        pass

    given = {"weak": Ridge(1), "strong": Ridge(9), "lower": ridge(4)}
    space = load_space({"meta_learners": {"meta": {"learner": Ridge(5)}}}, learners=given)
    assert space.estimators == ["Ridge", "Ridge_2", "ridge_2", "Ridge_3"]
    assert [built(name, {}).alpha for name in space.estimators] == [1, 9, 4, 5]


def test_two_searches_may_give_one_name_to_different_estimators():
    assert [built(adopt(Ridge(alpha)), {}).alpha for alpha in (1, 2)] == [1, 2]


def test_its_digest_is_the_same_in_another_process_and_file():
    names = {"__name__": "__main__"}
    exec(SCRIPT, names)
    command = [sys.executable, "-c", f"\n\n{SCRIPT}print(adopt(Mine(3)).digest)"]
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.strip() == adopt(names["Mine"](3)).digest


def test_its_digest_follows_its_settings_its_code_and_what_the_code_reads():
    def digest(old="", new="", alpha=3):
        names = {"__name__": "__main__"}
        exec(SCRIPT.replace(old, new), names)
        return adopt(names["Mine"](alpha)).digest

    changed = [digest(alpha=4), digest("scale(X), y", "X, y"), digest("= 2", "= 3")]
    assert digest() == digest()
    assert len({digest(), *changed}) == 4
    assert adopt(local_class(1)).digest == adopt(local_class(1)).digest
    assert adopt(local_class(1)).digest != adopt(local_class(2)).digest


def test_a_pipeline_is_a_learner():
    learner = adopt(make_pipeline(KNeighborsClassifier(9)))
    assert "kneighborsclassifier__p" in get_learner(learner).parameter_names(True)
    assert MemberClassifier(learner).keeps_rows
    assert fit_member(problem_of(*mixed_table("binary")), member_of(learner)).score > 0.8


@pytest.mark.parametrize(
    ("given", "message"), [(len, "fit and predict"), (local_class()(threading.Lock()), "copied")]
)
def test_what_cannot_be_a_learner_is_refused(given, message):
    with pytest.raises(AutostackError, match=message):
        adopt(given)
