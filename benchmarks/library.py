"""Fit each starting member of a space on TabArena's tables, and keep all its predictions.

    python benchmarks/library.py LIBRARY --data FOLDER [--space ideas.yaml] [--splits 1,2]

A member's nested predictions, its predictions for the test rows and its CPU seconds go to
LIBRARY/TABLE.SPLIT/SLOT.pkl. Members that are there already are skipped. `portfolio.py` then
replays whole searches from these files in seconds. Split 0 is for the published figures alone.
"""

import argparse
import contextlib
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
from run import write_split
from threadpoolctl import threadpool_limits

from autostack.clock import Clock
from autostack.learners import get_learner
from autostack.nesting.crossfit import assemble, fit_split
from autostack.nesting.problem import pose_problem
from autostack.search.costs import Costs, affordable_rows, fewest_fits, member_seconds
from autostack.search.final_fits import fit_finally
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space
from autostack.table.dataset import prepare

SECONDS, WORKERS = 60, 2  # the search that the members are sized for
LONGEST = 30  # CPU seconds for a member's nested fits, which is about what that search allows


@dataclass(frozen=True)
class CpuClock(Clock):
    def now(self):
        return time.process_time()


def pose(folder, table, split):
    """Return the problem that a search would pose, and the encoded test rows with their target."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_split(folder, table.name, split)
        train, test = (pd.read_csv(f"{part}.csv.gz") for part in ("train", "test"))
    task = "regression" if table.task == "regression" else "classification"
    data = prepare(train, table.target, task=task)
    problem = pose_problem(data, max_rows=affordable_rows(data, SECONDS, WORKERS))
    return problem, data.encoder.transform(test), data.encode_target(test[table.target])[0]


def fit_member(problem, member, X_test):
    clock, splits, costs = CpuClock(), problem.plan.splits, Costs(problem, measures=False)
    fits = [fit_split(problem, member, split, LONGEST / len(splits), clock) for split in splits]
    nested = assemble(problem, member, fits)
    rows = np.arange(costs.all_rows)
    rounds = round((nested.rounds or 0) * costs.rounds_factor(member, len(rows)))
    growth = len(rows) / costs.shape.rows
    changes = get_learner(member.learner).for_more_rows(member.params, growth)
    member = replace(member, params=member.params | changes)
    finals = [
        fit_finally(problem, member, seed, rows, (rounds, rounds), clock=clock)
        for seed in range(fewest_fits(member))
    ]
    predicted = np.mean([final.fit.predict(X_test) for final in finals], axis=0)
    return nested, predicted, sum(final.seconds for final in finals)


def collect(space, folder, table, split, out):
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "problem").exists():
        (out / "problem").write_bytes(cloudpickle.dumps(pose(folder, table, split)))
    problem, X_test, _ = cloudpickle.loads((out / "problem").read_bytes())
    costs = Costs(problem, measures=False)
    for slot, member in BoundSpace(space, problem, member_seconds(SECONDS, WORKERS)).starts.items():
        path = out / f"{slot}.pkl"
        if not path.exists() and costs.of_member(member) < LONGEST:
            entry = fit_member(problem, member, X_test)
            path.write_bytes(cloudpickle.dumps(entry))
            print(out.name, slot, f"{entry[0].loss:.5g} in {entry[0].seconds:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--space", default="default")
    parser.add_argument("--splits", default="1,2")
    parser.add_argument("--only", help="comma-separated names of tables")
    args = parser.parse_args()
    threadpool_limits(1)
    space, folder = load_space(args.space), args.data.resolve()
    tables = pd.read_csv(folder / "datasets.csv").sort_values("rows")
    for split in map(int, args.splits.split(",")):
        for table in tables.itertuples():
            if not args.only or table.name in args.only.split(","):
                collect(space, folder, table, split, args.library / f"{table.name}.{split}")


if __name__ == "__main__":
    main()
