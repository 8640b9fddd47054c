import re
import subprocess
import sys

import pytest
import typer

from autostack.cli import options
from autostack.cli.app import app


def test_a_typed_column_may_have_an_equals_sign_in_its_name():
    assert options.parse_types(["a=b=date:%d/%m/%Y"]) == {"a=b": "date:%d/%m/%Y"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("serch", "Did you mean 'search'"),
        ("search absent.csv --target churn", "absent.csv"),
        ("search churn.csv", "--target"),
        ("search churn.csv --target chrun", "Did you mean 'churn'"),
        ("search churn.csv --target churn --tme 5", "--time"),
        ("search churn.csv --target churn --time soon", "90s"),
        ("search churn.csv --target churn --time 0", "positive"),
        ("search churn.csv --target churn --time nan", "positive"),
        ("search churn.csv --target churn --memory 8", "8GB"),
        ("search churn.csv --target churn --max-latency 5", "5ms"),
        ("search churn.csv --target churn --trials 0", "--trials"),
        ("search churn.csv --target churn --folds 2", "--folds"),
        ("search churn.csv --target churn --task ranking", "regression"),
        ("search churn.csv --target churn --holdout 20", "below 1"),
        ("search churn.csv --target churn --holdout 0.2 --test new.csv", "not both"),
        ("search churn.csv --target churn --type calls", "COL=KIND"),
        ("search churn.csv --target churn --metric auc", "roc_auc"),
        ("search churn.csv --target churn --positive maybe", "maybe"),
        ("search churn.csv --target churn --space fsat", "fast"),
        ("leaderboard --name other", "other"),
        ("report --out churn.csv", ".html"),
        ("report --out absent/page.html", "absent"),
        ("predict new.csv --out new.csv", "input"),
        ("predict new.csv --out p.csv --threshold 2", "from 0 to 1"),
        ("promote", "--trial"),
        ("promote --trial 99", "no trial 99"),
        ("delete feedbeef --yes", "feedbeef"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(
    autostack, first_search, monkeypatch, line, cause
):
    folder, _ = first_search
    monkeypatch.chdir(folder)
    before = {file: file.read_bytes() for file in folder.glob("*.*")}
    ran = autostack(line)
    assert ran.status in (1, 2)
    assert ran.out == ""
    [message] = [line for line in ran.err.splitlines() if not line.startswith("Using ")]
    assert message.startswith("Error: ")
    assert cause in message
    assert {file: file.read_bytes() for file in folder.glob("*.*")} == before


def test_ctrl_c_outside_the_search_exits_quietly(autostack, searched, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("autostack.table.reading.read_table", interrupt)
    ran = autostack("search churn.csv --target churn")
    assert (ran.status, ran.out, ran.err) == (130, "", "")


def test_help_loads_no_heavy_library():
    script = (
        "import atexit, sys; from autostack.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    ran = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert ran.returncode == 0
    assert "search" in ran.stdout
    assert "typer" in ran.stderr.split()
    assert not {"numpy", "pandas", "sklearn", "mlflow", "optuna"} & set(ran.stderr.split())


@pytest.mark.parametrize(
    "line",
    ["search", "leaderboard", "versions", "evaluate new.csv", "threshold --recall 0.9 --dry-run"],
)
def test_a_commands_help_has_every_key_of_its_json(autostack, searched, line):
    printed = searched if line == "search" else autostack(f"{line} --json").json
    keys = printed[0] if isinstance(printed, list) else printed
    described = autostack(f"{line.split()[0]} --help").out.partition("--json prints")[2]
    assert set(keys) <= set(re.findall(r"\w+", described.partition("Example")[0]))


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_a_commands_help_has_an_example_of_its_real_options(autostack, name):
    about, _, listed = autostack(f"{name} --help").out.partition("Options:")
    examples = re.findall(rf"^ +autostack {name}\b.*", about.partition("Example")[2], re.MULTILINE)
    assert examples
    assert set(re.findall(r"--[a-z-]+", " ".join(examples))) <= set(
        re.findall(r"--[a-z-]+", listed)
    )
