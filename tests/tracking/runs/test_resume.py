import errno
import itertools
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from clusters import wait_until
from numpy.testing import assert_array_equal
from stores import client, customers, runs, tracking

from autostack.errors import AutostackError
from autostack.tracking import Tracker, find_model, load_best, load_search
from autostack.tracking.models.champion import Challenge
from autostack.tracking.models.threshold import store_threshold
from autostack.tracking.retrieval import before_refits


def assert_whole(trials):
    found, children = runs()
    assert [run.info.status for run in found] == ["FINISHED"]
    assert len({run.info.run_name.split()[0] for run in children}) == len(children) == trials
    assert all(run.info.status != "RUNNING" for run in children)
    assert len(client().search_model_versions()) == 1
    assert len(client().search_logged_models([found[0].info.experiment_id])) == 1
    assert len(load_best().predict(customers()[0])) == len(customers()[0])


def test_the_same_search_carries_on_in_the_same_run(store, recording):
    recording.interrupt(3)
    assert load_search().trials == recording.result.trials[:3]
    with pytest.raises(AutostackError, match="has not finished"):
        load_best()

    with tracking() as tracker:
        checkpoint = recording.begin(tracker)
        tracker.finish(recording.result, "", Challenge())
    assert checkpoint.trials == recording.result.trials[:3]
    assert checkpoint.elapsed == recording.result.trials[2].elapsed
    assert len(checkpoint.members) == len(recording.members)
    assert_whole(len(recording.result.trials))
    with tracking() as tracker:
        assert tracker.find_checkpoint(recording.setup) is None


def test_time_spent_between_trials_is_remembered(store, recording):
    with tracking() as tracker:
        recording.begin(tracker, 1)
        tracker.tick(1234.5)
        wait_until(lambda: any("autostack.elapsed" in run.data.tags for run in runs()[0]))
    with tracking() as tracker:
        assert tracker.find_checkpoint(recording.setup).elapsed == 1234.5


def test_only_a_dead_twin_is_taken_over(store, recording):
    recording.interrupt(1)
    for other in (recording.changed(name="other"), recording.changed(fingerprints={"space": "x"})):
        with tracking() as tracker:
            assert tracker.find_checkpoint(other.setup) is None
    with tracking(resumable=False) as tracker:
        assert tracker.find_checkpoint(recording.setup) is None

    with tracking() as alive:
        assert recording.begin(alive, 1)
        with tracking() as twin:
            assert twin.find_checkpoint(recording.setup) is None
        with pytest.raises(AutostackError, match="still running"), tracking() as twin:
            twin.find_checkpoint(recording.setup, load_search().run_id)


def test_a_twin_of_an_earlier_release_is_not_taken_over_unasked(store, recording, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("autostack.tracking.store.layout.FORMAT", 3)
        recording.interrupt(1)
    with tracking() as tracker:
        assert tracker.find_checkpoint(recording.setup) is None


@pytest.mark.parametrize("scored", [0, 1])
def test_a_search_that_failed_is_resumed_if_it_has_a_score(store, recording, scored):
    tracker = Tracker()
    recording.begin(tracker, scored)
    tracker.close(AutostackError("The scheduler is gone."))
    (search,), _ = runs()
    assert (search.info.run_id, search.info.status) == (tracker.run_id, "FAILED")
    assert "The scheduler is gone." in search.data.tags["autostack.error"]
    with tracking() as tracker:
        assert bool(tracker.find_checkpoint(recording.setup)) == bool(scored)


@pytest.mark.parametrize("changed", ["data", "folds", "metric", "space"])
def test_a_named_resume_says_what_changed(logged, recording, changed):
    with pytest.raises(AutostackError, match=f"the {changed} changed"):
        recording.changed(fingerprints={changed: "x"}).play(resume=logged.run_id)
    assert runs()[0][0].info.status == "FINISHED"


def test_a_finished_search_can_be_extended(logged, recording):
    again = recording.play(resume=logged.run_id[:8])
    assert (again.run_id, again.version, again.champion) == (logged.run_id, 2, True)
    assert len(runs()[1]) == len(recording.result.trials)
    assert client().get_model_version("churn", "1").run_id == logged.run_id


def test_a_version_keeps_its_own_ending_when_its_search_is_resumed(logged, recording):
    first = recording.result
    other = next(t for t in first.trials if t.score and t.number != first.winner.number)
    second = replace(first, winner=other, predictions=1 - first.predictions)
    copy, _ = store_threshold(find_model(), 0.3)
    load_search().save_report("first")
    resumed = replace(recording, result=second).play(resume=logged.run_id)
    for version, result in ((1, first), (copy, first), (resumed.version, second)):
        stored = load_search(version=version)
        assert stored.winner.number == stored.result["winner"]["number"] == result.winner.number
        assert_array_equal(stored.predictions(), result.predictions)
        assert (stored.report_html() == "first") == (result is first)
    load_search(version=1).save_report("completed")
    assert load_search(version=1).report_html() == "completed" != load_search().report_html()

    refit = recording.changed(
        derived_from=logged.run_id,
        fingerprints={"data": "next month"},
        options=replace(first.setup.options, refitted_version=1),
    ).play()
    assert before_refits(load_search(run_id=refit.run_id), None).winner == first.winner


def test_a_member_that_was_cut_short_is_fitted_again(store, recording):
    recording.interrupt(1)
    file = next(store.rglob(f"{recording.result.trials[0].candidate.members[0].key}.npz"))
    file.write_bytes(file.read_bytes()[:100])
    with tracking() as tracker:
        checkpoint = tracker.find_checkpoint(recording.setup)
    assert (len(checkpoint.members), checkpoint.trials) == (len(recording.members) - 1, [])


def test_an_unfinished_search_keeps_what_promoting_needs(store, recording):
    with tracking() as tracker:
        recording.begin(tracker, 1)
        tracker.keep_sample(customers()[0])
    assert load_search().sample().to_dict("list") == customers()[0].to_dict("list")
    assert load_search().winner == recording.result.trials[0]


def test_a_full_disk_stops_the_search_and_leaves_it_resumable(store, recording, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("autostack.tracking.formats.write_arrays", full)
        message = "No space left on device"
        with pytest.raises(AutostackError, match=message), tracking() as tracker:
            recording.begin(tracker)
            wait_until(lambda: tracker.tick(1.0))
    recording.play()
    assert_whole(len(recording.result.trials))


def play_until_write(recording, last_write):
    """As after a kill, nothing reaches the database from that write on. False if none was left."""
    from sqlalchemy import Engine, event

    writes = itertools.count()
    dead = False

    def check(connection, cursor, statement, *_):
        nonlocal dead
        if dead or (statement.startswith(("INSERT", "UPDATE")) and next(writes) == last_write):
            dead = True
            raise OSError("killed")

    event.listen(Engine, "before_cursor_execute", check)
    try:
        recording.play()
    except AutostackError:
        assert dead
    finally:
        event.remove(Engine, "before_cursor_execute", check)
    return dead


@pytest.mark.parametrize("stride", [17, pytest.param(1, marks=pytest.mark.slow)])
def test_a_crash_at_any_write_is_recovered_from(store, empty_database, recording, stride):
    for write in itertools.count(stride - 1, stride):
        if not play_until_write(recording, write):
            break
        recording.play()
        assert_whole(len(recording.result.trials))
        shutil.rmtree(store)
        store.mkdir()
        shutil.copy(empty_database, store)
    assert write > 40


SEARCH = [Path(sys.executable).with_name("autostack"), "search", "t.csv", "--target", "churn"]
SEARCH += ["--trials", "8", "--space", "fast", "--jobs", "1", "--folds", "3"]


@pytest.fixture
def table(project):
    X, y = customers()
    X.assign(churn=y).to_csv(project / "t.csv", index=False)


@pytest.mark.slow
def test_a_search_survives_being_killed_again_and_again(project, table):
    for sign in ("database.lock", "*.npz", "MLmodel"):
        with subprocess.Popen(SEARCH, stderr=subprocess.DEVNULL) as process:
            while not any(project.rglob(sign)):
                assert process.poll() is None
                time.sleep(0.05)
            process.kill()
    subprocess.run(SEARCH, check=True)
    assert_whole(8)


@pytest.mark.slow
def test_two_searches_can_start_at_once_in_a_new_folder(table):
    twins = [subprocess.Popen(SEARCH) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    found, trials = runs()
    assert [run.info.status for run in found] == ["FINISHED"] * 2
    assert len(trials) == 16
    assert len(client().search_model_versions()) == 2
