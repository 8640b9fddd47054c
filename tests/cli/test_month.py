"""The commands of docs/month.md run in order, and do what the page says."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from autostack import load_best

PAGE = (Path(__file__).parents[2] / "docs" / "month.md").read_text()


def borrowers(seed, rows=300):
    rng = np.random.default_rng(seed)
    debt, income = rng.normal(size=(2, rows))
    defaults = 2 * debt - income + rng.normal(size=rows) > 1.5
    return pd.DataFrame(
        {
            "customer": np.arange(rows) + seed * rows,
            "debt": debt,
            "income": income,
            "region": rng.choice(["north", "south"], rows),
            "default": np.where(defaults, "yes", "no"),
        }
    )


def test_a_month_of_a_models_life(autostack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.yaml").write_text("slots: {linear: {}}")
    unlabelled = borrowers(1).drop(columns="default")
    for name, table in {
        "january": borrowers(0),
        "february": unlabelled,
        "broken": unlabelled.assign(debt=None),
        "february-labelled": borrowers(1),
        "march-labelled": borrowers(2),
    }.items():
        table.to_csv(f"{name}.csv", index=False)

    printed = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        _, command, *words = shlex.split(line)
        ran = autostack(f"{command} --trials 1 SEARCH" if command == "search" else command, *words)
        assert ran.status == 0, (line, ran.err)
        assert ("Drift" in ran.err) == ("broken.csv" in line), (line, ran.err)
        printed += ran.out + ran.err

    for shown in re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL):
        assert shown in printed
    assert load_best().threshold == load_best(version=3).threshold < 0.4
