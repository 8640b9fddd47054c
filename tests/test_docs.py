"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed_table

from autostack.space.loading import load_space

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    pattern = rf"(<!-- not run -->\n)?```{language}\n(.*?)```"
    return [code for skip, code in re.findall(pattern, page.read_text(), re.DOTALL) if not skip]


@pytest.fixture(scope="module")
def searched_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    X, y = mixed_table("binary", rows=300)
    X.assign(churn=y).to_csv(folder / "churn.csv", index=False)
    command = [
        Path(sys.executable).with_name("autostack"),
        "search",
        "churn.csv",
        "--target",
        "churn",
    ]
    subprocess.run([*command, "--trials", "4", "--space", "fast"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, searched_folder, tmp_path):
    folder = shutil.copytree(searched_folder, tmp_path / "copy")
    program = "\n".join(blocks(page, "python"))
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def test_the_example_space_loads(tmp_path):
    (example,) = blocks(ROOT / "docs" / "search-spaces.md", "yaml")
    (tmp_path / "mine.yaml").write_text(example)
    assert "sgd" in load_space(tmp_path / "mine.yaml").slots


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
    assert [to for file, to in links if to not in anchors(page.parent / (file or page.name))] == []
