import re
import subprocess
import sys
from pathlib import Path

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


def test_the_manual_has_every_command_option_and_json_key(first_search):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    commands = typer.main.get_command(app).commands
    flags = {flag for c in commands.values() for p in c.params for flag in p.opts if "--" in flag}
    assert flags <= set(re.findall(r"--[a-z-]+", manual))
    assert [name for name in commands if f"## {name}\n" not in manual] == []
    assert [key for key in first_search[1].json if f"`{key}`" not in manual] == []
