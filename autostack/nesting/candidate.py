"""What one trial scores, as plain data."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any


def digest(value: Any) -> str:
    """Compute a short hash of JSON-like data, which is the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Member:
    """A learner with fixed hyperparameters, and the recipe that makes its features."""

    name: str  # the slot's name, with a suffix unless this is its starting member
    slot: str
    learner: str  # a built-in learner, or the import path of an estimator
    params: dict[str, Any] = field(default_factory=dict)  # the learner's own
    recipe: dict[str, Any] = field(default_factory=dict)  # the switches that are set

    @cached_property
    def key(self) -> str:
        """Return a hash that members share only if they make the same predictions."""
        return digest([self.learner, self.params, self.recipe])


@dataclass(frozen=True)
class Candidate:
    """A whole stack, unfitted."""

    members: tuple[Member, ...]
    meta_learner: str
    meta_params: dict[str, Any] = field(default_factory=dict)
    use_probas: bool = True  # always true for regression, where it does not apply
    passthrough: bool = False

    @property
    def key(self) -> str:
        """Return a hash that ignores the order and the names of the members."""
        members = sorted(member.key for member in self.members)
        return digest({**self.to_dict(), "members": members})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Candidate":
        return cls(**{**data, "members": tuple(Member(**member) for member in data["members"])})
