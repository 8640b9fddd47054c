"""The study learns, from a learner whose best settings are known."""

from collections import Counter

import numpy as np
import optuna
import pytest
from optuna.samplers import RandomSampler
from sklearn.base import BaseEstimator, RegressorMixin
from tables import mixed_table

from autostack import AutostackError
from autostack.nesting import crossfit
from autostack.search.parameters import ChoiceRange, NumberRange
from autostack.space.schema import Bounds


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
    return [trial.member for trial in trials if trial.member]


@pytest.mark.parametrize(("sampler", "low", "high"), [("tpe", 0.7, 1.0), ("random", 0.0, 0.45)])
def test_late_retunes_fall_in_the_best_fifth_of_a_range_unless_drawn_at_random(
    search, sampler, low, high
):
    X, late = np.random.default_rng(0).normal(size=(60, 2)), []
    for seed in (0, 1):
        members = retunes(search, X, X[:, 0], DIAL, sampler=sampler, seed=seed)
        late += [member.params["dial"] for member in members[len(members) // 2 :]]
    assert low <= np.mean(np.abs(np.array(late) - 0.8) <= 0.1) <= high


def test_a_slot_learns_from_the_other_slots_of_its_learner(search):
    X = np.random.default_rng(0).normal(size=(60, 2))
    ranges = {"C": {"low": 1e-5, "high": 1.0, "log": True}}  # the less penalty, the better
    slots = {
        f"linear{at}": {"learner": "linear", "start": {"C": float(C)}, "ranges": ranges}
        for at, C in enumerate(np.geomspace(1e-5, 1, 11))
    }
    result = search(X, X[:, 0], {"slots": slots, "passthrough": [False]}, trials=26)
    first_retunes = [trial.member.params["C"] for trial in result.trials if trial.kind == "grow"]
    assert min(first_retunes[:4]) > 0.02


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
    class Stubborn(RandomSampler):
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


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: optuna.samplers.TPESampler(n_startup_trials=2, seed=0),
        lambda: optuna.samplers.QMCSampler(seed=0, warn_independent_sampling=False),
        lambda: optuna.samplers.PartialFixedSampler({"use_probas": True}, RandomSampler(0)),
    ],
    ids=["joint TPE", "QMC", "partly fixed"],
)
def test_optunas_samplers_work(search, make):
    result = search(*mixed_table("binary"), sampler=make(), trials=16)
    assert [trial.error for trial in result.trials] == 16 * [None]
    assert {"grow", "recombine"} <= {trial.kind for trial in result.trials}


def test_a_joint_sampler_is_shown_only_its_peers_and_finds_its_notes_again(search):
    seen = []

    class Joint(RandomSampler):
        def infer_relative_search_space(self, study, trial):
            return optuna.search_space.intersection_search_space(study.trials)

        def sample_relative(self, study, trial, search_space):
            if "mine.dial" not in search_space:
                return {}
            seen.append(study.trials)
            study._storage.set_trial_system_attr(trial._trial_id, "step", len(study.trials))
            return {"mine.dial": 0.2 + len(study.trials) / 10}

    X = np.random.default_rng(0).normal(size=(60, 2))
    _, *tuned = retunes(search, X, X[:, 0], DIAL, sampler=Joint(0), trials=12)
    assert [member.params["dial"] for member in tuned[:3]] == [0.3, 0.4, 0.5]
    assert all(list(peer.params) == ["mine.dial"] for peer in seen[-1])
    assert [peer.system_attrs.get("step") for peer in seen[-1][:3]] == [None, 1, 2]


class Unfinished(RandomSampler):
    def sample_independent(self, study, trial, name, distribution):
        if trial.number > 9:
            import a_package_that_is_not_installed  # noqa: F401
        return super().sample_independent(study, trial, name, distribution)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize(
    "make",
    [
        optuna.samplers.NSGAIISampler,
        optuna.samplers.BruteForceSampler,
        lambda: optuna.samplers.GridSampler({"linear.C": [0.1, 1.0]}),
        Unfinished,
    ],
)
def test_a_sampler_that_cannot_work_is_refused_by_name_before_any_fit(search, make, monkeypatch):
    monkeypatch.setattr(crossfit, "Fit", lambda *arguments: pytest.fail("a member was fitted"))
    sampler = make()
    with pytest.raises(AutostackError, match=type(sampler).__name__):
        search(*mixed_table("binary"), sampler=sampler)


def test_draws_are_rounded_unless_their_range_is_narrow():
    assert NumberRange(Bounds(low=0.0, high=1.0)).decode(0.999951) == 1
    assert NumberRange(Bounds(low=0.9999, high=1.0)).decode(0.999951) == 0.999951


def test_choices_that_python_finds_equal_stay_apart():
    dimension = ChoiceRange([1, 1.0, [8, 4]])
    decoded = [dimension.decode(choice) for choice in dimension.distribution.choices]
    assert list(map(repr, decoded)) == ["1", "1.0", "[8, 4]"]
    assert [dimension.encode(value) for value in decoded] == list(dimension.distribution.choices)
