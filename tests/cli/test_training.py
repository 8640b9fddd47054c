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


def test_a_footnote_is_not_timed_and_an_encoding_is_named(autostack, searched):
    table = pd.read_csv("churn.csv")[:100].assign(town="Köln")[["calls", "town", "churn"]]
    Path("noted.csv").write_text(table.to_csv(index=False) + "Source: own records,,\n", "cp1252")
    ran = autostack("search noted.csv --target churn --trials 1 --encoding cp1252 SEARCH")
    assert ran.status == 0, ran.err
    assert (ran.err + ran.out).count("cp1252") == 1
    assert re.search("Model +noted-churn, .* Version 1 is the champion", ran.out)


def test_the_searchs_own_predictions_warn_of_nothing(autostack, searched):
    table = pd.concat(map(pd.read_csv, ["churn.csv", "new.csv"] * 2)).drop(columns="id")
    table["calls"] += np.linspace(0, 20, 800)
    table.iloc[5, 1] = np.inf
    table.to_csv("sorted.csv", index=False)
    ran = autostack("search sorted.csv --target churn --trials 1 SEARCH")
    assert ran.err.lower().count("infinite") == 1
    assert "differ from the training" not in ran.err


def test_the_headline_gives_the_figure_for_new_groups(autostack, searched):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 6)
    x = rng.normal(size=360)
    y = 3 * rng.normal(size=60)[patient] + x
    pd.DataFrame({"patient id": [f"P{n}" for n in patient], "x": x, "y": y}).to_csv("visits.csv")
    ran = autostack("search visits.csv --target y --trials 1 --json SEARCH")
    [other] = ran.json["other_estimates"]
    assert (other["column"], other["kind"]) == ("patient id", "group")
    assert other["estimate"] > 1.5 * other["usual"]
    assert "Estimate on rows like these" in ran.err
    assert re.search("quick model .* new values of patient id: .* --group 'patient id'", ran.err)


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
