"""The fitted members that are worth offering to a meta-learner."""

from collections.abc import Collection

from autostack.nesting.candidate import Member
from autostack.nesting.library import Library
from autostack.search.records import Trial


class Pool:
    """Each slot's best member, and its next best as long as they have a share."""

    def __init__(self, slots: list[str], library: Library, per_slot: int) -> None:
        self._slots, self._library, self._per_slot = slots, library, per_slot
        self._members: dict[str, Member] = {}  # by key, like the shares
        self._shares: dict[str, float] = {}

    def update(self, trial: Trial) -> None:
        """Take the shares of a trial that put a new member beside the others."""
        for member in trial.candidate.members:
            self._members[member.key] = member
            self._shares[member.key] = trial.weights[member.name]
        self._members = {member.key: member for member in self.members()}
        self._shares = {key: self._shares[key] for key in self._members}

    def share(self, member: Member) -> float:
        return self._shares.get(member.key, 0.0)

    def of_slot(self, slot: str) -> list[Member]:
        """Best first."""
        own = [member for member in self._members.values() if member.slot == slot]
        own.sort(key=lambda member: (-self.share(member), self._library[member].loss))
        return own[:1] + [member for member in own[1 : self._per_slot] if self.share(member)]

    def members(self, slots: Collection[str] | None = None) -> list[Member]:
        """Those of all slots, or of these."""
        wanted = (slot for slot in self._slots if slots is None or slot in slots)
        return [member for slot in wanted for member in self.of_slot(slot)]
