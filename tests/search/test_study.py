"""There is one study. It is asked for each trial, and its best trial is the winner."""

import pickle

import numpy as np
import optuna
import pytest
from simulation import Machine, simulate
from tables import mixed_table

from autostack.search.records import Checkpoint, Listener
from autostack.search.sampler import StackSampler
from autostack.search.study import study_of


def rebuilt(result):
    return study_of(result.setup.space, result.trials, result.setup.problem.metric)


def test_one_study_gives_each_trial_its_values_before_it_is_fitted(search, monkeypatch):
    studies, create, asked = [], optuna.create_study, {}

    def noting(**options):
        studies.append(create(**options))
        return studies[-1]

    class Watcher(Listener):
        def member_fitted(self, fitted):
            asked[fitted.member.name] = studies[0].trials[-1].params

    monkeypatch.setattr(optuna, "create_study", noting)
    result = search(*mixed_table("binary"), trials=16, listeners=[Watcher()])
    assert studies == [result.study]
    assert isinstance(result.study.sampler, StackSampler)
    retuned = [trial.member for trial in result.trials if trial.kind == "grow"]
    assert retuned
    for member in retuned:
        ((name, value),) = (item for item in asked[member.name].items() if "." in item[0])
        assert member.params[name.removeprefix(f"{member.slot}.")] == value


def test_the_study_describes_the_trials_and_can_be_rebuilt_from_them(search):
    result = search(*mixed_table("regression"), trials=14)
    for study in (result.study, rebuilt(result)):
        assert [t.value for t in study.trials] == pytest.approx([t.score for t in result.trials])
        assert study.trials[0].duration.total_seconds() > 0.5 * result.trials[0].fit_seconds
        for own, trial in zip(study.trials, result.trials, strict=True):
            flags = [name for name, on in own.params.items() if name.startswith("include.") and on]
            assert set(flags) == {f"include.{m.slot}" for m in trial.candidate.members}
        assert optuna.importance.get_param_importances(study)


def test_the_best_trial_is_the_winner_even_where_another_scores_better(search):
    outscored = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        result = search(rng.normal(size=(160, 4)), rng.integers(0, 2, 160), trials=14, seed=seed)
        outscored += max(trial.score for trial in result.trials) > result.winner.score
        assert result.study.best_trial.number == result.winner.number
        assert rebuilt(result).best_trial.number == result.winner.number
    assert outscored


def test_the_best_trial_is_the_winner_where_scores_tie(search):
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 2)) + 7 * y[:, None]
    result = search(X, y, trials=12)
    assert [trial.score for trial in result.trials if trial.leads][-2:] == [1, 1]
    assert result.study.best_trial.number == result.winner.number
    assert rebuilt(result).best_trial.number == result.winner.number


def test_a_resumed_study_goes_on_from_its_trials_and_fills_the_numbers_that_were_lost():
    X, y = mixed_table("regression")
    space = {"slots": {"linear": {"ranges": {"C": {"low": 0.01, "high": 10.0}}}, "knn": {}}}

    class Keeper(Machine):
        members = ()

        def member_fitted(self, fitted):
            self.members += (fitted,)

    machine = Keeper()
    first = simulate(X, y, space, machine, seconds=None, trials=7)
    lost = next(trial for trial in first.trials[:-1] if not trial.leads)
    kept = [trial for trial in first.trials if trial is not lost]
    earlier = Checkpoint(kept, list(machine.members), 5.0)
    result = simulate(X, y, space, Machine(), seconds=None, trials=12, resumed=earlier)
    assert sorted(trial.number for trial in result.trials) == list(range(12))
    assert len({trial.candidate.key for trial in result.trials}) == 12
    assert result.study.best_trial.number == result.winner.number


def test_the_finished_study_holds_no_rows_and_takes_a_users_own_trials(search):
    X, y = mixed_table("regression", rows=5_000)
    pickled = pickle.dumps(search(X, y, {"slots": {"linear": {}}}, trials=1).study)
    assert len(pickled) < X["a"].nbytes
    study = pickle.loads(pickled)
    study.optimize(lambda trial: trial.suggest_float("x", 5, 6), n_trials=1)
    assert 5 <= study.trials[-1].value <= 6
