"""Is the estimate free of selection, does its interval cover, and do the folds stop leaks?

    python benchmarks/honesty.py [noise] [coverage] [tails] [leaks] [--seeds 20] [--space fast]

Every search here has a trial count and no time limit, so the figures repeat on any machine.
"""

import argparse
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from autostack import workflows
from autostack.settings import Settings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from inline import InlineExecutor

TEST_ROWS = 30_000


def search(X, y, test=None, **settings):
    arguments = {"tracking": False, "executor": InlineExecutor(), "test": test}
    return workflows.search(X, y, Settings(**settings), **arguments).result


def noisy_linear(rng, rows):
    X = rng.normal(size=(rows, 10))
    chance = 1 / (1 + np.exp(-X[:, :5] @ [0.8, -0.6, 0.4, 0.3, -0.2]))
    return X, (rng.random(rows) < chance).astype(int)


def quiet_nonlinear(rng, rows):
    """Friedman's first function."""
    X = rng.random((rows, 8))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    return X, signal + 10 * X[:, 3] + 5 * X[:, 4] + rng.normal(0, 0.5, rows)


def log_normal(rng, rows):
    X = rng.normal(size=(rows, 6))
    return X, np.exp(0.5 * X[:, 0] + 0.3 * X[:, 1] + rng.normal(0, 1.5, rows))


def noise_run(seed, space):
    rng = np.random.default_rng(seed)
    result = search(
        rng.normal(size=(240, 12)), rng.permutation(240) % 2, trials=120, seed=seed, space=space
    )
    low, high = result.estimate.interval
    return {
        "selection score": result.winner.score,
        "estimate": result.estimate.value,
        "covers 0.5": low <= 0.5 <= high,
        "width": high - low,
    }


def coverage_run(generator, rows, seed, space):
    X, y = generator(np.random.default_rng(seed), rows + TEST_ROWS)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    result = search(table[:rows], "y", table[rows:], trials=4, seed=seed, space=space)
    error, truth = result.setup.problem.metric.error, result.test.score
    good, bad = sorted(map(error, result.estimate.interval))
    return {
        "case": f"{generator.__name__}, {rows} rows",
        "estimate": result.estimate.value,
        "truth": truth,
        "covered": good <= error(truth) <= bad,
        "worse than the bad end": error(truth) > bad,
        "width": bad - good,
        "spread of estimate - truth": result.estimate.value - truth,
    }


def leak_run(kind, seed, space):
    """Near-identical rows in each of 100 units, with one random label per unit."""
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(100), 5)
    X = rng.normal(size=(100, 6))[unit] + rng.normal(0, 0.02 * (kind != "copies"), (500, 6))
    y, settings = rng.integers(0, 2, 100)[unit], {"trials": 5, "seed": seed, "space": space}
    protected = search(X, y, **settings, **({} if kind == "copies" else {kind: unit}))
    # Users cannot switch the check for copies off.
    with patch("autostack.table.checks.independence.find_copies", return_value=(None, [])):
        exposed = search(X, y, **settings)
    return {"case": kind, "protected": protected.estimate.value, "not": exposed.estimate.value}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["noise", "coverage", "tails", "leaks"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--space", default="fast")
    args = parser.parse_args()
    seeds = range(args.seeds)

    def table(run, cases):
        return pd.DataFrame(Parallel(-1)(delayed(run)(*case, args.space) for case in cases))

    if "noise" in args.parts:
        runs = table(noise_run, [(seed,) for seed in seeds])
        print(runs.agg(["mean", "sem", "sum"]).round(3).to_string(), flush=True)
    if "coverage" in args.parts:
        generators = noisy_linear, quiet_nonlinear
        runs = table(
            coverage_run, [(g, n, s) for g in generators for n in (500, 3_000) for s in seeds]
        )
        how = dict(
            zip(runs.columns[1:], ["mean", "mean", "sum", "sum", "mean", "std"], strict=True)
        )
        print(runs.groupby("case").agg(how).round(3).to_string(), flush=True)
    if "tails" in args.parts:
        runs = table(coverage_run, [(log_normal, 400, seed) for seed in seeds])
        print(runs.drop(columns="case").astype(float).agg(["median", "sum"]).round(3).to_string())
    if "leaks" in args.parts:
        runs = table(leak_run, [(k, s) for k in ("groups", "copies", "order") for s in seeds[:5]])
        print(runs.groupby("case").mean().round(3).to_string())


if __name__ == "__main__":
    main()
