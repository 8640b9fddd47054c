"""Run one system on a folder of tables, and append its test errors to a CSV file.

    python benchmarks/run.py autostack --data FOLDER --out results.csv [--seconds 60]

FOLDER holds datasets.csv (name, task, target), and NAME/train.csv.gz and NAME/test.csv.gz for
each table. A table of TabArena is instead NAME.csv.gz, with its splits in NAME.folds.csv.gz: split
s tests the rows whose column repeat{s // 3} is s % 3. Use a Python that has the system installed,
on a machine that is otherwise idle.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
COLUMNS = [
    *("system", "dataset", "seconds", "seed", "error", "fit_s", "predict_ms_per_1k"),
    *("one_row_ms", "trials", "busy_share", "estimate", "low", "high", "model_mb"),
]


def predictor(model, task, prepare=lambda X: X):
    if task == "regression":
        return lambda X: model.predict(prepare(X))
    return lambda X: pd.DataFrame(model.predict_proba(prepare(X)), columns=model.classes_)


def autostack(path, target, task, seconds, seed, options=()):
    """The whole command is timed: start-up, search, final fit and logging."""
    command = [Path(sys.executable).with_name("autostack"), "search", path, "--target", target]
    command += ["--task", "regression" if task == "regression" else "classification"]
    command += ["--time", f"{seconds}s", "--seed", str(seed), "--json", *options]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def load():
        from autostack import load_best

        scores = [found["estimate"], *found["interval"]]
        estimate, *ends = [1 - score for score in scores] if task == "binary" else scores
        facts = {"estimate": estimate, "low": min(ends), "high": max(ends)}
        facts["model_mb"] = round(found["model_bytes"] / 1e6, 1)
        return predictor(load_best(), task), facts | {k: found[k] for k in ("trials", "busy_share")}

    return load


def starting_members(*arguments):
    """The default space with nothing to tune, and one meta-learner."""
    from autostack.space.loading import load_space

    space = load_space("default").model_dump()
    space["meta_learners"] = dict(list(space["meta_learners"].items())[:1])
    for entry in [*space["slots"].values(), *space["meta_learners"].values()]:
        entry["ranges"] = {}
    Path("starts.yaml").write_text(json.dumps(space | {"use_probas": [True]}))
    return autostack(*arguments, options=["--space", "starts.yaml"])


def autogluon(preset, path, target, task, seconds, seed):
    from autogluon.tabular import TabularPredictor

    metric = METRICS[task].replace("rmse", "root_mean_squared_error")
    model = TabularPredictor(target, problem_type=task, eval_metric=metric, verbosity=0)
    model.fit(pd.read_csv(path), presets=preset, time_limit=seconds).persist()
    return lambda: (model.predict if task == "regression" else model.predict_proba, {})


def levels_of(X):
    texts = X.select_dtypes(exclude="number")
    return {name: sorted(X[name].dropna().unique(), key=str) for name in texts}


def with_categories(frame, levels):
    """Also with plain names, which LightGBM needs."""
    coded = {n: pd.Categorical(frame[n].where(frame[n].isin(v)), v) for n, v in levels.items()}
    return frame.assign(**coded).set_axis([f"x{i}" for i in range(frame.shape[1])], axis=1)


def read_with_categories(path, target):
    """The training table, and a function that gives any table its categories."""
    X = pd.read_csv(path)
    y = X.pop(target)
    prepare = partial(with_categories, levels=levels_of(X))
    return prepare(X), y, prepare


def flaml(path, target, task, seconds, seed):
    from flaml import AutoML

    X, y, prepare = read_with_categories(path, target)
    kind = "regression" if task == "regression" else "classification"
    model = AutoML(task=kind, metric=METRICS[task], time_budget=seconds, seed=seed, verbose=0)
    model.fit(X, y if task == "regression" else y.astype(object), mlflow_logging=False)
    return lambda: (predictor(model, task, prepare), {})


def booster(task, seed, **params):
    from lightgbm import LGBMClassifier, LGBMRegressor

    learner = LGBMRegressor if task == "regression" else LGBMClassifier
    return learner(random_state=seed, verbose=-1, **params)


def lightgbm(path, target, task, seconds, seed, **params):
    X, y, prepare = read_with_categories(path, target)
    model = booster(task, seed, **params).fit(X, y)
    return lambda: (predictor(model, task, prepare), {})


def for_large(path, target, task, seconds, seed):
    """Dates become numbers, and categories with over a thousand levels are left out."""
    X = pd.read_csv(path)
    y = X.pop(target)
    levels = levels_of(X)
    dates = [name for name in levels if X[name].str.match(r"\d{4}-\d\d-\d\d").all()]
    dropped = [name for name in levels if name not in dates and len(levels[name]) > 1_000]
    levels = {name: levels[name] for name in levels if name not in dates + dropped}

    def prepare(frame):
        moments = {name: pd.to_datetime(frame[name]).astype("int64") for name in dates}
        return with_categories(frame.assign(**moments).drop(columns=dropped), levels)

    params = {"n_estimators": 1_200, "learning_rate": 0.04, "num_leaves": 255, "max_bin": 1_023}
    model = booster(task, seed, colsample_bytree=0.7, **params).fit(prepare(X), y)
    return lambda: (predictor(model, task, prepare), {})


def on_words(learner, longest_term, path, target, task):
    """That learner on scaled numbers, and on TF-IDF with a vocabulary for each other column."""
    X = pd.read_csv(path)
    y = X.pop(target)
    texts = list(X.select_dtypes(exclude="number"))
    words = partial(TfidfVectorizer, token_pattern=r"\w+", ngram_range=(1, longest_term))
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    others = [name for name in X if name not in texts and X[name].notna().any()]
    columns = make_column_transformer(*((words(), name) for name in texts), (numbers, others))

    def prepare(frame):
        return frame.assign(**{name: frame[name].astype(str).fillna("") for name in texts})

    model = make_pipeline(columns, learner).fit(prepare(X), y)
    return lambda: (predictor(model, task, prepare), {})


def for_text(path, target, task, seconds, seed):
    linear = Ridge() if task == "regression" else LogisticRegression(C=2, max_iter=300)
    return on_words(linear, 2, path, target, task)


def for_phrases(path, target, task, seconds, seed):
    return on_words(booster(task, seed, min_child_samples=2), 1, path, target, task)


SYSTEMS = {
    "autostack": autostack,
    # On one core each, a pair can run side by side and so meet the same machine.
    "one-core-tpe": partial(autostack, options=["--jobs", "1"]),
    "one-core-random": partial(autostack, options=["--jobs", "1", "--sampler", "random"]),
    # These take the weights from the hub, or from the folder in AUTOSTACK_FOUNDATION_WEIGHTS.
    "autostack-foundation": partial(autostack, options=["--foundation"]),
    "autostack-tabicl": partial(autostack, options=["--foundation", "--exclude", "kumo_tabular"]),
    "autostack-starts": starting_members,
    "autogluon-best": partial(autogluon, "best_quality"),
    "autogluon-best-v150": partial(autogluon, "best_quality_v150"),
    "autogluon-medium": partial(autogluon, "medium_quality"),
    "flaml": flaml,
    "lightgbm": lightgbm,
    # An expert's first try for each kind of table.
    "hand-text": for_text,
    "hand-phrases": for_phrases,
    "hand-wide": partial(lightgbm, n_estimators=500, learning_rate=0.03, num_leaves=64),
    "hand-large": for_large,
}


def error(task, y, predicted):
    """1 - AUC, log loss or RMSE."""
    if task == "regression":
        return root_mean_squared_error(y, predicted)
    classes = sorted(predicted.columns)
    if task == "binary":
        return 1 - roc_auc_score(y == classes[1], predicted[classes[1]])
    return log_loss(y, predicted[classes].to_numpy(), labels=classes)


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def write_split(data, name, split):
    """Write one of a TabArena table's splits into the current folder, with its cells as written."""
    table = pd.read_csv(data / f"{name}.csv.gz", dtype=str, keep_default_na=False)
    is_test = pd.read_csv(data / f"{name}.folds.csv.gz")[f"repeat{split // 3}"] == split % 3
    for part, rows in {"train": ~is_test, "test": is_test}.items():
        table[rows].to_csv(f"{part}.csv.gz", index=False)
    return Path.cwd()


def measure(system, folder, table, seconds, seed):
    X = pd.read_csv(folder / "test.csv.gz", low_memory=False)
    y = X.pop(table.target)
    train = folder / "train.csv.gz"
    load, fit_seconds = timed(SYSTEMS[system], train, table.target, table.task, seconds, seed)
    predict, facts = load()
    predict(X.head(10))
    predicted, predict_seconds = timed(predict, X)
    one_row = statistics.median(timed(predict, X[row : row + 1])[1] for row in range(9))
    return {
        "system": system,
        "dataset": table.name,
        "seconds": seconds,
        "seed": seed,
        "error": error(table.task, y, predicted),
        "fit_s": round(fit_seconds, 1),
        "predict_ms_per_1k": round(predict_seconds * 1e6 / len(X), 1),
        "one_row_ms": round(one_row * 1e3, 1),
        **facts,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", help="comma-separated names of tables")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", type=int, default=0, help="for the tables of TabArena")
    args = parser.parse_args()
    data, out = args.data.resolve(), args.out.resolve()
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

    for table in pd.read_csv(data / "datasets.csv").itertuples():
        if args.only and table.name not in args.only.split(","):
            continue
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            folder = data / table.name
            if not folder.is_dir():
                folder = write_split(data, table.name, args.split)
            row = measure(args.system, folder, table, args.seconds, args.seed)
        frame = pd.DataFrame([row], columns=COLUMNS)
        frame.to_csv(out, mode="a", header=not out.exists(), index=False, float_format="%.6g")
        print(frame.to_csv(header=False, index=False, float_format="%.4g"), end="", flush=True)


if __name__ == "__main__":
    main()
