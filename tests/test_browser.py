"""A new user's way through `autostack ui`, in a real browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_breast_cancer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
AUTOSTACK = Path(sys.executable).with_name("autostack")
TARGET = "<b>benign</b> *or* [not](x)"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The link that `autostack ui` prints, the search's JSON and its leaderboard."""
    folder = tmp_path_factory.mktemp("browse")
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": TARGET})
    table.to_csv(folder / "cells.csv", index=False)

    def as_json(*words):
        return json.loads(subprocess.check_output([AUTOSTACK, *words, "--json"], cwd=folder))

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        quick = ["--name", "cells", "--trials", "8", "--folds", "3", "--space", "fast"]
        found = as_json("search", "cells.csv", "--target", TARGET, *quick)
        board = as_json("leaderboard")
        ui = subprocess.Popen([AUTOSTACK, "ui"], cwd=folder, stdout=subprocess.PIPE, text=True)
    with ui:
        try:
            yield ui.stdout.readline().strip(), found, board
        finally:
            ui.send_signal(signal.SIGINT)


@pytest.fixture
def page(served):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(viewport={"width": 1920, "height": 1080}).new_page()
        # MLflow's chat panel would look for language models on this machine.
        page.context.route("**/mlflow/assistant/**", lambda request: request.abort())
        page.goto(served[0])
        yield page
        browser.close()


def run_links(page):
    return page.get_by_role("link", name=re.compile(r"^\d+ [a-z]+\b.*: "))


def show_only(page, condition):
    box = page.get_by_placeholder("metrics.rmse < 1")
    box.fill(condition)
    box.press("Enter")


def test_the_search_tells_its_result_and_shows_its_report(page, served):
    page.get_by_role("link", name="cells search").click()
    expect(page.get_by_text(f"{served[1]['estimate']:.4g}", exact=False).first).to_be_visible()
    expect(page.get_by_text(f"predicting {TARGET} from 569 rows")).to_be_visible()

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").click()
    report = page.frame_locator("iframe")
    expect(report.get_by_text("Estimate on new rows")).to_be_visible()
    expect(report.get_by_role("img", name="ROC curve")).to_be_attached()


def test_the_model_is_one_click_away(page):
    link = page.get_by_role("grid").get_by_role("link", name=re.compile("^(model|cells)$")).first
    with page.context.expect_page() as tab:
        link.click()
    expect(tab.value).to_have_url(re.compile("/models/"))
    expect(tab.value.get_by_role("link", name="cells search").first).to_be_visible()


def test_trials_can_be_sorted_filtered_and_compared(page, served):
    with_linear = [row for row in served[2] if "linear" in row["members"] and row["use_probas"]]
    assert 1 < len(with_linear) < len(served[2])
    page.get_by_role("button", name=re.compile("^Sort: ")).click()
    page.get_by_role("menu").get_by_text("latency_ms", exact=True).click()
    show_only(page, "params.learners LIKE '%linear%' and params.use_probas = 'True'")
    expect(run_links(page)).to_have_count(len(with_linear))
    slowest = max(with_linear, key=lambda row: row["latency_ms"])["latency_ms"]
    ties = "|".join(str(row["trial"]) for row in with_linear if row["latency_ms"] == slowest)
    top = min(run_links(page).all(), key=lambda link: link.bounding_box()["y"])  # rows are reused
    expect(top).to_have_text(re.compile(f"^({ties}) "))

    page.get_by_role("checkbox", name="Select all runs").click()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text(f"Comparing {len(with_linear)} Runs")).to_be_visible()
    expect(page.locator(".parcoords-control-view .y-axis").first).to_be_attached()


def test_any_trial_previews_its_meta_features(page, served):
    trial = next(row for row in reversed(served[2]) if not row["error"])
    page.goto(re.sub(r"#.*", f"#/experiments/1/runs/{trial['run_id']}", page.url))
    expect(page.get_by_role("heading", name=re.compile(f"^{trial['trial']} "))).to_be_visible()
    member = trial["members"].split(", ")[0]
    expect(page.get_by_role("columnheader", name=re.compile(member)).first).to_be_visible()
