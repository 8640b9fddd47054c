"""A search space, narrowed to what suits one problem."""

import math
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.features.pairs import has_few_values
from autostack.features.topics import N_TOPICS
from autostack.learners import get_learner
from autostack.learners.adapter import Adapter
from autostack.learners.base import Shape
from autostack.model.fit import RECIPE_SWITCHES
from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Member, digest
from autostack.nesting.problem import Problem
from autostack.space.schema import Entry, Space

SMALL_TABLE = 150  # under this many rows, only the plainest meta-learners are worth the risk
RARE_CLASS = 5  # a class with fewer rows rules out meta-learners with weights per class


def fit_shape(problem: Problem) -> Shape:
    """The size of one of the nested fits."""
    plan, X = problem.plan, problem.data.X
    rows = np.mean([len(plan.training_rows(split)) for split in plan.splits])
    columns = X.shape[1] + (0 if X.words is None else N_TOPICS)
    return Shape(max(2, int(rows)), columns, problem.task.n_classes)


class BoundSpace:
    """The slots and meta-learners that can be used here, and the members that slots make."""

    def __init__(self, space: Space, problem: Problem, member_seconds: float = math.inf) -> None:
        """`member_seconds` is a comfortable cost for all of one member's nested fits."""
        self.problem = problem
        self.shape = replace(fit_shape(problem), seconds=member_seconds / len(problem.plan.splits))
        self.classification = bool(problem.task.n_classes)
        self.task = "classification" if self.classification else "regression"
        self.y = problem.data.y[problem.plan.fold >= 0]
        self.notices: list[Notice] = []

        self.slots = {name: slot for name, slot in space.slots.items() if self._usable(name, slot)}
        self.meta_learners = self._usable_meta_learners(space)
        if not self.slots or not self.meta_learners:
            part = "meta-learner" if self.slots else "slot"
            reasons = "".join(f" {notice.message}" for notice in self.notices)
            raise AutostackError(f"The search space has no {part} for this {self.task}.{reasons}")
        self.use_probas = space.use_probas if self.classification else [True]
        self.passthrough = space.passthrough
        self.starts = {name: self.member(name, {}, name) for name in self.slots}

    def member(self, slot_name: str, tuned: dict[str, Any], name: str | None = None) -> Member:
        """The slot's start with these changes, less any switch that would do nothing here."""
        slot, X = self.slots[slot_name], self.problem.data.X
        learner = get_learner(slot.learner)
        params: dict[str, Any] = learner.defaults(self.shape) | slot.start | tuned
        if params.get("log_target") == "auto":
            params["log_target"] = self._suits_log_target()
        idle = {
            "log_target": self.classification or self.y.min() < 0,
            "target_encode": not (X.levels > 2).any(),
            "crosses": (X.levels == 0).sum() < 2,
            "pairs": not params.get("pair_bins") and not self._can_pair,
            "pair_bins": not params.get("pairs"),
            **dict.fromkeys(["splines", "projections"], False),  # idle only when zero
        }
        params = {k: v for k, v in params.items() if k not in idle or (v and not idle[k])}
        if issubclass(learner, Adapter):  # such as an SVR's epsilon, in a classification
            own, other = (
                learner.parameter_names(task) if self._serves(learner, task) else ()
                for task in (self.classification, not self.classification)
            )
            params = {k: v for k, v in params.items() if k in own or k not in other}
        name = name or f"{slot_name}_{digest(params)[:5]}"
        recipe = {k: params.pop(k) for k in list(params) if k in RECIPE_SWITCHES}
        return Member(name, slot_name, slot.learner, params, recipe)

    def keep_start(self, member: Member) -> None:
        """A resumed search keeps its starting members, though its time limit would give others."""
        if member.name in self.starts:
            self.starts[member.name] = member

    @cached_property
    def _can_pair(self) -> bool:
        X = self.problem.data.X
        columns = zip(X.values.T, X.levels, strict=True)
        return sum(bool(levels) or has_few_values(column) for column, levels in columns) > 1

    @staticmethod
    def _serves(learner: type[Adapter], classification: bool) -> bool:
        return ("classification" if classification else "regression") in learner.tasks

    def _suits_log_target(self) -> bool:
        if self.problem.metric.name == "rmsle":
            return True
        if self.classification or self.y.min() <= 0:
            return False
        return bool(abs(_skewness(np.log(self.y))) < _skewness(self.y) - 0.5)

    def _fits(self, entry: Entry, tasks: tuple[str, ...]) -> bool:
        in_size = entry.max_rows is None or len(self.y) <= entry.max_rows
        return in_size and self.task in tasks and entry.task in (None, self.task)

    def _usable(self, name: str, slot: Entry) -> bool:
        learner = get_learner(slot.learner)
        if not self._fits(slot, learner.tasks):
            return False
        if learner.requires and not find_spec(learner.requires):
            reason = f"it needs `pip install {learner.requires}`"
        elif self.problem.data.weight is not None and not learner.takes_weights(
            self.classification
        ):
            reason = "it cannot take weights"
        else:
            return True
        self.notices.append(Notice("excluded", f"The slot {name} is left out: {reason}."))
        return False

    def _usable_meta_learners(self, space: Space) -> dict[str, Entry]:
        usable = {
            name: entry
            for name, entry in space.meta_learners.items()
            if self._fits(entry, get_meta_learner(entry.learner).tasks)
        }
        rare = self.classification and np.bincount(self.y).min() < RARE_CLASS
        if len(self.y) >= SMALL_TABLE and not rare:
            return usable
        plain = {k: v for k, v in usable.items() if not get_meta_learner(v.learner).flexibility}
        return plain or usable


def _skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))
