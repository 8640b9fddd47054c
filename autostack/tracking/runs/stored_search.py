"""Read a search back from the store, whether it has finished or not."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from autostack import __version__
from autostack.errors import AutostackError
from autostack.formatting import listed
from autostack.search.records import Setup, Trial
from autostack.settings import RecordedSettings, Settings
from autostack.tracking import old_formats
from autostack.tracking.formats import SearchReader, read_json
from autostack.tracking.runs.trial_runs import read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.store import Store, using

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from mlflow.entities import Run
    from optuna import Study

    from autostack.nesting.candidate import Member
    from autostack.nesting.library import NestedMember
    from autostack.table.dataset import Dataset
    from autostack.validation.metrics import Metric


def reader_of(store: Store, search: "Run") -> SearchReader:
    """Return the reader for a search's format. The run must have params, and so its first files."""
    facts = SearchReader(store, search, {}).read(layout.SETUP_FILE, read_json)
    if facts["format"] < 3:
        return old_formats.PickledSearchReader(store, search, facts)
    if facts["format"] < layout.FORMAT:
        return old_formats.OldSearchReader(store, search, facts)
    return SearchReader(store, search, facts)


class StoredSearch:
    """A search in an MLflow store, as `load_search` returns it.

    Each part is read when it is first asked for, and no stored code is run. If the search was
    found by a version, then the winner, result, predictions and report are that version's, even if
    the search has been resumed since.

    Attributes
    ----------
    run_id : str
        The id of the search's run in MLflow.
    name : str or None
        The search's name.
    version : int or None
        The version of that name which its model became, if any.
    target : str or None
        The name of the column that it predicts, or those of several with commas between.
    parts : dict of str to StoredSearch
        If it has several targets, the search of each. Only those have trials and results.
    derived_from : str or None
        The run id of the search that this one refitted, or promoted a trial of.
    finished : bool
        Whether the search has ended with a model.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier, tracking
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as store:
    ...     search = AutoStackClassifier(trials=1, include=["linear"], tracking_uri=store)
    ...     search = search.fit(X, y, name="iris")
    ...     stored = tracking.load_search("iris", tracking_uri=store)
    ...     study, nested = stored.study(), stored.predictions()
    >>> study.best_trial.number, nested.shape
    (0, (150, 3))
    """

    def __init__(
        self, store: Store, search: "Run", named: "Run", version: int | None = None
    ) -> None:
        self._store, self._search, self._named = store, search, named
        tags = search.data.tags
        self.run_id: str = search.info.run_id
        self.experiment_id: str = search.info.experiment_id
        self.name: str | None = tags.get(layout.NAME)
        self.by_version = version is not None
        self.version = version or store.version_of(search)
        self.target: str | None = search.data.params.get("target")
        self.derived_from: str | None = tags.get(layout.DERIVED_FROM)
        self._winner_number = tags.get(layout.WINNER)  # which a resume leaves until it ends
        has_ended = self._winner_number is not None
        self.finished = search.info.status == "FINISHED" or (self.by_version and has_ended)

    @cached_property
    def parts(self) -> dict[str, "StoredSearch"]:
        """Return the search of each target, if there are several."""
        with using(self._store.location):
            return {
                run.data.params["target"]: self._kin(run) for run in self._store.parts(self._search)
            }

    @cached_property
    def whole(self) -> "StoredSearch":
        """Return the search for several targets that this one is a part of, or else itself."""
        with using(self._store.location):
            run = self._store.whole_of(self._search)
            return self if run is self._search else self._kin(run)

    def _kin(self, run: "Run") -> "StoredSearch":
        return StoredSearch(self._store, run, run, self.version if self.by_version else None)

    @property
    def targets(self) -> list[str]:
        """Return the names of the columns that it predicts."""
        return list(self.parts) or [str(self.target)]

    def part(self, target: str) -> "StoredSearch":
        """Return the search of one of its targets, whose name may be in any letter case."""
        from autostack.table import names

        for found in names.match([target], self.targets).values():
            return self.parts.get(found, self)
        known = names.shown(self.targets, 8)
        raise AutostackError(f"The search {self.run_id} predicts {known}, and not {target!r}.")

    def needs_target(self) -> AutostackError:
        """Make the refusal of something that only the search of one target has."""
        return AutostackError(
            f"The search {self.run_id} has the targets {listed(map(repr, self.parts), 8)}. "
            "Choose one with --target, or in Python from load_search(...).parts."
        )

    @cached_property
    def _reader(self) -> SearchReader:
        if not self._search.data.params:
            raise self._nothing_yet()
        if self.parts:
            raise self.needs_target()
        reader = reader_of(self._store, self._search)
        reader.ending = self._superseded
        return reader

    @cached_property
    def _superseded(self) -> str:
        """Return the folder in which a resume has kept this version's files, or "" if none has."""
        if not (self.by_version and self.name and self.version):
            return ""
        with using(self._store.location):
            version = self._store.catalog.version(layout.registered_name(self.name), self.version)
            tags = version.tags if version else {}
            model_id = tags.get(layout.COPY_OF) or tags.get(layout.MODEL_ID)
            folder = f"{layout.SUPERSEDED_FOLDER}/{model_id}"
            is_kept = layout.RESULT_FILE in self._store.file_names(self._search, folder)
        return folder if is_kept else ""

    @property
    def options(self) -> RecordedSettings:
        """Return the options that a refit or a resume repeats."""
        return RecordedSettings.from_data(self._reader.facts["setup"]["options"])

    def config(self) -> str | None:
        """Read its search.yaml, which a refit and an earlier release's search lack."""
        with using(self._store.location):
            if layout.CONFIG_FILE not in self._store.file_names(self._search):
                return None
            with self._store.fetch(self._search, layout.CONFIG_FILE) as file:
                return file.read_text(encoding="utf-8")

    @property
    def space(self) -> dict[str, Any]:
        """Return the search space, resolved, as plain data."""
        return self._reader.with_estimators(self._reader.facts["setup"]["space"])

    @property
    def fingerprints(self) -> dict[str, str]:
        """Return the hashes of the data, folds, metric and space."""
        return self._reader.facts["setup"]["fingerprints"]

    @property
    def task(self) -> str:
        """Return the kind of task: binary, multiclass or regression."""
        return self._reader.task.kind

    @property
    def rows(self) -> int:
        """Return the number of rows in the search's table."""
        return int(self._search.data.params["rows"])

    @property
    def metric(self) -> "Metric":
        """Return the metric. A user's own scorer is not loaded until it scores."""
        return self._reader.metric

    @cached_property
    def setup(self) -> Setup:
        """Return the search as it was before its first trial, with the whole encoded table."""
        self._check_has_table()
        stored = self._reader.facts["setup"] | {"options": self.options, "space": self.space}
        return Setup(**stored, problem=self._reader.problem)

    @property
    def has_old_table(self) -> bool:
        """Tell whether an earlier release stored the table, which today's may read otherwise."""
        return isinstance(self._reader, old_formats.OldSearchReader) and self._has_table

    def old_dataset(self, X: Any, y: Any, settings: Settings) -> "Dataset":
        """Return the dataset on which to resume an old search. Refuse any other table."""
        data = old_formats.dataset_to_resume(self.setup, X, y, settings)
        if data is None:
            raise AutostackError(
                f"Cannot resume {self.run_id}: the data changed, so new scores would not compare "
                "with its own. Leave out --resume to start a new search."
            )
        return data

    def old_setup(self, setup: Setup) -> Setup:
        """Give a setup of `old_dataset` the folds and fingerprints that the old search had."""
        return old_formats.setup_to_resume(self.setup, setup, self._reader.facts["setup"]["space"])

    @cached_property
    def _trials_by_run(self) -> dict[str, Trial]:
        if self.parts:
            raise self.needs_target()
        with using(self._store.location):
            runs = self._store.children(self._search)
            trials = {run.info.run_id: read_trial(run, self._reader) for run in runs}
        return {run_id: trial for run_id, trial in trials.items() if trial}

    @cached_property
    def trials(self) -> list[Trial]:
        """Return the trials, in the order that they ended."""
        return sorted(self._trials_by_run.values(), key=lambda t: (t.elapsed, t.number))

    @cached_property
    def trial_run_ids(self) -> dict[int, str]:
        """Return the id of each trial's run, by the trial's number."""
        return {trial.number: run_id for run_id, trial in self._trials_by_run.items()}

    @property
    def winner(self) -> Trial:
        """Return the trial that was delivered or, in an unfinished search, the one in the lead."""
        number = self._winner_number
        if self._superseded:
            number = self.result["winner"]["number"]
        if self.finished and number is not None:
            found = [trial for trial in self.trials if trial.number == int(number)]
        else:
            found = [trial for trial in self.trials if trial.leads]
        if not found:
            raise self._nothing_yet()
        return found[-1]

    @property
    def selected(self) -> Trial:
        """Return the trial whose run was asked for, or else the winner."""
        if self._named.info.run_id == self.run_id:
            return self.winner
        trial = read_trial(self._named, self._reader)
        if trial is None:
            raise AutostackError(f"The trial {self._named.info.run_id} was never completed.")
        return trial

    def study(self) -> "Study":
        """Rebuild the search's Optuna study, for Optuna's own plots and importances.

        Returns
        -------
        optuna.Study
            A study in memory, with one trial for each of the search's.
        """
        from autostack.search.study import study_of

        return study_of(self.space, self.trials, self.metric)

    def member(self, member: "Member") -> "NestedMember":
        """Read the nested predictions of one member of a trial."""
        return self._reader.member(member)

    def members(self) -> list["NestedMember"]:
        """Read the nested predictions of every member that the search fitted."""
        return self._reader.members()

    def reusable_members(self) -> list["NestedMember"]:
        """Return the members whose nested predictions a promotion may use without fitting again.

        If another release made the search, there are none, as its fits may differ from today's.
        """
        facts = self._reader.facts
        is_ours = (facts["format"], facts["versions"]["autostack"]) == (layout.FORMAT, __version__)
        return self.members() if is_ours else []

    def meta_features(self, nested: bool = False) -> "pd.DataFrame":
        """Rebuild the selected trial's meta-features; see `load_meta_features`."""
        from autostack.model.meta_learners import META_LEARNERS, UNTOUCHED
        from autostack.nesting.meta_features import meta_feature_frame

        trial = self.selected
        if trial.error is not None:
            reason = trial.error.partition("\n")[0]
            raise AutostackError(
                f"Trial {trial.number} failed, so it has no meta-features: {reason}"
            )
        candidate = trial.candidate
        if nested or candidate.passthrough:
            self._check_has_table()
        if candidate.meta_learner not in (*META_LEARNERS, UNTOUCHED):  # the user's: do not run it
            candidate = replace(candidate, meta_learner="average", meta_params={})
        members = [self.member(member) for member in candidate.members]
        return meta_feature_frame(self._reader.problem, candidate, members, nested)

    def sample(self) -> Any:
        """Read the few raw rows on which a model is timed and checked."""
        self._check_has_table()
        if not self._reader.has(self._reader.sample_file):
            raise AutostackError(f"Resume the search {self.run_id} and let it finish first.")
        return self._reader.sample()

    @cached_property
    def result(self) -> dict[str, Any]:
        """Return the contents of result.json."""
        self._check_ended("result")
        return self._reader.result()

    @property
    def estimate(self) -> tuple[float, tuple[float, float]] | None:
        """Return the score to expect on new rows and its 95% interval, or None until the end."""
        if self._winner_number is None and not self.parts:
            return None
        return self.result["estimate"]["value"], tuple(self.result["estimate"]["interval"])

    @property
    def shares(self) -> dict[str, float]:
        """Return the share of each member that the delivered model holds, by name."""
        self._check_ended("model")
        return {name: share for name, share in self.result["shares"].items() if share}

    def predictions(self) -> "np.ndarray":
        """Read the delivered model's nested predictions.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_outputs)
            A row for each training row, which is NaN if no outer fold scored that row.
        """
        self._check_ended("predictions")
        return self._reader.predictions()

    def report_html(self) -> str:
        """Read the report."""
        self._check_ended("report")
        return self._reader.read(layout.REPORT_FILE, Path.read_bytes).decode()

    def save_report(self, html: str) -> None:
        """Replace the report. A read-only store is left alone, as the page can be made again."""
        with suppress(AutostackError), using(self._store.location), TemporaryDirectory() as folder:
            file = Path(folder, layout.REPORT_FILE)
            file.write_text(html, encoding="utf-8")
            self._store.files(self._search).log_artifact(str(file), self._superseded or None)

    @property
    def _has_table(self) -> bool:
        """Tell whether the table was stored. Before format 3, that of any search was."""
        return self.name is not None or isinstance(self._reader, old_formats.PickledSearchReader)

    def _check_has_table(self) -> None:
        if not self._has_table:
            raise AutostackError(
                f"The search {self.run_id} has no name, so its table was not stored. "
                'Pass a name to fit, as in fit(X, y, name="churn").'
            )

    def _check_ended(self, wanted: str) -> None:
        if self.parts:
            raise self.needs_target()
        if self._winner_number is None:
            raise AutostackError(
                f"The search {self.run_id} has no {wanted}, as it has not finished."
            )

    def _nothing_yet(self) -> AutostackError:
        return AutostackError(f"The search {self.run_id} has no scored trial.")
