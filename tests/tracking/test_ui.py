import os
import shutil
import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

import psutil
import pytest
from clusters import wait_until

from autostack.errors import AutostackError
from autostack.tracking import (
    serve_ui,
)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_ui_shows_a_moved_store_on_a_free_port_until_it_is_stopped(logged, project, stop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code = f"import autostack.tracking as t; t.serve_ui(port={port})"
        ui = psutil.Popen([sys.executable, "-u", "-c", code], stdout=subprocess.PIPE, text=True)
        family = [ui]
        try:
            address, _, page = ui.stdout.readline().partition("/#/")
            family += ui.children(recursive=True)
            assert address.startswith("http://127.0.0.1:") and not address.endswith(f":{port}")
            assert page.startswith(f"experiments/{logged.experiment_id}/runs")
            assert "viewStateShareKey=" in page
            report = urlopen(f"{address}/get-artifact?path=report.html&run_uuid={logged.run_id}")
            assert report.read() == b"<p>report</p>"
            ui.send_signal(stop)
            wait_until(lambda: not any(map(is_alive, family)))
        finally:
            for process in filter(is_alive, family):
                process.kill()
    assert os.listdir(project) == ["mlruns"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_server_that_cannot_start_is_one_error(logged, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(AutostackError, match="MLflow's UI stopped"):
        serve_ui(port=0, on_ready=pytest.fail)
