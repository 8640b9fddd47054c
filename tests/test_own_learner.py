"""The user's own learners in stored searches, taken up by other processes."""

import subprocess
import sys
import zlib
from base64 import b64encode
from pathlib import Path

import cloudpickle
import pytest
from inline import InlineExecutor
from sklearn.linear_model import Ridge
from tables import mixed_table

from autostack import AutostackError, workflows
from autostack.learners.own import import_estimator
from autostack.settings import Settings
from autostack.table.reading import read_table
from autostack.tracking import load_search
from autostack.tracking.old_formats import OldSearchReader

MODULE = "from sklearn.linear_model import Ridge\nclass Mine(Ridge): pass\n"
SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import Ridge
from autostack import AutoStackRegressor

class Mine(Ridge):
    def predict(self, X):
        return super().predict(X) * SCALE

SCALE = 0.9
space = {
    "slots": {"mine": {"ranges": {"tol": {"low": 1e-5, "high": 1e-3}}}, "linear": {}},
    "meta_learners": {"own": {"learner": Ridge(0.5)}},
}
resume = sys.argv[1] if sys.argv[1:] else None
search = AutoStackRegressor(
    trials=5 if resume else 3, folds=3, n_jobs=1, space=space, learners={"mine": Mine(2.0)}
)
search.fit(pd.read_csv("table.csv"), "y", name="y", resume=resume)
"""


def test_a_search_with_a_class_from_a_script_is_resumed_promoted_and_refitted(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    X, y = mixed_table("regression")
    X.assign(y=y).to_csv("table.csv", index=False)
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    run_id = load_search("y").run_id
    subprocess.run([sys.executable, "-c", SCRIPT, run_id], check=True)

    stored = load_search(run_id=run_id)
    assert [trial.error for trial in stored.trials] == [None] * 5
    candidates = [trial.candidate for trial in stored.trials]
    assert {member.learner for one in candidates for member in one.members} == {"Mine", "linear"}
    assert {one.meta_learner for one in candidates} - {"none"} == {"Ridge"}

    # This process has never seen the class.
    stacked = next(t for t in stored.trials if len(t.candidate.members) > 1)
    promoted = workflows.promote(stored, number=stacked.number, executor=InlineExecutor())
    assert promoted.result.winner.score == pytest.approx(stacked.score)
    table, stored = read_table("table.csv"), load_search(run_id=promoted.logged.run_id)
    assert "mine" in workflows.refit(stored, table, executor=InlineExecutor()).result.members

    space = load_search(run_id=run_id).space
    other = type("Mine", (Ridge,), {"__module__": "__main__"})(2.0)
    settings = Settings(trials=6, folds=3, space=space, learners={"mine": other})
    with pytest.raises(AutostackError, match="space changed"):
        workflows.search(table, "y", settings, resume=run_id, executor=InlineExecutor())


def test_the_names_of_format_3_are_split_into_a_plain_name_and_a_pickle():
    def entry(alpha):
        packed = b64encode(zlib.compress(cloudpickle.dumps(Ridge(alpha)))).decode()
        return {"learner": f"Ridge@{packed}"}

    space = {"slots": {"a": entry(1), "b": entry(2), "c": {"learner": "knn"}}, "meta_learners": {}}
    reader = OldSearchReader(None, None, {"setup": {"space": space}})
    records = [*space["slots"].values(), {"learner": "Ridge_2"}]  # The last is from a resume.
    names = [record["learner"] for record in reader.with_estimators(records)]
    assert names == ["Ridge", "Ridge_2", "knn", "Ridge_2"]
    assert [import_estimator(name).alpha for name in names if name != "knn"] == [1, 2, 2]


@pytest.mark.slow
def test_later_commands_find_it_or_say_that_they_cannot(tmp_path):
    def autostack(*arguments):
        command = [Path(sys.executable).with_name("autostack"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    X, y = mixed_table("regression")
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "space.yaml").write_text("slots: {own: {learner: mine.Mine}}")
    search = autostack("search", "table.csv", "--target=y", "--trials=1", "--space=space.yaml")
    assert search.returncode == 0, search.stderr
    assert autostack("refit", "table.csv").returncode == 0

    (tmp_path / "mine.py").unlink()
    assert autostack("predict", "table.csv", "--out=predicted.csv").returncode == 0
    refused = autostack("refit", "table.csv").stderr
    assert "mine.Mine cannot be imported" in refused
    assert "Traceback" not in refused
