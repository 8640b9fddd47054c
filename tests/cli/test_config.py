import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from autostack.settings import Settings
from autostack.workflows.config import config_text


class Reached(Exception):
    """Carries the settings out of a search that is about to start its workers."""


@pytest.fixture
def configured(autostack, tmp_path, monkeypatch):
    """Run a search with this text as jobs/search.yaml, as far as its settings or its refusal."""

    def stop(settings):
        raise Reached(settings)

    def run(text, line=""):
        Path("jobs/search.yaml").write_text(text, encoding="utf-8")
        try:
            return autostack(f"search table.csv --target y --config jobs/search.yaml {line}")
        except Reached as reached:
            return reached.args[0]

    monkeypatch.setattr("autostack.workers.executor.open_executor", stop)
    monkeypatch.chdir(tmp_path)
    Path("table.csv").touch()
    Path("jobs").mkdir()
    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("positive: no", {"positive": "no"}),
        ("drop: [on, 007, 1.10, 2024-01-01]", {"drop": ("on", "007", "1.10", "2024-01-01")}),
        ("drop: id\ngroup: 1e3\nweight:", {"drop": ("id",), "groups": "1e3"}),
        ("max_size: 2MB\norder-by: day", {"max_size": 2_000_000, "order": "day"}),
        ("quantiles: [0.9, 0.1]\nseed: 010", {"quantiles": (0.1, 0.9), "seed": 10}),
        ("type: {zip: category}", {"types": {"zip": "category"}}),
        ("type: zip=category", {"types": {"zip": "category"}}),
        ("no-promote: yes\nkeep-totals: true", {"promote": False, "keep_totals": True}),
        ("promote: off\nkeep-totals: no", {"promote": False}),
    ],
)
def test_a_value_means_what_it_would_on_the_command_line(configured, text, expected):
    assert configured(text) == Settings(**expected)


def test_the_command_line_wins(configured):
    text = "data: gone.csv\ntime: 5m\nseed: 3\ndrop: [a, b]\npromote: false\nfolds: 4"
    given = configured(text, "--time 9s --seed 0 --drop c --promote")
    assert given == Settings(time=9, drop=("c",), folds=4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\ntirals: 3", "line 2: there is no option 'tirals'. Did you mean 'trials'?"),
        ("config: other.yaml", "no option 'config'"),
        ("time: 1:30", "line 1: time: '1:30' is not a positive duration"),
        ("trials: 0", "line 1: trials"),
        ("promote: perhaps", "line 1: promote"),
        ("metric: [mae, rmse]", "one value, not a list"),
        ("max-size: 1MB\nmax_size: 2MB", "line 2: max-size is given twice"),
        ("type: {a: text, a: date}", "given twice"),
        ("- time", "a line for each option"),
        ("drop: [a", "line 1: expected ','"),
        ("\0", "not YAML text"),
    ],
)
def test_a_mistake_gets_one_line(configured, text, cause):
    ran = configured(text)
    assert ran.status == 2
    assert cause in ran.err and "search.yaml" in ran.err and ran.err.count("\n") == 1


def test_a_path_starts_from_the_folder_of_the_file(configured, tmp_path):
    Path("jobs/mine.yaml").touch()
    assert configured("space: mine.yaml").space == str(tmp_path / "jobs/mine.yaml")
    assert configured("space: fast").space == "fast"
    assert str(tmp_path / "jobs/table.csv") in configured("test: table.csv").err


def test_awkward_values_are_read_as_they_were_written(configured):
    names = ("no", "007", "null", "", "a: b # c", "größe\n", "~")
    settings = Settings(
        drop=names, positive="null", types={"a=b": "date:%d"}, max_latency=5e-5, max_size=1_234_567
    )
    assert configured(config_text(settings)) == settings


def test_what_cannot_or_may_not_be_written_is_named():
    settings = Settings(weight=np.ones(3), cluster="tls://me:secret@scheduler:8786")
    text = config_text(settings, tracking_uri="https://tracker/?api_key=secret")
    assert yaml.safe_load(text) is None and "secret" not in text
    for key in ("weight", "cluster", "tracking-uri"):
        assert f"# {key}: not written" in text


def test_the_logged_file_repeats_the_search_from_any_folder(autostack, first_search, tmp_path):
    folder, first = first_search
    file = folder / f"mlruns/artifacts/{first.json['run_id']}/artifacts/search.yaml"
    again = autostack("search --json --config", str(file), "--tracking-uri", str(tmp_path)).json
    for key in ("name", "trials", "estimate", "stack"):
        assert again[key] == first.json[key]


def logged_options(store, search):
    return Path(store, "artifacts", search["run_id"], "artifacts/search.yaml").absolute()


@pytest.fixture
def own_modules(monkeypatch):
    """Work as the command does, whose modules are forgotten when it ends."""

    def start_in(folder):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [*installed, str(Path.cwd())])
        for name in [name for name in sys.modules if name.startswith("my_steps")]:
            del sys.modules[name]

    installed = list(sys.path)
    yield start_in
    start_in(Path.cwd())


@pytest.mark.parametrize("module", ["my_steps", "my_steps.squares"])
def test_the_logged_file_finds_the_preprocessor_from_any_folder(
    autostack, searched, own_modules, module
):
    for folder, column in (".", "minutes"), ("elsewhere", "calls"):
        file = Path(folder, module.replace(".", "/") + ".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"def add(table):\n    return table.assign(square=table.{column} ** 2)")
        if "." in module:
            file.with_name("__init__.py").touch()
    own_modules(".")
    line = f"search churn.csv --target churn --preprocessor {module}:add --trials 1 --json SEARCH"
    first = autostack(line).json
    file = logged_options("mlruns", first)
    own_modules("elsewhere")  # which has another module of that name
    assert autostack("search --json --config", str(file)).json["estimate"] == first["estimate"]


def test_a_preprocessor_s_folder_starts_from_that_of_the_file(configured, tmp_path):
    assert configured("preprocessor: lib/a.py:f").preprocessor == str(tmp_path / "jobs/lib/a.py:f")
    assert configured("preprocessor: a:f").preprocessor == "a:f"


@pytest.mark.parametrize("targets", ["--target churn", "--target churn --target calls"])
def test_the_logged_file_says_how_the_search_was_resumed(autostack, searched, targets):
    first = autostack(f"search churn.csv {targets} --trials 1 --json SEARCH").json
    file = logged_options("mlruns", first)
    before = file.read_text()
    autostack(f"search churn.csv --resume {first['run_id']} --trials 2 --json")
    added = file.read_text().removeprefix(before)
    assert "--resume" in added and "trials: 2" in added
    assert yaml.safe_load(file.read_text()) == yaml.safe_load(before)
