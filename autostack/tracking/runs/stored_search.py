"""A search as it is read back from the store, finished or not."""

import pickle
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from autostack.errors import AutostackError
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.search.records import Setup, Trial
from autostack.tracking.runs.search_files import read_setup
from autostack.tracking.runs.trial_runs import read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, using

if TYPE_CHECKING:
    from mlflow.entities import Run


def read_members(store: Store, search: "Run") -> list[NestedMember]:
    uri, members = search.info.artifact_uri, []
    for listed in store.artifacts(uri).list_artifacts(layout.MEMBERS_FOLDER):
        if listed.path.endswith(".npz"):
            # A file that a crash cut short is as good as none: its member is fitted again.
            with store.fetch(uri, listed.path) as file, suppress(BadZipFile, EOFError, ValueError):
                members.append(NestedMember.load(file))
    return members


class StoredSearch:
    """Each part is read when it is first asked for."""

    def __init__(self, store: Store, search: "Run", named: "Run") -> None:
        self._store, self._search, self._named = store, search, named
        self._uri: str = search.info.artifact_uri
        self.run_id: str = search.info.run_id
        self.finished = search.info.status == "FINISHED"

    @cached_property
    def setup(self) -> Setup:
        if not self._search.data.params:
            raise self._nothing_yet()
        with (
            using(self._store.location),
            self._store.fetch(self._uri, layout.SETUP_FILE) as setup_file,
            self._store.fetch(self._uri, layout.PROBLEM_FILE) as problem_file,
        ):
            return read_setup(setup_file, problem_file)

    @cached_property
    def _trials_by_run(self) -> dict[str, Trial]:
        with using(self._store.location):
            runs = self._store.children(self._search)
            return {run.info.run_id: trial for run in runs if (trial := read_trial(run))}

    @cached_property
    def trials(self) -> list[Trial]:
        """In the order that they ended."""
        return sorted(self._trials_by_run.values(), key=lambda t: (t.elapsed, t.number))

    @cached_property
    def trial_run_ids(self) -> dict[int, str]:
        return {trial.number: run_id for run_id, trial in self._trials_by_run.items()}

    @property
    def winner(self) -> Trial:
        """The trial that was delivered; in an unfinished search, the one in the lead."""
        number = self._search.data.tags.get(layout.WINNER) if self.finished else None
        for trial in reversed(self.trials):
            if trial.leads if number is None else trial.number == int(number):
                return trial
        raise self._nothing_yet()

    @property
    def selected(self) -> Trial:
        """The trial whose run was asked for, or else the winner."""
        if self._named.info.run_id == self.run_id:
            return self.winner
        if trial := read_trial(self._named):
            return trial
        raise AutostackError(f"The trial {self._named.info.run_id} was never completed.")

    def member(self, member: Member) -> NestedMember:
        path = f"{layout.MEMBERS_FOLDER}/{member.key}.npz"
        with using(self._store.location), self._store.fetch(self._uri, path) as file:
            return NestedMember.load(file)

    def members(self) -> list[NestedMember]:
        """Every member that the search fitted."""
        with using(self._store.location):
            return read_members(self._store, self._search)

    def sample(self) -> Any:
        """A few raw rows of the table."""
        with using(self._store.location):
            files = self._store.artifacts(self._uri).list_artifacts()
            if not any(file.path == layout.SAMPLE_FILE for file in files):
                raise AutostackError(f"Resume the search {self.run_id} and let it finish first.")
            with self._store.fetch(self._uri, layout.SAMPLE_FILE) as file:
                return pickle.loads(file.read_bytes())

    def report_html(self) -> str:
        if layout.MODEL_ID not in self._search.data.tags:
            raise AutostackError(f"The search {self.run_id} has no report, as it has not finished.")
        with using(self._store.location), self._store.fetch(self._uri, layout.REPORT_FILE) as file:
            return file.read_text(encoding="utf-8")

    def save_report(self, html: str) -> None:
        with using(self._store.location), TemporaryDirectory() as folder:
            file = Path(folder, layout.REPORT_FILE)
            file.write_text(html, encoding="utf-8")
            self._store.artifacts(self._uri).log_artifact(str(file))

    def _nothing_yet(self) -> AutostackError:
        return AutostackError(f"The search {self.run_id} has no scored trial.")
