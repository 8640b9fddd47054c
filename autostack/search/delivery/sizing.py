"""How large the final fits are: their rows, rounds and threads, and the time that each takes."""

import math
from dataclasses import replace

import numpy as np

from autostack.nesting.candidate import Member
from autostack.search.state import State
from autostack.search.timing.costs import is_staged_booster

THREAD_EXPONENT = 0.6  # n threads make a booster about n to this power as fast
SHRINKING = 0.85


class Sizing:
    def __init__(self, state: State) -> None:
        self.state = state
        self.n_rows = state.costs.all_rows
        self.threads = 1  # for each fit

    def shrink(self) -> bool:
        """Take fewer rows, unless they are down to those that were searched."""
        before, searched = self.n_rows, self.state.costs.searched_rows
        self.n_rows = max(searched, int(SHRINKING * before))
        return self.n_rows < before

    def rows(self, with_holdout: bool) -> np.ndarray:
        """Those that were searched, and as many of the others as there is time for."""
        problem = self.state.problem
        chosen = problem.plan.fold >= 0
        others = np.flatnonzero(~chosen & ~problem.held_out)
        more = np.random.default_rng(problem.seed).permutation(others)[: self.n_rows - chosen.sum()]
        chosen[more] = True
        return np.flatnonzero(chosen | (problem.held_out & with_holdout))

    def seconds(self, member: Member) -> float:
        """With the rounds that would be best."""
        seconds = self.state.costs.of_final_fit(self.state.library[member], self.n_rows)
        return seconds / self.threads**THREAD_EXPONENT if is_staged_booster(member) else seconds

    def least_seconds(self, member: Member, slack: float = 0.0) -> float:
        """With the fewest rounds that will do, at the pace that `slack` leads to."""
        if not (scored := self.state.library[member].rounds):
            return self.seconds(member)
        # Rounds are whole, and on many rows one epoch can be most of a network's training.
        _, (fewest, _) = self.training(member, slack)
        best = scored * self.state.costs.rounds_factor(member, self.n_rows)
        return self.seconds(member) * fewest / best

    def training(self, member: Member, slack: float) -> tuple[Member, tuple[int, int]]:
        """The member as it is to be trained, and its fewest and its best number of rounds.

        `slack` is the time that it gets, as a multiple of what its best rounds would take.
        """
        costs, scored = self.state.costs, self.state.library[member].rounds or 0
        pace = min(self._most_pace(member), max(1 / max(slack, 1e-9), 1))
        fewest = math.ceil(scored / pace * costs.fewest_rounds_factor(member, self.n_rows))
        best = math.ceil(scored / pace * costs.rounds_factor(member, self.n_rows))
        if pace > 1:
            rate = round(member.params["learning_rate"] * pace, 3)
            member = replace(member, params=member.params | {"learning_rate": rate})
        return member, (fewest, best)

    def _most_pace(self, member: Member) -> float:
        """On far more rows, a booster that is short of time may take larger steps, and fewer."""
        policy, rate = self.state.policy, member.params.get("learning_rate")
        has_far_more = self.n_rows >= 2 * self.state.costs.searched_rows
        if not (has_far_more and rate and is_staged_booster(member)):
            return 1.0
        return max(min(policy.most_pace, policy.highest_learning_rate / rate), 1.0)
