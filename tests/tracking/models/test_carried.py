"""What stored models need of the installed code, as docs/architecture.md lists it."""

import pickle
import sys
import tarfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from inline import InlineExecutor
from stores import python

from autostack import AutostackError, load_best, workflows
from autostack.model.service.drift import DriftWarning
from autostack.table import encoder
from autostack.table.reading import read_table
from autostack.tracking import export_model, find_model, load_search
from autostack.tracking.models import carried, loader
from autostack.tracking.old_models import load_current
from autostack.workflows.serving import Wanted, evaluate, predict_file

RELEASED = Path(__file__).parents[2] / "released"


@pytest.fixture(params=sorted(RELEASED.glob("format-*.tar.xz")), ids=lambda file: file.name[:8])
def table(request, tmp_path, monkeypatch):
    """The training table of a released store, which is unpacked in the working directory."""
    with tarfile.open(request.param) as files:
        files.extractall(tmp_path / "released", filter="data")
    monkeypatch.chdir(tmp_path / "released")
    monkeypatch.setattr(sys, "path", list(sys.path))
    return read_table("table.csv")


def test_an_old_models_errors_and_warnings_have_their_public_names(table):
    model = load_best("price", version=1)
    with pytest.raises(AutostackError, match="spend"):
        model.predict(table.drop(columns="spend"))
    with pytest.warns(encoder.UnseenCategoryWarning, match="1 in 'plan'"):
        model.predict(table[:1].assign(plan="gold"))
    with pytest.warns(encoder.InfiniteValueWarning, match="1 in 'spend'"):
        model.predict(table[:1].assign(spend=np.inf))
    if hasattr(model, "watch"):
        with pytest.warns(DriftWarning, match="'spend' is empty"):
            model.predict(table.assign(spend=np.nan))


def test_every_warning_that_an_old_model_has_loaded_is_the_installed_class(table):
    package = type(load_best("price", version=1)).__module__.partition(".")[0]
    assert package != "autostack"
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{package}."):
            classes = [value for value in vars(module).values() if isinstance(value, type)]
            found |= {cls.__name__: cls for cls in classes if issubclass(cls, Warning)}
    assert found["UnreadableValueWarning"] is encoder.UnreadableValueWarning
    assert not [name for name, cls in found.items() if cls.__module__.startswith(package)]
    assert import_module(f"{package}.errors").AutostackError is AutostackError


def test_the_names_that_pickles_and_loaders_hold_have_not_moved():
    for function in (carried.mount, carried.rebuild):
        assert function.__module__ == "autostack.tracking.models.carried"
    assert import_module("autostack.tracking.models.pyfunc").PyfuncModel
    assert import_module("autostack.tracking.old_models").adapt
    assert sys.modules["autostack_loader"]._load_pyfunc
    paths = loader.FACTS_FILE, loader.MODEL_FILE, loader.PACKAGE_FILE
    assert paths == ("data/model.json", "data/model.pkl", "code/autostack.zip")


def test_the_commands_find_their_methods_on_an_old_model(table):
    table[:12].to_csv("rows.csv", index=False)
    price, churn = find_model("price", version=1), find_model("churn", version=1)
    reason = ["reason_1", "value_1", "contribution_1"]
    for stored, wanted, columns in [
        (price, Wanted(interval=0.8, reasons=1), ["lower", "upper", *reason]),
        (churn, Wanted(proba=True, threshold=0.3), ["proba_left", "proba_stayed"]),
    ]:
        assert predict_file(stored, "rows.csv", "out.csv", wanted)[0] == 12
        assert list(read_table("out.csv").columns) == ["prediction", *columns]
    [(_, second)] = evaluate([price, find_model("price", version=2)], "table.csv", by="plan")
    assert second.segments[0].predicted == pytest.approx(second.segments[0].observed, rel=0.2)
    assert np.isfinite(second.difference.gain)
    model = churn.load_in_service()
    assert model.choose_threshold(recall=0.8).recall >= 0.8
    assert model.feature_importance().index[0] in table.columns
    assert load_current(churn).effect("discount")["prediction"].nunique() > 1
    assert "autostack promote" in churn.export("export")[0].message


def test_an_old_model_is_compared_with_a_challenger(table):
    more = table.assign(price=table["price"].astype(float) * 1.001)
    stored = load_search("price", version=1)
    logged = workflows.refit(stored, more, executor=InlineExecutor()).logged
    assert "rows that both trained on" in logged.champion_note


def test_an_old_pyfunc_model_pickles(table):
    import mlflow.pyfunc

    export_model("export", "price", version=1)
    served = mlflow.pyfunc.load_model("export")
    Path("served.pkl").write_bytes(pickle.dumps((served, table.to_dict("list"))))
    code = """
import pickle, sys
sys.path.append("export/code")  # for the loader, as with any MLflow model that has code
model, rows = pickle.load(open("served.pkl", "rb"))
print(model.predict(rows)[0])
"""
    assert float(python(code)) == pytest.approx(served.predict(table)[0])
