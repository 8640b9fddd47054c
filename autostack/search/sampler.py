"""The study's sampler, which decides what each trial tries.

Dozens of include flags would drown the effect of one hyperparameter, so a trial changes few things
and fits at most one new member. The sampler first chooses the ``kind`` of the trial:

``start``
    Fits a slot's starting member, and scores it beside all that are fitted. These come first, in
    the order of their expected gain for their cost. An earlier search's members, if the search
    starts from one, come before all else.
``grow``
    Retunes one slot, and scores the new member beside all that have a share.
``refine``
    Fits a member that has earned a share again, with more effort: a booster with smaller steps, a
    wider network, a larger forest. Cheap trials choose, and these deliver. The longer the time
    limit, the more of them it affords.
``recombine``
    Scores the leader with other include flags or another meta-learner. It fits no member.
``single``, ``average``
    Score the baselines: the best member alone, and the plain average of those with a share.

The values themselves come from TPE or the user's sampler; see `autostack.search.draws`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from autostack.learners import get_learner
from autostack.model.meta_learners import UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.search.candidates import Candidates
from autostack.search.costs import is_pretrained
from autostack.search.draws import STACK, Draws
from autostack.search.parameters import Params
from autostack.search.records import Trial
from autostack.search.schedule import Schedule

Affords = Callable[[Member], bool]

RETUNE_ATTEMPTS = 8  # draws, before no slot is taken to have a new member that fits the time
RECOMBINE_ATTEMPTS = 32  # the same for stacks, where a small space has few left to find
FAILURES_TO_GIVE_UP = 20  # trials without one score


class StackSampler(optuna.samplers.BaseSampler):
    """Samples whole stacks: which members, their hyperparameters, and the meta-learner.

    Optuna cannot take back a trial that was asked for, and there may be nothing left that is both
    new and quick enough. So the loop calls `next_search_space` first, and asks only if it gets one.
    """

    def __init__(self, candidates: Candidates, draws: Draws, schedule: Schedule, seed: int) -> None:
        self.candidates = candidates
        self.schedule = schedule
        self.state = candidates.state
        self.space = candidates.space
        self.policy = candidates.state.policy
        self.parameters = candidates.parameters
        self.pool = candidates.pool
        self.draws = draws
        self.is_exhausted = False  # whether the last look for a new recombination found none
        self._rng = np.random.default_rng(seed)
        self._next: Params = {}
        self._tried_members: dict[str, Member] = {}
        self._tried_stacks: set[str] = set()
        self._has_averaged = False
        self._has_tried_earlier_stack = False
        self._fruitless_moment: tuple[int, ...] | None = None  # when a draw last found nothing

    def next_search_space(self, study: optuna.Study) -> dict[str, BaseDistribution] | None:
        """Draw the next trial, and return its distributions, or None if there is none to make."""
        # Draws are not free, and what found nothing a moment ago would find nothing now.
        moment = len(self.state.trials), self.schedule.begun, int(50 * self.schedule.progress())
        if self.schedule.begun >= self.schedule.trials or moment == self._fruitless_moment:
            return None
        params = self._start_warm()
        if params is None:
            params = self._open(study) if self.state.leader is None else self._improve(study)
        if params is None:
            self._fruitless_moment = moment
            return None
        self._next = params
        return self.parameters.distributions(params)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self.parameters.distributions(self._next)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        params, self._next = self._next, {}
        return params

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        """Choose the stack for a new member, once that is fitted, from what is known by then."""
        if "slot" not in trial.params:  # a trial of the user's own, after the search
            return self.draws.sampler.sample_independent(
                study, trial, param_name, param_distribution
            )
        if not param_name.startswith("include."):
            return param_distribution.choices[0]  # the space lists its default first
        slot = param_name.removeprefix("include.")
        members = self.pool.of_slot(slot)
        if trial.params["kind"] != "start":
            members = [member for member in members if self.pool.share(member)]
        return bool(members) or slot == trial.params["slot"]

    def observe(self, trial: Trial) -> None:
        """Note what an ended trial tried, and let the pool take in its new member."""
        if trial.abandoned:  # a resumed search may try it again
            return
        self._tried_stacks.add(trial.candidate.key)
        self._tried_members |= {member.key: member for member in trial.candidate.members}
        self._has_averaged |= trial.kind == "average"
        if trial.new_member and trial.weights:
            self.pool.update(self.state, trial.candidate, trial.weights)

    def release(self) -> None:
        """Let go of the running search, so that the study can be kept and pickled without it."""
        del self.candidates, self.schedule, self.state, self.space

    def _start_warm(self) -> Params | None:
        """Choose an earlier search's next member, by its share for its cost, and then its stack."""
        warm, costs = self.state.warm_start, self.state.costs
        if warm is None:
            return None
        starts = self.space.starts.values()
        members = [member for member in starts if member.slot in warm.shares]
        members.sort(key=lambda m: -warm.shares[m.slot] / math.sqrt(costs.of_member(m)))
        # A pretrained member was sized for the whole time, and would not fit in what others leave.
        members = [*filter(is_pretrained, starts), *members]
        start = self._first_affordable(members, self.schedule.affords)
        is_fitting = any(trial.member in members for trial in self.state.running)
        if start is not None or is_fitting or self._has_tried_earlier_stack:
            return start
        self._has_tried_earlier_stack = True
        params = {"kind": "recombine"} | self.parameters.of_stack(Candidate.from_dict(warm.stack))
        params |= self.parameters.including(self.pool.members_with_a_share())
        return params if "meta_learner" in params and self._claim_stack(params) else None

    def _open(self, study: optuna.Study) -> Params | None:
        """Choose a trial while none has a score. Even a member that seems too slow may be tried."""
        start = self._start(self.schedule.affords)
        if start is not None or len(self.state.trials) >= FAILURES_TO_GIVE_UP:
            return start
        if not self.state.running:
            return self._start(lambda _: True) or self._grow(study, lambda _: True)
        if self.schedule.has_idle_workers():
            return self._grow(study, self.schedule.affords)
        return None

    def _improve(self, study: optuna.Study) -> Params | None:
        """Choose a trial once there is a leader: the first of these that has something new."""
        schedule, policy = self.schedule, self.policy
        can_recombine = schedule.affords_recombining()
        params = None
        if can_recombine and schedule.progress() >= policy.starts_part:
            params = self._baseline()
        if params is None and schedule.progress() >= policy.refining_part:
            params = self._refine()
        if params is None and schedule.begun < policy.starts_part * schedule.trials:
            params = self._start(schedule.affords)
        if params is None and can_recombine:
            params = self._baseline()
        if params is not None:
            return params
        if not can_recombine:
            params = self._grow(study, schedule.affords)
        elif self._rng.random() < policy.grow_probability:
            params = self._grow(study, schedule.affords) or self._recombine(study)
        else:
            params = self._recombine(study) or self._grow(study, schedule.affords)
        return params or self._refine()

    def _start(self, affords: Affords) -> Params | None:
        """Choose the most promising starting member that is still untried."""
        untried = [m for m in self.space.starts.values() if m.key not in self._tried_members]
        untried.sort(key=self._promise_of_start, reverse=True)
        return self._first_affordable(untried, affords)

    def _first_affordable(self, starts: Iterable[Member], affords: Affords) -> Params | None:
        """Choose the first of these starting members that is untried and fits the time."""
        for member in starts:
            if member.key not in self._tried_members and affords(member):
                self._tried_members[member.key] = member
                return {"kind": "start"} | self.parameters.of_member(member)
        return None

    def _promise_of_start(self, member: Member) -> float:
        """Weigh a slot's gain against its cost, favouring a family that is untried or useful."""
        warm = self.state.warm_start
        if warm and any(
            warm.stems.get(m.slot) == member.slot for m in self._tried_members.values()
        ):
            return 0.0  # an earlier search's member of this slot is much the same, or better
        family = get_learner(member.learner).family
        kin = [m for m in self._tried_members.values() if get_learner(m.learner).family == family]
        promise = self.space.slots[member.slot].gain
        if kin:
            running = [trial.member for trial in self.state.running]
            share = sum(self.pool.share(other) for other in kin)
            if all(other in running for other in kin):
                share = self.policy.awaited_share
            promise *= (self.policy.idle_share + share) / math.sqrt(1 + len(kin))
        return promise / math.sqrt(self.state.costs.of_member(member))

    def _refine(self) -> Params | None:
        """Choose the slot with the largest share whose best member can still be refined."""
        if not self.space.usable.refine:
            return None
        for slot in sorted(self.space.slots, key=self.pool.share_of_slot, reverse=True):
            if self.pool.share_of_slot(slot) < self.policy.share_to_refine:
                return None
            params = {"kind": "refine", "slot": slot}
            member = self.candidates.member(params)
            assert member is not None
            if member.key not in self._tried_members and self.schedule.affords_refining(member):
                self._tried_members[member.key] = member
                return params
        return None

    def _grow(self, study: optuna.Study, affords: Affords) -> Params | None:
        """Retune a slot, chosen by its share for its cost, or else begin one that is untried."""
        slots = [name for name, slot in self.space.slots.items() if slot.ranges]
        promise = np.array([self._promise_of_slot(slot) for slot in slots])
        repeats = 0
        for _ in range(RETUNE_ATTEMPTS if slots else 0):
            index = self._rng.choice(len(slots), p=promise / promise.sum())
            # A sampler that has settled repeats itself, and then random draws take over.
            params = self._retune(study, slots[index], uniform=repeats > 4)
            member = self.candidates.member(params)
            assert member is not None
            if member.key in self._tried_members:
                repeats += 1
            elif affords(member):
                self._tried_members[member.key] = member
                return params
            promise[index] /= 3  # the other slots get their turn
        return self._start(affords)

    def _promise_of_slot(self, slot: str) -> float:
        # A slot without a share may yet earn one.
        share = self.pool.share_of_slot(slot) + 0.01 * self.space.slots[slot].gain
        return share / math.sqrt(self.state.costs.of_member(self.space.starts[slot]))

    def _retune(self, study: optuna.Study, slot: str, uniform: bool) -> Params:
        """Draw some of a slot's hyperparameters again, and keep the rest from its best member."""
        best = next(iter(self.pool.of_slot(slot)), self.space.starts[slot])
        names = self.parameters.names_under(slot)
        redrawn = [name for name in names if self._rng.random() < self.policy.redraw_probability]
        if not redrawn:
            redrawn = [names[self._rng.integers(len(names))]]
        drawn = self.draws.draw(study, slot, redrawn, uniform)
        return {"kind": "grow"} | self.parameters.of_member(best) | drawn

    def _baseline(self) -> Params | None:
        """Choose an untried stack that needs no draw."""
        return next((params for params in self._baselines() if self._claim_stack(params)), None)

    def _baselines(self) -> Iterator[Params]:
        assert self.state.leader is not None
        single = self.state.library.best_single(self.state.problem.metric).member
        yield {"kind": "single"} | self.parameters.including([single])
        useful = self.pool.members_with_a_share()
        flags = self.parameters.including(useful)
        if "average" in self.space.meta_learners and len(useful) > 1 and not self._has_averaged:
            yield {"kind": "average", "meta_learner": "average"} | flags
        # New members are scored under the default meta-learner, so a leader that has another one
        # lags behind until it is given them.
        leading = self.state.leader.candidate
        if leading.meta_learner not in (UNTOUCHED, self._default_meta_learner):
            yield {"kind": "recombine"} | self.parameters.of_stack(leading) | flags

    def _recombine(self, study: optuna.Study) -> Params | None:
        """Choose a new stack near the leader. After a repeat, draws are uniform and ever wider."""
        for attempt in range(RECOMBINE_ATTEMPTS):
            params = self._vary_leader(study, width=1 + attempt // 4, uniform=attempt > 0)
            self.is_exhausted = not self._claim_stack(params)
            if not self.is_exhausted:
                return params
        return None

    def _vary_leader(self, study: optuna.Study, width: int, uniform: bool) -> Params:
        """Draw a few of the leader's include flags again, and perhaps its meta-learner."""
        leader = self.state.leader
        assert leader is not None
        used = [member for member in leader.candidate.members if leader.weights[member.name]]
        params = self.parameters.of_stack(leader.candidate) | self.parameters.including(used)
        keeps_meta_learner = (
            "meta_learner" in params and self._rng.random() > self.policy.meta_learner_probability
        )
        fitted = [f"include.{slot}" for slot in self.space.slots if self.pool.of_slot(slot)]
        n_flags = 3 * width if keeps_meta_learner else width
        params |= self.draws.draw(
            study, STACK, self._rng.permutation(fitted)[:n_flags].tolist(), uniform
        )
        if not keeps_meta_learner:
            flags = {name: flag for name, flag in params.items() if name.startswith("include.")}
            params = flags | self._draw_meta_learner(study, uniform)
        return {"kind": "recombine"} | params

    def _draw_meta_learner(self, study: optuna.Study, uniform: bool) -> Params:
        # A sampler soon settles on one meta-learner, though the best changes as members arrive.
        uniform = uniform or self._rng.random() < self.policy.uniform_meta_learner_probability
        names = [name for name in self.parameters.stack_names if not name.startswith("include.")]
        params = self.draws.draw(study, STACK, names, uniform)
        name = params["meta_learner"]
        if not get_meta_learner(self.space.meta_learners[name].learner).reads_features:
            del params["passthrough"]
        group = f"meta.{name}"
        return params | self.draws.draw(study, group, self.parameters.names_under(group), uniform)

    def _claim_stack(self, params: Params) -> bool:
        """Mark a stack as tried, and tell whether it is new and there is time to score it."""
        candidate = self.candidates.stack(params)
        if not candidate.members or candidate.key in self._tried_stacks:
            return False
        if self._is_flexible(candidate) and not self.schedule.affords_flexible_meta_learner():
            return False
        self._tried_stacks.add(candidate.key)
        self._has_averaged |= params["kind"] == "average"
        return True

    def _is_flexible(self, candidate: Candidate) -> bool:
        """Tell whether a stack's meta-learner is more flexible, and slower, than the default."""
        default = get_meta_learner(self._default_meta_learner)
        return get_meta_learner(candidate.meta_learner).flexibility > default.flexibility

    @property
    def _default_meta_learner(self) -> str:
        return next(iter(self.space.meta_learners.values())).learner
