"""The guide's examples run, the reference is complete, and links lead somewhere."""

import contextlib
import inspect
import pkgutil
import re
import subprocess
import sys

import guide
import pytest
from guide import ROOT

from autostack.learners import LEARNERS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
MOST_GUIDE_WORDS = 9_000

# What each page's prose takes for granted of its examples' output. Other figures may vary.
LESSONS = {
    "first-search": ["Left out 'customer_id'", "Estimate on new rows", "Version 1 is the champion"],
    "which-score": [r"estimate +0\.\d+ \(0\.[34]\d+ to 0\.[56]", "'closing_fee' alone predicts"],
    "in-service": [
        r"from a probability of 0\.[12]",
        "Drift warning: Column 'spend' is empty",
        "These rows agree with that",
        "Version 3 is the champion",
        "is version 2, in place of 3",
    ],
    "shops-and-dates": ["worse on later dates", "These rows agree with that", r"rmse [3-6]\d\."],
    "your-own": [
        r"0\.7[56]\d \['plan'.*\n0\.7[89]\d \['plan'",
        r"quantiles=None: 2\d.*\nquantiles=\[0\.8\]: 1\d",
    ],
    "team-rules": [
        "never falls with more 'calls'",
        "on your own 3 nested folds",
        "Flagged +FP rate +FN rate",
        "Estimate for 'spend' on new rows",
    ],
    "pretrained": [],  # its commands need PyTorch: see test_foundation_networks.py
    "stacking": [r"5 +accuracy 0\.8", r"in-sample +accuracy 0\.7"],
}


def output_blocks(text):
    return "".join(re.findall(r"```text\n(.*?)```", text, re.DOTALL))


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("guide")):
        return {page: guide.follow(page) for page in guide.PAGES}


@pytest.mark.parametrize("page", guide.PAGES, ids=lambda page: page.stem)
def test_a_page_of_the_guide_runs_and_shows_what_it_teaches(page, followed):
    for lesson in LESSONS[page.stem]:
        assert re.search(lesson, output_blocks(followed[page]))
        assert re.search(lesson, output_blocks(page.read_text()))


def test_the_whole_guide_is_followed_and_is_short():
    assert set(guide.PAGES) == set((DOCS / "guide").glob("*.md"))
    assert sum(len(page.read_text().split()) for page in guide.PAGES) < MOST_GUIDE_WORDS


def test_the_example_for_users_of_mlxtend_runs():
    block = guide.BLOCK.search((DOCS / "reference" / "mlxtend.md").read_text())
    namespace = {}
    exec(block["body"], namespace)
    assert namespace["vote"].score(namespace["X"], namespace["y"]) > 0.9


def documented_names():
    """List the functions, classes and methods that the reference gives users to call.

    A class that is listed as `Name()` is shown without its signature, as users never construct it.
    """
    directive = r"^\.\. auto(?:class|function):: ([\w.]+)(\(\))?\n(?:   :members: (.*))?"
    names = []
    for page in ("python", "tables", "spaces", "metrics"):
        text = (DOCS / "reference" / f"{page}.rst").read_text()
        for name, is_not_constructed, members in re.findall(directive, text, re.MULTILINE):
            if not is_not_constructed:
                names.append(name)
            names += [f"{name}.{member}" for member in re.findall(r"\w+", members)]
    return names


def sections(docstring):
    """Split a numpydoc docstring into the text under each heading."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", documented_names())
def test_a_documented_name_has_its_parameters_its_result_and_an_example(name):
    owner_name, _, short_name = name.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    documented = getattr(owner, short_name)
    found = sections(inspect.getdoc(documented))

    entries = re.findall(r"^\S[^:\n]*", found.get("Parameters", ""), re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(entries)))
    assert set(inspect.signature(documented).parameters) - {"self"} <= described
    assert inspect.isclass(documented) or "Returns" in found

    # A method may be shown in the example of its class.
    is_shown_by_class = inspect.isclass(owner) and f".{short_name}(" in owner.__doc__
    assert ">>>" in found.get("Examples", "") or is_shown_by_class


def test_every_public_name_is_in_the_reference():
    reference = "".join(page.read_text() for page in (DOCS / "reference").glob("*.rst"))
    for package in ("autostack", "autostack.stack"):
        for name in pkgutil.resolve_name(package).__all__:
            assert re.search(rf":: autostack[\w.]*\.{name}\b", reference), name
    for learner in LEARNERS.values():
        assert f"{learner.__module__}.{learner.__name__}()" in reference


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


@pytest.mark.slow
def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", DOCS, tmp_path]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    assert "--order-by" in (tmp_path / "reference" / "commands.html").read_text()
    assert "selection bias" in (tmp_path / "reference" / "metrics.html").read_text()
