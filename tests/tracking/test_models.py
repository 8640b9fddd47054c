import importlib
import json
import os
import shutil
import sys
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from stores import client, customers, python, runs, tracking

from autostack.errors import AutostackError
from autostack.model.searched import SearchedClassifier
from autostack.tracking import (
    delete_search,
    describe_deletion,
    export_model,
    load_best,
    load_search,
)
from autostack.tracking.models.folder import folder_bytes

X, _ = customers()


@pytest.fixture
def pyfunc(logged, tmp_path, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setattr(sys, "path", list(sys.path))
    export_model(tmp_path / "export")
    return mlflow.pyfunc.load_model(str(tmp_path / "export"))


def test_both_routes_give_the_fitted_models_answers(pyfunc, recording):
    model = recording.result.model
    gaps = pd.DataFrame({"plan": [None], "calls": [np.nan], "spend [€]": [3], "extra": ["x"]})
    for rows in (X, gaps):
        assert np.array_equal(load_best().predict_proba(rows), model.predict_proba(rows))
        assert np.array_equal(pyfunc.predict(rows), model.predict(rows))
        chances = pyfunc.predict(rows, params={"output": "proba"})
        assert chances.columns.tolist() == ["left", "stayed"]
        assert np.array_equal(chances, model.predict_proba(rows))
    assert len(set(pyfunc.predict(X, params={"threshold": 0.0}))) == 1
    with pytest.raises(AutostackError, match="'proba'"):
        pyfunc.predict(X, params={"output": "chances"})
    with pytest.raises(AutostackError, match="calls"):
        pyfunc.predict(X.drop(columns="calls"))


def test_an_export_pins_its_libraries_and_overwrites_nothing(logged, project):
    export_model("export")
    requirements = (project / "export" / "requirements.txt").read_text().splitlines()
    assert f"numpy=={np.__version__}" in requirements
    assert not any("autostack" in line or "optuna" in line for line in requirements)
    assert "autostack/errors.py" in ZipFile(project / "export/code/autostack.zip").namelist()
    with pytest.raises(AutostackError, match="not empty"):
        export_model("export")
    assert sorted(os.listdir(project)) == ["export", "mlruns"]


def test_a_search_without_a_name_crowns_nothing(logged, recording):
    unnamed = recording.changed(name=None).play()
    assert (unnamed.version, unnamed.champion) == (None, False)
    assert len(client().search_model_versions()) == 1
    assert load_search().run_id == logged.run_id
    with pytest.raises(AutostackError, match="has no name"):
        load_best(run_id=unnamed.run_id)


def test_the_name_searched_last_is_the_default(logged, recording):
    other = recording.changed(name="other").play()
    assert load_search().run_id == other.run_id
    assert load_search(name="churn").run_id == logged.run_id
    with pytest.raises(AutostackError, match="Did you mean 'churn'"):
        load_best(name="chrun")


def test_only_the_winning_trial_has_a_model(logged):
    stored = load_search()
    run_ids = dict(stored.trial_run_ids)
    assert load_best(run_id=run_ids.pop(stored.winner.number)).classes_.size == 2
    with pytest.raises(AutostackError, match="autostack promote"):
        load_best(run_id=run_ids.popitem()[1])


def test_a_copied_project_leaves_the_original_alone(logged, project, recording, tmp_path):
    load_best()
    copy = shutil.copytree(project, tmp_path / "copy")
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    recording.play(copy / "mlruns", resume=logged.run_id)
    assert before == {path: path.stat().st_mtime_ns for path in project.rglob("*")}

    shutil.rmtree(project / "mlruns")
    moved = copy.rename(tmp_path / "moved") / "mlruns"
    assert len(load_best(tracking_uri=moved).predict(X)) == len(X)
    assert load_search(tracking_uri=moved).report_html() == "<p>report</p>"
    recording.play(moved)  # writing tells MLflow where the store is now
    version = client(moved).get_model_version_download_uri("churn", "1")
    assert version.startswith(moved.as_uri())


@pytest.mark.parametrize(
    ("facts", "advice"),
    [
        ({"format": 99, "autostack": "7.0"}, "Install autostack 7.0 or later"),
        ({"libraries": {"scikit-learn": "0.1"}, "sha256": {}}, "pip install scikit-learn==0.1"),
    ],
)
def test_a_model_that_cannot_load_says_what_to_install(logged, project, facts, advice):
    file = next(project.rglob("model.json"))
    file.write_text(json.dumps(json.loads(file.read_text()) | facts))
    file.with_name("model.pkl").write_bytes(b"csklearn.gone\nClass\n.")
    with pytest.raises(AutostackError, match=advice):
        load_best()


class Forgetful(SearchedClassifier):
    def predict_proba(self, X):
        chances = super().predict_proba(X)
        return chances if hasattr(self, "memory") else chances[:, ::-1]

    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "memory"}


def with_model_class(result, cls, **attributes):
    model = cls.__new__(cls)
    vars(model).update(vars(result.model), **attributes)
    return replace(result, model=model)


def test_a_model_that_reloads_differently_is_not_registered(store, recording):
    result = with_model_class(recording.result, Forgetful, memory=True)
    with pytest.raises(AutostackError, match="predicts differently"), tracking() as tracker:
        recording.begin(tracker)
        tracker.finish(result, "")
    assert not client().search_model_versions()
    assert runs()[0][0].info.status == "FAILED"


def test_a_users_own_modules_travel_with_the_model(store, recording, tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    (source / "our_helper.py").write_text("import yaml\ndef same(x):\n    return x\n")
    (source / "our_model.py").write_text(
        "from autostack.model.searched import SearchedClassifier\n"
        "from our_helper import same\n"
        "class Ours(SearchedClassifier):\n"
        "    def predict_proba(self, X):\n"
        "        return same(super().predict_proba(X))\n"
    )
    monkeypatch.syspath_prepend(source)
    result = with_model_class(recording.result, importlib.import_module("our_model").Ours)
    replace(recording, result=result).play()
    shutil.rmtree(source)
    del sys.modules["our_model"], sys.modules["our_helper"]

    assert np.array_equal(load_best().predict(X), result.model.predict(X))
    assert "missing_code" not in [notice.kind for notice in export_model(tmp_path / "export")]
    assert "pyyaml==" in (tmp_path / "export" / "requirements.txt").read_text().lower()


def test_deleting_frees_the_space_of_one_search(logged, project, recording):
    load_best()
    before = folder_bytes(project / "mlruns" / "artifacts")
    loser = recording.play(promote=False)
    deletion = describe_deletion(loser.run_id[:8])
    assert (deletion.name, deletion.trials) == ("churn", len(recording.result.trials))
    assert deletion.bytes > loser.model_bytes
    with pytest.raises(AutostackError, match="made the champion"):
        delete_search(logged.run_id)
    with pytest.raises(AutostackError, match="one trial"):
        delete_search(load_search(run_id=loser.run_id).trial_run_ids[0])

    database = (project / "mlruns" / "mlflow.db").stat().st_size
    delete_search(loser.run_id)
    assert folder_bytes(project / "mlruns" / "artifacts") == before
    assert (project / "mlruns" / "mlflow.db").stat().st_size < database
    assert len(client().search_runs([logged.experiment_id], run_view_type=3)) == 1 + deletion.trials
    assert [version.run_id for version in client().search_model_versions()] == [logged.run_id]
    assert len(load_best().predict(X)) == len(X)


def test_a_running_search_is_not_deleted(store, recording):
    recording.interrupt(1)
    run_id = load_search().run_id
    with tracking() as tracker:
        recording.begin(tracker, 1)
        with pytest.raises(AutostackError, match="still running"):
            delete_search(run_id)
    delete_search(run_id)
    assert runs() == ([], [])


@pytest.mark.slow
def test_plain_mlflow_loads_the_champion_in_a_new_process(logged, project, recording, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    load_best()  # tells the store where it is now
    X.to_parquet("rows.parquet")
    code = """
import json, sys, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
model = mlflow.pyfunc.load_model("models:/churn@champion")
print(json.dumps(model.predict(pandas.read_parquet("rows.parquet")).tolist()))
assert not {"optuna", "autostack.tracking", "autostack.search"} & set(sys.modules)
"""
    assert json.loads(python(code)) == recording.result.model.predict(X).tolist()
