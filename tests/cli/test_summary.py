"""What the terminal shows before, during and after a search."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from autostack.cli.summary import SearchProgress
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
    assert re.search("autostack predict FILE .*# FILE has your new rows", ran.out)
    assert load_search(tracking_uri="my store").setup.name == "leaky-churn"


def test_a_first_search_prints_at_most_24_lines_and_its_run_id_once(first_search):
    ran = first_search[1]
    assert len(ran.err.splitlines()) <= 24
    assert ran.err.count(ran.json["run_id"][:8]) == 1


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


def test_what_the_user_cannot_act_on_is_left_to_the_report(autostack, searched):
    table = pd.read_csv("churn.csv").drop(columns="id")
    pd.concat([table, table[:40]]).to_csv("repeats.csv", index=False)
    ran = autostack("search repeats.csv --target churn --trials 1 --json SEARCH")
    [copies] = [found["message"] for found in ran.json["warnings"] if found["kind"] == "copies"]
    assert copies not in ran.err
    assert copies in html.unescape(load_search().report_html())


def test_a_log_gets_ever_rarer_lines_of_progress(searched, capsys):
    progress = SearchProgress(0.0)
    progress.started(load_search().setup, None)
    capsys.readouterr()
    for second in range(2_000):
        progress.tick(second)
    times = [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert times == ["20s", "40s", "80s", "2m 40s", "5m 20s", "10m 40s", "20m 40s", "30m 40s"]
