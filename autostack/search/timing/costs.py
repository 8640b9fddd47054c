"""What fits will cost, guessed from the table's size and corrected by the fits seen so far."""

from dataclasses import replace

import numpy as np

from autostack.features.labels import MAX_TARGET_COLUMNS
from autostack.features.usefulness import SAMPLE_ROWS
from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.model.fit import BAG_SIZE
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.space.binding import fit_shape


class Costs:
    """In seconds on one core. With `learns` off, no clock reading affects any guess."""

    def __init__(self, problem: Problem, learns: bool) -> None:
        self.shape = fit_shape(problem)
        self.n_fits = len(problem.plan.splits)
        self.learns = learns
        self._searched_rows = int((problem.plan.fold >= 0).sum())
        self._corrections: dict[str, list[float]] = {}  # by slot, and by learner

    def of_fit(self, member: Member) -> float:
        """One of the member's nested fits."""
        seen = self._corrections.get(member.slot) or self._corrections.get(member.learner) or [1.0]
        return self._modelled(member) * float(np.median(seen))

    def of_member(self, member: Member) -> float:
        return self.n_fits * self.of_fit(member)

    def observe(self, member: Member, seconds_per_fit: float) -> None:
        if self.learns:
            for key in {member.slot, member.learner}:
                ratio = seconds_per_fit / self._modelled(member)
                self._corrections.setdefault(key, []).append(ratio)

    def of_refit(self, fitted: NestedMember) -> float:
        """One fit on all rows."""
        measured = fitted.refit_seconds if self.learns else self._modelled(fitted.member)
        return measured * self.growth(fitted.member)

    @staticmethod
    def least_copies(member: Member) -> int:
        """How many fits the member needs to be served as it was scored."""
        return BAG_SIZE if get_learner(member.learner).bagged else 1

    def growth(self, member: Member) -> float:
        """How much dearer a fit on all rows is than a nested one that stops at the same place."""
        learner = get_learner(member.learner)
        if issubclass(learner, StagedLearner):
            return learner.refit_factor * self._searched_rows / self.shape.rows
        whole = replace(self.shape, rows=self._searched_rows)
        return learner.cost(whole, member.params) / learner.cost(self.shape, member.params)

    def _modelled(self, member: Member) -> float:
        params, shape = member.recipe, self.shape
        crosses, pairs = params.get("crosses", 0), params.get("pairs", 0)
        added = crosses + pairs * (1 + min(shape.outputs, MAX_TARGET_COLUMNS))
        added += params.get("projections", 0)
        added += min(512, (shape.columns + added) * params.get("splines", 0)) // 2
        learning = get_learner(member.learner).cost(
            replace(shape, columns=shape.columns + added), member.params
        )
        picking = (0.03 + min(shape.rows, SAMPLE_ROWS) * 4e-5) * (bool(crosses) + bool(pairs))
        per_row = shape.columns * 1e-7 + bool(pairs) * 1e-5
        return 0.005 + shape.rows * per_row + picking + learning
