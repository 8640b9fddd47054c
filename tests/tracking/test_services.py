"""Against real servers on localhost, and a real new virtualenv."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import psutil
import pytest
from clusters import wait_until
from stores import client, customers, free_port, mlflow_service, python, runs, tracking

from autostack.errors import AutostackError
from autostack.tracking import (
    delete_search,
    export_model,
    load_best,
    load_meta_features,
    load_search,
    serve_ui,
)

pytestmark = pytest.mark.slow
X, _ = customers()


def post(url, body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urlopen(request))


def test_a_remote_server_that_goes_away_and_comes_back(
    recording, project, tmp_path, empty_database, monkeypatch, capfd
):
    home, port = tmp_path / "server", free_port()
    home.mkdir()
    shutil.copy(empty_database, home)
    server = ["server", "--backend-store-uri", "sqlite:///mlflow.db"]
    uri = f"http://ann:s3cret@127.0.0.1:{port}"

    with pytest.raises(AutostackError, match="Cannot use") as refusal, tracking(uri) as tracker:
        with mlflow_service(*server, port=port, cwd=home):
            recording.begin(tracker, 2)
            wait_until(lambda: [run.info.status for run in runs(uri)[1]] == ["FINISHED"] * 2)
        tracker.trial_ended(recording.result.trials[2])
        wait_until(lambda: tracker.tick(1.0))
    assert "Connection refused" in str(refusal.value)

    with mlflow_service(*server, port=port, cwd=home) as address:
        logged = recording.play(uri)
        assert (logged.tracking_uri, logged.champion) == (address, True)
        assert len(runs(uri)[0]) == 1
        assert not (project / "mlruns" / "artifacts").exists()

        second_user = tmp_path / "second user"
        second_user.mkdir()
        monkeypatch.chdir(second_user)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert np.array_equal(load_best().predict(X), recording.result.model.predict(X))
        assert load_search().trials == recording.result.trials
        assert len(load_meta_features(logged.run_id)) == len(X)
        links = []
        serve_ui(on_ready=links.append)
        assert links[0].startswith(f"{address}/#/experiments/{logged.experiment_id}/runs")
        assert not os.listdir(second_user)

        files = sorted(path for path in (home / "mlartifacts").rglob("*") if path.is_file())
        delete_search(recording.play(promote=False).run_id)
        assert files == sorted(path for path in (home / "mlartifacts").rglob("*") if path.is_file())
        assert len(client().search_model_versions()) == 1

    assert "s3cret" not in str(refusal.value) + "".join(capfd.readouterr())
    stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".py"]
    assert not [path for path in stored if b"s3cret" in path.read_bytes()]


@contextmanager
def flaky_gateway(port, passes_on):
    """Answers the first request of each kind with 504, before or after passing it on."""
    failed = set()

    class Gateway(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fails = self.command == "POST" and self.path not in failed
            failed.add(self.path)
            status, answer = 504, b"Gateway Timeout"
            if passes_on or not fails:
                server = HTTPConnection("127.0.0.1", port)
                server.request(self.command, self.path, body, dict(self.headers))
                reply = server.getresponse()
                status, answer = (status, answer) if fails else (reply.status, reply.read())
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{gateway.server_port}"
        finally:
            gateway.shutdown()


def test_a_gateways_timeouts_double_nothing(recording, tmp_path, empty_database, monkeypatch):
    shutil.copy(empty_database, tmp_path)
    server, port = ["server", "--backend-store-uri", "sqlite:///mlflow.db"], free_port()
    with mlflow_service(*server, port=port, cwd=tmp_path) as address:
        for name, passes_on in {"before": False, "after": True}.items():
            with flaky_gateway(port, passes_on) as gateway:
                logged = recording.changed(name=name).play(gateway)
            assert (logged.version, logged.champion) == (1, True)
            assert len(client(address).search_logged_models([logged.experiment_id])) == 1
        searches, trials = runs(address)
        assert (len(searches), len(trials)) == (2, 2 * len(recording.result.trials))

        assert load_search(tracking_uri=address).name == "after"
        monkeypatch.chdir(tmp_path)
        with pytest.raises(AutostackError, match="from this folder"):
            load_search(tracking_uri=address)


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
            chances = pd.DataFrame(answer["predictions"])[["left", "stayed"]]
            assert np.allclose(chances, model.predict_proba(frame))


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
    chances = json.loads(python(code, cwd=tmp_path, executable=interpreter))
    assert np.allclose(chances, recording.result.model.predict_proba(X))


def test_the_ui_shows_a_moved_store_on_a_free_port(logged, project):
    code = "import sys, autostack.tracking as t; t.serve_ui(port=int(sys.argv[1]))"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-u", "-c", code, str(port)]
        ui = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            address, _, page = ui.stdout.readline().partition("/#/")
            assert address.startswith("http://127.0.0.1:") and not address.endswith(f":{port}")
            assert page.startswith(f"experiments/{logged.experiment_id}/runs")
            assert "viewStateShareKey=" in page
            report = urlopen(f"{address}/get-artifact?path=report.html&run_uuid={logged.run_id}")
            assert report.read() == b"<p>report</p>"
            presigned = f"{address}/ajax-api/2.0/mlflow/artifacts/presigned-download-url"
            with pytest.raises(HTTPError, match="501"):  # as before each preview
                post(presigned, {"run_id": logged.run_id, "path": "report.html"})
            assert not ui.children()
            ui.send_signal(signal.SIGINT)
            assert "ERROR" not in ui.communicate(timeout=20)[1]
        finally:
            if ui.poll() is None:
                ui.kill()
    assert os.listdir(project) == ["mlruns"]
