import sqlite3

import numpy as np
import pytest
from stores import client

from autostack import AutostackError, load_best
from autostack.tracking import find_model
from autostack.tracking.models.registry import list_versions
from autostack.tracking.models.threshold import store_threshold

STUMP = {"slots": {"stump": {"learner": "decision_tree", "start": {"max_depth": 1}}}}


def test_a_model_with_no_name_gets_no_version(lender):
    logged = lender.search(lender.month(0), name=None)
    with pytest.raises(AutostackError, match="has no name"):
        store_threshold(find_model(run_id=logged.run_id), 0.3)
    assert len(client().search_model_versions()) == 1


def test_a_better_search_takes_over_with_the_threshold(lender):
    lender.search(lender.month(0), STUMP, name="cut", metric="f1")
    assert store_threshold(find_model(), 0.3) == (2, True)
    assert lender.search(lender.month(0), name="cut", metric="f1").champion
    assert load_best().threshold == list_versions()[-1].threshold == 0.3


def test_a_threshold_is_not_applied_to_other_classes_and_keeps_the_champion(lender):
    store_threshold(find_model(), 0.3)
    table = lender.month(1)
    three_classes = table.assign(y=np.where(table.index < 30, "maybe", table["y"]))
    for logged in (lender.search(three_classes), lender.search(table, positive="no")):
        assert "lacks the threshold of 0.3" in logged.champion_note
        assert load_best(version=logged.version).threshold is None
    assert load_best().threshold == 0.3


def test_a_failure_of_the_store_does_not_cost_the_threshold(lender, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("database is locked")

    store_threshold(find_model(), 0.3)
    monkeypatch.setattr("autostack.tracking.models.threshold.have_same_target", fail)
    with pytest.raises(AutostackError, match="database is locked"):
        lender.refit(lender.month(1))
    assert [one.threshold for one in list_versions()] == [None, 0.3]
