import re
import runpy
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, and gives the figures that it printed after each label."""
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        printed = defaultdict(list)
        for line in capsys.readouterr().out.splitlines():
            if match := re.fullmatch(r"(.+?)((?: +-?\d\.\d{3})+)", line):
                printed[match[1]] += map(float, match[2].split())
        return dict(printed)

    return run


def test_iris_comes_close_to_the_published_accuracies(run):
    printed = run("iris.py")
    published = {"1-nearest-neighbour": 0.91, "random forest": 0.95, "naive Bayes": 0.91}
    for name, accuracy in published.items():
        assert printed[name][0] == pytest.approx(accuracy, abs=0.025)
    for name in ("stack on labels", "stack on probabilities", "best of the grid"):
        assert printed[name][0] > 0.91
    assert printed["members on their own columns"][0] > 0.91
    assert Path("iris_regions.png").stat().st_size > 10_000


def test_the_network_is_about_as_good_as_its_best_member(run):
    printed = run("trees_and_svms.py")
    assert len(printed) == 9
    assert printed.pop("stack")[0] > max(printed.values())[0] - 0.02


def test_text_columns_reach_the_meta_learner(run):
    printed = run("text_columns.py")
    assert printed["stack"] > printed["linear SVM"]
    assert len(printed) == 3


def test_in_sample_stacking_overfits(run):
    printed = run("ways_to_stack.py")
    for train, test in [(0, 1), (2, 3)]:
        assert printed["in-sample"][train] == 1
        assert printed["in-sample"][test] < min(printed["5-fold"][test], printed["blending"][test])
