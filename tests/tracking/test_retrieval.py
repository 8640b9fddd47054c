import pytest
from stores import client, customers, python

from autostack.errors import AutostackError
from autostack.tracking import (
    find_model,
    load_best,
    load_search,
)

X, _ = customers()


def test_a_search_without_a_name_crowns_nothing(logged, recording):
    unnamed = recording.changed(name=None).play()
    assert (unnamed.version, unnamed.champion) == (None, False)
    assert len(client().search_model_versions()) == 1
    assert load_search().run_id == logged.run_id


def test_the_name_searched_last_is_the_default(logged, recording):
    other = recording.changed(name="other").play()
    assert load_search().run_id == other.run_id
    assert load_search(name="churn").run_id == logged.run_id
    with pytest.raises(AutostackError, match="Did you mean 'churn'"):
        load_best(name="chrun")


def test_only_the_winning_trial_has_a_model(logged):
    stored = load_search()
    run_ids = dict(stored.trial_run_ids)
    assert load_best(run_id=run_ids.pop(stored.winner.number)).classes_.size == 2
    with pytest.raises(AutostackError, match="autostack promote"):
        load_best(run_id=run_ids.popitem()[1])


def test_a_name_stays_text(store, recording):
    name = 'a/b: it\'s "50%" `x` @home?'
    logged = recording.changed(name=name).play()
    assert load_search(name=name).run_id == load_search().run_id == logged.run_id
    with pytest.raises(AutostackError, match="no search named"):
        load_best(name="x' OR name != '")
    with pytest.raises(AutostackError, match="no run"):
        load_best(run_id="%")


def test_names_that_the_registry_spells_alike_share_nothing(store, recording):
    first = recording.changed(name="churn/a").play()
    for name in ("churn:a", "churn_a"):
        with pytest.raises(AutostackError, match="would share the registered model 'churn_a'"):
            recording.changed(name=name).play()
    with pytest.raises(AutostackError, match="Did you mean 'churn/a'"):
        load_best("churn:a")
    assert find_model("churn/a").run_id == find_model("churn_a").run_id == first.run_id
    assert recording.changed(name="churn/a").play().version == 2


def test_a_newer_format_is_refused(logged):
    client().set_tag(logged.run_id, "autostack.format", "99")
    with pytest.raises(AutostackError, match="format 99"):
        load_search()


def test_a_version_is_found_by_its_number(logged, recording):
    second = recording.play(promote=False)
    champion, found = find_model(), find_model(version=2)
    assert (champion.name, champion.version, champion.target) == ("churn", 1, "churn")
    assert (found.run_id, load_search(version=2).run_id) == (second.run_id, second.run_id)
    assert find_model(run_id=second.run_id).version == 2
    with pytest.raises(AutostackError, match="no version 3"):
        load_best(version=3)
    with pytest.raises(AutostackError, match="not both"):
        load_best(run_id=logged.run_id, version=1)


def test_the_last_search_is_the_folders_own(store, recording, tmp_path, monkeypatch):
    for name in ("cards", "loans"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        recording.changed(name=name).play(store)
    monkeypatch.chdir(tmp_path / "cards")
    assert find_model(tracking_uri=store).name == "cards"


def test_a_local_store_is_read_without_the_heavy_libraries(logged):
    code = """
import sys
from autostack.tracking import find_model, load_search
search = load_search()
search.trials, search.metric
print(*{"mlflow", "pandas", "sklearn"} & set(sys.modules))
find_model().load()
print(*{"mlflow", "optuna", "autostack.table.dataset"} & set(sys.modules))
"""
    assert python(code).split() == []
