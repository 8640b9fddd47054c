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
    return X.assign(shop=np.arange(180) // 4, w=1 + np.arange(180) % 3, y=y)


def worst_residual(y_true, y_pred):
    return np.abs(y_true - y_pred).max()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a", {"groups": "shop", "weight": "w", "drop": ["flag"], "seed": 3, "metric": "mae"}),
        ("b", {"order": "shop", "quantiles": (0.1, 0.9), "holdout": 0.2, "max_latency": 1.0}),
        (None, {"metric": worst_residual, "types": {"w": "category"}, "holdout": 0.25}),
    ],
)
def test_a_resume_takes_its_options_from_the_run(wiring, table, name, options):
    settings = Settings(trials=1, folds=3, space=SPACE, **options)
    first = workflows.search(table, "y", settings, name=name, **wiring())
    run_id = first.logged.run_id
    again = workflows.search(table, "y", Settings(trials=2), resume=run_id, **wiring())
    assert (again.logged.run_id, len(again.result.trials)) == (run_id, 2)
    assert again.result.setup.fingerprints == first.result.setup.fingerprints
    with pytest.raises(AutostackError, match="Cannot resume"):
        workflows.search(table, "y", Settings(trials=3, folds=4), resume=run_id, **wiring())
    with pytest.raises(AutostackError, match="name"):
        workflows.search(table, "y", Settings(trials=3), name="other", resume=run_id, **wiring())


def test_a_resume_asks_for_an_array_that_the_run_could_not_keep(wiring, table):
    settings = Settings(trials=1, folds=3, space=SPACE, weight=table["w"].to_numpy())
    run_id = workflows.search(table, "y", settings, **wiring()).logged.run_id
    with pytest.raises(AutostackError, match="its weight as an array"):
        workflows.search(table, "y", Settings(trials=2), resume=run_id, **wiring())


def test_a_refit_reads_the_columns_and_the_target_as_its_search_did(wiring, table):
    table.loc[:9, "y"] = -999
    options = {"types": {"y": "number:missing:-999"}, "order": "shop", "drop": ["shop", "flag"]}
    settings = Settings(trials=1, folds=3, space=SPACE, **options)
    first = workflows.search(table, "y", settings, name="refitted", **wiring())
    stored = load_search(run_id=first.logged.run_id, tracking_uri=wiring()["tracking_uri"])
    wider = table.assign(extra=table["a"] ** 2)
    refitted = workflows.refit(stored, wider, Settings(types={"w": "category"}), **wiring()).result
    assert refitted.model.required_columns_ == first.result.model.required_columns_
    assert len(refitted.setup.problem.data.y) == 170
    assert refitted.setup.problem.data.encoder.kinds_["w"].kind == "category"


def test_a_type_given_to_a_refit_is_applied_or_refused(wiring, table):
    table["born"] = [f"14/03/{30 + row % 60}" for row in range(180)]
    settings = Settings(trials=1, folds=3, space=SPACE, types={"born": "date:1930"}, drop=["flag"])
    run_id = workflows.search(table, "y", settings, name="typed", **wiring()).logged.run_id
    stored = load_search(run_id=run_id, tracking_uri=wiring()["tracking_uri"])

    def refit(**types):
        return workflows.refit(stored, table, Settings(types=types), **wiring()).result

    assert refit(born="date:1910").setup.problem.data.encoder.settled_types() == {
        "born": "date:1910"
    }
    with pytest.raises(AutostackError, match="no column 'bron'"):
        refit(bron="date:1910")
    with pytest.raises(AutostackError, match="did not use 'flag'"):
        refit(flag="category")


def test_own_folds_and_a_gap_last_through_a_models_life(wiring, table):
    table = table.assign(day=pd.date_range("2024-01-01", periods=180), quarter=table.index // 36)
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
