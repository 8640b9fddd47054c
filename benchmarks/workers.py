"""Measure whether more workers buy more search, on the simulated clock of the tests.

The target: eight workers finish, within a limit, the nested fits that two workers finish in 3.5
times that limit. The fits are real, on a few rows, and each is charged as if it had many. So the
figures do not depend on the machine. The main process is charged only for starting up.
To keep this quick, a limit ten times as long gets fits four times as slow, and a coarser tick.

    python benchmarks/workers.py [--table small] [--limit 60] [--seeds 3]
"""

import argparse
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulation import Machine, simulate

from autostack.search.policy import Policy

FEW, MANY, STRETCH = 2, 8, 3.5
START_SECONDS = Policy.overhead_seconds / 2
BOOSTER = {
    "learner": "lightgbm",
    "ranges": {"num_leaves": {"low": 3, "high": 12}, "subsample": {"low": 0.6, "high": 1.0}},
}
SPACE = {
    "slots": {
        "quick": BOOSTER | {"start": {"learning_rate": 0.3, "num_leaves": 4}},
        "careful": BOOSTER | {"start": {"learning_rate": 0.15, "num_leaves": 8}},
        "linear": {"ranges": {"C": {"low": 0.01, "high": 100.0, "log": True}}},
        "svm": {"ranges": {"gamma_factor": {"low": 0.1, "high": 10.0, "log": True}}},
    },
    "passthrough": [False],
}
# Each table's real rows, its folds, the simulated seconds of one round on one row, and its policy.
# Within the shorter limit, the trials see only a sample of the large one.
TABLES = {
    "small": (250, 5, 1e-4, Policy()),
    "large": (3_000, 3, 8e-5, Policy(cells_per_second=50, fewest_sampled_rows=300)),
}


def measure(table, limit, workers, stretch, seed):
    """Return the number of a search's finished nested fits, their seconds, and its busy share."""
    rows, folds, seconds_per_row, policy = TABLES[table]
    X, y = make_friedman1(rows, 5, noise=1.5, random_state=seed)
    machine = Machine(workers, seconds_per_row * (limit / 60) ** 0.6)
    machine.time = START_SECONDS
    with patch("autostack.search.loop.TICK_SECONDS", stretch * limit / 600):
        result = simulate(X, y, SPACE, machine, stretch * limit, None, seed, policy, folds)
    fitted = [trial for trial in result.trials if trial.base_fits and not trial.abandoned]
    seconds = sum(trial.fit_seconds for trial in fitted)
    return sum(trial.base_fits for trial in fitted), seconds, result.busy_share


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--table", choices=TABLES, action="append")
    parser.add_argument("--limit", type=float, action="append")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print(f"Each pair is of {MANY} workers, and of {FEW} workers in {STRETCH} times the limit.")
    print("| Table | Limit | Fits | Ratio | Seconds in them | Ratio | Busy |")
    print("|---|---|---|---|---|---|---|")
    for table in options.table or TABLES:
        for limit in options.limit or (60, 600):
            many, few = (
                np.mean(
                    [measure(table, limit, *run, seed) for seed in range(options.seeds)], axis=0
                )
                for run in [(MANY, 1), (FEW, STRETCH)]
            )
            cells = [f"{many[i]:.0f}, {few[i]:.0f} | {many[i] / few[i]:.2f}" for i in range(2)]
            busy = f"{many[2]:.0%}, {few[2]:.0%}"
            print(f"| {table} | {limit:g} s | {' | '.join(cells)} | {busy} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
