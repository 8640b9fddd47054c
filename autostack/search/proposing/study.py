"""The one Optuna study, over flat parameters.

    include.<slot>   <slot>.<hyperparameter>   use_probas   passthrough
    meta_learner     meta.<meta-learner>.<hyperparameter>

Values are drawn from the sampler one by one, and a trial is asked for and told only once it has
ended. So a draw that repeats a candidate, or a fit that the deadline cuts, leaves nothing behind.
"""

import json
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from autostack.search.records import Trial
from autostack.space.binding import BoundSpace
from autostack.space.schema import Entry, Interval

BEST, LATEST = 25, 150  # the trials that TPE reads in a long search


class JointStudy:
    def __init__(self, space: BoundSpace, seed: int) -> None:
        self.ranges: dict[str, Any] = {f"include.{name}": [False, True] for name in space.slots}
        self.ranges["meta_learner"] = list(space.meta_learners)
        self.ranges["passthrough"] = space.passthrough
        if space.classification:
            self.ranges["use_probas"] = space.use_probas
        entries = {**space.slots, **{f"meta.{k}": v for k, v in space.meta_learners.items()}}
        for prefix, entry in entries.items():
            self.ranges |= {f"{prefix}.{name}": span for name, span in entry.ranges.items()}
        self.distributions = {name: _distribution(span) for name, span in self.ranges.items()}

        self._greater = space.problem.metric.greater_is_better
        self._tpe = optuna.samplers.TPESampler(seed=seed, multivariate=False, constant_liar=False)
        self._uniform = optuna.samplers.RandomSampler(seed)
        self.study = self._history = self._new_study()
        self._draft = create_trial(state=TrialState.RUNNING)

    def _new_study(self) -> optuna.Study:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        direction = StudyDirection.MAXIMIZE if self._greater else StudyDirection.MINIMIZE
        study = optuna.create_study(direction=direction, sampler=self._tpe)
        optuna.logging.set_verbosity(verbosity)
        return study

    def _shorten_history(self) -> None:
        """A draw costs in step with the trials that it reads, so it reads the best and latest."""
        scored = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        older = sorted(scored[:-LATEST], key=lambda trial: trial.values, reverse=self._greater)
        self._history = self._new_study()
        self._history.add_trials(
            create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
            for trial in [*older[:BEST], *scored[-LATEST:]]
        )

    def draw(self, name: str, uniform: bool = False) -> Any:
        """TPE's proposal for one parameter, or a uniform one."""
        if name not in self.ranges:  # use_probas, in a regression
            return True
        span, distribution = self.ranges[name], self.distributions[name]
        if distribution.single():
            return span.low if isinstance(span, Interval) else span[0]
        sampler = self._uniform if uniform else self._tpe
        value = sampler.sample_independent(self._history, self._draft, name, distribution)
        if not isinstance(span, Interval):
            return next(choice for choice in span if _as_choice(choice) == value)
        # Three digits are as fine as a hyperparameter matters, and keep the records readable.
        rounded = value if isinstance(value, int) else float(f"{value:.3g}")
        return min(max(rounded, span.low), span.high)

    def in_range(self, prefix: str, entry: Entry, values: dict[str, Any]) -> dict[str, Any]:
        """Those of an entry's values that the study could have drawn, under their flat names."""
        named = ((f"{prefix}.{name}", values[name]) for name in entry.ranges if name in values)
        return {name: value for name, value in named if _holds(self.ranges[name], value)}

    def tell(self, trial: Trial) -> None:
        known = {name: _as_choice(v) for name, v in trial.params.items() if name in self.ranges}
        self.study.enqueue_trial(
            known, {"kind": trial.kind, "candidate": trial.candidate.to_dict()}
        )
        asked = self.study.ask({name: self.distributions[name] for name in known})
        if trial.error is None:
            self.study.tell(asked, trial.score)
        else:
            self.study.tell(asked, state=TrialState.PRUNED if trial.pruned else TrialState.FAIL)
        if asked.number > BEST + LATEST and asked.number % 25 == 0:
            self._shorten_history()


def _as_choice(value: Any) -> Any:
    """Optuna's choices are scalars, so a list such as layer sizes stands as its JSON."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _distribution(span: Interval | list[Any]) -> BaseDistribution:
    if not isinstance(span, Interval):
        return CategoricalDistribution([_as_choice(choice) for choice in span])
    if isinstance(span.low, int) and isinstance(span.high, int):
        return IntDistribution(span.low, span.high, log=span.log)
    return FloatDistribution(span.low, span.high, log=span.log)


def _holds(span: Interval | list[Any], value: Any) -> bool:
    if not isinstance(span, Interval):
        return value in span
    whole = isinstance(span.low, int) and isinstance(span.high, int)
    return isinstance(value, int if whole else int | float) and span.low <= value <= span.high
