"""Write what people see in MLflow's UI: the names and descriptions of runs, and their table.

Descriptions are Markdown, so all text of the user's goes through `as_text`.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from autostack import formatting
from autostack.tracking.store import layout

if TYPE_CHECKING:
    import numpy as np
    from mlflow.entities import Run

    from autostack.nesting.candidate import Candidate
    from autostack.nesting.library import NestedMember
    from autostack.nesting.problem import Problem
    from autostack.search.records import Result, Trial
    from autostack.tracking.store.store import Store

_MAX_LISTED = 8  # members, notices or columns, so that a description fits on a screen
_MAX_NAMED = 3  # members in a run's name, so that it fits in the table
_PREVIEW_ROWS = 3
# An underscore inside a word is no markup, and members' names are full of them.
_MARKUP = re.compile(r"[&<>\[\]`*~\\|#!:@$]|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")


def as_text(value: object) -> str:
    """Escape a user's text, so that nothing is left in it that Markdown or HTML would act on."""
    text = " ".join(str(value).split())[:400]
    return _MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", text)


def table_row(*cells: str) -> str:
    """Join cells into a row of a Markdown table."""
    return f"|{'|'.join(cells)}|"


def table_header(*names: str) -> str:
    """Write the first two lines of a Markdown table, with the padding that MLflow's lack."""
    padded = [f"{name}&emsp;" for name in names]
    return table_row(*padded) + "\n" + table_row(*["---"] * len(names))


# The table of runs

VIEW_KEY = "last-search"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"  # as the UI's Share button writes on an experiment

# The table is sorted by this metric. A trial's place is its error, and these come before any.
PLACE = "place"
SEARCH_PLACE, WINNER_PLACE, EVALUATIONS_PLACE = -3e30, -2e30, -1e30

_COLUMNS = [
    "metrics.`score`",
    "tags.`autostack.champion`",
    "attributes.`Models`",
    f"tags.`{layout.MODEL_MEMBERS}`",
    "metrics.`latency_ms`",
    "params.`meta_learner`",
    "params.`n_members`",
    "params.`use_probas`",
    "params.`passthrough`",
]


def show_search(store: "Store", search: "Run") -> None:
    """Prepare the table that `autostack ui` opens on, for one search of an experiment.

    The table lists the search, its winner, the evaluations of the experiment's models, and the
    other trials by score. Left alone, the UI would fold the trials away and show no metric.
    """
    run_id, experiment_id = search.info.run_id, search.info.experiment_id
    state = {
        # Under a filter, the UI lists child runs without folding them.
        "searchFilter": f"tags.`{layout.SEARCH}` = '{run_id}'",
        "orderByKey": f"metrics.`{PLACE}`",
        "orderByAsc": True,
        "selectedColumns": _COLUMNS,
        "columnOrder": ["tags.`mlflow.runName`", *_COLUMNS],
    }
    store.tag_experiment(experiment_id, VIEW_TAG, layout.to_json(state))
    # A filter has no "or", so the evaluations take the tag of whichever search is shown.
    for run in list(store.catalog.runs([experiment_id], {layout.EVALUATES: None})):
        store.log(run.info.run_id, tags={layout.SEARCH: run_id})


def shown_search(store: "Store", experiment_id: str) -> str | None:
    """Return the id of the search that an experiment's table was prepared for, if any."""
    state = store.client.get_experiment(experiment_id).tags.get(VIEW_TAG, "")
    found = re.search(r"'([0-9a-f]{32})'", state)
    return found[1] if found else None


# A trial's run


def trial_name(trial: "Trial", shares: Mapping[str, float] | None = None) -> str:
    """Name a trial's run, as in "12 grow knn: logistic of lightgbm, knn, mlp +2".

    The winner is given the `shares` of the model's members, and its name lists only those.
    """
    candidate = trial.candidate
    words = [str(trial.number)]
    if shares is None:
        shares = {member.name: trial.weights.get(member.name, 0) for member in candidate.members}
    else:
        words.append("★ winner,")
    words.append("pruned" if trial.pruned else trial.kind)
    if trial.new_member and len(candidate.members) > 1:
        words.append(trial.new_member)

    names = by_share(shares)
    stack = ", ".join(names[:_MAX_NAMED])
    if len(names) > _MAX_NAMED:
        stack += f" +{len(names) - _MAX_NAMED}"
    if len(names) > 1:
        stack = f"{candidate.meta_learner} of {stack}"
    return f"{' '.join(words)}: {stack}"[: layout.MAX_RUN_NAME_LENGTH]


def by_share(shares: Mapping[str, float]) -> list[str]:
    """List the members' names, the largest share first."""
    return sorted(shares, key=lambda name: -shares[name])


class Preview:
    """The first rows of each trial's meta-features, as a Markdown table for its run's page.

    A file for each trial would take several times the space of the trial itself. Without
    `with_labels`, rows are numbered, so that the page holds no label of the user's.
    """

    def __init__(self, problem: "Problem", with_labels: bool) -> None:
        self._problem = problem
        self._rows = problem.plan.predicted_rows[:_PREVIEW_ROWS]
        self._ids = problem.data.row_ids[self._rows] if with_labels else self._rows
        self._heads: dict[str, np.ndarray] = {}

    def add(self, fitted: "NestedMember") -> None:
        """Keep the first out-of-fold predictions of a member."""
        self._heads[fitted.member.key] = fitted.out_of_fold(self._problem.plan.fold)[self._rows]

    def covers(self, candidate: "Candidate") -> bool:
        """Tell whether all members of a candidate have been added."""
        return all(member.key in self._heads for member in candidate.members)

    def table(self, candidate: "Candidate", shares: Mapping[str, float]) -> str:
        """Write the table. Only its first columns fit, so the largest shares come first."""
        from autostack.nesting.scoring import meta_model

        members = sorted(candidate.members, key=lambda member: -shares.get(member.name, 0))
        model = meta_model(self._problem, replace(candidate, members=tuple(members)))
        names = model.member_feature_names
        features = model.member_features([self._heads[member.key] for member in members])

        title = "The first rows of the meta-features"
        if len(names) > _MAX_LISTED:
            title += f", in {_MAX_LISTED} of their {len(names)} columns"
        lines = [f"{title}; `load_meta_features` gives all.", ""]
        lines.append(table_header("row_id", *map(as_text, names[:_MAX_LISTED])))
        for row_id, values in zip(self._ids, features[:, :_MAX_LISTED], strict=True):
            lines.append(table_row(as_text(row_id), *(f"{value:.4g}" for value in values)))
        return "\n".join(lines)


def describe_members(result: "Result") -> str:
    """Say which members the model has, and which of the winning trial's it leaves out."""
    names = by_share(result.shares)
    members = as_text(formatting.listed(names, _MAX_LISTED))
    if len(names) == 1:
        text = f"The model is {members} alone."
    else:
        text = f"The model is {as_text(result.served.meta_learner)} over {members}."
    scored = [member.name for member in result.winner.candidate.members]
    left_out = [name for name in scored if name not in result.shares]
    if left_out:
        text += (
            f" It has {len(names)} of the trial's {len(scored)} members, and leaves out "
            f"{as_text(formatting.listed(left_out, _MAX_LISTED))}."
        )
    return text


# A search's run


def describe(result: "Result") -> str:
    """Tell a search's result in a few lines, for the pages of its run and of its model."""
    problem, estimate = result.setup.problem, result.estimate
    rows = "rows like these" if result.other_estimates else "new rows"
    paragraphs = [
        f"**Expect {as_text(problem.metric.name)} {formatting.number(estimate.value)}** on {rows} "
        f"(95% interval {formatting.span(estimate.interval)}), predicting "
        f"{as_text(problem.data.target)} from {len(problem.data.y):,} rows."
    ]
    paragraphs += [f"**{as_text(other.describe(problem))}**" for other in result.other_estimates]
    paragraphs.append(f"{_describe_origin(result)} {describe_members(result)}")
    if len(result.shares) > 1:
        single, score = result.best_single
        paragraphs.append(
            f"The trial's selection score is {formatting.number(result.winner.score)}; the best "
            f"single member, {as_text(single)}, has {formatting.number(score)}."
        )
    if result.test is not None:
        test = result.test
        score_text = formatting.number(test.score)
        paragraphs.append(f"On {test.rows:,} {test.source} rows the model scored {score_text}.")
    if result.notices:
        notices = result.notices[:_MAX_LISTED]
        paragraphs.append("\n".join(f"- {as_text(notice.message)}" for notice in notices))
    paragraphs.append("The report and the leaderboard are among the artifacts of the search's run.")
    return "\n\n".join(paragraphs)


def _describe_origin(result: "Result") -> str:
    """Say which trial won, or link to the search that was refitted or promoted from."""
    setup = result.setup
    if not setup.derived_from:
        return f"Trial {result.winner.number} won, of {len(result.trials)}."
    search = f"[search {setup.derived_from[:8]}](#/runs/{setup.derived_from})"
    trial = setup.options.promoted_trial
    if trial is None:
        return f"Refitted from {search}."
    return f"Promoted from [trial {trial.number}](#/runs/{trial.run_id}) of {search}."
