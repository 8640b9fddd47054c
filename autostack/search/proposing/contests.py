"""What the sampler learns from.

A stack's score mostly reflects the members that were there already, so it says little about one
new member's hyperparameters. Each choice is therefore judged in a *contest* with choices of its
own kind: a slot's settings against those of its learner's other members, a meta-learner's against
its other settings, and a stack's structure against the leader of its moment.
"""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from autostack.errors import AutostackError, did_you_mean
from autostack.search.policy import Policy
from autostack.search.proposing.parameters import Dimension
from autostack.search.proposing.study import quiet_study

SAMPLERS = ("tpe", "random")


class Samplers:
    """A sampler remembers its study, so each contest gets one of its own."""

    def __init__(self, chosen: str | BaseSampler | None, seed: int, policy: Policy) -> None:
        self._chosen, self._seed, self._policy = chosen or SAMPLERS[0], seed, policy
        if not isinstance(chosen, BaseSampler) and self._chosen not in SAMPLERS:
            raise AutostackError(f"Unknown sampler {chosen!r}. {did_you_mean(chosen, SAMPLERS)}")
        self._unused = copy.deepcopy(chosen)
        self.first, self._given = self._new(0), 0

    def next(self) -> BaseSampler:
        self._given += 1
        return self.first if self._given == 1 else self._new(self._given)

    def _new(self, number: int) -> BaseSampler:
        if isinstance(self._chosen, BaseSampler):
            return copy.deepcopy(self._unused) if number else self._chosen  # type: ignore[return-value]
        seed = (self._seed + 7_919 * number) % 2**32
        if self._chosen == "random":
            return RandomSampler(seed)
        openers = self._policy.sampler_openers
        return TPESampler(seed=seed, n_startup_trials=openers, multivariate=False)


class Contest:
    """Settings of a few dimensions, each with a loss, from which a sampler draws the next."""

    def __init__(
        self, dimensions: Mapping[str, Dimension], sampler: BaseSampler, uniform: RandomSampler
    ) -> None:
        self.dimensions, self._sampler, self._uniform = dimensions, sampler, uniform
        self._study = quiet_study(sampler)
        self._drawn: optuna.Trial | None = None
        self._entered: dict[str, optuna.Trial] = {}

    def draw(
        self, names: Collection[str], kept: Mapping[str, Any] | None = None, uniform: bool = False
    ) -> dict[str, Any]:
        """Values for these names, beside those that are kept. It lapses unless it is entered."""
        if self._drawn is not None:
            self._study.tell(self._drawn, state=TrialState.FAIL)
        fixed = self._encoded({k: v for k, v in (kept or {}).items() if k not in names})
        if fixed:
            self._study.enqueue_trial(fixed)
        self._study.sampler = self._uniform if uniform else self._sampler
        self._drawn = self._study.ask(self._distributions([*fixed, *names]))
        return {name: self.dimensions[name].decode(self._drawn.params[name]) for name in names}

    def enter(self, key: str) -> None:
        """The last draw is being tried, and `judge` will be given this key."""
        if self._drawn is not None:
            self._entered[key], self._drawn = self._drawn, None

    def judge(self, values: Mapping[str, Any], loss: float, key: str = "") -> None:
        if key in self._entered:
            self._study.tell(self._entered.pop(key), loss)
        elif params := self._encoded(values):
            spans = self._distributions(params)
            self._study.add_trial(create_trial(params=params, distributions=spans, value=loss))

    def _encoded(self, values: Mapping[str, Any]) -> dict[str, Any]:
        known = (name for name in values if name in self.dimensions)
        return {name: self.dimensions[name].encode(values[name]) for name in known}

    def _distributions(self, names: Collection[str]) -> dict[str, Any]:
        return {name: self.dimensions[name].distribution for name in names}
