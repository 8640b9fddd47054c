"""Time what people do with a finished search: cold and warm, small and large.

    python benchmarks/interfaces.py
    python benchmarks/interfaces.py --service --rows 100000    # segments, effects and reasons
    python benchmarks/interfaces.py --service --preprocessor   # the same, through a feature step
    python benchmarks/interfaces.py --rows 2000 --searches 6 --trials 2    # only to see it run

Cold is a new process, start-up included. Warm is a second call in this one; on the large table,
where one call is long, it is a call after those on the small one. The model is a quick one,
so that the interfaces show beside it. On a busy machine, --cpu counts the processor time of this
process and of those that it starts.
"""

import argparse
import contextlib
import io
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import time
import urllib.error
import urllib.request
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from autostack import StackClassifier, load_best
from autostack.cli.app import run
from autostack.tracking.store import layout

AUTOSTACK = [sys.executable, "-c", "from autostack.cli import main; main()"]
STORE = "sqlite:///mlruns/mlflow.db"
TRAINING_ROWS, FEW_ROWS, FEW_SEARCHES, TRIALS_COPIED = 5_000, 10, 5, 10
STEP = "def add_product(table):\n    return table.assign(product=table.x1 * table.x2)\n"


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 16)).round(4)).add_prefix("x")
    for name, levels in {"plan": 3, "region": 8, "job": 20, "shop": 50}.items():
        table[name] = rng.choice([f"{name}{level}" for level in range(levels)], rows)
    odds = table.x0 + table.x1 * table.x2 + np.sin(2 * table.x3) + (table.plan == "plan0")
    return table.assign(churn=np.where(odds + rng.logistic(size=rows) > 1, "yes", "no"))


def processor_time():
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return time.process_time() + sum(os.times()[2:4]) + running


clock = processor_time if "--cpu" in sys.argv else time.perf_counter


def seconds(work, repeats=1):
    """The median time that it takes."""
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times)


def warm(work, repeats=3):
    work()
    return seconds(work, repeats)


def cold(*words):
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True))


def here(line):
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        if run(line.split(), time.monotonic()):
            sys.exit(f"autostack {line}: {err.getvalue()}")


def show(what, rows="", searches="", cold=None, warm=None):
    times = ("" if value is None else f"{value:.3g}" for value in (cold, warm))
    print(f"| {what} | {rows and f'{rows:,}'} | {searches} | {' | '.join(times)} |", flush=True)


def add_searches(numbers):
    """Copies of the real search's records, with ten trials and a version each, but no files."""
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunTag

    client = MlflowClient(STORE, STORE)
    experiment = client.get_experiment_by_name("churn")
    search = client.get_run(client.get_model_version("churn", "1").run_id)
    condition = f"tags.`{layout.PARENT}` = '{search.info.run_id}'"
    trials = client.search_runs([experiment.experiment_id], condition, max_results=TRIALS_COPIED)

    def copy(original, into, tags):
        run_id, data = client.create_run(into).info.run_id, original.data
        client.log_batch(
            run_id,
            [Metric(key, value, 0, 0) for key, value in data.metrics.items()],
            [Param(*pair) for pair in data.params.items()],
            [RunTag(*pair) for pair in (data.tags | tags).items()],
        )
        return run_id

    for name in (f"other-{number}" for number in numbers):
        into = client.create_experiment(name, experiment.artifact_location, experiment.tags)
        parent = copy(search, into, {layout.NAME: name, layout.ACTIVE_AT: "2020-01-01T00:00:00Z"})
        for trial in trials:
            copy(trial, into, {layout.PARENT: parent, layout.SEARCH: parent})
        client.create_registered_model(name)
        client.create_model_version(name, search.info.artifact_uri, parent)


def time_the_store(searches):
    folders = (f"export-{searches}-{number}" for number in itertools.count())
    for what, rows, line in [
        ("predict", FEW_ROWS, lambda: "predict few.csv --out out.csv"),
        ("predict --explain 3", FEW_ROWS, lambda: "predict few.csv --out out.csv --explain 3"),
        ("evaluate", FEW_ROWS, lambda: "evaluate few.csv"),
        ("threshold --dry-run", "", lambda: "threshold --recall 0.8 --dry-run"),
        ("leaderboard", "", lambda: "leaderboard"),
        ("versions", "", lambda: "versions"),
        ("export", "", lambda: f"export {next(folders)}"),
    ]:
        first = cold(*AUTOSTACK, *line().split())
        show(f"`{what}`", rows, searches, first, warm(lambda line=line: here(line())))
    first = cold(sys.executable, "-c", "import autostack; autostack.load_best()")
    show("`load_best()`", "", searches, first, warm(load_best))


def time_the_calls(few, many):
    model, explained = load_best(), many.head(min(1_000, len(many) // 100))
    for call, larger in (model.predict, many), (model.evaluate, many), (model.explain, explained):
        what = f"`model.{call.__name__}`"
        show(what, len(few), warm=warm(lambda call=call: call(few)))
        show(what, len(larger), warm=seconds(lambda call=call, rows=larger: call(rows)))
    show("`model.predict`", 1, warm=warm(lambda: model.predict(few.head(1)), 21))
    show("`model.feature_importance`", warm=warm(model.feature_importance))
    for line in ("predict many.csv --out out.csv", "evaluate many.csv"):
        show(f"`{line.split()[0]}`", len(many), cold=cold(*AUTOSTACK, *line.split()))


@contextlib.contextmanager
def served(folder):
    """What `mlflow models serve` starts, without the shell around it. Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    app = "mlflow.pyfunc.scoring_server.app:app"
    words = [sys.executable, "-m", "uvicorn", "--port", str(port), "--log-level", "error", app]
    server = subprocess.Popen(words, env=os.environ | {"__pyfunc_model_path__": folder})
    try:
        while server.poll() is None:
            with contextlib.suppress(urllib.error.URLError):
                urllib.request.urlopen(f"http://127.0.0.1:{port}/ping").close()
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        server.terminate()
        server.wait()


def post(url, body, kind="application/json"):
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": kind})) as reply:
        reply.read()


def request(rows, **params):
    records = rows.to_json(orient="records")
    return f'{{"dataframe_records": {records}, "params": {json.dumps(params)}}}'.encode()


def time_serving(few, many):
    here("export served")
    began = clock()
    with served("served") as url:
        records = request(few)
        post(url, records)
        first = clock() - began
        again = warm(lambda: post(url, records), 21)
        show("a served request; cold with the server's start", len(few), "", first, again)
        as_csv = partial(post, url, Path("many.csv").read_bytes(), "text/csv")
        show("a served request, as CSV", len(many), warm=seconds(as_csv))


def time_service(few, many):
    """Do each job of a validator or a service by the command, in Python and by a request."""
    model, explained = load_best(), many.head(min(1_000, len(many) // 100))
    explained.to_csv("explained.csv", index=False)
    here("export service")

    def compare(what, rows, line=None, call=None, params=None):
        timed = partial(warm, repeats=11) if len(rows) <= FEW_ROWS else seconds
        if line:
            show(f"{what}: command", len(rows), "", None, timed(partial(here, line)))
        show(f"{what}: Python", len(rows), warm=timed(partial(call, rows)))
        if params:
            body = request(rows, **params)
            show(f"{what}: request", len(rows), warm=timed(partial(post, url, body)))

    with served("service") as url:
        one = few.head(1)
        compare("decision", one, None, model.predict, {"output": "prediction"})
        for file, rows in ("few.csv", few), ("many.csv", many):
            line = f"predict {file} --out out.csv --proba"
            compare("probabilities", rows, line, model.predict_proba, {"output": "all"})
            compare("no segments", rows, f"evaluate {file}", model.evaluate)
            by_shop = partial(model.evaluate, by="shop")
            compare("50 segments", rows, f"evaluate {file} --by shop", by_shop)
            compare("effect", rows, call=partial(model.effect, "x0"))
        upwards, params = partial(model.reasons, direction="up"), {"explain": 3, "direction": "up"}
        compare("reasons", one, None, upwards, params)
        for file, rows in ("few.csv", few), ("explained.csv", explained):
            line = f"predict {file} --out out.csv --explain 3 --direction up"
            compare("reasons", rows, line, upwards, params)
    show("effect, with no table: Python", warm=warm(partial(model.effect, "x0")))
    show("`report`, with its effects", cold=cold(*AUTOSTACK, "report", "--no-open"))


def time_stacks(many):
    X, y = many.select_dtypes("number").to_numpy(), many.churn.eq("yes").to_numpy()
    members = [("linear", LogisticRegression()), ("bayes", GaussianNB())]
    for stack in StackClassifier(members), StackingClassifier(members):
        name = type(stack).__name__
        for rows in 10 * FEW_ROWS, len(y):
            timed = seconds if rows == len(y) else warm
            fit = timed(lambda stack=stack, rows=rows: stack.fit(X[:rows], y[:rows]))
            show(f"`{name}.fit`", rows, warm=fit)
        for rows in FEW_ROWS, len(y):
            predict = warm(lambda stack=stack, rows=rows: stack.predict(X[:rows]))
            show(f"`{name}.predict`", rows, warm=predict)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table")
    parser.add_argument("--searches", type=int, default=200, help="in the large store")
    parser.add_argument("--trials", type=int, default=3, help="of the search for the model")
    parser.add_argument("--service", action="store_true", help="only segments, reasons and such")
    parser.add_argument("--preprocessor", action="store_true", help="give the model a feature step")
    parser.add_argument("--cpu", action="store_true", help="count processor time")
    options = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        many = customers(options.rows, 1)
        few = many.head(FEW_ROWS)
        customers(min(TRAINING_ROWS, options.rows), 0).to_csv("train.csv", index=False)
        few.to_csv("few.csv", index=False)
        many.to_csv("many.csv", index=False)
        budget = ["--trials", str(options.trials), "--space", "fast"]
        if options.preprocessor:
            Path("steps.py").write_text(STEP)
            budget += ["--preprocessor", "steps:add_product"]
        cold(*AUTOSTACK, "search", "train.csv", "--target", "churn", "--name", "churn", *budget)
        print("Members:", ", ".join(load_best().stack_.named_members), end="\n\n")

        print("| What | Rows | Searches | Cold, s | Warm, s |\n|---|---|---|---|---|")
        if options.service:
            time_service(few, many)
            return
        add_searches(range(1, FEW_SEARCHES))
        time_the_store(FEW_SEARCHES)
        add_searches(range(FEW_SEARCHES, options.searches))
        time_the_store(options.searches)
        time_the_calls(few, many)
        time_serving(few, many)
        time_stacks(many)


if __name__ == "__main__":
    main()
