"""Searches on real worker processes, with learners that hang, die or eat memory."""

import numpy as np
import pytest
from clusters import running_cluster
from tables import mixed_table

from autostack import AutostackError, workflows
from autostack.settings import Settings


@pytest.fixture
def run(write_space):
    def search(slots, **settings):
        settings = Settings(space=write_space({"slots": slots}), folds=3, **settings)
        return workflows.search(*mixed_table("binary"), settings, tracking=False).result

    return search


def first(learner):
    return {"learner": f"troublesome.{learner}", "gain": 999}


def test_a_worker_that_dies_or_swells_costs_one_trial(run):
    result = run(
        {"a": first("Exits"), "b": first("Swells"), "linear": {}}, trials=4, jobs=1, memory=2**29
    )
    reasons = [trial.error for trial in result.trials if trial.error]
    assert len(reasons) == 2
    assert "died" in reasons[0]
    assert "used more than" in reasons[1]
    assert result.winner.score > 0.9


@pytest.mark.slow
def test_a_fit_that_hangs_is_stopped_and_a_model_is_delivered(run):
    result = run({"hangs": first("Hangs"), "linear": {}}, time=20)
    assert result.trials[0].error.startswith("hangs")
    assert result.winner.score > 0.9


@pytest.mark.slow
def test_a_final_fit_that_hangs_is_replaced_by_a_nested_one(run):
    stump = {"start": {"max_depth": 1}, "gain": 9_999}
    result = run({"decision_tree": stump, "late": first("HangsOnAllRows")}, time=12)
    assert any(notice.kind == "cut" and "late" in notice.message for notice in result.notices)
    assert list(result.model.stack_.named_members_) == ["decision_tree", "late"]


@pytest.mark.slow
def test_when_nothing_fits_the_time_needed_is_named(run):
    with pytest.raises(AutostackError, match=r"in 10 s; allow at least \d+ s"):
        run({"hangs": first("Hangs")}, time=10)


@pytest.mark.slow
def test_a_cluster_finds_what_local_workers_find(run, tmp_path):
    slots = {"linear": {"ranges": {"C": [0.1, 1, 10]}}, "lightgbm": {}}
    with running_cluster(tmp_path, 1, 2) as cluster:
        remote = run(slots, trials=6, cluster=cluster.address)
    local, X = run(slots, trials=6, jobs=2), mixed_table("binary")[0]
    np.testing.assert_allclose(remote.model.predict_proba(X), local.model.predict_proba(X))
