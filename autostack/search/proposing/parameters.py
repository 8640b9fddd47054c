"""A search space as Optuna's flat parameters.

include.<slot>   <slot>.<hyperparameter>   use_probas   passthrough
meta_learner     meta.<meta-learner>.<hyperparameter>
"""

import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from autostack.nesting.candidate import Candidate, Member
from autostack.search.records import Trial
from autostack.space.schema import Bounds, Entry, Space, settings_of


class Dimension:
    """One range of the space, with its values as Optuna takes them."""

    def __init__(self, span: Bounds | list[Any]) -> None:
        self.span = span
        self.distribution: BaseDistribution
        if not isinstance(span, Bounds):
            # Optuna's choices are scalars that differ. Lists are not, and 1 equals 1.0.
            plain = all(isinstance(choice, str | int | float | None) for choice in span)
            distinct = plain and len(set(span)) == len(span)
            self._choices = span if distinct else [json.dumps(choice) for choice in span]
            self.distribution = CategoricalDistribution(self._choices)
        elif isinstance(span.low, int) and isinstance(span.high, int):
            self.distribution = IntDistribution(span.low, span.high, log=span.log)
        else:
            self.distribution = FloatDistribution(span.low, span.high, log=span.log)

    def holds(self, value: Any) -> bool:
        if not isinstance(self.span, Bounds):
            return value in self.span
        kind = int if isinstance(self.distribution, IntDistribution) else int | float
        return isinstance(value, kind) and self.span.low <= value <= self.span.high

    def encode(self, value: Any) -> Any:
        if isinstance(self.span, Bounds):
            return value
        equal = [at for at, choice in enumerate(self.span) if choice == value]
        return self._choices[min(equal, key=lambda at: type(self.span[at]) is not type(value))]  # type: ignore[index]

    def decode(self, drawn: Any) -> Any:
        if not isinstance(self.span, Bounds):
            return self.span[self._choices.index(drawn)]
        # Three digits are as fine as a hyperparameter matters, and keep the records readable.
        rounded = drawn if isinstance(drawn, int) else float(f"{drawn:.3g}")
        return min(max(rounded, self.span.low), self.span.high)


class Parameters:
    """The space's dimensions by name, and candidates as values of them."""

    def __init__(self, space: Space, classification: bool) -> None:
        self.space = space
        ranges: dict[str, Any] = {f"include.{name}": [False, True] for name in space.slots}
        ranges |= {"meta_learner": list(space.meta_learners), "passthrough": space.passthrough}
        if classification:
            ranges["use_probas"] = space.use_probas
        self.of_structure = list(ranges)
        entries = {**space.slots, **{f"meta.{k}": v for k, v in space.meta_learners.items()}}
        for prefix, entry in entries.items():
            ranges |= {f"{prefix}.{name}": span for name, span in entry.ranges.items()}
        self.dimensions = {name: Dimension(span) for name, span in ranges.items()}

    def of_member(self, member: Member, slot: str | None = None) -> dict[str, Any]:
        """Its settings that its own slot, or another of its learner, could have drawn."""
        entry = self.space.slots[slot := slot or member.slot]
        return self._drawable(slot, entry, settings_of(member, entry))

    def of_top(self, candidate: Candidate) -> dict[str, Any]:
        """Which slots are in, and everything above them."""
        included = {member.slot for member in candidate.members}
        values: dict[str, Any] = {f"include.{name}": name in included for name in self.space.slots}
        flags = {"use_probas": candidate.use_probas, "passthrough": candidate.passthrough}
        values |= {
            name: flag
            for name, flag in flags.items()
            if name in self.dimensions and self.dimensions[name].holds(flag)
        }
        if name := self.meta_name(candidate):
            entry = self.space.meta_learners[name]
            values |= self._drawable(f"meta.{name}", entry, candidate.meta_params)
            values["meta_learner"] = name
        return values

    def of_trial(self, trial: Trial) -> dict[str, Any]:
        """Each slot speaks through the trial's new member, or else through its weightiest."""

        def precedence(member: Member) -> tuple[bool, float]:
            return member.name == trial.new_member, trial.weights.get(member.name, 0)

        speakers = {m.slot: m for m in sorted(trial.candidate.members, key=precedence)}
        values = self.of_top(trial.candidate)
        for slot in speakers.keys() & self.space.slots.keys():
            values |= self.of_member(speakers[slot])
        return values

    def meta_name(self, candidate: Candidate) -> str | None:
        """The entry that the candidate's meta-learner came from; several may share a learner."""

        def agreement(name: str) -> int:
            start = self.space.meta_learners[name].start
            return sum(candidate.meta_params.get(key) == value for key, value in start.items())

        entries = self.space.meta_learners.items()
        own = (name for name, entry in entries if entry.learner == candidate.meta_learner)
        return max(own, key=agreement, default=None)

    def _drawable(self, prefix: str, entry: Entry, values: Mapping[str, Any]) -> dict[str, Any]:
        named = ((f"{prefix}.{name}", values[name]) for name in entry.ranges if name in values)
        return {name: value for name, value in named if self.dimensions[name].holds(value)}
