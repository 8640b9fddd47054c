"""A search space, narrowed to what suits one problem."""

import math
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.features.codes import Codes
from autostack.features.labels import CodedRows
from autostack.features.recipe import Recipe
from autostack.features.shape import Shape
from autostack.learners import get_learner
from autostack.learners.adapter import Adapter
from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Member, digest
from autostack.nesting.problem import Problem
from autostack.space.schema import Entry, Slot, Space
from autostack.space.switches import split_settings
from autostack.table.matrix import Matrix

SMALL_TABLE = 150  # under this many rows, only the plainest meta-learners are worth the risk
MANY_CLASSES = 40
MANY_COLUMNS = 100
RARE_CLASS = 5  # a class with fewer rows rules out meta-learners with weights per class


def fit_shape(problem: Problem) -> Shape:
    """The size of one of the nested fits."""
    rows = np.mean([len(problem.plan.training_rows(split)) for split in problem.plan.splits])
    return Shape.of(problem.data.X, int(rows), problem.objective)


def _with_codes(problem: Problem) -> Matrix | None:
    """The table as members will read it, if some of its numbers act like names.

    This only says whether members should look. Each fit picks such columns from its own rows.
    """
    rows = problem.rows(np.flatnonzero(problem.plan.fold >= 0))
    X, coded = rows.X, CodedRows(**vars(rows), n_classes=problem.task.n_classes)
    if not (codes := Codes(coded.on(X.plain_values), X.plain_levels)).columns:
        return None
    return replace(X, values=codes.transform(X.plain_values), levels=codes.levels, embedded=())


class BoundSpace:
    """The slots and meta-learners that can be used here, and the members that slots make."""

    def __init__(self, space: Space, problem: Problem, member_seconds: float = math.inf) -> None:
        """`member_seconds` is a comfortable cost for all of one member's nested fits."""
        self.problem = problem
        shape = fit_shape(problem)
        # On a sampled table, it is the final fit on all rows that has to end in time.
        fits = max(len(problem.plan.splits), (~problem.held_out).sum() / shape.rows / 2)
        self.shape = replace(shape, seconds=float(member_seconds / fits))
        self.classification = bool(problem.task.n_classes)
        self.task = "classification" if self.classification else "regression"
        self.y = problem.data.y[problem.plan.fold >= 0]
        self._with_codes = _with_codes(problem)
        self.notices: list[Notice] = []
        self.slots = self._usable_slots(space)
        self.meta_learners = self._usable_meta_learners(space)
        if not self.slots or not self.meta_learners:
            part = "meta-learner" if self.slots else "slot"
            reasons = "".join(f" {notice.message}" for notice in self.notices)
            raise AutostackError(f"The search space has no {part} for this {self.task}.{reasons}")
        self.use_probas = space.use_probas if self.classification else [True]
        self.passthrough = space.passthrough
        usable = {"slots": self.slots, "meta_learners": self.meta_learners}
        self.usable = space.model_copy(update=usable)
        self.starts = {name: self.member(name, {}, name) for name in self.slots}

    def member(self, slot_name: str, tuned: dict[str, Any], name: str | None = None) -> Member:
        """The slot's start with these changes, less any setting that would do nothing here."""
        slot, problem = self.slots[slot_name], self.problem
        learner = get_learner(slot.learner)
        params, switches = split_settings(slot.learner, slot.start | tuned)
        params = learner.defaults(self.shape, params) | params
        switches.setdefault("codes", self._with_codes is not None)
        switches.setdefault("trend", problem.plan.ordered)
        X = self._with_codes or problem.data.X
        recipe = Recipe.effective(switches, X, self.y, problem.objective)
        other_task = "regression" if self.classification else "classification"
        if issubclass(learner, Adapter) and other_task in learner.tasks:
            own, other = map(
                learner.parameter_names, (self.classification, not self.classification)
            )
            # Such as an SVR's epsilon, in a classification.
            params = {k: v for k, v in params.items() if k in own or k not in other}
        name = name or f"{slot_name}_{digest([params, recipe])[:5]}"
        return Member(name, slot_name, slot.learner, params, recipe)

    def keep_start(self, member: Member) -> None:
        """A resumed search keeps its starting members, though its time limit would give others."""
        if member.name in self.starts:
            self.starts[member.name] = member

    def _is_meant(self, entry: Entry, tasks: tuple[str, ...]) -> bool:
        """Whether the entry is for a task like this, and for the rows of its every fit."""
        fewest, most = len(self.y), (~self.problem.held_out).sum()
        in_size = fewest >= (entry.min_rows or 0) and most <= (entry.max_rows or math.inf)
        return in_size and self.task in tasks and entry.task in (None, self.task)

    def _usable_slots(self, space: Space) -> dict[str, Slot]:
        has = {None: True, "text": self.shape.free_text, "words": self.shape.terms > 0}
        has["many_classes"] = self.shape.n_classes > MANY_CLASSES
        has["many_columns"] = self.shape.columns > MANY_COLUMNS
        has["sparse_columns"] = self.shape.sparse_columns > MANY_COLUMNS
        usable = {
            name: slot
            for name, slot in space.slots.items()
            if has[slot.needs]
            and self._is_meant(slot, get_learner(slot.learner).tasks)
            and self._can_fit(name, slot)
        }
        objective = self.problem.objective
        suited = {k: v for k, v in usable.items() if get_learner(v.learner).suits(objective)}
        return suited or usable

    def _can_fit(self, name: str, slot: Slot) -> bool:
        learner, weighted = get_learner(slot.learner), self.problem.data.weight is not None
        if learner.requires and not find_spec(learner.requires):
            reason = f"it needs `pip install {learner.requires}`"
        elif weighted and not learner.takes_weights(self.classification):
            reason = "it cannot take weights"
        else:
            return True
        self.notices.append(Notice("excluded", f"The slot {name} is left out: {reason}."))
        return False

    def _usable_meta_learners(self, space: Space) -> dict[str, Entry]:
        """Where a preference would leave none, the space has its way."""
        kinds = {name: get_meta_learner(e.learner) for name, e in space.meta_learners.items()}
        names = [n for n in kinds if self._is_meant(space.meta_learners[n], kinds[n].tasks)]
        names = [name for name in names if kinds[name].suits(self.problem.objective)] or names
        rare = self.classification and np.bincount(self.y).min() < RARE_CLASS
        if rare or len(self.y) < SMALL_TABLE:
            names = [name for name in names if not kinds[name].flexibility] or names
        return {name: space.meta_learners[name] for name in names}
