"""Drawing values with an ordinary Optuna sampler, which judges each among its peers.

A stack's score mostly reflects the members that were there already, so it says little about one
new member's hyperparameters. TPE, given the study as it is, would learn that late trials are good.
The sampler that draws the values is therefore shown only the *peers* of what it draws, each with
a loss that suits the comparison:

- For a slot's hyperparameters, the peers are the trials that fitted a member of the same learner.
  Their loss is that member's own, less a credit for what it took off the stack's.
- For include flags and meta-learners, the peers are the recombinations. Their loss is the change
  from the leader of their moment.

Optuna's Hyperband pruner shows a sampler one bracket of a study in much the same way.

Any Optuna sampler may draw the values, except the grid, brute-force and genetic ones. Those plan a
whole study, and are refused before the first fit. A sampler needs many draws of one slot to learn
anything, so in a short search random draws do about as well as TPE.
"""

import copy
import math
import warnings
from collections.abc import Container, Iterator
from typing import Any

import optuna
from optuna import samplers
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from autostack.errors import AutostackError
from autostack.search.parameters import Parameters, Params
from autostack.search.study import ended_trials, quiet_optuna

STACK = "the stack"  # the group of the include flags, `meta_learner`, `use_probas`, `passthrough`
STARTUP_TRIALS = 6  # a slot gets few retunes, so TPE has to trust few peers
# The part of the peers that TPE models as good. Its usual tenth would be one or two of a slot's
# few, and it would go on drawing far from them.
GOOD_PART = 0.3
WORST_LOSS = 1e6  # of a member that failed, or was too weak or too slow to finish
GAIN_WEIGHT = 10.0  # 1% off the stack's loss counts like 10% off the member's own
LARGEST_CREDITED_GAIN = 0.005  # the first members gain most, merely by being first
# These plan a whole study ahead, by its grid or its generations.
WHOLE_STUDY_SAMPLERS = samplers.GridSampler, samplers.BruteForceSampler, samplers.BaseGASampler
REHEARSED_TRIALS = 12  # Optuna's samplers draw their first ten at random


def value_sampler(chosen: str | samplers.BaseSampler, seed: int) -> samplers.BaseSampler:
    """Return the sampler that the user chose, or refuse one that cannot draw inside the study."""
    if chosen == "tpe":
        return _tpe(seed)
    if chosen == "random":
        return samplers.RandomSampler(seed)
    if not isinstance(chosen, samplers.BaseSampler):
        raise AutostackError(f"sampler must be tpe, random or an Optuna sampler, not {chosen!r}.")
    name = type(chosen).__name__
    if isinstance(chosen, WHOLE_STUDY_SAMPLERS):
        raise AutostackError(
            f"{name} plans a whole study ahead, but here each trial draws for one slot or one "
            "stack. Use a sampler such as TPESampler, RandomSampler or QMCSampler."
        )
    try:
        _rehearse(copy.deepcopy(chosen))
    except Exception as error:
        raise AutostackError(f"{name} failed on a study of two numbers: {error}") from error
    return chosen


def _tpe(seed: int) -> samplers.TPESampler:
    # Optuna keeps `gamma` until its version 6, and has nothing in its place.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return samplers.TPESampler(
            seed=seed, n_startup_trials=STARTUP_TRIALS, gamma=_count_good, multivariate=False
        )


def _count_good(n_peers: int) -> int:
    return math.ceil(GOOD_PART * n_peers)


def _rehearse(sampler: samplers.BaseSampler) -> None:
    """Run a toy study. Some samplers import a missing package only after their first trials."""
    with quiet_optuna():
        study = optuna.create_study(sampler=sampler)
    for _ in range(REHEARSED_TRIALS):
        trial = study.ask()
        study.tell(trial, trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1))


class Draws:
    """Draws values for one group of parameters at a time.

    A group is a slot's hyperparameters, a meta-learner's (``meta.NAME``), or `STACK`.
    """

    def __init__(
        self, sampler: samplers.BaseSampler, parameters: Parameters, storage: BaseStorage, seed: int
    ) -> None:
        self.sampler = sampler
        self.parameters = parameters
        self._storage = storage
        self._uniform = samplers.RandomSampler(seed)
        # A sampler that draws jointly remembers its search space, so each group needs a copy.
        self._unused = copy.deepcopy(sampler)
        self._joint: dict[str, samplers.BaseSampler] = {}
        # CMA-ES and its like keep their state on the trials. It is filed by group and trial.
        self._system_attrs: dict[tuple[str, int], dict[str, Any]] = {}

    def draw(self, study: optuna.Study, group: str, names: list[str], uniform: bool) -> Params:
        """Draw these parameters of a group for the study's next trial."""
        trial = create_trial(state=TrialState.RUNNING)
        trial.number = len(study.get_trials(deepcopy=False))
        sampler = self._uniform if uniform else self.sampler
        drawn = {}
        if not uniform:
            study = self._view(study, group, trial)
            drawn = self._draw_jointly(study, group, trial)
        params = {}
        for name, distribution in self.parameters.distributions(names).items():
            if name not in drawn:
                drawn[name] = sampler.sample_independent(study, trial, name, distribution)
            span = self.parameters.ranges[name]
            params[name] = span.encode(span.decode(drawn[name]))
        return params

    def _draw_jointly(self, view: optuna.Study, group: str, trial: FrozenTrial) -> Params:
        if group not in self._joint:
            self._joint[group] = copy.deepcopy(self._unused)
        self._system_attrs[group, trial.number] = trial.system_attrs
        sampler = self._joint[group]
        sampler.before_trial(view, trial)
        search_space = sampler.infer_relative_search_space(view, trial)
        return dict(sampler.sample_relative(view, trial, search_space))

    def _view(self, study: optuna.Study, group: str, trial: FrozenTrial) -> optuna.Study:
        """Open the study so that it shows only the group's peers, and minimises their losses."""
        if group in self.parameters.space.slots:
            judged = self._member_peers(study, group)
        else:
            judged = self._stack_peers(study, group)
        peers = []
        for ended, params, loss in judged:
            if params:
                peer = copy.copy(ended)
                peer.state, peer.values, peer.params = TrialState.COMPLETE, [loss], params
                peer.distributions = self.parameters.distributions(params)
                peer.system_attrs = self._system_attrs.get((group, ended.number), {})
                peers.append(peer)
        storage: Any = _PeerStorage(self._storage, peers, trial)
        return optuna.load_study(study_name=study.study_name, storage=storage, sampler=self.sampler)

    def _member_peers(
        self, study: optuna.Study, slot: str
    ) -> Iterator[tuple[FrozenTrial, Params, float]]:
        """Yield the trials of the slot's learner, with their settings under the slot's names."""
        slots = self.parameters.space.slots
        for trial in ended_trials(study):
            own_slot = trial.params.get("slot")
            if own_slot is None or slots[own_slot].learner != slots[slot].learner:
                continue
            loss = WORST_LOSS
            if trial.user_attrs["member_loss"] is not None:
                credit = min(max(trial.user_attrs["gain"], 0.0), LARGEST_CREDITED_GAIN)
                loss = math.log(max(trial.user_attrs["member_loss"], 1e-12)) - GAIN_WEIGHT * credit
            settings = self.parameters.decode(own_slot, trial.params)
            yield trial, self.parameters.encode(slot, settings), loss

    def _stack_peers(
        self, study: optuna.Study, group: str
    ) -> Iterator[tuple[FrozenTrial, Params, float]]:
        """Yield the scored recombinations, with those of their parameters that are the group's."""
        names = self.parameters.stack_names
        if group != STACK:
            names = self.parameters.names_under(group)
        for trial in ended_trials(study):
            if trial.params["kind"] == "recombine" and trial.state == TrialState.COMPLETE:
                params = {name: trial.params[name] for name in names if name in trial.params}
                yield trial, params, -trial.user_attrs["gain"]


class _PeerStorage:
    """The study's storage, as it looks to the sampler that draws for `trial`."""

    def __init__(self, storage: BaseStorage, peers: list[FrozenTrial], trial: FrozenTrial) -> None:
        self._storage = storage
        self._peers = peers
        self._trial = trial

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        peers = [peer for peer in self._peers if states is None or peer.state in states]
        return copy.deepcopy(peers) if deepcopy else peers

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return [StudyDirection.MINIMIZE]

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._trial.system_attrs[key] = value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)
