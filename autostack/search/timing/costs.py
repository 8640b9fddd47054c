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

# On more rows than were searched, a booster gains from more rounds, and a network needs fewer.
ROUNDS_EXPONENT = {"booster": 0.3, "network": -0.4}


class Costs:
    """In seconds on one core. With `learns` off, no clock reading affects any guess."""

    def __init__(self, problem: Problem, learns: bool) -> None:
        self.shape = fit_shape(problem)
        self.n_fits = len(problem.plan.splits)
        self.learns = learns
        self.searched_rows = int((problem.plan.fold >= 0).sum())
        self.all_rows = int((~problem.held_out).sum())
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

    def of_final_fit(self, fitted: NestedMember, rows: int) -> float:
        """One fit on that many rows."""
        measured = fitted.refit_seconds if self.learns else self._modelled(fitted.member)
        return measured * self.growth(fitted.member, rows)

    def growth(self, member: Member, rows: int) -> float:
        """How much dearer a final fit is than a nested one that stops at its best round."""
        learner = get_learner(member.learner)
        if is_staged(member):
            return self.rounds_factor(member, rows) * rows / self.shape.rows
        whole = replace(self.shape, rows=rows)
        return learner.cost(whole, member.params) / learner.cost(self.shape, member.params)

    def rounds_factor(self, member: Member, rows: int) -> float:
        """A final fit's rounds, for each that was best in the nested fits."""
        learner = get_learner(member.learner)
        if not issubclass(learner, StagedLearner):
            return 1.0
        exponent = ROUNDS_EXPONENT.get(learner.family, 0.0)
        return learner.refit_factor * (rows / self.searched_rows) ** exponent

    def final_bytes(self, fitted: NestedMember) -> float:
        """A booster's size follows its rounds, a network's stays, and most others' the rows."""
        if get_learner(fitted.member.learner).family in ("network", "linear"):
            return fitted.bytes
        if is_staged(fitted.member):
            return fitted.bytes * self.rounds_factor(fitted.member, self.all_rows)
        return fitted.bytes * self.all_rows / self.shape.rows

    @staticmethod
    def fewest_seeds(member: Member) -> int:
        """How many fits the member needs to be served as it was scored."""
        return BAG_SIZE if get_learner(member.learner).bagged else 1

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


def is_staged(member: Member) -> bool:
    return issubclass(get_learner(member.learner), StagedLearner)
