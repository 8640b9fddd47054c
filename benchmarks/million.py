"""A million generated rows under a time limit: the printed estimate beside the score on new rows.

    python benchmarks/million.py [--seconds 20 30 60] [--busy 0 2] [--lightgbm]

`--busy N` runs N processes that only burn a core beside the search.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow.csv import write_csv
from sklearn.metrics import roc_auc_score

ROWS, TEST_ROWS, COLUMNS = 1_000_000, 100_000, 20


def table(rows, seed):
    """Smooth effects, steps and interactions, with half of the columns useless."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(COLUMNS, rows))
    signal = x[0] + 2 * np.sin(2 * x[1]) + 1.5 * x[2] * x[3] + np.abs(x[4]) - 2 * (x[5] > 0.5)
    signal += x[6] * (x[7] > 0) + 0.5 * (x[8] ** 2 - x[9] ** 2)
    frame = pd.DataFrame(x.T.round(4)).add_prefix("x")
    return frame.assign(y=(signal + rng.logistic(0, 0.7, rows) > 0).astype(int))


@contextlib.contextmanager
def burning(cores):
    burners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores)]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def memory_of(process):
    """Bytes, over the process and its workers, with shared pages counted once."""
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)])
    return 0


def search(seconds, busy, test):
    from autostack import load_best

    command = [Path(sys.executable).with_name("autostack"), "search", "train.csv", "--target=y"]
    with burning(busy), tempfile.TemporaryFile() as out:
        began, peak = time.monotonic(), 0
        process = psutil.Popen([*command, f"--time={seconds}s", "--json"], stdout=out)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        wall = time.monotonic() - began
        out.seek(0)
        found = json.load(out)
    probabilities = load_best(run_id=found["run_id"]).predict_proba(test)[:, 1]
    return {
        "limit": seconds,
        "busy": busy,
        "wall": round(wall, 1),
        "GB": round(peak / 1e9, 2),
        "estimate": found["estimate"],
        "low": found["interval"][0],
        "high": found["interval"][1],
        "test": roc_auc_score(test["y"], probabilities),
        "notices": " ".join(sorted({notice["kind"] for notice in found["warnings"]})),
    }


def lightgbm_minute(train, test):
    """LightGBM on all cores, stopped by a twentieth of the rows or after a minute of fitting."""
    import lightgbm

    began, X = time.monotonic(), train.drop(columns="y")

    def out_of_time(env):
        if time.monotonic() - began > 60:
            raise lightgbm.EarlyStopException(env.iteration, env.evaluation_result_list)

    cut, model = (
        len(X) // 20,
        lightgbm.LGBMClassifier(n_estimators=9_999, num_leaves=63, verbose=-1),
    )
    stops = [lightgbm.early_stopping(50, verbose=False), out_of_time]
    model.fit(X[cut:], train["y"][cut:], eval_X=X[:cut], eval_y=train["y"][:cut], callbacks=stops)
    score = roc_auc_score(test["y"], model.predict_proba(test[X.columns])[:, 1])
    return f"LightGBM: AUC {score:.4f} after {time.monotonic() - began:.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, nargs="*", default=[20, 30, 60])
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--lightgbm", action="store_true")
    args = parser.parse_args()
    train, test = table(ROWS, seed=0), table(TEST_ROWS, seed=1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_csv(pa.Table.from_pandas(train), "train.csv")
        runs = [search(seconds, busy, test) for busy in args.busy for seconds in args.seconds]
    print(pd.DataFrame(runs).round(4).to_string(index=False))
    if args.lightgbm:
        print(lightgbm_minute(train, test))


if __name__ == "__main__":
    main()
