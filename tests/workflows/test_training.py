import numpy as np
import pytest
from inline import InlineExecutor
from tables import mixed_table

from autostack import AutostackError, workflows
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
