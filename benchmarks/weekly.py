"""Does a search of 20 s that starts from last week's reach the nested score of a cold minute?

    python benchmarks/weekly.py FOLDER [--tables churn ames] [--store weekly-store] [--jobs 2]
    python benchmarks/weekly.py --noise 20

FOLDER holds datasets.csv, with the columns name and target, and a folder for each table with
train.csv.gz and test.csv.gz. The first half of the training rows is last week's, and is searched
for a minute, unless the store has that search already. The second half is then searched three
times on the same folds: cold for a minute, cold for 20 s, and for 20 s from last week's members.

--noise measures the estimate instead, on tables of pure noise that overlap last week's. These
searches have a trial count and no time limit, so their figures repeat on any machine.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from summarise import geometric_mean, markdown

from autostack import AutostackError, workflows
from autostack.settings import Settings
from autostack.tracking import find_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from inline import InlineExecutor

TABLES = ["bank", "churn", "satellite", "segment", "diamond", "california"]
NOISE_ROWS = 240


def autostack(*words):
    command = [Path(sys.executable).with_name("autostack"), *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def measure(name, target, args, scratch):
    """Yield the errors of the three searches of a table's second half."""
    table = pd.read_csv(args.folder / name / "train.csv.gz")
    earlier, later = scratch / "earlier.csv", scratch / "later.csv"
    table[: len(table) // 2].to_csv(earlier, index=False)
    table[len(table) // 2 :].to_csv(later, index=False)
    common = ["--target", target, "--name", name, "--tracking-uri", args.store, "--jobs", args.jobs]
    try:
        find_model(name, tracking_uri=args.store)
    except AutostackError:
        autostack("search", earlier, *common, "--time", args.cold)

    test, folds = pd.read_csv(args.folder / name / "test.csv.gz"), set()
    searches = {
        "cold": ["--time", args.cold],
        "short": ["--time", args.warm],
        "warm": ["--time", args.warm, "--start-from", name],
    }
    for kind, options in searches.items():
        found = autostack("search", later, *common, "--no-promote", *options)
        stored = find_model(run_id=found["run_id"], tracking_uri=args.store)
        error = stored.search.metric.error
        folds.add(stored.search.fingerprints["folds"])
        yield {
            "Table": name,
            "search": kind,
            "nested error": error(found["selection_score"]),
            "estimated error": error(found["estimate"]),
            "test error": error(stored.load().evaluate(test).score),
            "seconds": found["seconds"],
        }
    if len(folds) > 1:
        print(f"{name}: the short searches sampled the rows, so their folds differ.")


def speed(args):
    targets = pd.read_csv(args.folder / "datasets.csv", index_col="name")["target"]
    with TemporaryDirectory() as scratch:
        rows = [
            row for name in args.tables for row in measure(name, targets[name], args, Path(scratch))
        ]
    results = pd.DataFrame(rows).pivot(index="Table", columns="search")
    for figure in ("nested error", "estimated error", "test error"):
        errors = results[figure]
        ratios = errors[["short", "warm"]].div(errors["cold"], axis=0)
        ratios.loc["geometric mean"] = ratios.apply(geometric_mean)
        print(f"The cold search's {figure}, and the others' as multiples of it\n")
        print(markdown(ratios.assign(cold=errors["cold"])[["cold", "short", "warm"]]))
    print("The longest searches, in seconds:", results["seconds"].max().round(1).to_dict())


def noise_run(seed, store):
    """Search noise, and then tables that keep all, half and none of its rows. AUC is truly 0.5."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(2 * NOISE_ROWS, 12)), rng.integers(2, size=2 * NOISE_ROWS)
    cold = Settings(trials=80, folds=3, space="fast", seed=seed)
    warm = replace(cold, trials=10, start_from=f"noise-{seed}")

    def search(first, settings, name=None):
        rows = slice(first, first + NOISE_ROWS)
        wiring = {"tracking": bool(name), "tracking_uri": store, "executor": InlineExecutor()}
        return workflows.search(X[rows], y[rows], settings, name=name, **wiring).result

    def figures(label, result):
        low, high = result.estimate.interval
        scores = {"selection score": result.winner.score, "estimate": result.estimate.value}
        return {"Search": label, **scores, "covers 0.5": low <= 0.5 <= high}

    yield figures("last week's", search(0, cold, warm.start_from))
    with patch("autostack.workflows.warm_start._selection_bias", return_value=0.0):
        yield figures("same rows, with no allowance", search(0, warm))
    yield figures("same rows", search(0, warm))
    yield figures("half of them", search(NOISE_ROWS // 2, warm))
    yield figures("other rows", search(NOISE_ROWS, warm))


def noise(seeds):
    with TemporaryDirectory() as store:
        rows = [row for seed in range(seeds) for row in noise_run(seed, store)]
    by_search = pd.DataFrame(rows).groupby("Search", sort=False)
    print(markdown(by_search.mean().assign(**{"its standard error": by_search["estimate"].sem()})))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--store", default="weekly-store")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cold", default="60s")
    parser.add_argument("--warm", default="20s")
    parser.add_argument("--noise", type=int, metavar="SEEDS")
    args = parser.parse_args()
    if args.noise:
        noise(args.noise)
    elif args.folder:
        speed(args)
    else:
        parser.error("Give a folder of tables, or --noise SEEDS.")


if __name__ == "__main__":
    main()
