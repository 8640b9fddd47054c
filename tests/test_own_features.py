"""The user's own preprocessor and pipeline, from a search to a stored model and beyond."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from autostack import AutostackError, load_best, workflows
from autostack.model.service.drift import DriftWarning
from autostack.settings import Settings
from autostack.tracking import load_search
from autostack.tracking.retrieval import find_model

STEP = """
import loan_helpers

def add_ratios(table):
    import yaml  # a library that the model needs only for this

    title = table["note"].map(lambda note: note.split(",")[1])
    ratio = loan_helpers.ratio(table["debt"], table["income"])
    return table.assign(ratio=ratio, title=title).drop(columns="note")
"""
HELPERS = "def ratio(a, b):\n    return a / b\n"
LINEAR = {"slots": {"linear": {"ranges": {"C": {"low": 10.0, "high": 100.0}}}}}
IN_A_NEW_PROCESS = """
import json, pathlib, mlflow.pyfunc
request = json.loads(pathlib.Path("export/serving_input_example.json").read_text())
print(mlflow.pyfunc.load_model("export").predict(request["inputs"] * 2).tolist())
"""


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    title = rng.choice(["Dr", "Ms"], rows)
    table = pd.DataFrame(
        {
            "debt": rng.uniform(1, 9, rows),
            "income": rng.uniform(1, 9, rows),
            "city": rng.choice(["Oslo", "Lima"], rows),
            "hours": 40,
            "note": [f"met at door {rng.integers(9999)},{one}" for one in title],
        }
    )
    table["loss"] = table.debt / table.income + (title == "Dr") + rng.uniform(0, 0.01, rows)
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Search with a step from a module, and then take that module away."""
    folder = tmp_path_factory.mktemp("step")
    (folder / "loan_steps.py").write_text(STEP)
    (folder / "loan_helpers.py").write_text(HELPERS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        settings = Settings(trials=1, folds=3, space=LINEAR, preprocessor="loan_steps:add_ratios")
        workflows.search(loans(120, 0), "loss", settings, name="loans", **wiring(folder))
    for module in "loan_steps", "loan_helpers":
        (folder / f"{module}.py").unlink()
        del sys.modules[module]
    return folder


def wiring(folder):
    return {"tracking_uri": str(folder / "store"), "executor": InlineExecutor()}


def test_the_model_takes_raw_columns_and_speaks_of_them(folder):
    model, new = load_best("loans", tracking_uri=str(folder / "store")), loans(60, 1)
    raw = ["debt", "income", "city", "note"]
    assert model.required_columns_ == raw
    predicted = model.predict(new[raw])
    assert np.median(np.abs(predicted - new["loss"])) < 0.2  # which takes the made columns
    lower, upper = model.predict_interval(new).T
    assert ((lower <= predicted) & (predicted <= upper)).all()

    reasons = model.explain(new[:20])
    assert list(reasons.columns) == raw
    assert np.allclose(reasons.attrs["base"] + reasons.sum(axis=1), predicted[:20])
    by_title = reasons["note"].groupby(new["note"].str[-2:]).mean()
    assert by_title["Dr"] - by_title["Ms"] == pytest.approx(1, abs=0.2)
    assert model.feature_importance(new).index[-1] == "city"
    assert model.effect("income", values=[2, 8]).iloc[:, 1].is_monotonic_decreasing
    with pytest.warns(DriftWarning) as caught:
        model.predict(new.assign(debt=new["debt"] * 100))
    assert {finding.column for finding in caught[0].message.findings} == {"debt", None}
    with pytest.raises(AutostackError, match=r"add_ratios failed at line 7 .IndexError"):
        model.predict(new.assign(note="no comma"))

    again = clone(model).fit(new.drop(columns="loss"), new["loss"])
    assert again.required_columns_ == raw
    assert np.corrcoef(again.predict(new), predicted)[0, 1] > 0.95


def test_an_export_runs_without_the_module_and_pins_what_it_imports(folder):
    find_model("loans", tracking_uri=str(folder / "store")).export(folder / "export")
    assert "pyyaml==" in (folder / "export/requirements.txt").read_text().lower()
    command = [sys.executable, "-c", IN_A_NEW_PROCESS]
    printed = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    assert len(json.loads(printed)) == 2


def test_resume_promote_and_refit_run_the_stored_step(folder):
    store, table = str(folder / "store"), loans(120, 0)
    run_id = load_search("loans", tracking_uri=store).run_id
    with pytest.raises(AutostackError, match="the data changed"):
        other = Settings(trials=2, preprocessor=lambda table: table)
        workflows.search(table, "loss", other, resume=run_id, **wiring(folder))
    workflows.search(table, "loss", Settings(trials=2), resume=run_id, **wiring(folder))
    stored = load_search(run_id=run_id, tracking_uri=store)
    assert stored.options.preprocessor == "loan_steps:add_ratios"

    promoted = workflows.promote(stored, number=0, **wiring(folder))
    more = pd.concat([table, loans(60, 1)]).assign(extra=np.arange(180) % 7)
    refitted = workflows.refit(stored, more, **wiring(folder))
    for outcome in promoted, refitted:
        assert outcome.result.model.required_columns_ == ["debt", "income", "city", "note"]
        assert "ratio" in outcome.result.model.stack_.encoder_.names_
    assert refitted.logged.champion


@pytest.mark.parametrize(
    ("is_fitted", "options", "seen"),
    [
        (True, {"holdout": 0.2}, "the holdout's"),
        (True, {"order": np.arange(90)}, "the later ones"),
        (True, {}, None),
        (False, {"holdout": 0.2}, None),
    ],
)
def test_a_search_says_when_a_transformer_has_seen_rows_that_are_to_be_unseen(
    search, is_fitted, options, seen
):
    step = StandardScaler() if is_fitted else np.sqrt
    table = loans(90, 0)[["debt", "income", "loss"]]
    result = search(table, "loss", LINEAR, trials=1, preprocessor=step, **options)
    notices = [notice for notice in result.notices if notice.kind == "preprocessor"]
    assert [seen in notice.message for notice in notices] == ([True] if seen else [])


def own_pipeline():
    columns = make_column_transformer(
        (StandardScaler(), ["debt", "income", "hours"]),
        (OneHotEncoder(), make_column_selector("city", dtype_include="category")),
        (TfidfVectorizer(), "note"),
    )
    return make_pipeline(columns, PoissonRegressor(alpha=0.01))


def test_a_pipeline_that_names_columns_predicts_as_it_does_alone(search):
    table = loans(150, 0).astype({"city": "category"}).assign(w=np.resize([0.5, 1.5], 150))
    space = {"slots": {"mine": {"learner": own_pipeline()}}}
    model = search(table, "loss", space, trials=1, weight="w").model
    alone = own_pipeline().fit(table, table["loss"], poissonregressor__sample_weight=table["w"])
    new = loans(20, 1)
    [member] = model.stack_.named_members_.values()
    assert np.allclose(member.predict(model.encode(new)), alone.predict(new), rtol=1e-3)
    assert model.explain(new[:2])["note"].abs().min() > 0

    with pytest.raises(AutostackError, match=r"mine selects the column 'income'.*dropped"):
        search(table, "loss", space, drop=["income"])


class ByName(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.ridge_ = Ridge().fit(X[["ratio"]], y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X[["ratio"]])


def test_any_learner_can_ask_for_the_columns_that_the_step_returns(search):
    def add_ratio(table):
        return table.assign(ratio=table["debt"] / table["income"])

    asks = {"learner": ByName, "start": {"encoding": "frame"}}
    learners = {"asks": asks, "silent": ByName()}
    result = search(loans(90, 0), "loss", {}, trials=2, learners=learners, preprocessor=add_ratio)
    errors = [trial.error for trial in result.trials if trial.error]
    assert len(errors) == 1 and "put encoding: frame in the start of its slot" in errors[0]
    assert result.estimate.value < 0.6

    with pytest.raises(AutostackError, match="only for your own estimators"):
        search(loans(90, 0), "loss", {"slots": {"linear": {"start": {"encoding": "frame"}}}})
