import json
from dataclasses import fields

import numpy as np
import pytest
import typer

from autostack import AutoStackClassifier, AutostackError, AutoStackRegressor
from autostack.cli.app import app, run
from autostack.settings import PromotedTrial, RecordedSettings, Settings
from autostack.tracking.formats import to_data
from autostack.workflows.config import config_text

OPTIONS = {option.name for option in fields(Settings)}


class Reached(Exception):
    """Carries the settings out of a search that is about to start its workers."""


@pytest.fixture
def stop_at_the_workers(monkeypatch):
    def stop(settings):
        raise Reached(settings)

    monkeypatch.setattr("autostack.workers.executor.open_executor", stop)


def test_the_command_the_estimators_and_the_record_have_the_same_options():
    flags = {option.name for option in typer.main.get_command(app).commands["search"].params}
    about_files = {"data", "target", "sheet", "encoding", "test", "as_json", "config"}
    about_the_store = {"name", "tracking_uri", "resume"}
    assert flags - about_files - about_the_store == OPTIONS - {"learners"}

    arguments_of_fit = {"groups", "order", "weight"}
    for estimator in (AutoStackClassifier(), AutoStackRegressor()):
        parameters = set(estimator.get_params()) - about_the_store - {"tracking", "verbose"}
        renamed = {{"n_jobs": "jobs", "random_state": "seed"}.get(p, p) for p in parameters}
        renamed ^= {"monotonic", "increasing", "decreasing"}
        assert renamed == OPTIONS - arguments_of_fit - {"task"}


def test_every_option_of_the_command_reaches_the_record_and_its_file(stop_at_the_workers, tmp_path):
    line = (
        "--target y --task regression --positive p --group g --order-by o --gap 7d --weight w "
        "--keep k --type t=text --metric mae --quantiles 0.9,0.1 --folds 4 --holdout 20% --seed 1 "
        "--drop d --foundation --foundation-weights f --device cpu "
        "--space fast --include i --exclude e --sampler random --max-latency 5ms --max-size 1MB "
        "--increasing u --decreasing v "
        "--time 2m --trials 3 --jobs 2 --memory 1GiB --cluster c --no-promote --keep-totals "
        "--preprocessor m:f --start-from r"
    )
    with pytest.raises(Reached) as reached:
        run(["search", __file__, *line.split()], 0.0)
    [settings] = reached.value.args
    at_default = {name for name in OPTIONS if getattr(settings, name) == getattr(Settings, name)}
    assert at_default - {"cv"} == {"learners"}
    assert (settings.quantiles, settings.holdout, settings.time) == ((0.1, 0.9), 0.2, 120)

    file = tmp_path / "search.yaml"
    file.write_text(config_text(settings, data=__file__, target="y"))
    with pytest.raises(Reached) as reached:
        run(["search", "--config", str(file)], 0.0)
    assert reached.value.args == (settings,)


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("time", "90", 90),
        ("time", "1.5 H", 5400),
        ("max_latency", "5ms", 0.005),
        ("max_size", "700KB", 700_000),
        ("max_size", "1.001MB", 1_001_000),
        ("max_size", "20MiB", 20 * 2**20),
        ("memory", "8GB", 8 * 10**9),
        ("memory", 2e9, 2 * 10**9),
        ("holdout", "25%", 0.25),
        ("quantiles", 0.5, (0.5,)),
        ("drop", "id", ("id",)),
    ],
)
def test_plain_data_may_have_units(name, written, value):
    assert getattr(Settings.from_data({name: written}), name) == value


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"tirals": 3}, "Did you mean 'trials'"),
        ({"max_latency": "5"}, "max_latency: '5' is not .* 5ms"),
        ({"quantiles": "0.5,1"}, "between 0 and 1"),
        ({"folds": 2}, "from 3 to 20"),
        ({"holdout": 1}, "below 1"),
    ],
)
def test_a_bad_option_is_named(data, cause):
    with pytest.raises(AutostackError, match=cause):
        Settings.from_data(data)


def test_the_stored_options_survive_json_and_fill_in_a_later_run():
    given = Settings(time=5, groups="shop", weight=np.ones(3), drop=[0], metric=len, holdout=0.2)
    recorded = given.record(promoted_trial=PromotedTrial(3, "abc"))
    stored = RecordedSettings.from_data(json.loads(json.dumps(to_data(recorded))))
    assert stored == recorded
    assert stored.given_as_arrays == ("weight",)

    later = Settings(trials=9, holdout=0.1, order=np.arange(3)).inherit(stored)
    assert (later.groups, later.drop) == ("shop", ("0",))
    assert (later.time, later.trials, later.holdout, len(later.order)) == (None, 9, 0.1, 3)
