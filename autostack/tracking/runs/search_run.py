"""Writes one search to its run, in an order that leaves it resumable after any step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Result, Setup, Trial
from autostack.tracking.formats.plain import to_data, write_arrays
from autostack.tracking.formats.reader import member_file
from autostack.tracking.formats.results import write_result
from autostack.tracking.formats.samples import write_sample
from autostack.tracking.formats.setups import write_setup
from autostack.tracking.models import champion, registry
from autostack.tracking.models.contest import Claim
from autostack.tracking.models.logged import (
    describe_version,
    discard_drafts,
    log_model,
    row_keepers,
)
from autostack.tracking.runs import view
from autostack.tracking.runs.description import as_text, describe
from autostack.tracking.runs.preview import Preview
from autostack.tracking.runs.stored_search import reader_of
from autostack.tracking.runs.trial_runs import log_trial, mark_winner, read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.catalog import unless_missing
from autostack.tracking.store.client import Store, timestamp
from autostack.tracking.store.experiments import experiment_for
from autostack.tracking.store.markers import Marker

if TYPE_CHECKING:
    from mlflow.entities import Run


@dataclass(frozen=True)
class Logged:
    """Where a finished search and its model are."""

    run_id: str
    experiment_id: str
    tracking_uri: str  # without credentials
    model_uri: str | None = None  # None if the search has no name, and the model holds rows
    version: int | None = None  # None for a search with no name, which registers nothing
    champion: bool = False
    champion_note: str = "The search has no name, so its model is not registered."
    model_bytes: int = 0


class SearchRun:
    """A search's parent run. One thread uses it."""

    def __init__(self, store: Store, marker: Marker, run: "Run", setup: Setup) -> None:
        self.store, self.marker, self.run, self._setup = store, marker, run, setup
        self.run_id: str = run.info.run_id
        self._files = store.files(run)
        self._trial_runs: dict[int, str] = {}
        self._preview = Preview(setup.problem, with_labels=setup.name is not None)
        self._reopened = self._has_sample = False

    @classmethod
    def create(cls, store: Store, marker: Marker, setup: Setup) -> "SearchRun":
        name = None if setup.name is None else layout.registered_name(setup.name)
        tags = {layout.FINGERPRINT + key: value for key, value in setup.fingerprints.items()} | {
            layout.FORMAT_TAG: str(layout.FORMAT),
            layout.ATTEMPT: marker.token,
            layout.ACTIVE_AT: timestamp(),
            layout.PROJECT: store.location.project,
        }
        if setup.name is not None:
            _check_name_is_free(store, setup.name)
            tags[layout.NAME] = setup.name
        if setup.derived_from:
            tags[layout.DERIVED_FROM] = setup.derived_from
        if promoted := setup.options.promoted_trial:
            tags[layout.PROMOTED_TRIAL] = promoted.run_id
        experiment = experiment_for(store, name or layout.UNNAMED_EXPERIMENT)
        title = f"from {setup.derived_from[:8]}" if setup.derived_from else "search"
        if promoted:
            title = f"trial {promoted.number} {title}"
        run = store.create_run(
            experiment, f"{name or setup.problem.data.target[:200]} {title}", tags
        )
        return cls(store, marker, run, setup)

    def reopen(self) -> Checkpoint:
        """Take the run over: discard half-written trials, and read back all the rest."""
        client, self._reopened = self.store.client, True
        tags = {
            layout.FORMAT_TAG: layout.FORMAT,  # as what is added from now on will be
            layout.ATTEMPT: self.marker.token,
            layout.ACTIVE_AT: timestamp(),
            layout.PROJECT: self.store.location.project,
        }
        self.store.log(self.run_id, tags=tags)
        client.update_run(self.run_id, status="RUNNING")
        if layout.ERROR in self.run.data.tags:
            self.store.once(
                lambda: client.delete_tag(self.run_id, layout.ERROR),
                lambda: layout.ERROR not in client.get_run(self.run_id).data.tags,
            )

        if not self.run.data.params:  # It died before it had stored anything.
            return Checkpoint([], [], 0.0)
        reader = reader_of(self.store, self.run)
        members = reader.members()
        for fitted in members:
            self._preview.add(fitted)
        trials = []
        for child in list(self.store.children(self.run)):
            trial = read_trial(child, reader)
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
        state = view.view_state(self.run_id)
        self.store.client.set_experiment_tag(self.run.info.experiment_id, view.TAG, state)
        if self.run.data.params:
            return
        with self._staging() as folder:
            write_setup(setup, folder)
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
        if self._setup.name is not None:
            with self._staging() as folder:
                write_sample(sample, self._setup.problem.data.encoder, folder / layout.SAMPLE_FILE)
        self._has_sample = True

    def log_member(self, fitted: NestedMember) -> None:
        self._preview.add(fitted)
        with self._staging(layout.MEMBERS_FOLDER) as folder:
            write_arrays(to_data(fitted), folder / member_file(fitted.member))

    def log_trial(self, trial: Trial) -> None:
        if trial.number in self._trial_runs:
            return
        if trial.leads:
            self.store.log(self.run_id, metrics=[("best_score", trial.score, trial.number)])
        text = self._preview.table(trial.candidate) if trial.error is None else as_text(trial.error)
        run_id = log_trial(self.store, self.run, trial, text, self._place(trial))
        self._trial_runs[trial.number] = run_id

    def heartbeat(self, elapsed: float) -> None:
        self.store.log(self.run_id, tags={layout.ELAPSED: elapsed, layout.ACTIVE_AT: timestamp()})

    def finish(self, result: Result, report_html: str, claim: Claim) -> Logged:
        store, name = self.store, result.setup.name
        for trial in result.trials:
            self.log_trial(trial)
        if not self._has_sample:
            self.log_sample(result.sample)
        logged = Logged(self.run_id, self.run.info.experiment_id, store.location.public_uri)
        self._keep_former_ending()
        with self._staging() as folder:
            write_result(result, report_html, folder)
        tags = {
            layout.WINNER: result.winner.number,
            layout.DESCRIPTION: describe(result),
            layout.MODEL_ID: "",  # not the one from before it was resumed
        }
        if name is not None or not row_keepers(result):
            logged, model_tags = self._store_model(result, claim, logged)
            tags |= model_tags

        first = min(filter(math.isfinite, map(self._place, result.trials)), default=0.0)
        step = 1 + abs(first)
        self._mark_winner(result, first - step)
        metrics = [*_result_metrics(result, logged.model_bytes), (view.PLACE, first - 2 * step, 0)]
        store.log(self.run_id, metrics=metrics, tags=tags | {layout.ACTIVE_AT: timestamp()})
        self.end("FINISHED")
        return logged

    def _keep_former_ending(self) -> None:
        """The version from before a resume remains, and so must the files that describe it."""
        store, model_id = self.store, self.run.data.tags.get(layout.MODEL_ID)
        if not model_id or self._setup.name is None:
            return
        folder = f"{layout.SUPERSEDED_FOLDER}/{model_id}"
        if layout.RESULT_FILE in store.file_names(self.run, folder):  # which is copied last
            return
        registry.pin_figures(store, self.run)
        present = store.file_names(self.run)
        for name in layout.ENDING_FILES:
            if name in present:
                with store.fetch(self.run, name) as file:
                    self._files.log_artifact(str(file), folder)

    def _store_model(
        self, result: Result, claim: Claim, logged: Logged
    ) -> tuple[Logged, dict[str, Any]]:
        """As a version of the search's name, if it has one. Also gives the tags that lead to it."""
        store, summary = self.store, describe(result)
        model, size = log_model(store, self.run, self.marker, result)
        tags = {layout.MODEL_ID: model.model_id}
        logged = replace(logged, model_uri=f"models:/{model.model_id}", model_bytes=size)
        if result.setup.name is not None:
            name = layout.registered_name(result.setup.name)
            version, wins, note = champion.enter(store, name, model, result, summary, size, claim)
            page = describe_version(store, model, name, version, summary)
            tags |= {layout.VERSION: str(version), layout.DESCRIPTION: page}
            uri = f"models:/{name}/{version}"
            logged = replace(
                logged, model_uri=uri, version=version, champion=wins, champion_note=note
            )
        if self._reopened:
            discard_drafts(store, self.run, model)
        return logged, tags

    def _place(self, trial: Trial) -> float:
        return math.nan if trial.score is None else self._setup.problem.metric.error(trial.score)

    def _mark_winner(self, result: Result, place: float) -> None:
        former = self.run.data.tags.get(layout.WINNER)  # before it was resumed
        for trial in result.trials:
            won = trial.number == result.winner.number
            if won or str(trial.number) == former:
                run_id = self._trial_runs[trial.number]
                mark_winner(self.store, run_id, trial, won, place if won else self._place(trial))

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


def _check_name_is_free(store: Store, name: str) -> None:
    """Our versions and our alias would change what someone else's model serves."""
    registered = unless_missing(store.client.get_registered_model, layout.registered_name(name))
    versions = registered.latest_versions if registered else []
    is_theirs = versions and not any(layout.ATTEMPT in version.tags for version in versions)
    if is_theirs and not next(store.searches_named(name), None):
        raise AutostackError(
            f"{store.location} has a model named {name!r} that autostack did not make. "
            "Give the search another name."
        )


def _result_metrics(result: Result, model_bytes: int) -> list[tuple[str, float | None, int]]:
    values = {
        "score": result.winner.score,
        "selection_score": result.winner.score,
        "estimate": result.estimate.value,
        "estimate_low": result.estimate.interval[0],
        "estimate_high": result.estimate.interval[1],
        "best_single_score": result.best_single[1],
        "test_score": result.test.score if result.test else None,
        "trials": len(result.trials),
        "latency_ms": result.latency_ms,
        "batch_ms": result.batch_ms,
        "model_bytes": model_bytes or None,
    }
    return [(name, value, 0) for name, value in values.items()]
