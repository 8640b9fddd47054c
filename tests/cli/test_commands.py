import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autostack import load_best
from autostack.report.page import is_complete
from autostack.tracking import load_search


def test_json_is_alone_on_stdout(first_search):
    found = first_search[1].json
    assert found["name"] == "churn-churn"
    assert (found["task"], found["metric"], found["positive"]) == ("binary", "roc_auc", "yes")
    assert (found["rows"], found["trials"], found["champion"]) == (200, 5, True)
    assert 0.5 < found["interval"][0] < found["estimate"] < found["interval"][1] <= 1
    assert [(w["kind"], w["column"]) for w in found["warnings"]] == [("identifier", "id")]


def test_the_data_is_described_before_training_with_names_as_text(first_search):
    before = first_search[1].err.partition("Estimate")[0]
    assert "200 rows: binary classification (" in before
    assert "Positive class: 'yes'" in before
    assert re.search("Note: Left out 'id'", before)
    assert re.search(r"category +\[bold\]plan\\x1b\[2J", before)
    assert "\x1b" not in first_search[1].err


def test_the_summary_leads_with_the_estimate_and_says_each_note_once(autostack, searched):
    table = pd.read_csv("churn.csv")
    table["refund"] = table["churn"].map({"yes": "paid", "no": "none"})
    table.loc[:2, "churn"] = None
    table.to_csv("leaky.csv.gz", index=False)
    store = ["--tracking-uri", "my store"]
    ran = autostack("search leaky.csv.gz --target churn --trials 2 --holdout 20% SEARCH", *store)
    assert ran.status == 0, ran.err
    assert ran.out.split()[0] == "Estimate"
    assert "Warning: Column 'refund'" in ran.err
    assert "checked 'refund' for a leak" in ran.out
    lines = (ran.err + ran.out).splitlines()
    assert len(lines) == len(set(lines))
    assert sum("3 rows" in line for line in lines) == 1
    assert re.search("Holdout score .* refitted on all rows", ran.out)
    suggested = re.search("autostack ui.*", ran.out)[0]
    assert shlex.split(suggested) == ["autostack", "ui", *store]
    assert load_search(tracking_uri="my store").setup.name == "leaky-churn"


def test_a_search_that_is_not_the_champion_says_how_to_reach_it(autostack, searched):
    ran = autostack("search churn.csv --target churn --trials 1 --test new.csv --json SEARCH")
    assert not ran.json["champion"]
    assert (ran.json["test"]["rows"], ran.json["holdout"]) == (200, None)
    assert "autostack report --name churn-churn --version 2" in ran.err
    assert ran.err.count(ran.json["run_id"][:8]) == 1

    refused = autostack(f"delete {searched['run_id']} --yes")
    assert refused.status == 1
    assert "champion" in refused.err
    for answer, status in [("", 1), ("n\n", 1), ("y\n", 0)]:
        assert autostack(f"leaderboard --run {ran.json['run_id']}").status == 0
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.stdin", io.StringIO(answer))
            assert autostack(f"delete {ran.json['run_id']}").status == status
    assert autostack(f"leaderboard --run {ran.json['run_id']}").status == 1


def test_predict_agrees_with_the_loaded_model(autostack, searched):
    new = pd.read_csv("new.csv")
    new.iloc[0, 3] = "gold"
    new.to_csv("new.csv", index=False)
    ran = autostack("predict new.csv --out p.csv --proba --id id --threshold 0.1")
    assert ran.status == 0
    assert ran.err.startswith("Using churn-churn version 1")
    assert "Note: Categories not seen in training" in ran.err
    written = pd.read_csv("p.csv")
    assert list(written) == ["id", "prediction", "proba_no", "proba_yes"]
    np.testing.assert_allclose(written.iloc[1:, 2:], load_best().predict_proba(new[1:]))
    assert (written["prediction"].eq("yes") == written["proba_yes"].ge(0.1)).all()


def test_a_regression_predicts_numbers_and_no_probabilities(autostack, searched):
    found = autostack("search churn.csv --target calls --trials 2 --json SEARCH").json
    assert (found["task"], found["positive"], found["threshold"]) == ("regression", None, None)
    assert "--proba" in autostack("predict new.csv --out p.parquet --proba").err
    assert not Path("p.parquet").exists()
    assert autostack("predict new.csv --out p.parquet").status == 0
    expected = load_best().predict(pd.read_csv("new.csv"))
    np.testing.assert_allclose(pd.read_parquet("p.parquet")["prediction"], expected)


def test_trial_numbers_keep_their_meaning_after_a_promotion(autostack, searched):
    board = autostack("leaderboard --json").json
    assert (board[0]["trial"], len(board)) == (searched["stack"]["trial"], 5)
    assert board[1]["run_id"][:8] in autostack("leaderboard").out

    by_id = autostack(f"promote {board[-1]['run_id'][:8]} --json").json
    assert by_id["champion"]
    assert by_id["selection_score"] == pytest.approx(board[-1]["score"])
    assert autostack("leaderboard --json").json == board
    by_number = autostack(f"promote --trial {board[1]['trial']} --json").json
    assert by_number["selection_score"] == pytest.approx(board[1]["score"])
    assert load_search().run_id == by_number["run_id"]


def test_refit_has_its_own_score_and_leaderboard(autostack, searched):
    refitted = autostack("refit new.csv --json").json
    assert (refitted["champion"], refitted["version"]) == (True, 2)
    assert refitted["selection_score"] != searched["selection_score"]
    assert [row["score"] for row in autostack("leaderboard --json").json] == [
        refitted["selection_score"]
    ]


def test_report_is_completed_once_saved_and_opened(autostack, searched, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert not is_complete(load_search().report_html())
    page = Path(autostack("report").out.strip())
    assert opened == [page.resolve().as_uri()]
    assert is_complete(page.read_text())
    assert is_complete(load_search().report_html())

    monkeypatch.delattr("autostack.report.page.complete")
    assert autostack("report --no-open --out again.html").status == 0
    assert (Path("again.html").read_text(), len(opened)) == (page.read_text(), 1)


def test_the_report_of_a_version_shows_the_decisions_at_its_threshold(autostack, searched):
    def report(options=""):
        assert autostack(f"report --no-open --out page.html {options}").status == 0
        html = Path("page.html").read_text()
        table = html.partition("<h3>Confusion</h3>")[2]
        return html, [int(cell) for cell in re.findall(r'">(\d+)</td>', table)[:4]]

    cut = autostack("threshold --set 0.1 --json").json
    html, (_, false_positives, false_negatives, _) = report()
    assert re.search(r"Version 2, which predicts &#39;yes&#39; from a probability of 0.1 up", html)
    assert false_positives == pytest.approx(200 * cut["false_positives"])
    assert false_negatives == pytest.approx(200 * cut["false_negatives"])
    assert "95% interval" in html.partition("Selection score")[0]

    html, (_, fewer_false_positives, _, _) = report("--version 1")
    assert "Version 1." in html
    assert "probability of 0.5 up" in html
    assert fewer_false_positives < false_positives


def test_the_report_withdraws_an_estimate_of_another_thresholds_decisions(autostack, searched):
    autostack("search churn.csv --target churn --trials 1 --metric f1 --name cut SEARCH")
    assert "Estimate on new rows" in Path(autostack("report --no-open").out.strip()).read_text()
    autostack("threshold --set 0.01")
    html = Path(autostack("report --no-open").out.strip()).read_text()
    assert "Estimate on new rows" not in html
    assert "The threshold was set after the search" in html


def test_a_first_search_prints_at_most_24_lines_and_its_run_id_once(first_search):
    ran = first_search[1]
    assert len(ran.err.splitlines()) <= 24
    assert ran.err.count(ran.json["run_id"][:8]) == 1


def test_export_suggests_commands_that_survive_a_space(autostack, searched):
    ran = autostack("export", "my model")
    install = shlex.split(ran.out.splitlines()[1])
    assert install[:3] == ["pip", "install", "-r"]
    assert "scikit-learn" in Path(install[3]).read_text()


def test_a_resume_keeps_the_searchs_own_space(autostack, searched):
    line = f"search churn.csv --target churn --folds 3 --trials 7 --resume {searched['run_id']}"
    refused = autostack(f"{line} --space fast")
    assert refused.status == 1
    assert "Leave out --space" in " ".join(refused.err.split())
    assert autostack(f"{line} --json").json["trials"] == 7
    assert set(load_search().setup.space["slots"]) == {"linear", "naive_bayes", "knn"}
