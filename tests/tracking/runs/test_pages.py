import json
from dataclasses import replace

from stores import client, customers, runs

from autostack.errors import Notice
from autostack.settings import PromotedTrial
from autostack.tracking import find_model, load_meta_features
from autostack.tracking.runs.evaluations import log_evaluation
from autostack.tracking.runs.pages import VIEW_TAG, describe


def table_in(run):
    """Return the lines of the Markdown table in a run's description."""
    return [line for line in run.data.tags["mlflow.note.content"].splitlines() if line[:1] == "|"]


def prepared_table(experiment_id):
    """Return the runs that the UI lists under the link of `autostack ui`, in their order."""
    view = json.loads(client().get_experiment(experiment_id).tags[VIEW_TAG])
    return client().search_runs(
        [experiment_id], view["searchFilter"], order_by=[view["orderByKey"]]
    )


def test_the_table_of_runs_starts_with_the_search_and_its_marked_winner(logged, recording):
    result = recording.result
    other = next(t for t in result.trials if t.score and t.number != result.winner.number)
    replace(recording, result=replace(result, winner=other, served=other.candidate)).play(
        resume=logged.run_id
    )
    search, winner, *rest = client().search_runs([logged.experiment_id], order_by=["metrics.place"])
    assert search.info.run_id == logged.run_id
    assert winner.info.run_name.startswith(f"{other.number} ★ winner")
    assert not any("winner" in run.info.run_name for run in rest)
    assert not any("The model is" in run.data.tags["mlflow.note.content"] for run in rest)


def test_a_promoted_models_page_names_its_trial_and_how_to_load_it(logged, recording):
    options = replace(recording.setup.options, promoted_trial=PromotedTrial(3, "3" * 32))
    recording.changed(derived_from=logged.run_id, options=options).play()
    page = client().get_model_version("churn", "2").description
    assert "Promoted from [trial 3](" in page and "3" * 32 in page
    assert "load_best('churn', version=2" in page


def test_each_trials_page_previews_its_meta_features(logged):
    for run in runs()[1]:
        if run.info.status == "FINISHED":
            header, _, first, *_ = table_in(run)
            header = header.replace("&emsp;", "")
            names, cells = header.strip("|").split("|"), first.strip("|").split("|")
            row = load_meta_features(run.info.run_id).iloc[0]
            assert cells == [row["row_id"], *(f"{row[name]:.4g}" for name in names[1:])]


def test_a_description_holds_no_markup_of_the_users(recording):
    notice = Notice("leak", "<img src=x> [link](http://example.com)\n# title")
    text = describe(replace(recording.result, notices=[notice]))
    assert "img src=x" in text
    assert not any(markup in text for markup in ("<", "[", "http:", "\n#"))


def test_the_winners_page_shows_the_members_that_the_model_has(store, recording):
    trial = next(t for t in recording.result.trials if t.score and len(t.candidate.members) > 1)
    *dropped, kept = trial.candidate.members
    served = replace(trial.candidate, members=(kept,))
    result = replace(recording.result, winner=trial, served=served, shares={kept.name: 1.0})
    logged = replace(recording, result=result).play()

    search, winner, *_ = prepared_table(logged.experiment_id)
    assert winner.info.run_name.endswith(f": {kept.name}")
    for run in (search, winner):
        assert run.data.tags["autostack.model_members"] == kept.name
        left_out = f"1 of the trial's {len(dropped) + 1} members, and leaves out {dropped[0].name}"
        assert left_out in run.data.tags["mlflow.note.content"]
    assert kept.name in table_in(winner)[0] and dropped[0].name not in table_in(winner)[0]


def test_evaluations_are_listed_with_their_tables_and_verdicts(logged, recording):
    X, y = customers()
    stored = find_model()
    log_evaluation(stored, stored.load().evaluate(X, y), "data/may|<b>.csv")
    recording.play(promote=False)  # The table now shows another search than the champion's.
    assert prepared_table(logged.experiment_id)[2].info.run_name == "evaluations of version 1"

    reversed_labels = y.map({"left": "stayed", "stayed": "left"})
    log_evaluation(stored, stored.load().evaluate(X, reversed_labels), "june.csv")
    _, _, june, may = table_in(prepared_table(logged.experiment_id)[2])
    assert june.startswith("|2|june.csv|160|") and "|worse|" in june
    assert may.startswith("|1|may&#124;&#60;b&#62;.csv|160|")
