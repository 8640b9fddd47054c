"""Narrows a search space to what suits one problem, and makes members from its slots."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.features.categories import Codes
from autostack.features.recipe import Recipe, Shape
from autostack.features.rows import CodedRows
from autostack.formatting import listed
from autostack.learners import get_learner
from autostack.learners.adapter import Adapter
from autostack.learners.own import NamedEstimator
from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Member, digest
from autostack.nesting.problem import Problem
from autostack.space.schema import Entry, Slot, Space, split_settings
from autostack.table.matrix import Matrix

# Under either of these counts of rows, a flexible meta-learner would only fit noise.
SMALL_TABLE, RARE_CLASS = 150, 5
MANY_CLASSES = 40  # beyond which a booster, with a tree for each class, is slow
SEVERAL_CATEGORIES = 2  # of many levels, from which their combinations are worth learning
MANY_COLUMNS = 100  # beyond which it pays to select columns


def fit_shape(problem: Problem) -> Shape:
    """Describe the size of an average nested fit."""
    rows = np.mean([len(problem.plan.training_rows(split)) for split in problem.plan.splits])
    return Shape.of(problem.data.X, int(rows), problem.objective)


def _with_codes(problem: Problem) -> Matrix | None:
    """Return the table with its coded numbers as categories, or None if it has no such column.

    A coded number, such as a store's, acts like a name. This only decides whether members should
    look for them: each fit picks such columns from its own rows.
    """
    rows = problem.rows(np.flatnonzero(problem.plan.fold >= 0))
    X, coded = rows.X, CodedRows(**vars(rows), n_classes=problem.task.n_classes)
    codes = Codes(coded.on(X.plain_values), X.plain_levels)
    if not codes.columns:
        return None
    return replace(X, values=codes.transform(X.plain_values), levels=codes.levels, embedded=())


class BoundSpace:
    """The slots and meta-learners of a space that suit one problem.

    Parameters
    ----------
    space : Space
    problem : Problem
    member_seconds : float, optional
        A comfortable cost for all the nested fits of one member. The learners choose their
        default sizes by it.

    Attributes
    ----------
    slots, meta_learners : dict
        The usable entries, by name.
    usable : Space
        The space with only those entries.
    starts : dict of name to Member
        Each slot's starting member.
    notices : list of Notice
        Why any slot that was meant for this problem cannot be fitted.
    """

    def __init__(self, space: Space, problem: Problem, member_seconds: float = math.inf) -> None:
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
        if problem.data.X.directions:
            self._keep_order()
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
        """Make a member from a slot's start and the `tuned` changes to it.

        A setting that would do nothing on this table is left out, so that two members that would
        fit alike are equal. The default name is the slot's, with a hash of the settings.
        """
        slot, problem = self.slots[slot_name], self.problem
        learner = get_learner(slot.learner)
        params, switches = split_settings(slot.learner, slot.start | tuned)
        params = learner.defaults(self.shape, params) | params
        if problem.data.X.directions:
            params = learner.monotone_params(params)
        switches.setdefault("codes", self._with_codes is not None)
        switches.setdefault("trend", problem.plan.ordered)
        X = problem.data.X if self._with_codes is None else self._with_codes
        recipe = Recipe.effective(switches, X, self.y, problem.objective)
        other_task = "regression" if self.classification else "classification"
        if issubclass(learner, Adapter) and other_task in learner.tasks:
            own = learner.parameter_names(self.classification)
            other = learner.parameter_names(not self.classification)
            # Drop what only the other task's estimator takes, such as an SVR's epsilon.
            params = {k: v for k, v in params.items() if k in own or k not in other}
        name = name or f"{slot_name}_{digest([params, recipe])[:5]}"
        return Member(name, slot_name, slot.learner, params, recipe)

    def set_defaults(self, slot_name: str, settings: dict[str, Any]) -> Member:
        """Give a slot those of these settings that it lacks, and return its new starting member."""
        slot = self.slots[slot_name]
        self.slots[slot_name] = slot.model_copy(update={"start": settings | slot.start})
        self.starts[slot_name] = self.member(slot_name, {}, slot_name)
        return self.starts[slot_name]

    def leave_out(self, slot_name: str, reason: str) -> None:
        """Remove a slot with a notice, or raise if it was the last one."""
        del self.slots[slot_name], self.starts[slot_name]
        message = f"The slot {slot_name} is left out: {reason}."
        if not self.slots:
            raise AutostackError(f"{message} No other is left to try.")
        self.notices.append(Notice("cut", message))

    def keep_start(self, member: Member) -> None:
        """Keep a resumed search's starting member, though the new time limit would give another."""
        if member.name in self.starts:
            self.starts[member.name] = member

    def _is_meant(self, entry: Entry, tasks: tuple[str, ...]) -> bool:
        """Tell whether an entry is meant for this task, and for the row count of every fit."""
        fewest, most = len(self.y), (~self.problem.held_out).sum()
        in_size = fewest >= (entry.min_rows or 0) and most <= (entry.max_rows or math.inf)
        return in_size and self.task in tasks and entry.task in (None, self.task)

    def _keep_order(self) -> None:
        """Drop the entries that cannot keep columns monotone, with a notice of the learners."""
        slots, metas, objective = self.slots, self.meta_learners, self.problem.objective
        self.slots = {
            k: v for k, v in slots.items() if get_learner(v.learner).keeps_order(objective)
        }
        self.meta_learners = {
            k: v for k, v in metas.items() if get_meta_learner(v.learner).keeps_order
        }
        left_out = [
            name if isinstance(slot.learner, NamedEstimator) else slot.learner
            for name, slot in slots.items()
            if name not in self.slots
        ]
        if not self.meta_learners:
            left_out += [entry.learner for entry in metas.values()]
        if left_out:
            learners = listed(dict.fromkeys(left_out), 8)
            message = f"Left out {learners}, which cannot keep columns monotone."
            self.notices.append(Notice("excluded", message))

    def _usable_slots(self, space: Space) -> dict[str, Slot]:
        """Keep the slots that can be fitted here, preferring those that train for the metric."""
        has = {
            None: True,
            "text": self.shape.free_text,
            "words": self.shape.terms > 0,
            "categories": self.shape.categories >= SEVERAL_CATEGORIES,
            "many_classes": self.shape.n_classes > MANY_CLASSES,
            "many_columns": self.shape.columns > MANY_COLUMNS,
            "sparse_columns": self.shape.sparse_columns > MANY_COLUMNS,
        }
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
        """Tell whether a slot's learner can be fitted, and leave a notice if it cannot."""
        learner, weighted = get_learner(slot.learner), self.problem.data.weight is not None
        if weighted and not learner.takes_weights(self.classification):
            reason = "it cannot take weights"
        else:
            return True
        self.notices.append(Notice("excluded", f"The slot {name} is left out: {reason}."))
        return False

    def _usable_meta_learners(self, space: Space) -> dict[str, Entry]:
        """Keep the meta-learners that are meant for this problem.

        Prefer those that train for the metric and, on few rows, the plain ones. A preference that
        would leave none is ignored.
        """
        kinds = {name: get_meta_learner(e.learner) for name, e in space.meta_learners.items()}
        names = [n for n in kinds if self._is_meant(space.meta_learners[n], kinds[n].tasks)]
        names = [name for name in names if kinds[name].suits(self.problem.objective)] or names
        rare = self.classification and np.bincount(self.y).min() < RARE_CLASS
        if rare or len(self.y) < SMALL_TABLE:
            names = [name for name in names if not kinds[name].flexibility] or names
        return {name: space.meta_learners[name] for name in names}
