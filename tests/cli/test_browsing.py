"""The commands that show and tidy a store: leaderboard, report and delete."""

import io
import re
from pathlib import Path

import pytest

from autostack.report.page import is_complete
from autostack.tracking import load_search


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
