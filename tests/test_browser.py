"""A new user's way through `autostack ui`, in a real browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_breast_cancer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
AUTOSTACK = Path(sys.executable).with_name("autostack")
TARGET = "<b>benign</b> *or* [not](x)"
# What makes a page hard to read: scrolling sideways, tiny text, and words broken across lines.
FAULTS = """root => {
  const faults = root.scrollWidth > root.clientWidth ? ["scrolls sideways"] : [];
  const texts = document.createTreeWalker(root.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode, holder = text.parentElement;
    const {a, b} = holder.getScreenCTM?.() ?? {a: 1, b: 0};
    const size = Math.hypot(a, b) * parseFloat(getComputedStyle(holder).fontSize);
    if (size < 10) faults.push("tiny: " + text.data);
    for (const word of text.data.matchAll(/(?<!\\S)[a-z]{2,12}(?!\\S)/g)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push("broken: " + word[0]);
    }
  }
  return faults;
}"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")]


class Served(NamedTuple):
    link: str  # that `autostack ui` prints
    found: dict  # the search's JSON
    board: list
    folder: Path


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browse")
    names = {"target": TARGET, "worst radius": "the_" + "very_" * 15 + "worst_radius"}
    table = load_breast_cancer(as_frame=True).frame.rename(columns=names)
    table.to_csv(folder / "cells.csv", index=False)

    def run(*words):
        return subprocess.check_output([AUTOSTACK, *words], cwd=folder)

    with pytest.MonkeyPatch.context() as patch, open(folder / "ui.log", "w") as log:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        quick = ["--name", "cells", "--trials", "8", "--folds", "3", "--space", "fast"]
        found = json.loads(run("search", "cells.csv", "--target", TARGET, *quick, "--json"))
        board = json.loads(run("leaderboard", "--json"))
        run("report", "--out", "report.html", "--no-open")
        pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        ui = subprocess.Popen([AUTOSTACK, "ui"], cwd=folder, **pipes)
    with ui:
        try:
            yield Served(ui.stdout.readline().strip(), found, board, folder)
        finally:
            ui.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def blank(browser):
    with browser.new_context(viewport={"width": 1920, "height": 1080}) as context:
        context.set_default_timeout(60_000)
        # MLflow's chat panel would look for language models on this machine.
        context.route("**/mlflow/assistant/**", lambda request: request.abort())
        yield context.new_page()


@pytest.fixture
def page(blank, served):
    blank.goto(served.link)
    return blank


def top_link(links):
    return min(links.all(), key=lambda link: link.bounding_box()["y"])  # rows are reused


def assert_reads_well(report):
    report.evaluate("root => root.querySelectorAll('details').forEach(part => part.open = true)")
    assert report.evaluate(FAULTS) == []


def run_links(page):
    return page.get_by_role("link", name=re.compile(r"^\d+ (★ )?[a-z]+\b.*: "))


def show_only(page, condition):
    box = page.get_by_placeholder("metrics.rmse < 1")
    box.fill(condition)
    box.press("Enter")


def test_the_search_tells_its_result_and_its_report_fits_a_laptop(page, served):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.get_by_role("link", name="cells search").click()
    expect(page.get_by_text(f"{served.found['estimate']:.4g}").first).to_be_visible()
    expect(page.get_by_text(f"predicting {TARGET} from 569 rows")).to_be_visible()

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").click()
    report = page.frame_locator("iframe")
    expect(report.get_by_text("Estimate on new rows")).to_be_visible()
    expect(report.get_by_role("img", name="ROC curve")).to_be_attached()
    assert_reads_well(report.locator("html"))
    assert "ERROR" not in (served.folder / "ui.log").read_text()


@pytest.mark.parametrize("width", [390, 700, 1280])
def test_the_report_fits_a_phone_and_wider(blank, served, width):
    blank.set_viewport_size({"width": width, "height": 800})
    blank.goto((served.folder / "report.html").as_uri())
    expect(blank.get_by_text("very_very").first).to_be_attached()
    assert_reads_well(blank.locator("html"))


def test_the_winner_and_the_champion_are_marked_and_the_model_says_how_to_load_it(page, served):
    expect(run_links(page)).to_have_count(len(served.board))
    winner = served.found["stack"]["trial"]
    expect(top_link(run_links(page))).to_have_text(re.compile(f"^{winner} ★ winner"))
    expect(page.get_by_role("columnheader", name="autostack.champion").first).to_be_visible()
    expect(page.get_by_role("gridcell", name="true", exact=True)).to_have_count(1)

    link = page.get_by_role("grid").get_by_role("link", name=re.compile("^(model|cells)$")).first
    with page.context.expect_page() as tab:
        link.click()
    model = tab.value
    expect(model).to_have_url(re.compile("/models/cells/versions/1"))
    expect(model.get_by_text(re.compile(r"^@\s*champion$"))).to_be_visible()
    expect(model.get_by_text("autostack.load_best('cells', version=1, ")).to_be_visible()
    expect(model.get_by_role("link", name="cells search").first).to_be_visible()


def test_against_a_server_ui_gives_a_link_to_the_search_there(blank, served, tmp_path):
    server = served.link.partition("/#")[0]
    command = [AUTOSTACK, "ui", "--tracking-uri", server]
    link = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120).strip()
    assert link.startswith(f"{server}/#")
    assert not list(tmp_path.iterdir())
    blank.goto(link)
    expect(run_links(blank)).to_have_count(len(served.board))


def test_trials_can_be_sorted_filtered_and_compared(page, served):
    with_linear = [row for row in served.board if "linear" in row["members"] and row["use_probas"]]
    assert 1 < len(with_linear) < len(served.board)
    page.get_by_role("button", name=re.compile("^Sort: ")).click()
    page.get_by_role("menu").get_by_text("latency_ms", exact=True).click()
    show_only(page, "params.learners LIKE '%linear%' and params.use_probas = 'True'")
    expect(run_links(page)).to_have_count(len(with_linear))
    quickest = min(with_linear, key=lambda row: row["latency_ms"])["latency_ms"]
    ties = "|".join(str(row["trial"]) for row in with_linear if row["latency_ms"] == quickest)
    expect(top_link(run_links(page))).to_have_text(re.compile(f"^({ties}) "))

    page.get_by_role("checkbox", name="Select all runs").click()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text(f"Comparing {len(with_linear)} Runs")).to_be_visible()
    expect(page.locator(".parcoords-control-view .y-axis").first).to_be_attached()


def test_any_trial_previews_its_meta_features(page, served):
    trial = next(row for row in reversed(served.board) if not row["error"])
    page.goto(re.sub(r"#.*", f"#/experiments/1/runs/{trial['run_id']}", page.url))
    expect(page.get_by_role("heading", name=re.compile(f"^{trial['trial']} "))).to_be_visible()
    member = trial["members"].split(", ")[0]
    expect(page.get_by_role("columnheader", name=re.compile(member)).first).to_be_visible()
