"""A search space, written as the parameters of an Optuna study.

==============================  ===============================================================
``kind``                        What the trial does; see `autostack.search.sampler`.
``slot``                        The slot of the trial's new member, if it has one.
``SLOT.NAME``                   A hyperparameter or recipe switch of that member.
``include.SLOT``                Whether the slot's members are in the stack.
``meta_learner``                The meta-learner, by its name in the space.
``meta.META_LEARNER.NAME``      One of its hyperparameters.
``use_probas``                  Whether it reads probabilities or labels.
``passthrough``                 Whether it also reads the original features.
==============================  ===============================================================

The space is conditional: a trial has only the parameters that apply to it.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from autostack.nesting.candidate import Candidate, Member
from autostack.search.records import KINDS, Trial
from autostack.space.schema import Bounds, Space, settings_of

Params = dict[str, Any]  # by name, with the values as Optuna holds them


class NumberRange:
    """An interval of the search space."""

    def __init__(self, bounds: Bounds) -> None:
        low, high = bounds.low, bounds.high
        self.distribution: IntDistribution | FloatDistribution
        if isinstance(low, int) and isinstance(high, int):
            self.distribution = IntDistribution(low, high, log=bounds.log)
        else:
            self.distribution = FloatDistribution(low, high, log=bounds.log)

    def contains(self, value: Any) -> bool:
        if isinstance(self.distribution, IntDistribution) and not isinstance(value, int):
            return False
        is_number = isinstance(value, int | float)
        return is_number and self.distribution.low <= value <= self.distribution.high

    def encode(self, value: Any) -> Any:
        return value

    def decode(self, param: Any) -> Any:
        """Round a draw to four digits, which keeps the records readable."""
        if isinstance(param, int):
            return param
        low, high = self.distribution.low, self.distribution.high
        rounded = float(f"{param:.4g}")
        if abs(rounded - param) > (high - low) / 1_000:  # a narrow range, such as 0.999 to 1
            return param
        return min(max(rounded, low), high)


class ChoiceRange:
    """A list of choices in the search space.

    Optuna's choices must be scalars that compare unequal. Lists are no scalars, and 1 equals 1.0,
    so a range that has such values is given to Optuna as JSON texts.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)
        choices = self.values
        are_scalars = all(isinstance(value, str | int | float | None) for value in choices)
        if not are_scalars or len(set(choices)) < len(choices):
            choices = [json.dumps(value) for value in choices]
        self.distribution = CategoricalDistribution(choices)

    def contains(self, value: Any) -> bool:
        return value in self.values

    def encode(self, value: Any) -> Any:
        for known, choice in zip(self.values, self.distribution.choices, strict=True):
            if known == value and type(known) is type(value):
                return choice
        return self.distribution.choices[self.values.index(value)]

    def decode(self, param: Any) -> Any:
        return self.values[self.distribution.choices.index(param)]


class Parameters:
    """The study's parameters by name, and the translation between them and settings."""

    def __init__(self, space: Space, classification: bool) -> None:
        self.space = space
        stack: dict[str, Any] = {f"include.{slot}": [False, True] for slot in space.slots}
        stack["meta_learner"] = list(space.meta_learners)
        stack["passthrough"] = space.passthrough
        if classification:
            stack["use_probas"] = space.use_probas
        self.stack_names = list(stack)

        self.ranges: dict[str, NumberRange | ChoiceRange] = {}
        for name, choices in {"kind": KINDS, "slot": space.slots, **stack}.items():
            self.ranges[name] = ChoiceRange(choices)
        meta_learners = {f"meta.{name}": entry for name, entry in space.meta_learners.items()}
        self._entries = {**space.slots, **meta_learners}
        for prefix, entry in self._entries.items():
            for name, span in entry.ranges.items():
                if isinstance(span, Bounds):
                    self.ranges[f"{prefix}.{name}"] = NumberRange(span)
                else:
                    self.ranges[f"{prefix}.{name}"] = ChoiceRange(span)

    def names_under(self, prefix: str) -> list[str]:
        """List the parameters of a slot, or of ``meta.META_LEARNER``."""
        return [f"{prefix}.{name}" for name in self._entries[prefix].ranges]

    def distributions(self, names: Iterable[str]) -> dict[str, BaseDistribution]:
        return {name: self.ranges[name].distribution for name in names}

    def encode(self, prefix: str, settings: Mapping[str, Any]) -> Params:
        """Turn settings into parameters, leaving out those that their ranges do not contain."""
        params = {}
        for name, value in settings.items():
            span = self.ranges.get(f"{prefix}.{name}")
            if span is not None and span.contains(value):
                params[f"{prefix}.{name}"] = span.encode(value)
        return params

    def decode(self, prefix: str, params: Params) -> dict[str, Any]:
        """Extract the settings of a slot, or of ``meta.META_LEARNER``, from parameters."""
        return {
            name.removeprefix(f"{prefix}."): self.ranges[name].decode(params[name])
            for name in self.names_under(prefix)
            if name in params
        }

    def of_member(self, member: Member) -> Params:
        """Describe a member by its slot and its hyperparameters."""
        settings = settings_of(member, self.space.slots[member.slot])
        return {"slot": member.slot} | self.encode(member.slot, settings)

    def including(self, members: Iterable[Member]) -> Params:
        """Set the include flag of each slot that has one of these members, and of no other."""
        included = {member.slot for member in members}
        return {f"include.{slot}": slot in included for slot in self.space.slots}

    def of_stack(self, candidate: Candidate) -> Params:
        """Describe a candidate by its include flags and its meta-learner."""
        params = self.including(candidate.members)
        name = self._meta_learner_name(candidate)
        if name is None:
            return params
        params["meta_learner"] = name
        for flag in ("use_probas", "passthrough"):
            if flag in self.ranges and self.ranges[flag].contains(getattr(candidate, flag)):
                params[flag] = getattr(candidate, flag)
        return params | self.encode(f"meta.{name}", candidate.meta_params)

    def of_trial(self, trial: Trial) -> Params:
        """Describe a stored trial, for a study that is rebuilt from its record."""
        params = {"kind": trial.kind} | self.of_stack(trial.candidate)
        if trial.member is not None and trial.member.slot in self.space.slots:
            params |= self.of_member(trial.member)
        return params

    def _meta_learner_name(self, candidate: Candidate) -> str | None:
        """Find the entry that a meta-learner came from; several can name the same learner."""

        def agreement(name: str) -> int:
            start = self.space.meta_learners[name].start
            return sum(candidate.meta_params.get(key) == value for key, value in start.items())

        entries = self.space.meta_learners.items()
        names = [name for name, entry in entries if entry.learner == candidate.meta_learner]
        return max(names, key=agreement, default=None)
