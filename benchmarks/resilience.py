"""Do searches survive kills, stay small, and keep many workers busy?

python benchmarks/resilience.py [kills] [growth] [workers] [cluster] [rows]
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score

import autostack
from autostack.tracking import load_search

COMMAND = [Path(sys.executable).with_name("autostack"), "search", "table.csv", "--target", "y"]
QUICK = {
    "linear": {"ranges": {"C": {"low": 0.001, "high": 100.0, "log": True}}},
    "decision_tree": {
        "ranges": {"max_depth": {"low": 1, "high": 8}, "min_samples_leaf": {"low": 1, "high": 30}}
    },
    "naive_bayes": {"ranges": {"var_smoothing": {"low": 1e-4, "high": 1.0, "log": True}}},
}


class Sleeper(DummyClassifier):
    def __init__(self, seconds=1.0, random_state=None):
        super().__init__(random_state=random_state)
        self.seconds = seconds

    def fit(self, X, y, sample_weight=None):
        time.sleep(self.seconds)
        return super().fit(X, y)


def write_table(rows, test_rows=0):
    X, y = make_classification(rows + test_rows, 20, n_informative=10, flip_y=0.05, random_state=0)
    table = pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y)
    table[:rows].to_csv("table.csv", index=False)
    return table[:rows], table[rows:]


def space_of(slots, meta_learners=("nonnegative", "greedy", "average")):
    space = {"slots": slots, "meta_learners": {name: {} for name in meta_learners}}
    Path("space.yaml").write_text(json.dumps(space))
    return ["--space", "space.yaml"]


def start(*options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*COMMAND, "--json", *map(str, options)]
    with open("search.log", "w") as log:
        return psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment)


def run(*options, watch=lambda process: None):
    """The search's JSON, with its wall time and the peak memory of all its processes."""
    began, process, peak = time.monotonic(), start(*options), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            watch(process)
        time.sleep(0.2)
    assert process.returncode == 0, Path("search.log").read_text()
    measured = {"wall_s": round(time.monotonic() - began, 1), "peak_mb": peak >> 20}
    return json.loads(process.stdout.read()) | measured


def is_whole(trials):
    from mlflow import MlflowClient

    stored, client = load_search(), MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db")
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()]
    )
    autostack.load_best().predict(pd.read_csv("table.csv"))
    return (
        sorted(trial.number for trial in stored.trials) == list(range(trials))
        and len({trial.candidate.key for trial in stored.trials}) == trials
        and len(runs) == trials + 1
        and all(run.info.status != "RUNNING" for run in runs)
        and len(client.search_model_versions()) == 1
    )


def kills(total=30, trials=40):
    """Each search is killed until it gets through. Half the kills aim at its last moments."""
    rng, done, whole, searches, at_the_end = (
        random.Random(0),
        {"coordinator": 0, "worker": 0},
        0,
        0,
        0,
    )
    while sum(done.values()) < total:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write_table(600)
            options, finished = ["--trials", trials, *space_of(QUICK)], False
            for attempt in range(4):
                process = start(*options)
                with contextlib.suppress(psutil.TimeoutExpired):
                    if late := attempt >= 2:
                        wait_for_trials(process, trials)
                    process.wait(rng.uniform(0, 0.5) if late else rng.uniform(0.5, 9))
                if finished := process.poll() is not None:
                    break
                workers = process.children()
                if workers and rng.random() < 0.4:
                    rng.choice(workers).kill()
                    done["worker"] += 1
                    at_the_end += late
                    with contextlib.suppress(psutil.TimeoutExpired):
                        process.wait(10 if late else rng.uniform(0.3, 2))
                    if finished := process.poll() is not None:
                        break
                    workers = process.children()
                process.kill()
                process.wait()
                done["coordinator"] += 1
                at_the_end += late
                assert not psutil.wait_procs(workers, timeout=3)[1], "a worker outlived the search"
                if finished := count_runs("FINISHED", children=False) > 0:
                    break
            if not finished:
                run(*options)
            searches, whole = searches + 1, whole + is_whole(trials)
    print(f"kills: {done}, {at_the_end} after the last trial; {whole} of {searches} searches whole")


def count_runs(status=None, children=True):
    import sqlite3

    query = (
        "select count(*) from runs where status like ? and "
        f"run_uuid {'' if children else 'not'} in (select run_uuid from tags where key = ?)"
    )
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect("file:mlruns/mlflow.db?mode=ro", uri=True)) as database,
    ):
        return database.execute(query, [status or "%", "mlflow.parentRunId"]).fetchone()[0]
    return 0


def wait_for_trials(process, trials):
    while process.poll() is None and count_runs() < trials:
        time.sleep(0.05)


def growth(marks=(200, 2_000)):
    write_table(600)
    seen = {}

    def watch(process):
        count = count_runs()
        for mark in (mark for mark in marks if count >= mark - 5 and mark not in seen):
            files = [path for path in Path("mlruns").rglob("*") if path.is_file()]
            members = sum(path.stat().st_size for path in files if path.parent.name == "members")
            rest = sum(path.stat().st_size for path in files) - members
            seen[mark] = process.memory_info().rss >> 20, members / 2**20, rest / 2**20

    run("--trials", marks[-1], *space_of(QUICK), watch=watch)
    elapsed = [trial.elapsed for trial in load_search().trials]
    for mark, (memory, members, rest) in seen.items():
        per_trial = (elapsed[mark - 1] - elapsed[mark - 101]) / 100
        print(
            f"growth: at {mark} trials, {per_trial:.3f} s a trial, coordinator {memory} MB, "
            f"members {members:.1f} MB, rest of mlruns {rest:.1f} MB"
        )


def fits_per_second(found, skip=2):
    """Leaves the first trials out, as start-up is the same for any number of workers."""
    trials = load_search(run_id=found["run_id"]).trials
    return sum(t.base_fits for t in trials[skip + 1 :]) / (
        trials[-1].elapsed - trials[skip].elapsed
    )


def workers():
    write_table(3_000)
    slots = {
        f"s{n}": {"learner": "extra_trees", "start": {"n_estimators": 60, "random_state": n}}
        for n in range(9)
    }
    for jobs in (1, 2):
        found = run("--trials", 14, "--jobs", jobs, *space_of(slots))
        print(f"workers: {jobs} make {fits_per_second(found):.2f} fits a second")


def cluster(size=256, sleep=4.0, seconds=60):
    """Two worker processes with many threads stand for that many workers, to save the cores."""
    import dask
    from distributed import LocalCluster

    dask.config.set({"distributed.worker.profile.enabled": False})  # it samples every thread

    write_table(300)
    ranges = {"seconds": {"low": sleep, "high": 1.2 * sleep}}
    ranges["random_state"] = {"low": 0, "high": 999}  # or the settings to try would run out
    sleeper = {"learner": "resilience.Sleeper", "start": {"seconds": sleep}, "ranges": ranges}
    slots = {f"s{n}": sleeper | {"start": {"seconds": sleep, "random_state": n}} for n in range(20)}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=size // 2, **loopback) as running:
        options = space_of(slots, ["nonnegative"])
        found = run("--time", seconds, "--cluster", running.scheduler_address, *options)
    busy, rate = found["busy_share"], fits_per_second(found)
    print(f"cluster: {size} slots are {busy:.0%} busy, at {rate:.0f} fits a second")


def rows():
    from lightgbm import LGBMClassifier

    members = {"lightgbm": {"start": {"learning_rate": 0.2}}, "linear": {}}
    for count in (30_000, 300_000):
        train, test = write_table(count, 30_000)
        found = run("--trials", 3, "--folds", 3, *space_of(members))
        print(f"rows: {count} take {found['wall_s']} s and {found['peak_mb']} MB")
    found, X = run(), test.drop(columns="y")
    peer = LGBMClassifier(verbose=-1).fit(train.drop(columns="y"), train["y"])
    ours, theirs = (
        roc_auc_score(test["y"], m.predict_proba(X)[:, 1]) for m in (autostack.load_best(), peer)
    )
    print(
        f"rows: the default minute takes {found['wall_s']} s and {found['peak_mb']} MB, "
        f"for an AUC of {ours:.4f} against default LightGBM's {theirs:.4f}"
    )


def main():
    parts = {part.__name__: part for part in (kills, growth, workers, cluster, rows)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            parts[name]()


if __name__ == "__main__":
    main()
