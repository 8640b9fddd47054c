"""Monotone columns through the commands. `tests/test_monotone.py` has the promise itself."""

from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from autostack import load_best

PROMISE = (
    "the probability of 'yes' never falls with more 'minutes', and never rises with more 'calls'"
)


def test_monotone_columns_are_said_kept_and_guarded(autostack, searched):
    search = "search churn.csv --target churn --name churn-churn --trials 1 --json SEARCH"
    ran = autostack(f"{search} --increasing Minutes --decreasing calls")
    first = ran.json
    assert first["monotonic"] == {"minutes": 1, "calls": -1}
    assert PROMISE in " ".join(ran.err.split())
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db")
    assert client.get_run(first["run_id"]).data.params["decreasing"] == "calls"
    autostack(f"champion --version {first['version']}")

    # The table says that calls raise the risk, so any model without the promise is better.
    for line in f"{search} --increasing minutes", f"promote {searched['run_id']} --json":
        found = autostack(line).json
        assert not found["champion"]
        assert "--decreasing 'calls'" in found["champion_note"]
    mirrored = autostack(f"{search} --positive no --decreasing minutes --increasing calls").json
    assert "lacks" not in mirrored["champion_note"]

    resume = f"search churn.csv --resume {first['run_id']} --trials 2 --json"
    assert "Cannot resume" in autostack(f"{resume} --increasing calls --decreasing minutes").err
    for line in resume, f"promote {first['run_id']} --json", "refit new.csv --json":
        found = autostack(line).json
        assert found["monotonic"] == first["monotonic"]
    model, rows = load_best(version=found["version"]), pd.read_csv("new.csv")[:5]
    more = rows.assign(calls=rows["calls"] + 1)
    assert (model.predict_proba(more)[:, 1] <= model.predict_proba(rows)[:, 1] + 1e-9).all()
    autostack("report --out report.html")
    assert PROMISE in Path("report.html").read_text().replace("&#39;", "'")
    assert "Version 1 lacks the --increasing" in autostack("champion --version 1").err
