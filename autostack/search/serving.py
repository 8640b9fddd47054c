"""What a stack would cost in service, in time and in bytes, and the user's caps on that.

Each member's time and size are measured in its nested fits. Those figures are rough, so under
``--max-latency`` or ``--max-size`` a candidate loses members until it is well below the cap.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import Library
from autostack.search.costs import Costs, fewest_fits, is_pretrained
from autostack.search.policy import Policy

# What one row takes in any meta-learner, for each step of its flexibility, and for passthrough.
META_LEARNER_MS, FLEXIBILITY_MS, PASSTHROUGH_MS = 0.2, 0.5, 0.3
CARRIED_BYTES = 370_000  # the code and the descriptions that every stored model has

Seeds = Mapping[str, int]  # how many final fits each member gets, by name


@dataclass(frozen=True)
class Footprint:
    latency_ms: float  # for one row
    batch_ms: float  # for 1,000 rows
    bytes: float


@dataclass(frozen=True)
class Serving:
    """Predicts the footprint of a stack, and holds it to the user's caps."""

    library: Library
    costs: Costs
    policy: Policy
    base: Footprint  # of a model without members: reading a raw row, and what it stores for that
    max_latency: float | None = None  # seconds
    max_size: int | None = None  # bytes
    effort: float = 1.0  # the time limit as a multiple of the one that the prices are for

    def of_fit(self, member: Member) -> Footprint:
        """Predict the footprint of one of a member's final fits."""
        fitted = self.library[member]
        return Footprint(fitted.latency_ms, fitted.batch_ms, self.costs.final_bytes(fitted))

    def of(self, candidate: Candidate, seeds: Seeds | None = None) -> Footprint:
        """Predict a stack's footprint, by default with the fewest fits of each member."""
        seeds = seeds or fewest_seeds(candidate)
        flexibility = get_meta_learner(candidate.meta_learner).flexibility
        meta_ms = (
            META_LEARNER_MS + FLEXIBILITY_MS * flexibility + PASSTHROUGH_MS * candidate.passthrough
        )
        parts = [self.base]
        for member in candidate.members:
            parts += seeds[member.name] * [self.of_fit(member)]
        return Footprint(
            meta_ms + sum(part.latency_ms for part in parts),
            sum(part.batch_ms for part in parts),
            sum(part.bytes for part in parts),
        )

    def price(self, member: Member) -> float:
        """Return the part of the loss that one more fit must take off, for its time and size."""
        if is_pretrained(member):  # whoever asks for one has accepted its cost
            return 0.0
        footprint = self.of_fit(member)
        price = self.policy.price_of_megabyte * footprint.bytes / 2**20
        if self.costs.measures:  # otherwise times have no say, so that the search repeats
            price += self.policy.price_of_batch_ms * footprint.batch_ms
        return price / self.effort

    def objection(self, footprint: Footprint) -> str | None:
        """Say which cap a model with this footprint would come too close to, if any."""
        headroom = self.policy.headroom
        if self.max_latency and footprint.latency_ms > headroom * 1_000 * self.max_latency:
            return f"one row would take about {footprint.latency_ms:.2g} ms"
        # The base is measured, so only the members' bytes need headroom.
        fixed = self.base.bytes
        if self.max_size and fixed + (footprint.bytes - fixed) / headroom > self.max_size:
            return f"the model would take about {footprint.bytes / 1e6:.2g} MB"
        return None

    def trim(
        self, candidate: Candidate, share: Callable[[Member], float], keep: Member | None = None
    ) -> Candidate:
        """Drop the members that give least for their part of a cap, until the rest are under it."""

        def worth(member: Member) -> float:
            footprint, part = self.of_fit(member), 1e-9
            if self.max_latency:
                part = max(part, footprint.latency_ms / 1_000 / self.max_latency)
            if self.max_size:
                part = max(part, footprint.bytes / self.max_size)
            return share(member) / (part * fewest_fits(member))

        while len(candidate.members) > 1 and self.objection(self.of(candidate)):
            least = min((member for member in candidate.members if member != keep), key=worth)
            others = tuple(member for member in candidate.members if member != least)
            candidate = replace(candidate, members=others)
        return candidate


def fewest_seeds(candidate: Candidate) -> Seeds:
    return {member.name: fewest_fits(member) for member in candidate.members}
