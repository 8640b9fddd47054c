"""Try new slots and meta-learners on the members that earlier searches have stored.

    python benchmarks/replay.py ideas.yaml STORE...

Each STORE is an `mlruns` folder. Only the starting members of ideas.yaml are fitted, so an idea
costs seconds a table. Every figure is a nested loss on training rows, so no test row has a say.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from autostack.nesting.candidate import Candidate
from autostack.nesting.crossfit import assemble, fit_split
from autostack.nesting.scoring import predict_folds
from autostack.search.costs import member_seconds
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space
from autostack.tracking import load_search

SECONDS, WORKERS = 60, 2  # the search that the members are sized for


def stack_loss(problem, top, members):
    candidate = replace(top, members=tuple(fitted.member for fitted in members))
    folds = predict_folds(problem, candidate, members)
    return np.mean([fold.score(problem, problem.loss) for fold in folds])


def replay(ideas, store):
    """A row for each idea: the stack's loss with it, as a part of the loss without."""
    threadpool_limits(1)
    search = load_search(tracking_uri=str(store))
    problem = search.setup.problem
    space = BoundSpace(load_space(ideas), problem, member_seconds(SECONDS, WORKERS))
    members = [search.member(member) for member in search.winner.candidate.members]
    tops = {name: Candidate((), e.learner, e.start) for name, e in space.meta_learners.items()}
    default = tops.pop(next(iter(tops)))
    before, best = stack_loss(problem, default, members), min(m.loss for m in members)

    rows = [
        {"idea": name, "stack": stack_loss(problem, top, members) / before}
        for name, top in tops.items()
    ]
    for name, start in space.starts.items():
        member = replace(start, name=f"new_{name}")
        new = assemble(
            problem, member, [fit_split(problem, member, s) for s in problem.plan.splits]
        )
        after = stack_loss(problem, default, [*members, new])
        rows.append(
            {"idea": name, "stack": after / before, "alone": new.loss / best, "s": new.seconds}
        )
    return pd.DataFrame(rows).assign(table=store.parent.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ideas", help="a search space; its first meta-learner is the baseline")
    parser.add_argument("stores", type=lambda path: Path(path).resolve(), nargs="+")
    args = parser.parse_args()
    with ProcessPoolExecutor(WORKERS) as pool:
        rows = pd.concat(pool.map(partial(replay, args.ideas), args.stores))
    for column, meaning in {
        "stack": "The stack's loss with the idea, against without",
        "alone": "The new member's own loss, against the best stored member's",
        "s": "Seconds for its nested fits",
    }.items():
        table = rows.pivot(index="table", columns="idea", values=column).dropna(axis=1, how="all")
        table.loc["geometric mean"] = np.exp(np.log(table).mean())
        print(meaning, table.to_string(float_format="%.3f", na_rep=""), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
