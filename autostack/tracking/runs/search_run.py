"""Write one search to its run, in an order that leaves it resumable after any step.

=======  =====================================================================================
params   ``target``, ``task``, ``metric``, ``rows``, ``columns``, ``folds``, ``seed``, and any
         ``cv``, ``gap``, ``increasing``, ``decreasing`` and ``start_from``
metrics  ``estimate``, ``estimate_low``, ``estimate_high``, ``selection_score`` (also as
         ``score``), ``best_single_score``, ``test_score``, ``trials``, ``latency_ms``,
         ``batch_ms``, ``model_bytes``, and ``best_score``, which is stepped by trial
=======  =====================================================================================

The tags are listed in `layout`, and the files in `formats`. The run ends as FINISHED, as FAILED
with the reason in the tag ``autostack.error``, or as KILLED if the search was stopped. After
``kill -9`` it stays RUNNING until it is resumed.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from autostack.nesting.library import NestedMember
from autostack.search.records import Checkpoint, Result, Setup, Trial
from autostack.tracking import formats
from autostack.tracking.models import champion, registry
from autostack.tracking.models.champion import Challenge
from autostack.tracking.models.logged import (
    describe_version,
    discard_drafts,
    log_model,
    row_keepers,
)
from autostack.tracking.runs import pages
from autostack.tracking.runs.stored_search import reader_of
from autostack.tracking.runs.trial_runs import log_trial, read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.markers import Marker
from autostack.tracking.store.store import Store, timestamp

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
    """The parent run of a search, which is being written. Only one thread may use it."""

    def __init__(self, store: Store, marker: Marker, run: "Run", setup: Setup) -> None:
        self.store, self.marker, self.run, self._setup = store, marker, run, setup
        self.run_id: str = run.info.run_id
        self._files = store.files(run)
        self._trial_runs: dict[int, str] = {}
        self._preview = pages.Preview(setup.problem, with_labels=setup.name is not None)
        self._reopened = self._has_sample = False

    @classmethod
    def create(cls, store: Store, marker: Marker, setup: Setup, tags: dict[str, str]) -> Self:
        """Start the run of a new search, once it is certain that the store can take its model."""
        tags = tags | _attempt_tags(store, marker)
        tags |= {layout.FINGERPRINT + part: value for part, value in setup.fingerprints.items()}
        name, title = None, "search"
        if setup.name is not None:
            registry.check_name_is_free(store, setup.name)
            name, tags[layout.NAME] = layout.registered_name(setup.name), setup.name
        if setup.derived_from:
            tags[layout.DERIVED_FROM] = setup.derived_from
            title = f"from {setup.derived_from[:8]}"
        promoted = setup.options.promoted_trial
        if promoted is not None:
            tags[layout.PROMOTED_TRIAL] = promoted.run_id
            title = f"trial {promoted.number} {title}"

        experiment_id = store.experiment_for(name or layout.UNNAMED_EXPERIMENT)
        store.check_takes_model(experiment_id, setup.name)
        subject = setup.problem.data.target[: layout.MAX_NAME_LENGTH]
        if name and layout.PART not in tags:
            subject = name
        run = store.create_run(experiment_id, f"{subject} {title}", tags)
        return cls(store, marker, run, setup)

    def reopen(self) -> Checkpoint:
        """Take the run over: discard half-written trials, and read back all the rest."""
        store, client = self.store, self.store.client
        self._mark_running()
        if not self.run.data.params:  # It died before it had stored anything.
            return Checkpoint([], [], 0.0)

        reader = reader_of(store, self.run)
        members = reader.members()
        for fitted in members:
            self._preview.add(fitted)
        trials = []
        for child in list(store.children(self.run)):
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

    def _mark_running(self) -> None:
        store, client = self.store, self.store.client
        self._reopened = True
        store.check_takes_model(self.run.info.experiment_id, self._setup.name)
        store.log(self.run_id, tags=_attempt_tags(store, self.marker))
        client.update_run(self.run_id, status="RUNNING")
        if layout.ERROR in self.run.data.tags:
            store.once(
                lambda: client.delete_tag(self.run_id, layout.ERROR),
                lambda: layout.ERROR not in client.get_run(self.run_id).data.tags,
            )

    def log_setup(self, setup: Setup) -> None:
        """Log the setup. The params go last, so that a run that has them has its files too."""
        problem, data = setup.problem, setup.problem.data
        tags = {
            "autostack.seconds": setup.seconds,
            "autostack.trials": setup.trials,
            layout.SEARCH: self.run_id,
        }
        self.store.log(self.run_id, metrics=[(pages.PLACE, pages.SEARCH_PLACE, 0)], tags=tags)
        pages.show_search(self.store, self.run)
        self._log_config(setup)
        if self.run.data.params:  # An earlier attempt has logged the rest.
            return
        with self._staging() as folder:
            formats.write_setup(setup, folder)
        params = {
            "target": data.target,
            "task": problem.task.kind,
            "metric": problem.metric.name,
            "rows": len(data.y),
            "columns": len(data.encoder.required_),
            "folds": len(problem.plan.outer_folds),
            "seed": problem.seed,
        }
        if setup.options.preprocessor:
            params["preprocessor"] = setup.options.preprocessor
        for direction in ("increasing", "decreasing"):
            if getattr(setup.options, direction):
                params[direction] = ", ".join(getattr(setup.options, direction))
        given = {"cv": setup.options.own_folds, "gap": data.gap}
        if setup.options.warm_start is not None:
            given["start_from"] = setup.options.warm_start.run_id
        params |= {name: value for name, value in given.items() if value is not None}
        self.store.log(self.run_id, params)

    def _log_config(self, setup: Setup) -> None:
        if setup.config is not None:
            with self._staging() as folder:
                (folder / layout.CONFIG_FILE).write_text(setup.config, encoding="utf-8")

    def log_sample(self, sample: object) -> None:
        """Store a few raw rows, if the search has a name."""
        if self._setup.name is not None:
            with self._staging() as folder:
                encoder = self._setup.problem.data.encoder
                formats.write_sample(sample, encoder, folder / layout.SAMPLE_FILE)
        self._has_sample = True

    def log_member(self, fitted: NestedMember) -> None:
        """Store a member's nested predictions, ahead of any trial that uses them."""
        self._preview.add(fitted)
        with self._staging(layout.MEMBERS_FOLDER) as folder:
            formats.write_arrays(formats.to_data(fitted), folder / f"{fitted.member.key}.npz")

    def log_trial(self, trial: Trial) -> None:
        """Log a trial as a child run, unless it has one."""
        if trial.number in self._trial_runs:
            return
        if trial.leads:
            self.store.log(self.run_id, metrics=[("best_score", trial.score, trial.number)])
        page, place = self._trial_page(trial), self._place(trial)
        self._trial_runs[trial.number] = log_trial(self.store, self.run, trial, page, place)

    def _trial_page(self, trial: Trial) -> str:
        if trial.error is not None:
            return pages.as_text(trial.error)
        return self._preview.table(trial.candidate, trial.weights)

    def _place(self, trial: Trial) -> float:
        """Return the value by which the UI's table sorts a trial. NaN comes last."""
        return math.nan if trial.score is None else self._setup.problem.metric.error(trial.score)

    def heartbeat(self, elapsed: float) -> None:
        """Record the time spent, and that the search is alive."""
        self.store.log(self.run_id, tags={layout.ELAPSED: elapsed, layout.ACTIVE_AT: timestamp()})

    def finish(self, result: Result, report_html: str, challenge: Challenge) -> Logged:
        """Store the result and the model, and end the run.

        The search of one of several targets leaves the model to the run of them all.
        """
        for trial in result.trials:
            self.log_trial(trial)
        if not self._has_sample:
            self.log_sample(result.sample)
        self._keep_former_ending()
        with self._staging() as folder:
            formats.write_result(result, report_html, folder)

        logged = self._without_model()
        tags = {
            layout.WINNER: result.winner.number,
            layout.DESCRIPTION: pages.describe(result),
            layout.MODEL_MEMBERS: ", ".join(pages.by_share(result.shares)),
        }
        if layout.PART not in self.run.data.tags:
            logged = self._store_model(result.model, [result], [challenge], tags)
        self._mark_winner(result, tags[layout.MODEL_MEMBERS])
        tags[layout.ACTIVE_AT] = timestamp()
        self.store.log(self.run_id, metrics=_result_metrics(result, logged.model_bytes), tags=tags)
        self.end("FINISHED")
        return logged

    def _mark_winner(self, result: Result, model_members: object) -> None:
        """Make the winner's run describe the model, and restore the winner from before a resume."""
        former = self.run.data.tags.get(layout.WINNER)
        for trial in result.trials:
            if trial.number == result.winner.number:
                name, place = pages.trial_name(trial, result.shares), pages.WINNER_PLACE
                preview = self._preview.table(result.served, result.shares)
                page = f"{pages.describe_members(result)}\n\n{preview}"
                tags = {layout.WON: "true", layout.MODEL_MEMBERS: model_members}
            elif str(trial.number) == former:
                name, place = pages.trial_name(trial), self._place(trial)
                page = self._trial_page(trial)
                tags = {layout.WON: "false", layout.MODEL_MEMBERS: ""}
            else:
                continue
            run_id, tags[layout.DESCRIPTION] = self._trial_runs[trial.number], page
            self.store.client.update_run(run_id, name=name)
            self.store.log(run_id, metrics=[(pages.PLACE, place, 0)], tags=tags)

    def _keep_former_ending(self) -> None:
        """Copy aside the files that describe the version from before a resume, which remains."""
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
        self,
        fitted: Any,
        results: Sequence[Result],
        challenges: Sequence[Challenge],
        tags: dict[str, Any],
    ) -> Logged:
        """Log the model, register it if it has a name, and point the run's `tags` at it.

        There is a result and a challenge for each target. A search with no name stores nothing of
        its table, and so no model that holds rows.
        """
        store, summary, logged = self.store, tags[layout.DESCRIPTION], self._without_model()
        if self._setup.name is None and any(map(row_keepers, results)):
            tags[layout.MODEL_ID] = ""  # and not the one from before a resume
            return logged
        model, size = log_model(store, self.run, self.marker, fitted, results)
        tags[layout.MODEL_ID] = model.model_id
        logged = replace(logged, model_uri=f"models:/{model.model_id}", model_bytes=size)
        if self._setup.name is not None:
            name = layout.registered_name(self._setup.name)
            version, wins, note = champion.enter(
                store, name, model, results, summary, size, challenges
            )
            page = describe_version(store, model, name, version, summary)
            tags |= {layout.VERSION: str(version), layout.DESCRIPTION: page}
            uri = f"models:/{name}/{version}"
            logged = replace(
                logged, model_uri=uri, version=version, champion=wins, champion_note=note
            )
        if self._reopened:
            discard_drafts(store, self.run, model)
        return logged

    def _without_model(self) -> Logged:
        return Logged(self.run_id, self.run.info.experiment_id, self.store.location.public_uri)

    def end(self, status: str, reason: str | None = None) -> None:
        """End the run with one of MLflow's statuses, and the reason if it failed."""
        if reason:
            self.store.log(self.run_id, tags={layout.ERROR: self.store.location.redact(reason)})
        self.store.client.set_terminated(self.run_id, status)

    @contextmanager
    def _staging(self, artifact_path: str | None = None) -> Iterator[Path]:
        """Yield a folder whose files then become artifacts, one by one, as only that is atomic."""
        with TemporaryDirectory(dir=self.marker.folder) as folder:
            yield Path(folder)
            for file in sorted(Path(folder).iterdir()):
                self._files.log_artifact(str(file), artifact_path)


def _attempt_tags(store: Store, marker: Marker) -> dict[str, str]:
    """Return the tags that each attempt at a search sets when it starts."""
    return {
        layout.FORMAT_TAG: str(layout.FORMAT),  # which an old search takes on when it is resumed
        layout.ATTEMPT: marker.token,
        layout.ACTIVE_AT: timestamp(),
        layout.PROJECT: store.location.project,
    }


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
