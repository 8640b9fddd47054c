"""The study learns, from a learner whose best settings are known."""

from collections import Counter

import numpy as np
import optuna
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from tables import mixed_table

from autostack import AutostackError
from autostack.search.parameters import ChoiceRange
from autostack.search.study import study_of


class Dial(RegressorMixin, BaseEstimator):
    """It sees the first column through less noise, the nearer `dial` is to 0.8."""

    def __init__(self, dial=0.1, scaling="mine"):
        self.dial, self.scaling = dial, scaling

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0] + (0.1 + abs(self.dial - 0.8)) * X[:, 1]


DIAL = {"learner": Dial, "start": {"dial": 0.1}, "ranges": {"dial": {"low": 0.0, "high": 1.0}}}


def retunes(search, X, y, slot, **options):
    space = {"slots": {"mine": slot}, "passthrough": [False]}
    trials = search(X, y, space, **{"trials": 40} | options).trials
    return [m for t in trials for m in t.candidate.members if m.name == t.new_member]


def test_tpe_draws_near_the_best_setting_and_random_draws_do_not(search):
    X = np.random.default_rng(0).normal(size=(90, 2))

    def miss(sampler):
        members = [retunes(search, X, X[:, 0], DIAL, sampler=sampler, seed=s) for s in (0, 1)]
        return np.mean([abs(m.params["dial"] - 0.8) for own in members for m in own[8:]])

    assert miss("tpe") < 0.6 * miss("random")


@pytest.mark.parametrize("skewed", [True, False])
def test_a_switch_is_drawn_as_it_did_best_whether_on_or_off(search, skewed):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (120, 2))
    y = np.exp(3 * X[:, 0]) if skewed else 0.05 + X[:, 0]
    ranges = {"log_target": [False, True], "C": {"low": 10.0, "high": 99.0}}
    members = retunes(search, X, y, {"learner": "linear", "ranges": ranges})
    drawn = Counter("log_target" in member.recipe for member in members[6:])
    assert drawn[skewed] > 3 * drawn[not skewed]


def test_a_parameter_named_like_a_switch_is_the_learners_own(search):
    X = np.random.default_rng(0).normal(size=(60, 2))
    slot = {"learner": Dial, "start": {"scaling": "theirs", "recipe.scaling": "quantile"}}
    (member,) = retunes(search, X, X[:, 0], slot, trials=1)
    assert (member.params, member.recipe) == ({"scaling": "theirs"}, {"scaling": "quantile"})


def test_a_users_sampler_makes_the_draws(search):
    class Stubborn(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            if name == "mine.dial":
                return 0.5 + trial.number / 100
            return super().sample_independent(study, trial, name, distribution)

    X = np.random.default_rng(0).normal(size=(60, 2))
    _, *tuned = retunes(search, X, X[:, 0], DIAL, sampler=Stubborn(0), trials=8)
    assert tuned
    assert all(0.5 <= member.params["dial"] < 0.7 for member in tuned)
    with pytest.raises(AutostackError, match="tpe"):
        search(X, X[:, 0], sampler="tep")


def test_the_study_describes_the_trials_and_can_be_rebuilt_from_them(search):
    result = search(*mixed_table("binary"), trials=14)
    stored = study_of(result.setup.space, result.trials, result.setup.problem.metric)
    for study in (result.study, stored):
        assert {t.number: t.value for t in study.trials} == {
            t.number: t.score for t in result.trials
        }
        assert study.trials[0].duration.total_seconds() > 0.5 * result.trials[0].fit_seconds
        best = next(t for t in result.trials if t.number == study.best_trial.number)
        slots = {member.slot for member in best.candidate.members}
        assert {
            n for n in result.setup.space["slots"] if study.best_params[f"include.{n}"]
        } == slots
        assert optuna.importance.get_param_importances(study)


def test_choices_that_python_finds_equal_stay_apart():
    dimension = ChoiceRange([1, 1.0, [8, 4]])
    decoded = [dimension.decode(choice) for choice in dimension.distribution.choices]
    assert list(map(repr, decoded)) == ["1", "1.0", "[8, 4]"]
    assert [dimension.encode(value) for value in decoded] == list(dimension.distribution.choices)
