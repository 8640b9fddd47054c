"""Whether to begin another trial, of which kind, and how long its jobs may take."""

import math
from collections.abc import Sequence
from typing import Literal

from autostack.nesting.candidate import Member
from autostack.search.delivery.final_fits import Refits
from autostack.search.flight import Flight
from autostack.search.proposing.proposer import Proposal, Proposer
from autostack.search.records import Listener
from autostack.search.timing.budget import Budget, Window, is_staged

STARTS_SHARE = 0.6  # of the trials; and the point in time by which the baselines are tried
MAX_EMPTY_DRAWS = 12  # in a row, before the space counts as exhausted
MAX_FAILED_OPENERS = 20  # trials without one score, before the search gives up
CLOSING_TRIALS = 12  # recombinations, once no new member fits in the time that is left

StoppedBy = Literal["time", "trials", "interrupt", "exhausted"]


class Pacer:
    def __init__(
        self, proposer: Proposer, refits: Refits, budget: Budget, listeners: Sequence[Listener]
    ) -> None:
        self.proposer, self.refits, self.budget, self.listeners = (
            proposer,
            refits,
            budget,
            listeners,
        )
        self.costs = refits.costs
        self.timed = budget.seconds is not None
        self._empty_draws = 0
        self._trials_since_a_member = 0

    @property
    def workers(self) -> int:
        return self.refits.executor.capacity

    def seconds_for_fits(self) -> float:
        """What is left once the listeners have had theirs."""
        return self.budget.left() - sum(listener.seconds_needed() for listener in self.listeners)

    def seconds_for_trials(self) -> float:
        """What is left once the final fit has had its time too. A first trial may use it all."""
        if (leader := self.proposer.leader) is None:
            return self.budget.left()
        return self.seconds_for_fits() - self.refits.seconds_needed(leader)

    def next(self, ended: int, flights: Sequence[Flight]) -> Proposal | None:
        count = ended + len(flights)
        if count >= (self.budget.trials or math.inf) or not self._has_room(flights):
            return None
        proposer, affords = self.proposer, self._window(flights).affords
        if proposer.leader is None:
            # Until something has worked, even a member that seems too slow is worth a try.
            if (start := proposer.start(affords)) or flights or count >= MAX_FAILED_OPENERS:
                return start
            return proposer.start(lambda _: True) or proposer.tune(lambda _: True, surely=True)

        can_recombine = self._can_recombine(flights)
        late = self.budget.spent_share(count) >= STARTS_SHARE
        if late and can_recombine and proposer.has_baseline():
            return Proposal("recombine")
        early = count < STARTS_SHARE * (self.budget.trials or math.inf)
        if early and (start := proposer.start(affords)):
            return start
        tuned = proposer.tune(affords, surely=not can_recombine)
        return tuned or (Proposal("recombine") if can_recombine else None)

    def note_draw(self, proposal: Proposal, found: bool) -> None:
        """Whether the proposal led to a candidate that is new."""
        self._empty_draws = 0 if found else self._empty_draws + 1
        self._trials_since_a_member = 0 if proposal.member else self._trials_since_a_member + found

    def why_idle(self, ended: int) -> StoppedBy:
        if ended >= (self.budget.trials or math.inf):
            return "trials"
        return "time" if self.timed and self._empty_draws < MAX_EMPTY_DRAWS else "exhausted"

    def fit_limits(
        self, member: Member, flights: Sequence[Flight]
    ) -> tuple[float | None, float | None]:
        """When a staged fit should stop training, and when any fit is killed."""
        if not self.timed:
            return None, None
        allowance = max(self._window(flights).allowance(member), 0.02)
        # Past this, the member's other fits could not finish either.
        hopeless = self.budget.left() / math.ceil(self.costs.n_fits / self.workers + 1)
        return allowance, max(hopeless, 2 * allowance + 2 if is_staged(member) else 1)

    def scoring_timeout(self) -> float | None:
        return max(2.0, self.budget.left() / 4) if self.timed else None

    def _window(self, flights: Sequence[Flight]) -> Window:
        leader = self.proposer.leader
        refit = 0.0 if leader is None else self.refits.seconds_needed(leader)
        queued = sum(len(flight.pending()) * flight.seconds_per_fit for flight in flights)
        seconds = min(self.seconds_for_trials(), self.budget.left() - 1.5) - queued / self.workers
        return Window(self.costs, self.workers, seconds, refit, self.budget.seconds)

    def _has_room(self, flights: Sequence[Flight]) -> bool:
        if self.timed:
            return sum(len(flight.pending()) for flight in flights) < 2 * self.workers
        return len(flights) < (1 if self.workers == 1 else 2 + self.workers // 2)

    def _can_recombine(self, flights: Sequence[Flight]) -> bool:
        if self._empty_draws >= MAX_EMPTY_DRAWS:
            return False
        if not self.timed:
            return True
        # Few at a time: they are quick to score, but the coordinator has to log each.
        in_flight = sum(flight.proposal.member is None for flight in flights)
        enough = self._trials_since_a_member >= CLOSING_TRIALS and self.budget.trials is None
        return in_flight < max(2, self.workers // 2) and not enough
