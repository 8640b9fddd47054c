import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autostack import load_best
from autostack.tracking import load_search
from autostack.tracking.store.client import open_store

WEAK = "slots: {stump: {learner: decision_tree, start: {max_depth: 1}}}"


@pytest.fixture
def challenge(autostack, searched):
    """Search a table under the champion's name. Gives whether the model won, and the reason."""
    Path("weak.yaml").write_text(WEAK)

    def run(table, options="", space="weak.yaml"):
        table.to_csv("next.csv", index=False)
        line = f"search next.csv --name churn-churn --trials 1 --json --space {space} {options}"
        found = autostack(line if "--target" in line else f"{line} --target churn").json
        assert (load_search().run_id == found["run_id"]) == found["champion"]
        return found["champion"], found["champion_note"]

    return run


@pytest.fixture
def table(searched):
    return pd.read_csv("churn.csv")


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda t: t, "--seed 7 --folds 4", "no better on the same rows"),
        (lambda t: t[::-1].assign(extra=np.arange(200) % 7), "", "no better on the same rows"),
        (lambda t: t, "--metric brier", "worse, with brier"),
        (lambda t: t[:170], "", "worse, .* 170 rows that both trained on"),
        (lambda t: pd.concat([t, pd.read_csv("new.csv")[:3]]), "", "worse, .* 200 rows that both"),
        (lambda t: pd.read_csv("new.csv"), "", "worse, .* 200 rows that the old one never saw"),
        (lambda t: t.assign(churn=["unsure", *t["churn"][1:]]), "--metric roc_auc", "worse"),
        (lambda t: t.assign(refund=t["churn"] == "yes"), "", "leak in 'refund'"),
        (lambda t: t.rename(columns={"churn": "fraud"}), "--target fraud", "predicts 'fraud'"),
        (lambda t: t.rename(columns={"churn": "y"}), "--target y", "predicts 'y'"),
    ],
)
def test_the_champion_stays(challenge, table, change, options, reason):
    won, note = challenge(change(table), options)
    assert not won
    assert re.search(f"Version 1 stays the champion: .*{reason}", note)


@pytest.mark.parametrize(
    ("options", "reason"),
    [("--drop minutes", "needs 'minutes'"), ("--group id", "without this --group")],
)
def test_a_champion_that_no_longer_fits_gives_way_to_a_weaker_model(
    challenge, table, options, reason
):
    won, note = challenge(table, options)
    assert won
    assert reason in note


@pytest.mark.parametrize(
    ("figure", "cap"), [("latency_ms", "latency 1s"), ("model_bytes", "size 1GB")]
)
def test_a_champion_over_a_new_cap_gives_way(challenge, table, figure, cap):
    with open_store(None, write=True) as store:
        store.client.set_model_version_tag("churn-churn", "1", f"autostack.{figure}", 1e10)
    won, note = challenge(table, f"--max-{cap}")
    assert won
    assert f"over --max-{cap.split()[0]}" in note


def test_a_damaged_champion_gives_way_and_cannot_come_back(autostack, challenge, table):
    [file] = Path("mlruns").rglob("model.pkl")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    won, note = challenge(table)
    assert won
    assert "damaged" in note
    assert autostack("champion --version 1").status == 1
    assert "version 2" in autostack("champion").out


def test_a_refit_on_shuffled_labels_displaces_nothing(autostack, searched):
    new = pd.read_csv("new.csv")
    new.assign(churn=new["churn"].sample(frac=1, random_state=0).to_numpy()).to_csv("bad.csv")
    refitted = autostack("refit bad.csv --json").json
    assert not refitted["champion"]
    assert "better than a constant" in refitted["champion_note"]


def test_a_refit_is_not_blamed_for_what_its_nested_fits_did_not_see(autostack, searched):
    Path("knn.yaml").write_text("slots: {knn: {}}")
    for month in (1, 2):
        x = np.random.default_rng(month).uniform(size=(3_000, 6))
        pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1)).to_csv(f"{month}.csv", index=False)
    autostack("search 1.csv --target y --trials 1 --folds 3 --space knn.yaml")
    assert "not clearly worse" in autostack("refit 2.csv --json").json["champion_note"]
    assert not autostack("refit 2.csv --json").json["champion"]


def test_the_user_holds_a_version_back_crowns_it_and_rolls_back(autostack, searched):
    def champions():
        return [one["version"] for one in autostack("versions --json").json if one["champion"]]

    held = autostack("refit new.csv --no-promote --jobs 1 --json")
    assert "Using churn-churn version 1" in held.err
    assert (held.json["version"], champions()) == (2, [1])
    assert "autostack champion --name churn-churn --version 2" in held.err
    assert held.json["run_id"] in autostack("leaderboard --version 2").out

    new = pd.read_csv("new.csv")
    before = load_best().predict_proba(new)
    assert "version 2, in place of 1" in autostack("champion --version 2").out
    assert not np.allclose(load_best().predict_proba(new), before)
    assert re.search(r"2 champion .* roc_auc 0\.", autostack("versions").out)
    assert autostack("champion --version 1").status == 0
    np.testing.assert_array_equal(load_best().predict_proba(new), before)
    assert (autostack("champion --version 9").status, champions()) == (1, [1])


def test_a_threshold_does_not_shield_a_champion_from_a_better_search(autostack, searched):
    Path("weak.yaml").write_text(WEAK)
    line = "search churn.csv --target churn --metric f1 --name cut --json"
    weak = autostack(f"{line} --trials 1 --folds 3 --space weak.yaml").json
    assert autostack("threshold --set 0.3 --json").json["champion"]
    better = autostack(f"{line} --trials 3 SEARCH").json
    assert better["estimate"] > weak["estimate"]
    assert better["champion"], better["champion_note"]


def test_a_threshold_outlasts_a_promotion_or_refit_of_a_run(autostack, searched):
    stored = load_search()
    autostack("threshold --set 0.3")
    assert autostack(f"promote {stored.trial_run_ids[0]} --json").json["threshold"] == 0.3
    autostack("threshold --set 0.4")
    assert autostack(f"refit new.csv --run {stored.run_id} --json").json["threshold"] == 0.4
    assert autostack("refit new.csv --version 2 --json").json["threshold"] == 0.3
