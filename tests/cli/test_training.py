"""The commands that train: search, refit and promote."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor

from autostack import AutoStackClassifier
from autostack.tracking import load_search


def test_refit_has_its_own_score_and_leaderboard(autostack, searched):
    refitted = autostack("refit new.csv --json").json
    assert (refitted["champion"], refitted["version"]) == (True, 2)
    assert refitted["selection_score"] != searched["selection_score"]
    assert [row["score"] for row in autostack("leaderboard --json").json] == [
        refitted["selection_score"]
    ]


def test_a_resume_keeps_the_searchs_own_space(autostack, searched):
    line = f"search churn.csv --target churn --folds 3 --trials 7 --resume {searched['run_id']}"
    refused = autostack(f"{line} --space fast")
    assert refused.status == 1
    assert "Leave out --space" in " ".join(refused.err.split())
    assert autostack(f"{line} --json").json["trials"] == 7
    assert set(load_search().setup.space["slots"]) == {"linear", "naive_bayes", "knn"}


def test_a_search_that_runs_out_of_memory_says_how_to_carry_on(autostack, searched, monkeypatch):
    def exhaust(_):
        raise MemoryError

    line = "search new.csv --target churn --trials 2 --json SEARCH"
    with monkeypatch.context() as patch:
        patch.setattr("autostack.cli.summary.SearchProgress.finishing", exhaust)
        failed = autostack(line)
    assert failed.status == 1
    run_id = re.search(r"Error: .*memory.* same command, or add --resume (\w+)", failed.err)[1]
    assert autostack(line).json["run_id"] == run_id


def test_every_refit_starts_from_all_members_and_keeps_the_scorer(autostack, searched, monkeypatch):
    def hits(y_true, y_pred):
        return np.mean(y_true == y_pred)

    monkeypatch.setattr("autostack.workflows.session.open_executor", lambda _: InlineExecutor())
    slots = {"linear": {}, "naive_bayes": {}, "blind": {"learner": "sklearn.dummy.DummyClassifier"}}
    search = AutoStackClassifier(trials=5, folds=3, metric=hits, space={"slots": slots})
    search.fit(pd.read_csv("churn.csv").drop(columns="id"), "churn", name="own")
    first = load_search("own")
    widest = max(first.trials, key=lambda trial: len(trial.candidate.members))
    assert len(widest.candidate.members) == 3
    promoted = autostack(f"promote --trial {widest.number} --json")
    dropped = promoted.json["stack"]["dropped_members"]
    assert dropped
    assert sorted([*dropped, *promoted.json["stack"]["weights"]]) == sorted(slots)
    board = f"leaderboard --run {promoted.json['run_id']}"
    assert autostack(f"{board} --json").json[0]["dropped_members"] == dropped
    for printed in promoted.err, autostack(board).out:
        assert f"the model dropped {', '.join(dropped)}" in printed
    for file in ("new.csv", "churn.csv"):
        refitted = autostack(f"refit {file} --json").json
        assert (len(refitted["stack"]["members"]), refitted["metric"]) == (3, "hits")


def test_a_refit_is_estimated_at_the_threshold_that_the_user_set(autostack, searched):
    autostack("search churn.csv --target churn --metric f1 --name cut --trials 1 SEARCH")
    assert autostack("threshold --set 0.000001").status == 0
    refitted = autostack("refit new.csv --json").json
    share = pd.read_csv("new.csv")["churn"].eq("yes").mean()
    assert refitted["threshold"] == 1e-6
    assert refitted["estimate"] == pytest.approx(2 * share / (1 + share), abs=0.02)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
@pytest.mark.parametrize(("redirection", "status"), [(">&-", 0), (">/dev/full", 1)])
def test_a_closed_or_full_stdout_gives_no_traceback(redirection, status):
    line = f'"$0" -c "from autostack.cli import main; main()" --version {redirection}'
    env = os.environ | {"PYTHONUNBUFFERED": ""}
    ran = subprocess.run(
        ["sh", "-c", line, sys.executable], capture_output=True, text=True, env=env
    )
    assert (ran.returncode, len(ran.stderr.splitlines())) == (status, status)
