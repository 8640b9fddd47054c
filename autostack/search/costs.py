"""What a fit costs in time, and what a time limit can therefore afford.

Each learner and recipe gives a rough formula for its own seconds. Everything that the search
concludes from those formulas, and from the fits that it has timed, is here.
"""

import math
from dataclasses import replace

import numpy as np

from autostack.features.recipe import Shape
from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.learners.pretrained import PRETRAINED
from autostack.model.fit import guess_seconds
from autostack.model.members import BAG_SIZE
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.search.policy import Policy
from autostack.space.binding import fit_shape
from autostack.table.dataset import Dataset
from autostack.validation.objective import Objective

ROWS_PER_CLASS = 30  # a sample keeps at least this many
# A fit's cost for each row, as so many more columns: in any table, and in one with free text.
FIXED_COLUMNS, TEXT_COLUMNS = 10, 50
# With more rows a booster gains from more rounds; past those searched, a network needs fewer.
BOOSTER_EXPONENT, NETWORK_EXPONENT = 0.45, -0.4
# Whatever the time, a final fit makes this part of the scored rounds. With far more rows a booster
# may make fewer, and a network needs only a few more steps than it was scored with.
FEWEST_ROUNDS, FEWEST_ROUNDS_EXPONENT, FEWEST_STEPS = 0.8, -0.25, 1.3


def member_seconds(limit: float | None, workers: int, policy: Policy = Policy()) -> float:
    """Return what one member's nested fits should cost, for the limit to hold enough members."""
    if limit is None:
        return math.inf
    return policy.usual_member_part * _worker_seconds(limit, workers, policy)


def affordable_rows(
    data: Dataset, limit: float | None, workers: int, policy: Policy = Policy()
) -> int | None:
    """Return how many rows the trials should see, or None if they can see them all.

    The final fits are not bound by this number.
    """
    if limit is None:
        return None
    n_classes = data.task.n_classes
    shape = Shape.of(data.X, len(data.y), Objective(n_classes))
    columns = (
        shape.cells + shape.sparse_columns / 10 + FIXED_COLUMNS + TEXT_COLUMNS * shape.free_text
    )
    if n_classes > 2:
        columns *= math.sqrt(n_classes)
    rows = int(policy.cells_per_second * _worker_seconds(limit, workers, policy) / columns)
    # The more rows the final fits have, the less time is left for the trials.
    rows = int(rows * np.clip(math.sqrt(rows / len(data.y)), 1 - policy.final_part, 1))
    rows = max(rows, policy.fewest_sampled_rows, ROWS_PER_CLASS * n_classes)
    if 1.6 * rows >= len(data.y):  # nearly all the rows are not worth a sample
        return None
    return rows


def _worker_seconds(limit: float, workers: int, policy: Policy) -> float:
    return workers * max(limit - policy.overhead_seconds, limit / 2)


class Costs:
    """Predicts the seconds of a member's fits on one core.

    A prediction is the learner's formula, times the median ratio of measured to predicted time
    among the fits of the same slot or, failing that, of the same learner. A search without a time
    limit does not measure, so that no clock reading affects it and it repeats exactly.
    """

    def __init__(self, problem: Problem, measures: bool) -> None:
        self.shape = fit_shape(problem)  # of a nested fit
        self.n_fits = len(problem.plan.splits)  # nested ones, for each member
        self.measures = measures
        self.searched_rows = int((problem.plan.fold >= 0).sum())
        self.all_rows = int((~problem.held_out).sum())
        self._ratios: dict[str, list[float]] = {}  # by slot, and by learner

    def of_fit(self, member: Member) -> float:
        """Predict the seconds of one of the member's nested fits."""
        ratios = self._ratios.get(member.slot) or self._ratios.get(member.learner, [1.0])
        return self._formula(member) * float(np.median(ratios))

    def of_member(self, member: Member) -> float:
        """Predict the seconds of all of the member's nested fits."""
        return self.n_fits * self.of_fit(member)

    def observe(self, member: Member, seconds_per_fit: float) -> None:
        """Correct later predictions by the time that a member's nested fits took."""
        if self.measures:
            for key in {member.slot, member.learner}:
                self._ratios.setdefault(key, []).append(seconds_per_fit / self._formula(member))

    def of_final_fit(self, fitted: NestedMember, rows: int) -> float:
        """Predict the seconds of one final fit on that many rows."""
        seconds = fitted.refit_seconds if self.measures else self._formula(fitted.member)
        return seconds * self.growth(fitted.member, rows)

    def growth(self, member: Member, rows: int) -> float:
        """Return a final fit's cost, as a multiple of a nested fit's up to its best round."""
        if is_staged(member):
            return self.rounds_factor(member, rows) * rows / self.shape.rows
        return self._formula(member, rows) / self._formula(member)

    def rounds_factor(self, member: Member, rows: int) -> float:
        """Return a final fit's best number of rounds, as a multiple of the nested fits'."""
        if not is_staged(member):
            return 1.0
        if is_staged_booster(member):
            return (rows / self.shape.rows) ** BOOSTER_EXPONENT
        return (rows / self.searched_rows) ** NETWORK_EXPONENT

    def fewest_rounds_factor(self, member: Member, rows: int) -> float:
        """Return the least such multiple at which a final fit is as good as the nested ones."""
        if not is_staged(member):
            return 1.0
        if is_staged_booster(member):
            return FEWEST_ROUNDS * (rows / self.searched_rows) ** FEWEST_ROUNDS_EXPONENT
        return min(FEWEST_STEPS * self.shape.rows / rows, FEWEST_ROUNDS)

    def final_bytes(self, fitted: NestedMember) -> float:
        """Predict a final fit's size, which follows a booster's rounds and most others' rows."""
        if get_learner(fitted.member.learner).family in ("network", "linear"):
            return fitted.bytes
        if is_staged(fitted.member):
            return fitted.bytes * self.rounds_factor(fitted.member, self.all_rows)
        most_rows = math.inf
        if is_pretrained(fitted.member):
            most_rows = fitted.member.params["context_rows"]
        return fitted.bytes * min(self.all_rows, most_rows) / min(self.shape.rows, most_rows)

    def _formula(self, member: Member, rows: int | None = None) -> float:
        shape = replace(self.shape, rows=rows or self.shape.rows)
        return guess_seconds(member.learner, member.params, member.recipe, shape)


def fewest_fits(member: Member) -> int:
    """Return how many final fits a member needs, to be served as it was scored."""
    return BAG_SIZE if get_learner(member.learner).bagged else 1


def is_pretrained(member: Member) -> bool:
    """Tell whether a member is a pretrained network, which reads its rows and does not train."""
    return member.learner in PRETRAINED


def is_staged(member: Member) -> bool:
    """Tell whether a member trains in rounds, and so can be stopped early."""
    return issubclass(get_learner(member.learner), StagedLearner)


def is_staged_booster(member: Member) -> bool:
    return is_staged(member) and get_learner(member.learner).family == "booster"
