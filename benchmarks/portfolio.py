"""Replay searches from the library that library.py has collected. No member is fitted.

    python benchmarks/portfolio.py LIBRARY [--space default] [--budgets 5,10,20]

The first table says what each slot is worth: its mean share, and the stack's test error without it.
The second compares the space's own gains with gains that are learned, as each slot's mean share on
the *other* tables. Members join in the order of their gain for the root of their cost, until a
budget of CPU seconds is spent.
"""

import argparse
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
from summarise import geometric_mean
from threadpoolctl import threadpool_limits

from autostack.nesting.candidate import Candidate
from autostack.nesting.scoring import fit_meta_model, member_shares
from autostack.space.loading import load_space


class Table:
    """One split of a table, with its members' nested predictions and test predictions."""

    def __init__(self, folder, space):
        self.name = folder.stem
        self.problem, _, self.y_test = cloudpickle.loads((folder / "problem").read_bytes())
        self.meta_learner = next(iter(space.meta_learners.values()))
        self.nested, self.predicted, self.seconds = {}, {}, {}
        for path in sorted(folder.glob("*.pkl")):
            if path.stem in space.slots:
                nested, predicted, _ = cloudpickle.loads(path.read_bytes())
                self.nested[path.stem], self.predicted[path.stem] = nested, predicted
                self.seconds[path.stem] = nested.seconds
        self.error, self.shares = self.stack(list(self.nested))

    def stack(self, slots):
        """Return the test error and the shares of these members under the default meta-learner."""
        problem, plan = self.problem, self.problem.plan
        members = tuple(self.nested[slot].member for slot in slots)
        candidate = Candidate(members, self.meta_learner.learner, self.meta_learner.start)
        rows = plan.predicted_rows
        outputs = [self.nested[slot].out_of_fold(plan.fold, shift=1)[rows] for slot in slots]
        model, _ = fit_meta_model(problem, candidate, outputs, rows)
        predicted = model.output([self.predicted[slot] for slot in slots], None)
        score = problem.metric(problem.task, self.y_test, predicted, None, None)
        return problem.metric.error(score), dict(zip(slots, member_shares(model), strict=True))

    def without(self, slot):
        """Return the test error without a slot, as a multiple of that with all."""
        if not self.shares[slot]:
            return 1.0
        return self.stack([other for other in self.nested if other != slot])[0] / self.error

    def within(self, budget, gains):
        """Return the test error of the members that a budget buys, as a multiple of all's."""
        order = sorted(self.nested, key=lambda s: -gains.get(s, 0) / np.sqrt(self.seconds[s]))
        chosen = []
        for slot in order:
            if not chosen or sum(self.seconds[one] for one in [*chosen, slot]) <= budget:
                chosen.append(slot)
        return self.stack(chosen)[0] / self.error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("--space", default="default")
    parser.add_argument("--budgets", default="5,10,20")
    args = parser.parse_args()
    threadpool_limits(1)
    space = load_space(args.space)
    tables = [Table(folder, space) for folder in sorted(args.library.iterdir())]
    names = [table.name for table in tables]

    shares = pd.DataFrame([table.shares for table in tables], names)
    without = pd.DataFrame([{slot: t.without(slot) for slot in t.nested} for t in tables])
    worth = {"tables": shares.count(), "share": shares.mean()}
    worth["error without it"] = without.apply(geometric_mean)
    print(pd.DataFrame(worth).sort_values("share", ascending=False).round(4), end="\n\n")

    own = {name: slot.gain for name, slot in space.slots.items()}
    rows = {}
    for budget in map(float, args.budgets.split(",")):
        learned = [t.within(budget, shares.drop(t.name).mean().fillna(0)) for t in tables]
        rows[f"{budget:g} s"] = {
            "the space's gains": geometric_mean(pd.Series([t.within(budget, own) for t in tables])),
            "learned gains": geometric_mean(pd.Series(learned)),
        }
    print(pd.DataFrame(rows).T.round(4))


if __name__ == "__main__":
    main()
