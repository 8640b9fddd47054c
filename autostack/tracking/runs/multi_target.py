"""Record a search for several targets: one run with the model, and under it a search for each.

The whole has the version, the fingerprints of all targets together, and the metrics
``estimate.TARGET``. Each part is stored as any search is, but with no model. All parts are created
before the first fit, so that the whole can be resumed whenever it stops.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autostack.model.multi_target import MultiTargetModel
from autostack.nesting.candidate import digest
from autostack.search.records import Checkpoint, Result, Setup
from autostack.tracking.models.champion import Challenge
from autostack.tracking.runs import pages
from autostack.tracking.runs.search_run import Logged, SearchRun
from autostack.tracking.runs.tracker import COMPARISON_SECONDS, Tracker
from autostack.tracking.store import layout
from autostack.tracking.store.markers import Marker
from autostack.tracking.store.store import timestamp

PART_SECONDS = 0.3  # to write one target's result, or to save and reload its share of the model


class MultiTargetRun(SearchRun):
    """The run of the whole, which has no trials of its own."""

    def reopen(self) -> Checkpoint:
        self._mark_running()
        return Checkpoint([], [], 0.0)

    def log_setup(self, setup: Setup) -> None:
        """Log the options of the whole. The rest of the setup is each part's own."""
        self._log_config(setup)

    def open_parts(self, setups: Sequence[Setup]) -> list[str]:
        """Return the id of each target's run, and create those that are not there yet."""
        store, run_ids = self.store, [run.info.run_id for run in self.store.parts(self.run)]
        for position, setup in enumerate(setups):
            if position < len(run_ids):
                continue
            marker = Marker.new(store.location, setup, resumable=False)
            part = SearchRun.create(
                store, marker, setup, {layout.PARENT: self.run_id, layout.PART: str(position)}
            )
            part.log_setup(setup)
            part.end("SCHEDULED")
            marker.remove()
            run_ids.append(part.run_id)
        if not self.run.data.params:
            targets = ", ".join(setup.problem.data.target for setup in setups)
            rows = max(len(setup.problem.data.y) for setup in setups)
            store.log(self.run_id, {"target": targets, "rows": rows})
        return run_ids

    def finish_all(
        self, model: MultiTargetModel, results: Sequence[Result], challenges: Sequence[Challenge]
    ) -> Logged:
        """Store the model of all targets, point each part at it, and end the run."""
        store = self.store
        tags: dict[str, Any] = {layout.DESCRIPTION: "\n\n".join(map(pages.describe, results))}
        logged = self._store_model(model, results, challenges, tags)
        # With these tags, a part keeps this version's files when it is resumed.
        of_model = {key: tags[key] for key in (layout.MODEL_ID, layout.VERSION) if key in tags}
        for part in store.parts(self.run):
            store.log(part.info.run_id, tags=of_model | {layout.SEARCH: self.run_id})

        metrics = [(pages.PLACE, 2 * pages.SEARCH_PLACE, 0), ("model_bytes", logged.model_bytes, 0)]
        for target, result in zip(model, results, strict=True):
            metrics.append((f"estimate.{layout.legal_key(target)}", result.estimate.value, 0))
        tags |= {layout.SEARCH: self.run_id, layout.ACTIVE_AT: timestamp()}
        store.log(self.run_id, metrics=metrics, tags=tags)
        pages.show_search(store, self.run)
        self.end("FINISHED")
        return logged


class PartTracker(Tracker):
    """The tracker of one target, which carries on in the run that was created for it."""

    challenge: Challenge  # kept by `finish` for the model of all targets

    def __init__(self, tracking_uri: str | None, run_id: str) -> None:
        super().__init__(tracking_uri, resumable=False)
        self._part_id = run_id

    def find_checkpoint(self, setup: Setup, resume: str | None = None) -> Checkpoint | None:
        checkpoint = super().find_checkpoint(setup, self._part_id)
        return checkpoint if checkpoint and checkpoint.elapsed else None

    def _seconds_for_model(self) -> float:
        return PART_SECONDS

    def finish(self, result: Result, report_html: str, challenge: Challenge) -> Logged:
        self.challenge = challenge
        return super().finish(result, report_html, challenge)


class MultiTargetTracker(Tracker):
    """The tracker of the whole. Call `open_parts`, search each target, and call `finish_all`."""

    _run_class = MultiTargetRun

    def open_parts(
        self, setups: Sequence[Setup], resume: str | None, derived_from: str | None
    ) -> list[str]:
        """Start, resume or take over the run of the whole, and return the ids of its parts."""
        first, self._tags = setups[0], {layout.TARGETS: str(len(setups))}
        fingerprints = {
            part: digest([setup.fingerprints[part] for setup in setups])
            for part in first.fingerprints
        }
        options = replace(first.options, promoted_trial=None)
        whole = replace(
            first, fingerprints=fingerprints, options=options, derived_from=derived_from
        )
        self.started(whole, self.find_checkpoint(whole, resume))
        self._has_work = self._has_scores = True  # so the same command carries on after a failure
        return self._submit(MultiTargetRun.open_parts, setups).result()

    def _seconds_for_model(self) -> float:
        more = PART_SECONDS + (COMPARISON_SECONDS if self._has_champion else 0.0)
        return super()._seconds_for_model() + (int(self._tags[layout.TARGETS]) - 1) * more

    def finish_all(
        self, model: MultiTargetModel, results: Sequence[Result], challenges: Sequence[Challenge]
    ) -> Logged:
        """Log and register the model of all targets, and end the run."""
        return self._conclude(MultiTargetRun.finish_all, model, results, challenges)
