import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from sklearn.linear_model import Ridge

from autostack import AutostackError, workflows
from autostack.settings import Settings
from autostack.table.multi_target import ColumnNames
from autostack.tracking import load_search

SPACE = {
    "slots": {
        "decision_tree": {
            "start": {"max_depth": 1},
            "ranges": {"max_depth": {"low": 2, "high": 6}},
        },
        "knn": {"start": {"n_neighbors": 1}, "ranges": {"n_neighbors": {"low": 5, "high": 30}}},
    },
    "meta_learners": {"nonnegative": {}, "greedy": {}},
}


def week(seed, rows=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    signal = 2 * table["a"] + 3 * (table["b"] > 0) + table["c"] * table["d"]
    return table.assign(y=signal + rng.normal(size=rows))


def search(table, store, name=None, resume=None, **options):
    settings = Settings(**{"trials": 4, "folds": 3, "space": SPACE, **options})
    wiring = {"tracking_uri": store, "tracking": name is not None, "executor": InlineExecutor()}
    return workflows.search(table, "y", settings, name=name, resume=resume, **wiring)


def notes(outcome):
    return " ".join(n.message for n in outcome.result.notices if n.kind == "start_from")


def useful(result):
    winner = result.winner
    return {member.key for member in winner.candidate.members if winner.weights[member.name]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return str(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def first(store):
    outcome = search(week(0), store, "sales", trials=12, learners={"mine": Ridge(3.0)})
    assert len(useful(outcome.result)) >= 3
    return outcome


@pytest.mark.parametrize("by_name", [True, False])
def test_the_first_trials_fit_the_earlier_members_and_the_users_own(first, store, by_name):
    members = useful(first.result)
    start = "sales" if by_name else first.logged.run_id[:8]
    second = search(week(1), store, start_from=start, trials=len(members))
    assert {trial.member.key for trial in second.result.trials} == members
    assert f"{len(members)} of the {len(members)} members" in notes(second)
    assert "none of these rows" in notes(second)
    assert f"start-from: {first.logged.run_id}" in second.result.setup.config.replace("'", "")


def test_a_slot_whose_member_was_taken_over_is_started_last(first, store):
    space = {"slots": {"knn": {"gain": 1000}, "linear": {}}}
    second = search(week(1), store, start_from="sales", space=space, trials=9)
    started = [trial.new_member for trial in second.result.trials if trial.kind == "start"]
    assert started.index("linear") < started.index("knn")


def test_the_earlier_meta_learner_follows_its_members(first, store):
    stored = load_search("sales", tracking_uri=store)
    trial = next(t for t in stored.trials if t.candidate.meta_learner == "greedy")
    count = np.count_nonzero(list(trial.weights.values()))
    second = search(week(1), store, start_from=stored.trial_run_ids[trial.number], trials=count + 1)
    assert second.result.trials[-1].candidate.meta_learner == "greedy"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"exclude": ["decision_tree"]}, "it is excluded"),
        ({"include": ["knn"]}, "it is not included"),
        ({"space": {"slots": {"knn": {}}}}, "the space lacks its learner"),
    ],
)
def test_a_member_that_the_options_rule_out_is_left_out(first, store, options, reason):
    second = search(week(1), store, start_from="sales", **options)
    learners = {m.learner for trial in second.result.trials for m in trial.candidate.members}
    assert "decision_tree" not in learners
    assert "decision_tree" in notes(second) and reason in notes(second)


def test_the_users_earlier_learner_can_be_excluded_by_its_name(first, store):
    assert "mine (it is excluded)" in notes(
        search(week(1), store, start_from="sales", exclude=["mine"], trials=1)
    )
    with pytest.raises(AutostackError, match="no learner 'mime'"):
        search(week(1), store, start_from="sales", exclude=["mime"])


def test_another_task_or_an_unknown_search_is_refused(first, store):
    table = week(1)
    with pytest.raises(AutostackError, match=r"its task is regression, and this .* is binary"):
        search(table.assign(y=table["y"] > 0), store, start_from="sales")
    with pytest.raises(AutostackError, match="Did you mean 'sales'"):
        search(table, store, start_from="sale")


def test_the_estimate_inherits_selection_bias_as_far_as_the_rows_overlap(first, store, monkeypatch):
    def warm(table, bias):
        monkeypatch.setattr("autostack.workflows.warm_start._selection_bias", lambda _: bias)
        return search(table, store, start_from="sales", trials=2).result

    half = pd.concat([week(0).head(100), week(1).head(100)], ignore_index=True)
    tables = week(1), half.assign(new=np.arange(200) % 3), week(0), week(1).drop(columns="d")
    results = [warm(table, 1.0) for table in tables]
    assert [r.setup.options.warm_start.shared_rows for r in results] == [0, 100, 200, None]
    assert [r.setup.options.warm_start.bias for r in results] == [0, 0.5, 1, 1]
    assert results[2].estimate.selection_bias == 1  # for the week after
    assert results[2].estimate.value > 1.05 * warm(week(0), 0.0).estimate.value


def test_a_resume_goes_on_with_the_start_that_it_had(first, store):
    members = useful(first.result)
    begun = search(week(1), store, "next", start_from="sales", trials=1)
    # By now this name would mean the search itself.
    options = {"start_from": "next", "trials": len(members)}
    resumed = search(week(1), store, "next", begun.logged.run_id, **options).result
    assert {trial.member.key for trial in resumed.trials} == members
    assert resumed.setup.options.warm_start == begun.result.setup.options.warm_start


@pytest.mark.parametrize("y", ["y", ColumnNames(["y", "d"])])
def test_a_job_that_starts_from_its_own_name_works_in_its_first_week(tmp_path, y):
    def job(seed, start="job", resume=None, trials=1):
        settings = Settings(trials=trials, folds=3, space=SPACE, start_from=start)
        wiring = {"tracking_uri": str(tmp_path), "executor": InlineExecutor()}
        return workflows.search(week(seed), y, settings, name="job", resume=resume, **wiring)

    cold = job(0)
    with pytest.raises(AutostackError, match="no search named 'jobs'"):
        job(0, "jobs")
    assert any("starts afresh" in notice.message for notice in cold.results[0].notices)
    assert "start-from" not in cold.results[0].setup.config
    assert len(job(0, resume=cold.logged.run_id, trials=2).results[0].trials) == 2
    assert job(1).results[0].setup.options.warm_start is not None
