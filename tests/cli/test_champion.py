import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autostack import load_best
from autostack.tracking import load_search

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
        (lambda t: t, "--metric brier", r"worse, with brier 0\.\d{4} against 0\.\d{4} "),
        (lambda t: t[:170], "", "lacks 30 of its rows"),
        (lambda t: pd.concat([t, pd.read_csv("new.csv")[:3]]), "", "worse, .* 200 rows that both"),
        (lambda t: pd.read_csv("new.csv"), "", "worse, .* 200 rows that the old one never saw"),
        (lambda t: t.assign(churn=["unsure", *t["churn"][1:]]), "--metric roc_auc", "worse"),
        (lambda t: t.assign(refund=t["churn"] == "yes"), "", "leak in 'refund'"),
        (lambda t: t.rename(columns={"churn": "fraud"}), "--target fraud", "new one 'fraud'"),
        (lambda t: t.rename(columns={"churn": "y"}), "--target y", "new one 'y'"),
        (lambda t: t.drop(columns="minutes"), "", "cannot be scored .*no column 'minutes'"),
        (lambda t: t, "--group id", "random folds, and the new one with --group 'id'"),
        (lambda t: t.assign(churn=t["calls"] + t["minutes"] ** 3), "", "another task"),
    ],
)
def test_the_champion_stays(challenge, table, change, options, reason):
    won, note = challenge(change(table), options)
    assert not won
    assert re.search(f"Version 1 stays the champion: .*{reason}", note)


def test_a_damaged_champion_is_replaced_by_the_command_in_the_note(autostack, challenge, table):
    [file] = Path("mlruns").rglob("model.pkl")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    won, note = challenge(table)
    assert not won
    assert "damaged" in note
    assert autostack(note.rpartition("autostack ")[2]).status == 0
    assert autostack("champion --version 1").status == 1
    assert "version 2" in autostack("champion").out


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


def test_versions_shows_a_move_by_hand_and_the_threshold_that_it_left(autostack, searched):
    autostack("threshold --set 0.3")
    moved = autostack("champion --version 1")
    assert "threshold of 0.3" in moved.err
    assert "autostack threshold --name churn-churn --set 0.3" in moved.err
    first, second = (one["verdict"] for one in autostack("versions --json").json)
    assert re.match(r"Made the champion by hand on 20.*in place of 2.*threshold of 0.3", first)
    assert second.startswith("Replaced by version 1")
    assert "is the champion" not in first + second
    for version in "2121":
        autostack(f"champion --version {version}")
    history = autostack("versions --json").json[0]["verdict"]
    assert len(history) > 200
    assert history in autostack("versions").out


def test_a_threshold_outlasts_a_promotion_or_refit_of_a_run(autostack, searched):
    stored = load_search()
    autostack("threshold --set 0.3")
    assert autostack(f"promote {stored.trial_run_ids[0]} --json").json["threshold"] == 0.3
    autostack("threshold --set 0.4")
    assert autostack(f"refit new.csv --run {stored.run_id} --json").json["threshold"] == 0.4
    older = autostack("refit new.csv --version 2 --json").json
    assert (older["threshold"], older["champion"]) == (0.3, False)
    assert "lacks the threshold of 0.4" in older["champion_note"]


def test_a_name_is_kept_as_typed_and_a_resume_needs_only_the_run(autostack, searched):
    line = "search churn.csv --target churn --drop minutes --metric f1 --trials 1 --json SEARCH"
    first = autostack(f"{line} --name eu/churn").json
    assert "would share" in autostack(f"{line} --name eu:churn").err
    resumed = autostack(f"search churn.csv --resume {first['run_id']} --trials 2 --json").json
    assert (resumed["name"], resumed["metric"], resumed["trials"]) == ("eu/churn", "f1", 2)
    assert autostack("report --no-open").status == 0
    assert len(list(Path().glob("eu_churn-*.html"))) == 1
