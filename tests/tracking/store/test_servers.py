"""Searches against a real MLflow server and a real PostgreSQL, both started on localhost."""

import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from clusters import wait_until
from stores import client, customers, free_port, mlflow_service, runs, tracking

from autostack.errors import AutostackError
from autostack.tracking import (
    delete_search,
    load_best,
    load_meta_features,
    load_search,
    serve_ui,
)

X, _ = customers()
SERVER = ["server", "--backend-store-uri", "sqlite:///mlflow.db"]


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_database):
    """The address of an MLflow server that this file's tests share, each under its own name."""
    home = tmp_path_factory.mktemp("server")
    shutil.copy(empty_database, home)
    with mlflow_service(*SERVER, port=free_port(), cwd=home) as address:
        yield address


@contextmanager
def gateway(server, interfere):
    """Put a proxy before a server. `interfere(request, pass_on)` returns a status and a body."""

    class Gateway(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def pass_on():
                with closing(HTTPConnection(server.removeprefix("http://"))) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    reply = connection.getresponse()
                    return reply.status, reply.read()

            status, answer = interfere(self, pass_on)
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_colleague_needs_only_the_servers_address(server, recording, tmp_path, monkeypatch):
    logged = recording.play(server.replace("//", "//ann:s3cret@"))
    assert (logged.tracking_uri, logged.version, logged.champion) == (server, 1, True)
    assert os.listdir("mlruns") == [".autostack"]

    colleague = tmp_path / "colleague"
    colleague.mkdir()
    monkeypatch.chdir(colleague)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    assert np.array_equal(load_best("churn").predict(X), recording.result.model.predict(X))
    assert load_search("churn").trials == recording.result.trials
    assert len(load_meta_features(logged.run_id)) == len(X)
    links = []
    serve_ui(on_ready=links.append)
    assert links[0].startswith(f"{server}/#/experiments/{logged.experiment_id}/runs")
    assert not os.listdir(colleague)


@pytest.mark.parametrize(
    ("refused", "status", "need"),
    [
        ("/logged-models", 404, "MLflow 3"),
        ("/registered-models/alias", 404, "aliases"),
        ("/registered-models/create", 403, "the right to register"),
        ("/registered-models/update", 403, "the right to register"),
    ],
)
def test_a_server_that_could_not_take_the_model_is_refused_before_the_search(
    server, recording, refused, status, need
):
    def interfere(request, pass_on):
        return (status, b"<html>No</html>") if refused in request.path else pass_on()

    name = refused.rpartition("/")[2]
    setup = recording.changed(name=name).setup
    refusal = pytest.raises(AutostackError, match=f"could not take the model.*{need}")
    with gateway(server, interfere) as address, refusal, tracking(address) as tracker:
        tracker.started(setup, None)
    mlflow = client(server)
    assert not mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id])


@pytest.mark.slow
def test_a_gateways_timeouts_double_nothing(server, recording, tmp_path, monkeypatch):
    for name in ("before", "after"):
        seen = set()

        def time_out_once(request, pass_on, name=name, seen=seen):
            if request.command != "POST" or request.path in seen:
                return pass_on()
            seen.add(request.path)
            if name == "after":
                pass_on()
            return 504, b"Gateway Timeout"

        with gateway(server, time_out_once) as address:
            logged = recording.changed(name=name).play(address)
        assert (logged.version, logged.champion) == (1, True)
        assert len(client(server).search_logged_models([logged.experiment_id])) == 1
        found = client(server).search_runs([logged.experiment_id])
        assert len(found) == 1 + len(recording.result.trials)

    assert load_search(tracking_uri=server).name == "after"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AutostackError, match="from this folder"):
        load_search(tracking_uri=server)


@pytest.mark.slow
def test_a_search_carries_on_when_its_server_comes_back(
    recording, tmp_path, empty_database, monkeypatch, capfd
):
    home, port = tmp_path / "server", free_port()
    home.mkdir()
    shutil.copy(empty_database, home)
    uri = f"http://ann:s3cret@127.0.0.1:{port}"

    with pytest.raises(AutostackError, match="Cannot use") as refusal, tracking(uri) as tracker:
        with mlflow_service(*SERVER, port=port, cwd=home):
            recording.begin(tracker, 2)
            wait_until(lambda: [run.info.status for run in runs(uri)[1]] == ["FINISHED"] * 2)
        tracker.trial_ended(recording.result.trials[2])
        wait_until(lambda: tracker.tick(1.0))
    assert "Connection refused" in str(refusal.value)

    with mlflow_service(*SERVER, port=port, cwd=home) as address:
        logged = recording.play(uri)
        assert (logged.tracking_uri, logged.champion) == (address, True)
        assert len(runs(uri)[0]) == 1

        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        files = sorted(path for path in (home / "mlartifacts").rglob("*") if path.is_file())
        delete_search(recording.play(promote=False).run_id)
        assert files == sorted(path for path in (home / "mlartifacts").rglob("*") if path.is_file())
        assert len(client().search_model_versions()) == 1

    assert "s3cret" not in str(refusal.value) + "".join(capfd.readouterr())
    stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".py"]
    assert not [path for path in stored if b"s3cret" in path.read_bytes()]


@pytest.fixture
def postgresql():
    """The URI of a new PostgreSQL server. It refuses to run as root, so root runs it as nobody."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    if not initdb:
        pytest.fail("This test needs PostgreSQL. On Debian: apt-get install postgresql")
    programs, port = Path(initdb).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as home:  # pytest's own folder is closed to other users
        if user:
            shutil.chown(home, user)
        run = partial(subprocess.run, check=True, user=user, cwd=home)
        run([programs / "initdb", "-D", "data", "-U", "ann", "-A", "trust", "-E", "UTF8", "-N"])
        control = [programs / "pg_ctl", "-D", "data", "-l", "log", "--wait"]
        run([*control, "-o", f"-h 127.0.0.1 -p {port} -k {home} -F", "start"])
        try:
            yield f"postgresql://ann:s3cret@127.0.0.1:{port}/postgres"
        finally:
            run([*control, "-m", "immediate", "stop"])


@pytest.mark.slow
def test_postgresql_holds_searches_from_the_first_to_their_deletion(postgresql, recording):
    with pytest.raises(AutostackError, match="There is no search"):
        load_search(tracking_uri=postgresql)
    with ThreadPoolExecutor(2) as pool:  # Both find an empty database.
        twins = list(pool.map(recording.play, [postgresql] * 2))
    assert sorted(logged.version for logged in twins) == [1, 2]
    assert "s3cret" not in twins[0].tracking_uri

    longest = recording.changed(name="n" * 200)  # PostgreSQL enforces lengths, and SQLite does not.
    longest.interrupt(2, postgresql)
    assert longest.play(postgresql).champion
    assert load_search("n" * 200, tracking_uri=postgresql).trials == recording.result.trials
    model = load_best("churn", tracking_uri=postgresql)
    assert np.array_equal(model.predict(X), recording.result.model.predict(X))

    delete_search(recording.play(postgresql, promote=False).run_id, postgresql)
    assert [run.info.status for run in runs(postgresql)[0]] == ["FINISHED"] * 3
