"""A trial's meta-features as a table, rebuilt from its members' stored predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import meta_model


def meta_feature_frame(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember], nested: bool = False
) -> pd.DataFrame:
    """Make a table of the members' mean out-of-fold predictions, a row for each predicted row.

    With `nested`, give each outer fold's view instead, with the target and any weights. The rows
    whose `fold` equals `outer_fold` were scored; the others trained that fold's meta-learner.
    """
    plan, data = problem.plan, problem.data
    model = meta_model(problem, candidate)

    def view(outputs: list[np.ndarray], rows: np.ndarray, training: np.ndarray) -> pd.DataFrame:
        model.fit_features(data.X[training])
        features = model.features([output[rows] for output in outputs], data.X[rows])
        keys = {"row_id": data.row_ids[rows], "fold": plan.fold[rows]}
        if nested:
            y = data.y[rows]
            keys["target"] = y if data.task.classes is None else data.task.classes[y]
            keys |= {} if data.weight is None else {"weight": data.weight[rows]}
        names = _distinct(model.feature_names, {*keys, "outer_fold"})
        return pd.concat([pd.DataFrame(keys), pd.DataFrame(features, columns=names)], axis=1)

    if not nested:
        outputs = [member.out_of_fold(plan.fold) for member in members]
        return view(outputs, plan.predicted_rows, plan.predicted_rows)
    views = []
    for outer in plan.outer_folds:
        inner = plan.inner_rows(outer)
        frame = view([m.view(outer) for m in members], np.union1d(inner, plan.rows(outer)), inner)
        frame.insert(2, "outer_fold", outer)
        views.append(frame)
    return pd.concat(views, ignore_index=True)


def _distinct(names: list[str], taken: set[str]) -> list[str]:
    """Add underscores to names that are taken; a passed-through column may be called "fold"."""
    distinct = []
    for name in names:
        while name in taken:
            name += "_"
        taken.add(name)
        distinct.append(name)
    return distinct
