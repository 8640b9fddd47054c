"""The options that settle a doubt about a table hold for the whole life of a search."""

import numpy as np
import pandas as pd
import pytest

from autostack import AutoStackRegressor
from autostack.tracking import load_search

QUICK = "--target y --name m --trials 1 --include linear --folds 3 --json"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 50, (2, 100)).round(2)
    return pd.DataFrame({"a": a, "b": b, "y": (a + rng.normal(size=100)).round(1) + 60})


def with_sentinels(table):
    return table.assign(y=table.y.mask(table.index < 10, -999))


def with_a_total(table):
    return pd.concat([table, table.agg(["sum"]).round(2)])


def with_labels(table):
    return table.assign(y=np.where(table.a > 25, "D", ["CM7", "Cm7"] * 50))


@pytest.mark.parametrize(
    ("change", "option", "rows", "classes"),
    [
        (with_sentinels, "--type y=number:missing:-999", 90, 0),
        (with_a_total, "--keep-totals", 101, 0),
        (with_labels, "--type y=category:join", 100, 2),
    ],
)
def test_an_answer_survives_resume_refit_and_promote(
    autostack, table, change, option, rows, classes
):
    change(table).to_csv("t.csv", index=False)
    refused = autostack(f"search t.csv {QUICK}")
    assert refused.status == 1
    assert option in refused.err.replace("'", "")

    run = autostack(f"search t.csv {QUICK} {option}").json["run_id"]
    for command in (
        f"search t.csv --target y --resume {run} --trials 2",
        "promote --name m --trial 0",
        "refit t.csv --name m",
    ):
        data = load_search(run_id=autostack(f"{command} --json").json["run_id"]).setup.problem.data
        assert (len(data.y), data.task.n_classes) == (rows, classes)


def test_a_refit_can_be_given_the_answer(autostack, table):
    table.to_csv("t.csv", index=False)
    with_sentinels(table).to_csv("later.csv", index=False)
    assert autostack(f"search t.csv {QUICK}").status == 0
    assert "-999 fills 10 rows" in autostack("refit later.csv --name m").err
    assert autostack("refit later.csv --name m --type y=number:missing:-999").status == 0


@pytest.mark.filterwarnings("ignore::autostack.estimators.SearchWarning")
@pytest.mark.parametrize(("columns", "key"), [(["a", "b"], "y"), (["x", "y"], "target")])
def test_the_answer_for_an_array_survives_a_resume(table, columns, key):
    X, y = table[["a", "b"]].set_axis(columns, axis=1), with_sentinels(table).y
    y = y.rename("price") if key == "y" else y.to_numpy()
    options = {"include": ["linear"], "folds": 3, "n_jobs": 1}
    first = AutoStackRegressor(trials=1, types={key: "number:missing:-999"}, **options)
    run = first.fit(X, y, name="m").run_id_
    resumed = AutoStackRegressor(trials=2, **options).fit(X, y, resume=run)
    assert np.isnan(resumed.oof_predictions_).sum() == resumed.evaluate(X, y).unlabelled_rows == 10


def test_a_metric_for_numbers_makes_small_counts_a_regression(autostack, table):
    table.assign(y=(table.a // 17).astype(int)).to_csv("t.csv", index=False)
    run = autostack(f"search t.csv {QUICK} --metric poisson").json["run_id"]
    assert load_search(run_id=run).setup.problem.task.kind == "regression"
