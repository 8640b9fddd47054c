"""Write a trial as a child run of its search, and read it back.

A trial is read back from the params ``member.<slot>``, which hold each member as JSON, and from
the tag ``autostack.record``, which holds the rest. A value too long for MLflow goes on under
``<key>/1``, ``<key>/2`` and so on. The other keys repeat the trial for people who sort and plot:

=======  =====================================================================================
params   ``members``, ``learners``, ``n_members``, ``use_probas``, ``passthrough``, ``kind``,
         ``meta_learner``, and ``meta.<name>`` for its hyperparameters. ``new.<slot>.<name>``
         and ``new.<slot>.recipe.<name>`` describe the member that the trial tried.
metrics  ``score``, ``fold_score`` (stepped by fold), other common metrics, ``fit_seconds``,
         ``latency_ms``, and ``place``, which only sorts the table.
=======  =====================================================================================

The run of a trial with no score, pruned ones included, is FAILED and gives the reason.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from autostack.nesting.candidate import Candidate, Member
from autostack.search.records import Trial
from autostack.tracking.formats import SearchReader, to_data
from autostack.tracking.runs import pages
from autostack.tracking.store import layout
from autostack.tracking.store.layout import legal_key, to_json
from autostack.tracking.store.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run


def log_trial(store: Store, search: "Run", trial: Trial, description: str, place: float) -> str:
    """Log a trial, and return the id of its run.

    The run is ended last, and only then counts as a trial, so a crash leaves no half of one.
    """
    members = _members_by_param(trial.candidate)
    record = to_data(trial)
    record["candidate"]["members"] = list(members)
    tags = {
        layout.PARENT: search.info.run_id,
        layout.SEARCH: search.info.run_id,
        layout.DESCRIPTION: description[: layout.MAX_TAG_LENGTH],
    }
    tags |= _split(layout.RECORD, to_json(record), layout.MAX_TAG_LENGTH)
    if trial.error is not None:
        tags[layout.ERROR] = trial.error[: layout.MAX_TAG_LENGTH]

    params = _readable_params(trial)
    for key, member in members.items():
        params |= _split(key, to_json(to_data(member)), layout.MAX_PARAM_LENGTH)

    run = store.create_run(search.info.experiment_id, pages.trial_name(trial), tags)
    store.log(run.info.run_id, params, [*_metrics(trial), (pages.PLACE, place, 0)])
    status = "FINISHED" if trial.error is None else "FAILED"
    end_time = run.info.start_time + int(1000 * trial.fit_seconds)  # for the UI's Duration
    store.client.set_terminated(run.info.run_id, status, end_time)
    return run.info.run_id


def read_trial(run: "Run", reader: SearchReader) -> Trial | None:
    """Read a trial from its run. Return None for another run, or for one that was never ended."""
    if layout.RECORD not in run.data.tags or run.info.status not in ("FINISHED", "FAILED"):
        return None
    record = json.loads(_join(layout.RECORD, run.data.tags))
    candidate = record["candidate"]
    candidate["members"] = [json.loads(_join(key, run.data.params)) for key in candidate["members"]]
    record = reader.trial_data(record)
    return Trial(candidate=Candidate.from_dict(record.pop("candidate")), **record)


def _members_by_param(candidate: Candidate) -> dict[str, Member]:
    """Give each member a key, which is numbered if an earlier member has the same slot."""
    members: dict[str, Member] = {}
    for position, member in enumerate(candidate.members):
        key = f"member.{legal_key(member.slot)}"
        if key in members:
            key += f".{position}"
        members[key] = member
    return members


def _readable_params(trial: Trial) -> dict[str, Any]:
    """Return the params that are only for people.

    Only the member that the trial tried is spelled out. A param for every hyperparameter of every
    member would make each trial several times as large.
    """
    candidate = trial.candidate
    params = {
        "members": ", ".join(member.name for member in candidate.members),
        "learners": ", ".join(sorted({member.learner for member in candidate.members})),
        "n_members": len(candidate.members),
        "use_probas": candidate.use_probas,
        "passthrough": candidate.passthrough,
        "meta_learner": candidate.meta_learner,
        "kind": trial.kind,
    }
    params |= {f"meta.{legal_key(key)}": value for key, value in candidate.meta_params.items()}
    for member in candidate.members:
        if member.name == trial.new_member:
            prefix = f"new.{legal_key(member.slot)}"
            params |= {f"{prefix}.{legal_key(key)}": value for key, value in member.params.items()}
            params |= {f"{prefix}.recipe.{key}": value for key, value in member.recipe.items()}
    return params


def _metrics(trial: Trial) -> list[tuple[str, float | None, int]]:
    values = {legal_key(name): value for name, value in trial.metrics.items()} | {
        "score": trial.score,
        "fit_seconds": trial.fit_seconds,
        "latency_ms": trial.latency_ms,
    }
    folds = [("fold_score", score, fold) for fold, score in enumerate(trial.fold_scores)]
    return [*((name, value, 0) for name, value in values.items()), *folds]


def _split(key: str, text: str, limit: int) -> dict[str, str]:
    """Spread a text that MLflow would cut short over the keys key, key/1, key/2 and so on."""
    parts = {key: text[:limit]}
    for start in range(limit, len(text), limit):
        parts[f"{key}/{len(parts)}"] = text[start : start + limit]
    return parts


def _join(key: str, values: Mapping[str, str]) -> str:
    """Put together what `_split` spread."""
    parts = [values[key]]
    while f"{key}/{len(parts)}" in values:
        parts.append(values[f"{key}/{len(parts)}"])
    return "".join(parts)
