"""What the search's one Optuna study is told about a trial.

A trial has the same number in the study as everywhere else, and its value is its stack's nested
score. The best score need not win, since a trial has to win clearly (`autostack.search.ranking`).
One that scores as well as the leader without taking the lead therefore violates a constraint,
which makes ``study.best_trial`` the winner.

The user attributes hold what the sampler learns from: the `candidate`, its members' `shares`, the
`new_member`'s name and its own `member_loss`, the `selection_loss`, and the `gain`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import optuna
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from autostack.nesting.library import Library
from autostack.search.parameters import Parameters
from autostack.search.records import Trial
from autostack.space.schema import Space
from autostack.validation.metrics import Metric

CLEAR_WIN = "wins clearly"  # the constraint


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna from announcing a new study, and leave its verbosity as the user set it."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def create_study(
    metric: Metric, sampler: BaseSampler | None = None, storage: BaseStorage | None = None
) -> optuna.Study:
    direction = StudyDirection.MAXIMIZE if metric.greater_is_better else StudyDirection.MINIMIZE
    with quiet_optuna():
        return optuna.create_study(direction=direction, sampler=sampler, storage=storage)


def study_of(space: Mapping[str, Any], trials: Sequence[Trial], metric: Metric) -> optuna.Study:
    """Rebuild the study of a stored search, for Optuna's plots and importances."""
    study = create_study(metric)
    parameters = Parameters(Space.model_validate(space), "regression" not in metric.tasks)
    add_trials(study, parameters, trials, Library())
    return study


def tell(
    study: optuna.Study,
    asked: optuna.Trial,
    trial: Trial,
    earlier: Sequence[Trial],
    library: Library,
) -> None:
    """Tell the study how a trial ended. `earlier` are the trials that ended before it."""
    for name, attribute in _user_attrs(trial, earlier, library).items():
        asked.set_user_attr(name, attribute)
    value, leader = trial.score, _last_leader(earlier)
    if not trial.leads and _scores_as_well(study, trial, leader):
        asked.set_constraint(CLEAR_WIN, 1.0)
    if trial.leads and _scores_as_well(study, leader, trial):
        # Optuna gives a tie to the earlier trial, so the new leader is told the next better float.
        value = math.nextafter(study.best_value, _sign(study) * math.inf)
    study.tell(asked, value, _state(trial))


def add_trials(
    study: optuna.Study, parameters: Parameters, trials: Sequence[Trial], library: Library
) -> None:
    """Add stored trials to an empty study, under their own numbers."""
    trials = sorted(trials, key=lambda trial: trial.elapsed)
    winner = _last_leader(trials)
    began = datetime.now() - timedelta(seconds=max((t.elapsed for t in trials), default=0))
    frozen = {}
    for position, trial in enumerate(trials):
        params = parameters.of_trial(trial)
        is_rival = trial is not winner and _scores_as_well(study, trial, winner)
        ended = create_trial(
            state=_state(trial),
            value=trial.score,
            params=params,
            distributions=parameters.distributions(params),
            user_attrs=_user_attrs(trial, trials[:position], library),
            constraints={CLEAR_WIN: 1.0} if is_rival else None,
        )
        ended.datetime_complete = began + timedelta(seconds=trial.elapsed)
        ended.datetime_start = ended.datetime_complete - timedelta(seconds=trial.fit_seconds)
        frozen[trial.number] = ended
    for number in range(max(frozen, default=-1) + 1):
        if number in frozen:
            study.add_trial(frozen[number])
        else:  # it was running when the search died, and the next to be asked takes its place
            study.enqueue_trial({})


def ended_trials(study: optuna.Study) -> list[FrozenTrial]:
    """List the trials to learn from: those that ended for a reason of their own."""
    trials = study.get_trials(deepcopy=False)
    return [t for t in trials if t.state.is_finished() and not t.user_attrs["abandoned"]]


def _user_attrs(trial: Trial, earlier: Sequence[Trial], library: Library) -> dict[str, Any]:
    member_loss = None
    if trial.member is not None and trial.member in library:
        member_loss = library[trial.member].loss
        if math.isnan(member_loss):
            member_loss = None
    return {
        "candidate": trial.candidate.to_dict(),
        "shares": trial.weights,
        "new_member": trial.new_member,
        "member_loss": member_loss,
        "selection_loss": trial.loss,
        "gain": _gain(trial, earlier),
        "abandoned": trial.abandoned,
    }


def _gain(trial: Trial, earlier: Sequence[Trial]) -> float:
    """Compute the part of the selection loss that a trial took off the stack that it changed.

    A new member changes the stack of the last new member; any other trial changes the leader's.
    """
    before = _last_leader(earlier)
    if trial.new_member is not None:
        before = next((t for t in reversed(earlier) if t.new_member and t.loss is not None), None)
    if before is None or not before.loss or trial.loss is None:
        return 0.0
    return (before.loss - trial.loss) / abs(before.loss)


def _last_leader(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in reversed(trials) if trial.leads), None)


def _sign(study: optuna.Study) -> int:
    return 1 if study.direction == StudyDirection.MAXIMIZE else -1


def _scores_as_well(study: optuna.Study, trial: Trial | None, other: Trial | None) -> bool:
    if trial is None or other is None or trial.score is None or other.score is None:
        return False
    return _sign(study) * trial.score >= _sign(study) * other.score


def _state(trial: Trial) -> TrialState:
    if trial.error is None:
        return TrialState.COMPLETE
    if trial.pruned:
        return TrialState.PRUNED
    return TrialState.FAIL
