"""An exported model, served by MLflow on localhost and loaded in a new virtualenv."""

import json
import os
import shutil
import subprocess
import sys
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from stores import customers, free_port, mlflow_service, python

from autostack.tracking import (
    export_model,
)

X, _ = customers()


def post(url, body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urlopen(request))


def test_mlflow_serves_labels_and_probabilities(logged, recording, tmp_path):
    export_model(tmp_path / "model")
    rows = [
        {"calls": 8, "spend [€]": 40.5, "plan": "basic"},
        {"calls": None, "spend [€]": None, "plan": None},
    ]
    frame, model = pd.DataFrame(rows), recording.result.model
    columns = {name: [row[name] for row in rows] for name in frame}
    split = {"columns": list(frame), "data": [list(row.values()) for row in rows]}
    command = ["models", "serve", "-m", "model", "--env-manager", "local"]
    with mlflow_service(*command, port=free_port(), cwd=tmp_path) as address:
        for body in (
            {"dataframe_records": rows},
            {"dataframe_split": split},
            {"instances": rows},
            {"inputs": columns},
        ):
            labels = post(f"{address}/invocations", body)["predictions"]
            assert labels == model.predict(frame).tolist()
            answer = post(f"{address}/invocations", body | {"params": {"output": "proba"}})
            probabilities = pd.DataFrame(answer["predictions"])[["left", "stayed"]]
            assert np.allclose(probabilities, model.predict_proba(frame))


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
