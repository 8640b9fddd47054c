"""Writes one search to its run, in an order that leaves it resumable after any step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import cloudpickle

from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Result, Setup, Trial
from autostack.tracking.models import registry
from autostack.tracking.runs import search_files, view
from autostack.tracking.runs.description import as_text, describe
from autostack.tracking.runs.preview import Preview
from autostack.tracking.runs.stored_search import read_members
from autostack.tracking.runs.trial_runs import log_trial, read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, timestamp
from autostack.tracking.store.markers import Marker

if TYPE_CHECKING:
    from mlflow.entities import Run


@dataclass(frozen=True)
class Logged:
    """Where a finished search and its model are."""

    run_id: str
    experiment_id: str
    model_uri: str
    version: int | None  # None for a search with no name, which registers nothing
    champion: bool
    champion_note: str  # what happened to the alias, and why
    model_bytes: int
    tracking_uri: str  # without credentials


class SearchRun:
    """A search's parent run. One thread uses it."""

    def __init__(self, store: Store, marker: Marker, run: "Run", setup: Setup) -> None:
        self.store, self.marker, self.run = store, marker, run
        self.run_id: str = run.info.run_id
        self._files = store.artifacts(run.info.artifact_uri)
        self._trial_runs: dict[int, str] = {}
        self._preview = Preview(setup.problem)
        self._reopened = self._has_sample = False

    @classmethod
    def create(cls, store: Store, marker: Marker, setup: Setup) -> "SearchRun":
        name = None if setup.name is None else layout.registered_name(setup.name)
        tags = {layout.FINGERPRINT + key: value for key, value in setup.fingerprints.items()} | {
            layout.FORMAT_TAG: str(layout.FORMAT),
            layout.ATTEMPT: marker.token,
            layout.ACTIVE_AT: timestamp(),
        }
        if setup.name is not None:
            tags[layout.NAME] = setup.name
        if setup.derived_from:
            tags[layout.DERIVED_FROM] = setup.derived_from
        experiment = store.experiment_for(name or layout.UNNAMED_EXPERIMENT)
        title = f"from {setup.derived_from[:8]}" if setup.derived_from else "search"
        title = f"{name or setup.problem.data.target[:200]} {title}"
        run = store.client.create_run(experiment, tags=tags, run_name=title)
        return cls(store, marker, run, setup)

    def reopen(self) -> Checkpoint:
        """Take the run over: discard half-written trials, and read back all the rest."""
        client, self._reopened = self.store.client, True
        tags = {layout.ATTEMPT: self.marker.token, layout.ACTIVE_AT: timestamp()}
        self.store.log(self.run_id, tags=tags)
        client.update_run(self.run_id, status="RUNNING")
        if layout.ERROR in self.run.data.tags:
            client.delete_tag(self.run_id, layout.ERROR)

        members = read_members(self.store, self.run)
        for fitted in members:
            self._preview.add(fitted)
        trials = []
        for child in list(self.store.children(self.run)):
            trial = read_trial(child)
            # After a power cut, a scored trial may have outlived a member's file.
            if trial and (trial.error is not None or self._preview.covers(trial.candidate)):
                trials.append(trial)
                self._trial_runs[trial.number] = child.info.run_id
            elif layout.RECORD in child.data.tags:
                client.set_terminated(child.info.run_id, "KILLED")
                client.delete_run(child.info.run_id)
        trials.sort(key=lambda trial: (trial.elapsed, trial.number))
        heartbeat = float(self.run.data.tags.get(layout.ELAPSED, 0))
        elapsed = max([heartbeat, *(trial.elapsed for trial in trials)])
        return Checkpoint(trials, members, elapsed)

    def log_setup(self, setup: Setup) -> None:
        """The params go last, so that a run that has them has its files too."""
        problem, data = setup.problem, setup.problem.data
        budget = {"autostack.seconds": setup.seconds, "autostack.trials": setup.trials}
        self.store.log(self.run_id, tags=budget | {layout.SEARCH: self.run_id})
        state = view.view_state(self.run_id, problem.metric.greater_is_better)
        self.store.client.set_experiment_tag(self.run.info.experiment_id, view.TAG, state)
        if self.run.data.params:
            return
        with self._staging() as folder:
            search_files.write_setup(setup, folder)
        params = {
            "target": data.target,
            "task": problem.task.kind,
            "metric": problem.metric.name,
            "rows": len(data.y),
            "columns": len(data.encoder.required_),
            "folds": len(problem.plan.outer_folds),
            "seed": problem.seed,
        }
        self.store.log(self.run_id, params)

    def log_sample(self, sample: object) -> None:
        with self._staging() as folder:
            (folder / layout.SAMPLE_FILE).write_bytes(cloudpickle.dumps(sample))
        self._has_sample = True

    def log_member(self, fitted: NestedMember) -> None:
        self._preview.add(fitted)
        with self._staging(layout.MEMBERS_FOLDER) as folder:
            fitted.save(folder / f"{fitted.member.key}.npz")

    def log_trial(self, trial: Trial) -> None:
        if trial.number in self._trial_runs:
            return
        if trial.leads:
            self.store.log(self.run_id, metrics=[("best_score", trial.score, trial.number)])
        text = self._preview.table(trial.candidate) if trial.error is None else as_text(trial.error)
        self._trial_runs[trial.number] = log_trial(self.store, self.run, trial, text)

    def heartbeat(self, elapsed: float) -> None:
        self.store.log(self.run_id, tags={layout.ELAPSED: elapsed, layout.ACTIVE_AT: timestamp()})

    def finish(self, result: Result, report_html: str) -> Logged:
        store, name = self.store, result.setup.name
        for trial in result.trials:
            self.log_trial(trial)
        if not self._has_sample:
            self.log_sample(result.sample)
        with self._staging() as folder:
            search_files.write_result(result, report_html, folder)
        with TemporaryDirectory(dir=self.marker.folder) as scratch:
            model, size = registry.log_model(
                store, self.run, self.marker.token, result, Path(scratch)
            )

        description = describe(result)
        uri, version, champion = f"models:/{model.model_id}", None, False
        note = "The search has no name, so its model is not registered."
        if name is not None:
            name = layout.registered_name(name)
            version, champion, note = registry.register(store, name, model, result, description)
            uri = f"models:/{name}/{version}"
        tags = {
            layout.WINNER: result.winner.number,
            layout.MODEL_ID: model.model_id,
            layout.DESCRIPTION: description,
            layout.ACTIVE_AT: timestamp(),
        }
        store.log(self.run_id, metrics=_result_metrics(result, size), tags=tags)
        if self._reopened:
            registry.discard_drafts(store, self.run, model)
        self.end("FINISHED")
        experiment, public_uri = self.run.info.experiment_id, store.location.public_uri
        return Logged(self.run_id, experiment, uri, version, champion, note, size, public_uri)

    def end(self, status: str, reason: str | None = None) -> None:
        if reason:
            self.store.log(self.run_id, tags={layout.ERROR: self.store.location.redact(reason)})
        self.store.client.set_terminated(self.run_id, status)

    @contextmanager
    def _staging(self, artifact_path: str | None = None) -> Iterator[Path]:
        """A folder whose files become artifacts; one by one, as only that is atomic."""
        with TemporaryDirectory(dir=self.marker.folder) as folder:
            yield Path(folder)
            for file in sorted(Path(folder).iterdir()):
                self._files.log_artifact(str(file), artifact_path)


def _result_metrics(result: Result, model_bytes: int) -> list[tuple[str, float | None, int]]:
    values = {
        "score": result.winner.score,  # which sorts the search next to its winner
        "selection_score": result.winner.score,
        "estimate": result.estimate.value,
        "estimate_low": result.estimate.interval[0],
        "estimate_high": result.estimate.interval[1],
        "best_single_score": result.best_single[1],
        "test_score": result.test.score if result.test else None,
        "trials": len(result.trials),
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "model_bytes": model_bytes,
    }
    return [(name, value, 0) for name, value in values.items()]
