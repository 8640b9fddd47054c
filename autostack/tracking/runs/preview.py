"""The first rows of a trial's meta-features, as a Markdown table for its run's page.

A file for each trial would take several times the space of the trial itself.
"""

import numpy as np

from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import meta_model
from autostack.tracking.runs.description import as_text

ROWS, COLUMNS = 3, 8


class Preview:
    def __init__(self, problem: Problem, with_labels: bool) -> None:
        self._problem = problem
        self._rows = problem.plan.predicted_rows[:ROWS]
        self._ids = problem.data.row_ids[self._rows] if with_labels else self._rows
        self._heads: dict[str, np.ndarray] = {}

    def add(self, fitted: NestedMember) -> None:
        self._heads[fitted.member.key] = fitted.out_of_fold(self._problem.plan.fold)[self._rows]

    def covers(self, candidate: Candidate) -> bool:
        return all(member.key in self._heads for member in candidate.members)

    def table(self, candidate: Candidate) -> str:
        model = meta_model(self._problem, candidate)
        features = model.member_features([self._heads[m.key] for m in candidate.members])
        header = ["row_id", *map(as_text, model.member_feature_names[:COLUMNS])]
        body = [
            [as_text(row_id), *(f"{value:.4g}" for value in values[:COLUMNS])]
            for row_id, values in zip(self._ids, features, strict=True)
        ]
        header = [f"{name}&emsp;" for name in header]  # MLflow's tables have no padding
        lines = [f"|{'|'.join(cells)}|" for cells in [header, ["---"] * len(header), *body]]
        total = len(model.member_feature_names)
        part = f", in {COLUMNS} of their {total} columns" if total > COLUMNS else ""
        title = f"The first rows of the meta-features{part}; `load_meta_features` gives all."
        return "\n".join([title, "", *lines])
