"""An exported model, served by MLflow on localhost and loaded in a new virtualenv."""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from stores import customers, free_port, mlflow_service, python

from autostack.tracking import (
    export_model,
)

X, _ = customers()


GOOD = {"calls": 8, "spend [€]": 40.5, "plan": "basic"}


def post(url, body, kind="application/json"):
    body = body if isinstance(body, str) else json.dumps(body)
    answer = urlopen(Request(url, body.encode(), {"Content-Type": kind}))
    return json.load(answer, parse_constant=pytest.fail)["predictions"]  # NaN is not JSON


def refusal(*request):
    with pytest.raises(HTTPError) as refused:
        post(*request)
    assert refused.value.code == 400
    return json.load(refused.value)["message"]


def forms(rows):
    """The same rows, in each form of JSON that MLflow has."""
    lists = [list(row.values()) for row in rows]
    yield from ({key: rows} for key in ("dataframe_records", "instances", "inputs"))
    yield {"dataframe_split": {"columns": list(GOOD), "data": lists}}
    yield {"inputs": lists}
    if all(row.keys() == GOOD.keys() for row in rows):
        yield {"inputs": {name: [row[name] for row in rows] for name in GOOD}}


def test_mlflow_serves_decisions_with_reasons_and_refuses_faulty_rows(logged, recording, tmp_path):
    export_model(tmp_path / "model")
    rows = [GOOD, {"calls": None, "spend [€]": None, "plan": "plus"}]
    frame, model = pd.DataFrame(rows), recording.result.model
    command = ["models", "serve", "-m", "model", "--env-manager", "local"]
    with mlflow_service(*command, port=free_port(), cwd=tmp_path) as address:
        url = f"{address}/invocations"
        for body in forms(rows):
            assert post(url, body) == model.predict(frame).tolist()
            answer = pd.DataFrame(post(url, body | {"params": {"output": "proba"}}))
            assert np.allclose(answer[["left", "stayed"]], model.predict_proba(frame))
            answers = post(url, body | {"params": {"explain": 3, "direction": "down"}})
            answer, reasons = pd.DataFrame(answers), model.reasons(frame, 3, "down")
            assert list(answer["prediction"]) == model.predict(frame).tolist()
            assert np.allclose(answer["proba_left"], model.predict_proba(frame)[:, 0])
            assert answer["reason_1"].equals(reasons["reason_1"])
            assert answers[0]["value_1"] == GOOD[answers[0]["reason_1"]]
            assert answers[1]["contribution_3"] is None

        for faulty, cause in [
            (dict.fromkeys(GOOD), "has no value"),
            (dict.fromkeys(GOOD, " "), "has no value"),
            (GOOD | {"calls": True}, "has true in 'calls'"),
            (GOOD | {"spend [€]": False}, "has false in 'spend"),
            (GOOD | {"calls": "many"}, "cannot be read"),
            ({"calls": 8, "spend [€]": 40.5}, "(lacks 'plan'|should have 3 values)"),
            ({}, "(is empty|should have 3 values)"),
        ]:
            for body in forms([GOOD, faulty, GOOD]):
                assert re.search(f"Row 2 {cause}", refusal(url, body)), body
        assert "Row 1 has no value" in refusal(url, {"inputs": dict.fromkeys(GOOD)})
        assert "valid JSON" in refusal(url, "{")
        for line in ",,", "true,40,plus":
            assert "Row 2" in refusal(url, f"{','.join(GOOD)}\n8,40,plus\n{line}\n", "text/csv")

        example = (tmp_path / "model" / "serving_input_example.json").read_text()
        assert {"prediction", "proba_left", "reason_3"} <= post(url, example)[0].keys()


@pytest.mark.slow
def test_an_export_predicts_in_a_virtualenv_of_its_own_requirements(logged, recording, tmp_path):
    export_model(tmp_path / "model")
    X.to_parquet(tmp_path / "rows.parquet")
    interpreter = tmp_path / "venv" / "bin" / "python"
    uv = shutil.which("uv", path=os.path.dirname(sys.executable)) or shutil.which("uv")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip = [uv, "pip", "install", "-p", interpreter] if uv else [interpreter, "-m", "pip", "install"]
    subprocess.run([*pip, "-q", "-r", tmp_path / "model" / "requirements.txt"], check=True)
    code = """
import importlib.util, mlflow.pyfunc, pandas
assert not importlib.util.find_spec("autostack") and not importlib.util.find_spec("optuna")
model = mlflow.pyfunc.load_model("model")
print(model.predict(pandas.read_parquet("rows.parquet"), {"output": "proba"}).to_numpy().tolist())
"""
    probabilities = json.loads(python(code, cwd=tmp_path, executable=interpreter))
    assert np.allclose(probabilities, recording.result.model.predict_proba(X))
