"""Small generated tables, and the engine's steps run in this process."""

import numpy as np
import pandas as pd

from autostack.nesting.candidate import Member
from autostack.nesting.crossfit import assemble, fit_split
from autostack.nesting.problem import pose_problem
from autostack.space.schema import SWITCHES
from autostack.table.dataset import prepare

KINDS = ("binary", "multiclass", "regression")


def mixed_table(kind, rows=180, seed=0, noise=0.5):
    """Numbers, gaps and categories, with a target that depends on them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.lognormal(size=rows),
            "colour": rng.choice(["red", "green", "blue", "grey"], rows),
            "flag": rng.choice(["yes", "no"], rows),
        }
    )
    signal = 2 * X["a"] + np.log(X["b"]) + (X["colour"] == "red") + rng.normal(0, noise, rows)
    X.loc[rng.random(rows) < 0.1, "b"] = np.nan
    X.loc[rng.random(rows) < 0.1, "colour"] = None
    if kind == "regression":
        return X, signal + 20
    labels = ["stay", "leave"] if kind == "binary" else ["low", "mid", "top"]
    cuts = [0, 0.65, 1] if kind == "binary" else 3
    return X, pd.qcut(signal, cuts, labels=labels).astype(str)


def problem_of(X, y, *, metric=None, folds=3, **roles):
    return pose_problem(prepare(X, y, **roles), metric=metric, folds=folds)


def member_of(learner, **params):
    recipe = {name: params.pop(name) for name in SWITCHES if name in params}
    return Member(learner, learner, learner, params, recipe)


def fit_member(problem, member):
    return assemble(problem, member, [fit_split(problem, member, s) for s in problem.plan.splits])
