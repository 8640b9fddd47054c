"""What a released autostack stored still opens, predicts the same, and can be built upon.

The stores are made by tests/released/make.py. Each has the names `churn` and `price`; version 1
of each is a search of four trials, and version 2 an average of every learner.
"""

import os
import pickle
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from sklearn.base import clone
from stores import python, snapshot

from autostack import AutostackError, load_best, load_meta_features, workflows
from autostack.cli import browsing
from autostack.errors import Notice
from autostack.report import page
from autostack.settings import Settings
from autostack.table.encoder import UnseenCategoryWarning
from autostack.table.reading import read_table
from autostack.tracking import export_model, find_model, load_search
from autostack.tracking.models.loader import DamagedModel
from autostack.tracking.models.registry import list_versions
from autostack.tracking.old_formats import dataset_to_resume

ARCHIVES = sorted(Path(__file__).with_name("released").glob("format-*.tar.xz"))


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name[:8])
def table(request, tmp_path, monkeypatch):
    """The training table, in a project that a release left in another folder."""
    monkeypatch.chdir(unpack(request.param, tmp_path / "project"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return read_table("table.csv")


def answers(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


@pytest.mark.parametrize("name", ["churn", "price"])
def test_both_routes_predict_as_the_release_did(table, name, tmp_path):
    import mlflow.pyfunc

    expected, before = np.load(f"{name}-predicted.npy"), snapshot()
    np.testing.assert_allclose(answers(load_best(name), table), expected, rtol=1e-5)

    notices = export_model(tmp_path / "export", name)
    assert "gaussian_process" in notices[-1].message
    served = mlflow.pyfunc.load_model(str(tmp_path / "export"))
    params = {"output": "proba"} if name == "churn" else {}
    np.testing.assert_allclose(served.predict(table, params), expected, rtol=1e-5)
    assert snapshot() == before


def test_a_search_is_read_without_running_its_code(table, monkeypatch):
    for module in ("cloudpickle.cloudpickle", "sklearn.metrics._scorer"):  # which its scorer needs
        monkeypatch.setitem(sys.modules, module, None)
    for name in ("churn", "price"):
        search = load_search(name, version=1)
        assert len(search.trials) == 4
        assert search.metric.greater_is_better == (name == "churn")
        features = load_meta_features(search.run_id, nested=True)
        pd.testing.assert_frame_equal(features, pd.read_parquet(f"{name}-meta-features.parquet"))


def test_the_migrated_encoder_makes_the_stored_matrix(table):
    data = load_search("price").setup.problem.data
    matrix = data.encoder.transform(table)
    assert len({kind.kind for kind in data.encoder.kinds_.values()}) == 6
    assert (matrix.names, matrix.word_columns) == (data.X.names, data.X.word_columns)
    np.testing.assert_array_equal(matrix.values, data.X.values)
    assert not (matrix.words != data.X.words).nnz


def test_an_old_model_is_an_estimator_with_public_errors(table):
    model = load_best("price", version=1)
    with pytest.raises(AutostackError, match="spend"):
        model.predict(table.drop(columns="spend"))
    with pytest.warns(UnseenCategoryWarning):
        model.predict(table[:1].assign(plan="gold"))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))
    target = table["price"].astype(float)
    assert clone(model.stack_).fit(table, target).score(table, target) > 0.5


def test_an_old_model_that_was_cut_short_is_not_exported(table):
    with find_model("price").folder() as folder:
        file = folder / "data" / "model.pkl"
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(DamagedModel, match="champion --version"):
        export_model("export", "price")
    assert not os.path.exists("export")


def test_an_old_search_is_reported_promoted_and_refitted(table, capsys):
    import mlflow.pyfunc

    export_model("export", "price", version=1)
    mlflow.pyfunc.load_model("export")  # whose loader must not get in the way of what follows
    search = load_search("churn", version=1)
    browsing.report(Path("report.html"), browse=False, name="churn", version=1)
    assert page.is_complete(Path("report.html").read_text(encoding="utf-8"))
    assert search.predictions().shape == (len(table), 2)

    promoted = workflows.promote(search, executor=InlineExecutor()).logged
    assert promoted.version == 3
    assert np.mean(load_best("churn").predict(table) == table["churn"]) > 0.8
    capsys.readouterr()
    refitted = workflows.refit(load_search("churn"), table, executor=InlineExecutor())
    assert refitted.logged.version == 4
    assert "stored code ran" in capsys.readouterr().out  # the user's scorer


def test_a_search_starts_from_an_old_one(table):
    # That champion has a member of every learner.
    settings = Settings(trials=2, folds=3, drop=["churn"], start_from="price")
    wiring = {"tracking": False, "executor": InlineExecutor()}
    result = workflows.search(table, "price", settings, **wiring).result
    warm = result.setup.options.warm_start
    assert len(warm.shares) > 8 and not warm.left_out
    assert warm.shared_rows == len(table)
    assert all(trial.new_member in warm.shares and trial.error is None for trial in result.trials)


def test_an_old_search_is_resumed_on_its_own_table_only(table):
    old = load_search("price", version=1)
    trials, result, predictions = old.trials, old.result, old.predictions()
    settings = Settings(trials=6, folds=3, drop=["churn"], space="space.yaml")

    def resume(frame):
        return workflows.search(
            frame, "price", settings, resume=old.run_id, executor=InlineExecutor()
        )

    with pytest.raises(AutostackError, match="the data changed"):
        resume(table.assign(calls=table["calls"].shift()))
    assert resume(table).logged.run_id == old.run_id
    resumed = load_search(run_id=old.run_id)
    assert (resumed.trials[:4], len(resumed.trials)) == (trials, 6)
    first = load_search("price", version=1)
    assert (first.winner, first.estimate) == (old.winner, old.estimate)
    assert first.result.keys() == result.keys()
    np.testing.assert_array_equal(first.predictions(), predictions)
    assert list_versions("price")[0].estimate == pytest.approx(old.estimate[0])
    for trial in filter(lambda trial: trial.error is None, resumed.trials):
        assert len(load_meta_features(resumed.trial_run_ids[trial.number])) == len(table)


def test_releases_share_a_process_that_mlflow_starts(tmp_path):
    """There, an old model's own loader is the first to import autostack."""
    projects = [unpack(archive, tmp_path / archive.name[:8]) for archive in ARCHIVES]
    for project in projects:
        found = find_model("price", tracking_uri=project / "mlruns", version=1)
        found.export(project / "export")
        (project / "model.pkl").write_bytes(pickle.dumps(found.load()))
    code = """
import pickle, sys, mlflow.pyfunc, pandas
table = pandas.read_csv("format-1/table.csv")
for folder in sys.argv[1:]:
    served = mlflow.pyfunc.load_model(f"{folder}/export").predict(table)
    assert (pickle.load(open(f"{folder}/model.pkl", "rb")).predict(table) == served).all()
assert ".zip" not in sys.modules["autostack"].__file__
"""
    python(code, *projects, cwd=tmp_path)


def test_an_old_search_of_a_panel_is_refitted_and_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(ARCHIVES[2], tmp_path / "project"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    panel, old = read_table("panel.csv"), load_search("sales")
    np.testing.assert_array_equal(load_best("sales").predict(panel), np.load("sales-predicted.npy"))
    data = old.setup.problem.data
    np.testing.assert_array_equal(data.encoder.transform(panel).values, data.X.values)

    assert workflows.promote(old, executor=InlineExecutor()).logged.version == 2
    assert workflows.refit(old, panel, executor=InlineExecutor()).logged.version == 3
    settings = Settings(trials=6, folds=3, space="space.yaml", groups="shop", order="month")
    workflows.search(panel, "sales", settings, resume=old.run_id, executor=InlineExecutor())
    assert len(load_search(run_id=old.run_id).trials) == 6


def test_rows_that_an_old_search_left_out_as_totals_stay_out(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(ARCHIVES[2], tmp_path / "project"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    panel, old = read_table("panel.csv"), load_search("sales").setup
    longer = pd.concat([panel, panel[:2]], ignore_index=True)
    assert dataset_to_resume(old, longer, "sales", old.options) is None

    notice = Notice("left_out_rows", "Left out 1 row of totals or averages (data row 121).")
    data = replace(old.problem.data, notices=(notice,))
    old = replace(old, problem=replace(old.problem, data=data))
    found = dataset_to_resume(old, longer[:121], "sales", old.options)
    assert found.kept.tolist() == list(range(120))
    assert dataset_to_resume(old, longer, "sales", old.options) is None
    assert dataset_to_resume(old, panel, "sales", replace(old.options, groups=None)) is None
