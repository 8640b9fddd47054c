import importlib
import json
import os
import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import grimp
import numpy as np
import pandas as pd
import pytest
from stores import client, customers, python, runs, tracking

from autostack.errors import AutostackError
from autostack.model.searched import SearchedClassifier
from autostack.search.serving import CARRIED_BYTES
from autostack.tracking import delete_search, export_model, load_best
from autostack.tracking.models import carried, loader
from autostack.tracking.models.champion import Challenge
from autostack.tracking.models.folder import folder_bytes
from autostack.tracking.models.loader import DamagedModel
from autostack.tracking.store.store import open_store

X, _ = customers()


@pytest.fixture
def pyfunc(logged, tmp_path, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setattr(sys, "path", list(sys.path))
    export_model(tmp_path / "export")
    return mlflow.pyfunc.load_model(str(tmp_path / "export"))


def test_both_routes_give_the_fitted_models_answers(pyfunc, recording):
    model = recording.result.model
    sparse_row = pd.DataFrame({"plan": [None], "calls": [np.nan], "spend [€]": [3], "extra": ["x"]})
    for rows in (X, sparse_row):
        assert np.array_equal(load_best().predict_proba(rows), model.predict_proba(rows))
        assert np.array_equal(pyfunc.predict(rows), model.predict(rows))
        probabilities = pyfunc.predict(rows, params={"output": "proba"})
        assert probabilities.columns.tolist() == ["left", "stayed"]
        assert np.array_equal(probabilities, model.predict_proba(rows))
    assert len(set(pyfunc.predict(X, params={"threshold": 0.0}))) == 1
    with pytest.raises(AutostackError, match="'proba'"):
        pyfunc.predict(X, params={"output": "odds"})
    with pytest.raises(AutostackError, match="calls"):
        pyfunc.predict(X.drop(columns="calls"))


def test_a_model_saved_on_windows_loads_elsewhere(store, recording, monkeypatch):
    import mlflow.pyfunc

    copy = mlflow.pyfunc._copy_file_or_tree
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(
        mlflow.pyfunc, "_copy_file_or_tree", lambda **paths: copy(**paths).replace("/", "\\")
    )
    recording.play()
    export_model("export")
    assert "data: data/model.pkl" in Path("export/MLmodel").read_text()
    assert len(loader._load_pyfunc(os.path.abspath("export/data\\model.pkl")).predict(X)) == len(X)


def test_an_export_pins_its_libraries_and_overwrites_nothing(logged, project):
    export_model("export")
    requirements = (project / "export" / "requirements.txt").read_text().splitlines()
    assert f"numpy=={np.__version__}" in requirements
    assert not any("autostack" in line or "optuna" in line for line in requirements)
    assert "autostack/errors.py" in ZipFile(project / "export/code/autostack.zip").namelist()
    with pytest.raises(AutostackError, match="not empty"):
        export_model("export")
    assert sorted(os.listdir(project)) == ["export", "mlruns"]


def test_the_search_knows_what_a_folder_holds_beside_its_pickle(logged, project):
    export_model("export")
    held = folder_bytes(project / "export") - (project / "export/data/model.pkl").stat().st_size
    assert held <= CARRIED_BYTES <= 1.15 * held


def test_the_carried_code_imports_nothing_that_it_lacks(logged):
    export_model("export")
    sources = carried.sources_in(Path("export", loader.PACKAGE_FILE).read_bytes())
    assert not [path for path in sources if path.startswith(("autostack/cli", "autostack/search"))]
    modules = {p.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for p in sources}
    graph = grimp.build_graph("autostack", exclude_type_checking_imports=True, cache_dir=None)
    imported = set().union(*map(graph.find_modules_directly_imported_by, modules))
    assert imported <= modules


def test_a_model_predicts_explains_and_evaluates_from_its_archive_alone(logged, recording):
    export_model("export")
    X.assign(label=customers()[1]).to_parquet("rows.parquet")
    code = """
import json, pickle, sys
sys.path.insert(0, "export/code/autostack.zip")  # which hides the installed package
import pandas
from autostack.tracking.models import loader
served, rows = loader._load_pyfunc("export/data/model.pkl"), pandas.read_parquet("rows.parquet")
model = pickle.loads(pickle.dumps(served.get_raw_model()))
assert len(served.predict(rows[:2], {"output": "explanation"})) == 2
assert model.evaluate(rows.drop(columns="label"), rows["label"]).rows == len(rows)
ours = [module for name, module in sys.modules.items() if name.startswith("autostack")]
assert all("autostack.zip" in module.__file__ for module in ours)
print(json.dumps(served.predict(rows).tolist()))
"""
    assert json.loads(python(code)) == recording.result.model.predict(X).tolist()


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


def test_a_model_keeps_its_answers_when_the_installed_code_changes(logged, recording, monkeypatch):
    expected = recording.result.model.predict_proba(X)
    assert type(load_best()) is SearchedClassifier

    edited = carried.installed_sources() | {"autostack/model/searched.py": b""}
    monkeypatch.setattr(carried, "installed_sources", lambda: edited)
    monkeypatch.setattr(SearchedClassifier, "predict_proba", lambda self, X: 0)
    model = load_best()
    assert np.array_equal(model.predict_proba(X), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    with pytest.raises(AutostackError, match="calls"):
        model.predict(X.drop(columns="calls"))


@pytest.mark.parametrize("name", ["model.pkl", "autostack.zip", "model.json"])
def test_a_damaged_model_names_the_cure_and_can_be_deleted(logged, project, name):
    file = next(project.rglob(name))
    file.write_bytes(file.read_bytes()[:-2] + b"!.")
    for use in (load_best, lambda: export_model("export")):
        with pytest.raises(DamagedModel, match=f"{name}.*champion --version"):
            use()
    delete_search(logged.run_id)
    assert os.listdir(project) == ["mlruns"]


def test_an_export_says_which_members_hold_rows(logged, project, recording):
    (project / ".export-model").mkdir()  # as a kill leaves it
    members = recording.result.model.stack_.named_members_
    told = " ".join(notice.message for notice in export_model("model"))
    assert all((f" {name}" in told) == member.keeps_rows for name, member in members.items())
    assert sorted(os.listdir(project)) == ["mlruns", "model"]


class Forgetful(SearchedClassifier):
    def predict_proba(self, X):
        probabilities = super().predict_proba(X)
        return probabilities if hasattr(self, "memory") else probabilities[:, ::-1]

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
        tracker.finish(result, "", Challenge())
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


@pytest.mark.slow
def test_plain_mlflow_loads_the_champion_in_a_new_process(logged, project, recording, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    with open_store(None, write=True):  # which tells MLflow where the store is now
        pass
    X.to_parquet("rows.parquet")
    code = """
import json, sys, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
model = mlflow.pyfunc.load_model("models:/churn@champion")
print(json.dumps(model.predict(pandas.read_parquet("rows.parquet")).tolist()))
assert not {"optuna", "autostack.tracking.store", "autostack.search"} & set(sys.modules)
"""
    assert json.loads(python(code)) == recording.result.model.predict(X).tolist()
