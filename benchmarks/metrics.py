"""Run one system under one metric on a folder of tables, and append its errors to a CSV file.

    python benchmarks/metrics.py mae autostack --data FOLDER --out metrics.csv [--only A,B]
    python benchmarks/metrics.py summary --out metrics.csv

FOLDER is laid out as for run.py. Use a Python that has the system installed.

    mae, pinball, f1, accuracy   autostack, autogluon-best, autogluon-medium
    rmsle                        autostack, autostack-log1p (an RMSE search on log1p of the target)
    interval                     autostack, lightgbm (split-conformal, as MAPIE makes them)
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from run import read_with_categories, timed
from sklearn import metrics
from sklearn.model_selection import train_test_split
from summarise import geometric_mean, markdown

QUANTILES, LEVEL = [0.1, 0.5, 0.9], 0.9
TASKS = {
    **dict.fromkeys(["mae", "rmsle", "pinball", "interval"], ("regression",)),
    "f1": ("binary",),
    "accuracy": ("binary", "multiclass"),
}
COLUMNS = [
    *("part", "system", "dataset", "seconds", "seed", "error"),
    *("estimate", "best_member", "covered", "worst_fifth", "fit_s"),
]


def positive_class(y):
    return y.value_counts().idxmin()


def autostack(part, path, table, args):
    """Like every system, it returns a function that predicts, and facts to record."""
    command = [Path(sys.executable).with_name("autostack"), "search", path, "--json"]
    command += ["--target", table.target, "--seed", str(args.seed)]
    command += ["--task", "regression" if table.task == "regression" else "classification"]
    command += ["--trials", str(args.trials)] if args.trials else ["--time", f"{args.seconds}s"]
    if part == "pinball":
        command += ["--quantiles", ",".join(map(str, QUANTILES))]
    elif part != "interval":
        command += ["--metric", part]
    if part == "f1":
        command += ["--positive", str(positive_class(pd.read_csv(path)[table.target]))]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def predict(X):
        from autostack import load_best

        model = load_best()
        if part == "interval":
            return np.column_stack([model.predict(X), model.predict_interval(X, LEVEL)])
        return model.predict_quantiles(X) if part == "pinball" else model.predict(X)

    scores = {"estimate": found["estimate"], "best_member": found["best_single"]["score"]}
    if part == "interval":
        return predict, {}
    return predict, scores if table.task == "regression" else {k: 1 - v for k, v in scores.items()}


def autostack_on_log1p(part, path, table, args):
    rows = pd.read_csv(path)
    rows.assign(**{table.target: np.log1p(rows[table.target])}).to_csv("log1p.csv", index=False)
    predict, facts = autostack("rmse", "log1p.csv", table, args)
    return lambda X: np.maximum(np.expm1(predict(X)), 0), facts


def autogluon(preset, part, path, table, args):
    from autogluon.tabular import TabularPredictor

    rows = pd.read_csv(path)
    options = {"problem_type": table.task, "eval_metric": part}
    if part == "pinball":
        options = {"problem_type": "quantile", "quantile_levels": QUANTILES}
    elif part == "f1":
        options["positive_class"] = positive_class(rows[table.target])
    model = TabularPredictor(table.target, verbosity=0, **options)
    model.fit(rows, presets=preset, time_limit=args.seconds)
    return lambda X: model.predict(X).to_numpy(), {}


def conformal_lightgbm(part, path, table, args):
    """Default LightGBM on four fifths of the rows; its misses on the rest set the width."""
    from lightgbm import LGBMRegressor

    X, y, prepare = read_with_categories(path, table.target)
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, random_state=args.seed)
    model = LGBMRegressor(random_state=args.seed, verbose=-1).fit(X, y)
    misses = np.abs(y_held - model.predict(X_held))
    reach = np.quantile(misses, LEVEL * (1 + 1 / len(misses)), method="higher")
    return lambda X: model.predict(prepare(X))[:, None] + [0, -reach, reach], {}


AUTOGLUON = {
    "autogluon-best": partial(autogluon, "best_quality"),
    "autogluon-medium": partial(autogluon, "medium_quality"),
}
PEERS = dict.fromkeys(TASKS, AUTOGLUON) | {
    "rmsle": {"autostack-log1p": autostack_on_log1p},
    "interval": {"lightgbm": conformal_lightgbm},
}


def errors(part, y, predicted, training_y):
    """Lower is better: F1 and accuracy are taken from 1, and an interval's error is its width."""
    if part == "interval":
        point, lower, upper = predicted.T
        inside = (lower <= y) & (y <= upper)
        fifths = np.array_split(inside[np.argsort(point, kind="stable")], 5)
        worst = min(fifth.mean() for fifth in fifths)
        return {"error": np.mean(upper - lower), "covered": inside.mean(), "worst_fifth": worst}
    if part == "pinball":
        pairs = zip(predicted.T, QUANTILES, strict=True)
        return {"error": np.mean([metrics.mean_pinball_loss(y, p, alpha=q) for p, q in pairs])}
    if part == "f1":
        return {"error": 1 - metrics.f1_score(y, predicted, pos_label=positive_class(training_y))}
    if part == "accuracy":
        return {"error": 1 - metrics.accuracy_score(y, predicted)}
    error = metrics.mean_absolute_error if part == "mae" else metrics.root_mean_squared_log_error
    return {"error": error(y, predicted)}


def measure(system, folder, table, args):
    """None for a table that the metric is not defined for."""
    train, X = folder / "train.csv.gz", pd.read_csv(folder / "test.csv.gz")
    y, training_y = X.pop(table.target).to_numpy(), pd.read_csv(train)[table.target]
    if args.part == "rmsle" and min(y.min(), training_y.min()) < 0:
        return None
    (predict, facts), seconds = timed(system, args.part, train, table, args)
    return errors(args.part, y, predict(X), training_y) | facts | {"fit_s": round(seconds, 1)}


def summarise(results):
    """For each part, the errors by table, and ours over the best peer's."""
    for (part, seconds), runs in results.groupby(["part", "seconds"]):
        table = runs.pivot_table("error", "dataset", "system")
        print(f"## {part}, {seconds} s\n")
        if "autostack" in table and table.shape[1] > 1:
            ratio = table["autostack"] / table.drop(columns="autostack").min(axis=1)
            ours = runs[runs["system"] == "autostack"].groupby("dataset")[COLUMNS[6:10]].mean()
            table = table.assign(ratio=ratio).join(ours.dropna(axis=1, how="all"))
            table.loc["geometric mean", "ratio"] = geometric_mean(ratio)
        print(markdown(table))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=[*TASKS, "summary"])
    parser.add_argument("system", nargs="?", default="autostack")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", help="comma-separated names of tables")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--trials", type=int, help="in place of autostack's time limit")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.part == "summary":
        summarise(pd.read_csv(args.out))
        return
    systems = {"autostack": autostack, **PEERS[args.part]}
    if args.system not in systems or args.data is None:
        parser.error(f"{args.part} needs --data, and a system from {', '.join(systems)}")
    data, out = args.data.resolve(), args.out.resolve()
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

    for table in pd.read_csv(data / "datasets.csv").itertuples():
        if table.task not in TASKS[args.part] or (
            args.only and table.name not in args.only.split(",")
        ):
            continue
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            row = measure(systems[args.system], data / table.name, table, args)
        if row is not None:
            frame = pd.DataFrame([vars(args) | row | {"dataset": table.name}], columns=COLUMNS)
            frame.to_csv(out, mode="a", header=not out.exists(), index=False, float_format="%.6g")
            print(frame.to_csv(header=False, index=False, float_format="%.4g"), end="", flush=True)


if __name__ == "__main__":
    main()
