"""The one Optuna study, whose value is always a whole stack's nested score."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import TrialState, create_trial

from autostack.search.proposing.parameters import Parameters
from autostack.search.records import Trial
from autostack.space.schema import Space
from autostack.validation.metrics import Metric


def quiet_study(sampler: BaseSampler, maximise: bool = False) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize" if maximise else "minimize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study


class JointStudy:
    """A trial is asked for before it runs, and has the same number here as everywhere else."""

    def __init__(self, parameters: Parameters, metric: Metric, earlier: Sequence[Trial]) -> None:
        self.parameters, self._chosen = parameters, _Chosen()
        self.study = quiet_study(self._chosen, metric.greater_is_better)
        self._asked: dict[int, optuna.Trial] = {}
        by_number = {trial.number: trial for trial in earlier}
        began = datetime.now() - timedelta(seconds=max((t.elapsed for t in earlier), default=0))
        for number in range(max(by_number, default=-1) + 1):
            if trial := by_number.get(number):
                self._add(trial, began)
            else:  # it was running when the search died, and the next to be asked takes its place
                self.study.enqueue_trial({})

    def ask(self) -> int:
        asked = self.study.ask()
        self._asked[asked.number] = asked
        return asked.number

    def tell(self, trial: Trial) -> None:
        asked = self._asked.pop(trial.number)
        self._chosen.values, distributions = self._encoded(trial)
        for name, distribution in distributions.items():
            _suggest(asked, name, distribution)
        for name, value in _attributes(trial).items():
            asked.set_user_attr(name, value)
        self.study.tell(asked, trial.score, _state(trial))

    def _add(self, trial: Trial, began: datetime) -> None:
        params, distributions = self._encoded(trial)
        ended = create_trial(
            state=_state(trial),
            value=trial.score,
            params=params,
            distributions=distributions,
            user_attrs=_attributes(trial),
        )
        ended.datetime_complete = began + timedelta(seconds=trial.elapsed)
        ended.datetime_start = ended.datetime_complete - timedelta(seconds=trial.fit_seconds)
        self.study.add_trial(ended)

    def _encoded(self, trial: Trial) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        values, dimensions = self.parameters.of_trial(trial), self.parameters.dimensions
        params = {name: dimensions[name].encode(values[name]) for name in sorted(values)}
        return params, {name: dimensions[name].distribution for name in params}


def study_of(space: Mapping[str, Any], trials: Sequence[Trial], metric: Metric) -> optuna.Study:
    """The study of a stored search."""
    classification = "regression" not in metric.tasks
    study = JointStudy(
        Parameters(Space.model_validate(space), classification), metric, trials
    ).study
    study.sampler = optuna.samplers.TPESampler()
    return study


class _Chosen(RandomSampler):
    """Gives a trial the values that were chosen for it, each in its own contest."""

    values: dict[str, Any]

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        return self.values[param_name]


def _suggest(asked: optuna.Trial, name: str, span: Any) -> None:
    if isinstance(span, IntDistribution):
        asked.suggest_int(name, span.low, span.high, log=span.log)
    elif isinstance(span, FloatDistribution):
        asked.suggest_float(name, span.low, span.high, log=span.log)
    else:
        asked.suggest_categorical(name, span.choices)


def _state(trial: Trial) -> TrialState:
    if trial.error is None:
        return TrialState.COMPLETE
    return TrialState.PRUNED if trial.pruned else TrialState.FAIL


def _attributes(trial: Trial) -> dict[str, Any]:
    return {"kind": trial.kind, "loss": trial.loss, "candidate": trial.candidate.to_dict()}
