"""A trial as a child run, and back.

The members are params, one each. The rest of the trial is JSON in a tag. All other params and
the metrics repeat that for people who sort, filter and plot.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from autostack.nesting.candidate import Candidate, Member
from autostack.search.records import Trial
from autostack.tracking.formats.plain import to_data
from autostack.tracking.formats.reader import SearchReader
from autostack.tracking.old_formats import upgrade_trial
from autostack.tracking.runs import view
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store
from autostack.tracking.store.layout import legal_key, to_json

if TYPE_CHECKING:
    from mlflow.entities import Run


def log_trial(
    store: Store, search: "Run", trial: Trial, description: str, place: float | None
) -> str:
    """Log a trial and return its run's id. It counts only once that run has ended."""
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

    run = store.create_run(search.info.experiment_id, run_name(trial), tags)
    store.log(run.info.run_id, params, [*_metrics(trial), (view.PLACE, place, 0)])
    status = "FINISHED" if trial.error is None else "FAILED"
    end_time = run.info.start_time + int(1000 * trial.fit_seconds)  # for the UI's Duration
    store.client.set_terminated(run.info.run_id, status, end_time)
    return run.info.run_id


def read_trial(run: "Run", reader: SearchReader) -> Trial | None:
    """None for a run that is not a trial, or whose search died while writing it."""
    if layout.RECORD not in run.data.tags or run.info.status not in ("FINISHED", "FAILED"):
        return None
    record = json.loads(_join(layout.RECORD, run.data.tags))
    candidate = record["candidate"]
    candidate["members"] = [json.loads(_join(key, run.data.params)) for key in candidate["members"]]
    record = reader.with_estimators(upgrade_trial(record))
    return Trial(candidate=Candidate.from_dict(record.pop("candidate")), **record)


def mark_winner(store: Store, run_id: str, trial: Trial, won: bool, place: float | None) -> None:
    """Name a trial's run for what it is, and put it at that place in the table."""
    store.client.update_run(run_id, name=run_name(trial, won))
    store.log(run_id, metrics=[(view.PLACE, place, 0)], tags={layout.WON: str(won).lower()})


def run_name(trial: Trial, won: bool = False) -> str:
    """Such as "12 grow knn: logistic of lightgbm, knn, mlp +2"."""
    candidate = trial.candidate
    names = sorted((m.name for m in candidate.members), key=lambda n: -trial.weights.get(n, 0))
    stack = ", ".join(names[:3]) + (f" +{len(names) - 3}" if len(names) > 3 else "")
    if len(names) > 1:
        stack = f"{candidate.meta_learner} of {stack}"
    tried = f" {trial.new_member}" if trial.new_member and len(names) > 1 else ""
    kind = "pruned" if trial.pruned else trial.kind
    return f"{trial.number} {'★ winner, ' * won}{kind}{tried}: {stack}"[:250]


def _members_by_param(candidate: Candidate) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for member in candidate.members:
        key = f"member.{legal_key(member.slot)}"
        members[f"{key}.{len(members)}" if key in members else key] = member
    return members


def _readable_params(trial: Trial) -> dict[str, Any]:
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
    # Only the member that the trial introduced: a row for every hyperparameter of every member
    # would make each trial several times as large.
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
    """MLflow cuts long values short, so the rest goes under key/1, key/2 and so on."""
    starts = enumerate(range(0, len(text), limit))
    return {f"{key}/{n}" if n else key: text[start : start + limit] for n, start in starts}


def _join(key: str, values: Mapping[str, str]) -> str:
    parts = [values[key]]
    while more := values.get(f"{key}/{len(parts)}"):
        parts.append(more)
    return "".join(parts)
