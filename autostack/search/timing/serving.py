"""What a stack would cost in service, in time and in bytes, and a user's caps on that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import Library
from autostack.search.timing.costs import Costs

TOP_MS, FLEXIBILITY_MS, PASSTHROUGH_MS = 0.2, 0.5, 0.3  # for one row
CARRIED_BYTES = 400_000  # the code and the descriptions that every stored model has

Seeds = Mapping[str, int]  # how many final fits each member gets, by name


@dataclass(frozen=True)
class Footprint:
    latency_ms: float  # for one row
    batch_ms: float  # for 1,000 rows
    bytes: float


@dataclass(frozen=True)
class Serving:
    """Adds up what the members' nested fits measured."""

    library: Library
    costs: Costs
    reading_ms: float  # to turn one raw row into numbers
    headroom: float
    max_latency: float | None = None  # seconds
    max_size: int | None = None

    def of_fit(self, member: Member) -> Footprint:
        fitted = self.library[member]
        return Footprint(fitted.latency_ms, fitted.batch_ms, self.costs.final_bytes(fitted))

    def of(self, candidate: Candidate, seeds: Seeds | None = None) -> Footprint:
        """With the fewest fits that serve each member, unless `seeds` says how many."""
        flexibility = get_meta_learner(candidate.meta_learner).flexibility
        top_ms = TOP_MS + FLEXIBILITY_MS * flexibility + PASSTHROUGH_MS * candidate.passthrough
        fits = [
            self.of_fit(member)
            for member in candidate.members
            for _ in range(seeds[member.name] if seeds else self.costs.fewest_seeds(member))
        ]
        return Footprint(
            self.reading_ms + top_ms + sum(fit.latency_ms for fit in fits),
            sum(fit.batch_ms for fit in fits),
            CARRIED_BYTES + sum(fit.bytes for fit in fits),
        )

    def objection(self, footprint: Footprint) -> str | None:
        """Which cap a model like that would be too close to."""
        if self.max_latency and footprint.latency_ms > self.headroom * 1_000 * self.max_latency:
            return f"one row would take about {footprint.latency_ms:.2g} ms"
        if self.max_size and footprint.bytes > self.headroom * self.max_size:
            return f"the model would take about {footprint.bytes / 2**20:.2g} MB"
        return None

    def trim(
        self, candidate: Candidate, share: Callable[[Member], float], keep: Member | None = None
    ) -> Candidate:
        """Drop the members that give least for their part of a cap, until the rest are under."""

        def worth(member: Member) -> float:
            own = self.of_fit(member)
            parts = [(own.latency_ms + 0.01) / 1_000 / self.max_latency] if self.max_latency else []
            parts += [(own.bytes + 1) / self.max_size] if self.max_size else []
            return share(member) / (max(parts) * self.costs.fewest_seeds(member))

        while len(candidate.members) > 1 and self.objection(self.of(candidate)):
            least = min((member for member in candidate.members if member != keep), key=worth)
            others = tuple(member for member in candidate.members if member != least)
            candidate = replace(candidate, members=others)
        return candidate
