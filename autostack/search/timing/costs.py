"""What fits will cost, guessed from the table's size and corrected by the fits seen so far."""

from dataclasses import replace

import numpy as np

from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.model.fit import guess_seconds
from autostack.model.members import BAG_SIZE
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.space.binding import fit_shape

# With more rows a booster gains from more rounds; past those searched, a network needs fewer.
BOOSTER_EXPONENT, NETWORK_EXPONENT = 0.45, -0.4
# Whatever the time, a final fit makes this part of the scored rounds. With far more rows a booster
# may make fewer, and a network needs only a few more steps than it was scored with.
FEWEST_ROUNDS, FEWEST_ROUNDS_EXPONENT, FEWEST_STEPS = 0.8, -0.25, 1.3


class Costs:
    """In seconds on one core. Unless it `measures`, no clock reading affects any guess."""

    def __init__(self, problem: Problem, measures: bool) -> None:
        self.shape = fit_shape(problem)
        self.n_fits = len(problem.plan.splits)
        self.measures = measures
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
        if self.measures:
            for key in {member.slot, member.learner}:
                ratio = seconds_per_fit / self._modelled(member)
                self._corrections.setdefault(key, []).append(ratio)

    def of_final_fit(self, fitted: NestedMember, rows: int) -> float:
        """One fit on that many rows."""
        measured = fitted.refit_seconds if self.measures else self._modelled(fitted.member)
        return measured * self.growth(fitted.member, rows)

    def growth(self, member: Member, rows: int) -> float:
        """How much dearer a final fit is than a nested one that stops at its best round."""
        if is_staged(member):
            return self.rounds_factor(member, rows) * rows / self.shape.rows
        return self._modelled(member, rows) / self._modelled(member)

    def rounds_factor(self, member: Member, rows: int) -> float:
        """A final fit's rounds, for each that was best in the nested fits."""
        if not is_staged(member):
            return 1.0
        if is_staged_booster(member):
            return (rows / self.shape.rows) ** BOOSTER_EXPONENT
        return (rows / self.searched_rows) ** NETWORK_EXPONENT

    def fewest_rounds_factor(self, member: Member, rows: int) -> float:
        """The same, for a final fit that is no worse than the nested ones, as it has more rows."""
        if not is_staged(member):
            return 1.0
        if is_staged_booster(member):
            return FEWEST_ROUNDS * (rows / self.searched_rows) ** FEWEST_ROUNDS_EXPONENT
        return min(FEWEST_STEPS * self.shape.rows / rows, FEWEST_ROUNDS)

    def shortest(self, member: Member, rows: int) -> float:
        """The part of a final fit's time that its fewest rounds take."""
        return self.fewest_rounds_factor(member, rows) / self.rounds_factor(member, rows)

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

    def _modelled(self, member: Member, rows: int | None = None) -> float:
        shape = self.shape if rows is None else replace(self.shape, rows=rows)
        return guess_seconds(member.learner, member.params, member.recipe, shape)


def is_staged(member: Member) -> bool:
    return issubclass(get_learner(member.learner), StagedLearner)


def is_staged_booster(member: Member) -> bool:
    return is_staged(member) and get_learner(member.learner).family == "booster"
