"""The commands that use a model: predict, evaluate, threshold and export."""

import json
import shlex
import tarfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from tables import mixed_table

from autostack import AutostackError, load_best
from autostack.table.reading import read_table
from autostack.tracking import StoredModel, find_model, isolated


def exported(autostack, folder="served"):
    assert autostack("export", folder).status == 0
    with isolated():
        return mlflow.pyfunc.load_model(folder)


def test_a_submission_file_with_reasons(autostack, searched):
    ran = autostack("predict new.csv --out o.csv --column label --id id --id calls --explain 2")
    assert "version 1" in ran.err
    assert "'churn'" in ran.err
    assert "Drift" not in ran.err
    written, rows, model = pd.read_csv("o.csv"), pd.read_csv("new.csv"), load_best()
    reasons = [f"{part}_{rank}" for rank in (1, 2) for part in ("reason", "value", "contribution")]
    assert list(written) == ["id", "calls", "label", *reasons]
    assert_array_equal(written["label"], model.predict(rows))
    sizes = model.explain(rows).abs()
    assert_array_equal(written["reason_1"], sizes.idxmax(axis=1))
    assert_allclose(written["contribution_1"].abs(), sizes.max(axis=1), atol=1e-6)


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_reasons_in_one_direction_quote_the_file(autostack, searched, direction, sign):
    rows = pd.read_csv("new.csv").head(30)
    rows.assign(calls=rows["calls"].map("{:+.3f}".format)).to_csv("few.csv", index=False)
    with open("few.csv", "a") as file:
        file.write(",,,,\n" + "7,1,1,plus,no\n")  # an empty row is predicted too
    line = f"predict few.csv --out o.parquet --explain 3 --direction {direction}"
    assert autostack(line).status == 0
    written, rows = pd.read_parquet("o.parquet"), pd.read_csv("few.csv", dtype=str)
    moves = sign * load_best().explain(rows)
    assert len(written) == len(rows) == 32
    for at in range(30):
        expected = moves.iloc[at][moves.iloc[at] > 1e-9].sort_values(ascending=False)
        given = written.iloc[at].dropna()
        assert list(given.filter(like="reason")) == list(expected.index)
        assert list(given.filter(like="value")) == list(rows.loc[at, expected.index])
        assert_allclose(given.filter(like="contribution").astype(float), sign * expected)
    assert written["reason_3"].isna().any()


def test_drift_is_said_once_for_the_whole_file(autostack, searched, monkeypatch):
    monkeypatch.setattr("autostack.table.writing.BATCH_ROWS", 2)
    pd.read_csv("new.csv").head(30).assign(calls=None).to_csv("broken.csv", index=False)
    for line in ("predict broken.csv --out o.csv", "evaluate broken.csv"):
        ran = autostack(line)
        assert (ran.status, ran.err.count("'calls' is empty in 100%")) == (0, 1)


def test_evaluations_are_steps_of_the_model(autostack, searched):
    rows = pd.read_csv("new.csv").assign(half=lambda table: table["id"] % 2)
    rows.to_csv("new.csv", index=False)
    found = autostack("evaluate new.csv --by half --json").json
    probabilities = load_best().predict_proba(rows)[:, 1]
    assert found["score"] == pytest.approx(roc_auc_score(rows["churn"], probabilities))
    assert found["estimate"]["score"] == pytest.approx(searched["estimate"])
    assert [(one["segment"], one["rows"]) for one in found["segments"]] == [("0", 100), ("1", 100)]
    flagged = (load_best().predict(rows) == "yes")[::2].mean()
    assert found["segments"][0]["flagged"] == pytest.approx(flagged)
    logged = json.loads(next(Path("mlruns").rglob("0001-new.json")).read_text())
    assert (logged["by"], logged["segments"]) == ("half", found["segments"])
    shown = autostack("evaluate churn.csv --by churn").out
    assert "The search promised" in shown
    *_, false_positive_rate, _, _, observed = shown.splitlines()[-1].split()
    assert (false_positive_rate, observed) == ("-", "100.0%")  # of the rows that are all "yes"

    with isolated():
        client = mlflow.MlflowClient(*[f"sqlite:///{Path.cwd()}/mlruns/mlflow.db"] * 2)
        logged = client.get_logged_model(find_model().model_id)
    months = {m.step: m.value for m in logged.metrics if m.key == "evaluation/score"}
    assert sorted(months) == [1, 2]
    assert months[1] == pytest.approx(found["score"])


def test_numbers_that_are_codes_need_not_be_cut_into_bands(autostack, searched):
    rows = pd.read_csv("new.csv")
    rows.assign(branch=rows["id"] % 25).to_csv("new.csv", index=False)
    assert "20 to 24" in autostack("evaluate new.csv --by branch").out
    found = autostack("evaluate new.csv --by BRANCH --no-bands --json").json
    assert {one["segment"] for one in found["segments"]} == set(map(str, range(25)))


def test_what_a_model_prints_stays_out_of_the_json(autostack, searched, monkeypatch):
    load = StoredModel.load_in_service

    def load_aloud(stored):
        print("[Parallel] Done")
        return load(stored)

    monkeypatch.setattr(StoredModel, "load_in_service", load_aloud)
    ran = autostack("evaluate new.csv --json")
    assert ran.json["rows"] == 200
    assert "[Parallel] Done" in ran.err


def test_a_threshold_is_a_new_version_that_lasts(autostack, searched):
    rows = pd.read_csv("new.csv")
    assert autostack("threshold --recall 0.9 --dry-run --json").json["version"] == 1
    chosen = autostack("threshold --cost fn=10,fp=1 --json").json
    assert (chosen["version"], chosen["champion"]) == (2, True)
    assert load_best(version=1).threshold != chosen["threshold"] == load_best().threshold
    flagged = load_best().predict_proba(rows)[:, 1] >= chosen["threshold"]
    assert_array_equal(exported(autostack).predict(rows) == "yes", flagged)

    old, new = autostack("evaluate new.csv --version 1 --version 2 --json").json["versions"]
    assert new["difference"]["gain"] == 0
    assert new["metrics"]["recall"] > old["metrics"]["recall"]

    assert not autostack("threshold --version 1 --set 0.7 --json").json["champion"]
    refitted = autostack("refit new.csv --json").json
    assert load_best(version=refitted["version"]).threshold == chosen["threshold"]


def test_a_new_threshold_voids_an_estimate_of_decisions(autostack, searched):
    autostack("search churn.csv --target churn --trials 1 --metric f1 --name cut SEARCH")
    autostack("threshold --set 0.1")
    assert "f1 not estimated, threshold 0.1" in autostack("champion").out
    assert autostack("evaluate new.csv --json").json["estimate"] is None
    autostack("refit new.csv")
    assert autostack("evaluate churn.csv --json").json["estimate"]["score"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("threshold --cost 10", "not a pair of costs"),
        ("threshold --set 0.2 --recall 0.9", "only one of"),
        ("threshold --set 20", "from 0 to 1"),
        ("evaluate new.csv --by colour", "no column 'colour'"),
        ("evaluate new.csv --version 9", "no version 9"),
        ("predict new.csv --out o.csv --direction up", "give --explain"),
        ("predict new.csv --out o.csv --interval 0.9", "no --interval"),
        ("predict new.csv --out o.csv --proba --column proba_yes", "cannot be named"),
    ],
)
def test_refusals(autostack, first_search, monkeypatch, line, message):
    monkeypatch.chdir(first_search[0])
    ran = autostack(line)
    assert ran.status
    assert message in ran.err


def test_a_served_model_says_what_is_wrong(autostack, searched):
    served = exported(autostack)
    with pytest.raises(AutostackError, match="no column"):
        served.predict(pd.DataFrame({"calls": [1]}))
    row = pd.read_csv("new.csv").iloc[0].to_dict()
    for request, message in [
        ({"dataframe_records": [{"calls": 1}]}, "no column 'minutes'"),
        ({"inputs": 5}, "not a single value"),
        ({"inputs": {"calls": [1, 2], "minutes": [1]}}, "differ in length"),
        ({"dataframe_records": [row], "params": {"output": "x"}}, "one of 'prediction'"),
    ]:
        with pytest.raises(MlflowException) as refused:
            invocations(json.dumps(request), "application/json", served, None)
        assert refused.value.get_http_status_code() == 400
        assert message in json.loads(refused.value.serialize_as_json())["message"]


def test_intervals_and_quantiles_travel(autostack, searched):
    X, y = mixed_table("regression")
    X.assign(price=y).to_csv("prices.csv", index=False)
    line = "search prices.csv --target price --quantiles 0.1,0.5,0.9 --trials 1 SEARCH"
    assert (
        autostack(line).status
        == autostack("predict prices.csv --out o.csv --interval 0.8").status
        == 0
    )
    written, model, served = pd.read_csv("o.csv"), load_best(), exported(autostack)
    assert list(written) == ["prediction", "lower", "upper", "q0.1", "q0.5", "q0.9"]
    for output, expected in (
        ("interval", model.predict_interval(X, 0.8)),
        ("quantiles", model.predict_quantiles(X)),
    ):
        answer = served.predict(X, params={"output": output, "coverage": 0.8})
        assert_allclose(answer, expected)
        assert_allclose(written[answer.columns], expected)
    assert_allclose(served.predict(X, params={"output": "all", "coverage": 0.8}), written)
    assert autostack("evaluate prices.csv --json").json["metric"] == "pinball"
    assert "two classes" in autostack("threshold --set 0.5").err


def test_a_model_of_an_earlier_release_is_served_too(autostack, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "released" / "format-2.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    pd.read_csv("table.csv", dtype=str).head(5).to_csv("few.csv", index=False)
    old = "--name price --version 1"
    assert autostack(f"predict few.csv --out o.csv --interval 0.9 --explain 1 {old}").status == 0
    written = pd.read_csv("o.csv")
    assert_allclose(
        written["prediction"], load_best("price", version=1).predict(read_table("few.csv"))
    )
    assert written["prediction"].between(written["lower"], written["upper"]).all()
    assert autostack(f"evaluate table.csv --json {old}").json["estimate"]["score"] > 0
    assert "autostack promote" in autostack("threshold --set 0.2 --name churn --version 1").err


def test_predict_agrees_with_the_loaded_model(autostack, searched):
    new = pd.read_csv("new.csv")
    new.iloc[0, 3] = "gold"
    new.to_csv("new.csv", index=False)
    ran = autostack("predict new.csv --out p.csv --proba --id id --threshold 0.1")
    assert ran.status == 0
    assert ran.err.startswith("Using churn-churn version 1")
    assert "Note: Categories not seen in training" in ran.err
    written = pd.read_csv("p.csv")
    assert list(written) == ["id", "prediction", "proba_no", "proba_yes"]
    np.testing.assert_allclose(written.iloc[1:, 2:], load_best().predict_proba(new[1:]))
    assert (written["prediction"].eq("yes") == written["proba_yes"].ge(0.1)).all()


def test_a_regression_predicts_numbers_and_no_probabilities(autostack, searched):
    found = autostack("search churn.csv --target calls --trials 2 --json SEARCH").json
    assert (found["task"], found["positive"], found["threshold"]) == ("regression", None, None)
    assert "--proba" in autostack("predict new.csv --out p.parquet --proba").err
    assert not Path("p.parquet").exists()
    assert autostack("predict new.csv --out p.parquet").status == 0
    expected = load_best().predict(pd.read_csv("new.csv"))
    np.testing.assert_allclose(pd.read_parquet("p.parquet")["prediction"], expected)


def test_export_suggests_commands_that_survive_a_space(autostack, searched):
    ran = autostack("export", "my model")
    install = shlex.split(ran.out.splitlines()[1])
    assert install[:3] == ["pip", "install", "-r"]
    assert "scikit-learn" in Path(install[3]).read_text()
