"""What a released autostack stored still opens, predicts the same, and can be built upon."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from tables import mixed_table

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
RELEASES = {"format-1": "9d638cf"}
READ = """
import sys, autostack, pandas, sklearn
from autostack.tracking import load_search
model, search = autostack.load_best(), load_search()
sklearn.clone(model.stack_)
predict = getattr(model, "predict_proba", model.predict)
features = autostack.load_meta_features(search.trial_run_ids[search.winner.number], nested=True)
predicted = pandas.DataFrame(predict(pandas.read_csv("table.csv")))
pandas.to_pickle((autostack.__file__, search.run_id, predicted, features), sys.argv[1])
"""


@pytest.mark.parametrize("kind", ["binary", "regression"])
@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_a_released_store_opens_whole(commit, kind, tmp_path):
    def run(*command, source=ROOT):
        environment = os.environ | {"PYTHONPATH": str(source)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    def read(source):
        run(sys.executable, "-c", READ, "read.pkl", source=source)
        module, *found = pd.read_pickle(tmp_path / "read.pkl")
        assert Path(module).is_relative_to(source)
        return found

    release, autostack = tmp_path / "release", Path(sys.executable).with_name("autostack")
    run("git", "clone", "--quiet", ROOT, release)
    run("git", "-C", release, "checkout", "--quiet", commit)
    X, y = mixed_table(kind)
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    search = [autostack, "search", "table.csv", "--target=y", "--folds=3"]
    search += ["--metric=f1"] * (kind == "binary")  # which stores a threshold
    run(*search, "--trials=16", source=release)

    (run_id, predicted, features), (_, now_predicted, now_features) = read(release), read(ROOT)
    pd.testing.assert_frame_equal(now_predicted, predicted)
    pd.testing.assert_frame_equal(now_features, features)
    run(autostack, "report", "--no-open")
    run(*search, "--trials=18", f"--resume={run_id}")
    run(autostack, "promote", run_id, "--trial=2")
    run(autostack, "refit", "table.csv")
