"""Reads back the files of one search. None of it runs stored code."""

from base64 import b64decode
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from autostack.errors import AutostackError
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.tracking.formats.plain import read_arrays, read_json
from autostack.tracking.formats.scorers import load_scorer
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store
from autostack.validation.choosing import metric_from_dict
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

if TYPE_CHECKING:
    from mlflow.entities import Run

    from autostack.nesting.problem import Problem


class DamagedFile(AutostackError):
    """One of a search's files is missing or cut short."""


def member_file(member: Member) -> str:
    return f"{member.key}.npz"


class SearchReader:
    """Use it inside `using`. The readers of older formats override what differed."""

    sample_file = layout.SAMPLE_FILE

    def __init__(self, store: Store, search: "Run", facts: dict[str, Any]) -> None:
        self.store, self.search = store, search
        self.facts = facts  # setup.json
        self.ending = ""  # the folder of the ENDING_FILES, if a resume has superseded them

    def read(self, name: str, reader: Callable[[Path], Any]) -> Any:
        path = f"{folder}/{name}" if (folder := self._folder_of(name)) else name
        with self.store.fetch(self.search, path) as file:
            try:
                return reader(file)
            except (FileNotFoundError, BadZipFile, EOFError, UnpicklingError, ValueError) as error:
                raise DamagedFile(
                    f"The search {self.search.info.run_id} is damaged: its {path} is missing or "
                    "cannot be read. Restore it from a backup, or search again."
                ) from error

    def has(self, name: str) -> bool:
        return name in self.store.file_names(self.search, self._folder_of(name))

    def _folder_of(self, name: str) -> str:
        return self.ending if name in layout.ENDING_FILES else ""

    @cached_property
    def estimators(self) -> dict[str, str]:
        """Map each stored name of a user's estimator to that name with its pickle attached."""
        if not self.facts.get("estimators"):
            return {}
        from autostack.learners.own import NamedEstimator

        stored = self.facts["estimators"]
        return {name: NamedEstimator(name, b64decode(stored[name])) for name in stored}

    def with_estimators(self, record: Any) -> Any:
        """Copy a stored record, attaching the user's estimators to the names that it holds."""
        if isinstance(record, list):
            return [self.with_estimators(item) for item in record]
        if not isinstance(record, dict):
            return record
        copy = {key: self.with_estimators(value) for key, value in record.items()}
        for key in ("learner", "meta_learner"):
            if isinstance(copy.get(key), str):
                copy[key] = self.estimators.get(copy[key], copy[key])
        return copy

    @cached_property
    def metric(self) -> Metric:
        stored = self.metric_data()
        loader = self.scorer_loader() if stored["has_scorer"] else partial(load_scorer, b"")
        return metric_from_dict(stored, self.task, loader)

    @property
    def task(self) -> Task:
        return Task(self.facts["task"])

    def metric_data(self) -> dict[str, Any]:
        return self.facts["metric"]

    def scorer_loader(self) -> Callable[[], Any]:
        return partial(load_scorer, self.read(layout.SCORER_FILE, Path.read_bytes))

    def problem_data(self) -> dict[str, Any]:
        return self.read(layout.PROBLEM_FILE, read_arrays)

    @cached_property
    def problem(self) -> "Problem":
        from autostack.tracking.formats.problems import problem_from_data

        return problem_from_data(self.problem_data(), self.metric)

    def member_data(self, name: str) -> dict[str, Any]:
        return self.read(f"{layout.MEMBERS_FOLDER}/{name}", read_arrays)

    def member_named(self, name: str) -> NestedMember:
        stored = self.with_estimators(self.member_data(name))
        return NestedMember(member=Member(**stored.pop("member")), **stored)

    def member(self, member: Member) -> NestedMember:
        return self.member_named(member_file(member))

    def members(self) -> list[NestedMember]:
        members = []
        for name in self.store.file_names(self.search, layout.MEMBERS_FOLDER):
            try:
                members.append(self.member_named(name))
            except DamagedFile:
                continue  # one that a crash cut short is fitted again
        return members

    def sample(self) -> Any:
        from autostack.tracking.formats.samples import read_sample

        return self.read(self.sample_file, read_sample)

    def result(self) -> dict[str, Any]:
        return self.with_estimators(self.read(layout.RESULT_FILE, read_json))

    def shares(self) -> dict[str, float]:
        return self.result()["shares"]

    def predictions(self) -> np.ndarray:
        return self.read(layout.PREDICTIONS_FILE, np.load)
