import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from mlflow import MlflowClient
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from tables import mixed_table

from autostack import AutostackError, AutoStackRegressor, workflows
from autostack.settings import Settings
from autostack.tracking import load_search

SPACE = {"slots": {"linear": {}, "knn": {}}}


@pytest.fixture(scope="module")
def wiring(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("store"))
    return lambda: {"tracking_uri": store, "executor": InlineExecutor()}


@pytest.fixture
def table():
    X, y = mixed_table("regression")
    rows = np.arange(180)
    return X.assign(day=pd.date_range("2024-01-01", periods=180), quarter=rows // 36, y=y)


def test_own_folds_and_a_gap_last_through_a_models_life(wiring, table):
    options = {"trials": 1, "space": SPACE, "order": "day", "cv": "quarter", "holdout": 0.2}
    first = workflows.search(table, "y", Settings(gap="7d", **options), name="life", **wiring())
    run_id, fingerprint = first.logged.run_id, first.result.setup.problem.plan.fingerprint
    assert (first.result.test.rows, first.result.trained_rows) == (36, 180 - 36 - 7)
    assert len(first.result.model.predict(table.drop(columns="quarter"))) == 180
    params = MlflowClient(first.logged.tracking_uri).get_run(run_id).data.params
    assert (params["cv"], params["gap"]) == ("quarter", "7d")

    resumed = workflows.search(table, "y", Settings(trials=2), resume=run_id, **wiring())
    stored = load_search(run_id=run_id, tracking_uri=wiring()["tracking_uri"])
    promoted = workflows.promote(stored, number=0, **wiring())
    for later in (resumed, promoted):
        assert later.result.setup.problem.plan.fingerprint == fingerprint
        assert later.result.test.rows == 36
    with pytest.raises(AutostackError, match="Cannot resume"):
        workflows.search(table, "y", Settings(trials=3, gap="8d"), resume=run_id, **wiring())
    plan = workflows.refit(stored, table, **wiring()).result.setup.problem.plan
    assert list(plan.training_rows((4,))) == list(range(4 * 36 - 7))

    flattered = workflows.search(table, "y", Settings(**options), name="life", **wiring()).logged
    assert "a gap of 7d before each fold, and the new one with no gap" in flattered.champion_note


@pytest.mark.filterwarnings("ignore:Left out 1 row")
def test_a_splitter_is_cloned_and_folds_a_refits_rows_too(wiring, table, monkeypatch):
    monkeypatch.setattr("autostack.workflows.session.open_executor", lambda _: InlineExecutor())
    store, shop = wiring()["tracking_uri"], np.arange(180) % 12
    search = clone(AutoStackRegressor(trials=1, space=SPACE, cv=GroupKFold(4), tracking_uri=store))
    table = table.assign(shop=shop, y=table["y"].mask(table.index == 3))
    search.fit(table, "y", groups="shop", name="shops")
    assert list(np.flatnonzero(np.isnan(search.oof_predictions_))) == [3]
    stored = load_search(run_id=search.run_id_, tracking_uri=store)
    assert workflows.refit(stored, table[20:], **wiring()).result.setup.problem.plan.n_folds == 4

    with pytest.warns(UserWarning, match="same rows with other folds"):
        search.set_params(cv=shop % 3).fit(table, "y", groups="shop", name="shops")
    with pytest.warns(UserWarning, match="and the new one with automatic folds"):
        search.set_params(cv=4).fit(table, "y", groups="shop", name="shops")
