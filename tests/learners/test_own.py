"""Estimators that have no import path."""

import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from tables import fit_member, member_of, mixed_table, problem_of

from autostack.errors import AutostackError
from autostack.learners import adopt, get_learner, label
from autostack.model.members import MemberClassifier, MemberRegressor


def local_class():
    class Shifted(RegressorMixin, BaseEstimator):
        def __init__(self, shift=0.0):
            self.shift = shift

        def fit(self, X, y):
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_ + self.shift)

    return Shifted


@pytest.mark.parametrize(
    ("given", "params", "shift"),
    [(local_class(), {}, 0), (local_class()(2), {}, 2), (local_class()(2), {"shift": 5}, 5)],
)
def test_its_settings_stand_unless_a_slot_changes_them(given, params, shift):
    learner = adopt(given)
    assert label(learner) == "Shifted"
    assert get_learner(learner).tasks == ("regression",)
    member = MemberRegressor(learner, params).fit([[0], [1]], [-1, 1])
    assert cloudpickle.loads(cloudpickle.dumps(member)).predict([[0]]) == [shift]


def test_its_name_is_all_that_another_process_needs():
    script = "import sys, autostack.learners as l; print(l.get_learner(sys.argv[1]).given.shift)"
    command = [sys.executable, "-c", script, adopt(local_class()(7))]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "7\n"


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
