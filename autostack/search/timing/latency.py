"""How long a stack takes to predict, and keeping that under a user's cap."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import Library
from autostack.search.timing.costs import Costs

HEADROOM = 0.8  # predictions of latency are rough, so a stack aims this far under the cap


def milliseconds(function: Callable[[Any], Any], argument: Any, repeats: int = 3) -> float:
    """The quickest of a few calls, in this thread's processor time, as others share the cores."""
    times = []
    for _ in range(repeats):
        began = time.thread_time()
        function(argument)
        times.append(time.thread_time() - began)
    return 1_000 * min(times)


class Latency:
    """Adds up what the members' nested fits measured."""

    def __init__(
        self, library: Library, costs: Costs, reading_ms: float, cap: float | None
    ) -> None:
        self.library, self.costs = library, costs
        self.reading_ms = reading_ms  # to turn one raw row into numbers
        self.cap_ms = None if cap is None else 1_000 * cap

    def of_member(self, member: Member) -> float:
        return self.library[member].latency_ms * self.costs.least_copies(member)

    def one_row(self, candidate: Candidate, members: list[Member]) -> float:
        top = 0.2 + 0.5 * get_meta_learner(candidate.meta_learner).flexibility
        return (
            self.reading_ms + top + 0.3 * candidate.passthrough + sum(map(self.of_member, members))
        )

    def batch(self, members: list[Member]) -> float:
        return sum(self.library[m].batch_ms * self.costs.least_copies(m) for m in members)

    def allows(self, latency_ms: float) -> bool:
        return self.cap_ms is None or latency_ms <= HEADROOM * self.cap_ms

    def trim(
        self, candidate: Candidate, share: Callable[[Member], float], keep: Member | None
    ) -> Candidate:
        """Drop the members that give least per millisecond, until the rest fit under the cap."""
        members = list(candidate.members)
        while len(members) > 1 and not self.allows(self.one_row(candidate, members)):
            optional = (member for member in members if member != keep)
            members.remove(min(optional, key=lambda m: share(m) / (self.of_member(m) + 0.01)))
        return replace(candidate, members=tuple(members))
