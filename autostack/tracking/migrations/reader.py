"""Reads the files of a search of format 1 or 2. Resuming it may have added new ones."""

import pickle
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import NestedMember
from autostack.tracking.formats.reader import SearchReader, member_file
from autostack.tracking.formats.scorers import load_scorer, unloadable
from autostack.tracking.migrations import records
from autostack.tracking.migrations.blanks import load_blank
from autostack.tracking.store import layout
from autostack.validation.choosing import metric_from_dict
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

PROBLEM_FILE = "problem.pkl"


class _ScorerLoader:
    """Digs the user's scorer out of the pickled problem, which runs its code."""

    def __init__(self, problem: bytes) -> None:
        self._problem = problem

    def __call__(self) -> Any:
        try:
            return load_blank(self._problem, run_foreign_code=True).metric.function.scorer
        except Exception as error:  # a user's code can raise anything
            raise unloadable(error) from error

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the table, as a model keeps its metric."""
        import cloudpickle

        return partial, (load_scorer, cloudpickle.dumps(self()))


class OldSearchReader(SearchReader):
    sample_file = "sample.pkl"

    @cached_property
    def _old_problem(self) -> Any:
        return self.read(PROBLEM_FILE, lambda file: load_blank(file.read_bytes()))

    @cached_property
    def metric(self) -> Metric:
        task = Task(self._old_problem.data.task.kind)
        stored = records.metric(self._old_problem.metric, task)
        code = self.read(PROBLEM_FILE, Path.read_bytes) if stored["has_scorer"] else b""
        return metric_from_dict(stored, task, _ScorerLoader(code))

    def problem_data(self) -> dict[str, Any]:
        return records.problem(self._old_problem)

    def member_data(self, name: str) -> dict[str, Any]:
        return records.nested_member(super().member_data(name))

    def member(self, member: Member) -> NestedMember:
        is_new = member_file(member) in self.store.file_names(self.search, layout.MEMBERS_FOLDER)
        return self.member_named(member_file(member) if is_new else records.member_file(member))

    def sample(self) -> Any:
        """A pickle of pandas, which only `promote` asks for."""
        return self.read(self.sample_file, lambda file: pickle.loads(file.read_bytes()))

    def shares(self) -> dict[str, float]:
        result = self.result()
        shares = result.get("shares") or result["winner"]["weights"]
        return {name: share for name, share in shares.items() if share}

    def predictions(self) -> np.ndarray:
        if self.has(layout.PREDICTIONS_FILE):
            return super().predictions()
        from autostack.nesting.scoring import predict_folds

        stored = records.trial(self.result()["winner"])["candidate"]
        candidate, problem = Candidate.from_dict(stored), self.problem
        predicted = np.full((len(problem.data.y), problem.objective.width), np.nan)
        for fold in predict_folds(problem, candidate, list(map(self.member, candidate.members))):
            predicted[fold.rows] = fold.predicted
        return predicted
